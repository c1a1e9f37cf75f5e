"""The stages in order: prepare, train, evaluate, report. Each skips what is done and resumes the rest."""

import threading
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal

import torch

from onevector import studies
from onevector.config.schema import Experiment
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.results import Results
from onevector.pipeline import publish
from onevector.pipeline.models import blueprints_of, inherited_tokenizer
from onevector.pipeline.plan import Plan, left_out, plan_training, refuse_conflicts, refuse_to_start_from_itself
from onevector.pipeline.prepare import Inputs, read_inputs
from onevector.pipeline.results import collect
from onevector.pipeline.train import Job, jobs_of
from onevector.runtime.devices import computing, core_count, device_name, pick_device, pick_precision
from onevector.runtime.launchers import check_devices, in_slurm_shell, launched_ranks
from onevector.runtime.progress import log, waiting
from onevector.runtime.seeding import generators_restored
from onevector.runtime.workers import Task, as_ranks, run_here, run_side_by_side
from onevector.storage.files import locked
from onevector.storage.run_folder import MODELS, RESULTS, data_for

Stage = Literal["run", "prepare", "train", "evaluate"]

_TURN = threading.Lock()  # a run changes settings of the whole process, such as torch's threads


def run_stage(
    stage: Stage, experiment: Experiment, out: Path, overwrite: bool = False, retrain: Collection[str] = ()
) -> Results | None:
    """Results come back from `run` and `evaluate`, and under a launcher only in the first process."""
    if not _TURN.acquire(blocking=False):
        with waiting("Waiting for a run in another thread of this process."):
            _TURN.acquire()
    try:
        with generators_restored():
            return _run_stage(stage, Run(experiment, out, stage, overwrite, retrain))
    finally:
        _TURN.release()


def _run_stage(stage: Stage, run: "Run") -> Results | None:
    rank, world = launched_ranks()
    together = world > 1 and stage in ("run", "train")
    with ExitStack() as folder_held:
        with ExitStack() as connected:
            if together:
                from onevector.training import distributed

                meeting = distributed.joined(run.device, run.experiment.train.timeout_seconds)
                from_first = connected.enter_context(meeting)
            if rank > 0:
                run_here(from_first(None) if together else [], run.threads)
                return None
            folder_held.enter_context(locked(run.out))
            publish.claim_for_experiment(run.out)
            inputs, jobs = run.prepare()
            if stage == "prepare":
                if not (run.out / MODELS).exists():
                    run.write_config(inputs)
                return None
            if stage != "evaluate":
                plan = run.plan(jobs)
                if not plan.replaced:
                    run.write_config(inputs)
                plan.lay_out()
                tasks = [Task(f"Training {job.label}", job.train) for job in plan.to_train]
                if together:
                    run_here(from_first(tasks), run.threads)
                else:
                    run.train(tasks)
                if plan.replaced:
                    publish.withdraw_results(run.out)
                    plan.swap_in_replacements()
                    run.write_config(inputs)
        results = None if stage == "train" else run.evaluate(jobs, inputs)
        for warning in left_out(run.experiment, run.out):
            log.warning(warning)
        return results


class Run:
    def __init__(self, experiment: Experiment, out: Path, stage: Stage, overwrite: bool, retrain: Collection[str]):
        """Whatever can be found wrong without the data is found here, before any work."""
        experiment = experiment.model_copy(update={"data": data_for(out, experiment.data)})
        self.experiment, self.out, self.overwrite, self.retrain = experiment, out, overwrite, retrain
        train = experiment.train
        for name in retrain:
            if stage not in ("run", "train"):
                raise OnevectorError(f"`{stage}` trains nothing. Pass --retrain to `run` or `train`.")
            if name not in experiment.models:
                raise OnevectorError(f"--retrain: there is no model '{name}'. {suggest(name, experiment.models)}")
        # Data may be prepared on a node that has no GPU.
        self.device = torch.device("cpu") if stage == "prepare" else pick_device(train.accelerator, "train.accelerator")
        self.blueprints = blueprints_of(experiment)
        # From all the models and not those left to do: a resumed run must have the same threads to
        # give the same weights.
        models = len(experiment.models) * len(experiment.seeds)
        self.workers = min(models, train.workers or (core_count() if self.device.type == "cpu" else 1))
        self.threads = train.threads or max(1, core_count() // (train.devices if train.devices > 1 else self.workers))
        if stage != "prepare":
            check_devices(train, self.device)
            self._announce_device(models)

    def _announce_device(self, models: int) -> None:
        train = self.experiment.train
        if launched_ranks()[0] == 0:
            name = device_name(self.device, train.devices * train.num_nodes, self.threads)
            log.info(f"Device: {name}; precision: {pick_precision(train.precision, self.device)}")
        if self.device.type == "cuda" and not train.workers and models > 1 and train.devices * train.num_nodes == 1:
            log.info(f"Models train one at a time. Small ones can share the card: add train.workers={min(4, models)}.")
        if in_slurm_shell() and train.devices > 1:
            log.info(
                "This looks like an interactive SLURM shell, so onevector starts a process for each device itself."
            )

    def prepare(self) -> tuple[Inputs, list[Job]]:
        inputs = read_inputs(self.experiment, inherited_tokenizer(self.blueprints))
        longest = inputs.longest_source(self.experiment.evaluate)
        with computing(self.threads):
            for blueprint in self.blueprints.values():
                blueprint.check_correctness(longest)
        return inputs, jobs_of(self.experiment, self.blueprints, inputs.prepared, inputs.other_tests, self.out)

    def plan(self, jobs: list[Job]) -> Plan:
        refuse_to_start_from_itself(jobs)
        return plan_training(jobs, self.overwrite, self.retrain)

    def config(self, inputs: Inputs) -> bytes:
        precision = pick_precision(self.experiment.train.precision, self.device)
        provenance = {"device": self.device.type, "precision": precision, "data": inputs.provenance()}
        return publish.config_bytes(self.experiment, provenance)

    def write_config(self, inputs: Inputs) -> None:
        """Where there are results, config.yaml describes them, and changes only with them."""
        if not (self.out / RESULTS).exists():
            publish.write_config(self.out, self.config(inputs))

    def train(self, tasks: list[Task]) -> None:
        devices = self.experiment.train.devices
        if devices == 1:
            run_side_by_side(tasks, self.workers, self.threads)
        else:
            for task in tasks:
                run_side_by_side(as_ranks(task, devices), devices, self.threads)

    def evaluate(self, jobs: list[Job], inputs: Inputs) -> Results:
        refuse_conflicts(jobs)
        for job in jobs:
            if not job.is_trained():
                raise OnevectorError(f"{job.folder} holds no finished model. Run `train` or `run` first.")
        tasks = [
            Task(
                f"Translating {other or self.experiment.evaluate.split} with {job.label}", partial(job.translate, other)
            )
            for job in jobs
            for other in [None, *job.other_tests]
            if not job.translations(other)
        ]
        run_side_by_side(tasks, self.workers, self.threads)
        self._study([job for job in jobs if job.seed == self.experiment.seeds[0]])
        with computing(self.threads):
            counts, results, examples = collect(self.experiment, inputs, jobs)
        publish.publish(self.out, counts, results, examples, self.config(inputs))
        return results

    def _study(self, jobs: list[Job]) -> None:
        shared: list[Task] = []
        timed: list[Task] = []
        for name in dict.fromkeys(self.experiment.studies):
            for job in jobs:
                if not job.measurement(name):
                    task = Task(f"The {name} study of {job.name}", partial(job.study, name))
                    (timed if studies.is_timed(name) else shared).append(task)
        run_side_by_side(shared, self.workers, self.threads)
        run_here(timed, self.threads)  # with the machine to itself
