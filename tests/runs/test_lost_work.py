"""Nothing that a user has is lost, silently dropped or left disagreeing with itself."""

import errno
import os
import random
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import filelock
import matplotlib
import numpy as np
import pytest
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from support import ATTENTION, read_results, stage, stamps, weights_of, without_timing

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.runs.report import redraw
from onevector.runtime.seeding import seeded
from onevector.storage.files import discard_folder, locked
from onevector.storage.model_folder import ModelMetadata


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and "next-" not in str(path)}


@pytest.mark.parametrize("diverging", ["train.learning_rate=3e3", "models.attention.train.learning_rate=3e3"])
def test_old_models_and_their_report_outlive_a_failed_replacement(diverging, tiny, finished, run_copy):
    before = contents(run_copy)
    with pytest.raises(OnevectorError, match="diverged"):
        stage("train", tiny, "train.weight_decay=0", diverging, overwrite=True)
    assert contents(run_copy) == before and onevector.run(tiny, out=run_copy) == read_results(finished)
    stage("run", tiny, "train.weight_decay=0", overwrite=True)
    assert weights_of(run_copy) != weights_of(finished) and not list(run_copy.rglob("next-*"))


def test_a_kill_in_the_middle_of_the_swap_loses_no_training(tiny, run_copy, monkeypatch):
    def killed(folder, _):
        discard_folder(folder)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("onevector.runs.training.replace_folder", killed)
        stage("train", tiny, "train.steps=6", overwrite=True)
    trained = {stamp for path, stamp in stamps(run_copy, "best.safetensors").items() if "next-" in path}
    stage("train", tiny, "train.steps=6", overwrite=True)
    assert set(stamps(run_copy, "best.safetensors").values()) == trained and len(trained) == 2


def test_changed_model_code_earns_a_note_and_retrain_trains_again(tiny, run_copy, monkeypatch, caplog):
    monkeypatch.setattr("onevector.runs.specs.model_code_digest", lambda: "edited")
    before = stamps(run_copy, "best.safetensors")
    stage("run", tiny, overwrite=True)
    assert (
        stamps(run_copy, "best.safetensors") == before and "--retrain single-vector --retrain attention" in caplog.text
    )
    stage("run", tiny, retrain=["attention"])
    assert [path for path, stamp in stamps(run_copy, "best.safetensors").items() if stamp != before[path]] == [
        str(run_copy / ATTENTION / "best.safetensors")
    ]
    caplog.clear()
    stage("train", tiny)
    assert "add --retrain single-vector." in caplog.text
    with pytest.raises(OnevectorError, match="Did you mean 'attention'"):
        stage("run", tiny, retrain=["atention"])


def test_stating_a_default_is_no_change(tiny, run_copy, caplog):
    stage(
        "train",
        tiny,
        "model.encoder.layers=1",
        "model.encoder.init=chrono",
        "model.memory=full",
        "model.decoder_size=16",
    )
    assert caplog.text.count("Already trained") == 2 and "model code" not in caplog.text
    with pytest.raises(OnevectorError, match="model.encoder.layers from 1 to 2"):
        stage("train", tiny, "model.encoder.layers=2")


def test_a_report_that_fails_for_lack_of_space_changes_nothing(run_copy, monkeypatch):
    before, writes = contents(run_copy), iter(range(10))

    def fsync(_):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OnevectorError, match="No space left.*intact"):
        redraw(run_copy, {"buckets": [15]})
    assert contents(run_copy) == before


def test_a_model_that_is_left_out_is_named_with_an_override_that_includes_it(tiny, run_copy, caplog):
    stage("train", tiny, 'models."a 0.1"={encoder: mean, train: {steps: 3}}')
    stage("train", tiny, "models.b={encoder: mean, train: {steps: 3}}")
    (remedy,) = re.findall(r"trained model a 0.1, .* add (.*)", caplog.text)
    weights = stamps(run_copy, "*.safetensors")
    assert "a 0.1" in stage("run", tiny, *shlex.split(remedy)).systems and stamps(run_copy, "*.safetensors") == weights


def test_the_config_describes_the_results_beside_it(tiny, run_copy):
    config = run_copy / "config.yaml"
    before = config.read_bytes()
    stage("train", tiny, "evaluate.beam=1", "models.bag={encoder: mean, train: {steps: 2}}")
    assert config.read_bytes() == before
    redrawn = redraw(run_copy, {"buckets": [15], "short": (1, 9)})
    assert (loading.load(config).evaluate.buckets, loading.load(config).evaluate.short) == ([15], (1, 9))
    assert onevector.run(run_copy)["systems"] == redrawn.model_dump(mode="json")["systems"]


@pytest.mark.figures
def test_runs_in_threads_leave_each_other_and_their_caller_alone(tiny, finished):
    def state():
        return {
            "Python's generator": random.getstate(),
            "NumPy's generator": np.random.get_state()[1].tolist(),
            "torch's generator": torch.get_rng_state().tolist(),
            "Matplotlib": dict(matplotlib.rcParams.items()),
            "threads": torch.get_num_threads(),
            "environment": dict(os.environ),
        }

    onevector.load(finished / ATTENTION)
    before = state()
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(onevector.run, tiny, out=name) for name in "ab"]
        pool.submit(
            lambda: [onevector.load(finished / ATTENTION) and onevector.plot(finished) for _ in range(3)]
        ).result()
        assert all(without_timing(run.result()) == without_timing(read_results(finished)) for run in runs)
    assert weights_of("a") == weights_of("b") == weights_of(finished)
    assert [part for part, now in state().items() if now != before[part]] == []


def test_a_trainer_that_starts_beside_a_seeded_thread_does_not_keep_its_seed(tiny, monkeypatch):
    others = []

    def hold(inside, saved):
        with seeded(1):
            inside.set()
            saved.wait(5)

    @contextmanager
    def worst_order():
        inside, saved = threading.Event(), threading.Event()
        others.append(other := threading.Thread(target=hold, args=(inside, saved)))
        other.start()
        inside.wait(0.2)
        with isolate_rng():
            yield
            saved.set()
            other.join(0.2)

    before = torch.get_rng_state()
    monkeypatch.setattr("lightning.pytorch.trainer.trainer.isolate_rng", worst_order)
    stage("train", tiny)
    for other in others:
        other.join()
    assert others and torch.equal(torch.get_rng_state(), before)


def test_a_lock_left_by_another_node_is_named_and_the_wait_is_logged(monkeypatch, caplog):
    monkeypatch.setattr(filelock, "FileLock", filelock.SoftFileLock)
    Path("shared").mkdir()
    Path("shared/.lock").write_text("1\nanother-node\n")
    with pytest.raises(OnevectorError, match="shared/.lock behind: delete it"), locked(Path("shared")):
        pass
    threading.Timer(1, Path("shared/.lock").unlink).start()
    with locked(Path("shared"), wait=True):
        assert "Waiting for another process" in caplog.text and "shared/.lock" in caplog.text


def test_a_lost_vocabulary_is_restored_and_the_weights_are_left_alone(tiny, run_copy):
    shutil.rmtree(run_copy / ATTENTION / "checkpoints")
    before, weights = contents(run_copy), stamps(run_copy, "best.safetensors")
    (run_copy / ATTENTION / "words.source.txt").unlink()
    stage("train", tiny)
    assert contents(run_copy) == before and stamps(run_copy, "best.safetensors") == weights


def test_weights_that_cannot_be_resumed_stay_until_their_successors_are_complete(tiny, run_copy, monkeypatch):
    folder = run_copy / ATTENTION
    shutil.rmtree(folder / "checkpoints")
    ModelMetadata.read(folder).model_copy(update={"outcome": None}).write(folder)
    before = contents(run_copy)
    monkeypatch.setattr("onevector.training.saving.ModelBundle.finish", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        stage("train", tiny)
    assert contents(run_copy) == before
