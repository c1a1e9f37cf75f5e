"""Which models a command trains, which it replaces, and which it leaves out."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from onevector.config.schema import HARDWARE_KEYS, DataConfig, Experiment
from onevector.config.tree import as_override, difference
from onevector.errors import OnevectorError
from onevector.runs.job import Job
from onevector.runtime.progress import log
from onevector.storage.files import discard_folder, replace_folder
from onevector.storage.model_folder import METADATA, foreign_file
from onevector.storage.run_folder import finished_models


@dataclass
class Plan:
    to_train: list[Job] = field(default_factory=list)
    replaced: list[Job] = field(default_factory=list)  # each gives way to its replacement
    stale: list[Job] = field(default_factory=list)  # replacements that were begun with yet other settings or code

    def lay_out(self, data: DataConfig) -> None:
        for job in self.stale:
            discard_folder(job.folder)
        for job in self.to_train:
            job.lay_out(data)

    def swap_in_replacements(self) -> None:
        """Only when all have finished: until then the run is whole as it was."""
        for job in self.replaced:
            replace_folder(job.folder, job.replacement().folder)


def plan_training(jobs: list[Job], overwrite: bool, retrain: Collection[str]) -> Plan:
    if not overwrite:
        refuse_conflicts([job for job in jobs if job.name not in retrain])
    plan = Plan()
    for job in jobs:
        new = job.replacement()
        if job.has_weights():
            # Weights that cannot be resumed would be written over by the first validation.
            is_replaced = job.conflict() or job.name in retrain or not (job.has_checkpoint() or job.is_trained())
        else:
            is_replaced = new.is_trained()  # a kill came in the middle of the swap
        if is_replaced:
            plan.replaced.append(job)
            if job.has_weights() and (new.conflict() or new.has_older_model_code()):
                plan.stale.append(new)
            elif new.is_trained():
                continue
            plan.to_train.append(new)
        elif job.is_trained():
            log.info(f"Already trained: {job.label}")
        else:
            plan.to_train.append(job)
    unclaimed = [job for job in plan.to_train if not (job.folder / METADATA).exists()]
    for job in [*plan.replaced, *plan.stale, *unclaimed]:
        if file := foreign_file(job.folder):
            raise OnevectorError(f"{file} is not onevector's, and this model's folder would be replaced. Move it.")
    kept = [job for job in jobs if all(job is not other for other in plan.replaced)]
    if older := list(dict.fromkeys(job.name for job in kept if job.has_older_model_code())):
        flags = " ".join(f"--retrain {shlex.quote(name)}" for name in older)
        log.info(f"Note: onevector's own model code has changed since training. To train from the start, add {flags}.")
    return plan


def refuse_conflicts(jobs: list[Job]) -> None:
    if conflicts := [(job, conflict) for job in jobs if (conflict := job.conflict())]:
        job, conflict = conflicts[0]
        others = f" So were {len(conflicts) - 1} more." if len(conflicts) > 2 else " So was one more."
        longer = as_override(["models", job.name, "train", "init_from"], None).replace("=null", "=")
        advice = "Choose another --out to keep both, or pass --overwrite to `run` or `train` to train the changed "
        advice += "models again."
        if "train.steps from" in conflict:
            start = longer + shlex.quote(str(job.folder))
            advice += f" To train a finished model longer, start from it in a new --out: {start}"
        raise OnevectorError(f"{conflict}{others if conflicts[1:] else ''} {advice}")


def refuse_to_start_from_itself(jobs: list[Job]) -> None:
    starts = {job.spec.parent.folder.resolve() for job in jobs if job.spec.parent}
    for job in jobs:
        if job.folder.resolve() in starts and (job.spec.parent or job.conflict()):
            raise OnevectorError(
                f"train.init_from names {job.folder}, which this run would replace. Choose another --out."
            )


def left_out(experiment: Experiment, out: Path) -> list[str]:
    """A warning for each trained model in the folder that the experiment does not name."""
    shared = experiment.model.model_dump(mode="json")
    shared["train"] = experiment.train.model_dump(mode="json", exclude=HARDWARE_KEYS)
    warnings = []
    for name, seeds in finished_models(out).items():
        if name not in experiment.models:
            recipe = next(iter(seeds.values())).recipe
            entry = recipe.model.model_dump(mode="json")
            entry["train"] = recipe.train.model_dump(mode="json", exclude=HARDWARE_KEYS)
            what, remedy = name, as_override(["models", name], difference(shared, entry))
        elif spare := sorted(set(seeds) - set(experiment.seeds_of(name))):
            what = f"{name} with seed {', '.join(map(str, spare))}"
            remedy = as_override(["models", name, "seeds"], [*experiment.seeds_of(name), *spare])
        else:
            continue
        warnings.append(
            f"{out} also holds the trained model {what}, which this command leaves out. To include it, add {remedy}"
        )
    return warnings
