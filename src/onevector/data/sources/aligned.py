"""Line-aligned text: one sentence on each line."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from onevector.data.sources.corpus import Notes, Row
from onevector.errors import OnevectorError
from onevector.storage.text import read_lines

SEG_ADVICE = r"Save its segments, one on each line: sed -n 's|.*<seg[^>]*>\(.*\)</seg>.*|\1|p' FILE > plain.txt"
# The lines between sentences in IWSLT's and Europarl's own releases.
_MARKUP = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator|chapter|p(?=>\s*$))\b.*>\s*", re.I
)


def read_sentences(path: Path, keep_long: bool = False) -> Iterator[str]:
    for number, line in enumerate(read_lines(path, keep_long=keep_long), 1):
        if line.lstrip()[:8].lower() == "<seg id=":
            advice = SEG_ADVICE.replace("FILE", path.name)
            raise OnevectorError(f"{path}, line {number}: this is SGML or XML, and not plain text. {advice}")
        yield line


def read_aligned(source: Path, target: Path, notes: Notes) -> Iterator[Row]:
    """Pairs from two files. Blank lines at their ends do not count, and over-long ones are the caller's to drop."""
    totals, last_filled, blank_run = [0, 0], [0, 0], 0
    for number, lines in enumerate(zip_longest(read_sentences(source, True), read_sentences(target, True)), 1):
        for side, line in enumerate(lines):
            totals[side] += line is not None
            if line and not line.isspace():
                last_filled[side] = number
        if number not in last_filled:
            blank_run += 1
        elif None not in lines:
            yield from [(number, ("", ""))] * blank_run
            blank_run = 0
            if all(map(_MARKUP.fullmatch, lines)):
                notes.dropped["a line of markup, such as <doc> or <url>"] += 1
            else:
                yield number, (lines[0], lines[1])
    if totals[0] != totals[1] and last_filled[0] != last_filled[1]:
        raise unequal_lines(source, last_filled[0], target, last_filled[1])


def unequal_lines(first: object, first_count: int, second: object, second_count: int) -> OnevectorError:
    return OnevectorError(
        f"{first} has {first_count} lines but {second} has {second_count}, so line "
        f"{min(first_count, second_count) + 1} has no partner. Make them match line for line."
    )
