"""Replayed losses against plain torch's: with a stand-in on a CPU, and with real graphs where there is a GPU."""

from pathlib import Path

import pytest
import torch
from support import ATTENTION, ROOT, newest_checkpoint, small_model, stage, weights_of
from support.graphs import DESIGNS, Rerun, Taped
from support.models import batch_of
from torch.testing import assert_close

from onevector import OnevectorError
from onevector.config.schema import TrainConfig
from onevector.model.ops.precision import without_tf32
from onevector.model.ops.recurrence import _OnGpu
from onevector.model.seq2seq import Seq2Seq
from onevector.runtime.seeding import seeded
from onevector.storage.model_folder import ModelMetadata
from onevector.training import checkpoints, cuda_graphs
from onevector.training.cuda_graphs import GraphedLoss, checked_graphs
from onevector.training.datamodule import to_device

ONE_MODEL = "models={attention: {attention: dot}}"
STILL = ONE_MODEL, "model.dropout=0"
# The last two come back to the shapes of the first two, with other sentences.
SIZES = [[(3, 4), (6, 7)], [(9, 2), (10, 3), (1, 1)], [(7, 5), (2, 6), (4, 4)], [(11, 1)]]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(cuda_graphs, "Recorder", Taped)
    with without_tf32(request.param):
        yield torch.device(request.param)


@pytest.fixture
def replays(monkeypatch):
    """The stand-in for whole runs. The list grows with each replayed loss."""
    calls, call = [], GraphedLoss.__call__
    monkeypatch.setattr(cuda_graphs, "Recorder", Rerun)
    monkeypatch.setattr(GraphedLoss, "__call__", lambda *given: calls.append(1) or call(*given))
    return calls


def batches_on(device):
    return [to_device(batch_of(*sizes), device) for sizes in SIZES]


def gradient(model, loss_of, batch, dtype=None):
    model.zero_grad()
    with torch.autocast(batch.source.device.type, dtype, enabled=dtype is not None, cache_enabled=False):
        loss = loss_of(batch)
    (loss * 0.5).backward()
    return loss.item(), torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])


@pytest.mark.parametrize(("dtype", "limit"), [(None, 1e-3), (torch.float16, 5e-2), (torch.bfloat16, 2e-1)], ids=str)
@pytest.mark.parametrize("design", DESIGNS)
def test_replays_have_plain_torchs_loss_and_gradient_as_the_weights_change(design, dtype, limit, device):
    model, smoothing = small_model(**DESIGNS[design]).train().to(device), 0.1 * (len(design) % 2)
    graphs = GraphedLoss(model, smoothing)
    for batch in batches_on(device):
        loss, grad = gradient(model, graphs, batch, dtype)
        true_loss, true = gradient(model, lambda each: model.loss(each, smoothing), batch)
        assert loss == pytest.approx(true_loss, rel=limit) and (grad - true).norm() < limit * true.norm()
        for weight in model.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
    assert len(graphs.recordings) == 2


def test_dropout_follows_the_seed_whether_or_not_the_step_records(device):
    model, losses = small_model(attention="dot", dropout=0.3).train().to(device), []
    graphs = GraphedLoss(model)
    for seed in (1, 2, 1):
        with seeded(seed, device):
            losses.append(gradient(model, graphs, batches_on(device)[0])[0])
    assert losses[0] == pytest.approx(losses[2], rel=1e-5) and losses[0] != losses[1]


def test_under_ddp_the_gradient_is_plain_torchs(device):
    class Replayed(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model, self.graphs = model, GraphedLoss(model)

        def forward(self, batch):
            return self.graphs(batch)

    backend = "nccl" if device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        model, plain = (small_model(attention="dot").train().to(device) for _ in range(2))
        shared = torch.nn.parallel.DistributedDataParallel(Replayed(model), find_unused_parameters=True)
        for batch in batches_on(device):
            assert_close(gradient(model, shared, batch)[1], gradient(plain, plain.loss, batch)[1], atol=1e-4, rtol=1e-3)
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("design", ["attention", "input feeding", "Transformer"])
def test_a_sound_path_passes_its_check_which_leaves_the_model_as_it_was(design, dtype, device, caplog):
    model = small_model(**DESIGNS[design], dropout=0.3).train().to(device)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    with torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False):
        assert checked_graphs(model, TrainConfig(), batches_on(device)[0]), caplog.text
    assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert all(module.training for module in model.modules()) and all(p.grad is None for p in model.parameters())


def test_a_wait_for_the_device_is_found_before_any_capture(device, monkeypatch, caplog):
    logits = Seq2Seq.logits
    monkeypatch.setattr(Seq2Seq, "logits", lambda model, x: logits(model, x) + 0 * x.sum().item())
    monkeypatch.setattr(cuda_graphs.Recorder, "capture", lambda *_: pytest.fail("captured"))
    assert not checked_graphs(small_model().train().to(device), TrainConfig(), batches_on(device)[0])
    assert "without CUDA graphs" in caplog.text and "synchronizing" in caplog.text


def stale_weights(monkeypatch):
    """As if a cast of the weights had been made outside the graph."""
    call = torch.func.functional_call
    kept = {}

    def with_copies(module, leaves, arguments):
        return call(
            module, {n: w - w.detach() + kept.setdefault(n, w.detach().clone()) for n, w in leaves.items()}, arguments
        )

    monkeypatch.setattr(torch.func, "functional_call", with_copies)


def wrong_loss(monkeypatch):
    pad = cuda_graphs.padded
    monkeypatch.setattr(cuda_graphs, "padded", lambda batch: pad(batch)._replace(labels=pad(batch).labels.clamp(min=0)))


def wrong_gradient(monkeypatch):
    run = _OnGpu._run
    monkeypatch.setattr(_OnGpu, "_run", lambda self, x, state: run(self, 3 * x - 2 * x.detach(), state))


def raising(monkeypatch):
    monkeypatch.setattr(_OnGpu, "_run", lambda *_: 1 / 0)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (stale_weights, "a replay"),
        (wrong_loss, "a loss of"),
        (wrong_gradient, "gradient for"),
        (raising, "ZeroDivision"),
    ],
)
def test_a_faulty_path_is_left_in_one_line_and_training_is_the_ordinary_one(
    fault, reason, tiny, finished, replays, monkeypatch, caplog
):
    fault(monkeypatch)
    stage("train", tiny, ONE_MODEL)
    (line,) = (line for line in caplog.messages if "CUDA graphs" in line)
    assert reason in line and "\n" not in line
    assert weights_of("run")[ATTENTION] == weights_of(finished)[ATTENTION]


@pytest.mark.parametrize(
    ("override", "reason"),
    [
        (f"model.encoder={ROOT}/examples/slots.py:Slots", "Slots is not a built-in part"),
        ("train.sampled_softmax={negatives: 5}", "train.sampled_softmax=null"),
        ("train.fast_path=false", None),
    ],
)
def test_a_users_part_and_a_sampled_softmax_take_the_ordinary_path(override, reason, tiny, replays, caplog):
    stage("train", tiny, ONE_MODEL, override)
    assert not replays and (reason in caplog.text if reason else "CUDA graphs" not in caplog.text)


def test_a_hook_and_an_auxiliary_loss_take_the_ordinary_path(replays, monkeypatch, caplog):
    model, batch = small_model().train(), batch_of(*SIZES[0])
    with model.decoder.readout.register_forward_hook(lambda *_: None):
        assert not checked_graphs(model, TrainConfig(), batch) and "Linear has a hook" in caplog.text
    monkeypatch.setattr(type(model.encoder), "auxiliary_loss", lambda _: torch.ones(()), raising=False)
    assert not checked_graphs(model, TrainConfig(), batch) and "LSTM has an auxiliary loss" in caplog.text


def test_an_edit_to_the_models_source_changes_what_is_replayed(device, monkeypatch):
    model, batch, logits = small_model().train().to(device), batches_on(device)[0], Seq2Seq.logits
    before = gradient(model, GraphedLoss(model), batch)[0]
    monkeypatch.setattr(Seq2Seq, "logits", lambda *given: 3 * logits(*given))
    after = gradient(model, checked_graphs(model, TrainConfig(), batch), batch)[0]
    assert after == pytest.approx(model.loss(batch).item(), rel=1e-4) and abs(after - before) > 0.1


@pytest.mark.parametrize("good_captures", [0, 8], ids=["in the check", "at a later shape"])
def test_a_failed_capture_stops_with_nothing_lost(good_captures, tiny, replays, monkeypatch):
    captures = iter(range(good_captures))

    def break_the_device(recorder, work):
        if next(captures, None) is not None:
            return torch.enable_grad()(work)
        patch.setattr("lightning.pytorch.strategies.Strategy.teardown", lambda _: 1 / 0)
        raise RuntimeError("operation failed due to a previous error during capture")

    with monkeypatch.context() as patch, pytest.raises(OnevectorError, match="during capture.*train.fast_path=false"):
        patch.setattr(Rerun, "capture", break_the_device)
        stage("train", tiny, *STILL, "train.checkpoint_seconds=0")
    assert bool(newest_checkpoint(Path("run", ATTENTION))) == bool(good_captures)
    stage("train", tiny, *STILL, "train.fast_path=false")
    stage("train", tiny, *STILL, out="plain")
    resumed, plain = (newest_checkpoint(Path(out, ATTENTION)).weights for out in ("run", "plain"))
    assert_close(resumed, plain, atol=1e-3, rtol=1e-3)


def test_a_run_on_graphs_validates_and_stores_as_the_plain_path_does(tiny, replays):
    settings = "models={attention: {attention: dot, summary_size: 0}, one: {}}", "model.dropout=0"
    stage("train", tiny, *settings, "train.label_smoothing=0.1")
    assert len(replays) == 2 * (3 + 12)  # three in the check, one for each step, and none in validation
    stage("train", tiny, *settings, "train.label_smoothing=0.1", "train.fast_path=false", out="plain")
    for model in (ATTENTION, "models/one/seed-1"):
        ours, plain = (newest_checkpoint(Path(out, model)) for out in ("run", "plain"))
        assert_close([ours.weights, ours.optimizer], [plain.weights, plain.optimizer], atol=1e-3, rtol=1e-3)
        assert ours.state.best_loss == pytest.approx(plain.state.best_loss, abs=1e-4)


def test_a_run_that_began_under_bfloat16_resumes_on_graphs_in_float16(tiny, replays, caplog):
    stage("train", tiny, ONE_MODEL, "train.precision=bf16-mixed", "train.fast_path=false")
    for name in ("best.safetensors", checkpoints.LAST):
        Path("run", ATTENTION, name).unlink()
    stage("train", tiny, ONE_MODEL, "train.precision=16-mixed")
    assert "at step 10" in caplog.text and len(replays) == 3 + 2 and "without CUDA graphs" not in caplog.text
    assert ModelMetadata.read(Path("run", ATTENTION)).outcome.history[-1]["step"] == 12
