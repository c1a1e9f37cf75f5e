"""Which words of a sentence another sentence has kept, moved, lost or invented."""

from collections import Counter
from itertools import product
from typing import Literal

import numpy as np
import regex

from onevector.data.languages import default_unit
from onevector.storage.text import tidy

Mark = Literal["kept", "moved", "lost", "invented"]
Marked = list[tuple[str, Mark]]  # each word, with any space after it

_STEM, _LOST_SHARE, _DOUBT = 4, 0.6, 0.05  # chosen on other sentences than docs/method.md measures them on


def words_of(text: str) -> list[str]:
    """Each with the space after it. In a script without spaces, each character."""
    return regex.findall(r"\S+\s*" if default_unit([text]) == "words" else r"\S\s*", text)


def _common_subsequence(first: list[str], second: list[str]) -> tuple[set[int], set[int]]:
    """The places, on each side, of the longest run of words that both have in the same order."""
    longest = [[0] * (len(second) + 1) for _ in range(len(first) + 1)]  # from these two places on
    for i, j in product(reversed(range(len(first))), reversed(range(len(second)))):
        longest[i][j] = max(longest[i + 1][j], longest[i][j + 1], longest[i + 1][j + 1] + (first[i] == second[j]))
    i, j, pairs = 0, 0, {}
    while longest[i][j]:
        if first[i] == second[j]:
            pairs[i], i, j = j, i + 1, j + 1
        else:
            i, j = (i + 1, j) if longest[i + 1][j] == longest[i][j] else (i, j + 1)
    return set(pairs), set(pairs.values())


def compare(wanted: str, written: str) -> tuple[Marked, Marked]:
    """The words of each. Case, and punctuation beside a word, do not count."""
    sides = words_of(wanted), words_of(written)
    keys = [[regex.sub(r"^\W+|\W+$", "", tidy(word)).casefold() or word.strip() for word in side] for side in sides]
    in_order = _common_subsequence(*keys)
    spare = [Counter(key for i, key in enumerate(keys[side]) if i not in in_order[side]) for side in (0, 1)]

    def marked(side: int, otherwise: Mark) -> Marked:
        moved, words = spare[0] & spare[1], []
        for i, (word, key) in enumerate(zip(sides[side], keys[side], strict=True)):
            mark: Mark = "kept" if i in in_order[side] else "moved" if moved[key] > 0 else otherwise
            moved[key] -= mark == "moved"
            words.append((word, mark))
        return words

    return marked(0, "lost"), marked(1, "invented")


def probably_lost(better: str, weights: np.ndarray, worse: str) -> list[bool]:
    """For each source word, an estimate of whether the `worse` translation has lost it.

    weights: [words of `better`, source words], its attention. A source word counts as lost if the worse translation
    lacks most of what the better one wrote while looking at it. Endings and small words vary, so they do not count.
    """

    def stem(word: str) -> str:
        return max(regex.findall(r"\w+", word.casefold()) or [""], key=len)[:_STEM]

    left, stems, lacks = Counter(map(stem, words_of(worse))), list(map(stem, words_of(better))), []
    for each in stems:
        lacks.append(left[each] <= 0)
        left[each] -= 1
    counts = np.array([len(each) > 2 or not each.isascii() or each.isdigit() for each in stems])[:, None] * weights
    # A word that hardly anything looked at is taken to be kept.
    return (lacks @ counts > _LOST_SHARE * (counts.sum(0) + _DOUBT)).tolist()
