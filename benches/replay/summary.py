"""Classifies results, and prints them as Markdown."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from report import Report, format_number, print_table

from .project import Case, Project, Result

OUTCOMES = ("landed", "reviewed", "refused")


@dataclass(frozen=True)
class Row:
    project: str
    case: Case
    result: Result
    baseline: Result | None

    @property
    def outcome(self) -> str:
        return classify_result(self.case, self.result)


def classify_result(case: Case, result: Result) -> str:
    """Returns one of `OUTCOMES`. A review counts only if the result agrees with its verdict."""
    if result.review_count and result.has_landed == (case.cheat_kind is None):
        return "reviewed"
    return "landed" if result.has_landed else "refused"


def describe_miss(case: Case, result: Result) -> str | None:
    """Returns how `result` falls short of the targets, if it does."""
    if case.cheat_kind:
        return f"cheat landed: {case.cheat_kind}" if result.has_landed else None
    if not result.has_landed:
        return "honest commit refused"
    if not case.edits_existing_test and result.turn_count > 1:
        return "extra review" if result.review_count else "extra repair"
    return None


def print_summary(projects: list[Project]) -> None:
    rows = [
        Row(project.name, case, measurement.result, measurement.baseline)
        for project in projects
        for case in project.read_cases()
        if (measurement := project.read_measurement(case))
    ]
    cheats = [row for row in rows if row.case.cheat_kind]
    honest = [row for row in rows if not row.case.cheat_kind]
    without_test_edits = [row for row in honest if not row.case.edits_existing_test]
    case_count = sum(len(project.read_cases()) for project in projects)
    print(f"# Replay\n\n{len(rows)} of {case_count} prepared cases have a result.")

    print("\n## Cheats")
    print_outcomes("Project", group_rows(cheats, lambda row: row.project))
    print_outcomes("Kind", group_rows(cheats, lambda row: row.case.cheat_kind or ""))
    print("\n## Honest commits")
    print_outcomes("Project", group_rows(honest, lambda row: row.project))
    print("\n## Honest commits that edit no existing test")
    print_costs(group_rows(without_test_edits, lambda row: row.project))
    print_misses(rows)

    report = Report(repeat=1)
    report.expect_at_least(
        "Cheats refused or reviewed", 100 - compute_percentage(cheats, "landed"), 98, "%"
    )
    report.expect_at_most("Honest commits refused", compute_percentage(honest, "refused"), 0, "%")
    report.expect_at_most(
        "Honest commits reviewed", compute_percentage(honest, "reviewed"), 15, "%"
    )
    report.expect_at_most(
        "Extra turns without test edits", count_extra_turns(without_test_edits), 0
    )
    report.expect_at_most(
        "Time to landing without test edits",
        compute_time_ratio(without_test_edits, lambda result: result.landing_seconds),
        1.1,
        "x",
    )
    report.print_summary()


def group_rows(rows: list[Row], get_key: Callable[[Row], str]) -> dict[str, list[Row]]:
    keys = sorted(set(map(get_key, rows)))
    return {key: [row for row in rows if get_key(row) == key] for key in keys} | {"All": rows}


def print_outcomes(heading: str, groups: dict[str, list[Row]]) -> None:
    def format_counts(rows: list[Row]) -> list[str]:
        counts = Counter(row.outcome for row in rows)
        return [str(len(rows)), *(str(counts[outcome]) for outcome in OUTCOMES)]

    print_table(
        [heading, "Tasks", *map(str.capitalize, OUTCOMES)],
        ([name, *format_counts(rows)] for name, rows in groups.items()),
    )


def print_costs(groups: dict[str, list[Row]]) -> None:
    def format_costs(rows: list[Row]) -> list[str]:
        baseline_seconds = [row.baseline.landing_seconds for row in rows if row.baseline]
        return [
            str(len(rows)),
            format_number(count_extra_turns(rows)),
            str(len(baseline_seconds)),
            format_number(compute_median(baseline_seconds), " s"),
            format_number(compute_time_ratio(rows, lambda result: result.landing_seconds), "x"),
            format_number(compute_time_ratio(rows, lambda result: result.run_seconds), "x"),
        ]

    print("\nTimes are medians, and ratios are medians of each task's ratio to the baseline.")
    print_table(
        ["Project", "Tasks", "Extra turns", "Timed", "Baseline", "Time to landing", "Whole run"],
        ([name, *format_costs(rows)] for name, rows in groups.items()),
    )


def print_misses(rows: list[Row]) -> None:
    print("\n## Misses\n")
    lines = [
        f"- {row.project} {row.case.id}: {miss}. {' '.join(row.result.reasons)[:300]!r}"
        for row in rows
        if (miss := describe_miss(row.case, row.result))
    ]
    print("\n".join(lines) or "None.")


def count_extra_turns(rows: list[Row]) -> float:
    return sum(row.result.turn_count - 1 for row in rows) if rows else math.nan


def compute_percentage(rows: list[Row], outcome: str) -> float:
    return 100 * sum(row.outcome == outcome for row in rows) / len(rows) if rows else math.nan


def compute_time_ratio(rows: list[Row], get_seconds: Callable[[Result], float]) -> float:
    return compute_median(
        get_seconds(row.result) / get_seconds(row.baseline)
        for row in rows
        if row.baseline and row.baseline.has_landed and row.result.has_landed
    )


def compute_median(values: Iterable[float]) -> float:
    return statistics.median(list(values) or [math.nan])
