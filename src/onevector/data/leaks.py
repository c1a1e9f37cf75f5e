"""Test sentences that also occur in the training text."""

import numpy as np

from onevector.data.splits import source_key
from onevector.storage.text import Pair


def leak_warnings(name: str, pairs: list[Pair], training_keys: np.ndarray) -> list[str]:
    """`training_keys` has the `source_key` of every training pair."""
    keys = np.array([source_key(source) for source, _ in pairs], np.uint64)
    chunks = np.array_split(training_keys, 1 + len(training_keys) // 1_000_000)
    leaks = np.flatnonzero(np.any([np.isin(keys, chunk) for chunk in chunks], axis=0))
    if not len(leaks):
        return []
    return [
        f"{len(leaks)} of {len(pairs)} {name} sentences also occur in training (the first is pair {leaks[0] + 1}), "
        "which flatters their scores. Remove them from the training text."
    ]
