"""The stages in order: prepare, train, evaluate, report. Each skips what is done and resumes the rest."""

import threading
from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from onevector.config import loading
from onevector.config.paths import relative
from onevector.config.schema import Experiment
from onevector.data.prepare import prepare
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.results import RESULTS, Results
from onevector.migrations.folders import data_for
from onevector.reporting.page import PAGE, drawings
from onevector.runs.evaluation import Evaluation, collect, outside_tasks, versions
from onevector.runs.folder import CONFIG, MODELS, finished_models, model_folder, outside_outputs
from onevector.runs.inputs import Inputs, read_inputs
from onevector.runs.jobs import Job, left_out, plan_training, refuse_conflicts
from onevector.runs.outside import OutsideModel
from onevector.runs.ownership import RUN, STORED, OutFolder
from onevector.runs.published import Published
from onevector.runs.report import StoredRun
from onevector.runs.specs import ModelSpec, Parent
from onevector.runtime import devices
from onevector.runtime.cores import core_count
from onevector.runtime.launchers import launched_ranks
from onevector.runtime.progress import log, no_progress, waiting
from onevector.runtime.seeding import generators_restored
from onevector.runtime.workers import Task, as_ranks, run_here, run_side_by_side
from onevector.storage.files import discard_folder, json_bytes, locked, replace_folder

Stage = Literal["run", "prepare", "train", "evaluate"]

_TURN = threading.Lock()  # a run changes settings of the whole process, such as torch's threads


class Options(NamedTuple):
    """The command's flags."""

    overwrite: bool = False
    retrain: Collection[str] = ()
    only: Collection[str] = ()
    trust_code: bool = False


def run_stage(stage: Stage, experiment: Experiment, out: Path, options: Options) -> Results | None:
    """Results come back from `run` and `evaluate`, and under a launcher only in the first process."""
    if not _TURN.acquire(blocking=False):
        with waiting("Waiting for a run in another thread of this process."):
            _TURN.acquire()
    try:
        with generators_restored():
            return _run_stage(stage, Run(experiment, out, stage, options))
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
            OutFolder(run.out, RUN).claim([CONFIG, *STORED, PAGE, *drawings()])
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
    def __init__(self, experiment: Experiment, out: Path, stage: Stage, options: Options):
        """Whatever can be found wrong without the data is found here, before any work."""
        experiment = experiment.model_copy(update={"data": data_for(out, experiment.data)})
        if not experiment.data.revision and (out / CONFIG).is_file() and loading.read_provenance(out / CONFIG):
            earlier = loading.load(out / CONFIG).data  # a run keeps to the revision that it began with
            experiment.data.revision = earlier.revision if earlier.path == experiment.data.path else None
        self.experiment, self.out, self.options, self.published = experiment, out, options, Published([])
        train, self.scores, trains = experiment.train, stage in ("run", "evaluate"), stage in ("run", "train")
        if options.retrain and not trains:
            raise OnevectorError(f"`{stage}` trains nothing. Pass --retrain to `run` or `train`.")
        for flag, names in (("--retrain", options.retrain), ("--only", options.only)):
            for name in set(names) - experiment.models.keys():
                raise OnevectorError(f"{flag}: there is no model '{name}'. {suggest(name, experiment.models)}")
        self.only = {*options.only, *options.retrain} if options.only else set(experiment.models)
        self.outside = OutsideModel.all_of(experiment, options.trust_code)
        # Data may be prepared on a node that has no GPU.
        self.device = devices.pick_device("cpu" if stage == "prepare" else train.accelerator, "train.accelerator")
        self.specs, finished = {}, finished_models(out)
        for name, system in experiment.models.items():
            seeds, start = experiment.seeds_of(name), system.train.init_from
            is_finished = set(seeds) <= finished.get(name, {}).keys() and name not in options.retrain
            if name in self.only or is_finished:  # with --only, finished models keep their lines
                child = model_folder(out, name, seeds[0])
                parent = Parent.of_finished(start, child, trains) if start and is_finished else Parent.read(start)
                self.specs[name] = ModelSpec(system, parent, options.trust_code, child.parent)
        # From all the models and not those left to do: a resumed run must have the same threads to
        # give the same weights.
        models = sum(len(experiment.seeds_of(name)) for name in self.specs)
        self.workers = min(models, train.workers or (core_count() if self.device.type == "cpu" else 1))
        processes = train.devices if train.devices > 1 else self.workers
        self.threads = train.threads or max(1, core_count() // processes)
        if stage != "prepare":
            devices.check_devices(train.devices, train.num_nodes, self.device)
            self._announce_device(models)

    def _announce_device(self, models: int) -> None:
        train = self.experiment.train
        if launched_ranks()[0] == 0:
            name = devices.device_name(self.device, train.devices * train.num_nodes, self.threads)
            log.info(f"Device: {name}; precision: {devices.pick_precision(train.precision, self.device, True)}")
        if self.device.type == "cuda" and not train.workers and models > 1 and train.devices * train.num_nodes == 1:
            log.info(f"Models train one at a time. Small ones can share the card: add train.workers={min(4, models)}.")

    def prepare(self) -> tuple[Inputs, list[Job]]:
        """The data, and a job for each model and seed. First seeds come first."""
        experiment = self.experiment
        inputs = read_inputs(experiment.data, experiment.evaluate, self.specs.values(), self.outside)
        experiment.data.revision = inputs.prepared.manifest.get("reading", {}).get("revision")
        prepared, longest, jobs = inputs.prepared, inputs.longest_source(experiment.evaluate), []
        if self.scores and inputs.seen[None].all():
            raise OnevectorError(
                f"All {len(inputs.seen[None]):,} {experiment.evaluate.split} sentences were trained on, so none can be "
                "scored. Test on other text, with data.files.test, or use `train`, which scores nothing."
            )
        for name, spec in self.specs.items():
            with devices.computing(self.threads):
                spec.check_correctness(longest)
            for seed in experiment.seeds_of(name):
                metadata = spec.metadata(seed, prepared, experiment.data)
                jobs.append(Job(name, model_folder(self.out, name, seed), spec, metadata, prepared))
        # With --only, a finished model that would have to train again gives way to its published line.
        jobs = [job for job in jobs if job.name in self.only or job.is_trained()]
        if wanted := [name for name in experiment.models if all(job.name != name for job in jobs)]:
            self.published = Published.find(experiment, wanted, inputs)
            for warning in self.published.warnings:
                log.warning(warning)
        return inputs, sorted(jobs, key=lambda job: experiment.seeds_of(job.name).index(job.seed))

    def train(self, jobs: list[Job], inputs: Inputs, share: Callable[[list[Task]], list[Task]] | None) -> None:
        """Under a launcher, `share` gives the tasks to the other processes too."""
        plan, count = plan_training(jobs, self.options.overwrite, self.options.retrain), self.experiment.train.devices
        if not plan.replaced:
            self.write_config(inputs)
        for job in plan.stale:
            discard_folder(job.folder)
        for job in plan.to_train:
            job.lay_out(self.experiment.data)
        tasks = [Task(f"Training {job.label}", job.train) for job in plan.to_train]
        if share:
            run_here(share(tasks), self.threads)
        elif count == 1:
            run_side_by_side(tasks, self.workers, self.threads)
        else:
            for task in tasks:
                run_side_by_side(as_ranks(task, count), count, self.threads)
        if plan.replaced:  # only now that all have finished: until then the run is whole as it was
            OutFolder(self.out, RUN).write({}, keep=[CONFIG])  # results must not outlive their model
            for job in plan.replaced:
                replace_folder(job.folder, job.replacement().folder)
            self.write_config(inputs)

    def evaluate(self, jobs: list[Job], inputs: Inputs) -> Results:
        refuse_conflicts(jobs)
        for job in jobs:
            if not job.is_trained():
                raise OnevectorError(f"{job.folder} holds no finished model. Run `train` or `run` first.")
        evaluations = [Evaluation(job, self.experiment, inputs) for job in jobs]
        tasks = [task for each in evaluations for task in each.tasks(timed=False)] + outside_tasks(inputs, self.out)
        run_side_by_side(tasks, self.workers, self.threads)
        run_here([task for each in evaluations for task in each.tasks(timed=True)], self.threads)

        models = {job.name: [each for each in evaluations if each.job.name == job.name] for job in jobs}
        with devices.computing(self.threads):
            counts, results, examples, texts = collect(models, inputs, self.experiment, self.out)
        run = StoredRun(self.out, results, counts, examples)
        if self.published.order:
            run, results = self.published.join(run)
        # The outputs of evaluate.systems are kept as they were scored.
        kept = {
            outside_outputs(name): json_bytes({"format": 1, "outputs": texts.outputs[name]})
            for name in texts.outputs.keys() - models.keys()
        }
        OutFolder(self.out, RUN).publish(run.counts, results, run.examples, kept | {CONFIG: self.config(inputs)})
        return results

    def config(self, inputs: Inputs) -> bytes:
        provenance = {
            "versions": versions(),
            "device": self.device.type,
            "precision": devices.pick_precision(self.experiment.train.precision, self.device, True),
            "working_folder": relative(Path(), self.out),
            "data": inputs.provenance(),
        }
        return loading.dump(self.experiment, provenance).encode()

    def write_config(self, inputs: Inputs) -> None:
        """Where there are results, config.yaml describes them, and changes only with them."""
        if not (self.out / RESULTS).exists():
            OutFolder(self.out, RUN).write({CONFIG: self.config(inputs)}, keep=STORED)


def module_and_data(experiment: Experiment, name: str, seed: int, trust_code: bool) -> tuple[Any, Any]:
    """For `build`."""
    from onevector.training.datamodule import TranslationDataModule
    from onevector.training.module import TranslationModule

    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise OnevectorError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    specs = {key: ModelSpec(m, Parent.read(m.train.init_from), trust_code) for key, m in experiment.models.items()}
    evaluate = experiment.evaluate.model_copy(update={"other_tests": {}, "systems": {}})  # nothing is scored here
    prepared = read_inputs(experiment.data, evaluate, specs.values(), []).prepared
    metadata = specs[name].metadata(seed, prepared, experiment.data)
    module = TranslationModule.untrained(metadata, specs[name].code, prepared)
    in_vocabulary = partial(prepare, experiment.data, no_progress)
    return module, TranslationDataModule(prepared, module.config, seed, module.model, in_vocabulary)
