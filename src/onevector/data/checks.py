"""Checks on what was read, from any source: is it sentences, in the declared languages, that belong together?"""

import re
from collections.abc import Iterable, Iterator, Sequence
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
_TO_KEEP = "data.files and data.columns pick the text. If it is as you want it, set data.check=false."
# What databases and spreadsheets write in place of a missing value. The second kind might also be a word.
_PLACEHOLDER = re.compile(r"__\w+__|\\N|#(N/A|[A-Z/0]+[!?])|[<\[(](null|n/?a|none|empty|missing)[>\])]", re.I)
_MAY_BE_PLACEHOLDER = {"null", "nan", "none", "nil", "n/a", "na", "undefined", "-", "--"}
_OVER_A_WORD = re.compile(r"\S\s+\S|[.!?。]|[^\0-\u2e7f]{3}")

Lines = Sequence[tuple[int, str]]  # with their numbers


def checked(rows: Iterator[Row], places: Sequence[str], data: DataConfig, notes: Notes, to_swap: str) -> Iterator[Pair]:
    """The rows' pairs, once a sample has passed. Each side's place reads like `train.en, line`."""
    rows = ((number, (_cleaned(*pair), _cleaned(*pair[::-1]))) for number, pair in rows)
    sample = list(islice(rows, min(SAMPLE, data.max_pairs or SAMPLE)))
    sides = [[(number, pair[side][:1000]) for number, pair in sample if pair[side].strip()] for side in (0, 1)]
    if data.check and all(sides):
        texts = [[text for _, text in side] for side in sides]
        as_read, exchanged = (sum(map(languages.fit, each, data.languages)) for each in (texts, texts[::-1]))
        if exchanged > max(0, as_read + 1) and data.task != "echo":
            source, target = map(languages.display_name, data.languages)
            raise OnevectorError(
                f"{_quoted(places[0], sides[0][0])} is read as {source} but is {target}, and "
                f"{_quoted(places[1], sides[1][0])} is read as {target} but is {source}. {to_swap} {_TO_KEEP}"
            )
        for place, lines, language in zip(places, sides, data.languages, strict=False):
            _refuse_other_than_sentences(place, lines)
            notes.warnings += [f"{doubt} {_TO_KEEP}"] if (doubt := doubt_about(place, lines, language)) else []
    yield from (pair for _, pair in chain(sample, rows))


def _cleaned(text: str, other_side: str) -> str:
    bare = text.strip().lower()
    is_missing = _PLACEHOLDER.fullmatch(bare) or (bare in _MAY_BE_PLACEHOLDER and _OVER_A_WORD.search(other_side))
    return "" if is_missing else normalize("NFC", text)


def _quoted(place: str, line: tuple[int, str]) -> str:
    return f"{place} {line[0]} ({line[1].strip()[:60]!r})"


def _refuse_other_than_sentences(place: str, lines: Lines) -> None:
    texts = [text.strip() for _, text in lines]
    if texts[2:] and len(set(texts)) == 1 and languages.is_language(texts[0]):
        raise OnevectorError(f"{_quoted(place, lines[0])} is a language's name or code, like every line. {_TO_KEEP}")
    if texts[2:] and all(map(str.isdecimal, texts[1:])) and all(int(a) + 1 == int(b) for a, b in pairwise(texts[1:])):
        raise OnevectorError(f"{_quoted(place, lines[1])} is a row number, and not a sentence. {_TO_KEEP}")


def doubt_about(place: str, lines: Lines, language: str | None) -> str | None:
    """What else the text may be than sentences in that language."""
    if tags := [line for line in lines if re.fullmatch(r"\s*<[^<>]+>\s*", line[1])]:
        return f"{_quoted(place, tags[0])} is only a tag, and is read as a sentence."
    (_, first), *rest = lines
    if languages.is_language(first.strip()) and 2 * sum(" " in text.strip() for _, text in rest) > len(rest) > 2:
        return f"{_quoted(place, lines[0])} may be a header, and is read as a sentence."
    if language is not None and not languages.is_language(language):
        return None  # an invented language may look like anything
    if len(rest) > 1 and 2 * len(odd := [line for line in lines if is_code(line[1])]) > len(lines):
        return f"{_quoted(place, odd[0])} looks like a number or a code, as most lines there do."
    if language and (found := languages.other_language([text for _, text in lines], language)):
        return (
            f"{_quoted(place, lines[0])} is read as {languages.display_name(language)}, but the text there looks "
            f"like {found}. Set data.source_lang and data.target_lang to the languages that it has."
        )
    return None


def is_code(text: str) -> bool:
    """An id, number, address or Tatoeba's attribution."""
    return bool(re.fullmatch(r"[\W\d_]*|(?=[!-~]*$).*(\d|://).*|CC[- ]BY.*", text.strip()))


def lengths_track(pairs: Sequence[Pair]) -> bool:
    """Long sentences have long translations. Too few pairs, or pairs of nearly one length, say nothing against it."""
    logs = np.log([(len(source), len(target)) for source, target in pairs if source and target] or [(1, 1)]).T
    return logs.shape[1] < _FEWEST or logs.std(axis=1).min() <= 0.2 or np.corrcoef(logs)[0, 1] >= _LOWEST_CORRELATION


def watched(pairs: Iterable[Pair], name: str, may_be_equal: bool, warnings: list[str]) -> Iterator[Pair]:
    """The same pairs. A block of them whose lengths do not track has probably slipped, which earns a warning."""
    rest, seen, copies, has_slipped = iter(pairs), 0, 0, False
    while block := list(islice(rest, _BLOCK)):
        if not has_slipped and (has_slipped := not lengths_track(block)):
            warnings.append(
                f"{name} may be misaligned: from about pair {seen + 1:,}, the lengths of its two sides are unrelated. "
                "Look for a missing or extra line near there."
            )
        seen, copies = seen + len(block), copies + sum(source == target for source, target in block)
        yield from block
    if copies > seen / 2 and not may_be_equal:
        warnings.append(f"{name}: most pairs have the same text on both sides. Check the files.")
