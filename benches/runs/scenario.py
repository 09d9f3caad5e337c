"""Turns a labelled plan into the script that plan_agent.py follows, with or without faults."""

import itertools
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from labelled_plan import START_SECONDS, LabelledPlan
from process import BenchmarkError

Item = TypeVar("Item")

# git merges two edits without a conflict if an unchanged line is between them.
LINE_SEPARATOR = "\n--\n"


@dataclass(frozen=True)
class FaultRates:
    # The share of the pairs of tasks with a common file that rewrite the same line of it.
    conflicting_pairs: float = 0
    failing_first_checks: float = 0
    missed_edges: float = 0


@dataclass
class TaskScript:
    work_seconds: int = 0
    dependencies: list[str] = field(default_factory=list)
    # The dependencies that the planner reports.
    inferred_dependencies: list[str] = field(default_factory=list)
    # For each file, the names of the lines to which the task appends its id.
    edits: dict[str, list[str]] = field(default_factory=dict)
    fails_first_check: bool = False
    minutes: int = 0


def build_scripts(
    plan: LabelledPlan, tasks: Sequence[Mapping[str, Any]], rates: FaultRates, seed: int
) -> dict[str, TaskScript]:
    """Returns a script for each of `tasks`, which are those of `tickoff --dry-run --json`."""
    generator = random.Random(f"{plan.name} {seed}")

    def sample(items: Sequence[Item], share: float) -> list[Item]:
        return generator.sample(items, round(share * len(items)))

    scripts = merge_labels(plan, tasks)
    edges = [(task, other) for task, script in scripts.items() for other in script.dependencies]
    for task, other in sample(edges, rates.missed_edges):
        scripts[task].inferred_dependencies.remove(other)
    for task in sample(list(scripts), rates.failing_first_checks):
        scripts[task].fails_first_check = True
    overlaps = [
        (first, second, min(common_files))
        for first, second in itertools.combinations(scripts, 2)
        if (common_files := scripts[first].edits.keys() & scripts[second].edits.keys())
    ]
    for first, second, path in sample(overlaps, rates.conflicting_pairs):
        for task in (first, second):
            scripts[task].edits[path].append(f"{first} and {second}")
    return scripts


def merge_labels(plan: LabelledPlan, tasks: Sequence[Mapping[str, Any]]) -> dict[str, TaskScript]:
    """Matches labels to tasks by line. A task with several checkboxes can have several labels."""
    task_by_line = {line: task["id"] for task in tasks for line in [task["line"], *task["boxes"]]}
    if unmatched := [label.id for label in plan.labels if label.line not in task_by_line]:
        raise BenchmarkError(f"{plan.name} has no task at the lines of the labels {unmatched}")
    task_by_label = {label.id: task_by_line[label.line] for label in plan.labels}
    # Neutral names, because a task that edits a test or a manifest needs further checks.
    labelled_paths = sorted({path for label in plan.labels for path in label.files})
    paths = {path: f"source/{number}.txt" for number, path in enumerate(labelled_paths)}

    scripts = {task["id"]: TaskScript() for task in tasks}
    for label in plan.labels:
        task = task_by_label[label.id]
        script = scripts[task]
        script.work_seconds += label.work_seconds
        script.minutes = round((START_SECONDS + script.work_seconds) / 60)
        script.edits |= {paths[path]: [task] for path in label.files}
        for other in map(task_by_label.__getitem__, label.after):
            if other != task and other not in script.dependencies:
                script.dependencies.append(other)
                script.inferred_dependencies.append(other)
    return scripts


def format_source_files(scripts: Mapping[str, TaskScript], is_finished: bool) -> dict[str, str]:
    """Returns the files that the tasks edit, as they are before all tasks or after all of them."""
    editors: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for task, script in scripts.items():
        for path, line_names in script.edits.items():
            for line_name in line_names:
                editors[path][line_name] += [task] if is_finished else []
    return {
        path: "".join(
            " ".join([f"{line_name} =", *sorted(tasks)]) + LINE_SEPARATOR
            for line_name, tasks in lines.items()
        )
        for path, lines in editors.items()
    }
