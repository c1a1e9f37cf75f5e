"""results.json, and counts.npz as a mapping of its arrays with its description under `about`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

# What a model's settings were before each key existed.
_EARLIER_SETTINGS = {
    "data.task": "translate",
    "data.tokenizer.keep_latin": False,
    "data.tokenizer.byte_fallback": False,
    "data.drop_overlap": False,
    "train.even_lengths": False,
    "train.label_smoothing": 0.0,
}


def _systems(results: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """On every test set."""
    yield from results["systems"].values()
    for test in [*results.get("other_tests", {}).values(), results.get("unseen")]:
        if test:
            yield from _systems(test)


def withdraw_faults(results: dict[str, Any]) -> None:
    """The rule of format 3 found faults in good translations."""
    for system in _systems(results):
        system["faults"] = None


def spell_out_settings(results: dict[str, Any]) -> None:
    for system in _systems(results):
        if system.get("settings"):
            system["settings"] = _EARLIER_SETTINGS | system["settings"]


def list_tests(counts: dict[str, Any]) -> None:
    """Format 1 had one array for all systems on a test set, and one list of seeds."""
    about = counts["about"]
    seeds = dict.fromkeys(about["systems"], about["seeds"])
    names = ["", *about.get("other_tests", [])]
    about["tests"] = [{"name": name, "digest": None, "seeds": seeds} for name in names]
    for test in range(len(names)):
        suffix = test or ""
        counts[f"lengths.{test}"] = counts[f"lengths{suffix}"]
        for system, rows in enumerate(counts[f"counts{suffix}"]):
            counts[f"rows.{test}.{system}"] = rows


def mark_blank_references(counts: dict[str, Any]) -> None:
    for test in range(len(counts["about"]["tests"])):
        reference_lengths = counts[f"rows.{test}.0"][0, :, 1]
        counts[f"blank.{test}"] = reference_lengths == 0
        counts[f"seen.{test}"] = np.zeros(len(reference_lengths), bool)
