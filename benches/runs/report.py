"""Repeats benchmarks and prints their medians. A metric without a successful run is NaN."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from process import BenchmarkError

Metrics = dict[str, float]
Benchmark = Callable[[], Metrics]

# The permitted cost of ten times the input: 10x, plus 20% for noise and CPU caches.
MAX_LINEAR_GROWTH = 12


def format_number(value: float, unit: str = "", digits: int = 3) -> str:
    if math.isnan(value):
        return "none"
    return (f"{value:,.0f}" if value >= 100 else f"{value:.{digits}g}") + unit


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = ("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])
    print("", *lines, sep="\n", flush=True)


def compute_medians(runs: Sequence[Metrics]) -> Metrics:
    names = dict.fromkeys(name for run in runs for name in run)
    results = {name: statistics.median(run[name] for run in runs if name in run) for name in names}
    return defaultdict(lambda: math.nan, results)


class Report:
    def __init__(self, repeat: int) -> None:
        self.repeat = repeat
        self.targets: list[list[str]] = []
        self.failures: list[str] = []

    def measure(
        self, benchmarks: Mapping[str, Benchmark], once: bool = False
    ) -> dict[str, Metrics]:
        """Interleaves `benchmarks`, so that a load spike affects all of them equally."""
        runs: dict[str, list[Metrics]] = {name: [] for name in benchmarks}
        for _ in range(1 if once else self.repeat):
            for name, benchmark in benchmarks.items():
                try:
                    runs[name].append(benchmark())
                    summary = ", ".join(
                        f"{key} {format_number(n)}" for key, n in runs[name][-1].items()
                    )
                except BenchmarkError as failure:
                    self.failures.append(f"{name}: {str(failure).splitlines()[0]}")
                    summary = f"ERROR: {failure}"
                print(f"{name}: {summary}", file=sys.stderr)
        return defaultdict(
            lambda: compute_medians([]), {name: compute_medians(runs[name]) for name in runs}
        )

    def expect_at_most(self, description: str, value: float, limit: float, unit: str = "") -> None:
        self._record_target(description, value, unit, f"at most {limit:g}{unit}", value <= limit)

    def expect_at_least(self, description: str, value: float, limit: float, unit: str = "") -> None:
        self._record_target(description, value, unit, f"at least {limit:g}{unit}", value >= limit)

    def _record_target(
        self, description: str, value: float, unit: str, target: str, is_met: bool
    ) -> None:
        verdict = "not measured" if math.isnan(value) else "met" if is_met else "**missed**"
        self.targets.append([description, format_number(value, unit, digits=4), target, verdict])

    def print_summary(self) -> None:
        print("\n## Targets")
        print_table(["Measure", "Figure", "Target", "Verdict"], self.targets)
        if self.failures:
            print("\n## Errors\n\nThese runs are excluded from the results.\n")
            print(*(f"- {failure}" for failure in self.failures), sep="\n")
