"""Line-aligned text: one sentence on each line."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_SENTENCE, read_lines

SEG_ADVICE = r"Save its segments, one on each line: sed -n 's|.*<seg[^>]*>\(.*\)</seg>.*|\1|p' FILE > plain.txt"
# The lines between sentences in IWSLT's and Europarl's own releases.
_MARKUP = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|chapter|p(?=>\s*$))\b.*>\s*", re.I
)


def read_sentences(path: Path, limit: int = MAX_SENTENCE, keep_long: bool = False) -> Iterator[str]:
    for number, line in enumerate(read_lines(path, limit, keep_long), 1):
        if line.lstrip()[:8].lower() == "<seg id=":
            advice = SEG_ADVICE.replace("FILE", path.name)
            raise OnevectorError(f"{path}, line {number}: this is SGML or XML, and not plain text. {advice}")
        yield line


class _Tally:
    """Of one file's lines."""

    def __init__(self) -> None:
        self.lines = 0
        self.last_filled = 0

    def is_filled(self, line: str | None) -> bool:
        """Count the next line. It is None past the file's end."""
        if line is None:
            return False
        self.lines += 1
        if line.strip():
            self.last_filled = self.lines
        return self.last_filled == self.lines


def read_aligned(source: Path, target: Path, notes: Notes) -> Iterator[Row]:
    """Pairs from two files. Blank lines at their ends do not count, and over-long ones are the caller's to drop."""
    sources, targets = _Tally(), _Tally()
    blank_rows = 0  # held back until it is known that more text follows
    lines = zip_longest(read_sentences(source, keep_long=True), read_sentences(target, keep_long=True))
    for number, (source_line, target_line) in enumerate(lines, 1):
        has_text = [sources.is_filled(source_line), targets.is_filled(target_line)]
        if not any(has_text):
            blank_rows += 1
        elif source_line is not None and target_line is not None:
            yield from (Row(blank, ("", "")) for blank in range(number - blank_rows, number))
            blank_rows = 0
            if _MARKUP.fullmatch(source_line) and _MARKUP.fullmatch(target_line):
                notes.dropped["a line of markup, such as <doc> or <url>"] += 1
            else:
                yield Row(number, (source_line, target_line))
    if sources.lines != targets.lines and sources.last_filled != targets.last_filled:
        raise unequal_lines(source, sources.last_filled, target, targets.last_filled)


def unequal_lines(first: object, first_count: int, second: object, second_count: int) -> OnevectorError:
    return OnevectorError(
        f"{first} has {first_count} lines but {second} has {second_count}, so line "
        f"{min(first_count, second_count) + 1} has no partner. Make them match line for line."
    )
