"""Checks on what was read, from any source: is it sentences, in the declared languages, that belong together?"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from unicodedata import normalize

import numpy as np

from onevector.config.schema import DataConfig
from onevector.data import languages
from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError
from onevector.storage.text import Pair

SAMPLE = 300  # rows from the start of each file
_BLOCK = 500
_FEWEST = 30  # pairs that a correlation needs
_LOWEST_CORRELATION = 0.3  # real translations are above 0.7, unrelated sentences near 0
_TO_KEEP = "If the text is as you want it, set data.check=false."

Lines = Sequence[tuple[int, str]]  # with their numbers


def checked(rows: Iterator[Row], places: Sequence[str], data: DataConfig, notes: Notes) -> Iterator[Pair]:
    """The rows' pairs, once a sample has passed. Each side's place reads like `train.en, line`."""
    sample = list(islice(rows, min(SAMPLE, data.max_pairs or SAMPLE)))
    sides = [[(number, pair[side][:1000]) for number, pair in sample if pair[side].strip()] for side in (0, 1)]
    declared = [data.source_lang] if data.task == "echo" else [data.source_lang, data.target_lang]
    if data.check and all(sides):
        if declared[1:] and languages.direction([[text for _, text in side] for side in sides], declared) < 0:
            source, target = map(languages.display_name, declared)
            raise OnevectorError(
                f"{_quoted(places[0], sides[0][0])} is read as {source} but is {target}, and "
                f"{_quoted(places[1], sides[1][0])} is read as {target} but is {source}. {notes.to_swap} {_TO_KEEP}"
            )
        for place, lines, language in zip(places, sides, declared, strict=False):
            if problem := _plainly_not_sentences(place, lines):
                raise OnevectorError(f"{problem} {notes.to_choose} {_TO_KEEP}")
            if doubt := doubt_about(place, lines, language):
                notes.warnings.append(f"{doubt} {notes.to_choose} {_TO_KEEP}")
    yield from ((normalize("NFC", pair[0]), normalize("NFC", pair[1])) for _, pair in chain(sample, rows))


def _quoted(place: str, line: tuple[int, str]) -> str:
    return f"{place} {line[0]} ({line[1].strip()[:60]!r})"


def _plainly_not_sentences(place: str, lines: Lines) -> str | None:
    texts = [text.strip() for _, text in lines]
    if len(texts) < 3:
        return None
    if len(set(texts)) == 1 and languages.is_language(texts[0]):
        return f"{_quoted(place, lines[0])} is a language's name or code, and so is every line that follows."
    if all(text.isdecimal() for text in texts[1:]) and all(int(a) + 1 == int(b) for a, b in pairwise(texts[1:])):
        return f"{_quoted(place, lines[1])} is a row number, and not a sentence."
    return None


def doubt_about(place: str, lines: Lines, language: str | None) -> str | None:
    """What else the text may be than sentences in that language."""
    if tags := [line for line in lines if re.fullmatch(r"\s*<[^<>]+>\s*", line[1])]:
        return f"{_quoted(place, tags[0])} is only a tag, and is read as a sentence."
    (_, first), *rest = lines
    if languages.is_language(first.strip()) and 2 * sum(" " in text.strip() for _, text in rest) > len(rest) > 2:
        return f"{_quoted(place, lines[0])} may be a header, and is read as a sentence."
    if language is not None and not languages.is_language(language):
        return None  # an invented language may look like anything
    if len(rest) > 1 and 2 * len(odd := [line for line in lines if _is_a_code(line[1])]) > len(lines):
        return f"{_quoted(place, odd[0])} looks like a number or a code, as most lines there do."
    if language and (found := languages.other_language([text for _, text in lines], language)):
        return (
            f"{_quoted(place, lines[0])} is read as {languages.display_name(language)}, but the text there looks "
            f"like {found}. Set data.source_lang and data.target_lang to the languages that it has."
        )
    return None


def _is_a_code(text: str) -> bool:
    return bool(re.fullmatch(r"[\W\d_]*|[!-~]*(\d|://)[!-~]*", text.strip()))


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
