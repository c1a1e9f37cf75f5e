"""`--dry-run`: what a command would do, and how long it would take."""

import heapq
import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from tabulate import tabulate

from onevector.config.schema import Experiment, Study
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import END
from onevector.errors import OnevectorError
from onevector.evaluation import studies
from onevector.model import ops
from onevector.model.search import ModelStepper, beam_search
from onevector.report.words import duration
from onevector.runs.evaluation import Evaluation
from onevector.runs.stages import Run, Stage
from onevector.runtime.devices import now, pick_device
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import ProgressCallback
from onevector.runtime.workers import Task, run_side_by_side
from onevector.translator import Translator, pad

_SEARCHED = 32  # sentences of middling length


@dataclass
class Estimate:
    """For one seed of a model, in seconds."""

    parameters: int
    passes: float
    start: float  # of a process
    training: float
    translating: float
    studies: dict[Study, float | None]


def dry_run(stage: Stage, experiment: Experiment, out: Path, overwrite: bool, retrain: Collection[str]) -> str:
    """It prepares the data, which is cached, and writes nothing else."""
    if stage not in ("run", "train") or launched_ranks()[1] > 1:
        raise OnevectorError("--dry-run times `run` or `train` in one process. Give it to those, without a launcher.")
    run = Run(experiment, out, stage, overwrite, retrain)
    inputs, jobs = run.prepare()
    evaluations = [run.evaluation(job, inputs) for job in jobs]
    to_train = {job.label for job in run.plan(jobs).to_train}
    first_seeds, alone = evaluations[: len(experiment.models)], run.workers == 1 or len(experiment.models) == 1
    tasks = [Task(f"Timing {each.job.name}", partial(_estimate, each, alone)) for each in first_seeds]
    found = dict(zip(experiment.models, run_side_by_side(tasks, run.workers, run.threads), strict=True))

    training, translating, rows, studying, uncounted = [], [], [], 0.0, set()
    for job, evaluation in zip(jobs, evaluations, strict=True):
        estimate, trains = found[job.name], job.label in to_train
        is_new = trains or not job.is_trained()
        searches = stage == "run" and (is_new or not evaluation.translations().read())
        training.append(estimate.start + estimate.training if trains else 0)
        translating.append(estimate.start / 2 + estimate.translating if searches else 0)  # it imports no Lightning
        for name in evaluation.studies if stage == "run" else ():
            if is_new or not evaluation.measurement(name).read():
                studying += estimate.studies[name] or 0
                uncounted |= {name} if estimate.studies[name] is None else set()
        times = [duration(training[-1]) if trains else "done", duration(translating[-1]) if searches else "-"]
        rows.append([job.name, job.seed, f"{estimate.parameters:,}", f"{estimate.passes:.2f}", *times])
    total = _finish_time(training, run.workers) + _finish_time(translating, run.workers) + studying
    header = ["Model", "Seed", "Parameters", "Passes over the data", "Training", "Translating"]
    lines = [tabulate(rows, header, disable_numparse=True, colalign=["left"] + ["right"] * 5), ""]
    with_studies = f" and {duration(studying)} of studies" if studying else ""
    lines.append(f"Expected total: {duration(total)}, with {run.workers} at a time{with_studies}.")
    if stage == "run":
        lines.append(f"Not counted: drawing the report{''.join(f', the {name} study' for name in sorted(uncounted))}.")
    if experiment.train.devices * experiment.train.num_nodes > 1:
        lines.append("Training was timed on one device.")
    return "\n".join([*lines, f"Nothing was written to {out}."])


def _finish_time(tasks: list[float], workers: int) -> float:
    free = [0.0] * workers
    for seconds in tasks:
        heapq.heapreplace(free, free[0] + seconds)
    return max(free)


def _estimate(evaluation: Evaluation, in_this_process: bool, progress: ProgressCallback) -> Estimate:
    from onevector.training.datamodule import TranslationDataModule
    from onevector.training.module import TranslationModule
    from onevector.training.timing import expected_training

    progress(0, None, "timing")
    job = evaluation.job
    prepared, recipe = Prepared(job.data), job.metadata.recipe
    module = TranslationModule.untrained(job.metadata, job.spec.code, prepared)
    data = TranslationDataModule(prepared, recipe.train, recipe.seed)
    start = 0.0 if in_this_process else time.process_time()
    training, passes = expected_training(module, data)
    translator = Translator(module.model.to(pick_device(recipe.train.accelerator)), prepared.tokenizer)
    translator.fast_path, parameters = recipe.train.fast_path, sum(p.numel() for p in module.parameters())
    searching = _search_seconds(evaluation, translator)
    expected = {name: studies.expected_seconds(name, evaluation.context(translator)) for name in evaluation.studies}
    return Estimate(parameters, passes, start, training, searching, expected)


@torch.inference_mode()
def _search_seconds(evaluation: Evaluation, translator: Translator) -> float:
    """An untrained model does not know when to stop, so it is made to write as much as the references hold."""
    settings, tokenizer = evaluation.settings, translator.tokenizer
    pairs = [*Prepared(evaluation.job.data).sentences(settings.split), *chain(*evaluation.other_tests.values())]
    sources = tokenizer.source.encode([source for source, _ in pairs])
    targets = tokenizer.target.encode([target for _, target in pairs])
    longer_half = sorted(range(len(pairs)), key=lambda row: len(sources[row]))[len(pairs) // 2 :]
    middling = longer_half[: min(_SEARCHED, settings.batch_size)]
    total, caps = sum(len(ids) + 1 for ids in targets), [len(targets[row]) + 1 for row in middling]
    translator.model.output_bias[END] = -1e4
    start = now()
    with ops.fast_path(translator.fast_path, settings.approximate):
        stepper = ModelStepper(translator.model, pad([sources[row] + [END] for row in middling], translator.device))
        beam_search(stepper, torch.tensor(caps, device=translator.device), settings.beam)
    return (now() - start) * total / sum(caps)
