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
from onevector.runtime.launchers import launched_ranks, local_rank
from onevector.runtime.progress import waiting

_PREPARATION = timedelta(hours=24)  # the others wait this long while the first process prepares a large corpus
_GLOO_ERROR = re.compile(r"[/\\]gloo[/\\]|Application t")  # they have no type of their own, but name its source files


class _NodeOfItsOwn(LightningEnvironment):
    """To Lightning, each process is a node with one device. It then need not know how a launcher laid them out."""

    creates_processes_externally = True

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return launched_ranks().rank

    def teardown(self) -> None:
        """Lightning's own would unset WORLD_SIZE, which the next model needs."""


class _Slurm(SLURMEnvironment):
    def __init__(self) -> None:
        """Only to ask where the processes meet. Lightning's own would refuse `srun -n`."""


def own_device(device: torch.device) -> torch.device:
    """This process's among those of that type. A scheduler may show each process only its own GPU."""
    if device.type != "cuda":
        return device
    is_alone = launched_ranks().world == 1
    return torch.device("cuda", 0 if is_alone else local_rank() % torch.cuda.device_count())


def trainer_settings(device: torch.device, timeout_seconds: float) -> dict[str, Any]:
    """The Trainer's arguments that say where this process trains."""
    world = launched_ranks().world
    if world == 1:
        return {"accelerator": device.type, "devices": 1, "plugins": [LightningEnvironment()]}
    strategy = DDPStrategy(
        find_unused_parameters=True,  # without attention, those that feed only an encoder's states get no gradient
        process_group_backend=_backend(device),
        timeout=timedelta(seconds=timeout_seconds),
    )
    return {
        "accelerator": device.type,
        "strategy": strategy,
        "devices": [own_device(device).index] if device.type == "cuda" else 1,
        "num_nodes": world,
        "plugins": [_NodeOfItsOwn()],
    }


def _backend(device: torch.device) -> str:
    """torch has no NCCL on Windows."""
    return "cpu:gloo,cuda:nccl" if device.type == "cuda" and torch.distributed.is_nccl_available() else "gloo"


@contextmanager
def lost_ranks(timeout_seconds: float) -> Iterator[None]:
    """Explain the error that torch raises when another process has stopped or is stuck."""
    try:
        yield
    except RuntimeError as error:
        rank, world = launched_ranks()
        is_lost = isinstance(error, torch.distributed.DistError) or _GLOO_ERROR.search(str(error))
        if world == 1 or not is_lost:
            raise
        raise OnevectorError(
            f"Rank {rank} lost the other processes: one has stopped, never started, or was silent for "
            f"train.timeout_seconds={timeout_seconds:g} ({describe(error)}). Its own output may say why. "
            "Launch the same command again to resume."
        ) from error


@contextmanager
def joined(device: torch.device, timeout_seconds: float) -> Iterator[Callable[[Any], Any]]:
    """Connect the processes before Lightning would. Yields a function that gives each the first one's value."""
    rank = launched_ranks().rank
    with lost_ranks(timeout_seconds):
        _meet(device, timeout_seconds)
        patient_group = torch.distributed.new_group(backend="gloo", timeout=_PREPARATION)

        def from_first(value: Any) -> Any:
            box = [value]
            with waiting(f"Rank {rank} is waiting for rank 0 to prepare the data.") if rank else nullcontext():
                torch.distributed.broadcast_object_list(box, src=0, group=patient_group, device=torch.device("cpu"))
            return box[0]

        try:
            yield from_first
        finally:
            torch.distributed.destroy_process_group()


def _meet(device: torch.device, timeout_seconds: float) -> None:
    rank, world = launched_ranks()
    is_torchrun = "RANK" in os.environ
    environment = LightningEnvironment() if is_torchrun else _Slurm()
    address = f"{environment.main_address}:{environment.main_port}"
    method = "env://" if is_torchrun else f"tcp://{address}"
    with waiting(f"Rank {rank} is waiting for all {world} processes to meet at {address}."):
        torch.distributed.init_process_group(_backend(device), method, timedelta(seconds=timeout_seconds), world, rank)
