"""The plain model."""

import numpy as np
import pytest
import torch
from support import ENCODERS, small_model
from support.models import (
    DECODERS,
    label,
    split_of,
)
from torch import nn
from torch.testing import assert_close

from onevector import MemoryOutput
from onevector.data.batches import make_batch
from onevector.data.tokenizer import END, START
from onevector.model.layers import rotate
from onevector.model.search import ModelStepper
from onevector.training.datamodule import as_tensors


@pytest.mark.parametrize("attention", ["none", "dot", "additive"])
@pytest.mark.parametrize("encoder", ENCODERS)
def test_padding_does_not_leak(encoder, attention):
    model, split = small_model(encoder={"name": encoder}, attention=attention), split_of([(3, 3), (40, 40)])
    short, long, both = (as_tensors(make_batch(split, np.array(rows))) for rows in ([0], [1], [0, 1]))
    assert_close(model.encode(short.source).summary[0], model.encode(both.source).summary[0])
    alone, beside = (model(batch.source, batch.decoder_input)[0, :4] for batch in (short, both))
    assert_close(alone, beside, atol=1e-4, rtol=1e-4)
    assert_close(model.loss(short) + model.loss(long), model.loss(both))
    weights = model.decode(both.source, both.decoder_input).weights
    assert weights is None if attention == "none" else not weights[0, :, 4:].any()


@pytest.mark.parametrize("settings", DECODERS, ids=label)
def test_only_attention_reads_the_states(settings):
    model, source, written = small_model(**settings), torch.randint(4, 30, (2, 7)), torch.randint(4, 30, (2, 5))
    before = model(source, written)
    model.encoder.register_forward_hook(lambda _, __, out: out._replace(states=torch.randn_like(out.states)))
    assert torch.equal(model(source, written), before) == (settings["attention"] == "none")


@pytest.mark.parametrize("attention", ["dot", "additive"])
def test_attention_scores_follow_the_states(attention):
    layer, order = small_model(attention=attention).decoder.attention, torch.randperm(9)
    query, states = torch.randn(1, 1, 16), torch.randn(1, 9, 16)

    def weights(states):
        return layer(query, layer.prepare(MemoryOutput(states, torch.ones(1, 9, dtype=bool), None)), torch.zeros(1))[1]

    assert weights(states).log().std() > 1e-3
    assert_close(weights(states[:, order]), weights(states)[..., order])


@pytest.mark.parametrize("settings", DECODERS, ids=label)
def test_teacher_forcing_and_steps_compute_the_same_thing(settings):
    model, source, written = small_model(**settings), torch.randint(4, 30, (3, 7)), torch.randint(4, 30, (3, 5))
    source[0, 4:] = 0
    at_once, stepper = model(source, written).log_softmax(-1), ModelStepper(model, source)
    by_step = torch.cat([stepper.advance(written[:, [step]]) for step in range(5)], 1)
    assert_close(at_once, by_step, atol=1e-4, rtol=1e-4)
    mix = torch.randn_like(at_once)
    first, second = (torch.autograd.grad((out * mix).sum(), list(model.parameters())) for out in (at_once, by_step))
    assert_close(first, second, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("settings", DECODERS, ids=label)
def test_every_module_is_called_so_that_hooks_fire(settings):
    model, called = small_model(**settings), set()
    modules = {name: module for name, module in model.named_modules() if not isinstance(module, nn.ModuleList)}
    for name, module in modules.items():
        module.register_forward_hook(lambda *_, name=name: called.add(name))
    model.set_fast_path("cpu")
    model(torch.randint(4, 30, (2, 7)), torch.randint(4, 30, (2, 5)))
    unused = {"output_table"}  # which is only the output layer's weight
    assert called == modules.keys() - unused - ({"resize_summary"} if settings.get("summary_size") == 0 else set())


def test_the_decoder_cannot_see_the_future():
    model, source = small_model(attention="dot"), torch.tensor([[5, 6, END]])
    first, second = (model(source, torch.tensor([[START, 7, last]])) for last in (8, 9))
    assert torch.equal(first[:, :2], second[:, :2]) and not torch.equal(first[:, 2], second[:, 2])


def test_linear_attention_sums_each_value_by_how_its_key_matches_the_query():
    model = small_model(attention="linear", memory={"name": "matrix", "keys": 4, "values": 6, "heads": 2})
    memory, attention = model.memory, model.decoder.attention
    states, queries, mask = torch.randn(1, 5, 16), torch.randn(1, 3, 16), torch.ones(1, 5, dtype=bool)
    keys, values = (layer(memory.norm(states))[0].chunk(2, -1) for layer in (memory.key, memory.value))
    turned = [rotate(head, torch.arange(3), 100) for head in attention.query(queries)[0].chunk(2, -1)]
    heads = [q @ rotate(k, torch.arange(5), 100).T @ v for q, k, v in zip(turned, keys, values, strict=True)]
    context, _ = attention(queries, attention.prepare(memory(states, mask)), torch.arange(3))
    assert_close(context[0], attention.norm(torch.cat(heads, -1)), atol=1e-4, rtol=1e-4)


def test_the_transformers_attention_is_torchs_multi_head_attention():
    attention = small_model(attention="dot", decoder="transformer").decoder.layers[0].attention
    queries, values, mask = torch.randn(2, 3, 16), torch.randn(2, 5, 16), torch.arange(5) < torch.tensor([[5], [2]])
    theirs = nn.MultiheadAttention(16, 4, batch_first=True).requires_grad_(False)
    theirs.in_proj_weight.copy_(torch.cat([attention.query.weight, attention.key.weight, attention.value.weight]))
    theirs.in_proj_bias[32:], theirs.out_proj.weight[:] = attention.value.bias, torch.eye(16)
    ours = attention(queries, attention.prepare(MemoryOutput(values, mask, None)), torch.arange(3))
    assert_close(ours, theirs(queries, values, values, key_padding_mask=~mask))
