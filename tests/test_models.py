import numpy as np
import pytest
import torch
from support import small_model
from test_batches import as_tensors, split_of
from torch.testing import assert_close

from onevector.acceleration.loss import summed_cross_entropy
from onevector.acceleration.products import matmul
from onevector.config.parts import BUILT_IN
from onevector.data.batches import make_batch
from onevector.data.tokenizer import END, START
from onevector.inference.search import ModelStepper

DECODERS = [
    {"attention": attention, "decoder": decoder, "input_feeding": feeding, "position_prior": True}
    for attention in ("none", "dot", "additive")
    for decoder in ("lstm", "gru")
    for feeding in (False, True)
] + [{"attention": "dot", "maxout": 5, "decoder_size": 10, "input_feeding": True}]


@pytest.mark.parametrize("attention", ["none", "dot", "additive"])
@pytest.mark.parametrize("encoder", BUILT_IN)
def test_padding_does_not_leak(encoder, attention):
    model, split = small_model(encoder={"name": encoder}, attention=attention), split_of([(3, 3), (40, 40)])
    short, long, both = (as_tensors(make_batch(split, np.array(rows))) for rows in ([0], [1], [0, 1]))
    assert_close(model.read(short.source).summary[0], model.read(both.source).summary[0])
    alone, beside = (model.logits(model(batch.source, batch.previous))[0, :4] for batch in (short, both))
    assert_close(alone, beside, atol=1e-4, rtol=1e-4)
    assert_close(model.loss(short) + model.loss(long), model.loss(both))
    if attention != "none":
        assert not model.attention_weights(both.source, both.previous)[0, :, 4:].any()


@pytest.mark.parametrize("settings", DECODERS, ids=str)
def test_only_attention_reads_the_states(settings):
    model, source, previous = small_model(**settings), torch.randint(4, 30, (2, 7)), torch.randint(4, 30, (2, 5))
    before = model(source, previous)
    model.encoder.register_forward_hook(lambda _, __, out: out._replace(states=torch.randn_like(out.states)))
    assert torch.equal(model(source, previous), before) == (settings["attention"] == "none")


@pytest.mark.parametrize("attention", ["dot", "additive"])
def test_attention_weights_follow_the_states(attention):
    layer, order = small_model(attention=attention).decoder.attention, torch.randperm(9)
    query, states, bias = torch.randn(1, 1, 16), torch.randn(1, 9, 16), torch.zeros(1, 1, 9)
    weights = layer.weights(query, layer.keys(states), bias)
    assert weights.std() > 1e-3
    assert_close(layer.weights(query, layer.keys(states[:, order]), bias), weights[..., order])


def test_fused_attention_is_the_same_attention():
    layer, states = small_model(attention="dot").decoder.attention, torch.randn(2, 9, 16)
    arguments = torch.randn(2, 4, 16), states, states, torch.randn(2, 4, 9)
    assert_close(layer.fused(*arguments), layer(*arguments))


@pytest.mark.parametrize("batch", [2, 20], ids=["summary once a sentence", "summary at each step"])
@pytest.mark.parametrize("settings", DECODERS, ids=str)
def test_training_and_search_compute_the_same_thing(settings, batch):
    """Values and gradients: the paths for whole sentences against plain autograd, a step at a time."""
    model = small_model(**settings)
    source, previous = torch.randint(4, 30, (batch, 7)), torch.randint(4, 30, (batch, 5))
    source[0, 4:] = 0
    at_once = model.logits(model(source, previous)).log_softmax(-1)
    stepper = ModelStepper(model, source)
    by_step = torch.cat([stepper.advance(previous[:, [step]], step) for step in range(5)], 1)
    assert_close(at_once, by_step, atol=1e-4, rtol=1e-4)
    mix = torch.randn_like(at_once)
    first, second = (torch.autograd.grad((out * mix).sum(), list(model.parameters())) for out in (at_once, by_step))
    assert_close(first, second, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("layout", [lambda m: m[:200, :160].contiguous(), lambda m: m[:160].T, lambda m: m[:, :160]])
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_large_products_equal_torchs(layout, monkeypatch):
    monkeypatch.setattr("onevector.acceleration.products._USE_ONEDNN", True)  # whatever this processor would choose
    x, whole, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in ((3, 50, 200), (200, 200), (160,))]
    ours, theirs, mix = matmul(x, layout(whole), bias), x @ layout(whole) + bias, torch.randn(3, 50, 160)
    assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
    assert_close(*(torch.autograd.grad(out, inputs, mix) for out in (ours, theirs)), atol=1e-3, rtol=1e-4)


def test_the_chunked_loss_equals_cross_entropy():
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((300, 6), (9000, 6), (9000,))]
    labels = torch.randint(9000, (300,))
    plain = torch.nn.functional.cross_entropy(torch.nn.functional.linear(*inputs), labels, reduction="sum")
    chunked = summed_cross_entropy(*inputs, labels)
    assert_close(chunked, plain)
    assert_close(torch.autograd.grad(chunked / 3, inputs), torch.autograd.grad(plain / 3, inputs))


def test_the_decoder_cannot_see_the_future():
    model, source = small_model(attention="dot"), torch.tensor([[5, 6, END]])
    first, second = (model(source, torch.tensor([[START, 7, last]])) for last in (8, 9))
    assert torch.equal(first[:, :2], second[:, :2]) and not torch.equal(first[:, 2], second[:, 2])
