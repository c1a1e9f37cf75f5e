import csv
import errno
import os
from pathlib import Path

import pytest
import torch
from support import ATTENTION, stage, weights_of, write

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import TrainConfig
from onevector.storage.model_folder import ModelMetadata
from onevector.training import checkpoints, datamodule
from onevector.training.callbacks import Keeper
from onevector.training.module import TranslationModule, learning_rate

ONE_MODEL = "models={attention: {attention: dot}}"
FOLDER = Path("run", ATTENTION)


class Stop(Exception):
    pass


def train_until(step, tiny, monkeypatch):
    original = Keeper.on_train_batch_end

    def stop(keeper, *arguments):
        original(keeper, *arguments)
        if keeper.module.step == step:
            raise Stop

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Keeper, "on_train_batch_end", stop)
        stage("train", tiny, ONE_MODEL, "train.checkpoint_seconds=0")


def assert_equals_unbroken(finished):
    assert weights_of("run")[ATTENTION] == weights_of(finished)[ATTENTION]
    resumed, unbroken = (ModelMetadata.read(folder).outcome for folder in (FOLDER, finished / ATTENTION))
    assert (resumed.files, resumed.history) == (unbroken.files, unbroken.history)
    logs = [(folder / "logs/metrics.csv").read_text() for folder in (FOLDER, finished / ATTENTION)]
    assert logs[0] == logs[1]


@pytest.mark.parametrize(("stop", "saved"), [(7, 7), (10, 9)])
def test_a_resumed_run_equals_a_straight_one(stop, saved, tiny, finished, monkeypatch, caplog):
    train_until(stop, tiny, monkeypatch)
    stage("train", tiny, ONE_MODEL)
    assert f"at step {saved}." in caplog.text
    assert_equals_unbroken(finished)


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1]), lambda b: b""])
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(damage, tiny, finished, monkeypatch, caplog):
    train_until(8, tiny, monkeypatch)
    write(FOLDER / checkpoints.LAST, damage((FOLDER / checkpoints.LAST).read_bytes()))
    stage("train", tiny, ONE_MODEL)
    assert "last.safetensors is damaged" in caplog.text and "at step 7" in caplog.text
    assert_equals_unbroken(finished)


def test_a_pickle_is_never_loaded(tiny, monkeypatch):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    train_until(3, tiny, monkeypatch)
    for name in (checkpoints.LAST, checkpoints.PREVIOUS):
        torch.save(Trap(), FOLDER / name)
    with pytest.raises(OnevectorError, match="is damaged.*no earlier one"):
        stage("train", tiny, ONE_MODEL)
    assert not Path("sprung").exists()


def test_a_full_disk_leaves_the_last_good_checkpoint(tiny, finished, monkeypatch):
    train_until(7, tiny, monkeypatch)

    def fsync(_):
        if list(FOLDER.glob("checkpoints/.*partial")):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OnevectorError, match="No space left.*Free some space"):
        patch.setattr(os, "fsync", fsync)
        stage("train", tiny, ONE_MODEL)
    assert checkpoints.newest(FOLDER).record.step == 7 and not list(FOLDER.rglob(".*partial"))
    stage("train", tiny, ONE_MODEL)
    assert_equals_unbroken(finished)


def test_a_diverged_loss_stops_with_advice_and_keeps_the_checkpoint(tiny, monkeypatch):
    step = TranslationModule.training_step
    monkeypatch.setattr(TranslationModule, "training_step", lambda m, b: step(m, b) * (1 if m.step < 6 else torch.nan))
    with pytest.raises(OnevectorError, match="diverged.*step 5 is kept.*Lower train.learning_rate"):
        stage("train", tiny, ONE_MODEL)
    assert all(tensor.isfinite().all() for tensor in checkpoints.newest(FOLDER).weights.values())
    assert len(onevector.load(FOLDER).translate(["the dog"])) == 1


def test_models_share_batches_which_reshuffle_and_follow_the_seed(tiny, monkeypatch):
    seen, build = [], datamodule.TranslationData.training_batch
    monkeypatch.setattr(
        datamodule.TranslationData, "training_batch", lambda d, s, rows: seen.append(rows.tolist()) or build(d, s, rows)
    )
    settings = "data.max_pairs=24", "train.curriculum=null", "train.steps=40", "train.validate_every=40", "seeds=[1,2]"
    stage("train", tiny, *settings)
    first, same_seed, other_seed, _ = (seen[start : start + 40] for start in range(0, 160, 40))
    assert first == same_seed != other_seed
    rows = sum(first, [])
    size = len(set(rows))
    assert sorted(rows[:size]) == sorted(rows[size : 2 * size]) and rows[:size] != rows[size : 2 * size]


def test_the_model_dir_keeps_the_best_weights_and_not_the_last(tiny, monkeypatch):
    losses = {5: 2.0, 10: 1.0, 12: 3.0}
    monkeypatch.setattr(TranslationModule, "take_mean_loss", lambda module, name: losses[module.step])
    stage("train", tiny, ONE_MODEL)
    at_ten = checkpoints.load(FOLDER / checkpoints.PREVIOUS)
    assert at_ten.record.step == ModelMetadata.read(FOLDER).outcome.best_step == 10
    torch.testing.assert_close(onevector.load(FOLDER, device="cpu").model.state_dict(), at_ten.weights)


def test_csv_and_tensorboard_logs(finished):
    with (finished / ATTENTION / "logs/metrics.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file) if row["validation_loss"]] == ["5", "10", "12"]
    assert list((finished / ATTENTION / "logs").glob("events.out.tfevents*"))


def test_the_rate_warms_up_holds_and_decays():
    config = TrainConfig(steps=100, warmup_steps=10, decay_share=0.4, learning_rate=2)
    assert [learning_rate(config, step) for step in (0, 9, 60, 80, 99)] == pytest.approx([0.2, 2, 2, 1, 0.05])


def test_attention_learns_the_generated_language():
    settings = ["train.steps=300", "train.threads=1", "data.max_pairs=4000", "data.held_out.test=20", ONE_MODEL]
    assert stage("run", loading.find("demo"), *settings).systems["attention"].bleu > 80


@pytest.mark.parametrize("extra", ["train.precision=bf16-mixed", "train.sampled_softmax={negatives: 5}"])
def test_other_ways_to_train_give_about_the_same_loss(extra, tiny, finished):
    stage("train", tiny, ONE_MODEL, extra)
    ours, usual = (ModelMetadata.read(folder).outcome.history[-1] for folder in (FOLDER, finished / ATTENTION))
    assert ours != usual and ours["validation_loss"] == pytest.approx(usual["validation_loss"], rel=0.02)


def test_the_2015_paper_runs_at_a_reduced_size():
    sizes = [f"model.{key}=8" for key in ("embedding", "decoder_size", "maxout", "attention_size")]
    sizes += [f"models.RNN{name}-{limit}.width=8" for name in ("encdec", "search") for limit in (30, 50)]
    data = ["data.path=generated", "data.max_pairs=300", "data.tokenizer.size=92", "evaluate.beam=1"]
    results = stage(
        "run", loading.find("bahdanau2015"), *sizes, *data, "train.steps=2", "train.workers=1", "train.threads=1"
    )
    shapes = [(system.attention, system.max_length) for system in results.systems.values()]
    assert shapes == [("none", 30), ("additive", 30), ("none", 50), ("additive", 50)]
    assert all(0 < system.known_words.n < system.n for system in results.systems.values())
