"""Tasks side by side, in a pool of processes. On a CPU that beats giving one model more threads."""

import atexit
import gc
import io
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from contextlib import suppress
from logging.handlers import QueueHandler
from typing import Any, NamedTuple

from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback, bars, log

_to_parent: Any = None  # a worker's queue for its log and its progress


class Task(NamedTuple):
    label: str
    work: Callable[[ProgressCallback], Any]  # picklable, as is what it returns
    environment: dict[str, str] = {}


def tune_memory() -> None:
    """Process-wide and lasting, so only for processes that onevector owns. Call it before importing torch."""
    # Python's full collections would add half to the time that it takes to import torch and Lightning, and to exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    # oneDNN and torch's wrapper of it each keep a kernel for every shape, and nearly every batch has a new shape.
    for cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")


def run_here(tasks: Sequence[Task], threads: int) -> list[Any]:
    with bars() as add_bar:
        return [_with_threads(task, add_bar(task.label), threads) for task in tasks]


def _with_threads(task: Task, progress: ProgressCallback, threads: int) -> Any:
    from onevector.runtime.devices import computing  # not before `tune_memory`, since it imports torch

    with computing(threads):
        return task.work(progress)


def run_side_by_side(tasks: Sequence[Task], workers: int, threads: int) -> list[Any]:
    """What each task returns. The first failure stops the rest."""
    if min(workers, len(tasks)) <= 1:
        return run_here(tasks, threads)
    import loky  # multiprocessing would run the caller's script again in each process

    if (quiet := "ignore:resource_tracker") not in sys.warnoptions:
        sys.warnoptions.append(quiet)  # else loky's helper process says what it tidies after Ctrl-C
    context = loky.backend.get_context("loky")
    messages, (lifeline, held) = context.SimpleQueue(), context.Pipe(duplex=False)
    pool = loky.ProcessPoolExecutor(min(workers, len(tasks)), initializer=_start, initargs=(messages, lifeline))
    with bars() as add_bar, held:
        shown = [add_bar(task.label) for task in tasks]
        listener = threading.Thread(target=_listen, args=(messages, shown), daemon=True)
        listener.start()
        try:
            futures = [pool.submit(_work, task, number, threads) for number, task in enumerate(tasks)]
            for future in as_completed(futures):
                future.result()
            messages.put(None)
            listener.join()
            return [future.result() for future in futures]
        except loky.BrokenProcessPool as error:
            raise OnevectorError(
                "A worker process was stopped. Run the same command to resume; if memory ran out, add train.workers=1."
            ) from error
        finally:
            pool.shutdown(kill_workers=True)


def _listen(messages: Any, shown: list[ProgressCallback]) -> None:
    for message in iter(messages.get, None):
        if isinstance(message, logging.LogRecord):
            log.log(message.levelno, message.getMessage())
        else:
            shown[message[0]](*message[1:])


def _start(messages: Any, lifeline: Any) -> None:
    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # which ends when the parent's end closes, however the parent died
        os._exit(1)

    global _to_parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and only the parent should answer it
    threading.Thread(target=end_with_parent, daemon=True).start()
    _to_parent, messages.put_nowait = messages, messages.put
    log.handlers, log.propagate = [QueueHandler(messages)], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or what a part prints would be lost
    tune_memory()


def _work(task: Task, number: int, threads: int) -> Any:
    os.environ.update(task.environment)
    return _with_threads(task, lambda *update: _to_parent.put((number, *update)), threads)


def as_ranks(task: Task, count: int) -> list[Task]:
    """The task once for each device of this machine, in the environment that torchrun would give it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": str(count)}
    return [
        Task(f"{task.label} (rank {rank})", task.work, shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)})
        for rank in range(count)
    ]
