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
    is_over = threading.Event()
    began = time.monotonic()

    def remind() -> None:
        while not is_over.wait(2 * _LOG_SECONDS):
            log.info(f"{message} ({(time.monotonic() - began) / 60:.0f} min so far)")

    log.info(message)
    threading.Thread(target=remind, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


class ConsoleHandler(logging.Handler):
    """Prints the log above the bars."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            console.print(f"Warning: {record.getMessage()}", style="yellow", soft_wrap=True)
        else:
            console.print(record.getMessage(), soft_wrap=True)


class _Bar:
    """A ProgressCallback. Away from a terminal or a notebook, it is a log line now and then."""

    def __init__(self, display: Progress, label: str):
        self.display = display
        self.label = label
        self.id = display.add_task(label, total=None, note="", visible=False)
        self.logged_at: float | None = None

    def __call__(self, done: int, total: int | None, note: str) -> None:
        task = self.display.tasks[self.id]
        if total is None or total != task.total:
            self.display.reset(self.id, completed=done, note=note)  # work from before a resume is not part of the speed
        self.display.update(self.id, completed=done, total=total, note=note, visible=True)
        self.logged_at = self.logged_at or time.monotonic()
        if self.display.disable and time.monotonic() - self.logged_at > _LOG_SECONDS:
            self.logged_at = time.monotonic()
            count = f"{done:,} of {total:,}" if total else ""
            time_left = f"{task.time_remaining / 60:.1f} min left" if task.time_remaining else ""
            log.info(f"{self.label}: {', '.join(filter(None, [count, time_left, note]))}")


@contextmanager
def bars() -> Iterator[Callable[[str], ProgressCallback]]:
    """Yields a function that makes a labelled bar."""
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
        speed_estimate_period=900,  # seconds. It must hold two of the slowest batches.
    )
    with display:
        yield functools.partial(_Bar, display)
