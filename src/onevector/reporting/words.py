"""Numbers and lists as a report writes them."""

import math
from collections.abc import Iterable, Sequence

from onevector.evaluation.results import Interval


def number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:z.{digits}f}"


def span(ci: Interval, digits: int = 1, edge: float = 0) -> str:
    return " to ".join(bounds(ci, digits, edge)) if ci else "–"


def bounds(ci: Interval, digits: int = 2, edge: float = 0) -> list[str]:
    """With more digits if it would else seem to reach the `edge`, by which it is judged."""
    while ci and not ci[0] <= edge <= ci[1] and edge in (round(ci[0], digits), round(ci[1], digits)):
        digits += 1
    return [number(value, digits) for value in ci or [math.nan] * 2]


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def subject(names: Sequence[str], singular: str, plural: str) -> str:
    """The names, and the form of a verb that agrees with them."""
    return f"{listed(names)} {plural if names[1:] else singular}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
