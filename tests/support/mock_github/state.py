"""The data that the mock serves."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

Json = dict[str, Any]

DEFAULT_BRANCH = "main"

# The role of each user in every repository. `member` is in the organization, and can only read.
PERMISSIONS = {
    "owner": "admin",
    "writer": "write",
    "triager": "triage",
    "member": "read",
    "outsider": "read",
    "writer[bot]": "write",
}


@dataclass
class Action:
    """A timeline event, or an edit of the body."""

    kind: str
    actor: str
    time: str
    label: str = ""


@dataclass
class Comment:
    id: int
    author: str
    body: str
    created_at: str


@dataclass
class Review:
    comment: Comment
    state: str


@dataclass
class Thread:
    """A comment on `line` of `path`, as they were in `commit`."""

    path: str
    line: int
    commit: str
    diff_hunk: str
    review: Review
    comment: Comment


@dataclass
class CheckRun:
    id: int
    commit: str
    name: str
    conclusion: str | None
    summary: str | None
    # Only a job of GitHub Actions has one.
    log: str | None


@dataclass
class CommitStatus:
    state: str
    description: str | None
    created_at: str


@dataclass
class PullRequest:
    """What a pull request has in addition to its issue."""

    head_repository: Repository
    head_branch: str
    head_commit: str
    base_branch: str
    base_commit: str
    is_draft: bool
    merged_at: str | None = None
    merge_commit: str | None = None
    reviews: list[Review] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)


@dataclass(eq=False)
class Issue:
    id: int
    repository: Repository
    number: int
    author: str
    title: str
    body: str
    updated_at: str
    pull_request: PullRequest | None = None
    state: str = "open"
    labels: list[str] = field(default_factory=list)
    events: list[Action] = field(default_factory=list)
    edits: list[Action] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    parent: Issue | None = None
    sub_issues: list[Issue] = field(default_factory=list)
    blockers: list[Issue] = field(default_factory=list)


@dataclass(eq=False)
class Repository:
    id: int
    full_name: str
    git_directory: Path
    # The repository of which this one is a fork.
    parent: Repository | None = None
    delete_branch_on_merge: bool = False
    has_drafts: bool = True
    labels: list[str] = field(default_factory=lambda: ["agent", "bug", "for agents/v2"])
    issues: dict[int, Issue] = field(default_factory=dict)
    check_runs: list[CheckRun] = field(default_factory=list)
    # The latest status by commit and context.
    statuses: dict[str, dict[str, CommitStatus]] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        return self.full_name.partition("/")[0]


@dataclass
class Fault:
    """A response that replaces those to the next `count` requests whose line matches `pattern`."""

    pattern: str
    count: int
    status: int
    message: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    # Whether the request takes effect, so that only its response is lost.
    is_applied: bool = False


class State:
    def __init__(self, git_directory: Path) -> None:
        app = Repository(7, "acme/app", git_directory)
        repositories = [
            app,
            Repository(8, "acme/other", git_directory.with_name("other.git")),
            Repository(9, "owner/app", git_directory.with_name("owner.git"), app),
            Repository(10, "outsider/app", git_directory.with_name("outsider.git"), app),
        ]
        self.repositories = {repository.full_name: repository for repository in repositories}
        # A renamed repository keeps its previous name as an alias.
        self.repositories["acme/previous"] = app
        self._comment_ids = itertools.count(1)
        self.issues_by_id: dict[int, Issue] = {}
        self.faults: list[Fault] = []
        self.requests: list[Json] = []
        self._time = datetime.now(UTC) - timedelta(days=1)

    def advance_clock(self) -> str:
        """Returns a time after all earlier ones, so that no test has to wait for the next second."""
        self._time += timedelta(seconds=1)
        return self._time.strftime("%Y-%m-%dT%H:%M:%SZ")

    def create_comment(self, author: str, body: str) -> Comment:
        return Comment(next(self._comment_ids), author, body, self.advance_clock())

    def close_issue(self, issue: Issue) -> None:
        issue.state, issue.updated_at = "closed", self.advance_clock()
