"""An encoder or a memory behind one interface, so that the same checks serve both."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.data.tokenizer import END, PAD
from onevector.models.encoders.base import Encoded, masked_mean, run_encoder
from onevector.models.memory import MemoryOutput
from onevector.registry.lookup import Component

WORDS = range(END + 1, END + 17)  # the ids of the made-up sentences


class Fault(Exception):
    pass


class Sentences(NamedTuple):
    x: Tensor  # [batch, source, size]  embeddings for an encoder, and states for a memory
    mask: Tensor  # [batch, source]
    ids: Tensor  # [batch, source]


class Outputs(NamedTuple):
    mask: Tensor  # [batch, items]
    items: dict[str, Tensor]  # each [batch, items, ...]: for every token of an encoder, or slot of a memory
    summary: Tensor | None = None  # [batch, width]

    def _with_summary(self, parts: dict[str, Tensor], rows: Any) -> dict[str, Tensor]:
        return parts if self.summary is None else {"summary": self.summary[rows]} | parts

    def of_first_sentence(self) -> dict[str, Tensor]:
        return self._with_summary({name: part[0][self.mask[0]] for name, part in self.items.items()}, 0)

    def learned(self) -> dict[str, Tensor]:
        """What a gradient must flow back from."""
        name, part = next(iter(self.items.items()))
        return self._with_summary({name: part[self.mask]}, slice(None))

    def as_vector(self) -> Tensor:
        return masked_mean(self.items["values"], self.mask) if self.summary is None else self.summary


class Harness(nn.Module):
    def __init__(self, component: Component, input_size: int, width: int):
        super().__init__()
        self.is_encoder, self.width = component.kind == "encoder", width
        self.input_size = input_size if self.is_encoder else width
        self.module = component.build(input_size, width)

    def sentences(self, lengths: list[int], padded_to: int = 0) -> Sentences:
        mask = torch.arange(max(*lengths, padded_to)) < torch.tensor(lengths)[:, None]
        ids = torch.randint(WORDS.start, WORDS.stop, mask.shape).where(mask, PAD)
        return Sentences(torch.randn(*mask.shape, self.input_size), mask, ids)

    def forward(self, sentences: Sentences) -> Outputs:
        """The output, once it is known to have the right form."""
        x, mask, ids = (part.clone() for part in sentences)
        if self.is_encoder:
            return self._encoded(run_encoder(self.module, x, mask, ids), sentences)
        return self._remembered(self.module(x, mask), sentences)

    def _encoded(self, output: Any, given: Sentences) -> Outputs:
        if not isinstance(output, Encoded):
            raise Fault(f"forward returned a {type(output).__name__}. Return onevector.Encoded(states, summary).")
        (batch, source), width = given.mask.shape, self.width
        _require(
            "states", output.states, [batch, source, width], given, "Is batch_first missing, or a projection to width?"
        )
        _require(
            "summary",
            output.summary,
            [batch, width],
            given,
            "It is one vector a sentence: no cell state or layer axis.",
        )
        return Outputs(given.mask, {"states": output.states}, output.summary)

    def _remembered(self, output: Any, given: Sentences) -> Outputs:
        if not isinstance(output, MemoryOutput):
            kind = type(output).__name__
            raise Fault(f"forward returned a {kind}. Return onevector.MemoryOutput(values, mask, positions).")
        shape = [len(given.mask), output.values.shape[1] if getattr(output.values, "ndim", 0) == 3 else "slots"]
        _require("values", output.values, [*shape, self.width], given, "Each slot has the model's full width.")
        _require("mask", output.mask, shape, given, "It is the slots' own mask, not the source's.")
        if output.mask.dtype != torch.bool or not output.mask.any(1).all():
            raise Fault("mask must be of dtype torch.bool, and True on at least one slot of every sentence.")
        items = {"values": output.values}
        if output.positions is not None:
            _require("positions", output.positions, shape, given, "Give one for each slot, or None.")
            items["positions"] = output.positions.float()
        return Outputs(output.mask, items)

    def auxiliary_loss(self) -> Tensor:
        if not hasattr(self.module, "auxiliary_loss"):
            return torch.zeros(())
        loss = self.module.auxiliary_loss()
        if not isinstance(loss, Tensor) or loss.ndim or not loss.isfinite():
            raise Fault("auxiliary_loss must return one finite number, as a tensor with no axes. Take a mean.")
        return loss


def _require(name: str, part: Any, shape: list[Any], given: Sentences, cause: str) -> None:
    found = list(part.shape) if isinstance(part, Tensor) else f"a {type(part).__name__}"
    if found != shape:
        raise Fault(f"{name} is {found} for an input of {list(given.x.shape)}, but must be {shape}. {cause}")
    if not part.isfinite().all():
        raise Fault(
            f"{name} holds NaN or infinity for sentences of {given.mask.sum(1).tolist()} tokens. "
            "Look for a division by zero, a softmax over only padding, or a state that grows without bound."
        )
