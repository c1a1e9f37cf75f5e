"""How the stages speak to the terminal: a log for notes, and bars with time left."""

import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("onevector")
warn_once = functools.cache(log.warning)
console = Console(stderr=True, markup=False, highlight=False, emoji=False)

ProgressCallback = Callable[[int, int | None, str], None]  # done, total if known, a note

_LOG_SECONDS = 30


def no_progress(done: int, total: int | None, note: str) -> None:
    """For work that nobody watches."""


@contextmanager
def waiting(message: str) -> Iterator[None]:
    """Log the message now, and again for as long as the block takes."""
    over, began = threading.Event(), time.monotonic()

    def remind() -> None:
        while not over.wait(2 * _LOG_SECONDS):
            log.info(f"{message} ({(time.monotonic() - began) / 60:.0f} min so far)")

    log.info(message)
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        over.set()


class ConsoleHandler(logging.Handler):
    """Prints the log above the bars."""

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        message = f"Warning: {record.getMessage()}" if warning else record.getMessage()
        console.print(message, style="yellow" if warning else None, soft_wrap=True)


@contextmanager
def bars() -> Iterator[Callable[[str], ProgressCallback]]:
    """Yields a function that makes a labelled bar. Away from a terminal, a bar is a log line now and then."""
    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        disable=not console.is_terminal,
        transient=True,
        refresh_per_second=2,
        speed_estimate_period=120,
    )

    def add_bar(label: str) -> ProgressCallback:
        task = display.add_task(label, total=None, note="", visible=False)
        logged, started = time.monotonic(), False

        def progress(done: int, total: int | None, note: str) -> None:
            nonlocal logged, started
            if not started or total != display.tasks[task].total or total is None:
                # Steps made before a resume must not count towards the speed.
                display.reset(task, completed=done, note=note)
                started, logged = True, logged if started else time.monotonic()
            display.update(task, completed=done, total=total, note=note, visible=True)
            if display.disable and time.monotonic() - logged > _LOG_SECONDS:
                logged = time.monotonic()
                left = display.tasks[task].time_remaining
                status = f"{done:,} of {total:,}, {left / 60:.1f} min left, " if left else ""
                log.info(f"{label}: {status}{note}")

        return progress

    with display:
        yield add_bar
