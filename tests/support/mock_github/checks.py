"""The REST endpoints of check runs, commit statuses and the logs of Actions jobs."""

from __future__ import annotations

from .routing import REPOSITORY, ApiError, Request, Response, route
from .state import CheckRun, CommitStatus

# Real ids exceed 32 bits.
FIRST_CHECK_RUN_ID = 50_000_000_000


def format_job_log(run: CheckRun) -> str:
    """Encloses the output of the job's main step in what a runner logs before and after it."""
    lines = [
        "##[group]Run actions/checkout@v4",
        "##[endgroup]",
        "Syncing repository: acme/app",
        f"##[group]Run {run.name}",
        f"\x1b[36;1m{run.name}\x1b[0m",
        "shell: /usr/bin/bash -e {0}",
        "##[endgroup]",
        *(run.log or "").splitlines(),
        *(["##[error]Process completed with exit code 1."] if run.conclusion == "failure" else []),
        "Post job cleanup.",
        "[command]/usr/bin/git version",
        "Cleaning up orphan processes",
    ]
    return "\ufeff" + "".join(f"2026-01-01T00:00:00.0000000Z {line}\n" for line in lines)


@route("POST", REPOSITORY + "/check-runs")
def create_check_run(request: Request) -> Response:
    """`log` is an extension of the mock, which makes the run a job of GitHub Actions."""
    runs, fields = request.get_repository().check_runs, request.body
    run = CheckRun(
        id=FIRST_CHECK_RUN_ID + len(runs),
        commit=fields["head_sha"],
        name=fields["name"],
        conclusion=fields.get("conclusion"),
        summary=fields.get("output", {}).get("summary"),
        log=fields.get("log"),
    )
    runs.append(run)
    return Response({"id": run.id}, 201)


@route("POST", REPOSITORY + r"/statuses/(?P<commit>\w+)")
def create_status(request: Request) -> Response:
    statuses = request.get_repository().statuses.setdefault(request.parameters["commit"], {})
    fields, time = request.body, request.state.advance_clock()
    statuses[fields["context"]] = CommitStatus(fields["state"], fields.get("description"), time)
    return Response({"state": fields["state"]}, 201)


def find_job(request: Request) -> CheckRun:
    for run in request.get_repository().check_runs:
        if run.id == int(request.parameters["id"]) and run.log is not None and run.conclusion:
            return run
    raise ApiError(404, "Not Found")


@route("GET", REPOSITORY + r"/actions/jobs/(?P<id>\d+)/logs")
def redirect_to_job_log(request: Request) -> Response:
    path = f"/_storage/repos/{request.get_repository().full_name}/{find_job(request).id}"
    return Response(b"", 302, {"Location": f"http://api.github.localhost{path}"})


@route("GET", "/_storage" + REPOSITORY + r"/(?P<id>\d+)")
def download_job_log(request: Request) -> Response:
    return Response(format_job_log(find_job(request)).encode(), 200, {"Content-Type": "text/plain"})
