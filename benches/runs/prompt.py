"""Measures what tickoff adds to the requests that the real Claude Code sends to a scripted server.

The uncached part of a session's first request runs from the first block that differs between tasks.
Claude Code puts text of its own there, so the same tasks are also given to a bare `claude -p`.
tickoff is charged with every line that the bare run lacks, whichever of the two programs wrote it.
"""

import json
import re
import shlex
import sys
from collections import Counter
from functools import partial
from itertools import takewhile
from typing import Any

from fixture import (
    BENCH_DIRECTORY,
    OUTPUT_DIRECTORY,
    Environment,
    format_title,
    generate_task_ids,
)
from options import Options
from process import BenchmarkError
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files
from runners import TICKOFF

Json = dict[str, Any]
ROOT = BENCH_DIRECTORY.parent.parent
CLAUDE = ROOT / "target/agents/node_modules/.bin/claude"
SERVER = ROOT / "tests/support/mock_anthropic.py"
# Auto mode would add a classifier's requests.
PERMISSIONS = "--permission-mode acceptEdits"
TASKS = generate_task_ids(8)
NOTE = "its file is there"
# Another task is listed as "- ID (line N): TITLE", which tickoff causes.
TASK_OR_NOTE = re.compile(
    rf"^(?!- \S+ \(line \d+\): ).*(create file {OUTPUT_DIRECTORY}|MOCK-|{NOTE})"
)
# One turn writes the file, and one reports the outcome.
TURNS_OF_WORK = 2


def format_task(task: str) -> str:
    script = [
        f"WRITE {OUTPUT_DIRECTORY}/{task}.txt {task}",
        f"SAY NOTE: {NOTE}",
        "SAY OUTCOME: done",
    ]
    return f"- [ ] {format_title(task)}\n" + "".join(f"  - MOCK-{step}\n" for step in script)


def capture_requests(environment: Environment, command: str) -> list[Json]:
    log = environment.root / "requests.jsonl"
    log.write_text("")
    environment.time_command(
        f"{shlex.join([sys.executable, str(SERVER), '--log', str(log)])} -- {command}"
    )
    return [json.loads(line)["request"] for line in log.read_text().splitlines()]


def list_blocks(request: Json) -> list[str]:
    """Returns the text blocks of `request` in the order in which the API caches them."""
    blocks = [json.dumps(request["tools"])]
    for content in [request["system"], *(message["content"] for message in request["messages"])]:
        blocks += [content] if isinstance(content, str) else [block["text"] for block in content]
    # The billing header differs for every prompt, and is not part of the cached text.
    return [block for block in blocks if not block.startswith("x-anthropic-billing-header")]


def find_uncached_blocks(requests: list[Json]) -> list[list[str]]:
    """Returns, for each session, the blocks after those that all sessions share."""
    first_requests = [
        list_blocks(request)
        for request in requests
        if request.get("tools") and all(m["role"] != "assistant" for m in request["messages"])
    ]
    if len(first_requests) < 2:
        raise BenchmarkError("the server saw fewer than two sessions")
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*first_requests))))
    return [first[shared:] for first in first_requests]


def find_added_lines(block: str, control: list[str]) -> list[str]:
    """Returns the lines of `block` that are not the task, not a note and not in `control`."""
    if "MOCK-" in block:
        control = []
    control_lines = set("\n".join(control).splitlines())
    lines = [line for line in block.splitlines(keepends=True) if not TASK_OR_NOTE.search(line)]
    # In a slot's path, only the suffix after the repository's path counts as added.
    return [
        line[max((len(start) for start in control_lines if line.startswith(start)), default=0) :]
        for line in lines
        if line.rstrip("\n") not in control_lines
    ]


def measure_prompt(flags: str, examples: dict[str, list[str]]) -> Metrics:
    plan = {"plan.md": "# Plan\n\n" + "".join(map(format_task, TASKS))}
    with Environment(create_repo_with_files(10), plan) as environment:
        environment.install_program("claude", f'#!/bin/sh\nexec {shlex.quote(str(CLAUDE))} "$@"\n')
        tickoff_requests = capture_requests(
            environment, f"{TICKOFF} --no-check {flags} -P harness -- {PERMISSIONS}"
        )
        environment.verify_tasks(TASKS, committed="--in-place" not in flags)
        prompts = [
            shlex.quote(format_task(task).replace(OUTPUT_DIRECTORY, "bare")) for task in TASKS[:2]
        ]
        bare = [
            r
            for p in prompts
            for r in capture_requests(environment, f"claude -p {PERMISSIONS} -- {p}")
        ]

    control = find_uncached_blocks(bare)[-1]
    sessions = []
    for tail in find_uncached_blocks(tickoff_requests):
        sizes: Counter[str] = Counter(whole=len("".join(tail).encode()))
        added = []
        for block in tail:
            lines = find_added_lines(block, control)
            sizes["message" if "MOCK-" in block else "elsewhere"] += len("".join(lines).encode())
            added += lines
        sessions.append((sizes["message"] + sizes["elsewhere"], sizes, added))
    caused, sizes, examples[flags] = max(sessions, key=lambda session: session[0])
    return {
        "caused": caused,
        "message": sizes["message"],
        "elsewhere": sizes["elsewhere"],
        "whole": sizes["whole"],
        "bare": len("".join(control).encode()),
        "turns": len(tickoff_requests) / len(TASKS) - TURNS_OF_WORK,
    }


def run_suite(_: Options, report: Report) -> None:
    examples: dict[str, list[str]] = {}
    modes = ["-j 1", "-j 4", "--in-place"]
    results = report.measure(
        {flags: partial(measure_prompt, flags, examples) for flags in modes}, once=True
    )
    columns = {
        "caused": "Bytes that tickoff causes",
        "message": "In its message",
        "elsewhere": "In Claude Code's text",
        "whole": "All uncached bytes",
        "bare": "Those of `claude -p`",
        "turns": "Extra turns a task",
    }
    rows = (
        [f"`{flags}`", *(format_number(results[flags][key]) for key in columns)] for flags in modes
    )
    print_table([f"The worst of {len(TASKS)} tasks", *columns.values()], rows)
    for flags in modes:
        metrics = results[flags]
        report.expect_at_most(
            f"Uncached bytes that tickoff causes, `{flags}`", metrics["caused"], 300
        )
        report.expect_at_most(f"Model turns a task for bookkeeping, `{flags}`", metrics["turns"], 0)
    lines = ([str(len(line.encode())), f"`{line[:60]!r}`"] for line in examples.get("-j 4", []))
    print_table(["Bytes", "The start of each line that it causes with `-j 4`"], lines)
