"""Does a memory's load, its tokens per slot, explain how far it falls short of full attention?"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from onevector.evaluation.bootstrap import interval
from onevector.evaluation.results import Interval, SystemScores

_RESAMPLES = 2000
_FEWEST_POINTS = 4


@dataclass
class Points:
    """Each array is [models, buckets]."""

    names: list[str]
    buckets: list[int]  # their places among all buckets
    bleu: np.ndarray
    full: np.ndarray  # the BLEU of full attention
    load: np.ndarray  # tokens per slot
    length: np.ndarray

    @property
    def share(self) -> np.ndarray:
        return self.bleu / self.full


@dataclass
class Fit:
    slope: float  # the change in the share for each doubling
    intercept: float
    slope_ci: Interval
    explained: float  # the share of the variance
    errors: list[float]  # in BLEU, for each model when the line is fitted without it; empty with one model


def points_of(models: dict[str, SystemScores], full: SystemScores) -> Points | None:
    """The buckets with enough sentences, on which full attention scores."""
    usable = [i for i, bucket in enumerate(full.buckets) if not bucket.thin and bucket.bleu]
    if len(usable) < 2 or len(usable) * len(models) < _FEWEST_POINTS:
        return None

    def grid(field: str, systems: list[SystemScores]) -> np.ndarray:
        return np.array([[getattr(system.buckets[i], field) for i in usable] for system in systems], float)

    own = list(models.values())
    load = grid("tokens", own) / grid("slots", own)
    return Points(
        list(models), usable, grid("bleu", own), grid("bleu", [full] * len(own)), load, grid("mean_length", own)
    )


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """The least-squares slope and intercept. Where x does not vary, the line is flat."""
    slope = ((x - x.mean()) * y).mean() / x.var() if x.std() > 1e-6 else 0.0
    return float(slope), float(y.mean() - slope * x.mean())


def fit(points: Points, against: np.ndarray) -> Fit:
    """The share against the logarithm of `against`, [models, buckets].

    A model's points share its seed, and a bucket's share their sentences. So the interval resamples whole models and
    whole buckets, which makes it wider than that of independent points.
    """
    x, y = np.log2(against), points.share
    slope, intercept = _line(x, y)
    rng, (models, buckets) = np.random.default_rng(0), x.shape
    draws = (np.ix_(rng.integers(models, size=models), rng.integers(buckets, size=buckets)) for _ in range(_RESAMPLES))
    slopes = np.array([_line(x[draw], y[draw])[0] for draw in draws])
    errors = []
    for model in range(models if models > 1 else 0):
        own_slope, own_intercept = _line(np.delete(x, model, 0), np.delete(y, model, 0))
        predicted = (own_intercept + own_slope * x[model]) * points.full[model]
        errors.append(float(np.abs(predicted - points.bleu[model]).mean()))
    explained = slope**2 * x.var() / y.var() if y.std() > 1e-9 else 0.0
    return Fit(slope, intercept, interval(slopes), float(explained), errors)


def same_size(fixed: SystemScores, growing: SystemScores) -> float | None:
    """Where the growing memory overtakes the fixed one in slots, as a place among the buckets, such as 2.5."""
    excess = [
        (i, b.slots - a.slots)
        for i, (a, b) in enumerate(zip(fixed.buckets, growing.buckets, strict=True))
        if a.slots and b.slots
    ]
    for (i, before), (j, after) in pairwise(excess):
        if before < 0 <= after:
            return i + (j - i) * before / (before - after)
    return None
