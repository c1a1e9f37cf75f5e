"""The settings in which systems differ, so that no figure pools unlike ones unawares."""

from collections.abc import Iterable

from onevector.evaluation.results import SystemScores

_NEED_ATTENTION = ("model.memory.", "model.position_prior", "model.attention_size", "model.attention.")
_BEFORE_THE_KEY_EXISTED = {"data.task": "translate", "data.tokenizer.keep_latin": False}


def differing_keys(systems: Iterable[SystemScores], apart_from: tuple[str, ...] = ()) -> list[str]:
    """`apart_from` holds the starts of keys to pass over. A key that needs attention counts only for models with it."""
    systems = [system for system in systems if system.settings]
    keys = dict.fromkeys(key for system in systems for key in system.settings if not key.startswith(apart_from))

    def values(key: str) -> set[str]:
        affected = [system for system in systems if system.attention != "none" or not key.startswith(_NEED_ATTENTION)]
        return {repr(system.settings.get(key, _BEFORE_THE_KEY_EXISTED.get(key))) for system in affected}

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
