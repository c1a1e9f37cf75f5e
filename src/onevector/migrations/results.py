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
    "data.drop_suspects": False,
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


def as_format_5(results: dict[str, Any]) -> None:
    results["is_outdated"] = True  # intervals, tests and faults have new rules
    for system in _systems(results):
        if system.get("settings"):
            system["settings"] = _EARLIER_SETTINGS | system["settings"]
        if cost := system.get("studies", {}).get("cost"):
            cost["is_on_cpu"] = "CPU" in cost["device"]
        if system.get("encoder"):
            system["kind"] = "model"
    _withdraw_names(results)
    beside_the_curve = ("train.init_from", "evaluate.systems", "There is no line")
    results["caveats"] = [warning for warning in results.get("warnings", []) if warning.startswith(beside_the_curve)]
    about = results.get("about", {})
    command, numbers = about.pop("To repeat", ""), about.pop("Its numbers will be", "")
    if command.startswith("onevector run") and "NEW_DIR" not in command and "Joined from" not in about:
        other_data = (
            numbers.partition(" With this run's files")[0] if numbers.startswith("Only close") else "Only close."
        )
        numbers = f"{other_data} An earlier version of onevector made these, and some of its defaults have changed."
        results["repeating"] = {"commands": [command], "numbers": numbers}


def _withdraw_names(value: Any) -> None:
    """Each sentence's first word was counted as a name."""
    if isinstance(value, dict):
        if isinstance(value.get("diagnosis"), dict) and "names_kept" in value["diagnosis"]:
            value["diagnosis"] |= {"names_kept": None, "names": 0}
        value = list(value.values())
    if isinstance(value, list):
        for child in value:
            _withdraw_names(child)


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


def widen_fault_counts(counts: dict[str, Any]) -> None:
    """What was not counted is -1. That includes names, since each sentence's first word was taken for one."""
    names_kept, names, lines, empty, width = 4, 9, 19, 20, 23  # columns
    for test, description in enumerate(counts["about"]["tests"]):
        description["joins"] = {}
        blank = counts[f"blank.{test}"]
        counts[f"copied.{test}"] = np.zeros_like(blank)
        for system in range(len(description["seeds"])):
            if (old := counts.get(f"faults.{test}.{system}")) is None:
                continue
            new = np.pad(old, [(0, 0), (0, 0), (0, width - old.shape[2])], constant_values=-1)
            new[..., [names_kept, names]] = -1
            if old.shape[2] == lines:  # format 4's. With fewer, no fault can be named.
                output_lengths = counts[f"rows.{test}.{system}"][..., 0]
                new[..., lines] = ~blank
                new[..., empty] = ~blank & (output_lengths == 0)
            counts[f"faults.{test}.{system}"] = new


def forget_work(record: dict[str, Any]) -> None:
    """The record of a folder's files named the work that they were from in a list of labels."""
    labels = record.pop("work")
    record["command"] = labels[0] if labels and labels[0] in ("run", "score", "report", "export") else None
    record["origins"] = [label.removeprefix("from ") for label in labels if label.startswith("from ")]
