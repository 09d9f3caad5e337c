"""Compares the CPU time of one long run with that of ten short runs, which share one core with it.

The speed of each core of a shared machine drifts by a tenth within seconds, which is as much as the
target allows. Runs that take turns on one core are affected equally.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from case import RUN
from fixture import Environment, generate_task_ids
from options import Options
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files
from runners import build_markdown_files

MAX_CPU_GROWTH = 11
SIZE_FACTOR = 10
FILE_COUNT = 10


def measure_runs(task_count: int, run_count: int) -> tuple[float, float]:
    """Returns the mean CPU seconds of the runner alone, and with git and the agents."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    tasks = generate_task_ids(task_count)
    own_seconds = total_seconds = 0.0
    for _ in range(run_count):
        repo = create_repo_with_files(FILE_COUNT)
        with Environment(repo, build_markdown_files(tasks)) as environment:
            process = environment.start(RUN)
            process.wait_for_exit()
            runner_seconds, child_seconds = process.read_cpu_seconds()
            environment.verify_tasks(tasks)
        own_seconds += runner_seconds
        total_seconds += runner_seconds + child_seconds
    return own_seconds / run_count, total_seconds / run_count


def measure_growth(task_count: int) -> Metrics:
    with ProcessPoolExecutor(2) as executor:
        short_runs = executor.submit(measure_runs, task_count, SIZE_FACTOR)
        long_run = executor.submit(measure_runs, SIZE_FACTOR * task_count, 1)
    short_own, short_total = short_runs.result()
    long_own, long_total = long_run.result()
    return {"own": long_own / short_own, "total": long_total / short_total}


def run_suite(options: Options, report: Report) -> None:
    task_count = options.scale_size(100)
    name = f"CPU growth from {task_count:,} to {SIZE_FACTOR * task_count:,} tasks"
    # The template is created once, before the processes that share it.
    create_repo_with_files(FILE_COUNT)
    growth = report.measure({name: partial(measure_growth, task_count)})[name]
    print_table(
        ["Measure", "With git and the agents", "The runner alone"],
        [[name, format_number(growth["total"], "x"), format_number(growth["own"], "x")]],
    )
    report.expect_at_most(name, growth["total"], MAX_CPU_GROWTH, "x")
