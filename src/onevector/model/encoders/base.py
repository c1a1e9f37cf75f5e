"""The encoder interface."""

import inspect
from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.model import ops


class Encoded(NamedTuple):
    states: Tensor  # [batch, source, width]  what the memory is made from
    summary: Tensor  # [batch, width]          the one vector


class Encoder(nn.Module):
    """Subclass with `__init__(self, input_size, width, ...)`; further arguments are config options.

    `forward` may name a third argument, `ids`. `auxiliary_loss(self)`, if defined, is added to the loss.
    """

    def __init__(self) -> None:
        super().__init__()

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        """x: [batch, source, input_size]. mask: [batch, source], True on real tokens, which come first."""
        raise NotImplementedError("an encoder must define forward(self, x, mask)")

    def steps_to_summary(self, length: int) -> Tensor:
        """[length]: recurrent steps from each token to the summary, if the sentence is read left to right."""
        return torch.arange(length).flip(0)


def takes_ids(encoder: nn.Module) -> bool:
    return "ids" in inspect.signature(encoder.forward).parameters


def run_encoder(encoder: Encoder, x: Tensor, mask: Tensor, ids: Tensor) -> Encoded:
    """ids: [batch, source], for an encoder that asks for them."""
    return encoder(x, mask, ids=ids) if takes_ids(encoder) else encoder(x, mask)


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
    return ops.take_rows(x, rows)
