"""Each model and seed of an experiment: what its folder holds, and whether to train it, replace it or leave it."""

import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from onevector.config.entries import entry_for
from onevector.config.overrides import as_override
from onevector.config.schema import DataConfig, Experiment
from onevector.data.prepared import PreparedCorpus
from onevector.errors import OnevectorError
from onevector.runs.folder import finished_models
from onevector.runs.specs import ModelSpec
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, check_digests, write_bytes
from onevector.storage.model_folder import METADATA, TRAINED_ON, WEIGHTS, ModelMetadata, foreign_file
from onevector.translator import Translator


@dataclass
class Job:
    name: str
    folder: Path  # its MODEL_DIR
    spec: ModelSpec
    metadata: ModelMetadata  # what the experiment asks for
    prepared: PreparedCorpus

    @property
    def seed(self) -> int:
        return self.metadata.recipe.seed

    @property
    def label(self) -> str:
        return f"{self.name}, seed {self.seed}"

    def replacement(self) -> "Job":
        """The same job in a folder beside this one, which it takes over only when it has finished."""
        return replace(self, folder=self.folder.with_name(f"next-{self.folder.name}"))

    def has_checkpoint(self) -> bool:
        return any(self.folder.glob("checkpoints/*.safetensors"))

    def has_weights(self) -> bool:
        return (self.folder / WEIGHTS).exists() or self.has_checkpoint()

    def conflict(self) -> str | None:
        """Why the training that the folder holds is not what is asked for, if it is not."""
        if not self.has_weights():
            return None
        try:
            changes = self.metadata.changes_from(ModelMetadata.read(self.folder), self.spec.defaults)
        except DamagedFile:
            return f"{self.folder} holds weights, but its {METADATA} is missing or damaged."
        return f"{self.folder} was trained before these changed: {'; '.join(map(str, changes))}." if changes else None

    def has_older_model_code(self) -> bool:
        return self.has_weights() and ModelMetadata.read(self.folder).model_code != self.metadata.model_code

    def is_trained(self) -> bool:
        """Only the weights count. The vocabulary can be restored from the prepared data."""
        try:
            outcome = ModelMetadata.read(self.folder).outcome
            check_digests(self.folder, {WEIGHTS: outcome.files.get(WEIGHTS, "") if outcome else ""})
        except DamagedFile:
            return False
        return not self.conflict()

    def restore_vocabulary(self) -> None:
        for name, content in self.prepared.tokenizer.files().items():
            if not (self.folder / name).exists() or (self.folder / name).read_bytes() != content:
                log.warning(f"{self.folder / name} was missing or damaged, and is restored.")
                write_bytes(self.folder / name, content)

    def lay_out(self, data: DataConfig) -> None:
        if self.has_weights():
            stored = ModelMetadata.read(self.folder)
            self.metadata.model_code = stored.model_code  # the code that training began with
            if stored.outcome:
                log.warning(f"The weights in {self.folder} are damaged, and will be made again.")
        keys, self.metadata.knows_its_sources = self.spec.sources(self.prepared, data)
        files = self.prepared.tokenizer.files() | {TRAINED_ON: keys.tobytes()}
        self.metadata.lay_out(self.folder, files, self.spec.code)

    def train(self, progress: ProgressCallback) -> None:
        from onevector.training.fit import Training, fit  # Lightning is slow to import, and translating needs none

        self.spec.check_unchanged()
        fit(Training(self.name, self.folder, self.metadata, self.spec.code, self.prepared), progress)

    def translator(self) -> Translator:
        # The experiment's own code and tokenizer: a copy in the folder may have come from anywhere.
        self.spec.check_unchanged()
        model, train, tokenizer = self.metadata.recipe.model, self.metadata.recipe.train, self.prepared.tokenizer
        return Translator.open(self.folder, model, self.spec.code, tokenizer, train.accelerator, train.fast_path)


@dataclass
class Plan:
    to_train: list[Job] = field(default_factory=list)
    replaced: list[Job] = field(default_factory=list)  # each gives way to its replacement
    stale: list[Job] = field(default_factory=list)  # replacements that were begun with yet other settings or code


def plan_training(jobs: list[Job], overwrite: bool, retrain: Collection[str]) -> Plan:
    starts = {job.spec.parent.folder.resolve() for job in jobs if job.spec.parent}
    for job in jobs:
        if job.folder.resolve() in starts and (job.spec.parent or job.conflict()):
            raise OnevectorError(
                f"train.init_from names {job.folder}, which this run would replace. Choose another --out."
            )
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


def left_out(experiment: Experiment, out: Path) -> list[str]:
    """A warning for each trained model in the folder that the experiment does not name."""
    warnings = []
    for name, seeds in finished_models(out).items():
        if name not in experiment.models:
            recipe = next(iter(seeds.values())).recipe
            what, remedy = name, as_override(["models", name], entry_for(recipe.model, recipe.train, experiment))
        elif spare := sorted(set(seeds) - set(experiment.seeds_of(name))):
            what = f"{name} with seed {', '.join(map(str, spare))}"
            remedy = as_override(["models", name, "seeds"], [*experiment.seeds_of(name), *spare])
        else:
            continue
        warnings.append(
            f"{out} also holds the trained model {what}, which this command leaves out. To include it, add {remedy}"
        )
    return warnings
