"""`--dry-run`: what a command would train, and how long that would take."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from onevector.config.schema import Experiment
from onevector.errors import OnevectorError
from onevector.reporting.words import duration
from onevector.runs.folder import RunFolder
from onevector.runs.jobs import Job
from onevector.runs.planning import plan_training
from onevector.runs.request import Options, Stage, read_request
from onevector.runs.steps import hardware_for, prepare_jobs
from onevector.runtime.devices import now
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import ProgressCallback
from onevector.runtime.workers import Task
from onevector.storage.model_folder import ModelMetadata
from onevector.training.sampler import BucketBatchSampler

_STEPS = 20


class _Estimate(NamedTuple):
    parameters: int
    passes: float  # over the data
    seconds: float


def dry_run(stage: Stage, experiment: Experiment, out: Path, options: Options) -> str:
    """It prepares the data, which is cached, and writes nothing else."""
    if stage not in ("run", "train") or launched_ranks().world > 1:
        raise OnevectorError("--dry-run times `run` or `train` in one process. Give it to those, without a launcher.")
    folder = RunFolder(out)
    folder.claim(experiment.origin)
    request = read_request(stage, experiment, folder, options)
    hardware = hardware_for(request)
    jobs = prepare_jobs(request, folder, hardware.threads).jobs
    to_train = {job.label for job in plan_training(jobs, options, request.outside_paths).to_train}
    one_seed_of = {job.name: job for job in jobs}
    hardware.fit_workers_to_the_card(lambda: max(job.training_bytes() for job in one_seed_of.values()))
    tasks = [Task(f"Timing {name}", partial(_miniature, job)) for name, job in one_seed_of.items()]
    estimates = dict(zip(one_seed_of, hardware.side_by_side(tasks), strict=True))

    rows = []
    for job in jobs:
        estimate = estimates[job.name]
        time = duration(estimate.seconds) if job.label in to_train else "done"
        rows.append([job.name, job.seed, estimate.parameters, estimate.passes, time])
    seconds = [estimates[job.name].seconds for job in jobs if job.label in to_train]
    total = max([*seconds, sum(seconds) / hardware.workers])
    header = ["Model", "Seed", "Parameters", "Passes over the data", "Training"]
    return (
        f"{tabulate(rows, header, intfmt=',', floatfmt='.2f')}\n\n"
        f"Expected total: {duration(total)}, with {hardware.workers} at a time on one "
        f"device. Not counted: a frozen encoder's vectors, validation, translating, studies and the report."
        f"\nNothing was written to {out}."
    )


def _miniature(job: Job, progress: ProgressCallback) -> _Estimate:
    """The curriculum and the sampled softmax shrink with the steps."""
    train = job.metadata.recipe.train
    metadata = job.metadata.model_copy(deep=True)
    metadata.recipe.train = train.model_copy(
        update={
            "steps": _STEPS,
            "validate_every": _STEPS,
            "learning_rate": 1e-9,  # so that no model diverges
            "devices": 1,
            "num_nodes": 1,
            "loggers": [],
            "callbacks": [],
        }
    )
    times: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        job.prepared.tokenizer.save(Path(folder))
        miniature = replace(job, folder=Path(folder), metadata=metadata)
        miniature.train(lambda *_: times.append(now()), may_use_graphs=False)  # to record would be most of the time
        outcome = ModelMetadata.read(Path(folder)).outcome
    assert outcome
    sampler = BucketBatchSampler(job.prepared.split("train").index, train, job.seed)
    passes = sum(map(len, sampler.planned())) / sampler.pairs
    seconds_a_step = (times[-1] - times[0]) / (_STEPS - 1)
    return _Estimate(outcome.parameters, passes, train.steps * seconds_a_step)
