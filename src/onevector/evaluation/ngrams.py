"""Counting the n-grams that outputs share with references, for many sentences at once."""

from collections.abc import Iterator, Sequence

import numpy as np

_BLOCK = 8000  # symbols that are counted together, so that they fit a CPU's cache

Symbols = Sequence[np.ndarray]  # each sentence's words or characters, as numbers below 2**31


def ngram_totals(sentences: Symbols, orders: int) -> np.ndarray:
    """The n-grams in each sentence: [sentences, orders]."""
    lengths = np.array([len(sentence) for sentence in sentences])
    return np.maximum(0, lengths[:, None] - np.arange(orders))


def ngram_matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    """[sentences, orders]. An n-gram counts as often as it occurs in the reference that has it most."""
    blocks = _blocks([len(sentence) for sentence in outputs])
    return np.concatenate([_matches(outputs[rows], [each[rows] for each in references], orders) for rows in blocks])


def _blocks(lengths: list[int]) -> Iterator[slice]:
    start = symbols = 0
    for row, length in enumerate(lengths, 1):
        symbols += length + 1
        if symbols >= _BLOCK or row == len(lengths):
            yield slice(start, row)
            start, symbols = row, 0


def _matches(outputs: Symbols, references: Sequence[Symbols], orders: int) -> np.ndarray:
    """All sides' symbols are laid end to end, and each n-gram that starts at one of them is given a number."""
    sides = 1 + len(references)
    sentences = len(outputs)
    lines = [line for side in (outputs, *references) for line in side]
    sizes = np.array([len(line) for line in lines])
    symbols = np.concatenate(lines).astype(np.int64)
    line_of = np.repeat(np.arange(len(lines)), sizes)
    side_of, sentence_of = np.divmod(line_of, sentences)
    end_of = np.cumsum(sizes)[line_of]

    matches = np.zeros((sentences, orders), np.int64)
    starts = np.arange(len(symbols))
    # An n-gram is numbered by its first n - 1 symbols' number and its last symbol; the empty one, by its sentence.
    numbers = sentence_of
    for order in range(orders):
        fits = starts + order < end_of[starts]
        starts = starts[fits]
        distinct, numbers = np.unique(numbers[fits] << 31 | symbols[starts + order], return_inverse=True)
        times = np.bincount(side_of[starts] * len(distinct) + numbers, minlength=sides * len(distinct))
        in_output, *in_references = times.reshape(sides, -1)
        shared = np.minimum(in_output, np.max(in_references, 0))
        sentence_with = np.zeros(len(distinct), np.int64)
        sentence_with[numbers] = sentence_of[starts]
        matches[:, order] = np.bincount(sentence_with, shared, sentences)
        # An n-gram that does not match cannot begin a longer one that does.
        is_matched = shared[numbers] > 0
        starts, numbers = starts[is_matched], numbers[is_matched]
    return matches
