"""What a model has computed, tied to the weights, sentences and settings that it came from. No torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onevector.config.schema import EvaluateConfig
from onevector.storage.files import DamagedFile, digest, read_json, write_json
from onevector.storage.model_folder import ModelMetadata

FORMAT = 1  # of translations and studies
# The keys under `evaluate` that each of them depends on.
_TRANSLATION_KEYS = {"beam", "length_penalty", "known_words"}
_STUDY_KEYS = {"beam", "length_penalty", "tokenize", "resamples"}


@dataclass
class StoredWork:
    path: Path
    origin: list[Any]

    def read(self) -> dict[str, Any] | None:
        try:
            content = read_json(self.path, FORMAT)
        except DamagedFile:
            return None
        return content if content.pop("check", None) == digest([*self.origin, content]) else None

    def write(self, content: dict[str, Any]) -> None:
        content = {"format": FORMAT} | content
        write_json(self.path, content | {"check": digest([*self.origin, content])})


def stored_translations(folder: Path, name: str, sentences: str, settings: EvaluateConfig) -> StoredWork:
    """`sentences` is the test set's digest."""
    return _stored(folder, f"translations/{name}", sentences, settings, _TRANSLATION_KEYS)


def stored_study(folder: Path, name: str, sentences: str, settings: EvaluateConfig) -> StoredWork:
    return _stored(folder, f"studies/{name}", sentences, settings, _STUDY_KEYS)


def _stored(folder: Path, name: str, sentences: str, settings: EvaluateConfig, keys: set[str]) -> StoredWork:
    outcome = ModelMetadata.read(folder).outcome
    keys = keys | {"approximate"} if settings.approximate else keys
    return StoredWork(
        folder / f"{name}.json", [outcome and outcome.files, sentences, settings.model_dump(include=keys)]
    )
