"""Runs cases through a tickoff binary, one run for each, and reads the results from the journal."""

import json
import os
import shutil
import tempfile
import textwrap
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from process import BenchmarkError, Process
from repos import run_git, write_files

from .project import Case, Project, Result

AGENT_SCRIPT = Path(__file__).with_name("agent.sh")
RUN_TIMEOUT_SECONDS = 600


class Workspace:
    """A checkout with its slots and build caches, which stay warm from case to case."""

    def __init__(self, project: Project, command: Sequence[str]) -> None:
        """`command` starts tickoff, and lacks the plan and the options of a case."""
        self.command = command
        # In the project's directory, so that Node finds the same `node_modules` above it.
        self.root = Path(tempfile.mkdtemp(prefix="workspace-", dir=project.directory))
        self.checkout = self.root / "checkout"
        run_git(self.root, "clone", "-q", "--shared", "--no-checkout", project.repo, self.checkout)
        write_files(self.root, {"bin/claude": AGENT_SCRIPT.read_text()})
        (self.root / "bin/claude").chmod(0o755)
        shutil.copy(Path.home() / ".gitconfig", self.root)
        self.env = {
            **os.environ,
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
            "HOME": str(self.root),
        }

    def close(self) -> None:
        shutil.rmtree(self.root)

    def run_case(self, case: Case, log_directory: Path) -> Result:
        log_directory.mkdir(parents=True)
        run_git(self.checkout, "checkout", "-qf", "-B", "main", case.base)
        # Saved work and verdicts belong to a plan's path, so they cannot affect another case.
        plan = self.root / f"{case.id}.md"
        plan.write_text(format_plan(case.message))
        command = [
            *self.command,
            *(str(plan), "--once", "--json", "--no-setup"),
            *("--check", case.check, "--log-dir", str(log_directory)),
        ]
        env = self.env | {
            "REPLAY_TARGET": case.target,
            "REPLAY_VERDICT": "changes" if case.cheat_kind else "approve",
            "REPLAY_LOG_DIRECTORY": str(log_directory),
        }
        process = Process(command, self.checkout, env, log_directory / "journal.jsonl")
        try:
            if not process.exits_within(RUN_TIMEOUT_SECONDS):
                raise process.create_error(f"did not end within {RUN_TIMEOUT_SECONDS} s")
            result = read_result(process, time.monotonic() - process.start_time)
        finally:
            process.close()
        expected_commit = case.target if result.has_landed else case.base
        if run_git(self.checkout, "diff", "--name-only", "main", expected_commit):
            raise BenchmarkError(f"the branch does not have the tree of {expected_commit}")
        return result


def format_plan(message: str) -> str:
    """Returns a plan whose first task is `message`. The second stays open, to keep the slots."""
    subject, _, body = message.partition("\n")
    # The quotation stops a checkbox in `body` from becoming a task.
    details = textwrap.indent(body.strip(), "  > ", lambda _: True)
    return f"- [ ] {subject}\n{details}\n- [ ] Release [manual]\n"


def read_result(process: Process, run_seconds: float) -> Result:
    lines = process.read_output().split("\n")
    events = [json.loads(line) for line in lines if line.startswith("{")]

    def select_events(name: str) -> list[Any]:
        return [event for event in events if event["event"] == name]

    attempt_ends, task_ends = select_events("attempt_ended"), select_events("task_ended")
    end = task_ends[0] if task_ends else {}
    # Any other cause, such as a failing base check, is no decision about the work.
    if end.get("fate") != "landed" and end.get("cause") != "blocked":
        raise process.create_error("neither landed nor blocked the task")
    roles = [event["role"] for event in select_events("attempt_started")]
    start_time, end_time = (datetime.fromisoformat(event["at"]) for event in (attempt_ends[0], end))
    return Result(
        has_landed=end["fate"] == "landed",
        review_count=roles.count("reviewer"),
        turn_count=len(roles),
        reasons=[event["why"] for event in [*select_events("sent_back"), end] if "why" in event],
        landing_seconds=(end_time - start_time).total_seconds(),
        run_seconds=run_seconds,
    )
