"""The steps that stages.py puts in order. Each hands its own part of the experiment to the layer below."""

from dataclasses import dataclass

from onevector.errors import OnevectorError
from onevector.evaluation.results import Results
from onevector.runs.background import background_of, config_file
from onevector.runs.data_summary import show_data
from onevector.runs.evaluation import OwnModels, Scored, log_to_trackers, score_systems
from onevector.runs.folder import RunFolder
from onevector.runs.hardware import Hardware
from onevector.runs.inputs import Inputs, read_inputs
from onevector.runs.jobs import Job
from onevector.runs.own_models import OwnModel
from onevector.runs.planning import refuse_to_replace_systems
from onevector.runs.published import Published
from onevector.runs.request import Request
from onevector.runs.stored_run import StoredRun
from onevector.runtime.devices import computing


@dataclass
class Work:
    inputs: Inputs
    jobs: list[Job]  # first seeds first
    not_trained: list[str]  # the models that --only leaves to published lines
    published: Published | None


def hardware_for(request: Request) -> Hardware:
    hardware = Hardware(request.experiment.train, request.model_count, request.prefers_cpu_bfloat16)
    hardware.check_devices()
    hardware.announce()
    return hardware


def prepare_jobs(request: Request, folder: RunFolder, threads: int) -> Work:
    """The data, and a job for each model and seed."""
    experiment = request.experiment
    data, evaluate = experiment.data, experiment.evaluate
    specs = request.specs.values()
    inputs = read_inputs(data, evaluate, specs, request.outside)
    data.revision = inputs.prepared.manifest.get("reading", {}).get("revision")
    show_data(inputs, data, evaluate.buckets, (spec.entry.train.max_length for spec in specs))
    if request.scores and inputs.test.seen.all():
        raise OnevectorError(
            f"All {len(inputs.test.seen):,} {evaluate.split} sentences were trained on, so none can be "
            "scored. Test on other text, with data.files.test, or use `train`, which scores nothing."
        )

    longest = inputs.longest_source(evaluate.examples or [])
    jobs = []
    for name, spec in request.specs.items():
        with computing(threads):
            spec.check_correctness(longest)
        for seed in experiment.seeds_of(name):
            metadata = spec.metadata(seed, inputs.prepared, data)
            model_dir = folder.model_dir(name, seed)
            jobs.append(Job(name, model_dir, spec, metadata, inputs.prepared, request.prefers_cpu_bfloat16))
    # With --only, a finished model that would have to train again gives way to its published line.
    jobs = [job for job in jobs if job.name in request.wanted or job.is_trained()]
    jobs.sort(key=lambda job: experiment.seeds_of(job.name).index(job.seed))
    not_trained = [name for name in experiment.models if all(job.name != name for job in jobs)]
    published = Published.find(experiment, not_trained, inputs) if not_trained else None
    return Work(inputs, jobs, not_trained, published)


def config_of(request: Request, work: Work, folder: RunFolder, hardware: Hardware) -> bytes:
    device = hardware.device.type
    return config_file(request.experiment, work.inputs, folder.path, device, hardware.precision, work.not_trained)


def restore_vocabularies(jobs: list[Job], folder: RunFolder) -> None:
    for job in jobs:
        if job.lost_vocabulary():
            folder.keep_edits(job.folder)
            job.restore_vocabulary()


def translate(request: Request, work: Work, folder: RunFolder, hardware: Hardware) -> OwnModels:
    """Each model translates the test sets, and its first seed is studied. What is stored already is not done again."""
    experiment = request.experiment
    restore_vocabularies(work.jobs, folder)
    models: OwnModels = {}
    for job in work.jobs:
        studies = [] if job.name in models else list(dict.fromkeys(experiment.studies))
        models.setdefault(job.name, []).append(
            OwnModel(job, experiment.data, experiment.evaluate, work.inputs, studies)
        )
    every_seed = [model for seeds in models.values() for model in seeds]
    for model in every_seed:
        if untranslated := model.untranslated():
            text_files = (model.translations(test).text_file for test in untranslated)
            refuse_to_replace_systems(request.outside_paths, text_files)
            folder.keep_edits(model.job.folder)
    tasks = [task for model in every_seed for task in model.translation_tasks() + model.study_tasks(timed=False)]
    hardware.side_by_side(tasks)
    hardware.one_by_one([task for model in every_seed for task in model.study_tasks(timed=True)])
    return models


def score(request: Request, work: Work, models: OwnModels, hardware: Hardware) -> Scored:
    background = background_of(request.experiment, work.inputs, hardware.device.type, work.not_trained)
    with computing(hardware.threads):
        return score_systems(models, request.outside, work.inputs, request.experiment.evaluate, background)


def publish(
    scored: Scored, models: OwnModels, published: Published | None, config: bytes, folder: RunFolder
) -> Results:
    run = StoredRun(folder.path, scored.results, scored.counts, scored.examples)
    if published:
        run = published.added_to(run)
    folder.publish(run.counts, run.results, run.examples or scored.examples, config, scored.outside_outputs)
    log_to_trackers(models, run.results)
    return run.results
