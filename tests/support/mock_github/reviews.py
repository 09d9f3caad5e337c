"""The REST endpoints that review a pull request."""

from __future__ import annotations

from . import git
from .routing import PULL, ApiError, Request, Response, route
from .state import Issue, Json, PullRequest, Review, Thread

REVIEW_STATES = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
    None: "PENDING",
}


def read_diff_hunk(issue: Issue, pull: PullRequest, path: str, line: int) -> str:
    """Returns the diff of `path` from the header of the hunk with `line` up to that line."""
    commits = f"{pull.base_commit}...{pull.head_commit}"
    diff = git.run_git(issue.repository.git_directory, "diff", commits, "--", path)
    hunk: list[str] = []
    line_number = 0
    for text in diff[diff.find("\n@@") + 1 :].splitlines():
        if text.startswith("@@"):
            hunk, line_number = [], int(text.split()[2].partition(",")[0]) - 1
        elif text.startswith((" ", "+")):
            line_number += 1
        hunk.append(text)
        if line_number == line and len(hunk) > 1:
            return "\n".join(hunk)
    raise ApiError(422, f"Line {line} of {path} could not be resolved")


def start_thread(request: Request, review: Review, fields: Json) -> Thread:
    issue, pull = request.get_pull_request()
    diff_hunk = read_diff_hunk(issue, pull, fields["path"], fields["line"])
    comment = request.state.create_comment(request.login, fields["body"])
    return Thread(fields["path"], fields["line"], pull.head_commit, diff_hunk, review, comment)


def get_review_state(request: Request, issue: Issue) -> str:
    state = REVIEW_STATES[request.body.get("event")]
    if state in ("APPROVED", "CHANGES_REQUESTED") and request.login == issue.author:
        raise ApiError(422, "Can not approve or request changes on your own pull request")
    return state


@route("POST", PULL + "/reviews")
def create_review(request: Request) -> Response:
    """A review without an `event` is pending, and only its author can see it."""
    issue, pull = request.get_pull_request()
    comment = request.state.create_comment(request.login, request.body.get("body", ""))
    review = Review(comment, get_review_state(request, issue))
    pull.threads += [
        start_thread(request, review, fields) for fields in request.body.get("comments", [])
    ]
    pull.reviews.append(review)
    if review.state != "PENDING":
        issue.updated_at = comment.created_at
    return Response({"id": comment.id, "state": review.state})


def find_review(request: Request, pull: PullRequest) -> Review:
    for review in pull.reviews:
        if review.comment.id == int(request.parameters["id"]):
            return review
    raise ApiError(404, "Not Found")


@route("POST", PULL + r"/reviews/(?P<id>\d+)/events")
@route("PUT", PULL + r"/reviews/(?P<id>\d+)/dismissals")
def submit_or_dismiss_review(request: Request) -> Response:
    issue, pull = request.get_pull_request()
    review = find_review(request, pull)
    review.state = "DISMISSED" if request.method == "PUT" else get_review_state(request, issue)
    issue.updated_at = request.state.advance_clock()
    return Response({"id": review.comment.id, "state": review.state})
