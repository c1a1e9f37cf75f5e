"""The encoder interface."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.model.part import Part


class Encoded(NamedTuple):
    states: Tensor  # [batch, source, width]  what the memory is made from
    summary: Tensor  # [batch, width]          the one vector


class Encoder(Part):
    """Subclass with `__init__(self, input_size, width, ...)`, and write `forward`. The rest is optional."""

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        """x: [batch, source, input_size]. mask: [batch, source], True on real tokens, which come first.

        It may also name `ids`, the tokens' ids, [batch, source].
        """
        raise NotImplementedError("an encoder must define forward(self, x, mask)")

    def step(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Read one token of a stream, [batch, input_size]. Returns its output, and the state for the next call."""
        raise NotImplementedError("this encoder needs the whole sentence")

    def steps_to_summary(self, length: int) -> Tensor:
        """[length]: recurrent steps from each token to the summary, if the sentence is read left to right."""
        return torch.arange(length).flip(0)


def run_encoder(encoder: Encoder, x: Tensor, mask: Tensor, ids: Tensor) -> Encoded:
    return encoder(x, mask, ids=ids) if encoder.asks_for("ids") else encoder(x, mask)


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """[batch, source, width] -> [batch, width], over the real tokens."""
    return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def last_real(states: Tensor, mask: Tensor) -> Tensor:
    """[batch, source, width] -> [batch, width], at each sentence's last real token."""
    return states[torch.arange(len(states), device=states.device), mask.sum(1) - 1]


def reverse_real(x: Tensor, mask: Tensor) -> Tensor:
    """Reverse each sentence of [batch, source, size], and leave its padding at the end."""
    batch, source = mask.shape
    position = torch.arange(source, device=x.device)
    mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - position, position)  # [batch, source]
    rows = mirrored + source * torch.arange(batch, device=x.device)[:, None]
    return nn.functional.embedding(rows, x.flatten(0, 1))  # like indexing, with a faster gradient
