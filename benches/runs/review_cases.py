"""Cases for the commands with which a user reviews work."""

import re
import time
from urllib.request import urlopen

from case import PENDING_EXIT_CODE, RUN, Case
from fixture import Environment, format_checklist, generate_task_ids
from process import BenchmarkError
from report import Metrics
from repos import create_repo_with_files
from runners import build_markdown_files

WRITE_SOURCE_FILE = "seq {count} | sed 's/.*/let value_& = read(&, \"text\");/' >large.rs"
# A revert of the first task conflicts with the second, which rewrites its line.
REWRITE_SHARED_FILE = 'echo "$TICKOFF_TASK_ID" >shared.txt'


def measure_pages(environment: Environment, expected_texts: dict[str, str]) -> Metrics:
    """Times each page of the dashboard whose path is a key of `expected_texts`."""
    server = environment.start("tickoff web")
    server.wait_for_output("http://")
    metrics = {}
    [base_url] = re.findall(r"http://\S+", server.read_output())
    for path, expected_text in expected_texts.items():
        start_time = time.monotonic()
        with urlopen(base_url + path) as response:
            if expected_text not in response.read().decode():
                raise BenchmarkError(f"the page /{path} lacks `{expected_text}`")
        metrics[f"GET /{path}"] = time.monotonic() - start_time
    return metrics


def measure_approval(count: int) -> Metrics:
    """The pending tasks form one chain, so a revision of the first rebases all others."""
    tasks = generate_task_ids(count)
    with Environment(create_repo_with_files(10), build_markdown_files(tasks)) as environment:
        process = environment.start(f"{RUN} --order file --require-approval")
        metrics = {"s": process.wait_for_exit(PENDING_EXIT_CODE)}
        environment.install_shell_agent("echo revised >>$output_file")
        for name, arguments, expected_output in [
            ("status --json", "", tasks[-1]),
            ("diff", tasks[-1], f"+{tasks[-1]}"),
            ("revise", f"{tasks[0]} Again", "pending"),
            ("approve --all", "", tasks[-1]),
        ]:
            metrics[name] = environment.time_command(f"tickoff {name} {arguments}", expected_output)
        environment.verify_tasks(tasks)
        metrics["undo"] = environment.time_command(f"tickoff undo {tasks[0]}", tasks[0])
    return metrics


def measure_large_change(count: int) -> Metrics:
    with Environment(create_repo_with_files(10), build_markdown_files(["T01"])) as environment:
        environment.install_shell_agent(WRITE_SOURCE_FILE.format(count=count))
        return {
            "s": environment.time_command(RUN),
            "diff": environment.time_command("tickoff diff T01", f"value_{count} "),
            **measure_pages(
                environment, {"tasks/T01/diff": "large.rs", "tasks/T01/diff?file=1": "value_1"}
            ),
            "undo": environment.time_command("tickoff undo T01", "T01"),
        }


def measure_steering(count: int) -> Metrics:
    """A run has landed two tasks of a long plan, whose last task is manual."""
    tasks = generate_task_ids(count)
    plan = format_checklist(tasks[:-1]) + f"- [ ] {tasks[-1]} [manual] Sign the release\n"
    with Environment(create_repo_with_files(10), {"plan.md": plan}) as environment:
        environment.install_shell_agent(REWRITE_SHARED_FILE)
        metrics = {"s": environment.time_command(f"{RUN} -n 2", "Landed 2 tasks")}
        pages = {"": "T01", "?q=release": tasks[-1], "tasks/T01": "T01", "insights": "Cost"}
        metrics |= measure_pages(environment, pages)
        environment.env["BENCH_QUERY"] = REWRITE_SHARED_FILE
        for name, arguments, expected_output in [
            ("status", "", f"2/{count} done"),
            ("report", "--format markdown", tasks[-1]),
            ("log", "T01", "T01"),
            ("undo --resolve", "T01", "T01"),
            ("tick", tasks[-1], tasks[-1]),
            ("skip", "T04", "T04"),
            ("retry", "T04", "T04"),
            ("say", "T03 Use JSON", "T03"),
            ("continue", f"-n {count} --wait", "in the background"),
            ("stop", "", "Stopped"),
        ]:
            metrics[name] = environment.time_command(f"tickoff {name} {arguments}", expected_output)
    return metrics


CASES = [
    Case("review: `--require-approval`", 10, "tasks", measure_approval),
    Case("review: one large change", 5000, "lines", measure_large_change),
    Case("review: `-n 2` on a long plan", 1000, "tasks", measure_steering),
]
