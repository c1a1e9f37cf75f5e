"""The fast path against the plain model."""

import pytest
import torch
from support import small_model
from support.models import DECODERS, batch_of
from torch import nn
from torch.testing import assert_close

from onevector.acceleration import Searcher, for_search, for_training
from onevector.acceleration.vocabulary import grouped_top_k, pooled_log_softmax
from onevector.inference.search import ModelStepper
from onevector.models.ops import int8, products
from onevector.models.ops.precision import safe_recurrences, without_tf32

KINDS = DECODERS + [
    {"dropout": 0.3, "attention": "dot"},
    {"encoder": {"name": "lstm", "directions": 1, "reverse": True}},
    {"encoder": {"name": "lstm", "layers": 2}, "attention": "dot"},
    {"encoder": {"name": "transformer"}},
]
BATCH = batch_of((3, 4), (9, 7), (1, 1), (9, 2))


@pytest.fixture(params=[1, 2], ids=["one thread", "two threads"])
def either_lstm(request, monkeypatch):
    """The number of threads decides between our loop and torch's kernel."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: request.param)


def loss_of(model):
    torch.manual_seed(1)  # the same dropout
    return model.loss(BATCH)


@pytest.mark.usefixtures("either_lstm")
@pytest.mark.parametrize("onednn", [False, True])
@pytest.mark.parametrize("settings", KINDS, ids=str)
def test_training_has_the_plain_models_outputs_and_gradients(settings, onednn, monkeypatch):
    if onednn and not torch.backends.mkldnn.is_available():
        pytest.skip("needs oneDNN")
    monkeypatch.setattr(products, "USE_ONEDNN", onednn)  # whatever this processor would choose
    monkeypatch.setattr(products, "_WORTH_ONEDNN", 0)
    model = small_model(**settings)
    assert_close(
        *(each(BATCH.source, BATCH.decoder_input) for each in (model, for_training(model))), atol=1e-4, rtol=1e-4
    )
    plain, fast = loss_of(model.train()), loss_of(for_training(model))
    assert_close(fast, plain)
    gradients = (torch.autograd.grad(loss, list(model.parameters()), allow_unused=True) for loss in (fast, plain))
    assert_close(*gradients, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("wrap", [lambda model: model, for_training], ids=["plain", "fast"])
@pytest.mark.parametrize("feeding", [False, True])
@pytest.mark.usefixtures("either_lstm")
def test_a_kept_graph_gives_the_same_gradient_again(feeding, wrap):
    model = small_model(attention="dot", input_feeding=feeding)
    loss = loss_of(wrap(model))
    first = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
    torch.autograd.grad(loss, model.target_table.weight, retain_graph=True)
    loss.backward()
    assert_close([parameter.grad for parameter in model.parameters()], list(first))


@pytest.mark.parametrize("wrap", [lambda model: model, for_training], ids=["plain", "fast"])
@pytest.mark.parametrize("feeding", [False, True])
@pytest.mark.usefixtures("either_lstm")
def test_second_derivatives_match_finite_differences(feeding, wrap):
    model = small_model(attention="dot", input_feeding=feeding).double()
    parameters = list(model.parameters())
    direction = [torch.randn_like(parameter) for parameter in parameters]

    def gradient(nudge):
        for parameter, step in zip(parameters, direction, strict=True):
            parameter.data += nudge * step
        return torch.autograd.grad(loss_of(wrap(model)), parameters, create_graph=not nudge)

    curvature = torch.autograd.grad(gradient(0), parameters, direction)
    expected = [(after - before) / 2e-7 for after, before in zip(gradient(1e-7), gradient(-2e-7), strict=True)]
    assert_close(list(curvature), expected, atol=1e-3, rtol=1e-3)


def test_a_hooked_model_is_left_plain_and_no_model_is_changed():
    model = small_model(attention="dot")
    before = {name: set(vars(module)) for name, module in model.named_modules()}
    assert for_training(model) is not model and for_search(model, 10**6)[0] is not model
    assert {name: set(vars(module)) for name, module in model.named_modules()} == before
    model.decoder.rnn.register_forward_hook(lambda *_: None)
    assert for_training(model) is model and for_search(model, 10**6)[0] is model


def log_probs(searcher):
    stepper = ModelStepper(searcher, BATCH.source)
    return torch.cat([stepper.advance(BATCH.decoder_input[:, [step]], step) for step in range(5)], 1)


@pytest.mark.parametrize("rows", [1, 10**6], ids=["little work", "much work"])
@pytest.mark.parametrize("settings", KINDS, ids=str)
@torch.no_grad()
def test_search_has_the_plain_models_probabilities(settings, rows):
    model = small_model(**settings)
    assert_close(log_probs(for_search(model, rows)), log_probs(Searcher(model)), atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not int8.is_available(), reason="needs AVX2")
@pytest.mark.parametrize("settings", DECODERS[4:8], ids=str)
@torch.no_grad()
def test_approximate_search_is_close_but_not_equal(settings):
    model = small_model(**settings)
    assert 1e-4 < (log_probs(for_search(model, 10**6, approximate=True)) - log_probs(Searcher(model))).abs().max() < 0.1


@pytest.mark.parametrize("size", [5, 64, 320, 5005])
def test_narrowing_the_field_loses_no_continuation(size):
    x = torch.randn(50, size)
    assert_close(grouped_top_k(x, 5), tuple(x.topk(5)))


def test_the_pooled_normaliser_misses_little_of_a_peaked_distribution():
    logits = 4 * torch.randn(20, 3, 4003)
    error = pooled_log_softmax(logits.clone()) - logits.log_softmax(-1)
    assert 0 < error.mean() < 0.03 and error.std(-1).max() < 1e-4


def test_a_users_recurrence_stays_in_float32_under_autocast():
    model = nn.ModuleList([nn.Linear(4, 4), nn.LSTM(4, 4), nn.GRU(4, 4)])
    with torch.autocast("cpu", torch.bfloat16), safe_recurrences(model, "cpu"):
        x = model[0](torch.randn(3, 2, 4))
        assert (x.dtype, model[1](x)[0].dtype, model[2](x, x[:1])[0].dtype) == (
            torch.bfloat16,
            torch.float32,
            torch.float32,
        )
    assert "forward" not in vars(model[1])


def test_tf32_is_off_for_a_search_on_cuda_and_then_restored():
    before = torch.backends.cudnn.rnn.fp32_precision
    with without_tf32("cuda"):
        assert torch.backends.cudnn.rnn.fp32_precision == "ieee" != before
        with torch.backends.cudnn.flags(enabled=False):  # as a user's encoder might
            assert not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.rnn.fp32_precision == before and torch.backends.cudnn.allow_tf32
