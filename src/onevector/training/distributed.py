"""Several processes that train one model, as torchrun, SLURM or onevector's own workers start them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import torch
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from onevector.errors import OnevectorError, describe
from onevector.runtime.launchers import environment_variables, launched_ranks
from onevector.runtime.progress import waiting

_PREPARATION = timedelta(hours=24)  # the others wait this long while the first process prepares a large corpus


def environment() -> ClusterEnvironment:
    return LightningEnvironment() if launched_ranks()[1] == 1 else TorchElasticEnvironment()


def _torchrun_variables() -> dict[str, str]:
    """SLURM's variables as torchrun's. Lightning's own SLURM support refuses `srun -n`, and would requeue the job."""
    if "RANK" in os.environ:
        return {}
    (rank, world), slurm = launched_ranks(), os.environ
    nodes = slurm.get("SLURM_STEP_NODELIST") or slurm.get("SLURM_NODELIST", "127.0.0.1")
    return {
        "RANK": str(rank),
        "WORLD_SIZE": str(world),
        "LOCAL_RANK": slurm.get("SLURM_LOCALID", str(rank)),
        "GROUP_RANK": slurm.get("SLURM_NODEID", "0"),
        "MASTER_ADDR": slurm.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes),
        "MASTER_PORT": slurm.get("MASTER_PORT") or str(15000 + int(slurm.get("SLURM_JOB_ID", "0")) % 10000),
    }


@contextmanager
def lost_ranks(timeout_seconds: float) -> Iterator[None]:
    """Explain the error that torch raises when another process has stopped or is stuck."""
    try:
        yield
    except RuntimeError as error:
        from_torch = isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower()
        if launched_ranks()[1] == 1 or not from_torch:
            raise
        raise OnevectorError(
            f"Rank {launched_ranks()[0]} lost the other processes: one has stopped, never started, or was silent for "
            f"train.timeout_seconds={timeout_seconds:g} ({describe(error)}). Its own output may say why. "
            "Launch the same command again to resume."
        ) from error


@contextmanager
def joined(cuda: bool, timeout_seconds: float) -> Iterator[Callable[[Any], Any]]:
    """Connect the processes before Lightning would. Yields a function that gives each the first one's value."""
    rank, world = launched_ranks()
    with environment_variables(_torchrun_variables()), lost_ranks(timeout_seconds):
        address = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
        with waiting(f"Rank {rank} is waiting for all {world} processes to meet at {address}."):
            torch.distributed.init_process_group(
                "cpu:gloo,cuda:nccl" if cuda else "gloo",
                init_method="env://",
                timeout=timedelta(seconds=timeout_seconds),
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
