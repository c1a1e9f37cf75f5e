"""The decoder interface, and how search steps through any decoder."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from onevector.model.attention import Attention, PositionPrior
from onevector.model.memory import MemoryOutput
from onevector.model.ops import has_hooks
from onevector.model.part import Part
from onevector.model.state import select_rows

MakeAttention = Callable[..., Attention | None]  # from a query size; None if the model has no attention


class Source(NamedTuple):
    """All that the decoder may know of each sentence. A single-vector model has only the summary."""

    summary: Tensor  # [batch, summary_size]
    memory: MemoryOutput | None


class DecoderOutput(NamedTuple):
    features: Tensor  # [batch, target, output_size]  what the output layer turns into logits
    weights: Tensor | None = None  # [batch, target, slots]  attention's, for the attention map


class DecoderSource(NamedTuple):
    """A `Source` as the built-in decoders keep it."""

    summary: Tensor  # [batch, 1, size]
    memory: Any = None  # as attention prepared it
    positions: Tensor | None = None  # [batch, slots]


def attend(
    attention: Attention, prior: PositionPrior | None, queries: Tensor, steps: Tensor, source: DecoderSource
) -> tuple[Tensor, Tensor | None]:
    """Call the attention, with the prior if there is one and the slots have positions."""
    if prior is None or source.positions is None:
        return attention(queries, source.memory, steps)
    return attention(queries, source.memory, steps, prior=prior(steps, source.positions))


class Decoder(Part):
    """Subclass with `__init__(self, config, value_size, make_attention, ...)`.

    Write `forward`, or `initial_state` and `step`, or all three. The rest is optional.
    """

    output_size: int | None = None  # of the features, if that is not `config.embedding`

    def __init_subclass__(cls) -> None:
        """A built-in's `forward` does what its own `step` would. With another `step`, it must go token by token."""
        super().__init_subclass__()
        if "step" in vars(cls) and "forward" not in vars(cls) and cls.forward.__module__.startswith("onevector."):
            cls.forward = Decoder.forward  # type: ignore[method-assign]

    def prepare(self, source: Source) -> Any:
        """Work that is done once for a sentence. The other methods get the result: tensors with the batch first."""
        return source

    def forward(self, tokens: Tensor, source: Any) -> DecoderOutput:
        """Teacher forcing on embedded tokens, [batch, target, embedding]. By default, `step` with a beam of 1."""
        state, outputs = self.initial_state(source), []
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        for token, step in zip(tokens.split(1, 1), steps.split(1), strict=True):
            output, state = self.step(token, step, source, state)
            outputs.append(output)
        features, weights = zip(*outputs, strict=True)
        return DecoderOutput(torch.cat(features, 1), None if weights[0] is None else torch.cat(weights, 1))

    def initial_state(self, source: Any) -> Any:
        """Any nest of tensors, each [batch, beam, ...]. The beam starts at 1."""
        return None

    def step(self, tokens: Tensor, steps: Tensor, source: Any, state: Any) -> tuple[DecoderOutput, Any]:
        """One token for each hypothesis: tokens is [batch, beam, embedding], and steps is [1], their position."""
        raise NotImplementedError("a decoder must define forward(self, tokens, source)")


class Rerun:
    """Steps for a decoder that has none: its state is the tokens so far, and `forward` runs on all of them again."""

    def __init__(self, decoder: Decoder):
        self.decoder = decoder

    def initial_state(self, source: Any) -> None:
        return None

    def step(self, tokens: Tensor, steps: Tensor, source: Any, state: Tensor | None) -> tuple[DecoderOutput, Tensor]:
        batch, beam, _ = tokens.shape
        prefix = tokens[:, :, None] if state is None else torch.cat([state, tokens[:, :, None]], 2)
        owners = torch.arange(batch * beam, device=tokens.device) // beam
        features = self.decoder(prefix.flatten(0, 1), select_rows(source, owners)).features
        return DecoderOutput(features[:, -1].unflatten(0, (batch, beam))), prefix


def stepping(decoder: Decoder) -> Decoder | Rerun:
    """The decoder itself, unless its `step` would miss something: a subclass's new `forward`, or a hook."""
    lowest = next(cls for cls in type(decoder).__mro__ if {"forward", "step"} & vars(cls).keys())
    return decoder if "step" in vars(lowest) and not has_hooks(decoder) else Rerun(decoder)


def select_hypotheses(state: Any, sentences: Tensor, parents: Tensor) -> Any:
    """The state of these sentences, [kept], each from these of its hypotheses, [kept, beam]."""

    def select(part: Tensor) -> Tensor:
        rows = (sentences[:, None] * part.shape[1] + parents).flatten()
        return part.flatten(0, 1).index_select(0, rows).unflatten(0, parents.shape)

    return apply_to_collection(state, Tensor, select)
