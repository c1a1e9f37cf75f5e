"""The settings in which systems differ, so that no figure pools unlike ones unawares."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig, EvaluateConfig, ModelEntry
from onevector.config.tree import flatten
from onevector.evaluation.results import SystemScores
from onevector.storage.files import digest
from onevector.storage.recipe import Recipe, flat_settings

_NEED_ATTENTION = ("model.memory.", "model.position_prior", "model.attention_size", "model.attention.")


def system_settings(system: ModelEntry, data: DataConfig, evaluate: EvaluateConfig) -> dict[str, Any]:
    """All in which one trained system may differ from another, as flat config keys."""
    read = data.model_dump(mode="json", exclude={"cache", "check", "max_unpacked_gb"})
    tree = {
        "data": read | {"path": Path(data.path).name},
        "evaluate": evaluate.model_dump(include={"beam", "length_penalty", "approximate"}),
    }
    return flat_settings(system, system.train) | flatten(tree)


def identity(recipe: Recipe) -> dict[str, str]:
    """Digests of what a config only names: the training data, the user's code, and the starting weights."""
    digests = {"data.digest": recipe.data}
    for kind, code in recipe.code.items():
        helpers = {path: own for path, own in (recipe.helper_code or {}).items() if path.startswith(f"{kind}/")}
        digests[f"model.{kind}.digest"] = digest([code, helpers])
    return digests | ({"train.init_from.digest": recipe.initial_weights} if recipe.initial_weights else {})


def differing_keys(systems: Iterable[SystemScores], apart_from: tuple[str, ...] = ()) -> list[str]:
    """`apart_from` holds the starts of keys to pass over. A key that needs attention counts only for models with it."""
    systems = [system for system in systems if system.settings]
    if len(digests := {system.settings.get("data.digest") for system in systems}) == 1 and None not in digests:
        apart_from += ("data.",)  # the same tokens, however they were asked for
    keys = dict.fromkeys(key for system in systems for key in system.settings if not key.startswith(apart_from))

    def values(key: str) -> set[str]:
        affected = [system for system in systems if system.attention != "none" or not key.startswith(_NEED_ATTENTION)]
        if key.endswith(".digest"):  # results before format 3 have none
            affected = [system for system in affected if key in system.settings]
        return {repr(system.settings.get(key)) for system in affected}

    differing = [key for key in keys if len(values(key)) > 1]
    # `train.curriculum: null` against a mapping is one difference.
    return [key for key in differing if not any(key.startswith(f"{other}.") for other in differing)]


def families(systems: dict[str, SystemScores], apart_from: tuple[str, ...]) -> list[dict[str, SystemScores]]:
    """Groups of systems that differ in nothing but those keys."""
    groups: list[dict[str, SystemScores]] = []
    for name, system in systems.items():
        group = next((group for group in groups if not differing_keys([*group.values(), system], apart_from)), None)
        if group is None:
            groups.append(group := {})
        group[name] = system
    return groups
