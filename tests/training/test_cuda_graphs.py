"""Replayed losses against plain torch's: with a stand-in on a CPU, and with real graphs where there is a GPU."""

import gc
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ATTENTION, ROOT, newest_checkpoint, small_model, stage, weights_of
from support.graphs import DESIGNS, Rerun, Taped
from support.models import batch_of
from torch.testing import assert_close

from onevector.model.base import TranslationModel
from onevector.model.ops.precision import without_tf32
from onevector.model.ops.recurrence import _OnGpu
from onevector.runtime.seeding import seeded
from onevector.storage.model_folder import ModelMetadata
from onevector.training import checkpoints
from onevector.training.datamodule import as_tensors, to_device
from onevector.training.graphs import policy, recorder, replay
from onevector.training.graphs.replay import GraphedLoss
from onevector.training.graphs.shapes import Shape, ShapePlan
from onevector.training.module import TranslationModule
from onevector.training.sampler import with_sampled_softmax

ONE_MODEL = "models={attention: {attention: dot}}"
STILL = ONE_MODEL, "model.dropout=0"
# The last two come back to the shapes of the first two, with other sentences.
SIZES = [[(3, 4), (6, 7)], [(9, 2), (10, 3), (1, 1)], [(7, 5), (2, 6), (4, 4)], [(11, 1)]]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(recorder, "Recorder", Taped)
    with without_tf32(request.param):
        yield torch.device(request.param)


@pytest.fixture
def replays(monkeypatch):
    """The stand-in for whole runs. The list grows with each replayed loss."""
    calls, call = [], GraphedLoss.__call__
    monkeypatch.setattr(recorder, "Recorder", Rerun)
    monkeypatch.setattr(GraphedLoss, "__call__", lambda *given: calls.append(1) or call(*given))
    return calls


def batches_on(device):
    return [to_device(batch_of(*sizes), device) for sizes in SIZES]


def problem(model, *batches):
    """What the self-check says of the model, on these batches or on a small one."""
    batches = list(batches or [batch_of(*SIZES[0])])
    plan = ShapePlan(Counter(map(Shape.of, batches)), batches[0], batches, candidates=0)
    return policy.needs_python(model) or policy.self_check(model, 0.0, plan)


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
@pytest.mark.parametrize("design", ["attention", "input feeding", "Transformer", "delta rule, attention"])
def test_a_sound_path_passes_its_check_which_leaves_the_model_as_it_was(design, dtype, device):
    model = small_model(**DESIGNS[design], dropout=0.3).train().to(device)
    before = {name: weight.clone() for name, weight in model.state_dict().items()}
    with torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False):
        assert problem(model) is None
    assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert all(module.training for module in model.modules()) and all(p.grad is None for p in model.parameters())


def test_a_wait_for_the_device_is_found_before_any_capture(device, monkeypatch):
    logits = TranslationModel.logits
    monkeypatch.setattr(TranslationModel, "logits", lambda model, x: logits(model, x) + 0 * x.sum().item())
    monkeypatch.setattr(recorder.Recorder, "capture", lambda *_: pytest.fail("captured"))
    assert "synchronizing" in problem(small_model().train().to(device))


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
    pad = replay.padded
    monkeypatch.setattr(replay, "padded", lambda batch, _: pad(batch)._replace(labels=pad(batch).labels.clamp(min=0)))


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
        (f"model.encoder={ROOT}/tests/support/broken_parts.py:Sound", "Sound does not set replayable = True"),
        (f"model.encoder={ROOT}/examples/variational.py:Variational", "Variational has an auxiliary loss"),
        ("train.fast_path=false", None),
    ],
)
def test_a_part_that_promises_nothing_takes_the_ordinary_path(override, reason, tiny, replays, caplog):
    stage("train", tiny, ONE_MODEL, override)
    assert not replays and (reason in caplog.text if reason else "CUDA graphs" not in caplog.text)


@pytest.mark.parametrize(
    "override",
    [
        f"model.encoder={ROOT}/examples/slots.py:Slots",
        f"models.attention={{mixers: ['{ROOT}/examples/fading.py:Fading', mamba2]}}",
        "train.sampled_softmax={negatives: 5, until: 0.7}",
    ],
    ids=["a part", "mixers", "a sampled softmax"],
)
def test_every_step_is_replayed_and_learns_as_the_plain_path_does(override, tiny, replays, monkeypatch, caplog):
    replayed, loss = [], policy.TrainingGraphs.loss
    monkeypatch.setattr(policy.TrainingGraphs, "loss", lambda *given: replayed.append(loss(*given)) or replayed[-1])
    stage("train", tiny, *STILL, override)
    assert len(replayed) == 12 and None not in replayed and "CUDA graphs" not in caplog.text
    stage("train", tiny, *STILL, override, "train.fast_path=false", out="plain")
    assert_close(*(newest_checkpoint(Path(out, ATTENTION)).weights for out in ("run", "plain")), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [None, torch.float16], ids=str)
def test_padded_candidates_change_neither_the_loss_nor_the_gradient(dtype, device):
    model = small_model(attention="dot").train().to(device)
    graphs = GraphedLoss(model, 0.1, candidates=24)
    for seed, sizes in enumerate(SIZES):
        plain = batch_of(*sizes)._replace(labels=batch_of(*sizes).labels.numpy())
        sampled = with_sampled_softmax(plain, plain.labels, 30, 4, np.random.default_rng(seed))
        batch = to_device(as_tensors(sampled), device)
        loss, grad = gradient(model, graphs, batch, dtype)
        true_loss, true = gradient(model, lambda each: model.loss(each, 0.1), batch)
        assert loss == pytest.approx(true_loss, rel=1e-2) and (grad - true).norm() < 5e-2 * true.norm()
    assert len(graphs.recordings) == 2


def test_a_hook_and_a_counter_take_the_ordinary_path(device):
    model = small_model().train().to(device)
    with model.decoder.readout.register_forward_hook(lambda *_: None):
        assert problem(model) == "Linear has a hook"
    counting = small_model(encoder=f"{ROOT}/tests/support/broken_parts.py:CountsItsCalls").train().to(device)
    assert "changes encoder.calls" in problem(counting)


def test_confident_weights_pass_the_check_in_float16(device):
    model = small_model().train().to(device)
    model.output_bias.data[5] = 40  # every other token's probability is then too small for float16
    batch = to_device(batch_of(*SIZES[0]), device)
    assert gradient(model, GraphedLoss(model), batch, torch.float16)[0] == pytest.approx(model.loss(batch).item(), 1e-2)
    with torch.autocast(device.type, torch.float16, cache_enabled=False):
        assert problem(model) is None


@pytest.fixture
def recorded(replays, monkeypatch):
    """The shapes that are recorded, in a list for each set of graphs: first the self-check's, and then training's."""
    shapes, record = {}, GraphedLoss._record

    def note(graphs, batch):
        shapes.setdefault(graphs, []).append(Shape.of(batch))
        return record(graphs, batch)

    monkeypatch.setattr(GraphedLoss, "_record", note)
    return shapes.values()


def test_each_kind_of_shape_is_checked_and_the_largest_is_recorded_first(tiny, recorded):
    sizes = "data.max_pairs=6000", "train.batch_tokens=1500", "train.steps=20", "train.curriculum.start=4"
    stage("train", tiny, *STILL, *sizes, "train.sampled_softmax={negatives: 5, until: 0.5}")
    checked, trained = recorded
    assert {shape.kind for shape in checked} == {shape.kind for shape in trained}
    assert {shape.rows > 128 for shape in checked} == {shape.is_sampled for shape in checked} == {False, True}
    assert trained[0].size == max(shape.size for shape in trained) and len(set(trained)) == len(trained)


def test_where_each_kernel_costs_memory_only_the_commonest_shapes_are_recorded(tiny, recorded, monkeypatch):
    stage("train", tiny, *STILL, out="all")
    monkeypatch.setattr(Rerun, "bytes_for_a_kernel", lambda _: policy.KERNEL_BUDGET // 3)
    monkeypatch.setattr(replay, "_estimated_kernels", lambda *_: 1)
    stage("train", tiny, *STILL)
    _, unbounded, _, bounded = recorded
    assert 2 <= len(bounded) <= 3 < len(unbounded)
    assert_close(*(newest_checkpoint(Path(out, ATTENTION)).weights for out in ("run", "all")), atol=1e-3, rtol=1e-3)


def test_nothing_outlives_its_model(tiny, monkeypatch):
    monkeypatch.setattr(recorder, "Recorder", Rerun)
    references, alive_at_the_start = [], []

    def watch(module, *_):
        if module.global_step == 1:
            alive_at_the_start.extend(filter(None, (reference() for reference in references)))
            graphs = module.graphs.graphs
            references.extend(map(weakref.ref, [module, module.model, graphs, graphs.recorder, graphs.loss]))

    monkeypatch.setattr(TranslationModule, "on_train_batch_end", watch)
    gc.disable()  # as good as in a worker, which seldom collects
    try:
        stage("train", tiny)
        assert len(references) == 10 and not alive_at_the_start and not any(reference() for reference in references)
    finally:
        gc.enable()


def test_an_edit_to_the_models_source_changes_what_is_replayed(device, monkeypatch):
    model, batch, logits = small_model().train().to(device), batches_on(device)[0], TranslationModel.logits
    before = gradient(model, GraphedLoss(model), batch)[0]
    monkeypatch.setattr(TranslationModel, "logits", lambda *given: 3 * logits(*given))
    assert problem(model) is None
    after = gradient(model, GraphedLoss(model), batch)[0]
    assert after == pytest.approx(model.loss(batch).item(), rel=1e-4) and abs(after - before) > 0.1


@pytest.mark.parametrize("is_usable", [True, False], ids=["the device is usable", "the device is lost"])
@pytest.mark.parametrize("good_captures", [0, 10], ids=["in the check", "at a later shape"])
def test_training_goes_on_after_a_failed_recording(good_captures, is_usable, tiny, replays, monkeypatch, caplog):
    captures = iter(range(good_captures))

    def fail(_, work):
        if next(captures, None) is not None:
            return torch.enable_grad()(work)
        if not is_usable:
            patch.setattr("lightning.pytorch.strategies.Strategy.teardown", lambda _: 1 / 0)
        raise RuntimeError("the first error")

    with monkeypatch.context() as patch:
        patch.setattr(Rerun, "capture", fail)
        patch.setattr(Rerun, "is_device_usable", lambda _: is_usable)
        stage("train", tiny, *STILL, "train.checkpoint_seconds=0")
    (line,) = (line for line in caplog.messages if "CUDA graph" in line)
    assert "RuntimeError: the first error" in line and ("new process" in line) != is_usable
    assert ("Resuming" in caplog.text) == (good_captures > 0 and not is_usable)
    stage("train", tiny, *STILL, "train.fast_path=false", out="plain")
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
