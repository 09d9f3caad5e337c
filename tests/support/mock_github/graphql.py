"""The GraphQL endpoint. It recognizes the queries of `gh repo view` and of tickoff by their root
fields, and returns every field that either selects."""

from __future__ import annotations

import re

from .graphql_nodes import PAGE_SIZE, format_actor, format_comment, format_connection
from .graphql_pulls import format_commit, format_pull_request
from .routing import Request, Response, route
from .state import Action, Issue, Json

ISSUE_FIELD = re.compile(r"(?:(\w+): )?issue\(number: (\d+)\)")
PULL_REQUEST_FIELD = re.compile(r"(?:(\w+): )?pullRequest\(number: (\d+)\)")
OBJECT_FIELD = re.compile(r'object\(oid: "(\w+)"\)')
DRAFT_MUTATION = re.compile(r"markPullRequestReadyForReview|convertPullRequestToDraft")
EVENT_TYPES = ("LabeledEvent", "RenamedTitleEvent", "ReopenedEvent")


def format_reference(issue: Issue) -> Json:
    repository = {"databaseId": issue.repository.id, "nameWithOwner": issue.repository.full_name}
    return {"number": issue.number, "state": issue.state.upper(), "repository": repository}


def format_event(event: Action) -> Json:
    fields = {"__typename": event.kind, "createdAt": event.time, "actor": format_actor(event.actor)}
    return {**fields, "label": {"name": event.label}} if event.label else fields


def format_issue(issue: Issue, viewer: str, comments_start: int) -> Json:
    edits = [{"editedAt": edit.time, "editor": format_actor(edit.actor)} for edit in issue.edits]
    events = [format_event(event) for event in issue.events if event.kind in EVENT_TYPES]
    comments = [format_comment(comment, viewer) for comment in issue.comments]
    return {
        **format_reference(issue),
        "title": issue.title,
        "body": issue.body,
        "url": f"http://github.localhost/{issue.repository.full_name}/issues/{issue.number}",
        "lastEditedAt": issue.edits[-1].time if issue.edits else None,
        "author": format_actor(issue.author),
        "labels": format_connection([{"name": name} for name in issue.labels]),
        "parent": format_reference(issue.parent) if issue.parent else None,
        "subIssues": format_connection([format_reference(child) for child in issue.sub_issues]),
        "blockedBy": format_connection([format_reference(other) for other in issue.blockers]),
        "userContentEdits": format_connection(edits[::-1]),
        "timelineItems": format_connection(events[-PAGE_SIZE:]),
        "comments": format_connection(comments, comments_start),
    }


def format_not_found(path: list[str], description: str) -> Json:
    return {"type": "NOT_FOUND", "path": path, "message": f"Could not resolve to {description}."}


def run_draft_mutation(request: Request, name: str) -> Response:
    node_id = request.body["variables"]["id"]
    issue = request.state.issues_by_id.get(int(node_id.removeprefix("PR_")))
    if not issue or not issue.pull_request:
        error = format_not_found([name], f"a node with the global id of '{node_id}'")
        return Response({"data": {name: None}, "errors": [error]})
    issue.pull_request.is_draft = name == "convertPullRequestToDraft"
    issue.updated_at = request.state.advance_clock()
    return Response({"data": {name: {"clientMutationId": None}}})


@route("POST", "/graphql")
def run_query(request: Request) -> Response:
    query, variables = request.body["query"], request.body["variables"]
    if mutation := DRAFT_MUTATION.search(query):
        return run_draft_mutation(request, mutation[0])
    name = "{owner}/{name}".format_map(variables)
    if not (repository := request.state.repositories.get(name)):
        error = format_not_found(["repository"], f"a Repository with the name '{name}'")
        return Response({"data": {"repository": None}, "errors": [error]})

    fields: Json = {}
    errors = []
    for alias, number in ISSUE_FIELD.findall(query):
        issue = repository.issues.get(int(number))
        field = alias or "issue"
        if issue and not issue.pull_request:
            fields[field] = format_issue(issue, request.login, int(variables.get("cursor", 0)))
        else:
            fields[field] = None
            description = f"an Issue with the number of {number}"
            errors.append(format_not_found(["repository", field], description))
    for alias, number in PULL_REQUEST_FIELD.findall(query):
        issue = repository.issues.get(int(number))
        field = alias or "pullRequest"
        if issue and issue.pull_request:
            fields[field] = format_pull_request(issue, issue.pull_request, request.login, query)
        else:
            fields[field] = None
            description = f"a PullRequest with the number of {number}"
            errors.append(format_not_found(["repository", field], description))
    if commit := OBJECT_FIELD.search(query):
        fields["object"] = format_commit(repository, commit[1], query)
    url = f"http://github.localhost/{repository.full_name}"
    body: Json = {"data": {"repository": fields or {"url": url}}}
    return Response({**body, "errors": errors} if errors else body)
