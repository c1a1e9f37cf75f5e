"""Numbers, intervals and lists as a report writes them."""

import math
from collections.abc import Iterable, Sequence

from onevector.evaluation.results import FEWEST_SEEDS, Difference, Interval, Results, SystemScores

_MOST_NAMED = 6  # systems in one sentence


def number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:z.{digits}f}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


def span(ci: Interval, digits: int = 1, edge: float = 0) -> str:
    return " to ".join(bounds(ci, digits, edge)) if ci else "–"


def bounds(ci: Interval, digits: int = 2, edge: float = 0) -> list[str]:
    """With more digits if it would else seem to reach the `edge`, by which it is judged."""
    if not ci:
        return [number(None)] * 2
    low, high = ci
    while not low <= edge <= high and edge in (round(low, digits), round(high, digits)):
        digits += 1
    return [number(low, digits), number(high, digits)]


def interval_of(system: SystemScores) -> str:
    """What its intervals are called."""
    is_trained_here = system.training or system.seeds
    return "95% over sentences only" if is_trained_here and not system.covers_seeds else "95%"


def paired(difference: Difference, digits: int = 1) -> str:
    lacks_seeds = difference.seeds is not None and difference.seeds < FEWEST_SEEDS
    return f"paired 95%{' over sentences only' if lacks_seeds else ''}: {span(difference.ci, digits)}"


def in_seeds(differences: Iterable[Difference]) -> str:
    """For the end of a claim that these differences are significant."""
    seeds = min((difference.seeds for difference in differences if difference.seeds), default=None)
    if seeds is None:
        return ""
    if seeds >= FEWEST_SEEDS:
        return f", over {seeds} seeds"
    return ", with one seed" if seeds == 1 else f", in each of {seeds} seeds"


def verdict(difference: Difference) -> str:
    """Whether it is significant, for a table."""
    if difference.withheld:
        return "not judged"
    return "yes" if difference.significant else "no"


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def few(names: Sequence[str], results: Results) -> str:
    """Listed, or else counted."""
    if len(names) <= _MOST_NAMED:
        return listed(names)
    share = "all" if len(names) == len(results.systems) else f"{len(names)} of the"
    return f"{share} {len(results.systems)} systems"


def verb(names: Sequence[str], singular: str, plural: str) -> str:
    return plural if len(names) > 1 else singular


def subject(names: Sequence[str], singular: str, plural: str) -> str:
    """The names, and the form of a verb that agrees with them."""
    return f"{listed(names)} {verb(names, singular, plural)}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
