"""All that decides a model's weights, and how two such recipes differ."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from onevector.config.kinds import code_file, in_file, kind_at
from onevector.config.schema import ENVIRONMENT_KEYS, ModelConfig, PartConfig, TrainConfig
from onevector.config.tree import flatten

Settings = dict[str, Any]  # by flat keys, such as `model.encoder.layers`


def flat_settings(model: ModelConfig, train: TrainConfig) -> Settings:
    """Without hardware or the other family's keys, and with a part's file named without its folder."""
    own_keys = ModelConfig.model_fields.keys() - model.unused_keys
    settings = model.model_dump(mode="json", include=own_keys)
    if model.mixers:
        settings["mixers"] = [Path(mixer.name).name for mixer in model.mixers]
        for place, mixer in model.parts.items():
            settings[place] = mixer.options
    else:
        for place in ("encoder", "memory"):
            part = getattr(model, place)
            settings[place] = {"name": Path(part.name).name} | _options(part)
        for place in ("attention", "decoder"):  # stored results have these names one level up
            part = getattr(model, place)
            settings[place] = Path(part.name).name
            settings |= flatten(_options(part), f"{place}.")
    training = train.model_dump(mode="json", exclude=ENVIRONMENT_KEYS)
    if not train.callbacks:
        del training["callbacks"]
    return flatten({"model": settings, "train": training})


def _options(part: PartConfig) -> Settings:
    options = part.model_dump(mode="json", exclude={"name"})
    if part.name == "pretrained" and Path(options.get("model", "")).is_absolute():
        options["model"] = Path(options["model"]).name  # its revision says what it is, wherever it lies
    return options


class Change(NamedTuple):
    key: str
    before: Any = None
    after: Any = None

    def __str__(self) -> str:
        match self.key.split(".", 1):
            case ["data"]:
                return "the training data"
            case ["initial_weights"]:
                return "the weights of train.init_from"
            case ["code", place]:
                return f"the {kind_at(place)}'s code"
            case ["helper_code", path]:
                return f"the imported file {path}"
        return f"{self.key} from {self.before} to {self.after}"


class Recipe(BaseModel):
    """Equal recipes need no second training."""

    model: ModelConfig
    train: TrainConfig
    seed: int
    data: str  # digest of the tokenizer and the training and validation tokens
    code: dict[str, str] = {}  # by place, digests of the files that define parts of the user's
    helper_code: dict[str, str] | None = None  # by `place/path`, those of the files that they import, where known
    initial_weights: str | None = None  # digest of the weights of train.init_from

    def changes_from(self, earlier: "Recipe", defaults: Settings) -> list[Change]:
        """`defaults` are the parts' own options, so that to spell one out is no change."""
        before = earlier._compared(defaults)
        after = self._compared(defaults)
        keys = sorted(before.keys() | after.keys())
        changes = [Change(key, before.get(key), after.get(key)) for key in keys if before.get(key) != after.get(key)]
        edited = (earlier.helper_code or {}).items() - (self.helper_code or {}).items()
        edited_paths = sorted({name.partition("/")[2] for name, _ in edited})
        return changes + [Change(f"helper_code.{path}") for path in edited_paths]

    def _compared(self, defaults: Settings) -> Settings:
        """With one spelling for equal values."""
        # The code's digest counts, not what its file is called.
        renamed = {
            place: part.model_copy(update={"name": in_file(part.name, f"{place}.py")})
            for place, part in self.model.parts.items()
            if code_file(part.name)
        }
        model = self.model.with_sizes().with_parts(renamed)
        settings = defaults | flat_settings(model, self.train)
        settings["train.init_from"] = None  # likewise
        for key, default in (("summary_size", "width"), ("decoder_size", "width"), ("attention_size", "decoder_size")):
            if getattr(model, key) == getattr(model, default):
                settings[f"model.{key}"] = None
        if model.encoder.name == "pretrained":
            settings["model.summary_size"] = self.model.summary_size  # its vector has a size of its own
            settings["model.encoder.trust_code"] = None
        return settings | flatten(self.model_dump(include={"seed", "data", "code", "initial_weights"}))
