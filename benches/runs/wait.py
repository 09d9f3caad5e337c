"""Feeds tasks to one run with --wait, and measures its growth, its idle CPU and its latency."""

import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

from fixture import Environment, format_title, generate_task_ids
from footprint import take_sample
from options import Options
from process import Process
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files, run_git
from runners import TICKOFF

TASK_COUNT = 10_000
SAMPLE_COUNT = 10
# The tasks of each sample that `tickoff add` adds one by one. The others are appended together.
ADDED_TASK_COUNT = 3
IDLE_SECONDS = 5
# A run reads a plan again until its modification time is unambiguous.
SETTLING_SECONDS = 3
# Tasks share 100 files, so that the size of the work tree is constant.
REUSE_FILE = 'mv $output_file $BENCH_OUT/${TICKOFF_TASK_ID#"${TICKOFF_TASK_ID%??}"}.txt'
COLUMNS = {
    "tasks": "Tasks landed",
    "memory": "Anonymous memory, MiB",
    "disk": "State and logs, MiB",
    "cpu": "Idle, % of a core",
    "latency": "From `add` to the agent's start, ms",
}


def start_run(environment: Environment) -> Process:
    process = environment.start(f"{TICKOFF} --no-check --wait -j 4")
    process.wait_for_output("waiting for a new task")
    return process


def is_idle(process: Process) -> bool:
    output = process.read_output()
    return output.rfind("waiting for a new task") > output.rfind(" start ")


def wait_until_idle(environment: Environment, process: Process) -> None:
    plan = environment.repo / "plan.md"
    while "- [ ]" in plan.read_text() or not is_idle(process):
        if process.exits_within(0.5):
            raise process.create_error("ended despite --wait")


def measure_latency(environment: Environment, process: Process, task: str) -> float:
    """Adds `task`, and returns the milliseconds from the exit of `add` to the start of its agent."""
    environment.time_command(f"tickoff add '{format_title(task)}'")
    added_at = time.time()
    wait_until_idle(environment, process)
    return 1000 * ((environment.root / "started").stat().st_mtime - added_at)


def measure_idle_run(environment: Environment, process: Process) -> Metrics:
    time.sleep(SETTLING_SECONDS)
    first = take_sample([process.child.pid])
    time.sleep(IDLE_SECONDS)
    last = take_sample([process.child.pid])
    status = Path(f"/proc/{process.child.pid}/status").read_text()
    paths = (environment.repo / ".git/tickoff").rglob("*")
    return {
        "memory": int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024,
        "disk": sum(path.stat().st_size for path in paths if path.is_file()) / 2**20,
        "cpu": 100 * (last.cpu - first.cpu) / (last.timestamp - first.timestamp),
    }


def feed_tasks(
    environment: Environment, process: Process, tasks: list[str], keeps_done_tasks: bool
) -> Metrics:
    """Lets the run land `tasks`, and then measures it."""
    with (environment.repo / "plan.md").open("a" if keeps_done_tasks else "w") as plan:
        plan.write("".join(f"- [ ] {format_title(task)}\n" for task in tasks[:-ADDED_TASK_COUNT]))
    wait_until_idle(environment, process)
    latencies = [measure_latency(environment, process, task) for task in tasks[-ADDED_TASK_COUNT:]]
    return measure_idle_run(environment, process) | {"latency": statistics.median(latencies)}


def measure_growth(task_count: int, keeps_done_tasks: bool, samples: list[Metrics]) -> Metrics:
    """Appends a sample to `samples` after each part of the tasks, and returns the growth."""
    batch_size = max(1, task_count // SAMPLE_COUNT)
    tasks = generate_task_ids(batch_size * SAMPLE_COUNT)
    with Environment(create_repo_with_files(10), {"plan.md": "# Plan\n\n"}) as environment:
        environment.install_shell_agent(f": >{environment.root}/started; {REUSE_FILE}")
        process = start_run(environment)
        for end in range(batch_size, len(tasks) + 1, batch_size):
            batch = tasks[end - batch_size : end]
            metrics = feed_tasks(environment, process, batch, keeps_done_tasks)
            samples.append({"tasks": end} | metrics)
            print(f"wait: {samples[-1]}", file=sys.stderr)
        if int(run_git(environment.repo, "rev-list", "--count", "HEAD")) <= len(tasks):
            raise process.create_error(f"landed fewer than {len(tasks)} commits")
        environment.time_command("tickoff stop --drain")
        process.wait_for_exit()
        restarted = measure_idle_run(environment, start_run(environment))
    # The first half includes the logs and caches that have a limit.
    middle, last = samples[SAMPLE_COUNT // 2 - 1], samples[-1]
    return {"restarted": restarted["memory"]} | {
        key: 2**20 * (last[key] - middle[key]) / (last["tasks"] - middle["tasks"])
        for key in ("memory", "disk")
    }


def run_suite(options: Options, report: Report) -> None:
    for keeps_done_tasks in (False, True):
        print(f"\nThe plan {'keeps' if keeps_done_tasks else 'drops'} its done tasks.\n")
        report_growth(options.scale_size(TASK_COUNT), keeps_done_tasks, report)


def report_growth(task_count: int, keeps_done_tasks: bool, report: Report) -> None:
    samples: list[Metrics] = []
    benchmark = partial(measure_growth, task_count, keeps_done_tasks, samples)
    results = report.measure({"wait": benchmark}, once=True)
    rows = ([format_number(sample[key]) for key in COLUMNS] for sample in samples)
    print_table(list(COLUMNS.values()), rows)
    memory, disk, restarted = (
        format_number(results["wait"][key]) for key in ("memory", "disk", "restarted")
    )
    print(f"\nIn the second half, each task added {memory} bytes of memory and {disk} of disk.")
    print(f"A new run that only reads the finished plan uses {restarted} MiB.")
    for key, description, limit, unit in [
        ("cpu", "CPU of an idle run with --wait, of a core", 0.1, "%"),
        ("latency", "From `tickoff add` to the agent's start", 1000, " ms"),
    ]:
        value = max((sample[key] for sample in samples), default=float("nan"))
        report.expect_at_most(description, value, limit, unit)
