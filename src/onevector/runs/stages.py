"""The stages in order: prepare, train, evaluate, report. Each skips what is done and resumes the rest."""

import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import torch

from onevector.config import loading
from onevector.config.schema import Experiment
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.results import Results
from onevector.runs import publish
from onevector.runs.evaluation import Evaluation
from onevector.runs.inputs import Inputs, read_inputs, show_length_limits
from onevector.runs.job import Job
from onevector.runs.models import ModelSpec
from onevector.runs.ownership import RUN, STORED, OutFolder
from onevector.runs.parents import Parent
from onevector.runs.plan import Plan, left_out, plan_training, refuse_conflicts, refuse_to_start_from_itself
from onevector.runs.results import about, collect
from onevector.runtime.devices import computing, core_count, device_name, pick_device, pick_precision
from onevector.runtime.launchers import check_devices, in_slurm_shell, launched_ranks
from onevector.runtime.progress import log, waiting
from onevector.runtime.seeding import generators_restored
from onevector.runtime.workers import Task, as_ranks, run_here, run_side_by_side
from onevector.storage.files import locked
from onevector.storage.run_folder import CONFIG, MODELS, RESULTS, data_for, finished_models, model_folder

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
                run.train(jobs, inputs, from_first if together else None)
        for job in jobs:
            if job.is_trained():
                job.restore_vocabulary()
        results = None if stage == "train" else run.evaluate(jobs, inputs)
        for warning in left_out(run.experiment, run.out):
            log.warning(warning)
        return results


class Run:
    def __init__(self, experiment: Experiment, out: Path, stage: Stage, overwrite: bool, retrain: Collection[str]):
        """Whatever can be found wrong without the data is found here, before any work."""
        experiment = experiment.model_copy(update={"data": data_for(out, experiment.data)})
        self.experiment, self.out, self.overwrite, self.retrain = experiment, out, overwrite, retrain
        train, self.scores = experiment.train, stage in ("run", "evaluate")
        for name in retrain:
            if stage not in ("run", "train"):
                raise OnevectorError(f"`{stage}` trains nothing. Pass --retrain to `run` or `train`.")
            if name not in experiment.models:
                raise OnevectorError(f"--retrain: there is no model '{name}'. {suggest(name, experiment.models)}")
        # Data may be prepared on a node that has no GPU.
        self.device = torch.device("cpu") if stage == "prepare" else pick_device(train.accelerator, "train.accelerator")
        trains = stage in ("run", "train")
        self.specs = {name: ModelSpec(system, self._parent(name, trains)) for name, system in experiment.models.items()}
        # From all the models and not those left to do: a resumed run must have the same threads to
        # give the same weights.
        models = sum(len(experiment.seeds_of(name)) for name in experiment.models)
        self.workers = min(models, train.workers or (core_count() if self.device.type == "cpu" else 1))
        self.threads = train.threads or max(1, core_count() // (train.devices if train.devices > 1 else self.workers))
        if stage != "prepare":
            check_devices(train, self.device)
            self._announce_device(models)

    def _parent(self, name: str, trains: bool) -> Parent | None:
        parent, seeds = self.experiment.models[name].train.init_from, self.experiment.seeds_of(name)
        if parent and name not in self.retrain and set(seeds) <= finished_models(self.out).get(name, {}).keys():
            return Parent.of_finished(parent, model_folder(self.out, name, seeds[0]), trains)
        return Parent.read(parent) if parent else None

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
        """The data, and a job for each model and seed. First seeds come first."""
        experiment = self.experiment
        inputs = read_inputs(experiment.data, experiment.evaluate, self.specs.values())
        prepared, longest, jobs = inputs.prepared, inputs.longest_source(experiment.evaluate), []
        if self.scores and inputs.seen[None].all():
            raise OnevectorError(
                f"All {len(inputs.seen[None]):,} {experiment.evaluate.split} sentences were trained on, so none can be "
                "scored. Test on other text, with data.files.test, or use `train`, which scores nothing."
            )
        show_length_limits(prepared, (system.train.max_length for system in experiment.models.values()))
        for name, spec in self.specs.items():
            with computing(self.threads):
                spec.check_correctness(longest)
            for seed in experiment.seeds_of(name):
                metadata = spec.metadata(seed, prepared, experiment.data)
                jobs.append(Job(name, model_folder(self.out, name, seed), spec, metadata, prepared.folder))
        return inputs, sorted(jobs, key=lambda job: experiment.seeds_of(job.name).index(job.seed))

    def plan(self, jobs: list[Job]) -> Plan:
        refuse_to_start_from_itself(jobs)
        return plan_training(jobs, self.overwrite, self.retrain)

    def train(self, jobs: list[Job], inputs: Inputs, share: Callable[[list[Task]], list[Task]] | None) -> None:
        """Under a launcher, `share` gives the tasks to the other processes too."""
        plan, devices = self.plan(jobs), self.experiment.train.devices
        if not plan.replaced:
            self.write_config(inputs)
        plan.lay_out(self.experiment.data)
        tasks = [Task(f"Training {job.label}", job.train) for job in plan.to_train]
        if share:
            run_here(share(tasks), self.threads)
        elif devices == 1:
            run_side_by_side(tasks, self.workers, self.threads)
        else:
            for task in tasks:
                run_side_by_side(as_ranks(task, devices), devices, self.threads)
        if plan.replaced:
            OutFolder(self.out, RUN).write({}, keep=[CONFIG])  # results must not outlive their model
            plan.swap_in_replacements()
            self.write_config(inputs)

    def evaluation(self, job: Job, inputs: Inputs) -> Evaluation:
        experiment = self.experiment
        studies = experiment.studies if job.seed == experiment.seeds_of(job.name)[0] else []
        return Evaluation(job, experiment.data, experiment.evaluate, inputs.other_tests, studies, inputs.seen[None])

    def evaluate(self, jobs: list[Job], inputs: Inputs) -> Results:
        refuse_conflicts(jobs)
        for job in jobs:
            if not job.is_trained():
                raise OnevectorError(f"{job.folder} holds no finished model. Run `train` or `run` first.")
        evaluations = [self.evaluation(job, inputs) for job in jobs]
        tasks = [task for each in evaluations for task in each.translation_tasks() + each.study_tasks(timed=False)]
        run_side_by_side(tasks, self.workers, self.threads)
        run_here([task for each in evaluations for task in each.study_tasks(timed=True)], self.threads)  # alone

        models = {name: [each for each in evaluations if each.job.name == name] for name in self.specs}
        with computing(self.threads):
            counts, results, examples = collect(models, inputs, self.experiment.evaluate)
        results.about, results.report = about(self.experiment, inputs), self.experiment.report
        out = OutFolder(self.out, RUN)
        publish.publish(out, counts, results, examples, self.config(inputs), outside=inputs.systems)
        return results

    def config(self, inputs: Inputs) -> bytes:
        provenance = {
            "versions": publish.versions(),
            "device": self.device.type,
            "precision": pick_precision(self.experiment.train.precision, self.device),
            "working_folder": loading.relative(Path(), self.out),
            "data": inputs.provenance(),
        }
        return loading.dump(self.experiment, provenance).encode()

    def write_config(self, inputs: Inputs) -> None:
        """Where there are results, config.yaml describes them, and changes only with them."""
        if not (self.out / RESULTS).exists():
            OutFolder(self.out, RUN).write({CONFIG: self.config(inputs)}, keep=STORED)
