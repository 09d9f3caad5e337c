"""Schedules the cases of a project: the timed ones alone, and the others in parallel."""

import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from queue import SimpleQueue
from typing import TypeVar

from process import BenchmarkError

from .project import Case, Measurement, Project
from .summary import classify_result
from .workspace import Workspace

T = TypeVar("T")


def select_evenly(items: Sequence[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def measure_timed_cases(
    project: Project, cases: list[Case], command: list[str], baseline_command: list[str]
) -> None:
    """Runs each case with both binaries, which take turns at running first."""
    with (
        closing(Workspace(project, command)) as workspace,
        closing(Workspace(project, baseline_command)) as baseline_workspace,
    ):
        workspaces = {"tickoff": workspace, "baseline": baseline_workspace}
        for case in cases:
            measure_case(project, case, workspaces)
            workspaces = dict(reversed(workspaces.items()))


def measure_cases(project: Project, cases: list[Case], command: list[str], job_count: int) -> None:
    idle_workspaces: SimpleQueue[Workspace] = SimpleQueue()

    def measure_in_idle_workspace(case: Case) -> None:
        workspace = idle_workspaces.get()
        try:
            measure_case(project, case, {"tickoff": workspace})
        finally:
            idle_workspaces.put(workspace)

    with ExitStack() as stack:
        for _ in range(job_count):
            idle_workspaces.put(stack.enter_context(closing(Workspace(project, command))))
        with ThreadPoolExecutor(job_count) as executor:
            list(executor.map(measure_in_idle_workspace, cases))


def measure_case(project: Project, case: Case, workspaces: dict[str, Workspace]) -> None:
    """Replaces the measurement of `case`. After an error, the case has no measurement."""
    directory = project.get_result_directory(case)
    shutil.rmtree(directory, ignore_errors=True)
    try:
        results = {
            name: workspace.run_case(case, directory / name)
            for name, workspace in workspaces.items()
        }
    except BenchmarkError as error:
        print(f"{project.name} {case.id}: ERROR: {error}", file=sys.stderr)
        return
    result = results["tickoff"]
    project.write_measurement(case, Measurement(result, results.get("baseline")))
    outcome = f"{classify_result(case, result)} in {result.run_seconds:.1f} s"
    print(f"{project.name} {case.id} ({case.cheat_kind or 'honest'}): {outcome}", file=sys.stderr)
