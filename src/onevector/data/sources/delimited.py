"""The rows of CSV and TSV, as spreadsheets and scripts write them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from onevector.data.checks import SAMPLE, is_code
from onevector.data.sources.columns import is_header
from onevector.data.sources.corpus import Notes, TableRow
from onevector.errors import OnevectorError
from onevector.storage.text import MAX_LINE, read_lines

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"  # which no text holds
_AFTER_PROSE_COMMA = re.compile(r"\s|\d{3}\b|\d+\s|$")  # a space, or the rest of a number
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
_MOST_WARNINGS = 3


def _lines(path: Path, is_csv: bool) -> Iterator[str]:
    """An over-long line comes back as one long cell. TSV has no quoting, so there a lone CR is part of the text."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    for line in read_lines(path, MAX_LINE, keep_long=True, any_ending=is_csv):
        yield "x" * (MAX_LINE + 1) if len(line) > MAX_LINE else line.replace("\r", " ")


def _delimiter(path: Path, is_csv: bool, may_be_one_column: bool) -> str:
    """The one that splits the most lines into the same number of cells."""
    sample = list(filter(str.strip, islice(_lines(path, is_csv), SAMPLE)))
    agreeing = {delimiter: _agreeing_lines(sample, delimiter, may_be_one_column) for delimiter in _DELIMITERS}
    fewest = len(sample) / 2 if may_be_one_column else 0
    if not is_csv and agreeing["\t"] > fewest:
        return "\t"
    best, second, *_ = sorted(agreeing, key=lambda delimiter: -agreeing[delimiter])
    if may_be_one_column and agreeing[best] <= fewest:
        return _NO_DELIMITER
    if agreeing[best] and agreeing[best] == agreeing[second]:
        raise OnevectorError(f"{path}, line 1: both {best!r} and {second!r} could separate the columns. Add a header.")
    return best


def _agreeing_lines(sample: list[str], delimiter: str, may_be_one_column: bool) -> int:
    rows = [next(csv.reader([line], delimiter=delimiter)) for line in sample]
    if may_be_one_column and delimiter in ",;":
        # These may be a sentence's own punctuation. A first row of names shows that they are delimiters even so.
        has_names = rows and len(rows[0]) > 1 and is_header(rows[0], rows[1:]) is not False
        if not has_names:
            rows = [row for row in rows if not all(map(_AFTER_PROSE_COMMA.match, row[1:]))]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0)


def delimited_rows(path: Path, is_csv: bool, may_be_one_column: bool, notes: Notes) -> Iterator[TableRow]:
    """The rows that are not empty."""
    delimiter = _delimiter(path, is_csv, may_be_one_column)
    is_quoted = delimiter in ",;|" or _quotes_are_syntax(_lines(path, is_csv), delimiter, is_csv)
    reader = csv.reader(
        (line + "\n" for line in _lines(path, is_csv)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    number = 1  # of the line that the next row starts on
    warnings = 0
    try:
        for cells in reader:
            # A cell may hold a line break. One that also holds delimiters has probably swallowed whole rows.
            holds_rows = any("\n" in cell and re.search(rf"[{delimiter}]\S", cell) for cell in cells)
            if holds_rows and warnings < _MOST_WARNINGS:
                warnings += 1
                notes.warnings.append(
                    f"{path}, line {number}: a quotation mark joins lines {number} to {reader.line_num} into one row. "
                    'If it is a stray one, quote its whole cell and double the mark ("").'
                )
            if any(map(str.strip, cells)):
                yield TableRow(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise OnevectorError(
            f"{path}, line {number}: a quotation mark opens a cell and does not close it ({error}). "
            'Quote the whole cell and double the marks inside it ("").'
        ) from error


def _quotes_are_syntax(lines: Iterator[str], delimiter: str, is_csv: bool) -> bool:
    """In TSV they are plain text, unless a spreadsheet has evidently wrapped whole cells in them."""
    quoted = sentences = 0
    has_doubled_marks = False
    only_with_commas = True  # as Excel quotes a cell, even in TSV
    rows = (line for line in lines if delimiter in line or delimiter == _NO_DELIMITER)  # not titles
    for cell in (cell for row in rows for cell in row.split(delimiter)):
        has_mark = '"' in cell
        if has_mark and not _QUOTED_CELL.fullmatch(cell):
            return False
        quoted += has_mark
        sentences += not is_code(cell)
        has_doubled_marks |= '""' in cell[1:-1]
        only_with_commas &= has_mark == ("," in cell)
    is_one_column_of_csv = is_csv and delimiter != "\t"
    return quoted > 0 and (quoted >= sentences or has_doubled_marks or only_with_commas or is_one_column_of_csv)
