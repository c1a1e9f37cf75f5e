"""CSV and TSV as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig
from onevector.data.languages import code_of
from onevector.data.readers.columns import find_columns, missing_columns
from onevector.errors import OnevectorError
from onevector.runtime.progress import log
from onevector.storage.text import MAX_ROW, Pair, read_lines

_SAMPLE_LINES = 200
_HEADER_ROWS = 10  # how far down a header may stand, below titles
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_NOT_A_SENTENCE = re.compile(r"[\d\s.,:/+-]*|CC[- ]BY.*")  # ids, scores, and Tatoeba's attribution

Row = tuple[int, list[str]]  # line number, cells


def read_delimited(path: Path, data: DataConfig, tabs: bool) -> Iterator[Pair]:
    lines = read_lines(path, MAX_ROW, keep_long=True)
    sample = list(islice(lines, _SAMPLE_LINES))
    delimiter = "\t" if tabs and any("\t" in line for line in sample) else _delimiter(path, sample)
    quoted = delimiter != "\t" or _quotes_are_syntax(sample)
    rows = _rows(path, chain(sample, lines), delimiter, quoted)
    head = list(islice(rows, _SAMPLE_LINES))
    start, width, (source, target) = _layout(path, head, data)
    for number, cells in chain(head[start:], rows):
        if len(cells[0]) > MAX_ROW:
            yield cells[0], cells[0]  # for the caller to drop as over-long
        elif len(cells) <= max(source, target) or _filled(cells[width:]):
            raise OnevectorError(
                f"{path}, line {number}: {len(cells)} columns where other rows have {width}. "
                f"Fix the row: keep one pair a row, and quote or remove a stray {delimiter!r}."
            )
        else:
            yield cells[source], cells[target]


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _rows(path: Path, lines: Iterable[str], delimiter: str, quoted: bool) -> Iterator[Row]:
    """The rows that are not empty. An over-long line comes back whole, as a row of one cell."""
    csv.field_size_limit(2 * MAX_ROW)
    too_long = "x" * (MAX_ROW + 1)
    # The csv module would end a row at a lone CR.
    safe = (too_long if len(line) > MAX_ROW else line.replace("\r", " ") + "\n" for line in lines)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(safe, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if _filled(cells):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise OnevectorError(
            f"{path}, line {number}: a quotation mark opens a cell and does not close it ({error}). "
            'Quote the whole cell and double the marks inside it ("").'
        ) from error


def _delimiter(path: Path, sample: list[str]) -> str:
    """The delimiter that splits the most lines into the same number of cells."""
    csv.field_size_limit(2 * MAX_ROW)
    sample = [line[:MAX_ROW].replace("\r", " ") for line in sample]
    agreeing = {}
    for delimiter in ",;\t|":
        widths = Counter(len(cells) for cells in csv.reader(sample, delimiter=delimiter) if len(cells) > 1)
        agreeing[delimiter] = max(widths.values(), default=0)
    best, second = sorted(agreeing, key=lambda delimiter: -agreeing[delimiter])[:2]
    if agreeing[best] and agreeing[best] == agreeing[second]:
        raise OnevectorError(
            f"{path}, line 1: both {best!r} and {second!r} could separate the columns. Add a header row."
        )
    return best


def _quotes_are_syntax(sample: list[str]) -> bool:
    """Quotes in TSV are plain text, unless a spreadsheet has evidently wrapped cells in them."""
    cells = [cell for line in sample if "\t" in line for cell in line.split("\t") if cell.strip()]
    with_quotes = [cell for cell in cells if '"' in cell]
    if not with_quotes or not all(_QUOTED.fullmatch(cell) for cell in with_quotes):
        return False
    sentences = [cell for cell in cells if not _NOT_A_SENTENCE.fullmatch(cell)]
    return (
        len(with_quotes) >= len(sentences)
        or any('""' in cell[1:-1] for cell in with_quotes)
        or with_quotes == [cell for cell in cells if "," in cell]
    )


def _layout(path: Path, head: list[Row], data: DataConfig) -> tuple[int, int, tuple[int, int]]:
    """The index of the first row of data, the table's width, and the source and target columns."""
    table = [(index, number, cells) for index, (number, cells) in enumerate(head) if _filled(cells) > 1]
    if not table:
        raise OnevectorError(
            f"{path}, line 1: no row has two columns. Put a sentence and its translation on each row, or "
            f"use two files named like train.{data.source_lang} and train.{data.target_lang}."
        )
    width = Counter(len(cells) for _, _, cells in table).most_common(1)[0][0]
    numbered = data.columns and all(isinstance(column, int) for column in data.columns)
    for index, number, cells in table[:_HEADER_ROWS]:
        place = f"{path}, line {number}"
        if not numbered and (columns := find_columns(cells, data, place)):
            return index + 1, max(width, len(cells)), columns

    start, number, cells = table[0]
    place = f"{path}, line {number}"
    is_header = sum(bool(code_of(cell) or re.fullmatch("[a-z]{2}", cell)) for cell in cells) > 1
    if numbered and (columns := find_columns(cells, data, place)):
        is_header = is_header or bool(find_columns(cells, data.model_copy(update={"columns": None}), place))
        return start + is_header, width, columns
    if data.columns or is_header:
        raise missing_columns(cells, data, place)
    sentences = [
        column
        for column in range(width)
        if not all(_NOT_A_SENTENCE.fullmatch(row[column]) for _, _, row in table if len(row) == width)
    ]
    backwards = re.search(rf"(?<![a-z]){data.target_lang}[-_]{data.source_lang}(?![a-z])", path.name.lower())
    if len(sentences) != 2 or backwards:
        raise OnevectorError(
            f"{place}: no header says which columns hold '{data.source_lang}' and '{data.target_lang}'. "
            "Add one, or give their numbers, as in data.columns=[1,2]."
        )
    source, target = sentences
    log.info(
        f"{path} has no header, so column {source + 1} is read as '{data.source_lang}' and column {target + 1} as "
        f"'{data.target_lang}'. If that is wrong, set data.columns."
    )
    return start, width, (source, target)
