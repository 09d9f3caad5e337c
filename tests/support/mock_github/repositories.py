"""The REST endpoints of repositories, collaborators and refs."""

from __future__ import annotations

from . import git
from .routing import REPOSITORY, ApiError, Request, Response, route
from .state import DEFAULT_BRANCH, PERMISSIONS


@route("GET", REPOSITORY)
def get_repository(request: Request) -> Response:
    repository = request.get_repository()
    return Response(
        {"id": repository.id, "full_name": repository.full_name, "default_branch": DEFAULT_BRANCH}
    )


@route("PATCH", REPOSITORY)
def update_repository(request: Request) -> Response:
    """`has_drafts` is an extension of the mock. On GitHub it depends on the billing plan."""
    for name in request.body.keys() & {"delete_branch_on_merge", "has_drafts"}:
        setattr(request.get_repository(), name, request.body[name])
    return get_repository(request)


@route("GET", REPOSITORY + r"/labels/(?P<name>[^/]+)")
def get_label(request: Request) -> Response:
    name = request.parameters["name"].lower()
    if name not in request.get_repository().labels:
        raise ApiError(404, "Not Found")
    return Response({"name": name})


@route("GET", REPOSITORY + r"/collaborators/(?P<login>[^/]+)/permission")
def get_permission(request: Request) -> Response:
    if PERMISSIONS[request.login] not in ("admin", "write"):
        raise ApiError(403, "Must have push access to view collaborator permission.")
    login = request.parameters["login"]
    if not (role := PERMISSIONS.get(login)):
        raise ApiError(404, f"{login} is not a user")
    return Response({"permission": "read" if role == "triage" else role, "role_name": role})


@route("GET", REPOSITORY + r"/git/matching-refs/(?P<prefix>.+)")
def list_matching_refs(request: Request) -> Response:
    lines = git.run_git(request.get_repository().git_directory, "show-ref").splitlines()
    prefix = "refs/" + request.parameters["prefix"]
    return Response(
        [
            {"ref": name, "object": {"type": "commit", "sha": sha}}
            for sha, name in map(str.split, lines)
            if name.startswith(prefix)
        ]
    )


@route("GET", REPOSITORY + r"/compare/(?P<base>\w+)\.\.\.(?P<head>\w+)")
def compare_commits(request: Request) -> Response:
    commits = "{base}...{head}".format_map(request.parameters)
    directory = request.get_repository().git_directory
    if not (counts := git.try_git(directory, "rev-list", "--left-right", "--count", commits)):
        raise ApiError(404, "Not Found")
    behind_by, ahead_by = map(int, counts.split())
    status = [["identical", "ahead"], ["behind", "diverged"]][behind_by > 0][ahead_by > 0]
    return Response({"status": status, "ahead_by": ahead_by, "behind_by": behind_by})
