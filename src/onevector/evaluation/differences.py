"""The settings in which systems differ, so that no figure pools unlike ones unawares."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from onevector.config.schema import (
    DECODER_ONLY_KEYS,
    ENCODER_DECODER_KEYS,
    DataConfig,
    EvaluateConfig,
    ModelConfig,
    TrainConfig,
)
from onevector.config.tree import flatten
from onevector.evaluation.results import SystemFacts
from onevector.storage.files import digest
from onevector.storage.recipe import Recipe, Settings, flat_settings

_NEED_ATTENTION = ("model.memory.", "model.position_prior", "model.attention_size", "model.attention.")
_OF_ENCODER_DECODERS = tuple(f"model.{key}" for key in ENCODER_DECODER_KEYS)
_OF_DECODER_ONLY = ("model.mixer-", *(f"model.{key}" for key in DECODER_ONLY_KEYS - {"mixers"}))

Facts = TypeVar("Facts", bound=SystemFacts)


def system_settings(model: ModelConfig, train: TrainConfig, data: DataConfig, evaluate: EvaluateConfig) -> Settings:
    """All in which one trained system may differ from another, as flat config keys."""
    reading = data.model_dump(mode="json", exclude={"cache", "check", "max_unpacked_gb"})
    search = evaluate.model_dump(include={"beam", "length_penalty", "approximate"})
    return flat_settings(model, train) | flatten({"data": reading | {"path": Path(data.path).name}, "evaluate": search})


def identity(recipe: Recipe) -> dict[str, str]:
    """Digests of what a config only names: the training data, the user's code, and the starting weights."""
    digests = {"data.digest": recipe.data}
    for place, code in recipe.code.items():
        helpers = {path: helper for path, helper in (recipe.helper_code or {}).items() if path.startswith(f"{place}/")}
        digests[f"model.{place}.digest"] = digest([code, helpers])
    if recipe.initial_weights:
        digests["train.init_from.digest"] = recipe.initial_weights
    return digests


def _applies(key: str, system: SystemFacts) -> bool:
    """Whether a setting means anything for this system."""
    if key.endswith(".digest") and key not in system.settings:  # not every stored run knows them
        return False
    if system.mixers:
        return not key.startswith(_OF_ENCODER_DECODERS)
    if key.startswith(_OF_DECODER_ONLY):
        return False
    return system.attention != "none" or not key.startswith(_NEED_ATTENTION)


def differing_keys(systems: Iterable[SystemFacts], apart_from: tuple[str, ...] = ()) -> list[str]:
    """`apart_from` holds the starts of keys to pass over."""
    systems = [system for system in systems if system.settings]
    data_digests = {system.settings.get("data.digest") for system in systems}
    if len(data_digests) == 1 and None not in data_digests:
        apart_from += ("data.",)  # the same tokens, however they were asked for
    keys = dict.fromkeys(key for system in systems for key in system.settings if not key.startswith(apart_from))

    def differs(key: str) -> bool:
        return len({repr(system.settings.get(key)) for system in systems if _applies(key, system)}) > 1

    differing = list(filter(differs, keys))
    # `train.curriculum: null` against a mapping is one difference.
    return [key for key in differing if not any(key.startswith(f"{other}.") for other in differing)]


def alike_groups(systems: dict[str, Facts], apart_from: tuple[str, ...]) -> list[dict[str, Facts]]:
    """Groups of systems that differ in nothing but those keys."""
    groups: list[dict[str, Facts]] = []
    for name, system in systems.items():
        for group in groups:
            if not differing_keys([*group.values(), system], apart_from):
                group[name] = system
                break
        else:
            groups.append({name: system})
    return groups
