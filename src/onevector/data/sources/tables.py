"""The pairs in a table of any format: where its rows begin, and whether there is a header."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.checks import SAMPLE, checked, is_code
from onevector.data.languages import names_language
from onevector.data.sources import columns
from onevector.data.sources.corpus import Notes, Numbered, Row
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_ROW, Pair, cell_problem

_HEADER_ROWS = 10  # how far down a header may stand, below titles


def read_table(
    path: Path, unit: str, rows: Iterator[Numbered], data: DataConfig, notes: Notes, has_names: bool = False
) -> Iterator[Pair]:
    """With `has_names`, the first row is known to be a header."""
    head = list(islice(rows, SAMPLE))
    table = [(number, cells) for number, cells in head if sum(map(bool, cells)) >= len(data.languages)]
    if not table:
        raise OnevectorError(
            f"{path}, {unit} 1: no row has two columns. Put a sentence and its translation on each row, or name two "
            "line-aligned files in data.files."
        )
    width = Counter(len(cells) for _, cells in table).most_common(1)[0][0]
    first, way, has_header = _layout(path, unit, table, width, data, has_names)
    start, header = head.index(first), first[1] if has_header else None
    note = columns.described(way, header, data) + f"; lines 1 to {first[0] - 1} are not pairs" * bool(start)
    note = note if has_names else f"{path.name}{'' if header else ' has no header'}: {note}"
    notes.columns += [] if note in notes.columns else [note]

    def pairs() -> Iterator[Row]:
        for number, cells in chain(head[start + has_header :], rows):
            if len(cells[0]) > MAX_ROW:
                yield number, (cells[0], cells[0])  # for the caller to drop as over-long
            elif cells == header:  # where two files were joined
                notes.dropped["a repeated header"] += 1
            elif len(cells) <= max(way) or any(map(str.strip, cells[max(width, len(first[1])) :])):
                raise OnevectorError(
                    f"{path}, line {number}: {len(cells)} columns where other rows have {width}. "
                    "Fix the row: keep one pair a row, and quote or remove a stray delimiter."
                )
            elif bad := [f"'{first[1][i]}' {problem}" for i in way if (problem := cell_problem(cells[i]))]:
                raise OnevectorError(f"{path}, {unit} {number}: {bad[0]}")
            else:
                yield number, (cells[way[0]], cells[way[-1]])

    return checked(pairs(), [f"{path}, {unit}"] * 2, data, notes, f"Set {columns.setting(way[::-1], header)}.")


def _layout(
    path: Path, unit: str, table: list[Numbered], width: int, data: DataConfig, has_names: bool
) -> tuple[Numbered, columns.Way, bool]:
    """The header or else the first pair's row, the way to read the table, and whether it has a header."""
    full = [row for row in table if len(row[1]) == width]
    first, below = full[0], [cells for _, cells in full[1:]]
    by_names = data if isinstance((data.columns or [""])[0], str) else data.model_copy(update={"columns": None})
    for row in table[: _HEADER_ROWS if by_names is data and not has_names else 1]:
        way = columns.by_name(row[1], below, by_names)
        if not way or (below[1:] and all(row[1][way[0]] in cells for cells in below)):  # its languages on every row
            continue
        above = dict(full).get(row[0] - 1)
        if above and not data.columns and not any(is_code(above[i]) for i in way):
            raise OnevectorError(
                f"{path}, line {row[0]}: this may be a header, but the row above it looks like a pair. If every "
                f"row is a pair, set {columns.setting(way, None)}. If not, set {columns.setting(way, row[1])}."
            )
        return row, columns.by_name(row[1], below, data) or way, True

    place, is_header = f"{path}, {unit} {first[0]}", has_names or columns.is_header(first[1], below)
    if by_names is not data and (way := columns.by_name(first[1], below, data)):
        return first, way, bool(is_header)
    if is_header is not False or data.columns:
        raise columns.ask(place, first[1], below, data, may_be_pair=is_header is None)
    rows = [first[1], *below]
    way, is_clear = columns.by_content(rows, data)
    if not (way and is_clear):
        raise columns.ask(place, None, rows, data)
    if (
        way[0] < way[-1]
        and _name_says_reversed(path, data)
        and columns.score(way, rows, data) <= columns.score(way[::-1], rows, data)
    ):
        raise columns.ask(place, None, rows, data, way=way[::-1])
    return first, way, False


def _name_says_reversed(path: Path, data: DataConfig) -> bool:
    """As `fr-en.tsv` does for English to French. It counts only where the text itself cannot tell."""
    words = re.findall("[a-z]+", f"{path.parent.name}/{path.name.partition('.txt')[0]}".lower())
    sides = [side for word in words for side, language in enumerate(data.languages) if names_language(word, language)]
    return sides[-2:] == [1, 0] or (sides == [0] and names_language(data.output_lang, "en"))
