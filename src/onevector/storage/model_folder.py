"""A MODEL_DIR: what it holds, and whether it is still the model that an experiment asks for. No torch."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from onevector.config.kinds import KINDS, code_file, in_file
from onevector.config.schema import HARDWARE_KEYS, ModelConfig, TokenizerKind, TrainConfig
from onevector.config.tree import flatten
from onevector.errors import OnevectorError, suggest
from onevector.migrations import records
from onevector.storage.files import check_digests, digest, read_record, write_bytes, write_json
from onevector.storage.user_code import UserCode

FORMAT = 4
METADATA = "model.json"
WEIGHTS = "best.safetensors"
TRAINED_ON = "sources.keys"  # a hash of each source that it, or a model that it started from, trained on
SHIPPED = Path(__file__).parents[1] / "pretrained"
_DIGESTS = {"data": "the training data", "initial_weights": "the weights of train.init_from"} | {
    f"code.{kind}": f"the {kind}'s code" for kind in KINDS
}
_OWN = re.compile(
    r"model\.json|best\.safetensors|sources\.keys|pieces\.model|words\.(source|target)\.txt"
    rf"|({'|'.join(KINDS)})(\.py|-imports/.*\.pyc?)|checkpoints/(last|previous)\.safetensors"
    r"|logs/(metrics\.csv|hparams\.yaml|events\.out\.tfevents.*)|(.*/)?(\..*\.partial|\.DS_Store)"
)

Code = dict[str, UserCode]  # by kind, for the parts that come from files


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


def foreign_file(folder: Path) -> Path | None:
    """A file in a MODEL_DIR that onevector did not put there, if there is one."""
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        is_output = name.startswith(("translations/", "studies/")) and path.suffix in (".json", ".txt")
        stored = path.with_suffix(".json")
        is_own = stored.is_file() and b'"check": ' in stored.read_bytes() if is_output else _OWN.fullmatch(name)
        if not (is_own or path.is_dir()):
            return path
    return None


def read_code(config: ModelConfig) -> Code:
    files = {kind: code_file(part.name) for kind, part in config.parts.items()}
    return {kind: UserCode.read(file) for kind, file in files.items() if file}


def model_code_digest() -> str:
    """Of the kit's own code that training runs."""
    files = sorted((Path(__file__).parents[1] / "model").rglob("*.py"))
    return digest([file.read_text("utf-8") for file in files if file.stem not in ("search", "approximate")])


def flat_settings(model: ModelConfig, train: TrainConfig) -> dict[str, Any]:
    """Keys such as `model.encoder.layers`, without hardware, and with a part's file named without its folder."""
    settings = model.model_dump(mode="json", exclude={*KINDS, "train", "seeds"})
    for kind in KINDS:
        part = getattr(model, kind)
        key = kind if kind in ("attention", "decoder") else f"{kind}.name"  # as stored results spell them
        settings |= {key: Path(part.name).name} | flatten(part.model_dump(mode="json", exclude={"name"}), f"{kind}.")
    if model.encoder.name == "pretrained" and os.path.isabs(name := settings.get("encoder.model", "")):  # noqa: PTH117
        settings["encoder.model"] = Path(name).name
    return flatten({"model": settings, "train": train.model_dump(mode="json", exclude=HARDWARE_KEYS)})


class Recipe(BaseModel):
    """All that decides a model's weights. Equal recipes need no second training."""

    model: ModelConfig
    train: TrainConfig
    seed: int
    data: str  # digest of the tokenizer and the training and validation tokens
    code: dict[str, str] = {}  # by kind, digests of the files that define parts of the user's
    helper_code: dict[str, str] | None = None  # digests of the files that those import; format 1 did not watch them
    initial_weights: str | None = None  # digest of the weights of train.init_from

    def changes_from(self, earlier: "Recipe", defaults: dict[str, Any]) -> list[str]:
        before, after = (recipe._compared(defaults) for recipe in (earlier, self))
        changes = [
            _DIGESTS.get(key) or f"{key} from {before.get(key)} to {after.get(key)}"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        ]
        edited = (earlier.helper_code or {}).items() - (self.helper_code or {}).items()
        return changes + sorted({f"the imported file {name.partition('/')[2]}" for name, _ in edited})

    def _compared(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """With one spelling for equal values. `defaults` are the parts' own options, as flat keys."""
        model = self.model.with_sizes()
        for kind, part in model.parts.items():
            if code_file(part.name):  # the code's digest counts, not what its file is called
                setattr(model, kind, part.model_copy(update={"name": in_file(part.name, f"{kind}.py")}))
        settings = defaults | flat_settings(model, self.train) | {"train.init_from": None}
        for key, default in (("summary_size", "width"), ("decoder_size", "width"), ("attention_size", "decoder_size")):
            if getattr(model, key) == getattr(model, default):
                settings[f"model.{key}"] = None
        if model.encoder.name == "pretrained":  # its vector has a size of its own, and its revision says what it is
            settings |= {"model.summary_size": self.model.summary_size, "model.encoder.trust_code": None}
        return settings | flatten(self.model_dump(include={"seed", "data", "code", "initial_weights"}))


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
    knows_its_sources: bool = False  # whether TRAINED_ON has all of them
    outcome: TrainSummary | None = None

    @classmethod
    def read(cls, folder: Path) -> "ModelMetadata":
        remedy = "A MODEL_DIR looks like runs/demo/models/attention/seed-1."
        return read_record(cls, folder / METADATA, FORMAT, remedy, records.model)

    @property
    def languages(self) -> tuple[str, str]:
        source = self.data_settings["source_lang"]
        return source, source if self.data_settings.get("task") == "echo" else self.data_settings["target_lang"]

    def write(self, folder: Path) -> None:
        write_json(folder / METADATA, self.model_dump(mode="json") | {"format": FORMAT})

    def lay_out(self, folder: Path, data_files: dict[str, bytes], code: Code) -> None:
        """Make the folder self-contained, so that it translates as soon as it has weights."""
        for name, content in data_files.items():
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
        files = {kind: folder / f"{kind}.py" for kind, part in self.recipe.model.parts.items() if code_file(part.name)}
        if not trust_code:
            refuse_outside_code(self.recipe.model, files)
        return {kind: UserCode.stored(folder, kind) for kind in files}


def refuse_outside_code(config: ModelConfig, copies: dict[str, Path]) -> None:
    for kind, part in config.parts.items():
        if ":" in part.name or (part.name == "pretrained" and part.options.get("trust_code")):
            name = in_file(part.name, copies[kind]) if kind in copies else part.name
            raise OnevectorError(
                f"This model runs the {kind} {name}, which is code from outside onevector. "
                "If you trust it, pass --trust-code (in Python, trust_code=True)."
            )
