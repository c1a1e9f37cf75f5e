"""The checks that a run makes before it trains. If one of these fails, a curve would be wrong."""

import safetensors.torch
import torch

from onevector.parts.checks.harness import Build, Fault, Sentences, difference, distance, reason
from onevector.runtime.seeding import seeded


def shapes(build: Build) -> None:
    harness = build()
    harness(harness.sentences([7, 5, 3]))
    harness.auxiliary_loss()


def repeatability(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([6, 4])
    if change := difference(harness(sentences), harness(sentences)):
        raise Fault(
            f"reading a sentence twice changes {change}. Turn noise off when self.training is False, "
            "and keep no state on self between calls."
        )


def padding(build: Build) -> None:
    harness = build().eval()
    for length in (3, 21):
        padded = harness.sentences([length], padded_to=40)
        bare = Sentences(*(tensor[:, :length] for tensor in padded))
        if change := difference(harness(bare), harness(padded)):
            raise Fault(f"padding a sentence changes {change}. {harness.padding_advice}")


def rest_of_batch(build: Build) -> None:
    harness = build()
    # In training too, if that is how it was built: there, batch normalisation passes each sentence news of the others.
    for training in {False, harness.training}:
        batch, others = harness.sentences([9, 9, 9]), harness.sentences([9, 9, 9])
        others = others._replace(x=2 * others.x + 1)
        same_first = Sentences(*(torch.cat([own[:1], other[1:]]) for own, other in zip(batch, others, strict=True)))
        outputs = []
        for sentences in (batch, same_first):
            with seeded(0):  # the same dropout
                outputs.append(harness.train(training)(sentences))
        if change := difference(*outputs):
            raise Fault(
                f"other sentences in the batch change {change}. Look for batch normalisation, a missing "
                "batch_first=True, or a sum over axis 0."
            )


def later_tokens(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([8, 8])
    for changed, kept in harness.with_other_ending(sentences):
        for training in (True, False):  # the curve is drawn by a model that did all its learning in the first
            outputs = []
            for each in (sentences, changed):
                with seeded(0):  # the same dropout
                    outputs.append(harness.train(training)(each).main[:, :kept])
            if apart := distance(*outputs):
                raise Fault(
                    f"later tokens change the output for earlier ones by {apart:.2g}, so it would learn to copy the "
                    "answer. Look for a missing causal mask, a backward pass, or a sum or norm over the axis of time."
                )


def step_equals_forward(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([8, 5, 8])
    at_once = harness(sentences)
    by_steps = harness.by_steps(sentences)
    if apart := distance(at_once.main[at_once.mask], by_steps[at_once.mask]):
        raise Fault(
            f"a token at a time, as in search, its output differs from teacher forcing by {apart:.2g}. "
            f"{harness.steps_advice}"
        )


def one_token(build: Build) -> None:
    _at_length(build, 1, "Look for squeeze(), a kernel wider than the sentence, or a division by length - 1.")


def many_tokens(build: Build) -> None:
    _at_length(build, None, "Look for a table of positions with a fixed size, or a state that keeps growing.")


def _at_length(build: Build, tokens: int | None, advice: str) -> None:
    """Without `tokens`, at the longest that the model will meet."""
    harness = build().eval()
    tokens = tokens or harness.longest
    try:
        for lengths in ([tokens], [tokens, 1]):
            harness(harness.sentences(lengths))
    except Exception as error:
        raise Fault(f"at a length of {tokens}, {reason(error)} {advice}") from error


def save_and_load(build: Build) -> None:
    saved, fresh = build().eval(), build().eval()
    stored = safetensors.torch.save({name: t.contiguous().clone() for name, t in saved.state_dict().items()})
    fresh.load_state_dict(safetensors.torch.load(stored))
    sentences = saved.sentences([6, 4])
    if change := difference(saved(sentences), fresh(sentences)):
        raise Fault(
            f"loading saved weights into a new one changes {change}. Keep layers in an nn.ModuleList and not "
            "a list, and fixed tensors in register_buffer."
        )
