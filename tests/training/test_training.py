import csv
import errno
import os
from pathlib import Path

import lightning
import pytest
import torch
from support import ATTENTION, newest_checkpoint, stage, weights_of, write

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import TrainConfig
from onevector.storage.model_folder import ModelMetadata
from onevector.training import checkpoints, datamodule
from onevector.training.module import TranslationModule
from onevector.training.optimizers import rate_factor

ONE_MODEL = "models={attention: {attention: dot}}"
FOLDER = Path("run", ATTENTION)


class Stop(Exception):
    pass


def train_until(step, tiny, monkeypatch, *overrides):
    def stop(module, *_):
        if module.global_step == step:
            raise Stop

    with monkeypatch.context() as patch, pytest.raises(Stop):
        patch.setattr(TranslationModule, "on_train_batch_end", stop)
        stage("train", tiny, ONE_MODEL, "train.checkpoint_seconds=0", *overrides)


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
    assert newest_checkpoint(FOLDER).state.step == 7 and not list(FOLDER.rglob(".*partial"))
    stage("train", tiny, ONE_MODEL)
    assert_equals_unbroken(finished)


def test_a_diverged_loss_stops_with_advice_and_keeps_the_checkpoint(tiny, monkeypatch):
    def spoil(module, *_):
        if module.global_step == 6:
            module.model.output_bias.data.fill_(torch.nan)

    monkeypatch.setattr(TranslationModule, "on_train_batch_start", spoil)
    with pytest.raises(OnevectorError, match="diverged.*step 5 is kept.*Lower train.learning_rate"):
        stage("train", tiny, ONE_MODEL)
    assert all(tensor.isfinite().all() for tensor in newest_checkpoint(FOLDER).weights.values())
    assert len(onevector.load(FOLDER).translate(["the dog"])) == 1


def test_models_share_batches_which_reshuffle_and_follow_the_seed(tiny, monkeypatch):
    seen, build = [], datamodule.make_batch

    def watch(split, rows, *rest):
        if len(split) > 9:  # not the validation split
            seen.append(rows.tolist())
        return build(split, rows, *rest)

    monkeypatch.setattr(datamodule, "make_batch", watch)
    settings = "data.max_pairs=24", "train.curriculum=null", "train.steps=40", "train.validate_every=40", "seeds=[1,2]"
    stage("train", tiny, *settings)
    first, same_seed, other_seed, _ = (seen[start : start + 40] for start in range(0, 160, 40))
    assert first == same_seed != other_seed
    rows = sum(first, [])
    size = len(set(rows))
    assert sorted(rows[:size]) == sorted(rows[size : 2 * size]) and rows[:size] != rows[size : 2 * size]


def test_the_model_dir_keeps_the_best_weights_and_not_the_last(tiny, monkeypatch):
    losses = {5: 2.0, 10: 1.0, 12: 3.0}
    monkeypatch.setattr(
        TranslationModule, "on_validation_epoch_end", lambda m: m.log("val_loss", losses[m.global_step])
    )
    stage("train", tiny, ONE_MODEL)
    at_ten = checkpoints.load(FOLDER / checkpoints.PREVIOUS)
    assert at_ten.state.step == ModelMetadata.read(FOLDER).outcome.best_step == 10
    torch.testing.assert_close(onevector.load(FOLDER, device="cpu").model.state_dict(), at_ten.weights)


def test_csv_and_tensorboard_logs(finished):
    with (finished / ATTENTION / "logs/metrics.csv").open() as file:
        assert [row["step"] for row in csv.DictReader(file) if row["validation_loss"]] == ["5", "10", "12"]
    assert list((finished / ATTENTION / "logs").glob("events.out.tfevents*"))


def test_the_rate_warms_up_holds_and_decays():
    config = TrainConfig(steps=100, warmup_steps=10, decay_share=0.4, learning_rate=2)
    assert [2 * rate_factor(config, step) for step in (0, 9, 60, 80, 99, 150)] == pytest.approx(
        [0.2, 2, 2, 1, 0.05, 0.05]
    )


def test_attention_learns_the_generated_language():
    settings = ["train.steps=300", "train.threads=1", "data.max_pairs=4000", "data.held_out.test=20", ONE_MODEL]
    assert stage("run", loading.find("demo"), *settings).systems["attention"].bleu > 80


def test_a_single_vector_learns_to_translate_short_sentences():
    settings = ["train.steps=400", "train.threads=1", "data.max_pairs=20000", "train.max_length=10", "models={one: {}}"]
    held_out = "data.held_out={buckets: [10], test: 60, validation: 10}"
    system = stage("run", loading.find("demo"), *settings, held_out).systems["one"]
    assert system.attention == "none" and system.bleu > 60 and system.floor < 5


LEARNING = "train.steps=80", "train.learning_rate=0.02", "train.validate_every=80", "train.max_length=12"


@pytest.fixture(scope="module")
def loss_before_and_after(tiny):
    """With a rate too small to learn anything, and with the usual settings."""
    found = []
    for name, rate in (("unlearned", "1e-12"), ("learned", "0.02")):
        stage("train", tiny, ONE_MODEL, *LEARNING, f"train.learning_rate={rate}", out=tiny.parent / name)
        found.append(ModelMetadata.read(tiny.parent / name / ATTENTION).outcome.history[-2]["train_loss"])
    return found


@pytest.mark.parametrize(
    "extra",
    [
        "train.precision=bf16-mixed",
        "train.precision=16-mixed",
        "train.sampled_softmax={negatives: 5}",
        "train.fast_path=false",
        "train.optimizer=muon",
    ],
)
def test_other_ways_to_train_learn_about_as_much(extra, tiny, loss_before_and_after):
    stage("train", tiny, ONE_MODEL, *LEARNING, extra)
    before, usual = loss_before_and_after
    ours = ModelMetadata.read(FOLDER).outcome.history[-2]["train_loss"]
    assert weights_of("run") != weights_of(tiny.parent / "learned")
    assert before - ours == pytest.approx(before - usual, rel=0.2) and before - ours > 0.5


def test_the_loss_that_is_differentiated_is_the_mean_over_target_tokens(tiny):
    module, data = onevector.build(tiny, {"model.dropout": 0})
    batch = next(iter(data.train_dataloader()))
    logits = module(batch.source, batch.decoder_input).flatten(0, 1)[batch.positions]
    expected = torch.nn.functional.cross_entropy(logits, batch.labels)
    module.trainer, module.log = lightning.Trainer(logger=False), lambda *_, **__: None
    assert module.training_step(batch, 0)["loss"].item() == pytest.approx(expected.item(), rel=1e-5)


def test_16_mixed_scales_the_loss_clips_unscaled_gradients_and_resumes_exactly(tiny, monkeypatch):
    norms, waits, clip = [], [], torch.nn.utils.clip_grad_norm_
    # The scaler's way of stepping that reads a flag back from the device.
    monkeypatch.setattr(torch.amp.GradScaler, "_maybe_opt_step", lambda *_, **__: waits.append(1))
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *arguments: norms.append(clip(*arguments)))
    stage("train", tiny, ONE_MODEL, "train.precision=16-mixed", out="unbroken")
    assert min(norms) < 10 and not waits
    train_until(7, tiny, monkeypatch, "train.precision=16-mixed")
    stage("train", tiny, ONE_MODEL, "train.precision=16-mixed")
    resumed, unbroken = (
        newest_checkpoint(Path(out, ATTENTION)).content["MixedPrecision"] for out in ("run", "unbroken")
    )
    assert resumed == unbroken and resumed["scale"] > 1000 and weights_of("run") == weights_of("unbroken")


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


def test_label_smoothing_changes_training_and_never_the_validation_loss(tiny, finished):
    stage("train", tiny, ONE_MODEL, "train.label_smoothing=0.3")
    assert weights_of("run")[ATTENTION] != weights_of(finished)[ATTENTION]
    model, (_, data) = onevector.load(FOLDER).model, onevector.build(tiny)
    batches = list(data.val_dataloader())
    plain = sum(model.loss(batch).item() for batch in batches) / sum(len(batch.labels) for batch in batches)
    assert newest_checkpoint(FOLDER).state.best_loss == pytest.approx(plain, rel=1e-5)
