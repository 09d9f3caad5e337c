"""Reads a real plan and its labels, which give each task's dependencies, files and size."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

# Assumed durations, in seconds, before they are scaled down for a run.
WORK_SECONDS = {"tiny": 20, "small": 60, "medium": 180, "large": 420}
START_SECONDS = 45
CHECK_SECONDS = 60

STATUS_MARK = re.compile(r"^(\s*(?:[-*+]|\d+[.)])\s+\[)[xX~-](?=\])", re.MULTILINE)
MANUAL_MARK = re.compile(r"[\[(]manual[\])]|tickoff: manual", re.IGNORECASE)


@dataclass(frozen=True)
class Label:
    id: str
    line: int
    after: list[str]
    files: list[str]
    size: str

    @property
    def work_seconds(self) -> int:
        return WORK_SECONDS[self.size]


@dataclass(frozen=True)
class LabelledPlan:
    name: str
    # Every task is open and none is manual. The line numbers are those of the original.
    text: str
    labels: list[Label]

    def compute_serial_seconds(self) -> int:
        """Returns the duration of a loop that runs one new agent and one check at a time."""
        return sum(START_SECONDS + label.work_seconds + CHECK_SECONDS for label in self.labels)


def load_plans(plan_directory: Path, label_directory: Path) -> list[LabelledPlan]:
    """Returns the plan NAME.md for each NAME.json in `label_directory`, the longest first."""
    plans = []
    for path in sorted(label_directory.glob("*.json")):
        text = (plan_directory / f"{path.stem}.md").read_text()
        labels = [Label(**fields) for fields in json.loads(path.read_text())["tasks"]]
        open_text = MANUAL_MARK.sub("", STATUS_MARK.sub(r"\1 ", text))
        plans.append(LabelledPlan(path.stem, open_text, labels))
    return sorted(plans, key=LabelledPlan.compute_serial_seconds, reverse=True)
