"""A MODEL_DIR: what it holds, and whether it is still the model that an experiment asks for. No torch."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from onevector.config.parts import encoder_file, in_file
from onevector.config.schema import HARDWARE_KEYS, ModelConfig, System, TokenizerKind, TrainConfig
from onevector.errors import OnevectorError
from onevector.storage.files import check_digests, file_digest, read_record, write_json

FORMAT = 1
METADATA = "model.json"
WEIGHTS = "best.safetensors"
ENCODER_COPY = "encoder.py"


class Recipe(BaseModel):
    """All that decides a model's weights. Equal recipes need no second training."""

    model: ModelConfig
    train: TrainConfig
    seed: int
    data: str  # digest of the tokenizer and the training and validation tokens
    encoder_code: str | None  # digest of the file that defines an encoder of the user's

    def changes_from(self, earlier: "Recipe") -> list[str]:
        before, after = earlier._settings(), self._settings()
        return [
            {"data": "the training data", "encoder_code": "the encoder's code"}.get(key)
            or f"{key} from {before.get(key)} to {after.get(key)}"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        ]

    def _settings(self) -> dict[str, Any]:
        settings = _flatten(self.model_dump(exclude={"train": HARDWARE_KEYS}))
        # The code's digest counts, not where its file is.
        if encoder_file(self.model.encoder.name):
            settings["model.encoder.name"] = in_file(self.model.encoder.name, ENCODER_COPY)
        return settings


def _flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in tree.items():
        flat.update(_flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat


def recipe_of(system: System, seed: int, data_digest: str, code: Path | None) -> Recipe:
    digest = file_digest(code) if code else None
    return Recipe(model=system.model, train=system.train, seed=seed, data=data_digest, encoder_code=digest)


class TrainSummary(BaseModel):
    files: dict[str, str]  # digests of the weights and the tokenizer
    parameters: int
    device: str
    seconds: float
    best_step: int
    history: list[dict[str, float]]
    tokens_by_length: list[int]


class ModelMetadata(BaseModel):
    """model.json. It is written when training starts, and gains its outcome when training ends."""

    format: int = FORMAT
    tokenizer: TokenizerKind
    recipe: Recipe
    data_settings: dict[str, Any]  # only to say what changed when the data's digest does
    outcome: TrainSummary | None = None

    @classmethod
    def read(cls, folder: Path) -> "ModelMetadata":
        return read_record(cls, folder / METADATA, FORMAT, "A MODEL_DIR looks like runs/demo/models/attention/seed-1.")

    def write(self, folder: Path) -> None:
        write_json(folder / METADATA, self.model_dump(mode="json"))

    def changes_from(self, earlier: "ModelMetadata") -> list[str]:
        changes = self.recipe.changes_from(earlier.recipe)
        if self.recipe.data != earlier.recipe.data:
            before, after = _flatten(earlier.data_settings), _flatten(self.data_settings)
            changes += [
                f"data.{key} from {before[key]} to {after[key]}"
                for key in after
                if before.get(key, after[key]) != after[key]
            ]
        return changes

    def check_files(self, folder: Path) -> None:
        """A flipped bit would load, and translate wrongly."""
        check_digests(
            folder,
            self.outcome.files if self.outcome else {},
            "Copy the folder again, or run its experiment again to restore it.",
        )

    def trusted_config(self, folder: Path, trust_code: bool) -> ModelConfig:
        """The model's settings, once the user has agreed to any code that they name."""
        config = self.recipe.model.model_copy(deep=True)
        name = config.encoder.name
        if encoder_file(name):
            config.encoder.name = in_file(name, os.fspath(folder / ENCODER_COPY))
        if ":" in name and not trust_code:
            raise OnevectorError(
                f"This model runs the encoder {config.encoder.name}, which is code from outside onevector. "
                "If you trust it, pass --trust-code (in Python, trust_code=True)."
            )
        return config
