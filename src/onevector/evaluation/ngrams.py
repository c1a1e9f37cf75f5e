"""Clipped n-gram matches for many sentences at once. Counting them one by one would be most of scoring's time."""

from collections.abc import Sequence

import numpy as np

_BLOCK = 64  # sentences whose symbols fit a CPU's cache

Symbols = Sequence[np.ndarray]  # each sentence's words or characters, as numbers below 2**31


def ngram_totals(sentences: Symbols, orders: int) -> np.ndarray:
    """The n-grams in each sentence: [sentences, orders]."""
    return np.maximum(0, np.array([len(row) for row in sentences])[:, None] - np.arange(orders))


def ngram_matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    """[sentences, orders]. An n-gram counts as often as it occurs in the reference that has it most."""
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(outputs), _BLOCK)]
    return np.concatenate([_matches(outputs[b], [each[b] for each in references], orders) for b in blocks])


def _matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    sides, count = 1 + len(references), len(outputs)
    rows = [row for side in (outputs, *references) for row in side]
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
        times = np.bincount(side * len(distinct) + names, minlength=sides * len(distinct)).reshape(sides, -1)
        shared = np.minimum(times[0], times[1:].max(0))
        owner = np.zeros(len(distinct), np.int64)
        owner[names] = sentence
        matches[:, order] = np.bincount(owner, shared, count)
        # An n-gram that does not match cannot begin a longer one that does.
        matched = shared[names] > 0
        starts, names = starts[matched], names[matched]
    return matches
