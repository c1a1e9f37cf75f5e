"""95% intervals: over the choice of test sentences by the bootstrap, and over seeds by the jackknife."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from onevector.evaluation.results import FEWEST_SEEDS, Estimate, Interval

_CELLS = 2_000_000  # resamples times sentences held at once


def summed_samples(table: np.ndarray, resamples: int, seed: list[int]) -> np.ndarray:
    """[sentences, ...] -> [1 + resamples, ...]: the sum of the sentences as they are, and then of each resample.

    A resample draws as many sentences as there are. The same seed and number of sentences give the same draws.
    """
    size = len(table)
    flat = table.reshape(size, -1).astype(float)
    rng = np.random.default_rng(seed)
    sums = [flat.sum(0, keepdims=True)]
    at_once = max(1, _CELLS // size)
    for start in range(0, resamples, at_once):
        rows = min(at_once, resamples - start)
        draws = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, size)
        sums.append(times_drawn @ flat)
    return np.concatenate(sums).reshape(-1, *table.shape[1:])


def interval(resampled: np.ndarray) -> Interval:
    """The central 95%, or None if the statistic is undefined on any resample."""
    if not np.isfinite(resampled).all():
        return None
    return np.percentile(resampled, [2.5, 97.5]).tolist()


def over_sentences(samples: np.ndarray) -> Estimate:
    """[1 + resamples] -> the value, and its interval."""
    if not np.isfinite(samples[0]):
        return Estimate(value=None, ci=None)
    return Estimate(value=samples[0], ci=interval(samples[1:]))


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


class Seeds(NamedTuple):
    """A system, and some of its seeds. One that was not trained here has a single set of outputs."""

    system: str
    places: tuple[int, ...]  # in its list of seeds

    def without(self, place: int) -> "Seeds":
        return Seeds(self.system, tuple(other for other in self.places if other != place))

    def only(self, place: int) -> "Seeds":
        return Seeds(self.system, (place,))


Statistic = Callable[..., np.ndarray]  # one Seeds for each system in it -> [1 + resamples]


def estimate(statistic: Statistic, *systems: Seeds, lowest: float = -math.inf, highest: float = math.inf) -> Estimate:
    """The interval also covers the seeds of each system that has enough. The statistic cannot pass those bounds."""
    found = over_sentences(statistic(*systems))
    margins = [_seed_margin(statistic, systems, which) for which in range(len(systems))]
    if found.value is None or found.ci is None or not any(margins):
        return found
    # The two sources of error are independent, so their squares add.
    low = found.value - math.hypot(max(0, found.value - found.ci[0]), *margins)
    high = found.value + math.hypot(max(0, found.ci[1] - found.value), *margins)
    if not math.isfinite(high - low):
        return Estimate(value=found.value, ci=None)
    return Estimate(value=found.value, ci=[max(lowest, low), min(highest, high)])


def _seed_margin(statistic: Statistic, systems: tuple[Seeds, ...], which: int) -> float:
    """Half the width of Student's 95% interval, from how far the value moves as each seed of one system is left out."""
    seeds = systems[which]
    count = len(seeds.places)
    if count < FEWEST_SEEDS:
        return 0
    from scipy.special import stdtrit  # slow to import, and seldom needed

    values = [statistic(*systems[:which], seeds.without(place), *systems[which + 1 :])[0] for place in seeds.places]
    standard_error = math.sqrt((count - 1) * np.var(values))
    return float(stdtrit(count - 1, 0.975)) * standard_error
