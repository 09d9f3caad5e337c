"""What GitHub does to pull requests when their branches move, and when one is merged."""

from __future__ import annotations

import re

from . import git
from .state import DEFAULT_BRANCH, Issue, PullRequest, Repository, State

CLOSING_REFERENCE = re.compile(
    r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +#(\d+)", re.IGNORECASE
)


def list_open_pull_requests(repository: Repository) -> list[tuple[Issue, PullRequest]]:
    return [
        (issue, issue.pull_request)
        for issue in repository.issues.values()
        if issue.pull_request and issue.state == "open"
    ]


def fetch_head(repository: Repository, number: int, pull: PullRequest) -> None:
    """`refs/pull/NUMBER/head` outlives the branch."""
    source = str(pull.head_repository.git_directory)
    reference = f"refs/pull/{number}/head"
    refspec = f"+refs/heads/{pull.head_branch}:{reference}"
    git.run_git(repository.git_directory, "fetch", "--no-tags", source, refspec)
    pull.head_commit = git.run_git(repository.git_directory, "rev-parse", reference)


def apply_pushes(state: State, repository: Repository) -> None:
    """A pull request is closed when either branch is deleted or its head has no commit left, and
    counts as merged when its base receives its head."""
    open_pull_requests = list_open_pull_requests(repository)
    directories = {pull.head_repository.git_directory for _, pull in open_pull_requests}
    if not directories:
        return
    branches = {path: git.read_branches(path) for path in {repository.git_directory, *directories}}
    for issue, pull in open_pull_requests:
        head = branches[pull.head_repository.git_directory].get(pull.head_branch)
        base = branches[repository.git_directory].get(pull.base_branch)
        if not head or not base:
            state.close_issue(issue)
            continue
        pull.base_commit = base
        has_head_moved = head != pull.head_commit
        if has_head_moved:
            fetch_head(repository, issue.number, pull)
            issue.updated_at = state.advance_clock()
        if not git.is_ancestor(repository.git_directory, pull.head_commit, base):
            continue
        if has_head_moved:
            state.close_issue(issue)
        else:
            record_merge(state, issue, pull, base)


def record_merge(state: State, issue: Issue, pull: PullRequest, commit: str) -> None:
    repository = issue.repository
    state.close_issue(issue)
    pull.merge_commit, pull.merged_at = commit, issue.updated_at
    if pull.base_branch == DEFAULT_BRANCH:
        for number in CLOSING_REFERENCE.findall(issue.body):
            if linked := repository.issues.get(int(number)):
                state.close_issue(linked)
    if repository.delete_branch_on_merge and pull.head_repository is repository:
        for other_issue, other in list_open_pull_requests(repository):
            if other.base_branch == pull.head_branch:
                other.base_branch = pull.base_branch
                other_issue.updated_at = state.advance_clock()
        git.run_git(repository.git_directory, "update-ref", "-d", f"refs/heads/{pull.head_branch}")
