"""Several processes that train one model, as torchrun, SLURM or onevector's own workers start them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from onevector.errors import OnevectorError
from onevector.runtime.devices import launched_ranks


def environment() -> ClusterEnvironment:
    if launched_ranks()[1] == 1:
        return LightningEnvironment()
    # Running the same command again resumes, so there is nothing for Lightning to requeue.
    return TorchElasticEnvironment() if "RANK" in os.environ else SLURMEnvironment(auto_requeue=False)


@contextmanager
def joined(cuda: bool) -> Iterator[None]:
    """Connect the processes before Lightning would, so that the first can tell the others what to train."""
    distributed = environment()
    os.environ.update(MASTER_ADDR=distributed.main_address, MASTER_PORT=str(distributed.main_port))
    torch.distributed.init_process_group(
        "cpu:gloo,cuda:nccl" if cuda else "gloo",
        rank=distributed.global_rank(),
        world_size=distributed.world_size(),
        timeout=timedelta(hours=6),  # the others wait here while a large corpus is prepared
    )
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def from_first(value: Any) -> Any:
    """Every process gets the first one's value."""
    box = [value]
    try:
        torch.distributed.broadcast_object_list(box, src=0, device=torch.device("cpu"))
    except RuntimeError as error:
        raise OnevectorError("The process of rank 0 has stopped; its message says why.") from error
    return box[0]
