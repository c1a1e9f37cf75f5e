"""A MODEL_DIR: what it holds, and where it is found. No torch."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from onevector.config.kinds import code_file, in_file, kind_at
from onevector.config.schema import ModelConfig, TokenizerKind
from onevector.config.tree import flatten
from onevector.errors import OnevectorError, suggest
from onevector.storage import formats
from onevector.storage.files import check_digests, digest, write_bytes, write_json
from onevector.storage.recipe import Change, Recipe, Settings
from onevector.storage.user_code import UserCode

METADATA = "model.json"
WEIGHTS = "best.safetensors"
TRAINED_ON = "sources.keys"  # a hash of each source that it, or a model that it started from, trained on
SHIPPED = Path(__file__).parents[1] / "pretrained"
TRUST_IT = "If you trust it, pass --trust-code (in Python, trust_code=True)."

_OWN_NAMES = re.compile(
    r"""
    model\.json | best\.safetensors | sources\.keys | pieces\.model | words\.(source|target)\.txt
    | (encoder|memory|attention|decoder|mixer-\d+) (\.py|-imports/.*\.pyc?)
    | checkpoints/(last|previous)\.safetensors
    | logs/(metrics\.csv|hparams\.yaml|trackers\.json|events\.out\.tfevents.*)
    | (.*/)? (\..*\.partial|\.DS_Store)
    """,
    re.VERBOSE,
)

Code = dict[str, UserCode]  # by place, for the parts that come from files


def shipped_names() -> list[str]:
    folders = (path.parent for path in SHIPPED.glob(f"*/*/{METADATA}"))
    return sorted((folder.relative_to(SHIPPED).as_posix() for folder in folders), reverse=True)


def find_model(name: str | os.PathLike[str]) -> Path:
    """A folder of that name, or else a shipped model."""
    path = Path(name).expanduser()
    if os.path.exists(path):
        return path
    if path.as_posix() in shipped_names():
        return SHIPPED / path
    looks_shipped = not path.is_absolute() and (SHIPPED / path.parts[0]).is_dir()
    if looks_shipped:
        raise OnevectorError(f"There is no folder or shipped model {name}. {suggest(path.as_posix(), shipped_names())}")
    return path


def foreign_file(folder: Path) -> Path | None:
    """A file in a MODEL_DIR that onevector did not put there, if there is one."""
    for path in sorted(folder.rglob("*")):
        if not path.is_dir() and not _is_own(path, path.relative_to(folder).as_posix()):
            return path
    return None


def _is_own(path: Path, name: str) -> bool:
    if name.startswith(("translations/", "studies/")) and path.suffix in (".json", ".txt"):
        stored = path.with_suffix(".json")  # these have the names of the user's test sets
        return stored.is_file() and b'"check": ' in stored.read_bytes()
    return bool(_OWN_NAMES.fullmatch(name))


def read_code(config: ModelConfig) -> Code:
    files = {place: code_file(part.name) for place, part in config.parts.items()}
    return {place: UserCode.read(file) for place, file in files.items() if file}


def model_code_digest() -> str:
    """Of the kit's own code that training runs."""
    files = sorted((Path(__file__).parents[1] / "model").rglob("*.py"))
    return digest([file.read_text("utf-8") for file in files if file.stem not in ("search", "approximate")])


class TrainSummary(BaseModel):
    files: dict[str, str]  # digests of the weights and the tokenizer
    parameters: int
    device: str
    best_step: int
    # The rest is not known of a model from a user's own Trainer.
    precision: str | None = None
    stopped_at: int | None = None  # the step at which a callback ended training early
    seconds: float = 0.0
    history: list[dict[str, float]] = []
    tokens_by_length: list[int] = []


class ModelMetadata(BaseModel):
    """model.json. It is written when training starts, and gains its outcome when training ends."""

    format: int = formats.MODEL.version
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
        return formats.MODEL.read_record(cls, folder / METADATA, remedy)

    @property
    def languages(self) -> tuple[str, str]:
        """The one that it reads, and the one that it writes."""
        source = self.data_settings["source_lang"]
        if self.data_settings["task"] == "echo":
            return source, source
        return source, self.data_settings["target_lang"]

    def as_stored(self) -> dict[str, Any]:
        """Without the loggers, which say where a user's trackers are and are no part of the model."""
        return self.model_dump(mode="json", exclude={"recipe": {"train": {"loggers"}}})

    def write(self, folder: Path) -> None:
        write_json(folder / METADATA, self.as_stored())

    def lay_out(self, folder: Path, data_files: dict[str, bytes], code: Code) -> None:
        """Make the folder self-contained, so that it translates as soon as it has weights."""
        for name, content in data_files.items():
            write_bytes(folder / name, content)
        for place, files in code.items():
            files.store(folder, place)
        self.write(folder)

    def changes_from(self, earlier: "ModelMetadata", defaults: Settings) -> list[Change]:
        changes = self.recipe.changes_from(earlier.recipe, defaults)
        if self.recipe.data != earlier.recipe.data:
            before = flatten(earlier.data_settings, "data.")
            after = flatten(self.data_settings, "data.")
            changes += [
                Change(key, before[key], value) for key, value in after.items() if before.get(key, value) != value
            ]
        return changes

    def check_files(self, folder: Path) -> None:
        """A flipped bit would load, and translate wrongly."""
        if self.outcome:
            remedy = "Copy the folder again, or run its experiment again to restore it."
            check_digests(folder, self.outcome.files, remedy)

    def trusted_code(self, folder: Path, trust_code: bool) -> Code:
        """The folder's copies of the user's files, once the user has agreed to any code that the model names."""
        model = self.recipe.model
        copies = {place: folder / f"{place}.py" for place, part in model.parts.items() if code_file(part.name)}
        if not trust_code:
            refuse_outside_code(model, copies)
        return {place: UserCode.stored(folder, place) for place in copies}


def refuse_outside_code(config: ModelConfig, copies: dict[str, Path]) -> None:
    """`copies` says where the user can read the code of each place."""
    for place, part in config.parts.items():
        runs_remote_code = part.name == "pretrained" and part.options.get("trust_code")
        if ":" in part.name or runs_remote_code:
            name = in_file(part.name, copies[place]) if place in copies else part.name
            raise OnevectorError(
                f"This model runs the {kind_at(place)} {name}, which is code from outside onevector. {TRUST_IT}"
            )
