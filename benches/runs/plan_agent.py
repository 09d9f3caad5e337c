"""A stub of `claude` that follows a scenario.py script, and takes as long as a model might."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

# Assumed durations, in seconds. A fork and a resumed session need not explore the project.
NEW_SESSION_SECONDS = 45
CONTINUED_SESSION_SECONDS = 15
PLANNER_SECONDS = 75
PLANNER_SECONDS_PER_TASK = 2
REPAIR_SHARE_OF_WORK = 0.25
MIN_REPAIR_SECONDS = 20

CONFLICT = re.compile(r"^<{7}.*?\n(.*?)^={7}\n(.*?)^>{7}.*?\n", re.MULTILINE | re.DOTALL)

Script = dict[str, Any]


def spend_turn(kind: str, seconds: float) -> None:
    with open(os.environ["BENCH_TURNS_FILE"], "a") as file:
        file.write(f"{kind}\n")
    time.sleep(seconds * float(os.environ["BENCH_TIME_SCALE"]))


def infer_graph(prompt: str, scripts: dict[str, Script]) -> str:
    entries = [
        {
            "id": task,
            "after": [{"id": other, "why": "label"} for other in script["inferred_dependencies"]],
            "files": list(script["edits"]),
            "minutes": script["minutes"],
        }
        for task, script in scripts.items()
        if f'<task id="{task}"' in prompt
    ]
    spend_turn("planner", PLANNER_SECONDS + PLANNER_SECONDS_PER_TASK * len(entries))
    return json.dumps({"tasks": entries})


def add_editors(line: str, tasks: list[str]) -> str:
    name, _, editors = line.partition(" =")
    return " ".join([f"{name} =", *sorted({*editors.split(), *tasks})])


def merge_sides(conflict: re.Match[str]) -> str:
    ours, theirs = (side.splitlines() for side in conflict.groups())
    lines = (
        add_editors(line, other.partition(" =")[2].split()) if line != other else line
        for line, other in zip(ours, theirs, strict=True)
    )
    return "".join(f"{line}\n" for line in lines)


def write_work(task: str, script: Script) -> None:
    for path, line_names in script["edits"].items():
        lines = (
            add_editors(line, [task]) if line.partition(" =")[0] in line_names else line
            for line in Path(path).read_text().splitlines()
        )
        Path(path).write_text("".join(f"{line}\n" for line in lines))
    for directory in ["done", "faults"] if script["fails_first_check"] else ["done"]:
        Path(directory).mkdir(exist_ok=True)
        Path(directory, task).write_text(f"{task}\n")


def repair_work(task: str, script: Script, prompt: str) -> None:
    for path in map(Path, script["edits"]):
        path.write_text(CONFLICT.sub(merge_sides, path.read_text()))
    # Only the check's output reveals the fault, so the repair of a conflict leaves it.
    if f"faults/{task} " in prompt:
        Path("faults", task).unlink(missing_ok=True)


def perform_turn(prompt: str) -> str:
    scripts: dict[str, Script] = json.loads(Path(os.environ["BENCH_SCRIPTS_FILE"]).read_text())
    if os.environ.get("TICKOFF_ROLE") == "planner":
        return infer_graph(prompt, scripts)
    start_seconds = CONTINUED_SESSION_SECONDS if "--resume" in sys.argv else NEW_SESSION_SECONDS
    task = os.environ.get("TICKOFF_TASK_ID", "")
    if task not in scripts:
        spend_turn("other", start_seconds)
        return "Ready."
    script = scripts[task]
    if missing := [other for other in script["dependencies"] if not Path("done", other).exists()]:
        spend_turn("needs", start_seconds)
        return f"OUTCOME: needs: {missing[-1]}"
    if Path("done", task).exists():
        repair_seconds = max(MIN_REPAIR_SECONDS, REPAIR_SHARE_OF_WORK * script["work_seconds"])
        spend_turn("repair", start_seconds + repair_seconds)
        repair_work(task, script, prompt)
    else:
        spend_turn("work", start_seconds + script["work_seconds"])
        write_work(task, script)
    return "OUTCOME: done"


def main() -> None:
    if "--version" in sys.argv:
        print("2.1.358 (Claude Code)")
        return
    session_id = os.urandom(16).hex()
    if "--session-id" in sys.argv:
        session_id = sys.argv[sys.argv.index("--session-id") + 1]

    def emit_event(kind: str, **fields: object) -> None:
        print(json.dumps({"type": kind, "session_id": session_id, **fields}), flush=True)

    for message in map(json.loads, sys.stdin):
        if message["type"] != "user":
            continue
        emit_event("system", subtype="init", model="bench")
        text = perform_turn(message["message"]["content"])
        usage = {"input_tokens": 1000, "output_tokens": 100}
        content = [{"type": "text", "text": text}]
        emit_event("assistant", message={"content": content, "usage": usage})
        emit_event("result", subtype="success", is_error=False, result=text, usage=usage)


if __name__ == "__main__":
    main()
