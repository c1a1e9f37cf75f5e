"""Lines of text, read the same however the file was saved. Every text input comes through here."""

import codecs
import io
import unicodedata
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import webencodings
from xopen import xopen

from onevector.errors import OnevectorError

MAX_SENTENCE = 10_000  # characters
MAX_ROW = 1_000_000  # characters in a line of a table, which may hold many other columns
COMPRESSED = (".gz", ".xz")
_CHUNK = 2**18  # bytes

Pair = tuple[str, str]

# A bad byte becomes NUL, which is no text either, so that its line can be named.
codecs.register_error("onevector", lambda error: ("\0", error.end))


def line_batches(
    stream: Any, name: str, limit: int, keep_long: bool = False, any_ending: bool = False, compose: bool = True
) -> Iterator[list[str]]:
    """The lines of a binary stream, in lists of those that have arrived: without endings, accents composed.

    Only LF ends a line, unless `any_ending` lets a bare CR do so.
    One past `limit` is refused or, with `keep_long`, cut short for the caller to drop.
    """
    decoder, rest, done, chunk = webencodings.IncrementalDecoder("utf-8", "onevector"), "", 0, True
    endings = io.IncrementalNewlineDecoder(None, translate=any_ending)
    most = 4 * limit  # room for decomposed accents, since the limit applies to composed text
    while chunk:
        chunk = stream.read1(_CHUNK)
        text = endings.decode(decoder.decode(chunk, final=not chunk), final=not chunk)
        *lines, rest = (rest + text).split("\n")
        if not done and not lines and rest.count("\r") > 1 and (not chunk or len(rest) > most):
            raise OnevectorError(f"{name}, line 1: lines end in a bare CR. Save it with LF or CRLF endings.")
        if rest and (not chunk or (len(rest) > most and not keep_long)):
            lines.append(rest)
        rest = rest[: most + 1]
        lines = [line.lstrip("\ufeff").rstrip("\r") for line in lines]
        lines = [unicodedata.normalize("NFC", line) for line in lines] if compose else lines
        for number, line in enumerate(lines, done + 1):
            if "\0" in line:
                raise OnevectorError(
                    f"{name}, line {number}: not UTF-8 text (another encoding, or a binary file). Save it as UTF-8."
                )
            if len(line) > limit and not keep_long:
                raise OnevectorError(
                    f"{name}, line {number}: longer than the limit of {limit:,} characters. Split it into shorter "
                    "lines."
                )
        done += len(lines)
        if lines:
            yield lines


def read_lines(
    path: Path, limit: int = MAX_SENTENCE, keep_long: bool = False, any_ending: bool = False, compose: bool = True
) -> Iterator[str]:
    """The lines of a plain or compressed file."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise OnevectorError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    try:
        # Without its name, so that the content decides: browsers unpack downloads and keep the extension.
        with file, open(file.fileno(), "rb", closefd=False) as nameless, xopen(nameless, "rb", threads=0) as stream:
            yield from chain.from_iterable(line_batches(stream, str(path), limit, keep_long, any_ending, compose))
    except OnevectorError:
        raise
    except Exception as error:  # each of xopen's decompressors has errors of its own
        raise OnevectorError(f"{path} is a broken archive ({error}). Download or copy it again.") from error


def tidy(sentence: str) -> str:
    """One spelling of a sentence for the models: composed accents and single spaces."""
    return " ".join(unicodedata.normalize("NFC", sentence).split())
