"""Which pairs and output tokens each step sees. It follows from the data, settings and seed, never from the model."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from onevector.config.schema import CurriculumConfig, TrainConfig
from onevector.data.batches import Batch
from onevector.errors import OnevectorError

_BUCKET_GROWTH = 1.1  # sources in a bucket differ in length by about a tenth, so batches have little padding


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


def cut_batches(index: np.ndarray, rows: np.ndarray, tokens: int, sentences: int | None) -> list[np.ndarray]:
    """Split rows into batches of like target length, each within `tokens` on either side, padding included."""
    rows = rows[np.argsort(index["target"][rows], kind="stable")]
    sizes = np.maximum(index["source"][rows], index["target"][rows]) + 1  # with END
    batches, start = [], 0
    while start < len(rows):
        size = sentences
        if size is None:
            widest = np.maximum.accumulate(sizes[start : start + tokens // int(sizes[start])])
            size = max(1, int((widest * np.arange(1, len(widest) + 1) <= tokens).sum()))
        batches.append(rows[start : start + size])
        start += size
    return batches


class BucketBatchSampler:
    """Pairs are bucketed by source length. Each bucket's batches come in a new order on every pass."""

    def __init__(self, index: np.ndarray, config: TrainConfig, seed: int):
        self._index, self._config, self._seed = index, config, seed
        usable = usable_rows(index, config.max_length)
        self.pairs = int(usable.sum())
        bucket_of_size = (np.log(np.arange(2**16) + 5) / np.log(_BUCKET_GROWTH)).astype(np.uint8)
        buckets = np.where(usable, bucket_of_size[index["source"]], 0)  # bucket 0 is never a real one
        self._buckets = [np.flatnonzero(buckets == bucket).astype(np.uint32) for bucket in np.unique(buckets[usable])]
        self._batch_counts = np.array([len(self._cut(rows)) for rows in self._buckets])
        self._sizes = np.array([index["source"][rows].mean() for rows in self._buckets])

    def _cut(self, rows: np.ndarray) -> list[np.ndarray]:
        return cut_batches(self._index, rows, self._config.batch_tokens, self._config.batch_sentences)

    def batches(self, stream: int = 0) -> Iterator[np.ndarray]:
        """The rows of each step's batch, from the first step on. It does not end."""
        rng = np.random.default_rng([self._seed, stream])
        pending: list[list[np.ndarray]] = [[] for _ in self._buckets]
        for bucket in self._bucket_order(rng):
            if not pending[bucket]:
                batches = self._cut(rng.permutation(self._buckets[bucket]))
                pending[bucket] = [batches[i] for i in rng.permutation(len(batches))]
            yield pending[bucket].pop()

    def _bucket_order(self, rng: np.random.Generator) -> Iterator[int]:
        curriculum = self._config.curriculum
        while curriculum is None and not self._config.even_lengths:
            yield from rng.permutation(np.repeat(np.arange(len(self._buckets)), self._batch_counts))
        # The limit aims past nearly all batches, so that a few freak sentences do not set its pace.
        common = np.searchsorted(np.cumsum(self._batch_counts), 0.999 * self._batch_counts.sum())
        curriculum = curriculum or CurriculumConfig(until=0)
        growing_steps = curriculum.until * self._config.steps
        weights = self._batch_counts / (self._sizes + 5) ** curriculum.short_bias
        if self._config.even_lengths:  # a pair is drawn the more often, the rarer its length
            lengths = self._index["length"]
            rarity = 1 / np.maximum(1, np.bincount(lengths))
            weights = self._batch_counts * np.array([rarity[lengths[rows]].mean() for rows in self._buckets])
        for step in count():
            allowed = weights
            if step < growing_steps:
                limit = curriculum.start + (self._sizes[common] - curriculum.start) * (step / growing_steps) ** 2
                allowed = weights * (self._sizes <= max(limit, self._sizes[0]))
            yield int(rng.choice(len(allowed), p=allowed / allowed.sum()))

    def planned(self) -> Iterator[np.ndarray]:
        """The batches of `train.steps` steps."""
        return islice(self.batches(), self._config.steps)

    def tokens_by_length(self) -> list[int]:
        """Target tokens that the whole run trains on, indexed by source length."""
        seen = np.zeros(int(self._index["length"].max()) + 1, np.int64)
        for rows in self.planned():
            np.add.at(seen, self._index["length"][rows], self._index["target"][rows].astype(np.int64) + 1)
        return np.trim_zeros(seen, "b").tolist()


def with_sampled_softmax(
    batch: Batch[np.ndarray], step_labels: np.ndarray, vocabulary: int, negatives: int, rng: np.random.Generator
) -> Batch[np.ndarray]:
    """Score only the step's own target ids and a sample of the rest, weighted to stand for all of them."""
    present = np.unique(step_labels)
    absent = np.setdiff1d(np.arange(vocabulary), present, assume_unique=True)
    if len(absent) <= negatives:
        return batch
    candidates = np.concatenate([present, rng.choice(absent, negatives, replace=False)])
    log_weights = np.zeros(len(candidates), np.float32)
    log_weights[len(present) :] = np.log(len(absent) / negatives)
    labels = np.searchsorted(present, batch.labels)
    return batch._replace(labels=labels, candidates=candidates, log_weights=log_weights)
