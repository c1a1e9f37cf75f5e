"""The lengths that are told apart: the buckets of the curve, and the short and the long range of retention."""

import math

import numpy as np

from onevector.config.schema import TENS
from onevector.evaluation.results import THIN, Bucket

_MOST_BUCKETS = 8

Span = tuple[int, int | None]


def retention_ranges(lengths: np.ndarray, short: Span | None, long: Span | None) -> tuple[Bucket, Bucket]:
    """The ranges as given; by default the shortest and the longest quarter of the sentences."""
    first_quartile, third_quartile = (max(1, int(np.quantile(lengths, q, method="lower"))) for q in (0.25, 0.75))
    if short is None:
        short_end = min(first_quartile, max(1, long[0] - 1)) if long else first_quartile
        short = 1, short_end
    if long is None:
        long = max(third_quartile, short[1] or 0) + 1, None
    return Bucket(*short), Bucket(*long)


def fitting_edges(lengths: np.ndarray) -> list[int]:
    """The usual edges, unless those would leave most lines in the last bucket, as with paragraphs.

    Each bucket then gets about as many lines, and enough for a score where the file has them.
    """
    if 2 * (lengths > TENS[-1]).sum() <= len(lengths):
        return TENS
    buckets = min(_MOST_BUCKETS, max(2, len(lengths) // (THIN + THIN // 4)))  # rounding makes them a little uneven
    quantiles = np.quantile(lengths, np.arange(1, buckets) / buckets)
    return sorted({_with_two_digits(length) for length in quantiles})


def _with_two_digits(length: float) -> int:
    step = 10 ** max(0, math.floor(math.log10(max(1, length))) - 1)
    return max(1, round(length / step) * step)
