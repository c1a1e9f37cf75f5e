"""The rows of CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from onevector.data.checks import SAMPLE, is_code
from onevector.data.sources.columns import is_header
from onevector.data.sources.corpus import Notes, Numbered
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_ROW, read_lines

_NO_DELIMITER = "\0"  # which no text holds


def _lines(path: Path, is_csv: bool) -> Iterator[str]:
    """An over-long line comes back as one long cell. TSV has no quoting, so there a lone CR is part of the text."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW))
    for line in read_lines(path, MAX_ROW, keep_long=True, any_ending=is_csv):
        yield "x" * (MAX_ROW + 1) if len(line) > MAX_ROW else line.replace("\r", " ")


def _delimiter(path: Path, is_csv: bool, may_be_none: bool) -> str:
    """The one that splits the most lines into the same number of cells."""
    sample, agreeing = list(filter(str.strip, islice(_lines(path, is_csv), SAMPLE))), {}
    for delimiter in ",;\t|":
        rows = [next(csv.reader([line], delimiter=delimiter)) for line in sample]
        # In prose, a space follows a comma or semicolon. A first row of names shows that they are delimiters even so.
        is_named = rows and len(rows[0]) > 1 and is_header(rows[0], rows[1:]) is not False
        if may_be_none and delimiter in ",;" and not is_named:
            rows = [row for row in rows if not all(re.match(r"\s|\d{3}\b|\d+\s|$", cell) for cell in row[1:])]
        agreeing[delimiter] = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    best, second = sorted(agreeing, key=lambda delimiter: -agreeing[delimiter])[:2]
    if not is_csv and agreeing["\t"] > may_be_none * len(sample) / 2:
        return "\t"
    if may_be_none and agreeing[best] <= len(sample) / 2:
        return _NO_DELIMITER
    if agreeing[best] and agreeing[best] == agreeing[second]:
        raise OnevectorError(f"{path}, line 1: both {best!r} and {second!r} could separate the columns. Add a header.")
    return best


def delimited_rows(path: Path, is_csv: bool, may_be_one_column: bool, notes: Notes) -> Iterator[Numbered]:
    """The rows that are not empty."""
    delimiter = _delimiter(path, is_csv, may_be_one_column)
    is_quoted = delimiter in ",;|" or _quotes_are_syntax(_lines(path, is_csv), delimiter, is_csv)
    lines, number, joins = (line + "\n" for line in _lines(path, is_csv)), 1, 0
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            holds_rows = any("\n" in cell and re.search(rf"[{delimiter}]\S", cell) for cell in cells)
            if holds_rows and (joins := joins + 1) <= 3:
                notes.warnings.append(
                    f"{path}, line {number}: a quotation mark joins lines {number} to {reader.line_num} into one row. "
                    'If it is a stray one, quote its whole cell and double the mark ("").'
                )
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise OnevectorError(
            f"{path}, line {number}: a quotation mark opens a cell and does not close it ({error}). "
            'Quote the whole cell and double the marks inside it ("").'
        ) from error


def _quotes_are_syntax(lines: Iterator[str], delimiter: str, is_csv: bool) -> bool:
    """Between tabs they are plain text, unless the whole file shows that a spreadsheet has wrapped cells in them."""
    quoted, sentences, doubled, follows_commas = 0, 0, False, True
    for cell in (cell for line in lines if delimiter in line + _NO_DELIMITER for cell in line.split(delimiter)):
        if '"' in cell and not re.fullmatch(r'"(?:[^"]|"")*"', cell):
            return False
        quoted, sentences = quoted + ('"' in cell), sentences + (not is_code(cell))
        doubled, follows_commas = doubled or '""' in cell[1:-1], follows_commas and ('"' in cell) == ("," in cell)
    return quoted > 0 and (quoted >= sentences or doubled or follows_commas or (is_csv and delimiter != "\t"))
