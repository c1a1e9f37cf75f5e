"""A model's model.json, and the prepared.json of its data."""

from typing import Any

from onevector.migrations.configs import switch_off_what_is_missing


def gather_code_digests(model: dict[str, Any]) -> None:
    """Each kind of part had a key of its own for its code's digest."""
    recipe = model["recipe"]
    digests = {kind: recipe.pop(f"{kind}_code", None) for kind in ("encoder", "memory")}
    recipe.setdefault("code", {kind: digest for kind, digest in digests.items() if digest})


def spell_out_data_settings(model: dict[str, Any]) -> None:
    model["data_settings"].setdefault("task", "translate")
    switch_off_what_is_missing(model["data_settings"])


def spell_out_task(prepared: dict[str, Any]) -> None:
    """There was no echo."""
    prepared.setdefault("settings", {}).setdefault("task", "translate")
