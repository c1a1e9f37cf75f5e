"""The command in a process of its own, forked from one that has already imported torch, which takes seconds."""

import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import psutil
from matplotlib.figure import Figure

from onevector.reporting import page, style

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["onevector.cli", "onevector.runs.stages", "onevector.training.fit", "datasets", "support"]
)
# Drawing is most of a tiny run's time, so only the tests marked `figures` do it.
NO_FIGURES = {"make_figure": lambda *_: Figure(), "save": lambda *_: b""}


def _main(arguments, folder, environment, streams, draws):
    from onevector.cli import main

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    vars(page).update({} if draws else NO_FIGURES)
    if hub_client := sys.modules.get("huggingface_hub.utils._http"):  # it would wait 23 s for a closed port
        hub_client.time = SimpleNamespace(**vars(time) | {"sleep": lambda _: None})
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR | os.O_APPEND), number)
    sys.stdin, sys.argv = open(0), ["onevector", *arguments]  # noqa: SIM115
    main()


@contextmanager
def _started(arguments, input=b"", env=None):
    """Yields the process, and the files of its standard output and error."""
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        for path, content in zip(streams, (input, b"", b""), strict=True):
            path.write_bytes(content)
        given = [*map(str, arguments)], Path.cwd(), dict(env or os.environ), streams, page.save is style.save
        process = _FORKS.Process(target=_main, args=given)
        process.start()
        try:
            yield process, *streams[1:]
        finally:
            process.kill()


def cli(*arguments, input=b"", env=None):
    with _started(arguments, input, env) as (process, out, err):
        process.join(300)
        return subprocess.CompletedProcess(arguments, process.exitcode, out.read_bytes(), err.read_bytes())


def shell(script):
    """Run the lines of a doc's example, and give what its `onevector` commands wrote to standard error."""
    messages = ""
    for line in script.replace("\\\n", " ").splitlines():
        before, found, arguments = line.partition("onevector ")
        piped = subprocess.check_output(before.rstrip("| "), shell=True)
        if found:
            process = cli(*shlex.split(arguments), input=piped)
            assert process.returncode == 0, process.stderr.decode()
            messages += process.stderr.decode()
    return messages


def kill_when(arguments, ready, number, delay=0.0):
    """Send the signal once `ready()` holds, see that no worker outlives the command, and give its stderr."""
    with _started(arguments) as (process, _, err):
        while not ready():
            assert process.is_alive(), err.read_text()
            time.sleep(0.002)
        time.sleep(delay)
        workers = psutil.Process(process.pid).children(recursive=True)
        # Ctrl-C reaches the whole process group; `kill` only the one process.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        process.join(60)
        deadline = time.monotonic() + 60
        while any(map(_is_running, workers)):
            assert time.monotonic() < deadline, "a worker outlived the command"
            time.sleep(0.05)
        message = err.read_text()
        assert process.exitcode and "Traceback" not in message, message
        return message


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
