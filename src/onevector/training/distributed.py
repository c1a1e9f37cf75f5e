"""Several processes that train one model, as torchrun, SLURM or onevector's own workers start them."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment
from lightning.pytorch.strategies import DDPStrategy

from onevector.errors import OnevectorError, describe
from onevector.runtime.devices import launched_ranks, local_rank
from onevector.runtime.progress import waiting

_PREPARATION = timedelta(hours=24)  # the others wait this long while the first process prepares a large corpus


class _NodeOfItsOwn(LightningEnvironment):
    """To Lightning, each process is a node with one device. It then need not know how a launcher laid them out."""

    creates_processes_externally = True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return launched_ranks()[0]

    def teardown(self) -> None:
        """Lightning's own would unset WORLD_SIZE, which the next model needs."""


def trainer_settings(device: torch.device, timeout_seconds: float) -> dict[str, Any]:
    """The Trainer's arguments that say where this process trains."""
    world = launched_ranks()[1]
    if world == 1:
        return {"accelerator": device.type, "devices": 1, "plugins": [LightningEnvironment()]}
    # A scheduler may show each process only its own GPU.
    devices = [local_rank() % torch.cuda.device_count()] if device.type == "cuda" else 1
    # Without attention, parameters that feed only an encoder's states get no gradient.
    strategy = DDPStrategy(
        find_unused_parameters=True, process_group_backend=backend(device), timeout=timedelta(seconds=timeout_seconds)
    )
    layout = {"devices": devices, "num_nodes": world, "plugins": [_NodeOfItsOwn()]}
    return {"accelerator": device.type, "strategy": strategy} | layout


class _Slurm(SLURMEnvironment):
    def __init__(self) -> None:
        """Only to ask where the processes meet. Lightning's own would refuse `srun -n`."""


@contextmanager
def lost_ranks(timeout_seconds: float) -> Iterator[None]:
    """Explain the error that torch raises when another process has stopped or is stuck."""
    try:
        yield
    except RuntimeError as error:
        # Gloo's errors have no type of their own, but they name its source files.
        is_lost = isinstance(error, torch.distributed.DistError) or re.search(
            r"[/\\]gloo[/\\]|Application t", str(error)
        )
        if launched_ranks()[1] == 1 or not is_lost:
            raise
        raise OnevectorError(
            f"Rank {launched_ranks()[0]} lost the other processes: one has stopped, never started, or was silent for "
            f"train.timeout_seconds={timeout_seconds:g} ({describe(error)}). Its own output may say why. "
            "Launch the same command again to resume."
        ) from error


def backend(device: torch.device) -> str:
    """torch has no NCCL on Windows."""
    return "cpu:gloo,cuda:nccl" if device.type == "cuda" and torch.distributed.is_nccl_available() else "gloo"


@contextmanager
def joined(device: torch.device, timeout_seconds: float) -> Iterator[Callable[[Any], Any]]:
    """Connect the processes before Lightning would. Yields a function that gives each the first one's value."""
    rank, world = launched_ranks()
    meeting = LightningEnvironment() if "RANK" in os.environ else _Slurm()
    host, port = meeting.main_address, meeting.main_port
    with lost_ranks(timeout_seconds):
        with waiting(f"Rank {rank} is waiting for all {world} processes to meet at {host}:{port}."):
            method = "env://" if "RANK" in os.environ else f"tcp://{host}:{port}"
            torch.distributed.init_process_group(
                backend(device), method, timedelta(seconds=timeout_seconds), world, rank
            )
        patient = torch.distributed.new_group(backend="gloo", timeout=_PREPARATION)

        def from_first(value: Any) -> Any:
            box = [value]
            with waiting(f"Rank {rank} is waiting for rank 0 to prepare the data.") if rank else nullcontext():
                torch.distributed.broadcast_object_list(box, src=0, group=patient, device=torch.device("cpu"))
            return box[0]

        try:
            yield from_first
        finally:
            torch.distributed.destroy_process_group()
