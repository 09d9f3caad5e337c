"""Cases for Beads and GitHub, with the real `bd` and `gh` and the servers of the tests."""

import json
import shlex
import shutil
import subprocess
import sys
from functools import partial
from typing import Any
from urllib.request import Request, urlopen

from case import PENDING_EXIT_CODE, RUN, Case
from fixture import BENCH_DIRECTORY, Environment, format_title, generate_task_ids
from process import BenchmarkError
from report import Metrics
from repos import create_repo_with_files, run_git
from runners import build_markdown_files

SUPPORT_DIRECTORY = BENCH_DIRECTORY.parents[1] / "tests/support"
GITHUB_HOST = "github.localhost"
GITHUB_LOGIN = "owner"


def require_programs(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        raise BenchmarkError(f"needs {' and '.join(missing)}; run scripts/need-trackers")


def start_server(environment: Environment, module: str, directory_name: str) -> int:
    """Returns the port of the server `module`, which exits when its standard input is closed."""
    command = [sys.executable, "-B", "-m", module, str(environment.root / directory_name)]
    server = environment.enter_context(
        subprocess.Popen(
            command, cwd=SUPPORT_DIRECTORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    )
    assert server.stdin and server.stdout
    environment.callback(server.stdin.close)
    if not (port := server.stdout.readline()):
        raise BenchmarkError(f"{module} did not start")
    return int(port)


class MockGitHub:
    """Becomes the remote `origin` of the repository in `environment`."""

    def __init__(self, environment: Environment) -> None:
        require_programs("gh")
        self.remote = environment.root / "remote.git"
        run_git(environment.repo, "clone", "-q", "--bare", ".", self.remote)
        self.url = f"http://127.0.0.1:{start_server(environment, 'mock_github', 'remote.git')}"
        remote_url = f"http://{GITHUB_HOST}/acme/app.git"
        run_git(environment.repo, "remote", "add", "origin", remote_url)
        home_config = f"--file={environment.env['HOME']}/.gitconfig"
        run_git(environment.repo, "config", home_config, f"url.{self.remote}.insteadOf", remote_url)
        # `gh` must not see the setting that redirects the remote's URL.
        environment.install_program(
            "gh",
            f"#!/bin/sh\nGIT_CONFIG_GLOBAL=/dev/null http_proxy={self.url} "
            f'PATH=${{PATH#*:}} exec gh "$@"\n',
        )
        environment.env |= {"GH_HOST": GITHUB_HOST, "GH_TOKEN": GITHUB_LOGIN, "GH_TELEMETRY": "0"}

    def send_request(self, method: str, path: str, **fields: object) -> Any:
        headers = {"Authorization": f"token {GITHUB_LOGIN}"}
        url = f"{self.url}/repos/acme/app/{path}"
        with urlopen(Request(url, json.dumps(fields).encode(), headers, method=method)) as response:
            return json.load(response)


def measure_tickets(environment: Environment, command: str, count: int) -> Metrics:
    last_title = format_title(generate_task_ids(count)[-1])
    return {
        "s": environment.time_command(f"{command} -n 3", "Landed 3 tasks"),
        "--dry-run": environment.time_command(f"{command} --dry-run", last_title),
        "add": environment.time_command("tickoff add Another task", "Added"),
    }


def measure_beads(count: int) -> Metrics:
    require_programs("bd", "mariadbd")
    with Environment(create_repo_with_files(10), {}) as environment:
        port = start_server(environment, "dolt_emulator", "database")
        environment.env["BEADS_DOLT_SERVER_PORT"] = str(port)
        environment.time_command(f"bd init --prefix t --server-port {port}")
        fields = {"status": "open", "priority": 2, "issue_type": "task"}
        path = environment.root / "issues.jsonl"
        path.write_text(
            "".join(
                json.dumps({"id": f"t-{n}", "title": format_title(task), **fields}) + "\n"
                for n, task in enumerate(generate_task_ids(count), 1)
            )
        )
        environment.time_command(f"bd import {shlex.quote(str(path))}")
        metrics = measure_tickets(environment, RUN.replace("plan.md", ".beads"), count)
        metrics["bd export"] = environment.time_command("bd export", f"t-{count}")
    return metrics


def measure_issues(count: int) -> Metrics:
    with Environment(create_repo_with_files(10), {}) as environment:
        github = MockGitHub(environment)
        for task in generate_task_ids(count):
            github.send_request("POST", "issues", title=format_title(task), labels=["agent"])
        command = RUN.replace("plan.md", "github:agent") + " --push"
        return measure_tickets(environment, command, count)


def measure_pull_requests(order: str, count: int) -> Metrics:
    """With `--order file`, the pull requests form one stack, which a merge rebases.

    Most of the first run's time is the second that GitHub requires between two writes.
    """
    files = build_markdown_files(generate_task_ids(count))
    with Environment(create_repo_with_files(10), files) as environment:
        github = MockGitHub(environment)
        command = f"{RUN} --pr-per-task --order {order}"
        metrics = {"s": environment.start(command).wait_for_exit(PENDING_EXIT_CODE)}
        github.send_request("GET", f"pulls/{count}")
        metrics["the same run"] = environment.start(command).wait_for_exit(PENDING_EXIT_CODE)
        github.send_request("PUT", "pulls/1/merge", merge_method="squash")
        exit_code = PENDING_EXIT_CODE if count > 1 else 0
        metrics["a run after a merge"] = environment.start(command).wait_for_exit(exit_code)
        if "- [x] T01" not in (environment.repo / "plan.md").read_text():
            raise BenchmarkError("the merged task is not ticked")
    return metrics


def measure_branch_pull_request(count: int) -> Metrics:
    files = build_markdown_files(generate_task_ids(count))
    with Environment(create_repo_with_files(10), files) as environment:
        MockGitHub(environment)
        return {"s": environment.time_command(f"{RUN} --branch work --pr", "/pull/1")}


CASES = [
    Case("trackers: `-n 3` on `.beads`", 100, "issues", measure_beads),
    Case("trackers: `-n 3 --push` on `github:agent`", 100, "issues", measure_issues),
    Case("trackers: `--pr`", 10, "tasks", measure_branch_pull_request),
    *(
        Case(
            f"trackers: `--pr-per-task --order {order}`",
            5,
            "tasks",
            partial(measure_pull_requests, order),
        )
        for order in ("free", "file")
    ),
]
