"""Measures the memory and CPU of a runner and its helper processes while four agents run."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fixture import Environment, generate_task_ids
from options import Options
from process import Process
from report import Benchmark, Metrics, Report, format_number, print_table
from repos import create_repo_with_files
from runners import TICKOFF, Runner, build_markdown_files, select_parallel_runners

WORKERS = 4
# A process counts if it appears in two consecutive samples, which excludes short git commands.
INTERVAL = 0.25


class Sample(NamedTuple):
    timestamp: float
    cpu: float
    pss: float
    rss: float


def list_process_tree(pid: int) -> Iterator[tuple[int, bool]]:
    """Yields (pid, is_agent) for `pid` and its live descendants, down to the agents."""
    stat = Path(f"/proc/{pid}/stat").read_text()
    if ") Z " in stat:
        return
    is_agent = "(claude)" in stat
    yield pid, is_agent
    for listing in [] if is_agent else Path(f"/proc/{pid}/task").glob("*/children"):
        for child in listing.read_text().split():
            yield from list_process_tree(int(child))


def take_sample(pids: list[int]) -> Sample:
    memory = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    pss, rss = (sum(map(int, re.findall(rf"\n{key}: +(\d+)", memory))) for key in ("Pss", "Rss"))
    # The id of a process's CPU clock, as in clock_getcpuclockid(3). /proc counts only in 10 ms.
    cpu = sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
    return Sample(time.monotonic(), cpu, pss / 1024, rss / 1024)


def monitor_process(process: Process) -> Metrics:
    samples: list[Sample] = []
    previous: dict[int, bool] = {}
    while not process.exits_within(INTERVAL):
        with suppress(OSError):  # A process exited during the sample.
            current = dict(list_process_tree(process.child.pid))
            persistent, previous = current.keys() & previous.keys(), current
            if sum(current[pid] for pid in persistent) == WORKERS:
                samples.append(take_sample([pid for pid in persistent if not current[pid]]))
    process.wait_for_exit()
    # Earlier tasks may still be landing in the first second.
    steady_state = samples[int(1 / INTERVAL) :]
    if len(steady_state) < 2:
        raise process.create_error(f"did not keep {WORKERS} agents running")
    first, last = steady_state[0], steady_state[-1]
    return {
        "pss": max(item.pss for item in samples),
        "rss": max(item.rss for item in samples),
        "cpu": 100 * (last.cpu - first.cpu) / (last.timestamp - first.timestamp),
    }


def measure_idle(runner: Runner, seconds: int) -> Metrics:
    # Instant tasks come first, so that what a landing leaves in memory is counted.
    durations = [0] * WORKERS + [seconds] * WORKERS
    with runner.start_tasks(create_repo_with_files(10), durations, WORKERS) as (_, process):
        return monitor_process(process)


def measure_streaming(megabytes: int) -> Metrics:
    text_block = {"type": "text", "text": "word " * 100}
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": "output " * 1000}
    step = "\n".join(
        json.dumps({"type": role, "message": {"content": content}})
        for role, content in [("assistant", [text_block, call]), ("user", [result])]
    )
    lines = 2 * (megabytes * 10**6 // len(step) // WORKERS)
    tasks = generate_task_ids(WORKERS)
    with Environment(create_repo_with_files(10), build_markdown_files(tasks)) as environment:
        # Each agent waits until all have written their output, so that the samples cover its end.
        marker_file = f"{environment.root}/ended"
        environment.install_shell_agent(
            f"yes '{step}' | head -n {lines}; echo >>{marker_file}; "
            f"until [ $(wc -l <{marker_file}) = {WORKERS} ]; do sleep 0.1; done; sleep 3"
        )
        metrics = monitor_process(environment.start(f"{TICKOFF} --no-check -j {WORKERS}"))
        environment.verify_tasks(tasks)
    del metrics["cpu"]
    return metrics


def run_suite(options: Options, report: Report) -> None:
    seconds, max_megabytes = 3 + options.scale_size(20), options.scale_size(1000)
    benchmarks: dict[str, Benchmark] = {
        f"{runner.name}, waiting": partial(measure_idle, runner, seconds)
        for runner in select_parallel_runners(options.only)
    }
    streams = {
        f"tickoff, {size:,} MB of output": size for size in (max_megabytes // 10, max_megabytes)
    }
    results = report.measure(
        benchmarks | {name: partial(measure_streaming, n) for name, n in streams.items()}
    )
    print_table(
        ["4 workers, helpers included", "Peak PSS, MiB", "Peak of summed RSS, MiB", "% of a core"],
        (
            [name, *(format_number(results[name][key]) for key in ("pss", "rss", "cpu"))]
            for name in results
        ),
    )
    idle = results["tickoff, waiting"]
    short, long = (results[name] for name in streams)
    for key, name in [("pss", "PSS"), ("rss", "summed RSS")]:
        report.expect_at_most(f"Memory, {name}", idle[key], 20, " MiB")
        report.expect_at_most(
            f"The same over {max_megabytes:,} MB of output", long[key], 20, " MiB"
        )
    report.expect_at_most(
        "Growth of PSS for ten times the output", long["pss"] / short["pss"], 1.1, "x"
    )
    report.expect_at_most("CPU while waiting, of a core", idle["cpu"], 0.1, "%")
