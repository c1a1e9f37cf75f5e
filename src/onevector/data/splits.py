"""Which pairs are held out from training, by a hash of the source, and which are joined into longer ones."""

import hashlib
import heapq
import random
from bisect import bisect_left
from collections.abc import Iterable

import numpy as np

from onevector.config.schema import DataConfig, HeldOutConfig
from onevector.storage.text import Pair

_MOST_HELD_OUT = 0.25  # of a bucket, so that every tested length is also trained on


def source_key(source: str) -> int:
    """Equal for sentences that differ only in case."""
    return int.from_bytes(hashlib.blake2b(source.casefold().encode(), digest_size=8).digest())


def trained_on(sources: Iterable[str], keys: np.ndarray) -> np.ndarray:
    """[sources] of bool. `keys` has the `source_key` of every training pair."""
    asked = np.array(list(map(source_key, sources)), np.uint64)
    chunks = np.array_split(keys, 1 + len(keys) // 1_000_000)  # so that a huge corpus's are never sorted at once
    return np.any([np.isin(asked, chunk) for chunk in chunks], axis=0)


class HeldOutSelector:
    """Keeps, for each length bucket, the distinct sources with the smallest hashes.

    The choice does not depend on the corpus's order, and memory does not grow with its size.
    """

    def __init__(self, config: HeldOutConfig, splits: list[str]):
        self._edges = config.buckets
        self._quotas: dict[str, int] = {split: getattr(config, split) for split in splits}
        # Enough candidates to tell whether a bucket can spare its whole quota.
        self._capacity = round(sum(self._quotas.values()) / _MOST_HELD_OUT)
        self._heaps: list[list[int]] = [[] for _ in self._edges]  # negated keys
        self._pairs: dict[int, Pair] = {}

    def offer(self, pair: Pair, length: int) -> None:
        bucket = bisect_left(self._edges, length)
        if bucket == len(self._edges) or not self._quotas:
            return
        key = source_key(pair[0])
        heap = self._heaps[bucket]
        if key in self._pairs:
            # Of several translations keep one, by a rule that ignores order and content.
            self._pairs[key] = min(self._pairs[key], pair, key=lambda p: (source_key(p[1]), p))
        elif len(heap) < self._capacity:
            heapq.heappush(heap, -key)
            self._pairs[key] = pair
        elif key < -heap[0]:
            largest = -heapq.heapreplace(heap, -key)
            del self._pairs[largest]
            self._pairs[key] = pair

    def select(self) -> dict[str, list[Pair]]:
        chosen: dict[str, list[int]] = {split: [] for split in self._quotas}
        spare: list[int] = []
        for heap in self._heaps:
            keys = sorted(-key for key in heap)
            for split, quota in self._quotas.items():
                share = quota * len(heap) // self._capacity
                chosen[split] += keys[:share]
                keys = keys[share:]
            spare += keys
        # In a tiny corpus every share rounds down to nothing.
        for keys in chosen.values():
            if not keys and len(spare) > 1:
                keys.append(spare.pop(0))
        return {split: [self._pairs[key] for key in keys] for split, keys in chosen.items()}


JOIN_COUNTS = (2, 3, 4)


def longest_part(data: DataConfig) -> int:
    """The longest sentence that is joined: the largest join then stays within the tested lengths."""
    return max(1, data.held_out.buckets[-1] // max(JOIN_COUNTS))


def joined_rows(lengths: dict[int, int], data: DataConfig, rng: random.Random) -> list[list[int]]:
    """The rows of each extra training pair. There are `data.joins` for each row, made from the short ones."""
    short = [row for row, length in lengths.items() if length <= longest_part(data)]
    count = round(data.joins * len(lengths)) if len(short) >= max(JOIN_COUNTS) else 0
    return [rng.sample(short, rng.choice(JOIN_COUNTS)) for _ in range(count)]
