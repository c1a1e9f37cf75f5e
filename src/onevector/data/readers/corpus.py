"""What every source of data hands to `prepare`."""

from collections.abc import Callable, Iterator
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


class Stream(NamedTuple):
    origin: str  # where the pairs come from, for people to read
    pairs: Iterator[Pair]


class Corpus(NamedTuple):
    identity: Any  # JSON that changes whenever the content does
    # Gives "train", and perhaps "validation" and "test". Not called when the prepared data is cached.
    read: Callable[[], dict[str, Stream]]
