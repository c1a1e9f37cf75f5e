"""Whether torchrun or SLURM started this process as one of several, and how the others are reached."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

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
    for rank, world in [("RANK", "WORLD_SIZE")] + [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")] * (not in_slurm_shell()):
        if rank in os.environ and world in os.environ:
            return int(os.environ[rank]), int(os.environ[world])
    return 0, 1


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
