"""Runs the selected suites and prints their tables. scripts/bench starts it in isolation."""

import os
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import commands
import cpu_growth
import fleet
import footprint
import overhead
import plans
import prompt
import real_plans
import throughput
import wait
from options import Options, parse_options
from report import Report
from repos import TEMP_DIRECTORY
from runners import RUNNERS

SUITES: dict[str, Callable[[Options, Report], None]] = {
    "real-plans": real_plans.run_parallel_suite,
    "real-plans-serial": real_plans.run_serial_suite,
    "real-plans-harsh": real_plans.run_harsh_suite,
    "overhead": overhead.run_suite,
    "makespan": throughput.run_makespan_suite,
    "checks": throughput.run_checks_suite,
    "scale": throughput.run_scale_suite,
    "footprint": footprint.run_suite,
    "wait": wait.run_suite,
    "plans": plans.run_suite,
    "prompt": prompt.run_suite,
    "commands": commands.run_suite,
    "cpu-growth": cpu_growth.run_suite,
    "fleet": fleet.run_suite,
}


def describe_machine() -> str:
    def read_output(*command: str | Path) -> str:
        return subprocess.check_output(command, text=True).strip()

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{read_output('tickoff', '--version')} on {len(os.sched_getaffinity(0))} cores of {models[0]}, "
        f"{memory:.0f} GiB, Linux {os.uname().release}, {read_output('git', '--version')}, "
        f"Python {sys.version.split()[0]}, repositories on {read_output('stat', '-fc%T', TEMP_DIRECTORY)}. "
        f"Load at the start: {os.getloadavg()[0]:.1f}."
    )


def main() -> int:
    options = parse_options(SUITES, RUNNERS)
    report = Report(options.repeat)
    print(f"# Benchmark\n\n{describe_machine()} Medians of {options.repeat}.")
    if options.shrink > 1:
        print(f"\n**Sizes are divided by {options.shrink}, so the targets do not apply.**")
    for name in options.suites:
        print(f"\n## {name.capitalize()}", flush=True)
        SUITES[name](options, report)
    report.print_summary()
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
