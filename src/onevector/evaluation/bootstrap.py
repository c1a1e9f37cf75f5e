"""The paired bootstrap: every system is scored on the same resampled sentences."""

import numpy as np

from onevector.evaluation.sentence_stats import BLEU_COLUMNS, bleu

_CELLS = 2_000_000  # resamples times sentences held at once


def resampled_sums(counts: np.ndarray, resamples: int, seed: list[int]) -> np.ndarray:
    """[..., sentences, columns] -> [resamples, ..., columns]. Each resample is as large as the set."""
    *lead, size, _ = counts.shape
    table = np.moveaxis(counts, -2, 0).reshape(size, -1).astype(float)
    rng, sums = np.random.default_rng(seed), []
    block = max(1, _CELLS // size)
    for start in range(0, resamples, block):
        rows = min(block, resamples - start)
        draws = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        times_drawn = np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, size)
        sums.append((times_drawn @ table).reshape(rows, *lead, -1))
    return np.concatenate(sums)


def resampled_bleu(counts: np.ndarray, resamples: int, seed: list[int]) -> np.ndarray:
    return bleu(resampled_sums(counts[..., BLEU_COLUMNS], resamples, seed))


def interval(samples: np.ndarray) -> list[float] | None:
    """The central 95%, or None if the statistic is undefined on any resample."""
    return np.percentile(samples, [2.5, 97.5]).tolist() if np.isfinite(samples).all() else None
