"""On a real GPU. test_simulated_cuda.py has what can be shown without one."""

import warnings
from contextlib import contextmanager
from pathlib import Path

import lightning
import pytest
import torch
from support import ATTENTION, newest_checkpoint, small_model, stage
from support.models import KINDS, MIXERS, batch_of, label, lively_model

import onevector
from onevector.data.sources.generated import generate
from onevector.model.ops.precision import safe_recurrences, without_tf32
from onevector.model.search import ModelStepper, beam_search
from onevector.training.datamodule import to_device

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda")
LEARNS = "train.steps=100", "train.learning_rate=0.02", "train.validate_every=100", "train.accelerator=cuda"


@contextmanager
def waits():
    """Gives a function that lists where the host has waited for the device so far."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: [f"{w.filename}:{w.lineno}" for w in caught if "called a synchronizing" in str(w.message)]
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("fast", [False, True], ids=["plain", "fast"])
@pytest.mark.parametrize("settings", KINDS + MIXERS, ids=label)
def test_a_step_never_waits_and_has_the_cpus_gradients(settings, fast, monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)  # the two devices draw different noise
    on_cpu, on_gpu = small_model(**settings).train(), small_model(**settings).train()
    on_gpu.load_state_dict(on_cpu.state_dict())
    on_gpu.to(CUDA)
    batch = batch_of((3, 4), (9, 7))
    on_cpu.loss(batch).backward()
    on_gpu.set_fast_path("gpu" if fast else None)
    with without_tf32("cuda"), waits() as so_far:
        on_gpu.loss(to_device(batch, CUDA)).backward()
        assert so_far() == []
    grads = ([parameter.grad for parameter in model.parameters()] for model in (on_cpu, on_gpu))
    torch.testing.assert_close(*grads, check_device=False, atol=1e-3, rtol=1e-3)


def test_the_trainer_adds_no_wait_to_a_step(tiny, monkeypatch):
    class Watch(lightning.Callback):
        def on_train_batch_start(self, trainer, module, batch, index):
            if index in (2, 10):
                torch.cuda.set_sync_debug_mode("error" if index == 2 else "default")

    monkeypatch.setattr("onevector.training.fit.make_callbacks", lambda _: [Watch()])
    monkeypatch.setattr("onevector.training.graphs.policy.can_record_on", lambda _: False)  # since recording waits
    try:
        stage(
            "train", tiny, *LEARNS, "train.steps=12", "train.validate_every=12", "models={attention: {attention: dot}}"
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert newest_checkpoint(Path("run", ATTENTION)).state.step == 12


@torch.no_grad()
def test_search_waits_once_a_step():
    model, steps = lively_model(30, attention="dot", position_prior=True).to(CUDA), []
    stepper = ModelStepper(model, torch.randint(4, 30, (64, 9), device=CUDA))
    advance, caps = stepper.advance, torch.arange(64, device=CUDA)
    stepper.advance = lambda *arguments: steps.append(1) or advance(*arguments)
    with waits() as so_far:
        beam_search(stepper, caps, 5, banned=[1])
        assert 20 < len(steps) <= len(so_far()) <= len(steps) + 3


def test_under_bfloat16_a_recurrence_stays_in_float32():
    layer = torch.nn.LSTM(8, 8).to(CUDA)
    with torch.autocast("cuda", torch.bfloat16), safe_recurrences(layer, "cuda"):
        assert layer(torch.randn(3, 2, 8, device=CUDA))[0].dtype == torch.float32


@pytest.mark.filterwarnings("error:RNN module weights are not part of single contiguous")
def test_a_run_uses_the_gpu_and_its_model_opens_on_the_cpu(tiny):
    results = stage("run", tiny, "train.accelerator=auto", "studies=[joined,loss,probe,path,cost,speed]")
    assert results.systems["attention"].training[0].device == torch.cuda.get_device_name()
    assert len(onevector.load(Path("run", ATTENTION), device="cpu").translate(["the dog"])) == 1


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_learns(precision, tiny, caplog):
    if precision == "bf16-mixed" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this GPU has no bfloat16")
    history = stage("run", tiny, *LEARNS, f"train.precision={precision}").systems["attention"].training[0].history
    assert history[-1]["validation_loss"] < 0.92 * history[0]["train_loss"]
    assert "without CUDA graphs" not in caplog.text


def test_neither_the_batch_size_nor_the_device_changes_a_translation(finished):
    sources = [source for source, _ in generate(20)]
    expected = onevector.load(finished / ATTENTION, device="cpu").translate(sources)
    model = onevector.load(finished / ATTENTION, device="cuda")
    assert model.translate(sources, batch_size=1) == model.translate(sources, batch_size=20) == expected
