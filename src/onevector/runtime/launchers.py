"""This process's place among those that torchrun or SLURM started with it. No torch."""

import os
from typing import NamedTuple

_INTERACTIVE_STEP = "4294967290"  # the step id of the shell that salloc opens


class Ranks(NamedTuple):
    rank: int
    world: int  # the number of processes


def launched_ranks() -> Ranks:
    variables = os.environ
    if "RANK" in variables and "WORLD_SIZE" in variables:
        return Ranks(int(variables["RANK"]), int(variables["WORLD_SIZE"]))
    if "SLURM_STEP_NUM_TASKS" in variables and not _was_typed_in_a_slurm_shell():
        return Ranks(int(variables.get("SLURM_PROCID", "0")), int(variables["SLURM_STEP_NUM_TASKS"]))
    return Ranks(0, 1)


def _was_typed_in_a_slurm_shell() -> bool:
    """An interactive shell has the variables of all its job's tasks, though no other task runs this command."""
    variables = os.environ
    is_interactive = (
        variables.get("SLURM_JOB_NAME") in ("bash", "interactive")  # Lightning's rule
        or "SLURM_PTY_PORT" in variables
        or variables.get("SLURM_STEP_ID") == _INTERACTIVE_STEP
    )
    was_started_by_srun = variables.get("SLURM_TASK_PID") == str(os.getpid())
    return is_interactive and variables.get("SLURM_PROCID", "0") == "0" and not was_started_by_srun


def local_rank() -> int:
    """This process's number among those on its own machine."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID", "0"))
