"""Measures the remaining commands and modes at one input size and at ten times that size."""

from functools import partial
from pathlib import Path

import check_cases
import plan_cases
import review_cases
import tracker_cases
from case import RUN, Case
from fixture import Environment, generate_task_ids
from options import Options
from plans import measure_plan_reading
from process import Process
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files, create_repo_with_history, create_repo_with_large_files
from runners import build_markdown_files
from wait import REUSE_FILE

# The permitted growth for an input on which the cost must not depend.
MAX_CONSTANT_GROWTH = 1.5
OWN_CPU = "The runner's CPU time in it"
TOTAL_CPU = "The same with git and the agents"
HARNESSES = ("claude", "codex", "copilot", "gemini", "opencode", "pi", "qwen", "plain", "acp")
CUSTOM = """\
[harnesses.plain]
command = "plain"

[harnesses.acp]
command = "acp"
protocol = "acp"
"""


def measure_run(
    repo: Path, count: int, harness: str = "claude", work: str = "", terminals: int = 1
) -> Metrics:
    tasks = generate_task_ids(count)
    with Environment(repo, build_markdown_files(tasks) | {"tickoff.toml": CUSTOM}) as environment:
        environment.install_shell_agent(work, harness)
        processes = [environment.start(f"{RUN} -H {harness}") for _ in range(terminals)]
        seconds = max([process.wait_for_exit() for process in processes])
        environment.verify_tasks(tasks)
    return {"s": seconds}


def measure_harness(harness: str, count: int) -> Metrics:
    return measure_run(create_repo_with_files(10), count, harness)


def measure_cpu(process: Process) -> Metrics:
    seconds = process.wait_for_exit()
    own_seconds, child_seconds = process.read_cpu_seconds()
    return {"s": seconds, OWN_CPU: own_seconds, TOTAL_CPU: own_seconds + child_seconds}


def measure_plan_with_reused_files(count: int) -> Metrics:
    plan = build_markdown_files(generate_task_ids(count))
    with Environment(create_repo_with_files(10), plan) as environment:
        environment.install_shell_agent(REUSE_FILE)
        process = environment.start(RUN)
        metrics = measure_cpu(process)
        if f"Landed {count} tasks" not in process.read_output():
            raise process.create_error(f"did not land {count} tasks")
    return metrics


def measure_plan_and_views(count: int) -> Metrics:
    tasks = generate_task_ids(count)
    with Environment(create_repo_with_files(10), build_markdown_files(tasks)) as environment:
        metrics = measure_cpu(environment.start(RUN))
        environment.verify_tasks(tasks)
        for view, expected_output in [
            ("status", f"{count}/{count} done"),
            ("report", tasks[-1]),
            ("report --format html", tasks[-1]),
            ("clean --logs", "all logs"),
        ]:
            metrics[view] = environment.time_command(f"tickoff {view}", expected_output)
    return metrics


def measure_in_place(count: int) -> Metrics:
    with Environment(
        create_repo_with_files(10), build_markdown_files(generate_task_ids(count))
    ) as environment:
        seconds = environment.time_command(f"{RUN} --in-place")
        environment.verify_tasks(generate_task_ids(count), committed=False)
    return {"s": seconds}


def measure_loop(files: int, iterations: int) -> Metrics:
    with Environment(create_repo_with_files(files), {}) as environment:
        seconds = environment.time_command(
            f"tickoff loop Work --completion-string '' -n {iterations}"
        )
        environment.verify_tasks([str(n + 1) for n in range(iterations)], committed=False)
    return {"s": seconds}


def measure_clean(count: int) -> Metrics:
    with Environment(
        create_repo_with_files(10), build_markdown_files(generate_task_ids(count))
    ) as environment:
        # Tasks that fail with the same message would stop the run.
        environment.install_shell_agent('answer="OUTCOME: blocked: $(mktemp -u)"')
        environment.start(f"{RUN} --keep-going").wait_for_exit(exit_code=1)
        process = environment.start("tickoff clean")
        seconds = process.wait_for_exit()
        if process.read_output().count("refs/tickoff/") < count:
            raise process.create_error(f"did not list the work of {count} tasks")
    return {"s": seconds}


def measure_large_output(kilobytes: int) -> Metrics:
    work = f"head -c {kilobytes * 500} /dev/urandom | basenc --base16 >$output_file"
    return measure_run(create_repo_with_files(10), 8, work=work)


CASES = [
    Case("A plan", 100, "tasks", measure_plan_and_views),
    Case("A plan whose tasks reuse 100 files", 100, "tasks", measure_plan_with_reused_files),
    Case("In place", 100, "tasks", measure_in_place),
    Case(
        "Three terminals",
        30,
        "tasks",
        lambda n: measure_run(create_repo_with_files(10), n, terminals=3),
    ),
    *(
        Case(f"`-H {harness}`", 10, "tasks", partial(measure_harness, harness))
        for harness in HARNESSES
    ),
    Case("`loop`", 100, "rounds", partial(measure_loop, 10)),
    Case("`loop`, 8 rounds", 2000, "files", lambda n: measure_loop(n, 8)),
    Case(
        "`graph`", 2000, "tasks", partial(measure_plan_reading, "tickoff graph plan.md --no-infer")
    ),
    Case("`clean`", 20, "tasks with saved work", measure_clean),
    Case(
        "8 tasks, long history",
        10_000,
        "commits",
        lambda n: measure_run(create_repo_with_history(n), 8),
        MAX_CONSTANT_GROWTH,
    ),
    Case(
        "8 tasks beside 4 large files",
        5000,
        "kB each",
        lambda n: measure_run(create_repo_with_large_files(n), 8),
    ),
    Case("8 tasks that write a large file", 1000, "kB each", measure_large_output),
    *plan_cases.CASES,
    *check_cases.CASES,
    *review_cases.CASES,
    *tracker_cases.CASES,
]


def run_suite(options: Options, report: Report) -> None:
    rows = []
    cases = [case for case in CASES if any(text in case.name for text in options.cases)]
    if not cases:
        report.failures.append(f"--cases {' '.join(options.cases)} matches no case's name")
    for case in cases:
        size = options.scale_size(case.size)
        benchmarks = {
            f"{case.name}, {n:,} {case.unit}": partial(case.benchmark, n) for n in (size, 10 * size)
        }
        small, large = report.measure(benchmarks).values()
        for key in list(small) or ["s"]:
            is_cpu = key in (OWN_CPU, TOTAL_CPU)
            name = case.name if key == "s" else key if is_cpu else f"`{key}` after it"
            growth = large[key] / small[key]
            times = (format_number(1000 * metrics[key]) for metrics in (small, large))
            rows.append([name, f"{size:,} {case.unit}", *times, format_number(growth, "x")])
            # The suite `cpu-growth` has the target for CPU time, which needs a steadier method.
            if not is_cpu:
                subject = name if key == "s" else f"{case.name}; {name}"
                description = f"Growth for ten times the size: {subject}"
                report.expect_at_most(description, growth, case.growth, "x")
    print_table(["Command", "Size", "ms", "ms at ten times the size", "Growth"], rows)
