"""The stages in order: prepare, train, evaluate, report. Each skips what is finished and resumes what is not."""

from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import numpy as np
import torch

from onevector import run_folder
from onevector.config import GENERATED, Experiment
from onevector.data.prepare import prepare
from onevector.data.prepared import Prepared
from onevector.data.schedule import usable_rows
from onevector.errors import OnevectorError
from onevector.evaluation.buckets import THIN, buckets_of
from onevector.evaluation.counts import Counter, Counts, bleu, bleu_metric
from onevector.evaluation.results import Results, Scores, Training, summarise
from onevector.hardware import core_count, launched_ranks
from onevector.jobs import Job, jobs_of, known_word_pairs, refuse_conflicts
from onevector.model_dir import Card
from onevector.models.encoders.check import check_shapes
from onevector.models.translator import pick_device
from onevector.progress import bars, log
from onevector.storage import locked
from onevector.workers import Task, as_ranks, run_here, run_side_by_side

Stage = Literal["run", "prepare", "train", "evaluate"]


def run_stage(stage: Stage, experiment: Experiment, out: Path, overwrite: bool) -> Results | None:
    """Results come back from `run` and `evaluate`, and under a launcher only in the first process."""
    run = _Run(experiment, out)
    rank, world = launched_ranks()
    together = world > 1 and stage in ("run", "train")
    with ExitStack() as folder_held:
        with ExitStack() as connected:
            if together:
                from onevector.training import cluster

                connected.enter_context(cluster.joined(run.device.type == "cuda"))
            if rank > 0:
                run_here(cluster.from_first(None) if together else [], run.threads)
                return None
            folder_held.enter_context(locked(out))
            run_folder.claim_for_experiment(out)
            prepared = run.prepare()
            jobs = jobs_of(experiment, prepared, out)
            if stage == "prepare":
                if not (out / "models").exists():
                    run.write_config(prepared)
                return None
            if stage != "evaluate":
                tasks = run.plan_training(jobs, prepared, overwrite)
                if together:
                    run_here(cluster.from_first(tasks), run.threads)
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
        self.threads = train.threads or max(
            1, core_count() // (train.devices if train.devices > 1 else self.workers)
        )

    def _check_devices(self) -> None:
        train, world = self.experiment.train, launched_ranks()[1]
        if (world > 1 or train.num_nodes > 1) and world != train.devices * train.num_nodes:
            raise OnevectorError(
                f"train.devices={train.devices} on train.num_nodes={train.num_nodes} needs "
                f"{train.devices * train.num_nodes} processes, but {world} started. Give torchrun or srun one "
                "process for each device, and set these keys to match."
            )
        if self.device.type == "cuda" and train.devices > torch.cuda.device_count():
            raise OnevectorError(
                f"train.devices is {train.devices}, but there are {torch.cuda.device_count()} GPUs."
            )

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
        facts = {key: prepared.manifest[key] for key in ("splits", "dropped", "warnings")}
        data = {"fingerprint": prepared.folder.parent.name} | facts
        run_folder.write_config(self.out, self.experiment, {"device": self.device.type, "data": data})

    def plan_training(self, jobs: list[Job], prepared: Prepared, overwrite: bool) -> list[Task]:
        if not overwrite:
            refuse_conflicts(jobs)
        self.write_config(prepared)
        tasks = []
        for job in jobs:
            if job.conflict():
                run_folder.withdraw_results(self.out)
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
            Task(f"Translating with {job.label}", job.translate) for job in jobs if not job.translations()
        ]
        run_side_by_side(tasks, self.workers, self.threads)

        experiment, settings = self.experiment, self.experiment.evaluate
        by_name = {name: [job for job in jobs if job.name == name] for name in experiment.models}
        stored = {name: [job.translations() or {} for job in own] for name, own in by_name.items()}
        counter = self._counter(prepared.sentences(settings.split))
        systems = {
            name: np.stack([counter.count(seed["outputs"], seed["capped"]) for seed in seeds])
            for name, seeds in stored.items()
        }
        counts = Counts(
            prepared.lengths(settings.split), systems, prepared.unit, counter.signatures, experiment.seeds
        )
        results = summarise(counts, settings)
        for name, system in results.systems.items():
            for job in by_name[name]:
                outcome, recipe = Card.read(job.folder).outcome, job.card.recipe
                assert outcome
                system.parameters = outcome.parameters
                system.training.append(
                    Training(seed=recipe.seed, steps=recipe.train.steps, **outcome.model_dump())
                )
            if settings.known_words:
                system.known_words = self._known_words(
                    prepared, [seed["known_words"] for seed in stored[name]]
                )
        results.about = self._about(prepared)
        results.equal_buckets = settings.split in prepared.manifest["carved"]
        self.write_config(prepared)
        run_folder.publish(self.out, counts, results)
        return results

    def _counter(self, pairs: list[tuple[str, str]]) -> Counter:
        references = [reference for _, reference in pairs]
        return Counter(references, self.experiment.data.target_lang, self.experiment.evaluate.tokenize)

    def _known_words(self, prepared: Prepared, outputs_by_seed: list[list[str]]) -> Scores:
        pairs = known_word_pairs(prepared, self.experiment.evaluate.split)
        if not pairs:
            return Scores(n=0)
        counter = self._counter(pairs)
        sums = np.stack([counter.count(outputs).sum(0) for outputs in outputs_by_seed])
        return Scores(n=len(pairs), bleu=float(bleu(sums).mean()))

    def _about(self, prepared: Prepared) -> dict[str, str]:
        data, settings, splits = self.experiment.data, self.experiment.evaluate, prepared.manifest["splits"]
        corpus = f"{Path(data.path).name}, {data.source_lang} to {data.target_lang}"
        return {
            "Data": f"{'The generated language' if data.path == GENERATED else corpus}: "
            f"{splits['train']['pairs']:,} training pairs, {splits[settings.split]['pairs']:,} "
            f"{settings.split} sentences",
            "Vocabulary": f"{len(prepared.tokenizer.target):,} target tokens ({prepared.tokenizer.kind})",
            "Search": f"beam {settings.beam}, length penalty {settings.length_penalty:g}",
            "Versions": ", ".join(f"{name} {version}" for name, version in run_folder.versions().items()),
            "To repeat": f"onevector run {run_folder.CONFIG}, with the {run_folder.CONFIG} beside this page",
        }
