"""What every source of data hands to `prepare`."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onevector.storage.text import Pair

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "test": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
}
SCRIPT_ADVICE = "is only a loading script, which onevector does not run. Use a Parquet or text copy of the data set."


class Row(NamedTuple):
    number: int  # its line, or its row in a file that has no lines
    pair: Pair


class TableRow(NamedTuple):
    number: int
    cells: list[str]


@dataclass
class Notes:
    """What a reader found out. It is complete once the pairs have been read."""

    columns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)  # by reason
    # Where the content says that rows are not pairs. Training goes on without them, but a test set is never filtered.
    suspects: list[str] = field(default_factory=list)


class Stream(NamedTuple):
    origin: str  # where the pairs come from, for people to read
    pairs: Iterator[Pair]
    notes: Notes


@dataclass
class Corpus:
    identity: Any  # JSON that changes whenever the content does
    read: Callable[[], dict[str, Stream]]  # by split. It is not called when the prepared data is cached.
    reading: dict[str, Any] = field(default_factory=dict)  # `files` by split, `not_read`, `warnings`, `revision`
