"""Which pairs and output tokens each step sees. It follows from the data, settings and seed, never from the model."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from onevector.config.schema import CurriculumConfig, TrainConfig
from onevector.data.batches import Batch
from onevector.errors import OnevectorError

_BUCKET_GROWTH = 1.1  # sources in a bucket differ in length by about a tenth, so batches have little padding
_LENGTH_OFFSET = 5  # tokens added to each length, so that the very shortest do not each count as a world apart
_COMMON_SHARE = 0.999  # of the batches. A curriculum aims at these, so that a few freak sentences do not set its pace.


def usable_rows(index: np.ndarray, max_length: int | None) -> np.ndarray:
    """Which training pairs are within the length limit: [pairs] of bool."""
    lengths = index["length"]
    usable = lengths <= (max_length or np.inf)
    if not usable.any():
        raise OnevectorError(
            f"train.max_length is {max_length}, which drops all {len(index):,} training pairs: their sources "
            f"are {lengths.min()} to {lengths.max()} long. Raise it, or set it to null."
        )
    return usable


def cut_batches(index: np.ndarray, rows: np.ndarray, tokens: int, sentences: int | None = None) -> list[np.ndarray]:
    """Split rows into batches of like target length, each of so many `sentences` or else within `tokens`."""
    rows = rows[np.argsort(index["target"][rows], kind="stable")]
    widths = np.maximum(index["source"][rows], index["target"][rows]) + 1  # with END
    batches = []
    start = 0
    while start < len(rows):
        size = sentences or _rows_that_fit(widths[start:], tokens)
        batches.append(rows[start : start + size])
        start += size
    return batches


def _rows_that_fit(widths: np.ndarray, tokens: int) -> int:
    """How many of the first rows are within `tokens` on either side, padding included. At least one."""
    at_most = tokens // int(widths[0])
    widest_so_far = np.maximum.accumulate(widths[:at_most])
    padded_tokens = widest_so_far * np.arange(1, len(widest_so_far) + 1)
    return max(1, int((padded_tokens <= tokens).sum()))


class BucketBatchSampler:
    """Pairs are bucketed by source length. Each bucket's batches come in a new order on every pass."""

    def __init__(self, index: np.ndarray, config: TrainConfig, seed: int):
        self._index = index
        self._config = config
        self._seed = seed
        usable = usable_rows(index, config.max_length)
        self.pairs = int(usable.sum())
        bucket_by_size = (np.log(np.arange(2**16) + _LENGTH_OFFSET) / np.log(_BUCKET_GROWTH)).astype(np.uint8)
        bucket_by_row = np.where(usable, bucket_by_size[index["source"]], 0)  # bucket 0 is never a real one
        self._buckets = [
            np.flatnonzero(bucket_by_row == bucket).astype(np.uint32) for bucket in np.unique(bucket_by_row[usable])
        ]
        self._batch_counts = np.array([len(self._cut(rows)) for rows in self._buckets])
        self._mean_sizes = np.array([index["source"][rows].mean() for rows in self._buckets])

    def _cut(self, rows: np.ndarray) -> list[np.ndarray]:
        return cut_batches(self._index, rows, self._config.batch_tokens, self._config.batch_sentences)

    def batches(self, stream: int = 0) -> Iterator[np.ndarray]:
        """The rows of each step's batch, from the first step on. It does not end."""
        rng = np.random.default_rng([self._seed, stream])
        pending: list[list[np.ndarray]] = [[] for _ in self._buckets]
        is_weighted = self._config.curriculum is not None or self._config.even_lengths
        for bucket in self._weighted_buckets(rng) if is_weighted else self._shuffled_buckets(rng):
            if not pending[bucket]:
                batches = self._cut(rng.permutation(self._buckets[bucket]))
                pending[bucket] = [batches[i] for i in rng.permutation(len(batches))]
            yield pending[bucket].pop()

    def _shuffled_buckets(self, rng: np.random.Generator) -> Iterator[int]:
        """Whole passes over the data."""
        one_pass = np.repeat(np.arange(len(self._buckets)), self._batch_counts)
        while True:
            yield from rng.permutation(one_pass)

    def _weighted_buckets(self, rng: np.random.Generator) -> Iterator[int]:
        """Drawn by weight, from those within the curriculum's limit, which grows with the square of the step."""
        curriculum = self._config.curriculum or CurriculumConfig(until=0)
        weights = self._bucket_weights(curriculum)
        last_common = np.searchsorted(np.cumsum(self._batch_counts), _COMMON_SHARE * self._batch_counts.sum())
        growth = self._mean_sizes[last_common] - curriculum.start
        growing_steps = curriculum.until * self._config.steps
        for step in count():
            allowed = weights
            if step < growing_steps:
                limit = curriculum.start + growth * (step / growing_steps) ** 2
                allowed = weights * (self._mean_sizes <= max(limit, self._mean_sizes[0]))
            yield int(rng.choice(len(allowed), p=allowed / allowed.sum()))

    def _bucket_weights(self, curriculum: CurriculumConfig) -> np.ndarray:
        if not self._config.even_lengths:
            return self._batch_counts / (self._mean_sizes + _LENGTH_OFFSET) ** curriculum.short_bias
        # A pair is drawn the more often, the rarer its length.
        lengths = self._index["length"]
        rarity = 1 / np.maximum(1, np.bincount(lengths)) ** float(self._config.even_lengths)
        return self._batch_counts * np.array([rarity[lengths[rows]].mean() for rows in self._buckets])

    def planned(self, steps: int | None = None) -> Iterator[np.ndarray]:
        """The batches of so many steps, or else of `train.steps`."""
        return islice(self.batches(), steps or self._config.steps)

    def tokens_by_length(self, steps: int | None = None) -> list[int]:
        """Target tokens that those batches hold, indexed by source length."""
        seen = np.zeros(int(self._index["length"].max()) + 1, np.int64)
        for rows in self.planned(steps):
            pairs = self._index[rows]
            np.add.at(seen, pairs["length"], pairs["target"].astype(np.int64) + 1)
        return np.trim_zeros(seen, "b").tolist()


def with_sampled_softmax(
    batch: Batch[np.ndarray], step_labels: np.ndarray, vocabulary: int, negatives: int, rng: np.random.Generator
) -> Batch[np.ndarray]:
    """Score only the step's own target ids and a sample of the rest, weighted to stand for all of them."""
    present = np.unique(step_labels)
    absent = np.setdiff1d(np.arange(vocabulary), present, assume_unique=True)
    if len(absent) <= negatives:  # the sample is all of them
        return batch._replace(candidates=np.arange(vocabulary), log_weights=np.zeros(vocabulary, np.float32))
    candidates = np.concatenate([present, rng.choice(absent, negatives, replace=False)])
    log_weights = np.zeros(len(candidates), np.float32)
    log_weights[len(present) :] = np.log(len(absent) / negatives)
    labels = np.searchsorted(present, batch.labels)
    return batch._replace(labels=labels, candidates=candidates, log_weights=log_weights)
