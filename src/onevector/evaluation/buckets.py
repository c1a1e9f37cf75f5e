"""Ranges of source length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

THIN = 30  # with fewer sentences than this, a bucket's score is mostly noise


class Bucket(NamedTuple):
    lo: int
    hi: int | None  # None for the open last bucket

    def holds(self, lengths: np.ndarray) -> np.ndarray:
        """Which lengths are inside. An empty source counts as the shortest, so that no line is lost."""
        lengths = np.maximum(lengths, 1)
        return (lengths >= self.lo) & (lengths <= (self.hi or np.inf))

    def __str__(self) -> str:
        if self.hi is None:
            return f"{self.lo}+"
        return str(self.lo) if self.lo == self.hi else f"{self.lo}-{self.hi}"


def buckets_of(edges: Sequence[int]) -> list[Bucket]:
    """[10, 20] -> 1-10, 11-20, 21+."""
    return [Bucket(lo + 1, hi) for lo, hi in zip([0, *edges], [*edges, None], strict=True)]


def retention_ranges(
    lengths: np.ndarray, short: tuple[int, int | None] | None, long: tuple[int, int | None] | None
) -> tuple[Bucket, Bucket]:
    """The ranges as given; by default the shortest and the longest quarter of the sentences."""
    lower, upper = (max(1, int(np.quantile(lengths, share, method="lower"))) for share in (0.25, 0.75))
    short = short or (1, min(lower, max(1, long[0] - 1)) if long else lower)
    return Bucket(*short), Bucket(*(long or (max(upper, short[1] or 0) + 1, None)))
