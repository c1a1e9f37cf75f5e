"""Single files of earlier formats, as plain data, brought to today's form."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

# Under `data`. They are off for a run whose models were trained before they existed.
LATER_SWITCHES = ("tokenizer.keep_latin", "tokenizer.byte_fallback", "drop_overlap")
# What a model's settings were before each key existed.
EARLIER_SETTINGS = {"data.task": "translate", "train.even_lengths": False, "train.label_smoothing": 0.0}
EARLIER_SETTINGS |= {f"data.{key}": False for key in LATER_SWITCHES}


def switches(data: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Where each of LATER_SWITCHES belongs in these `data` settings, and its name there."""
    for parent, _, name in (key.rpartition(".") for key in LATER_SWITCHES):
        if isinstance(data, dict) and isinstance(section := data.get(parent, data), dict):
            yield section, name


def cache_key(data: dict[str, Any]) -> tuple[int, dict[str, Any]]:
    """The generated language is prepared as in format 2, so it keeps that name in the cache, without later keys."""
    for section, name in switches(data):
        if not section[name]:
            del section[name]
    return 2, {
        key: value for key, value in data.items() if (key, value) not in (("check", True), ("task", "translate"))
    }


def config(tree: dict[str, Any]) -> None:
    """A run's config.yaml."""
    for section, name in switches(tree.get("data")):
        section.setdefault(name, False)


def unfolded(text: str) -> str:
    """Formats 1 and 2 could fold a key of config.yaml across lines, inside braces, which YAML forbids."""
    if not re.search(r"(?m)^provenance:(\n +| \{)format: [12]\b", text):
        return text
    lines = [""]
    for line in text.split("\n"):
        is_open = re.match(r"[^{]*: \{", lines[-1]) and lines[-1].count("{") > lines[-1].count("}") and line[:1] == " "
        lines[-1:] = [f"{lines[-1].rstrip(' ')} {line.lstrip(' ')}"] if is_open else [lines[-1], line]
    return "\n".join(lines[1:])


def model(stored: dict[str, Any]) -> dict[str, Any]:
    """model.json. Before format 3, each kind of part had a key of its own for its code's digest."""
    if isinstance(recipe := stored.get("recipe"), dict):
        recipe.setdefault("code", {kind: own for kind in ("encoder", "memory") if (own := recipe.get(f"{kind}_code"))})
    return stored


def results(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format 4, the rule found faults in good translations."""
    for test in [stored, *stored.get("other_tests", {}).values()] if stored["format"] < 4 else ():
        for system in test.get("systems", {}).values():
            system["faults"] = None
    return stored


def counts(about: dict[str, Any], file: Mapping[str, Any]) -> dict[str, Any]:
    """The arrays of counts.npz. `about` is changed in place."""
    arrays = dict(file)
    if about["format"] == 1:
        seeds = dict.fromkeys(about["systems"], about["seeds"])
        about["tests"] = [
            {"name": name, "digest": None, "seeds": seeds} for name in ["", *about.get("other_tests", [])]
        ]
        for t in range(len(about["tests"])):
            arrays[f"lengths.{t}"] = file[f"lengths{t or ''}"]
            arrays |= {f"rows.{t}.{s}": rows for s, rows in enumerate(file[f"counts{t or ''}"])}
    for t in range(len(about["tests"])) if about["format"] < 4 else ():
        blank = arrays[f"rows.{t}.0"][0, :, 1] == 0  # the reference's length
        arrays |= {f"blank.{t}": blank, f"seen.{t}": blank & False}
    return arrays


def lightning_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Format 2's optimiser was not fused under loss scaling."""
    for state in checkpoint.get("optimizer_states", []):
        for group in state["param_groups"]:
            group |= {"fused": True} if "fused" in group else {}


def working_folders(run: Path, provenance: dict[str, Any]) -> list[Path]:
    """Where a stored run's relative paths may start, likeliest first. Before format 3, that was not recorded."""
    if recorded := provenance.get("working_folder"):
        return [run / str(recorded), Path(), run]
    return [Path(), run, run / "..", run / "../.."]
