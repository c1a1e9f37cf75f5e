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
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from xopen import xopen

from onevector.errors import OnevectorError

MAX_SENTENCE = 10_000  # characters
MAX_ROW = 1_000_000  # characters in a line of a table, which may hold many other columns
COMPRESSED = (".gz", ".xz", ".bz2", ".zst")
_BAD_BYTES = "\ud800"  # stands for them, so that their line can be named
_HAS_NUL = "holds a NUL character, which is not text. Remove it."

Pair = tuple[str, str]

codecs.register_error("onevector", lambda error: (_BAD_BYTES, error.end))


def _decoded(stream: Any, any_ending: bool = False) -> TextIO:
    """Only LF ends a line, unless `any_ending` lets a bare CR."""
    encoding = "utf-16" if stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    return io.TextIOWrapper(stream, encoding, "onevector", None if any_ending else "\n")


def _lines(stream: TextIO, name: str, limit: int, keep_long: bool = False) -> Iterator[str]:
    """One past `limit` is refused, or else kept cut short."""
    read = partial(stream.readline, limit + 3)
    for number, raw in enumerate(iter(read, ""), 1):
        line, problem = raw.lstrip("\ufeff").rstrip("\r\n"), None
        if _BAD_BYTES in line or line.count("\0") > len(line) / 4:
            problem = "not UTF-8 text (another encoding, or a binary file). Save it as UTF-8."
        elif "\0" in line:
            problem = f"it {_HAS_NUL}"
        elif number == 1 and raw[-1] != "\n" and raw.count("\r") > 1:
            problem = "lines end in a bare CR. Save it with LF or CRLF endings."
        elif len(line) > limit and not keep_long:
            problem = f"longer than the limit of {limit:,} characters. Split it into shorter lines."
        if problem:
            raise OnevectorError(f"{name}, line {number}: {problem}")
        while raw and raw[-1] != "\n":
            raw = read()
        yield line


def read_lines(
    path: Path, limit: int = MAX_SENTENCE, keep_long: bool = False, any_ending: bool = False
) -> Iterator[str]:
    """Without their endings."""
    with open_text(path, any_ending) as stream:
        yield from _lines(stream, str(path), limit, keep_long)


@contextmanager
def open_text(path: Path, any_ending: bool = False) -> Iterator[TextIO]:
    """A plain or compressed file."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise OnevectorError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        # Without its name, so that the content decides: browsers unpack downloads and keep the extension.
        with file, open(file.fileno(), "rb", closefd=False) as nameless, xopen(nameless, "rb", threads=0) as stream:
            yield _decoded(stream, any_ending)
    except OnevectorError:
        raise
    except Exception as error:  # each of xopen's decompressors has errors of its own
        raise OnevectorError(f"{path} is a broken archive ({error}). Download or copy it again.") from error


def lines_as_they_come(stream: Any, name: str) -> Iterator[list[str]]:
    """In lists of those that have arrived, so that a file is read in bulk and a slow pipe is answered at once."""
    arrived: queue.Queue[Any] = queue.Queue(5000)

    def read() -> None:
        try:
            for line in _lines(_decoded(open(stream.fileno(), "rb", closefd=False)), name, MAX_SENTENCE):  # noqa: SIM115
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        batch = [arrived.get()]
        time.sleep(0.02)  # for the lines that come with it
        while isinstance(batch[-1], str) and len(batch) <= 5000 and (stream.seekable() or not arrived.empty()):
            batch.append(arrived.get())
        yield [line for line in batch if isinstance(line, str)]
        if isinstance(batch[-1], Exception):
            raise batch[-1]
        if batch[-1] is None:
            return


def cell_problem(cell: str) -> str | None:
    """JSON and Parquet can hold what a line of text cannot."""
    if re.search("[\ud800-\udfff]", cell):
        return "is not text, or is missing. Correct it."
    return _HAS_NUL if "\0" in cell else None


def tidy(sentence: str) -> str:
    """One spelling of a sentence for the models: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", sentence).split())
