"""What a run records of how it was made, and how a reader gets its numbers again."""

import platform
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.paths import relative
from onevector.config.schema import ENVIRONMENT_KEYS, GENERATED, Experiment
from onevector.config.tree import flatten
from onevector.errors import OnevectorError
from onevector.evaluation.results import Background, Repeating
from onevector.runs.data_summary import data_provenance, what_was_read
from onevector.runs.inputs import Inputs
from onevector.version import VERSION

_SAME_MACHINE = "on the same kind of CPU, with the same threads and versions"
_EQUAL = f"Equal {_SAME_MACHINE}; elsewhere rounding differs, so they are only close. Timings always vary."
_ON_A_GPU = "Only close: on a GPU, rounding differs from one run to the next."


def versions() -> dict[str, str]:
    """Our own is not read from metadata, which a source tree that was never installed lacks."""
    libraries = {name: version(name) for name in ("torch", "lightning", "sentencepiece", "sacrebleu", "numpy")}
    return {"python": platform.python_version(), "onevector": VERSION} | libraries


def config_file(
    experiment: Experiment, inputs: Inputs, out: Path, device: str, precision: str, not_trained: list[str]
) -> bytes:
    provenance: dict[str, Any] = {
        "versions": versions(),
        "device": device,
        "precision": precision,
        "working_folder": relative(Path(), out),
        "data": data_provenance(inputs),
    }
    if not_trained:
        provenance["not_trained"] = not_trained
    return loading.dump(experiment, provenance).encode()


def background_of(experiment: Experiment, inputs: Inputs, device: str, not_trained: list[str]) -> Background:
    repeating = _from_a_clone(experiment, not_trained) or Repeating(
        start="folder", commands=["onevector run . --out again"], numbers=_EQUAL
    )
    if device != "cpu" and repeating.numbers == _EQUAL:
        repeating.numbers = _ON_A_GPU
    return Background(
        about=_about(experiment, inputs),
        repeating=repeating,
        equal_buckets=experiment.evaluate.split in inputs.prepared.manifest["carved"],
        report=experiment.report,
        warnings=inputs.warnings,
        caveats=inputs.caveats,
    )


def _about(experiment: Experiment, inputs: Inputs) -> dict[str, str]:
    """The facts under "How was it made?"."""
    data, settings, prepared = experiment.data, experiment.evaluate, inputs.prepared
    path = Path(data.path)
    was_given_prepared = prepared.folder.resolve() in (path.resolve(), path.resolve() / "ready")
    name = prepared.manifest.get("corpus", "Prepared data") if was_given_prepared else path.name
    task = f"{data.source_lang} repeated" if data.task == "echo" else f"{data.source_lang} to {data.target_lang}"
    corpus = "The generated language" if name == GENERATED else f"{name}, {task}"
    joins = prepared.manifest["joins"]
    pairs = f"{prepared.manifest['splits']['train']['pairs'] - joins:,} training pairs"
    if joins:
        pairs += f" and {joins:,} joins of them"
    search = f"beam {settings.beam}, length penalty {settings.length_penalty:g}"
    return {
        "Data": f"{corpus}: {pairs}, {(~inputs.test.seen).sum():,} {settings.split} sentences",
        **what_was_read(prepared),
        "Vocabulary": f"{len(prepared.tokenizer.target):,} target tokens ({prepared.tokenizer.kind})",
        "Search": f"{search}, approximate" if settings.approximate else search,
        "Versions": ", ".join(f"{name} {version}" for name, version in versions().items()),
    }


def _from_a_clone(experiment: Experiment, not_trained: list[str]) -> Repeating | None:
    """The command that names a bundled experiment, if there is one that needs none of this user's files."""
    if not experiment.origin.command or experiment.origin.command[0] not in loading.bundled():
        return None
    name, *overrides = experiment.origin.command
    try:
        bundled = loading.load(loading.bundled()[name], overrides)
    except OnevectorError:
        return None
    # A run keeps the preparation that it began with, though a default may have changed since.
    ours, theirs = _portable_settings(experiment), _portable_settings(bundled)
    switched_off = [key for key, value in ours.items() if key.startswith("data.") and value is False and theirs[key]]
    overrides += [f"{key}=false" for key in switched_off]
    if theirs | dict.fromkeys(switched_off, False) != ours or _needs_own_files(experiment):
        return None
    public = _corpora(bundled)
    own = {key: path for key, path in _corpora(experiment).items() if path != public[key]}
    if any(public[key] == GENERATED for key in own):
        return None
    if experiment.train.precision != bundled.train.precision:
        overrides.append(f"train.precision={experiment.train.precision}")
    only = [
        word for model in experiment.models if not_trained and model not in not_trained for word in ("--only", model)
    ]
    numbers = _EQUAL
    if own:
        numbers = (
            f"Only close, at best. This run read {' and '.join(Path(path).name for path in own.values())}, "
            f"and the command downloads {' and '.join(public[key] for key in own)}, so it may train and test "
            "on other sentences: the Hub's release may be another, and data.max_pairs takes its first rows."
            f" With this run's files under {' and '.join(own)}, they are equal {_SAME_MACHINE}."
        )
    return Repeating(commands=[shlex.join(["onevector", "run", name, *overrides, *only])], numbers=numbers)


def _portable_settings(experiment: Experiment) -> dict[str, Any]:
    """Without those that say where files are and what hardware is used."""
    settings = flatten(experiment.model_dump(mode="json"))
    local_keys = {"path", "cache", "revision", *ENVIRONMENT_KEYS}
    return {key: value for key, value in settings.items() if key.rpartition(".")[2] not in local_keys}


def _needs_own_files(experiment: Experiment) -> bool:
    entries = experiment.models.values()
    paths = [*experiment.evaluate.systems.values(), *(entry.train.init_from for entry in entries)]
    has_own_parts = any(":" in part.name for entry in entries for part in entry.parts.values())
    return has_own_parts or any(path and (":" in path or Path(path).expanduser().exists()) for path in paths)


def _corpora(experiment: Experiment) -> dict[str, str]:
    others = {f"evaluate.other_tests.{name}.path": test.path for name, test in experiment.evaluate.other_tests.items()}
    return {"data.path": experiment.data.path} | others
