"""A MODEL_DIR: what it holds, and whether it is still the model that an experiment asks for. No torch."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from onevector.config.components import KINDS, Kind, code_file, in_file
from onevector.config.schema import HARDWARE_KEYS, ModelConfig, TokenizerKind, TrainConfig
from onevector.config.tree import flatten
from onevector.errors import OnevectorError, suggest
from onevector.storage.files import check_digests, digest, read_record, write_bytes, write_json
from onevector.storage.user_code import UserCode

FORMAT = 2
METADATA = "model.json"
WEIGHTS = "best.safetensors"
SHIPPED = Path(__file__).parents[1] / "pretrained"
_DIGESTS = {
    "data": "the training data",
    "encoder_code": "the encoder's code",
    "memory_code": "the memory's code",
    "initial_weights": "the weights of train.init_from",
}

Code = dict[Kind, UserCode]  # for the components that come from files


def shipped_names() -> list[str]:
    return sorted(
        (path.parent.relative_to(SHIPPED).as_posix() for path in SHIPPED.glob(f"*/*/{METADATA}")), reverse=True
    )


def find_model(name: str | os.PathLike[str]) -> Path:
    """A folder of that name, or else a shipped model."""
    path = Path(name).expanduser()
    if os.path.exists(path):
        return path
    if path.as_posix() in shipped_names():
        return SHIPPED / path
    if (SHIPPED / path.parts[0]).is_dir() and not path.is_absolute():
        raise OnevectorError(f"There is no folder or shipped model {name}. {suggest(path.as_posix(), shipped_names())}")
    return path


def read_code(config: ModelConfig) -> Code:
    files = {kind: code_file(getattr(config, kind).name) for kind in KINDS}
    return {kind: UserCode.read(file) for kind, file in files.items() if file}


def model_code_digest() -> str:
    """Of the kit's own model code."""
    return digest([file.read_text("utf-8") for file in sorted((Path(__file__).parents[1] / "models").rglob("*.py"))])


class Recipe(BaseModel):
    """All that decides a model's weights. Equal recipes need no second training."""

    model: ModelConfig
    train: TrainConfig
    seed: int
    data: str  # digest of the tokenizer and the training and validation tokens
    encoder_code: str | None = None  # digest of the file that defines an encoder of the user's
    memory_code: str | None = None
    helper_code: dict[str, str] | None = None  # digests of the files that those import; format 1 did not watch them
    initial_weights: str | None = None  # digest of the weights of train.init_from

    def settings(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """The model's and training's keys, flat, with one spelling for equal values.

        `defaults` are the components' own options, under keys such as `model.encoder.layers`.
        """
        model = self.model.model_dump(mode="json")
        for kind in KINDS:
            if code_file(model[kind]["name"]):  # the code's digest counts, not where its file is
                model[kind]["name"] = in_file(model[kind]["name"], f"{kind}.py")
        train = self.train.model_dump(mode="json", exclude=HARDWARE_KEYS | {"init_from"})
        return defaults | flatten({"model": model, "train": train})

    def changes_from(self, earlier: "Recipe", defaults: dict[str, Any]) -> list[str]:
        before, after = (recipe._compared(defaults) for recipe in (earlier, self))
        changes = [
            _DIGESTS.get(key) or f"{key} from {before.get(key)} to {after.get(key)}"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        ]
        if earlier.helper_code is not None:
            edited = earlier.helper_code.items() ^ (self.helper_code or {}).items()
            changes += sorted({f"the imported file {name.partition('/')[2]}" for name, _ in edited})
        return changes

    def _compared(self, defaults: dict[str, Any]) -> dict[str, Any]:
        settings = self.settings(defaults) | self.model_dump(include={"seed", *_DIGESTS})
        for key, default in (("decoder_size", "width"), ("attention_size", "decoder_size")):
            size = getattr(self.model, default) or self.model.width
            if settings[f"model.{key}"] == size:
                settings[f"model.{key}"] = None
        return settings


class TrainSummary(BaseModel):
    files: dict[str, str]  # digests of the weights and the tokenizer
    parameters: int
    device: str
    best_step: int
    seconds: float = 0.0  # this and the rest are not known of a model from a user's own Trainer
    history: list[dict[str, float]] = []
    tokens_by_length: list[int] = []


class ModelMetadata(BaseModel):
    """model.json. It is written when training starts, and gains its outcome when training ends."""

    format: int = FORMAT
    tokenizer: TokenizerKind
    recipe: Recipe
    data_settings: dict[str, Any]  # only to say what changed when the data's digest does
    model_code: str | None = None  # a change here earns a note, and no refusal
    length_penalty: float = 1.0  # the default of its search
    outcome: TrainSummary | None = None

    @classmethod
    def read(cls, folder: Path) -> "ModelMetadata":
        return read_record(cls, folder / METADATA, FORMAT, "A MODEL_DIR looks like runs/demo/models/attention/seed-1.")

    def write(self, folder: Path) -> None:
        write_json(folder / METADATA, self.model_dump(mode="json"))

    def lay_out(self, folder: Path, tokenizer_files: dict[str, bytes], code: Code) -> None:
        """Make the folder self-contained, so that it translates as soon as it has weights."""
        for name, content in tokenizer_files.items():
            write_bytes(folder / name, content)
        for kind, files in code.items():
            files.store(folder, kind)
        self.write(folder)

    def changes_from(self, earlier: "ModelMetadata", defaults: dict[str, Any]) -> list[str]:
        changes = self.recipe.changes_from(earlier.recipe, defaults)
        if self.recipe.data != earlier.recipe.data:
            before, after = flatten(earlier.data_settings), flatten(self.data_settings)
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

    def trusted_code(self, folder: Path, trust_code: bool) -> Code:
        """The folder's copies of the user's files, once the user has agreed to any code that the model names."""
        code: Code = {}
        for kind in KINDS:
            name = getattr(self.recipe.model, kind).name
            if code_file(name):
                name = in_file(name, folder / f"{kind}.py")
            if ":" in name and not trust_code:
                raise OnevectorError(
                    f"This model runs the {kind} {name}, which is code from outside onevector. "
                    "If you trust it, pass --trust-code (in Python, trust_code=True)."
                )
            if code_file(name):
                code[kind] = UserCode.stored(folder, kind)
        return code
