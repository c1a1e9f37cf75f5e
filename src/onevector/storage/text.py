"""Lines of text, read the same however the file was saved. Every text input comes through here."""

import codecs
import gzip
import io
import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path
from typing import IO, cast

from onevector.errors import OnevectorError

MAX_SENTENCE = 10_000  # characters
MAX_ROW = 1_000_000  # characters in a line of a table, which may hold many other columns
ARCHIVES = (".gz", ".xz")

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")

Pair = tuple[str, str]


def stream_lines(stream: IO[bytes], name: str, limit: int, keep_long: bool = False) -> Iterator[str]:
    """Lines without their endings, accents composed. Only LF ends a line.

    A line past `limit` is refused or, with `keep_long`, cut just past it for the caller to drop.
    """
    buffered = io.BufferedReader(cast(io.RawIOBase, stream))
    start = buffered.peek(4)
    encoding = next((encoding for mark, encoding in _MARKS.items() if start.startswith(mark)), "utf-8")
    # Bad bytes become surrogates rather than exceptions, so that their line can be named.
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    text = io.TextIOWrapper(buffered, encoding=encoding, errors=errors, newline="\n")
    # Room for decomposed accents, since the limit applies to composed text.
    most = 4 * limit
    for number in count(1):
        try:
            raw = rest = text.readline(most)
            while keep_long and len(rest) == most and not rest.endswith("\n"):
                rest = text.readline(most)
        except UnicodeError as error:
            raise _not_text(name, number) from error
        if not raw:
            return
        if _NOT_TEXT.search(raw):
            raise _not_text(name, number)
        if number == 1 and not raw.endswith("\n") and raw.count("\r") > 1:
            raise OnevectorError(f"{name}, line 1: lines end in a bare CR. Save it with LF or CRLF endings.")
        line = unicodedata.normalize("NFC", raw.lstrip("\ufeff").rstrip("\r\n"))
        if len(line) > limit and not keep_long:
            raise OnevectorError(
                f"{name}, line {number}: longer than the limit of {limit:,} characters. Split it into shorter lines."
            )
        yield line


def _not_text(name: str, number: int) -> OnevectorError:
    return OnevectorError(
        f"{name}, line {number}: not UTF-8 text (another encoding, or a binary file). Save it as UTF-8."
    )


def read_lines(path: Path, limit: int = MAX_SENTENCE, keep_long: bool = False) -> Iterator[str]:
    """`stream_lines` for a plain, gzip or xz file."""
    try:
        with path.open("rb") as file:
            # Trust the content over the name: browsers unpack downloads and keep the extension.
            start = file.peek(6)
            stream: IO[bytes] = file
            if start.startswith(b"\x1f\x8b"):
                stream = cast(IO[bytes], gzip.GzipFile(fileobj=file))
            elif start.startswith(b"\xfd7zXZ"):
                stream = lzma.LZMAFile(file)  # noqa: SIM115
            elif path.suffix.lower() in ARCHIVES and (len(start) < 6 or start.startswith(b"<!")):
                raise EOFError("it holds no compressed data")
            yield from stream_lines(stream, str(path), limit, keep_long)
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
        raise OnevectorError(f"{path} is a broken archive ({error}). Download or copy it again.") from error
    except OSError as error:
        raise OnevectorError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_aligned(source: Path, target: Path, keep_long: bool = False) -> Iterator[Pair]:
    """Pairs from two line-aligned files. Blank lines at their ends do not count."""
    totals, last_filled, blank_run = [0, 0], [0, 0], 0
    sides = (read_lines(path, keep_long=keep_long) for path in (source, target))
    for number, lines in enumerate(zip_longest(*sides), 1):
        for side, line in enumerate(lines):
            totals[side] += line is not None
            if line and not line.isspace():
                last_filled[side] = number
        if number not in last_filled:
            blank_run += 1
        elif None not in lines:
            yield from [("", "")] * blank_run
            blank_run = 0
            yield lines[0], lines[1]
    if totals[0] != totals[1] and last_filled[0] != last_filled[1]:
        raise _unequal_lines(source, last_filled[0], target, last_filled[1])


def read_outputs(path: Path, reference: Path, expected: int) -> list[str]:
    """A system's translations. An empty line is an empty translation, unless it is past the last one."""
    lines = [line.rstrip() for line in read_lines(path)]
    while len(lines) > expected and not lines[-1]:
        lines.pop()
    if len(lines) != expected:
        raise _unequal_lines(path, len(lines), reference, expected)
    return lines


def _unequal_lines(first: Path, first_count: int, second: Path, second_count: int) -> OnevectorError:
    return OnevectorError(
        f"{first} has {first_count} lines but {second} has {second_count}, so line "
        f"{min(first_count, second_count) + 1} has no partner. Make them match line for line."
    )


def tidy(sentence: str) -> str:
    """One spelling of a sentence for the models: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", sentence).split())
