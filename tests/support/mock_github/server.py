"""What applies to every request: authentication, entity tags, injected faults and the log."""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .branches import apply_pushes
from .routing import Request, Response, dispatch_request, route
from .state import PERMISSIONS, Fault, State


@route("PUT", "/_mock/faults")
def set_faults(request: Request) -> Response:
    request.state.faults = [Fault(**fields) for fields in request.body["faults"]]
    return Response({})


@route("GET", "/_mock/requests")
def list_requests(request: Request) -> Response:
    return Response(request.state.requests)


def encode_body(response: Response) -> bytes:
    body = response.body
    return body if isinstance(body, bytes) else json.dumps(body).encode()


class Server(ThreadingHTTPServer):
    def __init__(self, state: State) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.state = state
        self.lock = threading.Lock()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle_request(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        content = self.rfile.read(length)
        if len(content) < length:
            return
        url = urlsplit(self.path)
        request = Request(
            state=self.server.state,
            login=self.headers.get("Authorization", "").rpartition(" ")[2],
            method=self.command,
            path=url.path,
            query=dict(parse_qsl(url.query)),
            body=json.loads(content or "{}"),
        )
        # Only `gh` sends an absolute URL, because it uses the mock as a proxy.
        is_from_gh = bool(url.netloc)
        with self.server.lock:
            response = self.build_response(request, is_from_gh)
            line = f"{request.method} {request.path}"
            entry = {"line": line, "status": response.status, "time": time.time()}
            request.state.requests.append({**entry, "is_from_gh": is_from_gh})
            content = b"" if response.status == 304 else encode_body(response)
        # The client may have been killed.
        with contextlib.suppress(ConnectionError):
            self.send_content(response, content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_request

    def build_response(self, request: Request, is_from_gh: bool) -> Response:
        if request.login not in PERMISSIONS:
            return Response({"message": "Bad credentials"}, 401)
        for repository in set(request.state.repositories.values()):
            apply_pushes(request.state, repository)
        for fault in request.state.faults if is_from_gh else []:
            if fault.count > 0 and re.search(fault.pattern, f"{request.method} {request.path}"):
                fault.count -= 1
                if fault.is_applied:
                    dispatch_request(request)
                return Response({"message": fault.message}, fault.status, fault.headers)

        response = dispatch_request(request)
        if request.method == "GET" and response.status == 200:
            tag = f'W/"{hashlib.sha256(encode_body(response)).hexdigest()}"'
            response.headers["ETag"] = tag
            if self.headers.get("If-None-Match") == tag:
                response.status = 304
        return response

    def send_content(self, response: Response, content: bytes) -> None:
        self.send_response(response.status)
        headers = {
            "Content-Type": "application/json; charset=utf-8",
            "Content-Length": str(len(content)),
            "X-RateLimit-Remaining": "4999",
            "X-RateLimit-Reset": str(int(time.time()) + 3600),
            # GitHub may send this header with any response. It makes the tests poll quickly.
            "X-Poll-Interval": "1",
            **response.headers,
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
