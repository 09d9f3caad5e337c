"""The REST endpoints that list, create, update and merge pull requests."""

from __future__ import annotations

from . import branches, git
from .issues import register_issue
from .routing import PULL, REPOSITORY, ApiError, Request, Response, route, select_page
from .state import Issue, Json, PullRequest, Repository

MAX_BODY_CHARACTERS = 65_536


def format_url(issue: Issue) -> str:
    return f"http://github.localhost/{issue.repository.full_name}/pull/{issue.number}"


def format_pull_request(issue: Issue, pull: PullRequest) -> Json:
    def format_branch(repository: Repository, name: str, commit: str) -> Json:
        fields = {"id": repository.id, "full_name": repository.full_name}
        return {"label": f"{repository.owner}:{name}", "ref": name, "sha": commit, "repo": fields}

    return {
        "number": issue.number,
        "node_id": f"PR_{issue.id}",
        "html_url": format_url(issue),
        "state": issue.state,
        "title": issue.title,
        "body": issue.body or None,
        "user": {"login": issue.author},
        "draft": pull.is_draft,
        "updated_at": issue.updated_at,
        "merged_at": pull.merged_at,
        "merge_commit_sha": pull.merge_commit,
        "head": format_branch(pull.head_repository, pull.head_branch, pull.head_commit),
        "base": format_branch(issue.repository, pull.base_branch, pull.base_commit),
    }


def reject_field(field: str) -> ApiError:
    error = {"resource": "PullRequest", "field": field, "code": "invalid"}
    return ApiError(422, "Validation Failed", [error])


def reject_request(message: str) -> ApiError:
    error = {"resource": "PullRequest", "code": "custom", "message": message}
    return ApiError(422, "Validation Failed", [error])


def validate_body(request: Request) -> None:
    if len(request.body.get("body", "")) > MAX_BODY_CHARACTERS:
        raise reject_request("Body is too long (maximum is 65536 characters)")


def find_base(repository: Repository, name: str, head_commit: str) -> str:
    if not (commit := git.read_branches(repository.git_directory).get(name)):
        raise reject_field("base")
    if git.is_ancestor(repository.git_directory, head_commit, commit):
        raise reject_request(f"No commits between {name} and the head")
    return commit


def find_head_repository(request: Request, owner: str) -> Repository:
    repository = request.get_repository()
    if owner in ("", repository.owner):
        return repository
    for fork in request.state.repositories.values():
        if fork.parent is repository and fork.owner == owner:
            return fork
    raise reject_field("head")


@route("GET", REPOSITORY + "/pulls")
def list_pull_requests(request: Request) -> Response:
    """GitHub ignores a `head` filter without an owner."""
    state, head = request.query.get("state", "open"), request.query.get("head", "")
    listed = [
        format_pull_request(issue, issue.pull_request)
        for issue in reversed(request.get_repository().issues.values())
        if issue.pull_request and state in ("all", issue.state)
    ]
    listed = [pull for pull in listed if ":" not in head or pull["head"]["label"] == head]
    return select_page(request, listed)


@route("POST", REPOSITORY + "/pulls")
def create_pull_request(request: Request) -> Response:
    repository = request.get_repository()
    owner, _, head_branch = request.body["head"].rpartition(":")
    head_repository = find_head_repository(request, owner)
    if not (head_commit := git.read_branches(head_repository.git_directory).get(head_branch)):
        raise reject_field("head")
    base_branch, is_draft = request.body["base"], request.body.get("draft", False)
    base_commit = find_base(repository, base_branch, head_commit)
    validate_body(request)
    if not isinstance(is_draft, bool):
        raise reject_field("draft")
    if is_draft and not repository.has_drafts:
        raise reject_request("Draft pull requests are not supported in this repository.")
    for _, other in branches.list_open_pull_requests(repository):
        has_same_head = (
            other.head_repository is head_repository and other.head_branch == head_branch
        )
        if has_same_head and other.base_branch == base_branch:
            raise reject_request(f"A pull request already exists for {request.body['head']}.")

    issue = register_issue(request)
    pull = PullRequest(
        head_repository, head_branch, head_commit, base_branch, base_commit, is_draft
    )
    issue.pull_request = pull
    branches.fetch_head(repository, issue.number, pull)
    return Response(format_pull_request(issue, pull), 201)


@route("GET", PULL)
def get_pull_request(request: Request) -> Response:
    return Response(format_pull_request(*request.get_pull_request()))


def validate_reopening(issue: Issue, pull: PullRequest) -> None:
    directory = pull.head_repository.git_directory
    head = git.read_branches(directory).get(pull.head_branch)
    if pull.merged_at:
        reason = "The pull request is merged."
    elif not head or pull.base_branch not in git.read_branches(issue.repository.git_directory):
        reason = "A branch has been deleted."
    elif not git.is_ancestor(directory, pull.head_commit, head):
        reason = f"The {pull.head_branch} branch was force-pushed or recreated."
    else:
        return
    raise reject_request(f"state cannot be changed. {reason}")


@route("PATCH", PULL)
def update_pull_request(request: Request) -> Response:
    issue, pull = request.get_pull_request()
    validate_body(request)
    if issue.state == "closed" and request.body.get("state") == "open":
        validate_reopening(issue, pull)
    if (base_branch := request.body.get("base", pull.base_branch)) != pull.base_branch:
        if issue.state == "closed":
            raise reject_request("Cannot change the base branch of a closed pull request.")
        pull.base_commit = find_base(issue.repository, base_branch, pull.head_commit)
        pull.base_branch = base_branch
    for name in ("title", "body", "state"):
        setattr(issue, name, request.body.get(name, getattr(issue, name)))
    issue.updated_at = request.state.advance_clock()
    return Response(format_pull_request(issue, pull))


def format_merge_message(request: Request, issue: Issue, pull: PullRequest) -> str:
    """Returns the requested message, or else GitHub's default."""
    messages = git.list_messages(issue.repository.git_directory, pull.base_commit, pull.head_commit)
    if request.body.get("merge_method") != "squash":
        head = f"{pull.head_repository.owner}/{pull.head_branch}"
        title, body = f"Merge pull request #{issue.number} from {head}", issue.title
    elif len(messages) == 1:
        subject, _, body = messages[0].partition("\n\n")
        title = f"{subject} (#{issue.number})"
    else:
        title = f"{issue.title} (#{issue.number})"
        body = "\n\n".join(f"* {message}" for message in messages)
    return (
        f"{request.body.get('commit_title', title)}\n\n{request.body.get('commit_message', body)}"
    )


@route("PUT", PULL + "/merge")
def merge_pull_request(request: Request) -> Response:
    issue, pull = request.get_pull_request()
    if issue.state != "open" or pull.is_draft:
        raise ApiError(405, "Pull Request is not mergeable")
    directory, base, head = (issue.repository.git_directory, pull.base_commit, pull.head_commit)
    method = request.body.get("merge_method", "merge")
    if method == "rebase":
        commit = git.rebase_commits(directory, base, head)
    else:
        message = format_merge_message(request, issue, pull)
        commit = git.commit_merge(directory, base, head, message, is_squash=method == "squash")
    if not commit:
        raise ApiError(405, "Pull Request has merge conflicts")
    if git.try_git(directory, "update-ref", f"refs/heads/{pull.base_branch}", commit, base) is None:
        raise ApiError(405, "Base branch was modified. Review and try the merge again.")
    branches.record_merge(request.state, issue, pull, commit)
    return Response({"sha": commit, "merged": True})
