"""What a command asks for. Whatever can be found wrong without the data is found here, before any work."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from onevector.config import loading
from onevector.config.kinds import code_file
from onevector.config.schema import Experiment
from onevector.errors import OnevectorError, suggest
from onevector.runs.cpu_precision import prefers_bfloat16
from onevector.runs.folder import RunFolder
from onevector.runs.parents import Parent
from onevector.runs.specs import ModelSpec
from onevector.storage.model_folder import TRUST_IT
from onevector.systems.base import System
from onevector.systems.opening import open_system, refuse_unknown_names
from onevector.systems.options import SystemOptions

Stage = Literal["run", "prepare", "train", "evaluate"]


class Options(NamedTuple):
    """The command's flags."""

    overwrite: bool = False
    retrain: Collection[str] = ()
    only: Collection[str] = ()
    trust_code: bool = False


@dataclass
class Request:
    experiment: Experiment
    stage: Stage
    wanted: set[str]  # the models that are to be trained here. Others get published lines, unless they are finished.
    specs: dict[str, ModelSpec]  # of the wanted and the finished
    outside: dict[str, System]  # evaluate.systems

    @property
    def scores(self) -> bool:
        return self.stage in ("run", "evaluate")

    @property
    def model_count(self) -> int:
        return sum(len(self.experiment.seeds_of(name)) for name in self.specs)

    @property
    def prefers_cpu_bfloat16(self) -> bool:
        return prefers_bfloat16(self.experiment.models.values())

    @property
    def outside_paths(self) -> dict[str, Path]:
        return {name: Path(path).expanduser().resolve() for name, path in self.experiment.evaluate.systems.items()}


def read_request(stage: Stage, experiment: Experiment, folder: RunFolder, options: Options) -> Request:
    experiment = experiment.model_copy(update={"data": folder.continued(experiment.data)})
    trains = stage in ("run", "train")
    if options.retrain and not trains:
        raise OnevectorError(f"`{stage}` trains nothing. Pass --retrain to `run` or `train`.")
    _refuse_unknown_models(experiment, options)
    if stage != "prepare":
        _check_code(experiment, options.trust_code)

    wanted = _wanted_models(experiment, options)
    finished = folder.finished_models()
    specs = {}
    for name, entry in experiment.models.items():
        seeds = experiment.seeds_of(name)
        is_finished = set(seeds) <= finished.get(name, {}).keys() and name not in options.retrain
        if name not in wanted and not is_finished:
            continue
        first_dir = folder.model_dir(name, seeds[0])
        parent = None
        if start := entry.train.init_from:
            parent = Parent.of_finished(start, first_dir, folder, trains) if is_finished else Parent.read(start)
        specs[name] = ModelSpec(entry, parent, options.trust_code, first_dir.parent)
    # Whoever is tuning on the validation split must not see any test set.
    is_scored_on_test = experiment.evaluate.split == "test" and stage != "prepare"
    outside = _outside_systems(experiment, folder, options.trust_code) if is_scored_on_test else {}
    return Request(experiment, stage, wanted, specs, outside)


def _refuse_unknown_models(experiment: Experiment, options: Options) -> None:
    control = experiment.report.control
    for flag, names in (("--retrain", options.retrain), ("--only", options.only)):
        if unknown := [name for name in names if name not in experiment.models]:
            raise OnevectorError(f"{flag}: there is no model '{unknown[0]}'. {suggest(unknown[0], experiment.models)}")
    systems = [*experiment.models, *experiment.evaluate.systems]
    if control and control not in systems and not experiment.origin.command:  # a bundled one's models may be replaced
        raise OnevectorError(f"report.control: there is no system '{control}'. {suggest(control, systems)}")


def _wanted_models(experiment: Experiment, options: Options) -> set[str]:
    if options.only:
        return {*options.only, *options.retrain}
    left_out_before = (experiment.origin.provenance or {}).get("not_trained", [])  # by --only
    return {*experiment.models.keys() - left_out_before, *options.retrain}


def _check_code(experiment: Experiment, trust_code: bool) -> None:
    """A run's folder may have come from anyone. What the command line itself names is trusted."""
    origin = experiment.origin
    if origin.file and origin.provenance is not None and not trust_code:
        stored = _code_in(loading.load(origin.file))
        if untrusted := [place for place, code in _code_in(experiment).items() if code == stored.get(place)]:
            raise OnevectorError(f"{origin.file} names code to run, under {untrusted[0]}. {TRUST_IT}")
    for entry in experiment.models.values():
        if entry.train.loggers or entry.train.callbacks:
            from onevector.training.plugins import check_plugins

            check_plugins(entry.train)


def _code_in(experiment: Experiment) -> dict[str, object]:
    """By its key."""
    code: dict[str, object] = {"train.loggers": experiment.train.loggers}
    for name, entry in experiment.models.items():
        code[f"train.callbacks of {name}"] = entry.train.callbacks
    for name, system in experiment.evaluate.systems.items():
        code[f"evaluate.systems.{name}"] = code_file(system) and system
    return {key: value for key, value in code.items() if value}


def _outside_systems(experiment: Experiment, folder: RunFolder, trust_code: bool) -> dict[str, System]:
    data, evaluate = experiment.data, experiment.evaluate
    refuse_unknown_names(evaluate.prompts, "a prompt under evaluate.prompts", evaluate.systems)
    options = SystemOptions(
        out=folder.path,
        source_lang=data.source_lang,
        target_lang=data.output_lang,
        prompts=evaluate.prompts,
        trust_code=trust_code,
        device=experiment.train.accelerator,
        evaluate=evaluate,
        fast_path=experiment.train.fast_path,
    )
    systems = {}
    for name, given in evaluate.systems.items():
        try:
            systems[name] = open_system(name, given, options)
        except OnevectorError as error:
            raise OnevectorError(f"evaluate.systems.{name}: {error}") from error
    return systems
