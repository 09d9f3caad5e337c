"""The command-line options of scripts/bench."""

import argparse
from collections.abc import Collection
from pathlib import Path


class Options(argparse.Namespace):
    suites: list[str]
    repeat: int
    only: list[str]
    cases: list[str]
    repository: Path | None
    plans: Path | None
    labels: Path | None
    shrink: int
    fleet_tasks: int
    fleet_workers: int
    fleet_jobs: int
    fleet_seconds: int

    def scale_size(self, size: int) -> int:
        return max(1, size // self.shrink)


def parse_positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options(suites: Collection[str], runners: Collection[str]) -> Options:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    add_argument = parser.add_argument
    add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(suites)} (default: all)")
    add_argument(
        "--only",
        nargs="+",
        metavar="RUNNER",
        choices=runners,
        default=list(runners),
        help="where runners are compared, only these: %(choices)s",
    )
    add_argument(
        "--cases",
        nargs="+",
        metavar="TEXT",
        default=[""],
        help="in the suite `commands`, only the cases whose name contains one of these",
    )
    add_argument(
        "--repository", type=Path, metavar="PATH", help="measure overhead on a clone of this"
    )
    add_argument("--plans", type=Path, metavar="PATH", help="the real plans, each as NAME.md")
    add_argument("--labels", type=Path, metavar="PATH", help="their labels, each as NAME.json")
    for name, default, help_text in [
        ("--repeat", 3, "runs for each median"),
        ("--shrink", 1, "divide the large sizes by this, to try a suite quickly"),
        ("--fleet-tasks", 2000, "tasks in the fleet's plan"),
        ("--fleet-workers", 20, "workers in the fleet"),
        ("--fleet-jobs", 10, "agents on each worker"),
        ("--fleet-seconds", 30, "duration of each fleet task"),
    ]:
        add_argument(
            name,
            type=parse_positive_integer,
            default=default,
            metavar="N",
            help=f"{help_text} (default: {default})",
        )
    options = parser.parse_args(namespace=Options())
    if unknown := set(options.suites) - set(suites):
        parser.error(f"unknown suite {min(unknown)}; choose from {', '.join(suites)}")
    for name in ("repository", "plans", "labels"):
        if (path := getattr(options, name)) and not path.is_dir():
            parser.error(f"--{name} {path} is not a directory")
    options.suites = options.suites or (["overhead"] if options.repository else list(suites))
    return options
