"""Checks on the first rows of a file, from any source: are they sentences, in the declared languages?"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import NamedTuple
from unicodedata import normalize

from onevector.config.schema import DataConfig
from onevector.data.languages import display_name, is_language
from onevector.data.recognising import fit, other_language
from onevector.data.sources.corpus import Notes, Row
from onevector.data.suspects import without_suspects
from onevector.errors import OnevectorError
from onevector.storage.text import Pair

SAMPLE = 300  # rows from the start of each file
_ROWS_FOR_A_LABEL = 15  # a side with so many rows for each of its values holds labels, since sentences seldom repeat
# What databases and spreadsheets write in place of a missing value. The second kind might also be a word.
_PLACEHOLDER = re.compile(r"__\w+__|\\N|#(N/A|[A-Z/0]+[!?])|[<\[(](null|n/?a|none|empty|missing)[>\])]", re.I)
_MAY_BE_PLACEHOLDER = {"null", "nan", "none", "nil", "n/a", "na", "undefined", "-", "--"}
_OVER_A_WORD = re.compile(r"\S\s+\S|[.!?。]|[^\0-\u2e7f]{3}")
_CODE = re.compile(r"[\W\d_]*|(?=[!-~]*$).*(\d|://).*|CC[- ]BY.*")


class Side(NamedTuple):
    """A sample of one side of a file, without its blank lines."""

    place: str  # such as `train.en, line`
    numbers: list[int]
    texts: list[str]

    @classmethod
    def of(cls, place: str, lines: Sequence[tuple[int, str]]) -> "Side":
        filled = [(number, text.strip()[:1000]) for number, text in lines if text.strip()]
        return cls(place, [number for number, _ in filled], [text for _, text in filled])

    def quoted(self, row: int = 0) -> str:
        return f"{self.place} {self.numbers[row]} ({self.texts[row][:60]!r})"


def checked(rows: Iterator[Row], places: Sequence[str], data: DataConfig, notes: Notes, to_swap: str) -> Iterator[Pair]:
    """The rows' pairs, once a sample has passed. `places` has each side's, and `to_swap` says how to exchange them."""
    rows = (Row(number, (_cleaned(source, target), _cleaned(target, source))) for number, (source, target) in rows)
    if data.check:
        sample = list(islice(rows, min(SAMPLE, data.max_pairs or SAMPLE)))
        sides = [Side.of(places[side], [(row.number, row.pair[side]) for row in sample]) for side in (0, 1)]
        if all(side.texts for side in sides):
            _check_sample(sides, data, notes, to_swap)
        rows = without_suspects(chain(sample, rows), places[0], data, notes)
    yield from (row.pair for row in rows)


def _cleaned(text: str, other_side: str) -> str:
    bare = text.strip().lower()
    is_missing = _PLACEHOLDER.fullmatch(bare) or (bare in _MAY_BE_PLACEHOLDER and _OVER_A_WORD.search(other_side))
    return "" if is_missing else normalize("NFC", text)


def _check_sample(sides: list[Side], data: DataConfig, notes: Notes, to_swap: str) -> None:
    to_keep = f"data.files and {data.key('columns')} pick the text. If it is as you want it, set data.check=false."
    if data.task != "echo" and _are_exchanged(sides, data):
        source, target = map(display_name, data.languages)
        raise OnevectorError(
            f"{sides[0].quoted()} is read as {source} but is {target}, and "
            f"{sides[1].quoted()} is read as {target} but is {source}. {to_swap} {to_keep}"
        )
    for side, other_side, language in zip(sides, sides[::-1], data.languages, strict=False):
        if problem := _other_than_sentences(side, other_side):
            raise OnevectorError(f"{problem} {to_keep}")
        if doubt := doubt_about(side, language):
            notes.warnings.append(f"{doubt} {to_keep}")


def _are_exchanged(sides: list[Side], data: DataConfig) -> bool:
    """The other way round must fit, and by two points more, so that one unclear side cannot decide."""
    source, target = (side.texts for side in sides)
    as_read = fit(source, data.source_lang) + fit(target, data.target_lang)
    if as_read > 0:
        return False
    exchanged = fit(target, data.source_lang) + fit(source, data.target_lang)
    return exchanged > 0 and exchanged >= as_read + 2


def _other_than_sentences(side: Side, other_side: Side) -> str | None:
    texts = side.texts
    if len(texts) < 3:
        return None
    distinct = set(texts)
    if len(distinct) == 1 and is_language(texts[0]):
        return f"{side.quoted()} is a language's name or code, like every line."
    below_header = texts[1:]
    if all(map(str.isdecimal, below_header)) and all(int(a) + 1 == int(b) for a, b in pairwise(below_header)):
        return f"{side.quoted(1)} is a row number, and not a sentence."
    is_repetitive = _ROWS_FOR_A_LABEL * len(distinct) <= len(texts) and all(len(text.split()) <= 3 for text in distinct)
    if is_repetitive and 2 * len(set(other_side.texts)) > len(other_side.texts):
        return f"{side.quoted()} is a label, and not a sentence: {len(texts)} rows there have {len(distinct)} values."
    return None


def doubt_about(side: Side, language: str | None) -> str | None:
    """What else the text may be than sentences in that language."""
    first, *rest = side.texts
    tags = [row for row, text in enumerate(side.texts) if re.fullmatch(r"<[^<>]+>", text)]
    if tags:
        return f"{side.quoted(tags[0])} is only a tag, and is read as a sentence."
    has_sentences_below = len(rest) > 2 and 2 * sum(" " in text for text in rest) > len(rest)
    if has_sentences_below and is_language(first):
        return f"{side.quoted()} may be a header, and is read as a sentence."
    if language is not None and not is_language(language):
        return None  # an invented language may look like anything
    codes = [row for row, text in enumerate(side.texts) if is_code(text)]
    if len(side.texts) > 2 and 2 * len(codes) > len(side.texts):
        return f"{side.quoted(codes[0])} looks like a number or a code, as most lines there do."
    if language and (found := other_language(side.texts, language)):
        return (
            f"{side.quoted()} is read as {display_name(language)}, but the text there looks like {found}. "
            "Set data.source_lang and data.target_lang to the languages that it has."
        )
    return None


def is_code(text: str) -> bool:
    """An id, number, address or Tatoeba's attribution."""
    return bool(_CODE.fullmatch(text.strip()))
