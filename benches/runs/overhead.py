"""Measures the time that a runner adds to each of eight instant tasks, including its startup."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

from options import Options
from process import BenchmarkError
from report import Metrics, Report, format_number, print_table
from repos import TEMP_DIRECTORY, clone_repo, create_repo_with_files, run_git
from runners import RUNNERS, Runner

TASK_SECONDS = [0.0] * 8


def measure_overhead(runner: Runner, repo: Path, workers: int) -> Metrics:
    with runner.start_tasks(repo, TASK_SECONDS, workers) as (environment, process):
        wall = process.wait_for_exit()
        return {
            "ms": 1000 * (wall - environment.read_agent_seconds() / workers) / len(TASK_SECONDS)
        }


def count_git_processes(runner: Runner, repo: Path) -> Metrics:
    """Returns git processes per task, by subcommand. Tracing slows git, so this is not timed."""
    trace = TEMP_DIRECTORY / "trace.jsonl"
    trace.write_text("")
    with runner.start_tasks(repo, TASK_SECONDS, 1, GIT_TRACE2_EVENT=str(trace)) as (_, process):
        process.wait_for_exit()
    events = map(json.loads, trace.read_text().splitlines())
    subcommands = Counter(event["hierarchy"] for event in events if event["event"] == "cmd_name")
    if not subcommands and runner.commits:
        raise BenchmarkError("git left no trace")
    counts = {"all": subcommands.total(), **dict(subcommands.most_common())}
    return {subcommand: count / len(TASK_SECONDS) for subcommand, count in counts.items()}


def compare_runners(options: Options, report: Report, repo: Path, limit: float) -> None:
    size = f"{len(run_git(repo, 'ls-files').splitlines()):,} files"
    benchmarks = {
        f"{name}, {workers} at once, {size}": partial(
            measure_overhead, RUNNERS[name], repo, workers
        )
        for name in options.only
        for workers in ([1, 4] if RUNNERS[name].is_parallel else [1])
    }
    results = report.measure(benchmarks)
    loop = results[f"while-loop, 1 at once, {size}"]["ms"]
    rows = (
        [name, format_number(results[name]["ms"]), format_number(results[name]["ms"] / loop, "x")]
        for name in benchmarks
    )
    print_table(["Runner", "ms a task", "To the `while` loop"], rows)
    for name, max_ratio in [("tickoff", limit), ("in-place", 1)]:
        ratio = results[f"{name}, 1 at once, {size}"]["ms"] / loop
        report.expect_at_most(
            f"Overhead to the `while` loop: {name}, {size}", ratio, max_ratio, "x"
        )

    tickoff_runners = [name for name in ("tickoff", "in-place") if name in options.only]
    traced = {
        f"{name}, {size}": partial(count_git_processes, RUNNERS[name], repo)
        for name in tickoff_runners
    }
    print_table(
        ["Runner", "git processes a task", "By subcommand (`a/b` is started by git's own `a`)"],
        (
            [
                name,
                format_number(subcommands["all"]),
                ", ".join(f"{v} {format_number(n)}" for v, n in [*subcommands.items()][1:]),
            ]
            for name, subcommands in report.measure(traced, once=True).items()
        ),
    )


def run_suite(options: Options, report: Report) -> None:
    if options.repository:
        compare_runners(options, report, clone_repo(options.repository), 2.5)
    else:
        compare_runners(options, report, create_repo_with_files(10), 1.4)
        compare_runners(options, report, create_repo_with_files(options.scale_size(20_000)), 2.5)
