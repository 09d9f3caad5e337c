"""Measures worker utilisation with uneven tasks, with a check, and with many workers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from fixture import Environment, generate_task_ids
from options import Options
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files
from runners import PEERS, RUNNERS, TICKOFF, Runner, build_markdown_files, select_parallel_runners

UNEVEN_SECONDS = [3.5 if number in {1, 6, 11, 12, 17, 18} else 0.5 for number in range(1, 25)]


def measure_makespan(runner: Runner, repo: Path, seconds: Sequence[float], workers: int) -> Metrics:
    with runner.start_tasks(repo, seconds, workers) as (_, process):
        return {"s": process.wait_for_exit()}


def compute_lower_bound(seconds: Sequence[float], workers: int) -> float:
    """Returns the makespan of a runner without overhead that starts tasks in file order."""
    free_at = [0.0] * workers
    for duration in seconds:
        free_at[free_at.index(min(free_at))] += duration
    return max(free_at)


def run_makespan_suite(options: Options, report: Report) -> None:
    lower_bound = compute_lower_bound(UNEVEN_SECONDS, 4)

    def compare_runners(files: int) -> dict[str, Metrics]:
        benchmarks = {
            f"{runner.name}, {files:,} files": partial(
                measure_makespan, runner, create_repo_with_files(files), UNEVEN_SECONDS, 4
            )
            for runner in select_parallel_runners(options.only)
        }
        results = report.measure(benchmarks)
        rows = (
            [
                name,
                format_number(results[name]["s"]),
                format_number(results[name]["s"] / lower_bound, "x"),
            ]
            for name in benchmarks
        )
        print_table(
            ["24 uneven tasks, 4 workers", "Seconds", f"To the bound of {lower_bound} s"], rows
        )
        return {name: results[f"{name}, {files:,} files"] for name in RUNNERS}

    report.expect_at_most(
        "Makespan to the bound, 10 files",
        compare_runners(10)["tickoff"]["s"] / lower_bound,
        1.05,
        "x",
    )
    files = options.scale_size(20_000)
    large = compare_runners(files)
    peer = min(filter(math.isfinite, (large[name]["s"] for name in PEERS)), default=math.nan)
    speedup = peer / large["tickoff"]["s"]
    report.expect_at_least(
        f"The best peer's makespan to tickoff's, {files:,} files", speedup, 3, "x"
    )


def compare_batch_sizes(report: Report) -> None:
    """Measures a check that runs one at a time, and is slower than a task."""
    command = f"{TICKOFF} -j 4 --check 'sleep 2' --check-jobs 1"
    benchmarks = {
        flag: partial(
            measure_makespan,
            replace(RUNNERS["tickoff"], command=f"{command} {flag}"),
            create_repo_with_files(10),
            [1] * 16,
            4,
        )
        for flag in (f"--check-batch {size}" for size in (1, 4, 8))
    }
    results = report.measure(benchmarks)
    rows = ([f"`{flag}`", format_number(results[flag]["s"])] for flag in benchmarks)
    print_table(["16 tasks of 1 s, 4 workers, one check of 2 s at a time", "Seconds"], rows)


def run_checks_suite(_: Options, report: Report) -> None:
    compare_batch_sizes(report)
    flags = ["--no-check", "--check 'sleep 1'"]
    runners = {
        flag: replace(RUNNERS["tickoff"], command=f"{TICKOFF} -j 8 {flag}") for flag in flags
    }
    results = report.measure(
        {
            flag: partial(measure_makespan, runners[flag], create_repo_with_files(10), [1] * 24, 8)
            for flag in flags
        }
    )
    rows = ([f"`{flag}`", format_number(results[flag]["s"])] for flag in flags)
    print_table(["24 tasks of 1 s, 8 workers", "Seconds"], rows)
    without, checked = (results[flag]["s"] for flag in flags)
    report.expect_at_most(
        "A checked run to an unchecked one plus a check", checked / (without + 1), 1.5, "x"
    )


def run_scale_suite(options: Options, report: Report) -> None:
    workers, seconds = options.scale_size(64), options.scale_size(10)
    tasks = generate_task_ids(10 * workers)

    def measure_run() -> Metrics:
        with Environment(create_repo_with_files(10), build_markdown_files(tasks)) as environment:
            environment.install_shell_agent(f"sleep {seconds}")
            wall = environment.time_command(f"{TICKOFF} --no-check -j {workers}")
            environment.verify_tasks(tasks)
        return {"s": wall}

    name = f"{workers} workers, {len(tasks)} tasks of {seconds} s"
    wall, ideal = report.measure({name: measure_run})[name]["s"], 10 * seconds
    print_table(["Run", "Seconds", "Ideal"], [[name, format_number(wall), format_number(ideal)]])
    report.expect_at_least(f"Share of the ideal throughput: {name}", 100 * ideal / wall, 90, "%")
