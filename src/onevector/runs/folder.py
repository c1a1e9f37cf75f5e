"""A run's folder: where its models are, and what each has computed. No torch."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onevector.config.schema import EvaluateConfig
from onevector.storage import formats
from onevector.storage.files import DamagedFile, digest, write_json
from onevector.storage.model_folder import ModelMetadata

CONFIG = "config.yaml"
MODELS = "models"
_FORMAT = 1  # of translations and studies


def model_folder(run: Path, name: str, seed: int) -> Path:
    return run / MODELS / name / f"seed-{seed}"


def outside_outputs(name: str) -> str:
    return f"{MODELS}/{name}/outputs.json"


def finished_models(run: Path) -> dict[str, dict[int, ModelMetadata]]:
    """By name, and then by seed."""
    found: dict[str, dict[int, ModelMetadata]] = {}
    for folder in sorted((run / MODELS).glob("*/seed-*")):
        with suppress(DamagedFile):
            metadata = ModelMetadata.read(folder)
            if metadata.outcome and folder == model_folder(run, folder.parent.name, metadata.recipe.seed):
                found.setdefault(folder.parent.name, {})[metadata.recipe.seed] = metadata
    return found


@dataclass
class StoredWork:
    """Translations or a study, tied to the weights, sentences and settings that they came from."""

    path: Path
    origin: list[Any]

    def read(self) -> dict[str, Any]:
        """Empty if it is missing, damaged or from another origin."""
        with suppress(DamagedFile):
            content = formats.OUTPUTS.read_json(self.path)
            return content if content.pop("check", None) == digest([*self.origin, content]) else {}
        return {}

    def write(self, content: dict[str, Any]) -> None:
        content = {"format": _FORMAT} | content
        write_json(self.path, content | {"check": digest([*self.origin, content])})


def stored_work(model: Path, name: str, sentences: str, settings: EvaluateConfig) -> StoredWork:
    """`name` is `translations/NAME` or `studies/NAME`, and `sentences` is the test set's digest."""
    keys = {"beam", "length_penalty", *(["tokenize", "resamples"] if name.startswith("studies/") else ["known_words"])}
    keys |= {"approximate"} if settings.approximate else set()
    outcome = ModelMetadata.read(model).outcome
    return StoredWork(model / f"{name}.json", [outcome and outcome.files, sentences, settings.model_dump(include=keys)])
