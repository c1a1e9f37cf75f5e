"""The version of each kind of stored file. A file is upgraded here as it is loaded, so nothing else knows a version."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from onevector.errors import OnevectorError
from onevector.migrations import checkpoints, configs, models, results
from onevector.storage.files import DamagedFile

Stored = dict[str, Any]
Record = TypeVar("Record", bound=BaseModel)


@dataclass(frozen=True)
class Format:
    version: int  # the one that is written
    # By the version that each leads to. It changes plain data in place. A version that only added fields needs none.
    upgrades: Mapping[int, Callable[[Stored], None]] = field(default_factory=dict)

    def check(self, found: Any, path: Path) -> None:
        """`found` is the version that the file states."""
        if not isinstance(found, int):
            raise DamagedFile(f"{path} has no format version: it is damaged, or was not written by onevector.")
        if found > self.version:
            raise OnevectorError(
                f"{path} has format {found}, and this onevector reads up to format {self.version}. Upgrade onevector."
            )

    def upgrade(self, stored: Stored, found: Any, path: Path) -> None:
        self.check(found, path)
        for version in range(found + 1, self.version + 1):
            if version in self.upgrades:
                try:
                    self.upgrades[version](stored)
                except (KeyError, TypeError, AttributeError, IndexError) as error:
                    raise DamagedFile(f"{path} is damaged: it is not as format {found} has it ({error!r}).") from error

    def read_json(self, path: Path, remedy: str = "") -> Stored:
        """In today's format. `remedy` ends the message if it cannot be read."""
        try:
            stored = json.loads(path.read_bytes())
        except OSError as error:
            raise DamagedFile(f"Cannot read {path}: {error.strerror}. {remedy}".strip()) from error
        except (ValueError, RecursionError) as error:
            raise DamagedFile(f"{path} is damaged: {error}. {remedy}".strip()) from error
        found = stored.get("format") if isinstance(stored, dict) else None
        self.upgrade(stored, found, path)
        return stored | {"format": self.version}

    def read_record(self, kind: type[Record], path: Path, remedy: str = "") -> Record:
        try:
            return kind(**self.read_json(path, remedy))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise DamagedFile(f"{path} is damaged at {place}: {problem['msg']}. {remedy}".strip()) from error


CONFIG = Format(5, {5: configs.spell_out_switches})
MODEL = Format(5, {3: models.gather_code_digests, 5: models.spell_out_data_settings})
CHECKPOINT = Format(3, {3: checkpoints.as_lightnings})
OWN_TRAINER_CHECKPOINT = Format(MODEL.version, {3: checkpoints.fuse_optimizer})  # it has the version of its model
PREPARED = Format(3, {3: models.spell_out_task})
RESULTS = Format(5, {4: results.withdraw_faults, 5: results.as_format_5})
COUNTS = Format(5, {2: results.list_tests, 4: results.mark_blank_references, 5: results.widen_fault_counts})
EXAMPLES = Format(5)
OUTPUTS = Format(1)  # a model's translations and studies
TRACKERS = Format(1)
OUTPUT_CACHE = Format(1)  # what an outside system wrote
OWNERSHIP = Format(2, {2: results.forget_work})
HUB_NOTES = Format(1)  # what the Hub said of a data set, for when it cannot be reached


def config_text(text: str) -> str:
    """A run's config.yaml as valid YAML, which not every release wrote."""
    return configs.unfolded(text)
