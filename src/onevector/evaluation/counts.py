"""counts.npz: every system's statistics for each sentence, from which all scores follow."""

import io
import json
import re
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.errors import describe
from onevector.evaluation.sentence_stats import REFERENCE_LENGTH
from onevector.storage import formats
from onevector.storage.files import DamagedFile

COUNTS = "counts.npz"
TOKENS, SLOTS, NUMBERS = range(3)  # the columns of `sizes`
_SYSTEM_ARRAYS = ("rows", "floor", "sizes", "faults", "cut")
_SENTENCE_ARRAYS = ("lengths", "blank", "seen", "copied")


class JoinCounts(NamedTuple):
    """Of inputs that each join the same number of sentences."""

    lengths: np.ndarray  # [inputs]
    rows: np.ndarray  # [inputs, BLEU's columns]
    control: np.ndarray  # the same, for the sentences' own translations
    dropped: np.ndarray  # [inputs, sentences]  True where the output lacks the control's sentence
    judged: np.ndarray  # [inputs, sentences]   False where the control's is empty
    capped: np.ndarray  # [inputs]
    truncated: np.ndarray  # [inputs]


@dataclass
class SystemCounts:
    rows: np.ndarray  # [seeds, sentences, columns], as sentence_stats.py names them
    seeds: list[int] = field(default_factory=list)  # empty for outputs that were not trained here
    floor: np.ndarray | None = None  # [seeds, sentences, BLEU's columns]  with another sentence's output
    sizes: np.ndarray | None = None  # [seeds, sentences, 3]
    faults: np.ndarray | None = None  # [seeds, sentences, Tally's columns]
    cut: np.ndarray | None = None  # [seeds, sentences]  True past the system's length limit
    joined: dict[int, JoinCounts] = field(default_factory=dict)  # by the number of sentences

    def arrays(self) -> dict[str, np.ndarray]:
        """Those that it has, each [seeds, sentences, ...]."""
        return {name: getattr(self, name) for name in _SYSTEM_ARRAYS if getattr(self, name) is not None}

    def with_seeds(self, other: "SystemCounts", places: list[int]) -> "SystemCounts":
        """With the other's seeds at these places too. What only one of the two has is left out."""
        theirs = other.arrays()
        shared: dict[str, Any] = {
            name: np.concatenate([ours, theirs[name][places]]) for name, ours in self.arrays().items() if name in theirs
        }
        return SystemCounts(seeds=self.seeds + [other.seeds[place] for place in places], **shared)


@dataclass
class Counts:
    systems: dict[str, SystemCounts]
    unit: LengthUnit
    signatures: list[str]  # BLEU's and chrF's
    test_set: str | None  # a digest of its text, where that is known
    # Each of these is [sentences].
    lengths: np.ndarray  # of the sources
    blank: np.ndarray  # True where every reference is empty
    seen: np.ndarray  # True where a model trained on the source
    copied: np.ndarray  # True where a reference is the source itself, though the task is to translate
    other_tests: dict[str, "Counts"] = field(default_factory=dict)  # the same systems on other sentences

    @property
    def tokenize(self) -> str:
        """BLEU's tokenizer. Its signature may add the version of a word splitter."""
        return re.findall(r"\|tok:(\w+(?:-mecab)?)", self.signatures[0])[0]

    @property
    def method(self) -> str:
        """What must be alike for two sets of counts to be compared."""
        return f"{self.unit}, {self.signatures[0].partition('|version')[0]}"

    def unseen(self) -> "Counts":
        """Without the sentences that a model trained on."""
        kept = ~self.seen
        systems = {}
        for name, system in self.systems.items():
            arrays: dict[str, Any] = {key: array[:, kept] for key, array in system.arrays().items()}
            systems[name] = replace(system, **arrays)
        return replace(self, systems=systems, **{name: getattr(self, name)[kept] for name in _SENTENCE_ARRAYS})

    def has_test_set_of(self, other: "Counts") -> bool:
        if self.test_set and other.test_set:
            return self.test_set == other.test_set
        if not np.array_equal(self.lengths, other.lengths):
            return False
        if not (self.systems and other.systems):
            return True
        ours, theirs = (next(iter(each.systems.values())).rows[0, :, REFERENCE_LENGTH] for each in (self, other))
        return np.array_equal(ours, theirs)

    def to_bytes(self) -> bytes:
        """Arrays are named by the numbers of their test set and their system, and `about` has the names."""
        tests = {"": self} | self.other_tests
        arrays: dict[str, Any] = {}
        for number, test in enumerate(tests.values()):
            arrays |= test._named_arrays(number)
        about = {
            "format": formats.COUNTS.version,
            "unit": self.unit,
            "signatures": self.signatures,
            "tests": [test._description(name) for name, test in tests.items()],
        }
        content = io.BytesIO()
        np.savez_compressed(content, about=json.dumps(about), **arrays)
        return content.getvalue()

    def _description(self, name: str) -> dict[str, Any]:
        seeds = {name: system.seeds for name, system in self.systems.items()}
        joins = {name: list(system.joined) for name, system in self.systems.items() if system.joined}
        return {"name": name, "digest": self.test_set, "seeds": seeds, "joins": joins}

    def _named_arrays(self, test: int) -> dict[str, np.ndarray]:
        arrays = {f"{name}.{test}": getattr(self, name) for name in _SENTENCE_ARRAYS}
        for number, system in enumerate(self.systems.values()):
            for name, array in system.arrays().items():
                arrays[f"{name}.{test}.{number}"] = np.asfortranarray(array)  # a column at a time compresses better
            for size, join in system.joined.items():
                arrays |= {f"join.{size}.{name}.{test}.{number}": array for name, array in join._asdict().items()}
        return arrays

    @classmethod
    def load(cls, folder: Path) -> "Counts":
        try:
            with np.load(folder / COUNTS, allow_pickle=False) as file:
                stored = dict(file) | {"about": json.loads(str(file["about"]))}
            formats.COUNTS.upgrade(stored, stored["about"].get("format"), folder / COUNTS)
            names = [test["name"] for test in stored["about"]["tests"]]
            main, *others = (_stored_test(stored, number) for number in range(len(names)))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFile(
                f"{folder / COUNTS} is missing or damaged ({describe(error)}). Run `evaluate` or `score` again."
            ) from error
        return replace(main, other_tests=dict(zip(names[1:], others, strict=True)))


def _stored_test(stored: dict[str, Any], test: int) -> Counts:
    about = stored["about"]
    description = about["tests"][test]
    systems = {}
    for number, (name, seeds) in enumerate(description["seeds"].items()):
        optional = {key: stored.get(f"{key}.{test}.{number}") for key in _SYSTEM_ARRAYS if key != "rows"}
        systems[name] = SystemCounts(stored[f"rows.{test}.{number}"], seeds, **optional)  # type: ignore[arg-type]
        for size in description["joins"].get(name, []):
            arrays = (stored[f"join.{size}.{key}.{test}.{number}"] for key in JoinCounts._fields)
            systems[name].joined[size] = JoinCounts(*arrays)
    sentence_arrays = {key: stored[f"{key}.{test}"] for key in _SENTENCE_ARRAYS}
    return Counts(systems, about["unit"], about["signatures"], description["digest"], **sentence_arrays)
