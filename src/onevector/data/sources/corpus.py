"""What every source of data hands to `prepare`."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onevector.storage.text import Pair

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "dev": "validation",
    "test": "test",
}
SCRIPT_ADVICE = (
    "is only a loading script, which onevector does not run. Use a Parquet copy of the data set, "
    "or save it as line-aligned text and set data.path to that folder."
)
SEG_ADVICE = (
    "Save the text of its <seg> elements, one on each line: "
    r"sed -n 's|.*<seg[^>]*>\(.*\)</seg>.*|\1|p' FILE > plain.txt"
)

Row = tuple[int, Pair]  # with its line or row number


@dataclass
class Notes:
    """What a reader found out. It is complete once the pairs have been read."""

    columns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    # Remedies, should the file that is being read prove to hold the wrong text:
    to_swap: str = ""
    to_choose: str = ""


class Stream(NamedTuple):
    origin: str  # where the pairs come from, for people to read
    pairs: Iterator[Pair]
    notes: Notes


@dataclass
class Corpus:
    identity: Any  # JSON that changes whenever the content does
    # Gives "train", and perhaps "validation" and "test". Not called when the prepared data is cached.
    read: Callable[[], dict[str, Stream]]
    files: dict[str, list[str]] = field(default_factory=dict)  # by split
    not_read: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
