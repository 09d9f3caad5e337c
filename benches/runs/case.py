"""A case of the `commands` suite, which is measured at one size and at ten times that size."""

from collections.abc import Callable
from typing import NamedTuple

from report import MAX_LINEAR_GROWTH, Metrics
from runners import TICKOFF

RUN = f"{TICKOFF} --no-check"
PENDING_EXIT_CODE = 3


class Case(NamedTuple):
    name: str
    size: int
    unit: str
    # Its metric "s" is the time of the case itself. Any other is named for a later command.
    benchmark: Callable[[int], Metrics]
    growth: float = MAX_LINEAR_GROWTH
