"""Signs that two sides of a corpus do not belong together."""

import numpy as np

from onevector.storage.text import Pair

_BLOCK = 500
_FEWEST = 30  # pairs that a correlation needs
_LOWEST_CORRELATION = 0.3  # real translations are above 0.7, unrelated sentences near 0


class AlignmentCheck:
    """Long sentences have long translations. A block of pairs where that fails has probably slipped."""

    def __init__(self, name: str, may_be_equal: bool = False):
        self._name, self._may_be_equal = name, may_be_equal
        self._block: list[tuple[int, int]] = []
        self._seen = self._copies = 0
        self._first_suspect: int | None = None

    def add(self, pair: Pair) -> None:
        self._block.append((len(pair[0]), len(pair[1])))
        self._seen += 1
        self._copies += pair[0] == pair[1]
        if len(self._block) == _BLOCK:
            self._close_block()

    def _close_block(self) -> None:
        sizes = np.array(self._block, float).reshape(-1, 2)
        lengths = np.log(sizes[sizes.all(axis=1)]).T  # [2, pairs without an empty side]
        # Sentences of nearly one length say nothing about alignment.
        telling = lengths.shape[1] >= _FEWEST and lengths.std(axis=1).min() > 0.2
        if telling and self._first_suspect is None and np.corrcoef(lengths)[0, 1] < _LOWEST_CORRELATION:
            self._first_suspect = self._seen - len(self._block) + 1
        self._block = []

    def warnings(self) -> list[str]:
        self._close_block()
        found = []
        if self._first_suspect:
            found.append(
                f"{self._name} may be misaligned: from about pair {self._first_suspect:,}, the lengths of "
                "its two sides are unrelated. Look for a missing or extra line near there."
            )
        if self._copies > self._seen / 2 and not self._may_be_equal:
            found.append(f"{self._name}: most pairs have the same text on both sides. Check the files.")
        return found
