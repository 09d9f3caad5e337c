"""Measures the time to read a long plan."""

from functools import partial

from fixture import Environment, generate_task_ids
from options import Options
from report import MAX_LINEAR_GROWTH, Metrics, Report, format_number, print_table
from repos import create_repo_with_files


def generate_plan(count: int) -> str:
    """Returns a plan of `count` tasks with phases, `[P]` markers, paths and dependencies."""
    tasks = generate_task_ids(count)
    lines = ["# Plan"]
    for n, task in enumerate(tasks):
        if n % 50 == 0:
            lines.append(f"\n## Phase {n // 50 + 1}\n")
        lines.append(f"- [ ] {task} {'[P] ' if n % 5 else ''}Write part {n} in src/part{n}.rs")
        if n % 7 == 6:
            lines.append(f"  - _Depends: {tasks[n - 3]}_")
    return "\n".join(lines) + "\n"


def measure_plan_reading(command: str, count: int) -> Metrics:
    with Environment(create_repo_with_files(10), {"plan.md": generate_plan(count)}) as environment:
        return {
            "s": environment.time_command(command, expected_output=generate_task_ids(count)[-1])
        }


def run_suite(options: Options, report: Report) -> None:
    small = options.scale_size(10_000)
    benchmarks = {
        f"{count:,} tasks": partial(measure_plan_reading, "tickoff plan.md --dry-run", count)
        for count in (small, 10 * small)
    }
    times = {name: 1000 * metrics["s"] for name, metrics in report.measure(benchmarks).items()}
    print_table(["`--dry-run`", "ms"], ([name, format_number(ms)] for name, ms in times.items()))
    short, long = times.values()
    report.expect_at_most(f"`--dry-run` on {small:,} tasks", short, 100, " ms")
    report.expect_at_most(
        "Its growth for ten times the tasks", long / short, MAX_LINEAR_GROWTH, "x"
    )
