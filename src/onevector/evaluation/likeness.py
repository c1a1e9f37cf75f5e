"""Whether an output is about its own reference, a neighbour's or none, going by the rare words that they share."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onevector.data.slips import Slip, find_slips, shifted
from onevector.evaluation.splitting import Words, stems

_FARTHEST = 4  # lines by which an output may have slipped
_NATS = 7  # for a likeness of 1. A good output is 0.5 closer to its own line, so six lines pay for a slip.
_STRANGERS = 3  # other references that an output is compared with
_MARGIN = 0.05  # by which its own must be closer than all of those, for the output to be related to it


class _WordSets(NamedTuple):
    """Each line's distinct words, one line after another."""

    lines: np.ndarray
    ids: np.ndarray


class Likeness:
    """From 0 to 1: the share of the shorter one's words that the other has too, with rare words weighing more."""

    def __init__(self, references: Sequence[Words]):
        self._ids = defaultdict[str, int](itertools.count().__next__)
        self._size = len(references)
        sets = self._sets(references)
        self._keys = np.sort(sets.lines << 32 | sets.ids)
        self._lines_with = np.bincount(sets.ids)  # by word
        self._reference_weights = np.bincount(sets.lines, self._weights(sets.ids), self._size)

    def _sets(self, lines: Sequence[Words]) -> _WordSets:
        distinct = [set(stems(words)) for words in lines]
        ids = np.fromiter(map(self._ids.__getitem__, itertools.chain(*distinct)), np.int64)
        return _WordSets(np.repeat(np.arange(len(lines)), list(map(len, distinct))), ids)

    def _weights(self, ids: np.ndarray) -> np.ndarray:
        """The inverse document frequency."""
        lines_with = np.pad(self._lines_with, (0, len(self._ids) - len(self._lines_with)))
        return np.log((self._size + 1) / (lines_with[ids] + 0.5))

    def of(self, outputs: Sequence[Words]) -> "OutputLikeness":
        return OutputLikeness(self, self._sets(outputs))


class OutputLikeness:
    def __init__(self, references: Likeness, outputs: _WordSets):
        self._references = references
        self._outputs = outputs
        self._word_weights = references._weights(outputs.ids)
        self._rows = np.arange(references._size)
        self._output_weights = np.bincount(outputs.lines, self._word_weights, len(self._rows))
        self.own = self.with_references(self._rows)

    def with_references(self, rows: np.ndarray) -> np.ndarray:
        """[sentences]: each output with the reference of the row that is given for it."""
        known = self._references._keys
        if not len(known):
            return np.zeros(len(rows))
        keys = rows[self._outputs.lines] << 32 | self._outputs.ids
        is_shared = known[np.searchsorted(known, keys).clip(max=len(known) - 1)] == keys
        shared = np.bincount(self._outputs.lines, self._word_weights * is_shared, len(rows))
        return shared / np.minimum(self._output_weights, self._references._reference_weights[rows]).clip(min=1e-9)

    def slips(self, suspected: list[Slip]) -> list[Slip]:
        """Near ones, or as far as any that is `suspected` for another reason."""
        shifts = sorted({*range(-_FARTHEST, _FARTHEST + 1), *(slip.shift for slip in suspected)}, key=abs)
        return find_slips({shift: -_NATS * self.with_references(shifted(self._rows, shift)) for shift in shifts})

    def is_unrelated(self, strangers: np.ndarray) -> np.ndarray:
        """[sentences] of bool: no closer to its reference than to others. `strangers` has another row for each row."""
        by_chance = np.zeros(len(self._rows))
        rows = self._rows
        for _ in range(_STRANGERS):
            rows = strangers[rows]
            by_chance = np.maximum(by_chance, self.with_references(rows) * (rows != self._rows))
        return self.own < np.minimum(by_chance + _MARGIN, 1 - _MARGIN)
