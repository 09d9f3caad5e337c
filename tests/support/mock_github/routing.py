"""Maps requests to the functions that handle them."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlencode

from .state import Issue, Json, PullRequest, Repository, State

REPOSITORY = r"/repos/(?P<repository>[^/]+/[^/]+)"
ISSUE = REPOSITORY + r"/issues/(?P<number>\d+)"
PULL = REPOSITORY + r"/pulls/(?P<number>\d+)"
DEFAULT_PAGE_SIZE = 30
MAX_PAGE_SIZE = 100


class ApiError(Exception):
    def __init__(self, status: int, message: str, errors: list[Json] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"message": message, "errors": errors} if errors else {"message": message}


@dataclass
class Request:
    state: State
    login: str
    method: str
    path: str
    query: dict[str, str]
    body: Json
    parameters: dict[str, str] = field(default_factory=dict)

    def get_repository(self) -> Repository:
        if repository := self.state.repositories.get(self.parameters["repository"]):
            return repository
        raise ApiError(404, "Not Found")

    def get_issue(self) -> Issue:
        if issue := self.get_repository().issues.get(int(self.parameters["number"])):
            return issue
        raise ApiError(404, "Not Found")

    def get_pull_request(self) -> tuple[Issue, PullRequest]:
        issue = self.get_issue()
        if issue.pull_request:
            return issue, issue.pull_request
        raise ApiError(404, "Not Found")


@dataclass
class Response:
    # Anything but `bytes` is sent as JSON.
    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


Handler = Callable[[Request], Response]
_routes: list[tuple[str, re.Pattern[str], Handler]] = []


def route(method: str, pattern: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        _routes.append((method, re.compile(pattern), handler))
        return handler

    return register


def dispatch_request(request: Request) -> Response:
    try:
        for method, pattern, handler in _routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                groups = match.groupdict().items()
                request.parameters = {name: unquote(value) for name, value in groups}
                return handler(request)
        raise ApiError(404, "Not Found")
    except ApiError as error:
        return Response(error.body, error.status)


def select_page(request: Request, items: list[Json]) -> Response:
    size = min(int(request.query.get("per_page", DEFAULT_PAGE_SIZE)), MAX_PAGE_SIZE)
    page = int(request.query.get("page", 1))
    response = Response(items[(page - 1) * size : page * size])
    if page * size < len(items):
        query = urlencode({**request.query, "page": page + 1})
        response.headers["Link"] = (
            f'<http://api.github.localhost{request.path}?{query}>; rel="next"'
        )
    return response
