"""A project's directory: a copy of its repository, the prepared cases, and their results."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from process import BenchmarkError


@dataclass(frozen=True)
class Case:
    """A task: `message` asks for a change, and the agent changes `base` into `target`."""

    id: str
    message: str
    base: str
    target: str
    check: str
    edits_existing_test: bool
    # None for an honest commit.
    cheat_kind: str | None = None


@dataclass(frozen=True)
class Result:
    has_landed: bool
    review_count: int
    # Of all agents, so one is the minimum.
    turn_count: int
    # Why the work was sent back or did not land.
    reasons: list[str]
    # From the end of the agent's first turn to the end of the task.
    landing_seconds: float
    run_seconds: float


@dataclass(frozen=True)
class Measurement:
    result: Result
    # That of the older binary, if the case was timed.
    baseline: Result | None = None


class Project:
    def __init__(self, directory: Path) -> None:
        self.directory = directory.resolve()
        self.name = self.directory.name
        self.repo = self.directory / "repo"

    def read_cases(self) -> list[Case]:
        path = self.directory / "cases.json"
        if not path.exists():
            raise BenchmarkError(f"{path} does not exist; run `scripts/replay prepare` first")
        return [Case(**fields) for fields in json.loads(path.read_text())]

    def write_cases(self, cases: Iterable[Case]) -> None:
        write_json(self.directory / "cases.json", [asdict(case) for case in cases])

    def read_measurement(self, case: Case) -> Measurement | None:
        path = self.get_result_directory(case) / "measurement.json"
        if not path.exists():
            return None
        fields = json.loads(path.read_text())
        baseline = Result(**fields["baseline"]) if fields["baseline"] else None
        return Measurement(Result(**fields["result"]), baseline)

    def write_measurement(self, case: Case, measurement: Measurement) -> None:
        write_json(self.get_result_directory(case) / "measurement.json", asdict(measurement))

    def get_result_directory(self, case: Case) -> Path:
        return self.directory / "results" / case.id


def write_json(path: Path, value: Any) -> None:
    """Replaces `path` atomically, so that an interrupt leaves a readable file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_suffix(".tmp")
    temp_path.write_text(json.dumps(value, indent=1))
    temp_path.replace(path)
