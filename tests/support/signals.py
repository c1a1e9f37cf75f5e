"""Stopping a command as a user or a scheduler would."""

import os
import signal
import subprocess
import time

import psutil

from support import COMMAND


def kill_when(arguments, ready, number, delay=0.0):
    """Send the signal once `ready()` holds, see that no worker outlives the command, and give its stderr."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        while not ready():
            assert process.poll() is None, process.stderr.read().decode()
            time.sleep(0.002)
        time.sleep(delay)
        workers = psutil.Process(process.pid).children(recursive=True)
        # Ctrl-C reaches the whole process group; `kill` only the one process.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        message = process.communicate(timeout=60)[1].decode()  # ends when the workers have closed stderr too
    assert process.returncode != 0 and "Traceback" not in message, message
    time.sleep(0.2)
    assert all(not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE for worker in workers)
    return message
