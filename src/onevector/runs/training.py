"""Carrying out a plan. A model that replaces another takes its place only when all have finished."""

from functools import partial

from onevector.config.schema import DataConfig
from onevector.errors import OnevectorError
from onevector.runs.folder import RunFolder
from onevector.runs.hardware import Hardware, Launch
from onevector.runs.jobs import Job
from onevector.runs.planning import Plan
from onevector.runtime.progress import ProgressCallback, log
from onevector.runtime.workers import Task, as_ranks, run_side_by_side
from onevector.storage.files import discard_folder, replace_folder
from onevector.training.graphs.policy import DeviceLost


def train(
    plan: Plan, data: DataConfig, folder: RunFolder, config: bytes, hardware: Hardware, launch: Launch | None
) -> None:
    """`config` is the run's config.yaml."""
    if not plan.replaced:
        folder.write_config(config)
    for job in plan.stale:
        discard_folder(job.folder)
    for job in plan.to_train:
        folder.keep_edits(job.folder)
        job.lay_out(data)

    if launch:
        train_under_launcher([_task(job) for job in plan.to_train], hardware, launch)
    elif hardware.is_distributed:
        for job in plan.to_train:
            _train_on_all_devices(job, hardware)
    elif plan.to_train:
        _train_side_by_side(plan.to_train, hardware)

    if plan.replaced:
        folder.withdraw_results()
        for job in plan.replaced:
            folder.keep_edits(job.folder)
            replace_folder(job.folder, job.replacement().folder)
        folder.write_config(config)


def _task(job: Job, may_use_graphs: bool = True) -> Task:
    work = partial(job.train, may_use_graphs=may_use_graphs)
    return Task(f"Training {job.label}", work, needs_own_process=not may_use_graphs)


def _train_side_by_side(jobs: list[Job], hardware: Hardware) -> None:
    hardware.fit_workers_to_the_card(lambda: max(job.training_bytes() for job in {j.name: j for j in jobs}.values()))
    # On a GPU each has a process of its own: all its memory is freed with it, and a broken context harms no other.
    is_on_gpu = hardware.device.type == "cuda"
    tasks = [Task(f"Training {job.label}", partial(_error_if_lost, job), needs_own_process=is_on_gpu) for job in jobs]
    errors = hardware.side_by_side(tasks)
    again = [_without_graphs(job, error) for job, error in zip(jobs, errors, strict=True) if error]
    hardware.side_by_side(again)


def _error_if_lost(job: Job, progress: ProgressCallback) -> str | None:
    """Trains it. A failed recording is returned and not raised, so that the other models go on."""
    try:
        job.train(progress)
    except DeviceLost as error:
        return str(error)
    return None


def _without_graphs(job: Job, error: str) -> Task:
    log.info(f"Recording a CUDA graph raised {error}. {job.label} goes on without graphs, in a new process.")
    return _task(job, may_use_graphs=False)


def _train_on_all_devices(job: Job, hardware: Hardware) -> None:
    count = hardware.config.devices
    try:
        run_side_by_side(as_ranks(_task(job), count), count, hardware.threads)
    except DeviceLost as error:
        run_side_by_side(as_ranks(_without_graphs(job, str(error)), count), count, hardware.threads)


def train_under_launcher(tasks: list[Task], hardware: Hardware, launch: Launch) -> None:
    try:
        launch.run_together(tasks, hardware.threads)
    except DeviceLost as error:
        raise OnevectorError(
            f"Recording a CUDA graph raised {error}, and only the launcher can start these processes again. "
            "Launch the same command with train.fast_path=false to resume."
        ) from error
