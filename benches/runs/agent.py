"""A stub of `claude` for comparing runners. It responds instantly and always succeeds.

It does its task, and then whatever bookkeeping the runner's prompt asks of a model. Its start-up is
part of every runner's overhead, so a lighter or heavier one would shift all the ratios.
"""

import json
import os
import re
import subprocess
import sys
import time

TASK = r"(T\d+) create file"


def append_text(path: str, text: str) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a") as file:
        file.write(text)


def perform_task(task: str) -> str:
    start_time = time.monotonic()
    time.sleep(float(os.environ["BENCH_SECONDS"].split()[int(task[1:]) - 1]))
    created = f"{os.environ['BENCH_OUT']}/{task}.txt"
    append_text(created, f"{task}\n")
    append_text(os.environ["BENCH_DURATIONS_FILE"], f"{time.monotonic() - start_time}\n")
    return created


def commit_paths(paths: str) -> None:
    subprocess.run(f"git add {paths} && git commit -qm Work", shell=True, check=True)


def build_response(prompt: str) -> str:
    match os.environ["BENCH_PROTOCOL"]:
        case "while-loop":
            with open("plan.md", "r+") as file:
                plan = file.read()
                created = perform_task(re.findall(rf"\[ \] {TASK}", plan)[0])
                file.seek(0)
                file.write(plan.replace("[ ]", "[x]", 1))
            commit_paths(f"{created} plan.md")
            return "Done."
        case "ralphy":
            created = perform_task(re.findall(TASK, prompt)[0])
            if "Commit your changes" in prompt:
                commit_paths(created)
            return "Done."
        case "ralph-tui":
            task = re.findall(r"Your Task: (T\d+)", prompt)[0]
            perform_task(task)
            append_text(".ralph-tui/progress.md", f"## {task}\nMade the file.\n")
            return "<promise>COMPLETE</promise>"
        case _ if os.environ.get("TICKOFF_ROLE") == "primer":
            return "Ready."
        case _:
            perform_task(re.findall(TASK, prompt)[0])
            return "OUTCOME: done"


def emit_event(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, "session_id": "bench", **fields}), flush=True)


def main(arguments: list[str]) -> None:
    if arguments in (["--version"], ["-v"]):
        print("2.1.0 (Claude Code)")
        return
    stdin_text = sys.stdin.readline() if "--input-format" in arguments else sys.stdin.read()
    prompt = "\n".join([stdin_text, *arguments])
    if "stream-json" not in arguments:
        print(build_response(prompt))
        return
    emit_event("system", subtype="init", model="bench")
    text, usage = build_response(prompt), {"input_tokens": 1000, "output_tokens": 100}
    emit_event("assistant", message={"content": [{"type": "text", "text": text}], "usage": usage})
    emit_event(
        "result", subtype="success", is_error=False, result=text, total_cost_usd=0.01, usage=usage
    )


if __name__ == "__main__":
    main(sys.argv[1:])
