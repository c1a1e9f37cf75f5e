"""Which models are finished, which are to be trained, and which are to be replaced. Nothing is written here."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from onevector.config.entries import entry_for
from onevector.config.overrides import as_override
from onevector.config.schema import Experiment
from onevector.errors import OnevectorError
from onevector.runs.folder import RunFolder
from onevector.runs.jobs import Job
from onevector.runs.request import Options
from onevector.runtime.progress import log
from onevector.storage.model_folder import METADATA, foreign_file


@dataclass
class Plan:
    to_train: list[Job] = field(default_factory=list)
    replaced: list[Job] = field(default_factory=list)  # each gives way to its replacement
    stale: list[Job] = field(default_factory=list)  # replacements that were begun with yet other settings or code


def plan_training(jobs: list[Job], options: Options, outside_paths: dict[str, Path]) -> Plan:
    """`outside_paths` are those of evaluate.systems."""
    _refuse_to_replace_a_parent(jobs)
    if not options.overwrite:
        refuse_conflicts([job for job in jobs if job.name not in options.retrain])
    plan = Plan()
    for job in jobs:
        if _is_to_be_replaced(job, options.retrain):
            _plan_replacement(job, plan)
        elif job.is_trained():
            log.info(f"Already trained: {job.label}")
        else:
            plan.to_train.append(job)
    refuse_to_replace_systems(outside_paths, (job.folder for job in [*plan.replaced, *plan.stale, *plan.to_train]))
    _refuse_to_replace_foreign_files(plan)
    _note_older_model_code([job for job in jobs if all(job is not other for other in plan.replaced)])
    return plan


def _is_to_be_replaced(job: Job, retrain: Collection[str]) -> bool:
    if not job.has_weights():
        return job.replacement().is_trained()  # a kill came in the middle of the swap
    # Weights that cannot be resumed would be written over by the first validation.
    can_go_on = job.has_checkpoint() or job.is_trained()
    return job.conflict() is not None or job.name in retrain or not can_go_on


def _plan_replacement(job: Job, plan: Plan) -> None:
    new = job.replacement()
    plan.replaced.append(job)
    is_stale = job.has_weights() and (new.conflict() is not None or new.has_older_model_code())
    if is_stale:
        plan.stale.append(new)
    if is_stale or not new.is_trained():
        plan.to_train.append(new)


def _refuse_to_replace_a_parent(jobs: list[Job]) -> None:
    parents = {job.spec.parent.folder.resolve() for job in jobs if job.spec.parent}
    for job in jobs:
        if job.folder.resolve() in parents and (job.spec.parent or job.conflict()):
            raise OnevectorError(
                f"train.init_from names {job.folder}, which this run would replace. Choose another --out."
            )


def refuse_to_replace_systems(outside_paths: dict[str, Path], to_be_written: Iterable[Path]) -> None:
    for place in to_be_written:
        for name, path in outside_paths.items():
            if path.is_relative_to(place.resolve()):
                raise OnevectorError(
                    f"evaluate.systems.{name} is in {place}, which this command would replace. Copy it to a place "
                    "outside this run and name the copy, or choose another --out."
                )


def _refuse_to_replace_foreign_files(plan: Plan) -> None:
    unclaimed = [job for job in plan.to_train if not (job.folder / METADATA).exists()]
    for job in [*plan.replaced, *plan.stale, *unclaimed]:
        if file := foreign_file(job.folder):
            raise OnevectorError(f"{file} is not onevector's, and this model's folder would be replaced. Move it.")


def _note_older_model_code(jobs: list[Job]) -> None:
    if names := dict.fromkeys(job.name for job in jobs if job.has_older_model_code()):
        flags = " ".join(f"--retrain {shlex.quote(name)}" for name in names)
        log.info(f"Note: onevector's own model code has changed since training. To train from the start, add {flags}.")


def refuse_conflicts(jobs: list[Job]) -> None:
    conflicts = [(job, conflict) for job in jobs if (conflict := job.conflict()) is not None]
    if not conflicts:
        return
    (job, conflict), *others = conflicts
    sentences = [str(conflict)]
    if others:
        sentences.append(f"So were {len(others)} more." if len(others) > 1 else "So was one more.")
    sentences.append(
        "Choose another --out to keep both, or pass --overwrite to `run` or `train` to train the changed models again."
    )
    if any(change.key == "train.steps" for change in conflict.changes):
        start_from_it = as_override(["models", job.name, "train", "init_from"], job.folder)
        sentences.append(f"To train a finished model longer, start from it in a new --out: {start_from_it}")
    raise OnevectorError(" ".join(sentences))


def refuse_unfinished(jobs: list[Job]) -> None:
    refuse_conflicts(jobs)
    for job in jobs:
        if not job.is_trained():
            raise OnevectorError(f"{job.folder} holds no finished model. Run `train` or `run` first.")


def warn_of_models_left_out(experiment: Experiment, folder: RunFolder) -> None:
    """Those that the folder holds, and that the experiment does not name."""
    for name, seeds in folder.finished_models().items():
        if name not in experiment.models:
            recipe = next(iter(seeds.values())).recipe
            what = name
            remedy = as_override(["models", name], entry_for(recipe.model, recipe.train, experiment))
        elif spare := sorted(set(seeds) - set(experiment.seeds_of(name))):
            what = f"{name} with seed {', '.join(map(str, spare))}"
            remedy = as_override(["models", name, "seeds"], [*experiment.seeds_of(name), *spare])
        else:
            continue
        log.warning(
            f"{folder.path} also holds the trained model {what}, which this command leaves out. "
            f"To include it, add {remedy}"
        )
