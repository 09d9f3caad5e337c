"""Cases for the commands that find, read and extend plans and trackers."""

import json
from collections.abc import Callable
from functools import partial

from case import RUN, Case
from fixture import Environment, format_checklist, format_title, generate_task_ids
from report import Metrics
from repos import create_repo_with_files

# Answers the planner's request with no dependencies for each task in it.
INFER_GRAPH = r"""
entries=$(printf %s "$request" | grep -o '<task id=\\"T[0-9]*' |
  sed 's/.*"\(.*\)/{\\"id\\":\\"\1\\",\\"after\\":[]}/' | paste -sd,)
answer='{\"tasks\":['$entries']}'
"""


def build_task_master_files(count: int) -> dict[str, str]:
    tasks = [
        {"id": n, "title": format_title(task), "status": "pending", "dependencies": []}
        for n, task in enumerate(generate_task_ids(count), 1)
    ]
    return {".taskmaster/tasks/tasks.json": json.dumps({"master": {"tasks": tasks}}, indent=2)}


def build_ralph_files(count: int) -> dict[str, str]:
    stories = [
        {"id": task, "title": format_title(task), "priority": 1, "passes": False}
        for task in generate_task_ids(count)
    ]
    return {"prd.json": json.dumps({"userStories": stories}, indent=2)}


def build_backlog_files(count: int) -> dict[str, str]:
    return {
        f"backlog/tasks/task-{n} - Part.md": (
            f"---\nid: task-{n}\ntitle: {format_title(task)}\nstatus: To Do\n---\n"
        )
        for n, task in enumerate(generate_task_ids(count), 1)
    }


def build_checklist_files(count: int) -> dict[str, str]:
    return {"plan.md": format_checklist(generate_task_ids(count))}


def measure_source(name: str, build_files: Callable[[int], dict[str, str]], count: int) -> Metrics:
    with Environment(create_repo_with_files(10), build_files(count)) as environment:
        command = RUN.replace("plan.md", name)
        return {
            "s": environment.time_command(f"{command} -n 3", "Landed 3 tasks"),
            "--dry-run": environment.time_command(f"{command} --dry-run", f"T{count:02}"),
            "add": environment.time_command("tickoff add Another task", "Added"),
            "tickoff": environment.time_command("tickoff", f"{count - 2} of {count + 1} tasks"),
        }


def measure_search(count: int) -> Metrics:
    with Environment(create_repo_with_files(count), build_checklist_files(5)) as environment:
        return {"s": environment.time_command("tickoff", "5 of 5 tasks open")}


def measure_inference(count: int) -> Metrics:
    with Environment(create_repo_with_files(10), build_checklist_files(count)) as environment:
        environment.env["BENCH_QUERY"] = INFER_GRAPH
        metrics = {"s": environment.time_command("tickoff graph plan.md", f"T{count:02}")}
        for option, expected_output in [("--format json", f"T{count:02}"), ("--write", "declares")]:
            command = f"tickoff graph plan.md {option}"
            metrics[f"graph {option}"] = environment.time_command(command, expected_output)
    return metrics


def measure_audit(count: int) -> Metrics:
    plan = format_checklist(generate_task_ids(count)).replace("[ ]", "[x]")
    findings = [
        {"kind": "missing", "task": f"Add part {n}", "requirement": {"file": "plan.md", "line": n}}
        for n in range(3, 3 + count // 50 + 1)
    ]
    with Environment(create_repo_with_files(10), {"plan.md": plan}) as environment:
        environment.set_query_response(json.dumps({"findings": findings[:100]}))
        return {"s": environment.time_command("tickoff audit plan.md --write", "Add part 3")}


def measure_clarification(count: int) -> Metrics:
    questions = [
        {"question": f"Which format has part {n}?", "default": "JSON", "tasks": ["T01", "T02"]}
        for n in range(30)
    ]
    with Environment(create_repo_with_files(10), build_checklist_files(count)) as environment:
        environment.set_query_response(json.dumps({"questions": questions}))
        command = "tickoff clarify plan.md"
        metrics = {"s": environment.time_command(command, "part 29")}
        # The second session examines those tasks of a long plan that did not fit in the first.
        environment.set_query_response(json.dumps({"questions": []}))
        option = "--accept-defaults"
        metrics[option] = environment.time_command(f"{command} {option}", "JSON")
    return metrics


def measure_draft(count: int) -> Metrics:
    with Environment(create_repo_with_files(10), {}) as environment:
        plan = format_checklist(generate_task_ids(count))
        environment.set_query_response(f"<plan>\n{plan}</plan>")
        return {"s": environment.time_command("tickoff plan Goal", f"{count} task")}


CASES = [
    Case("plans: no arguments", 1000, "files", measure_search),
    *(
        Case(f"plans: `-n 3` on `{name}`", 300, "tasks", partial(measure_source, name, build_files))
        for name, build_files in [
            ("plan.md", build_checklist_files),
            (".taskmaster", build_task_master_files),
            ("prd.json", build_ralph_files),
            ("backlog", build_backlog_files),
        ]
    ),
    Case("plans: `graph` with a planner", 120, "tasks", measure_inference),
    Case("plans: `audit --write`", 500, "tasks", measure_audit),
    Case("plans: `clarify`", 1000, "tasks", measure_clarification),
    Case("plans: `plan`", 100, "tasks", measure_draft),
]
