"""The runners that are compared, each at its fastest settings."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fixture import Environment, format_checklist, format_title, generate_task_ids
from process import Process

# tickoff may detect a setup command in a real repository, and no peer would run it.
TICKOFF = "tickoff plan.md --order free --no-setup"


def build_markdown_files(tasks: Sequence[str]) -> dict[str, str]:
    return {"plan.md": format_checklist(tasks)}


def build_ralphy_files(tasks: Sequence[str]) -> dict[str, str]:
    # With a Markdown plan, ralphy ignores --max-parallel and runs one task at a time.
    entries = [
        {"title": format_title(task), "completed": False, "parallel_group": 1} for task in tasks
    ]
    return {"plan.json": json.dumps({"tasks": entries}, indent=2)}


def build_ralph_tui_files(tasks: Sequence[str]) -> dict[str, str]:
    stories = [
        {"id": task, "title": format_title(task), "priority": 1, "passes": False} for task in tasks
    ]
    return {
        "plan.json": json.dumps({"name": "Plan", "userStories": stories}, indent=2),
        ".ralph-tui/.gitignore": "*\n",
        ".ralph-tui/config.toml": 'configVersion = "2.1"\nautoCommit = true\n',
    }


@dataclass(frozen=True)
class Runner:
    name: str
    command: str
    files: Callable[[Sequence[str]], dict[str, str]] = build_markdown_files
    is_parallel: bool = True
    commits: bool = True

    @contextmanager
    def start_tasks(
        self, repo: Path, seconds: Sequence[float], workers: int, **env: str
    ) -> Iterator[tuple[Environment, Process]]:
        """Starts one task per entry of `seconds`, and verifies them when the context exits."""
        tasks = generate_task_ids(len(seconds))
        with Environment(repo, self.files(tasks)) as environment:
            environment.install_python_agent(self.name, seconds)
            environment.env |= env
            yield environment, environment.start(self.command.format(workers=workers))
            environment.verify_tasks(tasks, self.commits)


LOOP = (
    r"""while grep -q "^- \[ \]" plan.md; do """
    """claude -p "Do one open task of plan.md, tick it and commit." || exit; done"""
)
RUNNERS = {
    runner.name: runner
    for runner in [
        Runner("while-loop", f"bash -c '{LOOP}'", is_parallel=False),
        Runner("tickoff", TICKOFF + " --no-check -j {workers}"),
        Runner("in-place", TICKOFF + " --no-check --in-place", is_parallel=False, commits=False),
        Runner(
            "ralphy",
            "ralphy --json plan.json --parallel --max-parallel {workers}",
            build_ralphy_files,
        ),
        Runner(
            "ralph-tui",
            "ralph-tui run --prd plan.json --agent claude --headless --iterations 50 "
            "--parallel {workers} --direct-merge --delay 0",
            build_ralph_tui_files,
        ),
    ]
}
PEERS = ("ralphy", "ralph-tui")


def select_parallel_runners(names: Sequence[str]) -> list[Runner]:
    return [RUNNERS[name] for name in names if RUNNERS[name].is_parallel]
