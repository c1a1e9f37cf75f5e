"""Decoder-only models: each recurrence against its plain loop and against transformers, and the state's size."""

import re

import pytest
import torch
from support import ROOT, check_names, component, small_model
from support.models import MIXERS, SHORT, TOKENIZER, batch_of, label, translator
from torch.testing import assert_close

from onevector.data.tokenizer import END
from onevector.model.mixers import gated_delta, mamba2
from onevector.model.mixers.attention import SelfAttention, Window
from onevector.model.search import ModelStepper
from onevector.model.state import count_numbers
from onevector.parts.checks import run_checks
from onevector.parts.lookup import kind_of

BROKEN = ROOT / "tests/support/broken_parts.py"
LENGTHS = [2, 16, 17, 32, 33, 70, 131]  # on both sides of each size of chunk


def scan_inputs(recurrence, batch, time, dtype=torch.float64, heads=2, keys=5, values=3):
    shared = () if recurrence is mamba2 else (heads,)
    unit_keys = torch.nn.functional.normalize(torch.randn(batch, time, *shared, keys), dim=-1)
    inputs = [torch.randn_like(unit_keys), unit_keys, torch.randn(batch, time, heads, values)]
    inputs += [-0.5 * torch.rand(batch, time, heads), torch.rand(batch, time, heads)]
    inputs += [torch.randn(batch, heads, keys, values)]
    return [tensor.to(dtype).requires_grad_() for tensor in inputs]


def with_gradients(outputs, inputs):
    generator = torch.Generator().manual_seed(0)
    loss = sum((output * torch.randn(output.shape, generator=generator)).sum() for output in outputs)
    return *outputs, *torch.autograd.grad(loss, inputs, materialize_grads=True)


@pytest.mark.parametrize("has_state", [False, True], ids=["from zero", "from a state"])
@pytest.mark.parametrize("batch", [2, 16])
@pytest.mark.parametrize("time", LENGTHS)
@pytest.mark.parametrize("recurrence", [mamba2, gated_delta], ids=["mamba2", "gated-delta"])
def test_the_chunked_scan_has_the_plain_loops_outputs_state_and_gradients(recurrence, time, batch, has_state):
    inputs = scan_inputs(recurrence, batch, time)
    given = inputs if has_state else [*inputs[:-1], None]
    chunked = with_gradients(recurrence.chunked_scan(*given), inputs)
    assert_close(chunked, with_gradients(recurrence.recurrent_scan(*given), inputs))


@pytest.mark.parametrize("recurrence", [mamba2, gated_delta], ids=["mamba2", "gated-delta"])
def test_a_decay_that_wipes_the_state_stays_finite_and_right(recurrence):
    inputs = scan_inputs(recurrence, 2, 70, torch.float32)
    inputs[3].data[:, ::7] = -200
    chunked = with_gradients(recurrence.chunked_scan(*inputs), inputs)
    assert_close(chunked, with_gradients(recurrence.recurrent_scan(*inputs), inputs), atol=2e-3, rtol=1e-3)


def transformers_mamba2(ours):
    from transformers.models.mamba2 import Mamba2Config, modeling_mamba2

    config = Mamba2Config(hidden_size=16, num_heads=4, head_dim=8, state_size=32, n_groups=1, chunk_size=16)
    theirs = modeling_mamba2.Mamba2Mixer(config, 0)
    weights = {
        "in_proj.weight": ours.project.weight,
        "conv1d.weight": ours.convolve.conv.weight[:, :, 0],
        "conv1d.bias": ours.convolve.conv.bias,
        "D": ours.skip,
    }
    return theirs, weights


def transformers_gated_delta(ours):
    from transformers.models.qwen3_next import Qwen3NextConfig, modeling_qwen3_next

    sizes = {"linear_key_head_dim": 32, "linear_value_head_dim": 4}
    config = Qwen3NextConfig(hidden_size=16, linear_num_key_heads=4, linear_num_value_heads=4, **sizes)
    theirs = modeling_qwen3_next.Qwen3NextGatedDeltaNet(config, 0)
    rows = ours.project.weight.split([128, 128, 16, 16, 4, 4])  # queries, keys, values, gate, strength and step

    def head_by_head(blocks):
        return torch.cat([block.unflatten(0, (4, -1)) for block in blocks], 1).flatten(0, 1)

    weights = {
        "in_proj_qkvz.weight": head_by_head(rows[:4]),
        "in_proj_ba.weight": head_by_head(rows[4:]),
        "conv1d.weight": ours.convolve.conv.weight[:, :, 0],
    }
    return theirs, weights


@pytest.mark.xdist_group("pretrained")  # the library is slow to import
@pytest.mark.parametrize("time", [5, 70])
@pytest.mark.parametrize(
    ("name", "twin_of"), [("mamba2", transformers_mamba2), ("gated-delta", transformers_gated_delta)]
)
def test_the_layer_equals_transformers_with_the_same_weights(name, twin_of, time):
    ours = component(name, "mixer").build(16)
    for weight in ours.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    theirs, weights = twin_of(ours)
    weights |= {"dt_bias": ours.decay.step_bias, "A_log": ours.decay.log_rate}
    weights |= {"norm.weight": ours.norm.weight, "out_proj.weight": ours.merge.weight}
    x, mask = torch.randn(3, time, 16, requires_grad=True), torch.ones(3, time, dtype=torch.bool)
    inputs = [x, *ours.parameters()]
    expected = with_gradients([torch.func.functional_call(theirs.eval(), weights, (x,), strict=True)], inputs)

    state, by_token = None, []
    for step in range(time):  # one token takes the plain loop, and more the chunked form
        output, state = ours(x[:, [step]], mask[:, [step]], state)
        by_token.append(output)
    for output in (ours(x, mask, None)[0], torch.cat(by_token, 1)):
        assert_close(with_gradients([output], inputs), expected, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("time", [9, 300])
def test_a_window_is_attention_that_reaches_only_so_far(time):
    window, x, mask = Window(16, size=time), torch.randn(2, time, 16), torch.ones(2, time, dtype=torch.bool)
    attention = SelfAttention(16)
    attention.load_state_dict(window.state_dict())
    assert_close(window(x, mask, None)[0], attention(x, mask, None)[0])
    narrow = Window(16, size=3, kernel=2)
    (reach,) = torch.autograd.grad(narrow(x.requires_grad_(), mask, None)[0][:, -1].sum(), x)
    assert reach.abs().sum((0, 2)).nonzero().flatten().tolist() == list(range(time - 4, time))


@pytest.mark.parametrize("settings", MIXERS, ids=label)
def test_padding_does_not_leak_and_steps_equal_teacher_forcing(settings):
    model, both, short = small_model(**settings), batch_of((3, 3), (40, 40)), batch_of((3, 3))
    at_once = model(both.source, both.decoder_input).log_softmax(-1)
    assert_close(model(short.source, short.decoder_input)[0].log_softmax(-1), at_once[0, :4], atol=1e-4, rtol=1e-4)
    stepper = ModelStepper(model, both.source)
    by_step = torch.cat([stepper.advance(both.decoder_input[:, [step]]) for step in range(41)], 1)
    assert_close([by_step[0, :4], by_step[1]], [at_once[0, :4], at_once[1]], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", MIXERS, ids=label)
def test_beam_search_scores_what_it_writes_whatever_the_batch(settings):
    model = translator(**settings)
    together = model.search(SHORT[:6], beam=3, length_penalty=0)
    assert [each.tokens for each in together] == [model.search([s], 3, length_penalty=0)[0].tokens for s in SHORT[:6]]
    for sentence, found in zip(SHORT, together, strict=False):
        source = torch.tensor([[*TOKENIZER.source.encode([sentence])[0], END]])
        log_probs = model.model(source, torch.tensor([[2, *found.tokens]]))[0].log_softmax(-1)
        expected = log_probs[range(len(log_probs)), [*found.tokens, END]].sum()
        assert found.score == pytest.approx(expected.item(), rel=1e-3)


@pytest.mark.parametrize(
    ("mixer", "sizes"),
    [
        ({"name": "mamba2", "heads": 2, "keys": 8}, [2 * 8 * 16 + 3 * (32 + 2 * 8)] * 3),
        ({"name": "gated-delta", "heads": 2, "keys": 8}, [2 * 8 * 8 + 3 * (3 * 16)] * 3),
        ({"name": "window", "size": 6}, [3 * 48 + tokens * 32 for tokens in (2, 5, 5)]),
        ("attention", [3 * 48 + tokens * 32 for tokens in (2, 9, 30)]),
    ],
)
def test_the_state_is_counted_for_each_sentence_alone_over_all_layers(mixer, sizes):
    source = batch_of((1, 1), (8, 1), (29, 1)).source
    assert [size.numbers for size in small_model(mixers=[mixer] * 2).state_sizes(source)] == [2 * n for n in sizes]


def test_masks_and_counters_are_not_counted_but_kept_ids_are():
    state = {"matrix": torch.zeros(1, 4, 4), "rest": (torch.ones(1, 9, dtype=torch.bool), torch.tensor([7]), None)}
    assert count_numbers(state) == 16 and count_numbers([state, torch.arange(9)[None]]) == 25


@pytest.mark.parametrize(
    "name",
    ["mamba2", "gated-delta", "window", "attention", f"{ROOT}/examples/fading.py:Fading", f"{BROKEN}:RunningSum"],
)
def test_sound_mixers_pass_every_check(name):
    part = component(name, kind_of(name))
    assert part.kind == "mixer" and dict(run_checks(part)) == dict.fromkeys(check_names(part))


@pytest.mark.parametrize(
    ("name", "checks", "cause"),
    [
        ("MixesInLaterTokens", ["later tokens", "step equals forward"], "causal mask"),
        ("ReadsTheSourceBothWays", ["later tokens", "step equals forward"], "causal mask"),
        ("MixesInPadding", ["padding"], "before a source"),
        ("FadesDuringPadding", ["padding"], "count as a position"),
        ("MixesSentences", ["the rest of the batch"], "other sentences"),
        ("KeepsStateOnSelf", ["state is returned"], "keeps state on self"),
        ("ForgetsItsConvolution", ["step equals forward"], "a convolution's last inputs"),
        ("StateIsNotBatchFirst", ["shapes"], "batch first"),
    ],
)
def test_each_fault_of_a_mixer_is_named(name, checks, cause):
    problems = {check: text for check, text in run_checks(component(f"{BROKEN}:{name}", "mixer")) if text}
    assert list(problems) == checks and re.search(cause, problems[checks[0]])
