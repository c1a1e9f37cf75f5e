"""Clipped n-gram matches for many sentences at once. Counting them one by one would be most of scoring's time."""

from collections.abc import Sequence

import numpy as np

_BLOCK = 64  # sentences whose symbols fit a CPU's cache

Symbols = Sequence[np.ndarray]  # each sentence's words or characters, as numbers below 2**31


def ngram_counts(outputs: Symbols, references: Symbols, orders: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The n-grams in each output, in its reference, and in both: each [sentences, orders]."""
    in_output, in_reference = (
        np.maximum(0, np.array([len(row) for row in side])[:, None] - np.arange(orders))
        for side in (outputs, references)
    )
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(outputs), _BLOCK)]
    return in_output, in_reference, np.concatenate([_matches(outputs[b], references[b], orders) for b in blocks])


def _matches(outputs: Symbols, references: Symbols, orders: int) -> np.ndarray:
    rows, count = [*outputs, *references], len(outputs)
    sizes = np.array([len(row) for row in rows])
    symbols, row_of = np.concatenate(rows).astype(np.int64), np.repeat(np.arange(len(rows)), sizes)
    ends, starts = np.cumsum(sizes)[row_of], np.arange(len(symbols))
    # An n-gram is named by the name of its first n - 1 symbols and its last one; the empty n-gram, by its sentence.
    names, matches = row_of % count, np.zeros((count, orders), np.int64)
    for order in range(orders):
        fits = starts + order < ends[starts]
        starts = starts[fits]
        distinct, names = np.unique(names[fits] << 31 | symbols[starts + order], return_inverse=True)
        side, sentence = np.divmod(row_of[starts], count)
        shared = np.bincount(side * len(distinct) + names, minlength=2 * len(distinct)).reshape(2, -1).min(0)
        owner = np.zeros(len(distinct), np.int64)
        owner[names] = sentence
        matches[:, order] = np.bincount(owner, shared, count)
        # An n-gram that does not match cannot begin a longer one that does.
        matched = shared[names] > 0
        starts, names = starts[matched], names[matched]
    return matches
