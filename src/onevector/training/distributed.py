"""Several processes that train one model, as torchrun, SLURM or onevector's own workers start them."""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from lightning.fabric.plugins.environments import LightningEnvironment, SLURMEnvironment, TorchElasticEnvironment
from lightning.pytorch.strategies import DDPStrategy

from onevector.errors import OnevectorError, describe
from onevector.runtime.launchers import environment_variables, launched_ranks, local_rank
from onevector.runtime.progress import waiting

_PREPARATION = timedelta(hours=24)  # the others wait this long while the first process prepares a large corpus
_PROBE_TAG = 7


class _NodeOfItsOwn(TorchElasticEnvironment):
    """To Lightning, each process is a node with one device. It then need not know how a launcher laid them out."""

    def local_rank(self) -> int:
        return 0

    def node_rank(self) -> int:
        return self.global_rank()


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


def _torchrun_variables() -> dict[str, str]:
    """SLURM's variables as torchrun's. Lightning's own SLURM support refuses `srun -n`, and would requeue the job."""
    if "RANK" in os.environ:
        return {}
    (rank, world), slurm = launched_ranks(), os.environ
    nodes = slurm.get("SLURM_STEP_NODELIST") or slurm.get("SLURM_NODELIST", "127.0.0.1")
    return {
        "RANK": str(rank),
        "WORLD_SIZE": str(world),
        "LOCAL_RANK": str(local_rank()),
        "MASTER_ADDR": slurm.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes),
        "MASTER_PORT": slurm.get("MASTER_PORT") or str(15000 + int(slurm.get("SLURM_JOB_ID", "0")) % 10000),
    }


def _is_a_lost_connection(error: RuntimeError) -> bool:
    """Gloo's errors have no type of their own and many wordings, so look at their origin, and then at the group."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    module = frame.f_globals["__name__"]
    if isinstance(error, torch.distributed.DistError) or module.startswith("torch.distributed"):
        return True
    if not (module.startswith(("torch.autograd", "torch.nn.parallel")) and torch.distributed.is_initialized()):
        return False
    rank, world = launched_ranks()
    try:
        for other in set(range(world)) - {rank}:
            torch.distributed.irecv(torch.zeros(1), other, tag=_PROBE_TAG)  # raises at once on a closed connection
    except RuntimeError:
        return True
    return False


@contextmanager
def lost_ranks(timeout_seconds: float) -> Iterator[None]:
    """Explain the error that torch raises when another process has stopped or is stuck."""
    try:
        yield
    except RuntimeError as error:
        if launched_ranks()[1] == 1 or not _is_a_lost_connection(error):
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
    with environment_variables(_torchrun_variables()), lost_ranks(timeout_seconds):
        address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
        with waiting(f"Rank {rank} is waiting for all {world} processes to meet at {address}."):
            torch.distributed.init_process_group(backend(device), "env://", timedelta(seconds=timeout_seconds))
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
