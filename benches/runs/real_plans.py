"""Measures the speed-up over a serial loop on real plans, with a scripted agent."""

import json
import math
import shlex
import statistics
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

from fixture import BENCH_DIRECTORY, Environment
from labelled_plan import CHECK_SECONDS, LabelledPlan, load_plans
from options import Options
from process import BenchmarkError
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files, run_git, write_files
from scenario import FaultRates, TaskScript, build_scripts, format_source_files

# Agents and checks run this much faster than assumed. tickoff's own overhead does not.
TIME_SCALE = 1 / 30
# Plans run concurrently up to this number of agents, which mostly sleep.
MAX_AGENT_COUNT = 16
HARSH_FAULT_RATES = FaultRates(conflicting_pairs=0.43, failing_first_checks=0.15, missed_edges=0.2)
CHECK = (
    f"sleep {CHECK_SECONDS * TIME_SCALE}; "
    'for fault in faults/*; do test ! -e "$fault" || { echo "$fault failed"; exit 1; }; done'
)


def list_tasks(environment: Environment) -> list[dict[str, object]]:
    process = environment.start("tickoff plan.md --dry-run --json")
    process.wait_for_exit()
    output = process.read_output()
    # Warnings about the plan are in the same log.
    return list(json.JSONDecoder().raw_decode(output, output.index("{"))[0]["tasks"])


def install_scenario(environment: Environment, scripts: Mapping[str, TaskScript]) -> None:
    write_files(environment.repo, format_source_files(scripts, is_finished=False))
    run_git(environment.repo, "add", ".")
    run_git(environment.repo, "commit", "-qm", "Source")
    agent = (BENCH_DIRECTORY / "plan_agent.py").read_text()
    environment.install_program("claude", f"#!{sys.executable} -ES\n{agent}")
    scripts_file = environment.root / "scripts.json"
    scripts_file.write_text(json.dumps(scripts, default=asdict))
    environment.env |= {
        "BENCH_SCRIPTS_FILE": str(scripts_file),
        "BENCH_TURNS_FILE": str(environment.root / "turns"),
        "BENCH_TIME_SCALE": str(TIME_SCALE),
    }


def verify_result(environment: Environment, scripts: Mapping[str, TaskScript]) -> None:
    """Fails unless every task is ticked, and the branch has all of its work and no fault."""
    if unticked := [task["id"] for task in list_tasks(environment) if not task["done"]]:
        raise BenchmarkError(f"the tasks {unticked} are not ticked")
    if changes := run_git(environment.repo, "status", "--porcelain"):
        raise BenchmarkError(f"the checkout differs from the branch:\n{changes}")
    if run_git(environment.repo, "log", "--format=%h", "--", "faults"):
        raise BenchmarkError("a commit with a fault has landed")
    expected_files = format_source_files(scripts, is_finished=True)
    expected_files |= {f"done/{task}": f"{task}\n" for task in scripts}
    for name, expected_text in expected_files.items():
        path = environment.repo / name
        if not path.exists() or path.read_text() != expected_text:
            raise BenchmarkError(f"{name} lacks the work of a task")


def measure_plan(plan: LabelledPlan, jobs: int, rates: FaultRates, seed: int) -> Metrics:
    with Environment(create_repo_with_files(10), {"plan.md": plan.text}) as environment:
        scripts = build_scripts(plan, list_tasks(environment), rates, seed)
        install_scenario(environment, scripts)
        command = f"tickoff plan.md -j {jobs} --check {shlex.quote(CHECK)}"
        seconds = environment.time_command(command) / TIME_SCALE
        verify_result(environment, scripts)
        turn_counts = Counter((environment.root / "turns").read_text().split())
    return {
        "speed-up": plan.compute_serial_seconds() / seconds,
        "sessions": turn_counts.total() / len(plan.labels),
        "needs": turn_counts["needs"],
        "repairs": turn_counts["repair"],
    }


def compute_mean(results: Iterable[Metrics], name: str) -> float:
    """Returns the geometric mean, which is NaN if any run has failed."""
    return statistics.geometric_mean(result[name] for result in results)


def measure_plans(
    options: Options, report: Report, jobs: int, rates: FaultRates, seeds: Sequence[int]
) -> tuple[float, float]:
    """Prints a row for each plan and seed. Returns the mean speed-up and sessions per task."""
    if not (options.plans and options.labels):
        print("\nNot measured: pass `--plans` and `--labels`.")
        return math.nan, math.nan
    benchmarks = {
        f"{plan.name}, seed {seed}" if len(seeds) > 1 else plan.name: partial(
            measure_plan, plan, jobs, rates, seed
        )
        for plan in load_plans(options.plans, options.labels)
        for seed in seeds
    }

    def measure_once(name: str) -> Metrics:
        return report.measure({name: benchmarks[name]}, once=True)[name]

    with ThreadPoolExecutor(MAX_AGENT_COUNT // jobs) as pool:
        results = dict(zip(benchmarks, pool.map(measure_once, benchmarks), strict=True))
    rows = (
        [
            name,
            *(format_number(result[key]) for key in ("speed-up", "sessions", "needs", "repairs")),
        ]
        for name, result in sorted(results.items())
    )
    print_table([f"`-j {jobs}`", "Speed-up", "Sessions a task", "`needs`", "Repairs"], rows)
    return compute_mean(results.values(), "speed-up"), compute_mean(results.values(), "sessions")


def run_parallel_suite(options: Options, report: Report) -> None:
    speed_up, _ = measure_plans(options, report, 4, FaultRates(), seeds=[0])
    report.expect_at_least("Speed-up on real plans, 4 jobs", speed_up, 3.2, "x")


def run_serial_suite(options: Options, report: Report) -> None:
    speed_up, _ = measure_plans(options, report, 1, FaultRates(), seeds=[0])
    report.expect_at_least("Speed-up on real plans, 1 job", speed_up, 1.3, "x")


def run_harsh_suite(options: Options, report: Report) -> None:
    speed_up, sessions = measure_plans(options, report, 4, HARSH_FAULT_RATES, range(options.repeat))
    report.expect_at_least("Speed-up on real plans with faults, 4 jobs", speed_up, 2.5, "x")
    report.expect_at_most("Sessions a task on real plans with faults", sessions, 1.3)
