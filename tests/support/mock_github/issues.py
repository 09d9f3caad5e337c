"""The REST endpoints of issues. They do not restrict who may write, so that tests can simulate
labels from issue templates and from bots."""

from __future__ import annotations

from .routing import ISSUE, REPOSITORY, Request, Response, route, select_page
from .state import Action, Issue, Json


def format_issue(issue: Issue) -> Json:
    def count_open(issues: list[Issue]) -> int:
        return sum(other.state == "open" for other in issues)

    fields = {
        "id": issue.id,
        "number": issue.number,
        "state": issue.state,
        "title": issue.title,
        "body": issue.body or None,
        "user": {"login": issue.author},
        "labels": [{"name": name} for name in issue.labels],
        "comments": len(issue.comments),
        "updated_at": issue.updated_at,
    }
    if issue.pull_request:
        return {**fields, "pull_request": {"merged_at": issue.pull_request.merged_at}}
    return {
        **fields,
        "sub_issues_summary": {
            "total": len(issue.sub_issues),
            "completed": len(issue.sub_issues) - count_open(issue.sub_issues),
        },
        "issue_dependencies_summary": {
            "blocked_by": count_open(issue.blockers),
            "total_blocked_by": len(issue.blockers),
        },
    }


def record_action(request: Request, issue: Issue, kind: str, label: str = "") -> None:
    issue.updated_at = request.state.advance_clock()
    actions = issue.edits if kind == "UserContentEdit" else issue.events
    actions.append(Action(kind, request.login, issue.updated_at, label))


def add_labels(request: Request, issue: Issue) -> None:
    for name in request.body.get("labels", []):
        if name.lower() not in issue.labels:
            issue.labels.append(name.lower())
            record_action(request, issue, "LabeledEvent", name.lower())


@route("GET", REPOSITORY + "/issues")
def list_issues(request: Request) -> Response:
    labels = set(filter(None, request.query.get("labels", "").lower().split(",")))
    state = request.query.get("state", "open")
    issues = [
        format_issue(issue)
        for issue in reversed(request.get_repository().issues.values())
        if state in ("all", issue.state) and labels.issubset(issue.labels)
    ]
    return select_page(request, issues)


def register_issue(request: Request) -> Issue:
    repository, state = request.get_repository(), request.state
    issue = Issue(
        id=len(state.issues_by_id) + 1,
        repository=repository,
        number=len(repository.issues) + 1,
        author=request.login,
        title=request.body["title"],
        body=request.body.get("body", ""),
        updated_at=state.advance_clock(),
    )
    state.issues_by_id[issue.id] = repository.issues[issue.number] = issue
    return issue


@route("POST", REPOSITORY + "/issues")
def create_issue(request: Request) -> Response:
    issue = register_issue(request)
    add_labels(request, issue)
    return Response(format_issue(issue), 201)


@route("PATCH", ISSUE)
def update_issue(request: Request) -> Response:
    issue = request.get_issue()
    event_kinds = {
        "title": "RenamedTitleEvent",
        "body": "UserContentEdit",
        "state": "ReopenedEvent" if issue.state == "closed" else "ClosedEvent",
    }
    for name, kind in event_kinds.items():
        if name in request.body and request.body[name] != getattr(issue, name):
            setattr(issue, name, request.body[name])
            record_action(request, issue, kind)
    return Response(format_issue(issue))


@route("POST", ISSUE + "/labels")
def label_issue(request: Request) -> Response:
    issue = request.get_issue()
    add_labels(request, issue)
    return Response(format_issue(issue)["labels"])


@route("DELETE", ISSUE + "/labels/(?P<name>[^/]+)")
def unlabel_issue(request: Request) -> Response:
    issue = request.get_issue()
    issue.labels.remove(request.parameters["name"])
    record_action(request, issue, "UnlabeledEvent", request.parameters["name"])
    return Response(format_issue(issue)["labels"])


@route("GET", ISSUE + "/comments")
def list_comments(request: Request) -> Response:
    comments = [
        {"id": comment.id, "user": {"login": comment.author}, "body": comment.body}
        for comment in request.get_issue().comments
    ]
    return select_page(request, comments)


@route("POST", ISSUE + "/comments")
def create_comment(request: Request) -> Response:
    issue = request.get_issue()
    comment = request.state.create_comment(request.login, request.body["body"])
    issue.comments.append(comment)
    issue.updated_at = comment.created_at
    return Response({"id": comment.id}, 201)


@route("POST", ISSUE + "/sub_issues")
def add_sub_issue(request: Request) -> Response:
    issue, child = (request.get_issue(), request.state.issues_by_id[request.body["sub_issue_id"]])
    child.parent = issue
    issue.sub_issues.append(child)
    return Response(format_issue(issue), 201)


@route("POST", ISSUE + "/dependencies/blocked_by")
def add_blocker(request: Request) -> Response:
    issue = request.get_issue()
    issue.blockers.append(request.state.issues_by_id[request.body["issue_id"]])
    return Response(format_issue(issue), 201)
