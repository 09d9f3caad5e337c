import sys
import threading
from pathlib import Path

# Importing these modules registers their routes.
from . import checks, graphql, issues, pulls, repositories, reviews  # noqa: F401
from .server import Server
from .state import State

server = Server(State(Path(sys.argv[1])))
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
