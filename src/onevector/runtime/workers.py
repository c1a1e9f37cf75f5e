"""Tasks side by side, in worker processes. On a CPU that beats giving one model more threads."""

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
from concurrent.futures import ThreadPoolExecutor, as_completed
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
    needs_own_process: bool = False  # one that nothing ran in before, and that nothing runs in afterwards


class _Update(NamedTuple):
    """From a worker, for the bar of one task."""

    task: int
    done: int
    total: int | None
    note: str


def tune_memory() -> None:
    """Process-wide and lasting, so only for processes that onevector owns. Call it before importing torch."""
    # Python's full collections would add half to the time that it takes to import torch and Lightning, and to exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    # oneDNN and torch's wrapper of it each keep a kernel for every shape, and nearly every batch has a new shape.
    for cache_size in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache_size, "64")


def run_here(tasks: Sequence[Task], threads: int) -> list[Any]:
    """One after another, in this process. Returns what each returns."""
    with bars() as add_bar:
        return [_with_threads(task, add_bar(task.label), threads) for task in tasks]


def _with_threads(task: Task, progress: ProgressCallback, threads: int) -> Any:
    from onevector.runtime.devices import computing  # not before `tune_memory`, since it imports torch

    with computing(threads):
        return task.work(progress)


def run_side_by_side(tasks: Sequence[Task], workers: int, threads: int) -> list[Any]:
    """Returns what each task returns. The first failure stops the rest."""
    workers = min(workers, len(tasks))
    if workers <= 1 and not any(task.needs_own_process for task in tasks):
        return run_here(tasks, threads)
    with bars() as add_bar, ThreadPoolExecutor(workers) as slots:
        processes = _Processes([add_bar(task.label) for task in tasks], threads)
        try:
            futures = [slots.submit(processes.run, task, number) for number, task in enumerate(tasks)]
            for future in as_completed(futures):
                future.result()
            processes.hear_the_rest()
            return [future.result() for future in futures]
        finally:
            processes.kill()


class _Processes:
    """Workers that are started as they are needed. Their logs and their progress are shown here."""

    def __init__(self, task_bars: list[ProgressCallback], threads: int):
        import loky  # multiprocessing would run the caller's script again in each process

        if (quiet := "ignore:resource_tracker") not in sys.warnoptions:
            sys.warnoptions.append(quiet)  # else loky's helper process says what it tidies after Ctrl-C
        context = loky.backend.get_context("loky")
        self.threads = threads
        self.messages = context.SimpleQueue()
        self.lifeline, self.own_end = context.Pipe(duplex=False)
        self.listener = threading.Thread(target=_listen, args=(self.messages, task_bars), daemon=True)
        self.listener.start()
        self.lock = threading.Lock()
        self.started: list[Any] = []  # each is an executor with one process
        self.idle: list[Any] = []

    def run(self, task: Task, number: int) -> Any:
        import loky

        with self.lock:
            if self.own_end.closed:  # another task has failed
                return None
            if self.idle and not task.needs_own_process:
                worker = self.idle.pop()
            else:
                worker = loky.ProcessPoolExecutor(1, initializer=_start, initargs=(self.messages, self.lifeline))
                self.started.append(worker)
            future = worker.submit(_work, task, number, self.threads)
        try:
            result = future.result()
        except loky.BrokenProcessPool as error:
            raise OnevectorError(
                "A worker process was stopped. Run the same command to resume; if memory ran out, add train.workers=1."
            ) from error
        if task.needs_own_process:
            worker.shutdown(kill_workers=True)
        else:
            self.idle.append(worker)
        return result

    def hear_the_rest(self) -> None:
        self.messages.put(None)
        self.listener.join()

    def kill(self) -> None:
        with self.lock:
            for worker in self.started:
                worker.shutdown(kill_workers=True)
            self.own_end.close()


def _listen(messages: Any, task_bars: list[ProgressCallback]) -> None:
    for message in iter(messages.get, None):
        if isinstance(message, _Update):
            task_bars[message.task](message.done, message.total, message.note)
        else:
            log.log(message.levelno, message.getMessage())


def _start(messages: Any, lifeline: Any) -> None:
    """A worker's first step."""

    def end_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()  # which ends when the parent's end closes, however the parent died
        os._exit(1)

    global _to_parent
    _to_parent = messages
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process, and only the parent should answer it
    threading.Thread(target=end_with_parent, daemon=True).start()
    messages.put_nowait = messages.put  # which is what a QueueHandler calls
    log.handlers = [QueueHandler(messages)]
    log.propagate = False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or what a part prints would be lost
    tune_memory()


def _work(task: Task, number: int, threads: int) -> Any:
    def report(done: int, total: int | None, note: str) -> None:
        _to_parent.put(_Update(number, done, total, note))

    os.environ.update(task.environment)
    return _with_threads(task, report, threads)


def as_ranks(task: Task, count: int) -> list[Task]:
    """The task once for each device of this machine, in the environment that torchrun would give it."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        free_port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port), "WORLD_SIZE": str(count)}
    return [
        Task(f"{task.label} (rank {rank})", task.work, shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)}, True)
        for rank in range(count)
    ]
