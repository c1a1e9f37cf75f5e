"""The encoder interface."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.model.part import Part


class Encoded(NamedTuple):
    states: Tensor  # [batch, source, width]  what the memory is made from
    summary: Tensor  # [batch, width]          the one vector


class Encoder(Part):
    """Subclass with `__init__(self, input_size, width, ...)`, and write `forward`. The rest is optional."""

    vector_size: int | None = None  # of the summary, if it is an embedding with a size of its own

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        """x: [batch, source, input_size]. mask: [batch, source], True on real tokens, which come first.

        It may also name `ids`, the tokens' ids, [batch, source], and `text`, a list of the sentences.
        """
        raise NotImplementedError("an encoder must define forward(self, x, mask)")

    def step(self, x: Tensor, state: Any = None) -> tuple[Tensor, Any]:
        """Read one token of a stream, [batch, input_size]. Returns its output and the next state, a nest of tensors."""
        raise NotImplementedError("this encoder needs the whole sentence")

    def steps_to_summary(self, length: int) -> Tensor:
        """[length]: recurrent steps from each token to the summary, if the sentence is read left to right."""
        return torch.arange(length).flip(0)

    def own_tokens(self, text: list[str]) -> list[list[str]] | None:
        """If it splits the text in its own way: a token for each state, with a space where a word starts."""
        return None

    def is_cut(self, text: list[str]) -> list[bool]:
        """Which sentences are past a length limit of its own, so that it reads them only in part."""
        return [False] * len(text)

    def parameter_group(self) -> dict[str, Any] | None:
        """For the optimiser, if some of its parameters have settings of their own."""
        return None


def run_encoder(encoder: Encoder, x: Tensor, mask: Tensor, ids: Tensor, text: list[str] | None = None) -> Encoded:
    return encoder(x, mask, **{name: own for name, own in (("ids", ids), ("text", text)) if encoder.asks_for(name)})


def mask_of_states(encoder: Encoder, mask: Tensor, text: list[str]) -> Tensor:
    """The source's own mask, unless the encoder has other tokens."""
    if (tokens := encoder.own_tokens(text)) is None:
        return mask
    lengths = torch.tensor(list(map(len, tokens)))
    return (torch.arange(int(lengths.max())) < lengths[:, None]).to(mask.device)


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
