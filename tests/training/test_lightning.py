"""`onevector.build` in a stock Trainer."""

import csv
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from support import ATTENTION, newest_checkpoint, write
from support.models import VARIATIONAL

import onevector
from onevector import OnevectorError


class Batches(lightning.Callback):
    def __init__(self):
        self.seen = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.seen.append(str(batch.source.tolist()))


def trainer(**options):
    return lightning.Trainer(
        **{"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False} | options
    )


def test_it_trains_to_the_very_weights_that_run_gives(tiny, finished):
    module, data = onevector.build(tiny, model="attention")
    trainer(max_steps=12, callbacks=[batches := Batches()]).fit(module, data)
    assert len(set(batches.seen)) == 12
    torch.testing.assert_close(
        module.model.state_dict(), newest_checkpoint(finished / ATTENTION).weights, rtol=0, atol=0
    )


@pytest.mark.parametrize("bar", [False, True])
def test_the_loss_is_read_back_only_for_a_progress_bar(bar, tiny):
    fitted = trainer(max_steps=2, logger=False, enable_progress_bar=bar)
    fitted.fit(*onevector.build(tiny, model="attention"))
    assert ("train_loss" in fitted.progress_bar_metrics) == bar


def test_callbacks_loggers_and_checkpoints_work_as_usual(tiny):
    module, data = onevector.build(
        tiny, {"models.vae.encoder": f"{VARIATIONAL}:Variational", "train.steps": 50}, model="vae"
    )
    best, stopping = ModelCheckpoint("best", monitor="val_loss"), EarlyStopping("val_loss", min_delta=100, patience=2)
    loggers = [CSVLogger("logs", "", ""), TensorBoardLogger("board")]
    fitted = trainer(
        max_steps=50,
        callbacks=[best, stopping, LearningRateMonitor()],
        logger=loggers,
        log_every_n_steps=1,
        gradient_clip_val=0.5,
    )
    fitted.fit(module, data)
    assert fitted.global_step == 15
    with Path("logs/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [sum(bool(row[key]) for row in rows) for key in ("train_loss", "auxiliary_loss", "val_loss")] == [15, 15, 3]
    assert [float(row["lr-AdamW/pg1"]) for row in rows if row["lr-AdamW/pg1"]][:4] == pytest.approx(
        [0.001, 0.002, 0.003, 0.003]
    )
    assert "width: 16" in Path("logs/hparams.yaml").read_text()

    again = onevector.TranslationModule.load_from_checkpoint(best.best_model_path, weights_only=True, trust_code=True)
    (scores,) = trainer(logger=False).validate(again, data, verbose=False)
    assert scores["val_loss"] == pytest.approx(best.best_model_score.item())
    again.save("saved")
    loaded = onevector.load("saved", trust_code=True)
    torch.testing.assert_close(loaded.model.state_dict(), again.model.state_dict())
    assert len(loaded.translate(["the dog"])) == 1


@pytest.mark.parametrize("stop", [5, 7])
def test_lightnings_own_checkpoint_resumes_exactly(stop, tiny, finished):
    saving = ModelCheckpoint("kept", "{step}", every_n_train_steps=stop, save_top_k=-1)
    trainer(max_steps=9, callbacks=[saving], logger=False).fit(*onevector.build(tiny, model="attention"))
    module, data = onevector.build(tiny, model="attention")
    trainer(max_steps=12, logger=False, enable_checkpointing=False).fit(
        module, data, ckpt_path=f"kept/step={stop}.ckpt"
    )
    torch.testing.assert_close(
        module.model.state_dict(), newest_checkpoint(finished / ATTENTION).weights, rtol=0, atol=0
    )


def test_going_past_the_configs_steps_gives_fresh_batches_and_a_warning(tiny, caplog):
    trainer(max_epochs=4, callbacks=[batches := Batches()], logger=False).fit(*onevector.build(tiny))
    assert len(set(batches.seen)) == 20 and "goes past train.steps=12" in caplog.text


def test_saving_replaces_only_an_earlier_save(tiny, run_copy):
    module, _ = onevector.build(tiny)
    for _ in range(2):
        module.save("mine")
    assert onevector.load("mine").encode(["the dog"]).shape == (1, 16)
    for folder in (write("notes/todo.txt", "").parent, run_copy / ATTENTION):
        with pytest.raises(OnevectorError, match="holds other files"):
            module.save(folder)


def test_the_data_follows_the_vocabulary_of_a_checkpoint(tiny):
    pieces = "data.tokenizer={size: 150}", "data.max_pairs=100"
    earlier, its_data = onevector.build(tiny, [*pieces, "data.tokenizer.keep_latin=false"])
    _, data = onevector.build(tiny, pieces)
    assert data.validation_split.tokens.tolist() != its_data.validation_split.tokens.tolist()
    assert trainer(logger=False).validate(earlier, data) == trainer(logger=False).validate(earlier, its_data)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_a_checkpoint_runs_code_only_when_it_is_trusted(tiny):
    (fitted := trainer(max_steps=1, logger=False)).fit(*onevector.build(tiny))
    fitted.save_checkpoint("plain.ckpt")
    stored, load = torch.load("plain.ckpt"), onevector.TranslationModule.load_from_checkpoint
    assert load("plain.ckpt").model.config.width == 16
    write("trap.py", "open('sprung', 'w')")
    settings = stored["hyper_parameters"]
    for name in ("trap.py:Trap", "trap:Trap"):
        named = settings | {"model": settings["model"] | {"encoder": name}, "trust_code": True}
        torch.save(stored | {"hyper_parameters": named}, "named.ckpt")
        with pytest.raises(OnevectorError, match="code from outside onevector.*trust_code=True"):
            load("named.ckpt")
    torch.save(stored | {"extra": Trap()}, "pickle.ckpt")
    with pytest.raises(OnevectorError, match="may run code.*trust_code=True"):
        load("pickle.ckpt")
    torch.save(stored | {"hyper_parameters": settings | {"_instantiator": "trap.anything"}}, "instantiator.ckpt")
    assert load("instantiator.ckpt") and not Path("sprung").exists()


def test_with_accumulated_gradients_the_curriculum_and_the_rate_follow_optimiser_steps(tiny):
    class Watch(lightning.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            rate = trainer.optimizers[0].param_groups[0]["lr"]
            seen.append((trainer.global_step, rate, int((batch.source != 0).sum(1).max()), str(batch.source.tolist())))

    settings, runs = {"train.steps": 40, "train.curriculum": {"start": 5, "until": 1}}, []
    for accumulate in (1, 4):
        runs.append(seen := [])
        options = {"accumulate_grad_batches": accumulate, "logger": False, "enable_checkpointing": False}
        trainer(max_steps=10, callbacks=[Watch()], **options).fit(*onevector.build(tiny, settings))
    plain, accumulated = runs
    assert accumulated[::4] == plain and len({batch for *_, batch in accumulated}) > 30
    assert [row[:2] for row in accumulated] == [row[:2] for row in plain for _ in range(4)]
    assert max(row[2] for row in accumulated) < 1.3 * max(row[2] for row in plain) < 40
