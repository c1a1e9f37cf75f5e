"""The fast functions against the plain ones."""

import pytest
import torch
from support import small_model
from support.models import DECODERS, SHORT, batch_of, label, translator
from torch import nn
from torch.testing import assert_close

from onevector.model import approximate, ops
from onevector.model.ops import loss, precision
from onevector.model.ops.precision import safe_recurrences, without_tf32
from onevector.model.search import ModelStepper

KINDS = DECODERS + [
    {"dropout": 0.3, "attention": "dot"},
    {"encoder": {"name": "lstm", "directions": 1, "reverse": True}},
    {"encoder": {"name": "lstm", "layers": 2}, "attention": "dot"},
    {"encoder": {"name": "transformer"}},
]
BATCH = batch_of((3, 4), (9, 7), (1, 1), (9, 2))


def loss_of(model, fast):
    torch.manual_seed(1)  # the same dropout
    model.set_fast_path("cpu" if fast else None)
    return model.loss(BATCH)


def assert_equal_losses_and_gradients(model):
    fast, plain = loss_of(model, True), loss_of(model, False)
    assert_close(fast, plain)
    gradients = (torch.autograd.grad(each, list(model.parameters()), allow_unused=True) for each in (fast, plain))
    assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("summary_size", [3, 16], ids=["a summary smaller than the batch", "larger"])
@pytest.mark.parametrize("settings", KINDS, ids=label)
def test_training_has_the_plain_outputs_and_gradients(settings, summary_size):
    model = small_model(**{"summary_size": summary_size} | settings)
    plain = model(BATCH.source, BATCH.decoder_input)
    model.set_fast_path("cpu")
    assert_close(model(BATCH.source, BATCH.decoder_input), plain, atol=1e-4, rtol=1e-4)
    assert_equal_losses_and_gradients(model.train())


@pytest.mark.parametrize("feeding", [False, True])
def test_the_fast_path_really_leaves_the_decoders_module_out(feeding, monkeypatch):
    monkeypatch.setattr(nn.LSTM, "forward", lambda *_: 1 / 0)
    model = small_model(encoder="mean", input_feeding=feeding)
    assert loss_of(model, True) > 0
    with pytest.raises(ZeroDivisionError):
        loss_of(model, False)


@pytest.mark.parametrize("squash", [lambda x: x, torch.tanh], ids=["logits", "squashed logits"])
@pytest.mark.parametrize("rows", [1, 5, 17])
def test_the_loss_and_its_gradients_add_up_over_chunks(rows, squash, monkeypatch):
    monkeypatch.setattr(loss, "_CHUNK_LOGITS", 30 * rows)
    model, sizes = small_model(attention="dot"), []
    logits = model.logits
    model.logits = lambda features: sizes.append(len(features)) or squash(logits(features))
    assert_equal_losses_and_gradients(model)
    assert sizes[0] == rows and sum(sizes) == 2 * len(BATCH.labels) > 2 * rows


def test_the_gradient_reaches_a_learned_first_cell_and_comes_back_from_the_last():
    layer, x, constant = nn.LSTM(9, 4, batch_first=True), torch.randn(2, 5, 3), torch.randn(2, 1, 6)
    state = torch.randn(2, 2, 1, 4)
    inputs, found = [x.requires_grad_(), constant.requires_grad_(), state.requires_grad_(), *layer.parameters()], []
    for fast_path in (None, "cpu", "gpu"):
        rnn = ops.recurrence(layer, fast_path, slice(3, 9))
        outputs = rnn.over_time(x, constant, state.unbind())
        hidden, cell = rnn.one_step(x[:, :1], rnn.prepare(constant), None, state.unbind())
        found.append(torch.autograd.grad(outputs.sin().sum() + (hidden * cell).sum(), inputs))
    assert_close(found[1:], found[:1] * 2)


def test_embeddings_that_were_changed_in_place_are_not_looked_up_again():
    model = small_model()
    model.dropout.register_forward_hook(lambda _, __, x: x.mul_(torch.arange(x.shape[1])[:, None]))
    assert_equal_losses_and_gradients(model)


@pytest.mark.parametrize("fast", [False, True], ids=["plain", "fast"])
@pytest.mark.parametrize("feeding", [False, True])
def test_a_kept_graph_gives_the_same_gradient_again(feeding, fast):
    model = small_model(attention="dot", input_feeding=feeding)
    summed = loss_of(model, fast)
    first = torch.autograd.grad(summed, list(model.parameters()), retain_graph=True)
    torch.autograd.grad(summed, model.target_table.weight, retain_graph=True)
    summed.backward()
    assert_close([parameter.grad for parameter in model.parameters()], list(first))


@pytest.mark.parametrize("fast", [False, True], ids=["plain", "fast"])
@pytest.mark.parametrize("feeding", [False, True])
def test_second_derivatives_match_finite_differences(feeding, fast):
    model = small_model(attention="dot", input_feeding=feeding).double()
    parameters = list(model.parameters())
    direction = [torch.randn_like(parameter) for parameter in parameters]

    def gradient(nudge):
        for parameter, step in zip(parameters, direction, strict=True):
            parameter.data += nudge * step
        return torch.autograd.grad(loss_of(model, fast), parameters, create_graph=not nudge)

    curvature = torch.autograd.grad(gradient(0), parameters, direction)
    expected = [(after - before) / 2e-7 for after, before in zip(gradient(1e-7), gradient(-2e-7), strict=True)]
    assert_close(list(curvature), expected, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def log_probs(model, fast=False):
    """With two hypotheses from the second step on, and one sentence fewer."""
    model.set_fast_path("cpu" if fast else None)
    stepper, found = ModelStepper(model, BATCH.source), []
    stepper.advance(BATCH.decoder_input[:, :1])
    stepper.select(torch.zeros(3, 2, dtype=torch.long), torch.tensor([0, 1, 3]))
    for step in range(1, 5):
        found.append(stepper.advance(BATCH.decoder_input[1:, step : step + 2]))
    return torch.cat(found, 1)


@pytest.mark.parametrize("settings", KINDS, ids=label)
def test_search_has_the_plain_probabilities(settings):
    model = small_model(**settings)
    assert_close(log_probs(model, fast=True), log_probs(model), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not approximate.is_available(), reason="needs AVX2")
@pytest.mark.parametrize("settings", [*DECODERS[4:8], {"decoder": "transformer", "attention": "dot"}], ids=label)
def test_approximate_search_is_close_but_not_equal(settings):
    model = small_model(**settings)
    with torch.no_grad():
        assert 1e-4 < (log_probs(approximate.approximated(model)) - log_probs(model)).abs().max() < 0.1


def test_without_8_bit_products_approximate_search_is_exactly_the_ordinary_one(monkeypatch):
    monkeypatch.setattr(torch.ops, "onednn", None, raising=False)
    monkeypatch.setattr(approximate, "is_available", approximate.is_available.__wrapped__)
    model = translator(attention="dot")
    assert model.search(SHORT[:20], 3, approximate=True) == model.search(SHORT[:20], 3)


@pytest.mark.parametrize("settings", KINDS, ids=label)
def test_in_bfloat16_the_loss_and_gradient_are_close_to_float32s(settings, monkeypatch):
    monkeypatch.setattr(loss, "_CHUNK_LOGITS", 100)
    model = small_model(**settings | {"dropout": 0.0, "maxout": None})  # rounding would flip maxout's choices
    with torch.autocast("cpu", torch.bfloat16), safe_recurrences(model, "cpu"):
        rounded = loss_of(model, True)
    exact = loss_of(model, False)
    assert_close(rounded, exact, atol=0, rtol=0.01)  # which also compares their types
    weights = list(model.parameters())
    gradients = [torch.autograd.grad(each, weights, materialize_grads=True) for each in (rounded, exact)]
    ours, wanted = (torch.cat([part.flatten() for part in gradient]) for gradient in gradients)
    assert (ours - wanted).norm() < 0.1 * wanted.norm()


@pytest.mark.skipif(not precision.cpu_has_bfloat16(), reason="needs AVX512-BF16")
def test_only_an_lstm_runs_in_bfloat16_on_a_cpu_that_has_it():
    model, x = nn.ModuleList([nn.LSTM(4, 4), nn.GRU(4, 4)]), torch.randn(3, 2, 4)
    with torch.autocast("cpu", torch.bfloat16), safe_recurrences(model, "cpu"):
        assert [layer(x)[0].dtype for layer in model] == [torch.bfloat16, torch.float32]


def test_under_autocast_the_loss_and_an_input_feeding_state_are_float32(monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    model, dtypes, cross_entropy = small_model(attention="dot", input_feeding=True), set(), nn.functional.cross_entropy
    model.decoder.hidden_norm.register_forward_pre_hook(lambda _, given: dtypes.add(given[0].dtype))
    monkeypatch.setattr(
        nn.functional, "cross_entropy", lambda x, *rest, **more: dtypes.add(x.dtype) or cross_entropy(x, *rest, **more)
    )
    with torch.autocast("cpu", torch.bfloat16), safe_recurrences(model, "cpu"):
        loss_of(model, False)
    assert dtypes == {torch.float32}


def test_a_users_recurrence_stays_in_float32_under_autocast(monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    model = nn.ModuleList([nn.Linear(4, 4), nn.LSTM(4, 4), nn.GRU(4, 4)])
    with torch.autocast("cpu", torch.bfloat16), safe_recurrences(model, "cpu"):
        x = model[0](torch.randn(3, 2, 4))
        assert (x.dtype, model[1](x)[0].dtype, model[2](x, x[:1])[0].dtype) == (
            torch.bfloat16,
            torch.float32,
            torch.float32,
        )
    assert not model[1]._forward_hooks and not model[1]._forward_pre_hooks


def test_tf32_is_off_for_a_search_on_cuda_and_then_restored():
    before = torch.backends.cudnn.rnn.fp32_precision
    with without_tf32("cuda"):
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee" != before
        with torch.backends.cudnn.flags(enabled=False):  # as a user's encoder might
            assert not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.rnn.fp32_precision == before and torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("fast", [False, True], ids=["plain", "fast"])
def test_label_smoothing_is_torchs(fast):
    model = small_model(attention="dot")
    logits = model(BATCH.source, BATCH.decoder_input).flatten(0, 1)[BATCH.positions]
    expected = nn.functional.cross_entropy(logits, BATCH.labels, reduction="sum", label_smoothing=0.2)
    model.set_fast_path("cpu" if fast else None)
    found = model.loss(BATCH, 0.2)
    assert_close(found, expected)
    assert_close(
        *(torch.autograd.grad(each, list(model.parameters())) for each in (found, expected)), atol=2e-4, rtol=1e-3
    )


def test_a_sampled_softmax_smooths_towards_the_whole_vocabulary():
    """Where the unsampled tokens are all alike, a sample stands for them exactly."""
    model, batch = small_model(attention="dot"), BATCH._replace(labels=BATCH.labels % 5)
    model.target_table.weight.data[10:] = model.target_table.weight.data[9]
    sampled = batch._replace(candidates=torch.arange(10), log_weights=torch.tensor([1.0] * 9 + [21]).log())
    whole, part = (
        torch.autograd.grad(model.loss(each, 0.2), model.decoder.readout.weight) for each in (batch, sampled)
    )
    assert_close(part, whole, atol=1e-4, rtol=1e-3)


def test_the_transformer_encoders_dropout_acts_only_in_training():
    for rate in (0, 0.5):
        model = small_model(encoder={"name": "transformer", "dropout": rate})
        assert torch.equal(*(model.encode(BATCH.source).states for _ in range(2)))
        assert torch.equal(*(model.train().encode(BATCH.source).states for _ in range(2))) == (rate == 0)
