"""The environment of one benchmark: a repository copy, a new HOME, and a stub agent on PATH."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from process import BenchmarkError, Process
from repos import TEMP_DIRECTORY, run_git, write_files

BENCH_DIRECTORY = Path(__file__).resolve().parent
# A name that no real repository has, or ignores.
OUTPUT_DIRECTORY = "bench-made"


def generate_task_ids(count: int) -> list[str]:
    return [f"T{n:02}" for n in range(1, count + 1)]


def format_title(task: str) -> str:
    return f"{task} create file {OUTPUT_DIRECTORY}/{task}.txt"


def format_checklist(tasks: Iterable[str]) -> str:
    return "# Plan\n\n" + "".join(f"- [ ] {format_title(task)}\n" for task in tasks)


class Environment(ExitStack):
    def __init__(self, template: Path, files: Mapping[str, str]) -> None:
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY))
        self.callback(shutil.rmtree, self.root, ignore_errors=True)
        self.repo = self.root / "repo"
        self.process_count = 0
        self.env = {
            **os.environ,
            "PATH": f"{self.root}/bin:{os.environ['PATH']}",
            "HOME": self.create_home("home"),
            "TMPDIR": str(self.root),
            "BENCH_OUT": OUTPUT_DIRECTORY,
        }
        subprocess.run(["cp", "-a", template, self.repo], check=True)
        write_files(self.repo, files)
        run_git(self.repo, "add", "-f", ".")
        run_git(self.repo, "commit", "-qm", "Plan", "--allow-empty")
        # Even a benchmark that needs no agent must not find a real one further along PATH.
        self.install_shell_agent()

    def create_home(self, name: str) -> str:
        write_files(self.root / name, {".gitconfig": (Path.home() / ".gitconfig").read_text()})
        return str(self.root / name)

    def install_program(self, name: str, script: str) -> None:
        write_files(self.root / "bin", {name: script})
        (self.root / "bin" / name).chmod(0o755)

    def install_shell_agent(self, work: str = "", harness: str = "claude") -> None:
        self.install_program(harness, (BENCH_DIRECTORY / "agent.sh").read_text())
        self.env["BENCH_WORK"] = work

    def set_query_response(self, message: str) -> None:
        """Sets the shell agent's final message in every role other than a task's."""
        path = self.root / "response"
        path.write_text(json.dumps(message)[1:-1])
        self.env["BENCH_QUERY"] = f"answer=$(cat {shlex.quote(str(path))})"

    def install_python_agent(self, protocol: str, seconds: Sequence[float]) -> None:
        self.install_program(
            "claude", f"#!{sys.executable} -ES\n{(BENCH_DIRECTORY / 'agent.py').read_text()}"
        )
        (self.root / "durations").touch()
        self.env |= {
            "BENCH_PROTOCOL": protocol,
            "BENCH_SECONDS": " ".join(map(str, seconds)),
            "BENCH_DURATIONS_FILE": str(self.root / "durations"),
        }

    def read_agent_seconds(self) -> float:
        return sum(map(float, (self.root / "durations").read_text().split()))

    def start(self, command: str, cwd: Path | None = None, **env: str) -> Process:
        self.process_count += 1
        log = self.root / f"{self.process_count}.log"
        process = Process(shlex.split(command), cwd or self.repo, self.env | env, log)
        self.callback(process.close)
        return process

    def time_command(self, command: str, expected_output: str = "") -> float:
        process = self.start(command)
        seconds = process.wait_for_exit()
        if expected_output not in process.read_output():
            raise process.create_error(f"did not print `{expected_output}`")
        return seconds

    def verify_tasks(self, tasks: Sequence[str], committed: bool = True) -> None:
        """Fails unless each task has its file: in HEAD if `committed`, else in the work tree."""
        if committed:
            created = run_git(
                self.repo, "ls-tree", "-r", "--name-only", "HEAD", f"{OUTPUT_DIRECTORY}/"
            ).split()
        else:
            created = [path.name for path in self.repo.glob(f"{OUTPUT_DIRECTORY}/**/*.txt")]
        if missing := set(tasks) - {Path(name).stem for name in created}:
            raise BenchmarkError(f"{len(missing)} of {len(tasks)} tasks were not done")
        plan = self.repo / "plan.md"
        if plan.exists() and "- [ ] T" in plan.read_text():
            raise BenchmarkError("the plan has unticked tasks")
