"""Short jobs on all cores. A fork starts at once and has all our data, where a worker would need a second to import."""

import multiprocessing
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from onevector.runtime.cores import core_count

Result = TypeVar("Result")

_jobs: Sequence[Callable[[], Any]] = ()  # a fork inherits them, so they need not be picklable


def on_all_cores(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """What each returns. They must change nothing, since a fork's changes are lost."""
    # A fork has only the thread that made it, so it would hang on a lock that another held. torch has many threads.
    can_fork = sys.platform == "linux" and threading.active_count() == 1 and "torch" not in sys.modules
    if not can_fork or multiprocessing.current_process().daemon or min(len(jobs), core_count()) < 2:
        return [job() for job in jobs]
    global _jobs
    _jobs = jobs
    forks = min(len(jobs), 2 * core_count())  # so that three jobs share two cores evenly
    try:
        with ProcessPoolExecutor(forks, multiprocessing.get_context("fork")) as pool:
            return list(pool.map(_do, range(len(jobs))))
    finally:
        _jobs = ()


def _do(number: int) -> Any:
    return _jobs[number]()
