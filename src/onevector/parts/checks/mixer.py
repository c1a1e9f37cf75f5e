"""How the checks call a mixer: on a source with its padding in front, and then on a target, as a model does."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from onevector.model.state import select_rows, tensors_in
from onevector.parts.checks.harness import (
    Build,
    Fault,
    Harness,
    Outputs,
    Sentences,
    distance,
    negated_ending,
    require_shape,
)


class Mixed(NamedTuple):
    source_output: Any
    target_output: Any
    state: Any  # after the source


class MixerHarness(Harness):
    padding_advice = (
        "Use the mask: padding stands before a source and after a target. It must not be written to the state, fade "
        "it, be read, or count as a position."
    )
    steps_advice = "Keep all that a later call needs in the state, such as a convolution's last inputs and a position."

    @property
    def part(self) -> Any:
        return dict(zip(self.model.config.parts, self.model.parts(), strict=True))[self.place]

    def sentences(self, lengths: list[int], padded_to: int = 0) -> Sentences:
        """Each target has its source's length."""
        sentences = super().sentences(lengths, padded_to)
        return sentences._replace(written=torch.randn_like(sentences.x))

    def mix(self, x: Tensor, mask: Tensor, state: Any) -> tuple[Any, Any]:
        result = self.part(x, mask, state)
        if not isinstance(result, tuple) or len(result) != 2:
            raise Fault(f"forward returned a {type(result).__name__}. Return the output and the state.")
        return result

    def call(self, sentences: Sentences) -> Mixed:
        source_output, state = self.mix(*_padding_first(sentences), None)
        target_output, _ = self.mix(sentences.written, sentences.mask, state)
        return Mixed(source_output, target_output, state)

    def checked(self, output: Mixed, given: Sentences) -> Outputs:
        for tensor in (output.source_output, output.target_output):
            require_shape("the output", tensor, list(given.x.shape), given, "It has the input's shape.")
        _check_state(output.state, len(given.x))
        mask = torch.cat([given.mask.flip(1), given.mask], 1)
        return Outputs(mask, {"output": torch.cat([output.source_output, output.target_output], 1)})

    def with_other_ending(self, sentences: Sentences) -> list[tuple[Sentences, int]]:
        source, kept = negated_ending(sentences.x)
        target, _ = negated_ending(sentences.written)
        return [(sentences._replace(x=source), kept), (sentences._replace(written=target), source.shape[1] + kept)]

    def by_steps(self, sentences: Sentences) -> Tensor:
        """The sentences change places at every step, as hypotheses do in search."""
        source, source_mask = _padding_first(sentences)
        tokens = torch.cat([source, sentences.written], 1)
        mask = torch.cat([source_mask, sentences.mask], 1)
        rotation = torch.arange(len(tokens)).roll(1)
        order = torch.arange(len(tokens))  # the sentence in each row
        state = None
        outputs = []
        for step in range(tokens.shape[1]):
            output, state = self.mix(tokens[order, step, None], mask[order, step, None], state)
            outputs.append(output[order.argsort()])
            state = select_rows(state, rotation)
            order = order[rotation]
        return torch.cat(outputs, 1)


def _padding_first(sentences: Sentences) -> tuple[Tensor, Tensor]:
    order = sentences.mask.int().argsort(dim=1, stable=True)
    return sentences.x.take_along_dim(order[..., None], 1), sentences.mask.flip(1)


def _check_state(state: Any, batch: int) -> None:
    for tensor in tensors_in(state):
        if tensor.shape[:1] != (batch,):
            raise Fault(
                f"its state has a tensor of {list(tensor.shape)} for {batch} sentences. Search picks rows of the "
                "state, so each tensor must have the batch first."
            )


def state_is_returned(build: Build) -> None:
    """Another batch is read in between, and must leave no trace."""
    harness: Any = build().eval()
    sentences, others = harness.sentences([6, 6]), harness.sentences([6, 6])
    expected = harness.call(sentences).target_output
    _, state = harness.mix(*_padding_first(sentences), None)
    harness.mix(*_padding_first(others), None)
    found, _ = harness.mix(sentences.written, sentences.mask, state)
    if apart := distance(expected, found):
        raise Fault(
            f"reading other sentences in between changes its output by {apart:.2g}, so it keeps state on self, where "
            "it is not counted and search cannot follow it. Return it as the state."
        )
