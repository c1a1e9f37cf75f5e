"""The command in a process of its own, forked from one that has already imported torch, which takes seconds."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["onevector.cli", "onevector.pipeline.stages", "onevector.training.fit", "support"])


def _main(arguments, folder, environment, streams):
    from onevector.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.stdin, sys.argv = open(0), ["onevector", *arguments]  # noqa: SIM115
    main()


def cli(*arguments, input=b"", env=None):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        for path, content in zip(streams, (input, b"", b""), strict=True):
            path.write_bytes(content)
        process = _FORKS.Process(
            target=_main, args=([*map(str, arguments)], Path.cwd(), dict(env or os.environ), streams)
        )
        process.start()
        process.join(300)
        process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_bytes() for path in streams[1:]))
