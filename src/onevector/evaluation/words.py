"""Which words of a sentence another sentence has kept, moved, lost or invented."""

from collections import Counter
from itertools import product
from typing import Literal

import numpy as np
import regex

from onevector.data.scripts import default_unit
from onevector.storage.text import tidy

Mark = Literal["kept", "altered", "moved", "lost", "invented", "skipped"]
Marked = list[tuple[str, Mark]]  # each word, with any space after it

# For `probably_lost`. They were chosen on other sentences than docs/method.md measures them on.
_STEM = 4  # letters
_LOST_SHARE = 0.6  # of the attention that a word got
_SKIPPED = 0.15  # of one output word's attention: a word that gets less in all was hardly looked at
_DOUBT = 0.05  # added to that attention, so that a word which hardly anything looked at is taken to be kept


def words_of(text: str) -> list[str]:
    """Each with the space after it. In a script without spaces, each character."""
    return regex.findall(r"\S+\s*" if default_unit([text]) == "words" else r"\S\s*", text)


def _common_subsequence(first: list[str], second: list[str]) -> tuple[set[int], set[int]]:
    """The places, on each side, of the longest run of words that both have in the same order."""
    longest = [[0] * (len(second) + 1) for _ in range(len(first) + 1)]  # from these two places on
    for i, j in product(reversed(range(len(first))), reversed(range(len(second)))):
        longest[i][j] = max(longest[i + 1][j], longest[i][j + 1], longest[i + 1][j + 1] + (first[i] == second[j]))
    in_first, in_second = set(), set()
    i = j = 0
    while longest[i][j]:
        if first[i] == second[j]:
            in_first.add(i)
            in_second.add(j)
            i, j = i + 1, j + 1
        elif longest[i + 1][j] == longest[i][j]:
            i += 1
        else:
            j += 1
    return in_first, in_second


def _key(word: str) -> str:
    """Case, and punctuation beside a word, do not count."""
    return regex.sub(r"^\W+|\W+$", "", tidy(word)).casefold() or word.strip()


def compare(wanted: str, written: str) -> tuple[Marked, Marked]:
    """The words of each."""
    wanted_words, written_words = words_of(wanted), words_of(written)
    wanted_in_order, written_in_order = _common_subsequence([*map(_key, wanted_words)], [*map(_key, written_words)])
    moved = _out_of_order(wanted_words, wanted_in_order) & _out_of_order(written_words, written_in_order)
    return (
        _marked(wanted_words, wanted_in_order, moved.copy(), "lost"),
        _marked(written_words, written_in_order, moved.copy(), "invented"),
    )


def with_altered(wanted: Marked, written: Marked) -> Marked:
    """The written words, with those marked that were kept but for their capitals or punctuation."""
    originals = (word for word, mark in wanted if mark == "kept")
    return [
        (word, "altered" if mark == "kept" and word.strip() != next(originals).strip() else mark)
        for word, mark in written
    ]


def _out_of_order(words: list[str], in_order: set[int]) -> Counter[str]:
    return Counter(_key(word) for place, word in enumerate(words) if place not in in_order)


def _marked(words: list[str], in_order: set[int], moved: Counter[str], otherwise: Mark) -> Marked:
    marked: Marked = []
    for place, word in enumerate(words):
        if place in in_order:
            marked.append((word, "kept"))
        elif moved[_key(word)] > 0:
            moved[_key(word)] -= 1
            marked.append((word, "moved"))
        else:
            marked.append((word, otherwise))
    return marked


def _stem(word: str) -> str:
    """Of its longest part, so that l'été is like été."""
    return max(regex.findall(r"\w+", word.casefold()) or [""], key=len)[:_STEM]


def probably_lost(better: str, weights: np.ndarray, worse: str) -> list[bool]:
    """For each source word, an estimate of whether the `worse` translation has lost it.

    weights: [words of `better`, source words], its attention. A source word counts as lost if the worse translation
    lacks most of what the better one wrote while looking at it. Endings and small words vary, so they do not count.
    """
    stems = [_stem(word) for word in words_of(better)]
    available = Counter(map(_stem, words_of(worse)))
    is_lacking = []
    for stem in stems:
        is_lacking.append(available[stem] <= 0)
        available[stem] -= 1
    counts = np.array([len(stem) > 2 or not stem.isascii() or stem.isdigit() for stem in stems])
    attention = counts[:, None] * weights
    return (is_lacking @ attention > _LOST_SHARE * (attention.sum(0) + _DOUBT)).tolist()


def probably_skipped(source: list[str], weights: np.ndarray, translations: list[str]) -> list[bool]:
    """For each source word, an estimate of whether all the translations lack it. `weights` are one's attention.

    That is so for a number that none has, and for a longer word that none has and that attention passed over.
    """
    written = {_stem(word) for translation in translations for word in words_of(translation)}
    digits = [regex.sub(r"\D", "", translation) for translation in translations]

    def is_skipped(word: str, attention: float) -> bool:
        if number := regex.sub(r"\D", "", word):
            return not any(number in own for own in digits)
        return len(_key(word)) > _STEM and _stem(word) not in written and attention < _SKIPPED

    return list(map(is_skipped, source, weights.sum(0).tolist()))
