"""Lines of text, read the same however the file was saved. Every text input comes through here."""

import codecs
import io
import queue
import re
import threading
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from onevector.errors import OnevectorError

MAX_SENTENCE = 10_000  # characters in a line that one of our models reads
MAX_LINE = 1_000_000  # characters in any line: a row of a table, or a whole document to score
COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
BAD_BYTES = "\ud800"  # stands for them, so that their line can be named
NOT_UTF8 = "not UTF-8 text (another encoding, or a binary file). Save it as UTF-8."
_HAS_NUL = "holds a NUL character, which is not text. Remove it."
_MOST_AT_ONCE = 5000  # lines of a stream

Pair = tuple[str, str]

codecs.register_error("onevector", lambda error: (BAD_BYTES, error.end))


def _decoded(stream: Any, any_ending: bool = False) -> TextIO:
    """Only LF ends a line, unless `any_ending` lets a bare CR."""
    is_utf16 = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return io.TextIOWrapper(stream, "utf-16" if is_utf16 else "utf-8", "onevector", None if any_ending else "\n")


def _lines(stream: TextIO, name: str, limit: int, keep_long: bool = False) -> Iterator[str]:
    """A line past `limit` is refused, or with `keep_long` cut a little after it. Neither is ever held whole."""
    with_marks = limit + 3  # a byte-order mark and CRLF
    number = 0
    while raw := stream.readline(with_marks):
        number += 1
        line = raw.lstrip("\ufeff").rstrip("\r\n")
        problem = None
        if BAD_BYTES in line or line.count("\0") > len(line) / 4:  # half of UTF-16's bytes are NULs
            problem = NOT_UTF8
        elif "\0" in line:
            problem = f"it {_HAS_NUL}"
        elif number == 1 and not raw.endswith("\n") and raw.count("\r") > 1:
            problem = "lines end in a bare CR. Save it with LF or CRLF endings."
        elif len(line) > limit and not keep_long:
            problem = f"longer than the limit of {limit:,} characters. Split it into shorter lines."
        if problem:
            raise OnevectorError(f"{name}, line {number}: {problem}")
        while raw and not raw.endswith("\n"):  # the rest of a long one
            raw = stream.readline(with_marks)
        yield line


def read_lines(
    path: Path, limit: int = MAX_SENTENCE, keep_long: bool = False, any_ending: bool = False
) -> Iterator[str]:
    """Without their endings."""
    with open_text(path, any_ending) as stream:
        yield from _lines(stream, str(path), limit, keep_long)


@contextmanager
def open_unpacked(path: Path) -> Iterator[Any]:
    """The bytes of a plain or compressed file."""
    # Without its name, so that the content decides: browsers unpack downloads and keep the extension.
    with (
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as nameless,
        xopen(nameless, "rb", threads=0) as stream,
    ):
        yield stream


@contextmanager
def open_text(path: Path, any_ending: bool = False) -> Iterator[TextIO]:
    try:
        with open_unpacked(path) as stream:
            yield _decoded(stream, any_ending)
    except OnevectorError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise OnevectorError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except Exception as error:  # each of xopen's decompressors has errors of its own
        raise OnevectorError(f"{path} is a broken archive ({error}). Download or copy it again.") from error


def lines_as_they_come(stream: Any, name: str) -> Iterator[list[str]]:
    """In lists of those that have arrived, so that a file is read in bulk and a slow pipe is answered at once."""
    arrived: queue.Queue[str | Exception | None] = queue.Queue(_MOST_AT_ONCE)  # None is the end

    def read() -> None:
        try:
            with open(stream.fileno(), "rb", closefd=False) as own_stream:
                for line in _lines(_decoded(own_stream), name, MAX_SENTENCE):
                    arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    is_file = stream.seekable()
    while True:
        items = [arrived.get()]
        time.sleep(0.02)  # for the lines that come with it
        while isinstance(items[-1], str) and len(items) <= _MOST_AT_ONCE and (is_file or not arrived.empty()):
            items.append(arrived.get())
        yield [item for item in items if isinstance(item, str)]
        if isinstance(items[-1], Exception):
            raise items[-1]
        if items[-1] is None:
            return


def cell_problem(cell: str) -> str | None:
    """JSON and Parquet can hold what a line of text cannot."""
    if re.search("[\ud800-\udfff]", cell):
        return "is not text, or is missing. Correct it."
    return _HAS_NUL if "\0" in cell else None


def tidy(sentence: str) -> str:
    """One spelling of a sentence for the models: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", sentence).split())
