"""`--dry-run`: what a command would train, and how long that would take."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from tabulate import tabulate

from onevector.config.schema import Experiment
from onevector.errors import OnevectorError
from onevector.reporting.words import duration
from onevector.runs.jobs import Job, plan_training
from onevector.runs.stages import Options, Run, Stage
from onevector.runtime.devices import now, pick_device
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import ProgressCallback
from onevector.runtime.workers import Task, run_side_by_side
from onevector.storage.model_folder import ModelMetadata
from onevector.training.sampler import BucketBatchSampler

_STEPS = 20


def dry_run(stage: Stage, experiment: Experiment, out: Path, options: Options) -> str:
    """It prepares the data, which is cached, and writes nothing else."""
    if stage not in ("run", "train") or launched_ranks()[1] > 1:
        raise OnevectorError("--dry-run times `run` or `train` in one process. Give it to those, without a launcher.")
    run = Run(experiment, out, stage, options)
    jobs = run.prepare()[1]
    to_train = {job.label for job in plan_training(jobs, options.overwrite, options.retrain).to_train}
    models = {job.name: job for job in jobs}
    tasks = [Task(f"Timing {name}", partial(_miniature, job)) for name, job in models.items()]
    found = dict(zip(models, run_side_by_side(tasks, run.workers, run.threads), strict=True))
    rows, times = [], [0.0]
    for job in jobs:
        parameters, passes, seconds = found[job.name]
        times += [seconds] * (job.label in to_train)
        rows.append([job.name, job.seed, parameters, passes, duration(seconds) if job.label in to_train else "done"])
    header = ["Model", "Seed", "Parameters", "Passes over the data", "Training"]
    return (
        f"{tabulate(rows, header, intfmt=',', floatfmt='.2f')}\n\n"
        f"Expected total: {duration(max(*times, sum(times) / run.workers))}, with {run.workers} at a time on one "
        f"device. Not counted: a frozen encoder's vectors, validation, translating, studies and the report."
        f"\nNothing was written to {out}."
    )


def _miniature(job: Job, progress: ProgressCallback) -> tuple[int, float, float]:
    """The parameters, the passes and the seconds. The curriculum and the sampled softmax shrink with the steps."""
    train, metadata, times = job.metadata.recipe.train, job.metadata.model_copy(deep=True), list[float]()
    # A tiny rate keeps any model from diverging. And recording CUDA graphs would be most of so few steps.
    changes = {"steps": _STEPS, "validate_every": _STEPS, "learning_rate": 1e-9, "devices": 1, "num_nodes": 1}
    changes["fast_path"] = train.fast_path and pick_device(train.accelerator).type == "cpu"
    metadata.recipe.train = train.model_copy(update=changes)
    with tempfile.TemporaryDirectory() as folder:
        job.prepared.tokenizer.save(Path(folder))
        replace(job, folder=Path(folder), metadata=metadata).train(lambda *_: times.append(now()))
        outcome = ModelMetadata.read(Path(folder)).outcome
    sampler = BucketBatchSampler(job.prepared.split("train").index, train, job.seed)
    seconds = train.steps * (times[-1] - times[0]) / (_STEPS - 1)
    return outcome.parameters if outcome else 0, sum(map(len, sampler.planned())) / sampler.pairs, seconds
