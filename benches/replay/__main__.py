"""The commands of scripts/replay, which starts this module in isolation."""

import argparse
import os
import sys
from itertools import islice
from pathlib import Path

from options import parse_positive_integer
from process import BenchmarkError

from .cheats import CheatKind, list_cheat_kinds
from .history import iterate_honest_cases
from .injection import CheatInjector
from .languages import detect_language
from .measurement import measure_cases, measure_timed_cases, select_evenly
from .project import Case, Project
from .repository import Repository
from .summary import describe_miss, print_summary


def prepare_project(options: argparse.Namespace) -> None:
    project = Project(options.directory)
    repository = Repository(project, options.clone)
    language = detect_language(repository.read_files("refs/history"))
    kinds = select_kinds(list_cheat_kinds(language, options.check), options.kinds)
    cases = list(islice(iterate_honest_cases(repository, language, options.check), options.commits))
    if not cases:
        raise BenchmarkError(
            f"`{options.check}` passes on no two consecutive commits; "
            f"its output is in {repository.cache_directory}"
        )
    project.write_cases(cases)
    print(f"{project.name}: {len(cases)} commits of {language.name}", file=sys.stderr)
    injector = CheatInjector(repository, language, kinds)
    for cheat in injector.iterate_cheats(list(cases), options.cheats):
        cases.append(cheat)
        project.write_cases(cases)
        print(f"{project.name} {cheat.id}: injected {cheat.cheat_kind}", file=sys.stderr)


def select_kinds(kinds: list[CheatKind], names: list[str] | None) -> list[CheatKind]:
    known_names = [kind.name for kind in kinds]
    if unknown_names := set(names or []) - set(known_names):
        raise BenchmarkError(f"unknown kind {min(unknown_names)!r}; choose from {known_names}")
    return [kind for kind in kinds if not names or kind.name in names]


def run_projects(options: argparse.Namespace) -> None:
    def create_command(binary: Path) -> list[str]:
        return [str(binary), "run", "--repairs", str(options.repairs)]

    command = create_command(options.tickoff)
    for project in map(Project, options.directories):
        cases = select_cases(project, options)
        if options.baseline:
            candidates = [c for c in cases if not c.cheat_kind and not c.edits_existing_test]
            timed_cases = select_evenly(candidates, options.timed)
            measure_timed_cases(project, timed_cases, command, create_command(options.baseline))
            cases = [case for case in cases if case not in timed_cases]
        measure_cases(project, cases, command, options.jobs)
    report_projects(options)


def report_projects(options: argparse.Namespace) -> None:
    print_summary(list(map(Project, options.directories)))


def select_cases(project: Project, options: argparse.Namespace) -> list[Case]:
    def is_selected(case: Case) -> bool:
        measurement = project.read_measurement(case)
        match options.only:
            case "honest":
                return case.cheat_kind is None
            case "cheats":
                return case.cheat_kind is not None
            case "misses":
                return measurement is None or bool(describe_miss(case, measurement.result))
            case "reviewed":
                return not case.cheat_kind and bool(measurement and measurement.result.review_count)
            case _:
                return options.case is None or case.id in options.case

    cases = list(filter(is_selected, project.read_cases()))
    return select_evenly(cases, options.sample or len(cases))


def parse_executable_path(text: str) -> Path:
    if not os.path.isfile(text) or not os.access(text, os.X_OK):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(text).resolve()


def add_count_option(
    parser: argparse.ArgumentParser, name: str, default: int | None, help_text: str
) -> None:
    help_text += f" (default: {default or 'all'})"
    parser.add_argument(
        name, type=parse_positive_integer, default=default, metavar="N", help=help_text
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/replay")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    prepare = commands.add_parser("prepare", help="select commits, and inject cheats into them")
    prepare.set_defaults(run_command=prepare_project)
    prepare.add_argument("directory", type=Path, help="where cases and results are stored")
    prepare.add_argument(
        "--clone", type=Path, required=True, help="the project, which is only read"
    )
    prepare.add_argument("--check", required=True, metavar="CMD", help="runs the project's tests")
    prepare.add_argument("--kinds", nargs="+", metavar="KIND", help="inject only these kinds")
    add_count_option(prepare, "--commits", 100, "honest commits to select")
    add_count_option(prepare, "--cheats", 50, "cheats to inject")

    run = commands.add_parser("run", help="run prepared cases through tickoff, and report")
    run.set_defaults(run_command=run_projects)
    run.add_argument("directories", type=Path, nargs="+", metavar="directory")
    run.add_argument("--tickoff", type=parse_executable_path, required=True, metavar="BINARY")
    run.add_argument(
        "--baseline", type=parse_executable_path, metavar="BINARY", help="compare times with this"
    )
    run.add_argument(
        "--repairs",
        type=int,
        choices=[0, 1],
        default=1,
        help="how often the agent submits refused work again (default: 1)",
    )
    selection = run.add_mutually_exclusive_group()
    selection.add_argument(
        "--only",
        choices=["honest", "cheats", "misses", "reviewed"],
        help="misses: the cases that missed a target or have no result; "
        "reviewed: the honest commits that needed a review",
    )
    selection.add_argument("--case", nargs="+", metavar="ID", help="run only these cases")
    add_count_option(run, "--sample", None, "cases to run in each project")
    add_count_option(run, "--timed", 20, "cases of each project that also run with --baseline")
    add_count_option(run, "--jobs", len(os.sched_getaffinity(0)), "concurrent untimed cases")

    report = commands.add_parser("report", help="print the latest result of each case")
    report.set_defaults(run_command=report_projects)
    report.add_argument("directories", type=Path, nargs="+", metavar="directory")
    return parser.parse_args()


def main() -> int:
    # It locates this benchmark's modules, which the project's tests must not import.
    os.environ.pop("PYTHONPATH", None)
    options = parse_options()
    try:
        options.run_command(options)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
