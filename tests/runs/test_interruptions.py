"""Real processes, killed at seeded points of every stage."""

import random
import signal
from pathlib import Path

import pytest
from support import ATTENTION, cli, read_results, refusal, stage, weights_of, without_timing
from support.forked import kill_when

from onevector.storage.files import locked
from onevector.training.checkpoints import LAST


@pytest.mark.figures  # or the last stage would be over before the signal
@pytest.mark.parametrize(("seed", "workers"), [(0, 1), (1, 2)])
def test_a_run_killed_in_every_stage_equals_an_unbroken_one(seed, workers, tiny):
    rng = random.Random(seed)
    settings = ["train.steps=60", "train.validate_every=20", "data.max_pairs=3000"]
    stage("run", tiny, *settings, out="unbroken")
    command = ["run", tiny, *settings, "data.cache=cache", "train.checkpoint_seconds=0", f"train.workers={workers}"]
    command += ["--out", "run"]
    signs = ["cache/*/.ready.partial", f"run/models/single-vector/*/{LAST}", f"run/{ATTENTION}/best.safetensors"]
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
