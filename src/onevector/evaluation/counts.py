"""counts.npz: every system's statistics for each sentence, from which all scores follow."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.data.languages import length_of
from onevector.errors import describe
from onevector.evaluation.faults import FaultCounter
from onevector.evaluation.sentence_stats import REFERENCE_LENGTH, SentenceStats
from onevector.storage import formats
from onevector.storage.files import DamagedFile, digest
from onevector.storage.text import tidy

COUNTS = "counts.npz"
_ARRAYS = ("rows", "floor", "sizes", "faults", "cut")


@dataclass
class SystemCounts:
    rows: np.ndarray  # [seeds, sentences, columns]
    seeds: list[int] = field(default_factory=list)  # empty for outputs that were not trained here
    floor: np.ndarray | None = None  # [seeds, sentences, BLEU's columns]  with another sentence's output
    sizes: np.ndarray | None = None  # [seeds, sentences, 3]               source tokens, slots, numbers readable
    faults: np.ndarray | None = None  # [seeds, sentences, columns]       as faults.py counts them
    cut: np.ndarray | None = None  # [seeds, sentences]                   True past its encoder's length limit

    def with_seeds(self, other: "SystemCounts", chosen: list[int]) -> "SystemCounts":
        """With the other's seeds at these places too."""
        pairs = {key: (getattr(self, key), getattr(other, key)) for key in _ARRAYS}
        alike = {key: (a, b) for key, (a, b) in pairs.items() if np.ndim(a) and np.shape(a)[1:] == np.shape(b)[1:]}
        arrays = {key: np.concatenate([a, b[chosen]]) for key, (a, b) in alike.items()}
        return SystemCounts(seeds=self.seeds + [other.seeds[i] for i in chosen], **arrays)


@dataclass
class Counts:
    lengths: np.ndarray  # [sentences], of the sources
    systems: dict[str, SystemCounts]
    unit: LengthUnit
    signatures: list[str]  # BLEU's and chrF's
    test_set: str | None  # a digest of its text; format 1 has none
    blank: np.ndarray  # [sentences], True where every reference is empty
    seen: np.ndarray  # [sentences], True where a model trained on the source
    other_tests: dict[str, "Counts"] = field(default_factory=dict)  # the same systems on other sentences

    @property
    def tokenize(self) -> str:
        """BLEU's tokenizer. Its signature may add the version of a word splitter."""
        return re.findall(r"\|tok:(\w+(?:-mecab)?)", self.signatures[0])[0]

    def unseen(self) -> "Counts":
        """Without the sentences that a model trained on."""
        kept, systems = ~self.seen, {}
        for name, system in self.systems.items():
            arrays = {key: a[:, kept] for key in _ARRAYS if (a := getattr(system, key)) is not None}
            systems[name] = replace(system, **arrays)
        return replace(self, lengths=self.lengths[kept], systems=systems, blank=self.blank[kept], seen=self.seen[kept])

    def labels(self, systems: Iterable[str] = ()) -> list[str]:
        """What says which test set this is, and that these systems are scored on it."""
        text = [f"text {self.test_set}"] if self.test_set else []
        return [f"lengths {digest(self.lengths.tolist())}", *text, *(f"system {name}" for name in systems)]

    def has_test_set_of(self, other: "Counts") -> bool:
        if self.test_set and other.test_set:
            return self.test_set == other.test_set
        ours, theirs = (next(iter(c.systems.values())).rows[0, :, REFERENCE_LENGTH] for c in (self, other))
        return np.array_equal(self.lengths, other.lengths) and np.array_equal(ours, theirs)

    def to_bytes(self) -> bytes:
        about: dict[str, Any] = {
            "format": formats.COUNTS.version,
            "unit": self.unit,
            "signatures": self.signatures,
            "tests": [],
        }
        arrays: dict[str, Any] = {}
        for t, (title, test) in enumerate([("", self), *self.other_tests.items()]):
            seeds = {name: system.seeds for name, system in test.systems.items()}
            about["tests"].append({"name": title, "digest": test.test_set, "seeds": seeds})
            arrays |= {f"lengths.{t}": test.lengths, f"blank.{t}": test.blank, f"seen.{t}": test.seen}
            for s, system in enumerate(test.systems.values()):
                # A column at a time, which compresses better.
                arrays |= {
                    f"{key}.{t}.{s}": np.asfortranarray(a) for key in _ARRAYS if (a := getattr(system, key)) is not None
                }
        content = io.BytesIO()
        np.savez_compressed(content, about=json.dumps(about), **arrays)
        return content.getvalue()

    @classmethod
    def load(cls, folder: Path) -> "Counts":
        try:
            with np.load(folder / COUNTS, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                arrays = dict(file) | {"about": about}
            formats.COUNTS.upgrade(arrays, about.get("format"), folder / COUNTS)
            main, *others = ((test["name"], _test(arrays, t, about)) for t, test in enumerate(about["tests"]))
            return replace(main[1], other_tests=dict(others))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFile(
                f"{folder / COUNTS} is missing or damaged ({describe(error)}). Run `evaluate` or `score` again."
            ) from error


def _test(arrays: dict[str, np.ndarray], t: int, about: dict[str, Any]) -> Counts:
    systems = {
        name: SystemCounts(arrays[f"rows.{t}.{s}"], seeds, *(arrays.get(f"{key}.{t}.{s}") for key in _ARRAYS[1:]))
        for s, (name, seeds) in enumerate(about["tests"][t]["seeds"].items())
    }
    lengths, blank, seen = (arrays[f"{key}.{t}"] for key in ("lengths", "blank", "seen"))
    return Counts(lengths, systems, about["unit"], about["signatures"], about["tests"][t]["digest"], blank, seen)


class CountsBuilder:
    """Counts systems' outputs on one test set."""

    def __init__(self, sources: Sequence[str], references: Sequence[Sequence[str]], unit: LengthUnit, tokenize: str):
        self._stats, sources = SentenceStats(references, tokenize), list(map(tidy, sources))
        self._faults = FaultCounter(sources, references)
        lengths = np.array([length_of(source, unit) for source in sources])
        self._strangers = _strangers(lengths, references[0])
        # Spacing aside, so that an exported test set is the same one.
        text = [[" ".join(line.split()) for line in lines] for lines in (sources, *references)]
        blank = np.array([not any(lines) for lines in zip(*text[1:], strict=True)])
        self.counts = Counts(lengths, {}, unit, self._stats.signatures, digest(text), blank, np.zeros_like(blank))

    def add(
        self, name: str, outputs: Sequence[Sequence[str]], capped: Sequence[Any] = (), seeds: Sequence[int] = ()
    ) -> SystemCounts:
        """`outputs` and `capped` have a list for each seed."""
        flags = capped or [None] * len(outputs)
        system = SystemCounts(
            np.stack([self._stats.count(*seed) for seed in zip(outputs, flags, strict=True)]), list(seeds)
        )
        system.faults = np.stack(list(map(self._faults.count, outputs)))
        if self._strangers:
            system.floor = np.stack([self._stats.bleu_columns([own[i] for i in self._strangers]) for own in outputs])
        self.counts.systems[name] = system
        return system


def _strangers(lengths: np.ndarray, references: Sequence[str]) -> list[int]:
    """For each sentence, another of nearly its length and with another reference. Empty if there is none."""
    shuffled = np.random.default_rng(0).permutation(len(lengths))  # neighbours in a file share their topic
    rows = list(
        {references[row]: row for row in shuffled[np.argsort(lengths[shuffled], kind="stable")].tolist()}.values()
    )
    if len(rows) < 2:
        return []
    following = {references[row]: after for row, after in zip(rows, [*rows[1:], rows[-2]], strict=True)}
    return [following[reference] for reference in references]
