"""Measures one plan on many local NATS workers, each with its own clone and HOME."""

import json
import math
from datetime import datetime
from functools import partial
from pathlib import Path

from fixture import Environment, generate_task_ids
from options import Options
from report import Metrics, Report, format_number, print_table
from repos import create_repo_with_files, run_git
from runners import build_markdown_files

# scripts/sealed provides a private network, so any port is free.
PORT = 14222
NATS = f"--nats nats://127.0.0.1:{PORT}"


def measure_fleet(options: Options) -> Metrics:
    tasks = generate_task_ids(options.fleet_tasks)
    with Environment(create_repo_with_files(10), build_markdown_files(tasks)) as environment:
        root = environment.root
        environment.install_shell_agent(f"sleep {options.fleet_seconds}")
        run_git(root, "clone", "-q", "--bare", "repo", "origin.git")
        run_git(environment.repo, "remote", "add", "origin", root / "origin.git")
        run_git(environment.repo, "push", "-qu", "origin", "main")
        server = environment.start(f"nats-server -js -a 127.0.0.1 -p {PORT} -sd nats", root)
        server.wait_for_output("Server is ready")

        for n in range(options.fleet_workers):
            run_git(root, "clone", "-q", "origin.git", f"worker-{n}")
            command = f"tickoff worker {NATS} -j {options.fleet_jobs}"
            worker = environment.start(
                command, root / f"worker-{n}", HOME=environment.create_home(f"home-{n}")
            )
            worker.wait_for_output("is ready")

        coordinator = environment.start(f"tickoff plan.md {NATS} -j 0 --order free --no-check")
        seconds = coordinator.wait_for_exit()
        cpu_seconds, children = coordinator.read_cpu_seconds()
        environment.verify_tasks(tasks)
        rate = compute_sustained_rate(environment.repo, options.fleet_workers * options.fleet_jobs)
    return {
        "s": seconds,
        "rate": rate,
        "cpu": cpu_seconds / len(tasks),
        "children": children / len(tasks),
    }


def compute_sustained_rate(repo: Path, agents: int) -> float:
    """Returns landings per second, excluding the first and last `agents / 2` landings."""
    journal = next(repo.glob(".git/tickoff/runs/*/journal.jsonl"))
    events = map(json.loads, journal.read_text().splitlines())
    landed = [datetime.fromisoformat(item["at"]) for item in events if item.get("fate") == "landed"]
    steady_state = landed[agents // 2 :][: len(landed) - agents + 1]
    return (
        (len(steady_state) - 1) / (steady_state[-1] - steady_state[0]).total_seconds()
        if steady_state[1:]
        else math.nan
    )


def run_suite(options: Options, report: Report) -> None:
    agents = options.fleet_workers * options.fleet_jobs
    name = (
        f"{agents} agents on {options.fleet_workers} workers, "
        f"{options.fleet_tasks:,} tasks of {options.fleet_seconds} s"
    )
    results = report.measure({name: partial(measure_fleet, options)})[name]
    ideal = options.fleet_tasks * options.fleet_seconds / agents
    print_table(
        ["Fleet", "Seconds", "Ideal", "The coordinator's CPU seconds a task", "Its children's"],
        [[name, *map(format_number, (results["s"], ideal, results["cpu"], results["children"]))]],
    )
    report.expect_at_least(
        f"Share of the ideal throughput: {name}", 100 * ideal / results["s"], 90, "%"
    )
    sustained = 100 * results["rate"] * options.fleet_seconds / agents
    report.expect_at_least("The same without the run's start and end", sustained, 90, "%")
