"""Pull requests and their checks in the GraphQL API."""

from __future__ import annotations

import re

from . import git
from .graphql_nodes import format_comment, format_connection
from .pulls import format_url
from .state import CheckRun, Issue, Json, PullRequest, Repository, Review, Thread


def parse_cursor(query: str, connection: str) -> int:
    match = re.search(rf'\b{connection}\(first: 100, after: "(\d+)"\)', query)
    return int(match[1]) if match else 0


def format_check_run(run: CheckRun) -> Json:
    workflow_run = {"event": "pull_request", "workflow": {"name": "CI"}}
    actions_suite = {"app": {"slug": "github-actions"}, "workflowRun": workflow_run}
    return {
        "__typename": "CheckRun",
        "id": f"CR_{run.id}",
        "databaseId": run.id,
        "name": run.name,
        "conclusion": run.conclusion and run.conclusion.upper(),
        "detailsUrl": f"http://github.localhost/runs/{run.id}",
        "title": None,
        "summary": run.summary,
        "checkSuite": {"app": {"slug": "ci"}, "workflowRun": None}
        if run.log is None
        else actions_suite,
    }


def format_commit(repository: Repository, commit: str, query: str) -> Json:
    contexts = [format_check_run(run) for run in repository.check_runs if run.commit == commit]
    contexts += [
        {
            "__typename": "StatusContext",
            "id": f"SC_{commit}_{context}",
            "context": context,
            "state": status.state.upper(),
            "createdAt": status.created_at,
            "description": status.description,
            "targetUrl": None,
        }
        for context, status in repository.statuses.get(commit, {}).items()
    ]
    rollup = {"contexts": format_connection(contexts, parse_cursor(query, "contexts"))}
    return {"oid": commit, "statusCheckRollup": rollup if contexts else None}


def format_thread(thread: Thread, pull: PullRequest, viewer: str) -> Json:
    """Any push makes a thread outdated here, whereas GitHub follows the lines that are unchanged."""
    is_outdated = thread.commit != pull.head_commit
    state = "PENDING" if thread.review.state == "PENDING" else "SUBMITTED"
    comment = {
        **format_comment(thread.comment, viewer),
        "state": state,
        "diffHunk": thread.diff_hunk,
    }
    return {
        "isResolved": False,
        "isOutdated": is_outdated,
        "path": thread.path,
        "line": None if is_outdated else thread.line,
        "startLine": None,
        "originalLine": thread.line,
        "originalStartLine": None,
        "comments": format_connection([comment]),
    }


def format_discussion(issue: Issue, pull: PullRequest, viewer: str, query: str) -> Json:
    def is_visible(review: Review) -> bool:
        return review.state != "PENDING" or review.comment.author == viewer

    connections = {
        "comments": [format_comment(comment, viewer) for comment in issue.comments],
        "reviews": [
            {**format_comment(review.comment, viewer), "state": review.state}
            for review in pull.reviews
            if is_visible(review)
        ],
        "reviewThreads": [
            format_thread(thread, pull, viewer)
            for thread in pull.threads
            if is_visible(thread.review)
        ],
    }
    return {
        name: format_connection(nodes, parse_cursor(query, name))
        for name, nodes in connections.items()
        if f"{name}(first:" in query
    }


def format_state(issue: Issue, pull: PullRequest, query: str) -> Json:
    repository = issue.repository
    tree = git.merge_trees(repository.git_directory, pull.base_commit, pull.head_commit)
    reviews = [review for review in pull.reviews if review.state not in ("PENDING", "DISMISSED")]
    return {
        "number": issue.number,
        "url": format_url(issue),
        "state": "MERGED" if pull.merged_at else issue.state.upper(),
        "isDraft": pull.is_draft,
        "mergeable": "MERGEABLE" if tree else "CONFLICTING",
        "headRefName": pull.head_branch,
        "headRefOid": pull.head_commit,
        "baseRefName": pull.base_branch,
        "mergeCommit": pull.merge_commit and {"oid": pull.merge_commit},
        "commits": {"nodes": [{"commit": format_commit(repository, pull.head_commit, query)}]},
        "updatedAt": issue.updated_at,
        "comments": {"totalCount": len(issue.comments)},
        "reviews": {"totalCount": len(reviews)},
        "reviewThreads": {"totalCount": len(pull.threads)},
    }


def format_pull_request(issue: Issue, pull: PullRequest, viewer: str, query: str) -> Json:
    if "headRefOid" in query:
        return format_state(issue, pull, query)
    return format_discussion(issue, pull, viewer, query)
