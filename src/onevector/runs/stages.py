"""The main job and its stages. Each skips what is done, and resumes the rest."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onevector.config.schema import Experiment
from onevector.evaluation.results import Results
from onevector.runs.folder import RunFolder
from onevector.runs.hardware import Hardware, Launch
from onevector.runs.planning import plan_training, refuse_unfinished, warn_of_models_left_out
from onevector.runs.request import Options, Stage, read_request
from onevector.runs.steps import config_of, hardware_for, prepare_jobs, publish, restore_vocabularies, score, translate
from onevector.runs.training import train, train_under_launcher
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import waiting
from onevector.runtime.seeding import generators_restored

_TURN = threading.Lock()  # a run changes settings of the whole process, such as torch's threads


def run(experiment: Experiment, out: Path, options: Options) -> Results:
    with Launch.joined(experiment.train) as launch, RunFolder.open(out, experiment.origin) as folder:
        request = read_request("run", experiment, folder, options)
        hardware = hardware_for(request)
        work = prepare_jobs(request, folder, hardware.threads)
        config = config_of(request, work, folder, hardware)
        plan = plan_training(work.jobs, options, request.outside_paths)
        train(plan, request.experiment.data, folder, config, hardware, launch)
        models = translate(request, work, folder, hardware)
        scored = score(request, work, models, hardware)
        results = publish(scored, models, work.published, config, folder)
        warn_of_models_left_out(experiment, folder)
    return results


def prepare_only(experiment: Experiment, out: Path, options: Options) -> None:
    with RunFolder.open(out, experiment.origin) as folder:
        request = read_request("prepare", experiment, folder, options)
        # Data may be prepared on a node that has no GPU.
        one_cpu = experiment.train.model_copy(update={"accelerator": "cpu", "devices": 1, "num_nodes": 1})
        hardware = Hardware(one_cpu, request.model_count, request.prefers_cpu_bfloat16)
        work = prepare_jobs(request, folder, hardware.threads)
        if not folder.has_models():
            folder.write_config(config_of(request, work, folder, hardware))


def train_only(experiment: Experiment, out: Path, options: Options) -> None:
    with Launch.joined(experiment.train) as launch, RunFolder.open(out, experiment.origin) as folder:
        request = read_request("train", experiment, folder, options)
        hardware = hardware_for(request)
        work = prepare_jobs(request, folder, hardware.threads)
        plan = plan_training(work.jobs, options, request.outside_paths)
        train(plan, request.experiment.data, folder, config_of(request, work, folder, hardware), hardware, launch)
        restore_vocabularies(work.jobs, folder)
        warn_of_models_left_out(experiment, folder)


def evaluate_only(experiment: Experiment, out: Path, options: Options) -> Results:
    with RunFolder.open(out, experiment.origin) as folder:
        request = read_request("evaluate", experiment, folder, options)
        hardware = hardware_for(request)
        work = prepare_jobs(request, folder, hardware.threads)
        refuse_unfinished(work.jobs)
        models = translate(request, work, folder, hardware)
        scored = score(request, work, models, hardware)
        results = publish(scored, models, work.published, config_of(request, work, folder, hardware), folder)
        warn_of_models_left_out(experiment, folder)
    return results


def run_stage(stage: Stage, experiment: Experiment, out: Path, options: Options) -> Results | None:
    """Results come back from `run` and `evaluate`, and under a launcher only in the first process."""
    stages = {"run": run, "prepare": prepare_only, "train": train_only, "evaluate": evaluate_only}
    with _own_turn(), generators_restored():
        if launched_ranks().rank == 0:
            return stages[stage](experiment, out, options)
        if stage in ("run", "train"):
            with Launch.joined(experiment.train) as launch:
                assert launch
                train_under_launcher([], Hardware(experiment.train, models=1), launch)
        return None


@contextmanager
def _own_turn() -> Iterator[None]:
    if not _TURN.acquire(blocking=False):
        with waiting("Waiting for a run in another thread of this process."):
            _TURN.acquire()
    try:
        yield
    finally:
        _TURN.release()
