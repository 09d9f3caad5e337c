"""Serves the real `bd` a database on loopback, in place of `dolt sql-server`.

    dolt_emulator.py DIRECTORY

Dolt is a MySQL-compatible server with version control, and no package registry has it. This proxy
starts MariaDB in DIRECTORY, forwards every statement to it, and turns Dolt's version control
procedures into no-ops. It prints its port, and exits when its standard input is closed.
"""

from __future__ import annotations

import contextlib
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path

COM_QUERY = b"\x03"
COM_STMT_PREPARE = b"\x16"
HEADER_LENGTH = 4
STARTUP_TIMEOUT_SECONDS = 60

SYSTEM_TABLES = """
CREATE DATABASE IF NOT EXISTS dolt;
CREATE TABLE IF NOT EXISTS dolt.dolt_ignore (pattern VARCHAR(255) PRIMARY KEY, ignored BOOL);
CREATE TABLE IF NOT EXISTS dolt.dolt_status (table_name TEXT, staged BOOL, status TEXT);
CREATE TABLE IF NOT EXISTS dolt.dolt_remotes (name TEXT, url TEXT);
"""

# A rewritten statement keeps its placeholders, because a prepared statement's are counted.
REWRITES = [
    (re.compile(rb"^\s*CALL DOLT_\w+\(", re.IGNORECASE), b"DO CONCAT("),
    (re.compile(rb"\b(FROM|INTO) (dolt_(?:ignore|status|remotes))\b"), rb"\1 dolt.\2"),
    (re.compile(rb"^\s*SELECT DOLT_HASHOF\(", re.IGNORECASE), b"SELECT MD5("),
]


def start_mariadb(directory: Path, socket_path: Path) -> subprocess.Popen[bytes]:
    """Returns the server's process once it accepts connections."""
    data_directory = directory / "data"
    data_directory.mkdir(parents=True, exist_ok=True)
    init_file = directory / "init.sql"
    init_file.write_text(SYSTEM_TABLES)
    with (directory / "mariadb.log").open("w") as log:
        process = subprocess.Popen(
            [
                "/usr/sbin/mariadbd",
                "--no-defaults",
                "--user=root",
                f"--datadir={data_directory}",
                f"--socket={socket_path}",
                f"--init-file={init_file}",
                "--skip-networking",
                "--skip-grant-tables",
                "--character-set-server=utf8mb4",
                "--innodb-log-file-size=4M",
                "--innodb-flush-log-at-trx-commit=0",
                "--debug-no-sync",
            ],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while not socket_path.exists():
        if process.poll() is not None or time.monotonic() > deadline:
            sys.exit((directory / "mariadb.log").read_text())
        time.sleep(0.02)
    return process


def rewrite_packet(payload: bytes) -> bytes:
    command, statement = payload[:1], payload[1:]
    if command in (COM_QUERY, COM_STMT_PREPARE):
        for pattern, replacement in REWRITES:
            statement = pattern.sub(replacement, statement)
    return command + statement


def forward_responses(server: socket.socket, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := server.recv(65536):
            client.sendall(data)


def create_handler(socket_path: Path) -> type[socketserver.StreamRequestHandler]:
    class Handler(socketserver.StreamRequestHandler):
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with socket.socket(socket.AF_UNIX) as server:
                server.connect(str(socket_path))
                arguments = (server, self.request)
                threading.Thread(target=forward_responses, args=arguments, daemon=True).start()
                with contextlib.suppress(OSError):
                    self.forward_requests(server)
                # This rolls back a killed client's transaction. Closing the socket would not, while
                # the other thread reads from it.
                with contextlib.suppress(OSError):
                    server.shutdown(socket.SHUT_RDWR)

        def forward_requests(self, server: socket.socket) -> None:
            while len(header := self.rfile.read(HEADER_LENGTH)) == HEADER_LENGTH:
                length = int.from_bytes(header[:3], "little")
                payload = self.rfile.read(length)
                if len(payload) < length:
                    return
                # Only the first packet of a command has the sequence number 0.
                if header[3] == 0:
                    payload = rewrite_packet(payload)
                server.sendall(len(payload).to_bytes(3, "little") + header[3:] + payload)

    return Handler


def main() -> None:
    directory = Path(sys.argv[1])
    socket_path = directory / "mariadb.sock"
    mariadb = start_mariadb(directory, socket_path)
    try:
        proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), create_handler(socket_path))
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        print(proxy.server_address[1], flush=True)
        sys.stdin.read()
    finally:
        mariadb.kill()
        mariadb.wait()


if __name__ == "__main__":
    main()
