"""The stages in order: prepare, train, evaluate, report. Each skips what is done and resumes the rest."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal

import torch

from onevector.config.schema import Experiment
from onevector.data.predefined import read_other_test
from onevector.data.prepare import prepare
from onevector.data.prepared import Prepared
from onevector.data.sampler import usable_rows
from onevector.errors import OnevectorError
from onevector.evaluation.buckets import THIN, buckets_of
from onevector.evaluation.counts import bleu_metric
from onevector.evaluation.results import Results
from onevector.inference.translator import pick_device
from onevector.pipeline import publish
from onevector.pipeline.collect import collect
from onevector.pipeline.jobs import Job, jobs_of, refuse_conflicts
from onevector.registry.checks import check_shapes
from onevector.runtime.devices import computing, core_count, launched_ranks
from onevector.runtime.progress import bars, log
from onevector.runtime.workers import Task, as_ranks, run_here, run_side_by_side
from onevector.storage.files import locked
from onevector.storage.text import Pair

Stage = Literal["run", "prepare", "train", "evaluate"]


def run_stage(stage: Stage, experiment: Experiment, out: Path, overwrite: bool) -> Results | None:
    """Results come back from `run` and `evaluate`, and under a launcher only in the first process."""
    run = _Run(experiment, out)
    rank, world = launched_ranks()
    together = world > 1 and stage in ("run", "train")
    with ExitStack() as folder_held:
        with ExitStack() as connected:
            if together:
                from onevector.training import distributed

                connected.enter_context(distributed.joined(run.device.type == "cuda"))
            if rank > 0:
                run_here(distributed.from_first(None) if together else [], run.threads)
                return None
            folder_held.enter_context(locked(out))
            publish.claim_for_experiment(out)
            other_tests = run.read_other_tests()  # first, so that a wrong path costs no time
            prepared = run.prepare()
            jobs = jobs_of(experiment, prepared, other_tests, out)
            if stage == "prepare":
                if not (out / "models").exists():
                    run.write_config(prepared)
                return None
            if stage != "evaluate":
                tasks = run.plan_training(jobs, prepared, overwrite)
                if together:
                    run_here(distributed.from_first(tasks), run.threads)
                else:
                    run.train(tasks)
        return None if stage == "train" else run.evaluate(jobs, prepared)


class _Run:
    def __init__(self, experiment: Experiment, out: Path):
        """Whatever can be found wrong without the data is found here, before any work."""
        self.experiment, self.out = experiment, out
        train = experiment.train
        self.device = pick_device(train.accelerator)
        self._check_devices()
        bleu_metric(experiment.data.target_lang, experiment.evaluate.tokenize)
        for system in experiment.models.values():
            check_shapes(system.encoder, system.embedding, system.width)
        # From all the models and not those left to do: a resumed run must have the same threads to
        # give the same weights.
        models = len(experiment.models) * len(experiment.seeds)
        self.workers = min(models, train.workers or (core_count() if self.device.type == "cpu" else 1))
        self.threads = train.threads or max(1, core_count() // (train.devices if train.devices > 1 else self.workers))

    def _check_devices(self) -> None:
        train, world = self.experiment.train, launched_ranks()[1]
        if (world > 1 or train.num_nodes > 1) and world != train.devices * train.num_nodes:
            raise OnevectorError(
                f"train.devices={train.devices} on train.num_nodes={train.num_nodes} needs "
                f"{train.devices * train.num_nodes} processes, but {world} started. Give torchrun or srun "
                "one process for each device, and set these keys to match."
            )
        if self.device.type == "cuda" and train.devices > torch.cuda.device_count():
            raise OnevectorError(f"train.devices is {train.devices}, but there are {torch.cuda.device_count()} GPUs.")

    def read_other_tests(self) -> dict[str, list[Pair]]:
        evaluate, tests = self.experiment.evaluate, {}
        # Whoever is tuning on the validation split must not see any test set's scores.
        for name, test in evaluate.other_tests.items() if evaluate.split == "test" else ():
            tests[name], warnings = read_other_test(name, test, self.experiment.data)
            log.info(f"Other test set {name}: {len(tests[name]):,} pairs")
            for warning in warnings:
                log.warning(warning)
        return tests

    def prepare(self) -> Prepared:
        with bars() as add_bar:
            prepared = prepare(self.experiment.data, add_bar("Preparing"))
        manifest, unit = prepared.manifest, prepared.unit
        log.info(f"Prepared data: {prepared.folder}")
        for name, split in manifest["splits"].items():
            log.info(
                f"  {name}: {split['pairs']:,} pairs of {split['shortest']} to {split['longest']} {unit}, "
                f"median {split['median']} ({split['origin']})"
            )
        if manifest["joins"]:
            log.info(f"  of the training pairs, {manifest['joins']:,} are joins of short ones (data.joins)")
        for reason, count in manifest["dropped"].items():
            log.info(f"  dropped from training: {count:,} for {reason}")
        index = prepared.split("train").index
        for limit in sorted({system.train.max_length or 0 for system in self.experiment.models.values()}):
            if skipped := int((~usable_rows(index, limit)).sum()):
                log.info(f"  not trained on: {skipped:,} pairs over {limit} {unit} (train.max_length)")
        for warning in manifest["warnings"]:
            log.warning(warning)

        evaluate = self.experiment.evaluate
        lengths = prepared.lengths(evaluate.split)
        sizes = {bucket: int(bucket.holds(lengths).sum()) for bucket in buckets_of(evaluate.buckets)}
        if thin := [f"{b} ({size})" for b, size in sizes.items() if size < THIN and b.lo <= lengths.max()]:
            log.warning(
                f"Under {THIN} {evaluate.split} sentences, too few for a curve, at {', '.join(thin)} {unit}. "
                "Widen evaluate.buckets, or use more data."
            )
        return prepared

    def write_config(self, prepared: Prepared) -> None:
        facts = {key: prepared.manifest[key] for key in ("splits", "joins", "dropped", "warnings")}
        data = {"fingerprint": prepared.folder.parent.name} | facts
        publish.write_config(self.out, self.experiment, {"device": self.device.type, "data": data})

    def plan_training(self, jobs: list[Job], prepared: Prepared, overwrite: bool) -> list[Task]:
        if not overwrite:
            refuse_conflicts(jobs)
        self.write_config(prepared)
        tasks = []
        for job in jobs:
            if job.conflict():
                publish.withdraw_results(self.out)
                job.discard()
            if job.is_trained():
                log.info(f"Already trained: {job.label}")
            else:
                job.lay_out()
                tasks.append(Task(f"Training {job.label}", job.train))
        return tasks

    def train(self, tasks: list[Task]) -> None:
        devices = self.experiment.train.devices
        if devices == 1:
            run_side_by_side(tasks, self.workers, self.threads)
        else:
            for task in tasks:
                run_side_by_side(as_ranks(task, devices), devices, self.threads)

    def evaluate(self, jobs: list[Job], prepared: Prepared) -> Results:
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
        self._study([job for job in jobs if job.metadata.recipe.seed == self.experiment.seeds[0]])
        with computing(self.threads):
            counts, results, examples = collect(self.experiment, prepared, jobs)
        self.write_config(prepared)
        publish.publish(self.out, counts, results, examples)
        return results

    def _study(self, jobs: list[Job]) -> None:
        shared: list[Task] = []
        timed: list[Task] = []
        for name in dict.fromkeys(self.experiment.studies):
            for job in jobs:
                if not job.measurement(name):
                    task = Task(f"The {name} study of {job.name}", partial(job.study, name))
                    (timed if name == "cost" else shared).append(task)
        run_side_by_side(shared, self.workers, self.threads)
        run_here(timed, self.threads)  # with the machine to itself
