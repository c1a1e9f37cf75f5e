"""Real processes, killed at seeded points of every stage."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from support import ATTENTION, COMMAND, cli, read_results, refusal, stage, weights_of, without_timing

from onevector.storage.files import locked
from onevector.training.checkpoints import LAST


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


@pytest.mark.parametrize(("seed", "workers"), [(0, 1), (1, 2)])
def test_a_run_killed_in_every_stage_equals_an_unbroken_one(seed, workers, tiny):
    rng = random.Random(seed)
    settings = ["train.steps=60", "train.validate_every=20", "data.max_pairs=3000"]
    stage("run", tiny, *settings, out="unbroken")
    command = ["run", tiny, *settings, "data.cache=cache", "train.checkpoint_seconds=0", f"train.workers={workers}"]
    command += ["--out", "run"]
    signs = ["cache/*/partial", f"run/models/single-vector/*/{LAST}", f"run/{ATTENTION}/best.safetensors"]
    signs += ["run/models/*/*/translations", f"run/{ATTENTION}/translations/test.json"]  # the last: as it reports
    signals = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
    for place, sign in enumerate(signs):
        # On a busy machine the last signal may have come late. Python cannot catch one as it starts.
        number = signal.SIGKILL if any(Path().glob(sign)) else signals[(place + seed) % 3]
        message = kill_when(command, lambda sign=sign: any(Path().glob(sign)), number, rng.uniform(0, 0.05))
        assert number == signal.SIGKILL or "Run the same command" in message
    assert cli(*command).returncode == 0
    assert weights_of("run") == weights_of("unbroken")
    assert without_timing(read_results("run")) == without_timing(read_results("unbroken"))
    assert Path("run/report.html").exists()


def test_a_second_process_on_the_same_folder_is_refused(tiny):
    with locked(Path("run")):
        assert "Another onevector process is working in run" in refusal(cli("run", tiny, "--out", "run"))
