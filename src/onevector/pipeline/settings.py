"""What results record of an experiment's settings: how its models differ, and how to repeat it."""

from functools import cache
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.schema import GENERATED, HARDWARE_KEYS, Experiment
from onevector.config.tree import as_override, flatten
from onevector.storage.model_folder import flat_settings

_SAME_MACHINE = "on the same kind of CPU, with the same threads and versions"


def system_settings(experiment: Experiment, name: str, defaults: dict[str, Any]) -> dict[str, Any]:
    """Flat keys, without hardware, and without options that only state a component's default."""
    system = experiment.models[name]
    tree = {
        "data": experiment.data.model_dump(mode="json", exclude={"cache", "check"})
        | {"path": Path(experiment.data.path).name},
        "evaluate": experiment.evaluate.model_dump(include={"beam", "length_penalty", "approximate"}),
    }
    settings = flat_settings(system, system.train) | flatten(tree)
    return {key: value for key, value in settings.items() if key not in defaults or defaults[key] != value}


def _corpora(experiment: Experiment) -> dict[str, str]:
    others = {f"evaluate.other_tests.{name}.path": test.path for name, test in experiment.evaluate.other_tests.items()}
    return {"data.path": experiment.data.path} | others


def _apart_from_places(experiment: Experiment) -> dict[str, Any]:
    hardware: Any = {"train": HARDWARE_KEYS}
    paths = {"data": {"path", "cache"}, "evaluate": {"other_tests": {"__all__": {"path"}}}}
    return experiment.model_dump(exclude=hardware | paths | {"models": {"__all__": hardware}, "studies": True})


@cache
def _bundled() -> dict[str, Experiment]:
    return {name: loading.load(path) for name, path in loading.bundled().items()}


def how_to_repeat(experiment: Experiment) -> dict[str, str]:
    """A command, and what to expect of it. For a bundled experiment it needs nothing but onevector."""
    equal = f"Equal {_SAME_MACHINE}; elsewhere rounding differs, so they are only close. Timings always vary."
    ours = _apart_from_places(experiment)
    for name, bundled in _bundled().items():
        if _apart_from_places(bundled) != ours or (bundled.data.path == GENERATED) != (
            experiment.data.path == GENERATED
        ):
            continue
        studies = f" {as_override(['studies'], experiment.studies)}" * (bundled.studies != experiment.studies)
        if own := {key: path for key, path in _corpora(experiment).items() if path != _corpora(bundled)[key]}:
            read = " and ".join(Path(path).name for path in own.values())
            equal = (
                f"Only close, at best. This run read {read}, and the command downloads "
                f"{' and '.join(_corpora(bundled)[key] for key in own)}, so it may train and test on other sentences. "
                f"With this run's files under {' and '.join(own)}, they are equal {_SAME_MACHINE}."
            )
        return {"To repeat": f"onevector run {name}{studies}", "Its numbers will be": equal}
    return {
        "To repeat": "onevector run DIR --out NEW_DIR, where DIR is this page's folder. It needs the files that "
        "config.yaml names, below.",
        "Its numbers will be": equal,
    }
