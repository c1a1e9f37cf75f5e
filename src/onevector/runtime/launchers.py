"""Whether torchrun or SLURM started this process as one of several, and how the others are reached."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import torch

from onevector.errors import OnevectorError

if TYPE_CHECKING:
    from onevector.config.schema import TrainConfig

_INTERACTIVE_STEP = "4294967290"  # the step id of the shell that salloc opens


def in_slurm_shell() -> bool:
    """An interactive shell has the variables of all its job's tasks, though no other task runs this command."""
    variables = os.environ
    if variables.get("SLURM_PROCID") != "0" or variables.get("SLURM_TASK_PID") == str(os.getpid()):
        return False
    return (
        "SLURM_PTY_PORT" in variables
        or variables.get("SLURM_STEP_ID") == _INTERACTIVE_STEP
        or variables.get("SLURM_JOB_NAME") in ("bash", "interactive")  # Lightning's rule
    )


def launched_ranks() -> tuple[int, int]:
    """This process's rank, and the number of processes that were started with it."""
    slurm = [] if in_slurm_shell() else [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")]
    for rank, world in [("RANK", "WORLD_SIZE"), *slurm]:
        if rank in os.environ and world in os.environ:
            return int(os.environ[rank]), int(os.environ[world])
    return 0, 1


def local_rank() -> int:
    """This process's number among those on its own machine."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID", "0"))


def check_devices(train: "TrainConfig", device: torch.device) -> None:
    """The config, the launcher and the machine must agree on the number of processes."""
    world, wanted = launched_ranks()[1], train.devices * train.num_nodes
    if (world > 1 or train.num_nodes > 1) and world != wanted:
        raise OnevectorError(
            f"train.devices={train.devices} on train.num_nodes={train.num_nodes} needs {wanted} processes, but "
            f"{world} started. Give torchrun or srun one process for each device, and set these keys to match."
        )
    present = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device.type)
    needed = local_rank() + 1 if world > 1 else train.devices
    # With --gpus-per-task=1, SLURM shows each process one GPU: its own.
    has_own_gpu = world > 1 and present == 1 and "RANK" not in os.environ
    if present and needed > present and not has_own_gpu:
        raise OnevectorError(
            f"This machine would run {needed} or more processes, but its GPUs number {present}. Ask for a GPU "
            "for each process, or start fewer and lower train.devices."
        )


@contextmanager
def environment_variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
