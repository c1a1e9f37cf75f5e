"""The stored form of prepared data: memory-mapped token arrays that every model shares."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.data.splits import source_key
from onevector.data.tokenizer import UNKNOWN, Tokenizer
from onevector.errors import OnevectorError
from onevector.storage import formats
from onevector.storage.files import DamagedFile, digest
from onevector.storage.text import Pair, tidy

MANIFEST = "prepared.json"
SOURCE_KEYS = "sources.keys"  # a hash of each training source, to check test sets against
ODD_SOURCES = "train.odd"  # the row and the text of each training source that its tokens do not spell
# A pair's tokens stand together from `start`, source first. `length` is the source's, in words or characters.
INDEX = np.dtype([("start", "<i8"), ("source", "<u2"), ("target", "<u2"), ("length", "<u2")])


class EncodedPair(NamedTuple):
    source: list[int]
    target: list[int]
    length: int  # the source's, in words or characters


def _token_type(tokenizer: Tokenizer) -> str:
    return "<u2" if max(len(tokenizer.source), len(tokenizer.target)) <= 2**16 else "<u4"


def write_tokens(folder: Path, split: str, chunks: Iterable[list[EncodedPair]], tokenizer: Tokenizer) -> None:
    start = 0
    with (folder / f"{split}.tokens").open("wb") as tokens, (folder / f"{split}.index").open("wb") as index:
        for chunk in chunks:
            ids: list[int] = []
            rows = []
            for source, target, length in chunk:
                rows.append((start + len(ids), len(source), len(target), length))
                ids += source + target
            tokens.write(np.array(ids, _token_type(tokenizer)).tobytes())
            index.write(np.array(rows, INDEX).tobytes())
            start += len(ids)


@dataclass
class Split:
    index: np.ndarray
    tokens: np.ndarray
    text: Callable[[np.ndarray], Any] | None = None  # gives the `SourceSentences` of rows, for an encoder that reads it

    def __len__(self) -> int:
        return len(self.index)

    def source_ids(self, row: int) -> list[int]:
        start, source_size, _, _ = self.index[row].tolist()
        return self.tokens[start : start + source_size].tolist()


class PreparedCorpus:
    def __init__(self, folder: Path):
        self.folder = folder
        self.manifest: dict[str, Any] = formats.PREPARED.read_json(folder / MANIFEST)
        try:
            self.unit: LengthUnit = self.manifest["unit"]
            self.files: dict[str, str] = self.manifest["files"]
            self.tokenizer = Tokenizer.load(folder, self.manifest["tokenizer"])
        except KeyError as error:
            raise DamagedFile(f"{folder / MANIFEST} is damaged: it lacks {error}.") from error

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return PreparedCorpus, (self.folder,)  # a worker opens it anew

    @property
    def training_digest(self) -> str:
        """Changes with anything that a model learns from, and not with the test set."""
        others = "test.json", SOURCE_KEYS, ODD_SOURCES
        return digest({name: value for name, value in self.files.items() if name not in others})

    def digest_of(self, split: str) -> str:
        """Of the validation or test split's text."""
        return self.files[f"{split}.json"]

    def split(self, name: str) -> Split:
        index = np.memmap(self.folder / f"{name}.index", INDEX, "r")
        tokens = np.memmap(self.folder / f"{name}.tokens", _token_type(self.tokenizer), "r")
        return Split(np.asarray(index), np.asarray(tokens))

    def unknown_share(self) -> float:
        """Of the first million training tokens."""
        return self.tokenizer.source.unknown_share(self.split("train").tokens[:1_000_000])

    def training_pair(self, row: int) -> Pair:
        split = self.split("train")
        start, source_size, target_size, _ = split.index[row].tolist()
        target_ids = split.tokens[start + source_size :][:target_size].tolist()
        return self.tokenizer.source.decode(split.source_ids(row)), self.tokenizer.target.decode(target_ids)

    def source_keys(self) -> np.ndarray:
        if SOURCE_KEYS in self.files:
            return np.memmap(self.folder / SOURCE_KEYS, "<u8", "r")
        split = self.split("train")
        sources = self._sources(split, {}, np.arange(len(split)))
        return np.fromiter(map(source_key, sources), "<u8")

    def source_reader(self, name: str) -> Callable[[np.ndarray], list[str]]:
        """A function from rows of the training or validation split to their sources' text."""
        split = self.split(name)
        known: dict[int, str] = {}  # by row, those that cannot be had from their tokens
        if name != "train":
            known = {row: tidy(source) for row, (source, _) in enumerate(self.sentences(name))}
        elif ODD_SOURCES in self.files:
            known = dict(map(json.loads, (self.folder / ODD_SOURCES).read_bytes().splitlines()))
        elif UNKNOWN in split.tokens:
            raise OnevectorError(
                f"{self.folder} is from an earlier release, and lacks some of the text that this encoder reads. "
                "Prepare the corpus again, with another data.cache."
            )
        return partial(self._sources, split, known)

    def _sources(self, split: Split, known: dict[int, str], rows: np.ndarray) -> list[str]:
        return [known.get(row) or self.tokenizer.source.decode(split.source_ids(row)) for row in rows.tolist()]

    def sentences(self, name: str) -> list[Pair]:
        """The raw text of the validation or test split."""
        return [(source, target) for source, target in json.loads((self.folder / f"{name}.json").read_bytes())]
