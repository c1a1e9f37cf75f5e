"""`--dry-run`: what a command would do, and how long it would take."""

import heapq
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import torch
from tabulate import tabulate

from onevector import studies
from onevector.config.schema import Experiment
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import END
from onevector.errors import OnevectorError
from onevector.inference.search import ModelStepper, beam_search
from onevector.inference.translator import Translator, pad
from onevector.models import ops
from onevector.pipeline.stages import Run, Stage
from onevector.pipeline.train import Job
from onevector.runtime.devices import now, pick_device
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import ProgressCallback
from onevector.runtime.workers import Task, run_side_by_side

_SEARCHED = 32  # sentences of middling length


@dataclass
class Estimate:
    """For one seed of a model, in seconds."""

    parameters: int
    passes: float
    start: float  # of a process
    training: float
    translating: float
    studies: dict[str, float | None] = field(default_factory=dict)


def dry_run(stage: Stage, experiment: Experiment, out: Path, overwrite: bool, retrain: Collection[str]) -> str:
    """It prepares the data, which is cached, and writes nothing else."""
    if stage not in ("run", "train") or launched_ranks()[1] > 1:
        raise OnevectorError("--dry-run times `run` or `train` in one process. Give it to those, without a launcher.")
    run = Run(experiment, out, stage, overwrite, retrain)
    jobs = run.prepare()[1]
    to_train = {(job.name, job.seed) for job in run.plan(jobs).to_train}
    first_seeds, alone = jobs[: len(experiment.models)], run.workers == 1 or len(experiment.models) == 1
    tasks = [Task(f"Timing {job.name}", partial(_estimate, job, alone)) for job in first_seeds]
    found: dict[str, Estimate] = dict(
        zip(experiment.models, run_side_by_side(tasks, run.workers, run.threads), strict=True)
    )

    training, translating, rows, studying, uncounted = [], [], [], 0.0, set()
    for job in jobs:
        estimate, trains = found[job.name], (job.name, job.seed) in to_train
        searches = stage == "run" and (trains or not job.is_trained() or not job.translations())
        training.append((estimate.start + estimate.training) * trains)
        translating.append((estimate.start / 2 + estimate.translating) * searches)  # it imports no Lightning
        for name in experiment.studies if stage == "run" and job.seed == experiment.seeds[0] else ():
            if trains or not job.is_trained() or not job.measurement(name):
                studying += estimate.studies[name] or 0
                uncounted |= {name} if estimate.studies[name] is None else set()
        times = [_duration(training[-1]) if trains else "done", _duration(translating[-1]) if searches else "-"]
        rows.append([job.name, job.seed, f"{estimate.parameters:,}", f"{estimate.passes:.2f}", *times])
    total = _finish_time(training, run.workers) + _finish_time(translating, run.workers) + studying
    header = ["Model", "Seed", "Parameters", "Passes over the data", "Training", "Translating"]
    lines = [tabulate(rows, header, disable_numparse=True, colalign=["left"] + ["right"] * 5), ""]
    lines.append(
        f"Expected total: {_duration(total)}, with {run.workers} at a "
        f"time{f' and {_duration(studying)} of studies' * bool(studying)}."
    )
    if stage == "run":
        lines.append(f"Not counted: drawing the report{''.join(f', the {name} study' for name in sorted(uncounted))}.")
    if experiment.train.devices * experiment.train.num_nodes > 1:
        lines.append("Training was timed on one device.")
    return "\n".join([*lines, f"Nothing was written to {out}."])


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 100
        else f"{seconds / 60:.1f} min"
        if seconds < 6000
        else f"{seconds / 3600:.1f} h"
    )


def _finish_time(tasks: list[float], workers: int) -> float:
    free = [0.0] * workers
    for seconds in tasks:
        heapq.heapreplace(free, free[0] + seconds)
    return max(free)


def _estimate(job: Job, in_this_process: bool, progress: ProgressCallback) -> Estimate:
    from onevector.training.datamodule import TranslationDataModule
    from onevector.training.module import TranslationModule
    from onevector.training.timing import expected_training

    progress(0, None, "timing")
    prepared, recipe = Prepared(job.data), job.metadata.recipe
    module = TranslationModule.untrained(job.metadata, job.blueprint.code, prepared)
    data = TranslationDataModule(prepared, recipe.train, recipe.seed)
    start = 0.0 if in_this_process else time.process_time()
    training, passes = expected_training(module, data)
    translator = Translator(module.model.to(pick_device(recipe.train.accelerator)), prepared.tokenizer)
    estimate = Estimate(
        sum(p.numel() for p in module.parameters()), passes, start, training, _search_seconds(job, translator)
    )
    estimate.studies = {
        name: studies.expected_seconds(name, job.context(translator)) for name in job.experiment.studies
    }
    return estimate


@torch.inference_mode()
def _search_seconds(job: Job, translator: Translator) -> float:
    """An untrained model does not know when to stop, so it is made to write as much as the references hold."""
    settings, tokenizer = job.experiment.evaluate, translator.tokenizer
    pairs = [
        pair for test in [Prepared(job.data).sentences(settings.split), *job.other_tests.values()] for pair in test
    ]
    sources, targets = (
        side.encode(list(texts))
        for side, texts in zip((tokenizer.source, tokenizer.target), zip(*pairs, strict=True), strict=True)
    )
    middling = sorted(range(len(pairs)), key=lambda row: len(sources[row]))[len(pairs) // 2 :][
        : min(_SEARCHED, settings.batch_size)
    ]
    total, caps = sum(len(ids) + 1 for ids in targets), [len(targets[row]) + 1 for row in middling]
    translator.model.output_bias[END] = -1e4
    start = now()
    with ops.fast_path(job.experiment.train.fast_path, settings.approximate):
        stepper = ModelStepper(translator.model, pad([sources[row] + [END] for row in middling], translator.device))
        beam_search(stepper, torch.tensor(caps, device=translator.device), settings.beam)
    return (now() - start) * total / sum(caps)
