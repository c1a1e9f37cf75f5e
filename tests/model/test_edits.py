"""What you read is what runs: a change to any method reaches both training and search, on the fast path too."""

import pytest
import torch
from support import small_model
from support.models import batch_of
from torch.testing import assert_close
from torch.utils._pytree import tree_map_only

from onevector.model.search import ModelStepper

BATCH = batch_of((3, 4), (9, 7))
RECURRENT = {"attention": "dot", "position_prior": True}
TRANSFORMER = {"attention": "dot", "decoder": "transformer", "encoder": "transformer"}
IN_EVERY_MODEL = ["embed", "encode", "remember", "read", "logits", "encoder.forward", "memory.forward"]
IN_EVERY_MODEL += ["decoder.prepare", "decoder.forward", "decoder.step"]
IN_RECURRENT = ["decoder.initial_state", "decoder.read_out", "decoder.rnn.forward"]
IN_RECURRENT += ["decoder.attention.prepare", "decoder.attention.forward", "decoder.prior.forward"]
IN_RECURRENT += ["decoder.readout.forward", "encoder.layers.1.forward", "target_table.forward"]
CASES = [(RECURRENT, name) for name in IN_EVERY_MODEL + IN_RECURRENT]
CASES += [(RECURRENT | {"input_feeding": True}, name) for name in ("decoder.step", "decoder.rnn.forward")]
CASES += [(TRANSFORMER, name) for name in [*IN_EVERY_MODEL, "decoder.layers.0.attention.forward"]]


def bend(output):
    return tree_map_only(torch.Tensor, lambda x: x + x.mul(3).cos() if x.is_floating_point() else x, output)


def override(model, name):
    """As a subclass does."""
    path, _, method = name.rpartition(".")
    module = model.get_submodule(path)
    original = getattr(type(module), method)

    def edited(*given, **named):
        if name == "decoder.prepare":  # what it returns has a projection on the fast path, so bend what it is given
            return original(*bend(given))
        return bend(original(*given, **named))

    module.__class__ = type("Edited", (type(module),), {method: edited})


def loss_and_search(model, fast):
    model.set_fast_path("cpu" if fast else None)
    loss = model.loss(BATCH)
    with torch.no_grad():
        stepper = ModelStepper(model, BATCH.source)
        return loss, torch.cat([stepper.advance(BATCH.decoder_input[:, [step]]) for step in range(4)], 1)


def assert_edit_counts(model, edit):
    before = loss_and_search(model, True)
    edit()
    after = loss_and_search(model, True)
    assert all((old - new).abs().max() > 1e-4 for old, new in zip(before, after, strict=True))
    assert_close(after, loss_and_search(model, False), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("settings", "name"), CASES, ids=lambda case: case if isinstance(case, str) else len(case))
def test_overriding_a_method_changes_training_and_search(settings, name):
    model = small_model(**settings)
    assert_edit_counts(model, lambda: override(model, name))


@pytest.mark.parametrize("name", ["decoder", "decoder.rnn", "encoder.layers.0", "target_table"])
def test_a_hook_changes_training_and_search(name):
    model = small_model(**RECURRENT)
    assert_edit_counts(model, lambda: model.get_submodule(name).register_forward_hook(lambda _, __, out: bend(out)))


def test_teacher_forcing_is_what_training_runs_and_a_step_is_what_search_runs():
    before = loss_and_search(small_model(), True)
    for changed, name in enumerate(["decode", "step"]):
        override(model := small_model(), name)
        after = loss_and_search(model, True)
        assert [torch.equal(old, new) for old, new in zip(before, after, strict=True)] == [changed != 0, changed != 1]
