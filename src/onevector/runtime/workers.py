"""Tasks side by side, a process each. On a CPU that beats giving one model more threads.

multiprocessing would import the caller's script again, and its children outlive a killed parent.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import IO, Any, NamedTuple, cast

from onevector.errors import OnevectorError
from onevector.runtime.devices import computing, tune_memory
from onevector.runtime.progress import ProgressCallback, bars, log

# Ctrl-C reaches every process of the terminal; only the parent should answer it.
_START = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); import onevector.runtime.workers as w; w.serve()"


class Task(NamedTuple):
    label: str
    work: Callable[[ProgressCallback], Any]  # picklable, as is what it returns
    environment: dict[str, str] = {}


def run_here(tasks: Sequence[Task], threads: int) -> list[Any]:
    with bars() as add_bar, computing(threads):
        return [task.work(add_bar(task.label)) for task in tasks]


def run_side_by_side(tasks: Sequence[Task], workers: int, threads: int) -> list[Any]:
    """What each task returns. The first failure stops the rest."""
    if min(workers, len(tasks)) <= 1:
        return run_here(tasks, threads)
    processes: list[subprocess.Popen[bytes]] = []
    starting, stopped = threading.Lock(), threading.Event()

    def supervise(task: Task, progress: ProgressCallback) -> Any:
        environment = os.environ | task.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with starting:
            if stopped.is_set():
                return None
            process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            processes.append(process)
        with process:
            return _converse(process, task, threads, progress)

    with bars() as add_bar, ThreadPoolExecutor(workers) as pool:
        try:
            futures = [pool.submit(supervise, task, add_bar(task.label)) for task in tasks]
            running = set(futures)
            while running:
                done, running = wait(running, timeout=0.2)  # on Windows, Ctrl-C cannot end a wait that has no timeout
                for future in done:
                    future.result()
            return [future.result() for future in futures]
        finally:
            with starting:
                stopped.set()
                for process in processes:
                    process.kill()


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


def _converse(process: subprocess.Popen[bytes], task: Task, threads: int, progress: ProgressCallback) -> Any:
    inbox, outbox = cast(IO[bytes], process.stdout), cast(IO[bytes], process.stdin)
    try:
        pickle.dump(threads, outbox)
        pickle.dump(task.work, outbox)
        outbox.flush()
        while True:
            kind, *content = pickle.load(inbox)
            if kind == "done":
                return content[0]
            if kind == "error":
                raise content[0]
            (progress if kind == "progress" else log.log)(*content)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
        raise OnevectorError(
            f"The process for '{task.label}' was stopped (status {process.wait()}). Run the same command "
            "to resume; if memory ran out, add train.workers=1."
        ) from error


def serve() -> None:
    """A worker's whole life."""
    outbox = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # an encoder that prints must not garble the messages
    sys.stdout = sys.stderr  # which is not buffered
    # On Windows, a read that blocks on standard input also blocks libraries that inspect it as they load, like SciPy.
    inbox = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def send(*message: Any) -> None:
        try:
            outbox.write(pickle.dumps(message))
        except BrokenPipeError:
            os._exit(1)

    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            send("log", record.levelno, record.getMessage())

    def end_with_parent() -> None:
        os.read(inbox.fileno(), 1)  # returns when the parent's end of the pipe closes, however the parent died
        os._exit(1)

    log.addHandler(Forward())
    log.setLevel(logging.INFO)
    log.propagate = False
    tune_memory()
    try:
        threads, work = pickle.load(inbox), pickle.load(inbox)
        threading.Thread(target=end_with_parent, daemon=True).start()
        with computing(threads):
            result = work(lambda *update: send("progress", *update))
        send("done", result)
    except (OnevectorError, OSError) as error:
        send("error", error)
    except KeyboardInterrupt:
        pass
    except Exception:
        send("error", RuntimeError(f"A worker failed:\n{traceback.format_exc()}"))
    os._exit(0)
