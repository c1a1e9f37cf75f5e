"""Where a model looked in the source, for each token that it wrote."""

import html
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onevector.model.memory import Memory
from onevector.model.ops.precision import switched_off

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class AttentionMap(NamedTuple):
    source: list[str]  # tokens, with a leading space where a word starts; the last is the end mark
    target: list[str]
    weights: np.ndarray  # [target, source]; each row sums to 1
    translation: str

    def plot(self) -> "Figure":
        from onevector.reporting.style import heat_map

        return heat_map(self.source, self.target, self.weights)

    def _repr_html_(self) -> str:
        from onevector.reporting.style import data_url, save

        address = data_url(save(self.plot(), "png"), "png")
        picture = f'<img src="{address}" alt="Attention" style="zoom: 0.6">'
        return f"<figure>{picture}<figcaption>{html.escape(self.translation)}</figcaption></figure>"


def token_shares(memory: Memory, states: Tensor) -> Tensor | None:
    """One sentence's states, [1, source, width] -> [slots, source], where each row sums to 1.

    A token's share is how much the slot moves with its state, so this needs nothing from a user's memory. For a mean
    of states, it is the mean's own weights. None if no gradient passes through the memory.
    """
    with torch.inference_mode(False), torch.enable_grad():
        states = states.detach().clone().requires_grad_()
        mask = torch.ones(states.shape[:2], dtype=torch.bool, device=states.device)
        with switched_off(torch.backends.cudnn):  # its recurrences have no gradient outside training
            values = memory(states, mask).values
        if values is states:
            return torch.eye(states.shape[1], device=states.device)
        if not values.requires_grad:
            return None
        # One number for each slot, so that it takes one backward pass.
        direction = torch.randn(values.shape[2], generator=torch.Generator().manual_seed(0)).to(values.device)
        sensitivities = []
        for slot in values[0] @ direction:
            (grad,) = torch.autograd.grad(slot, states, retain_graph=True, allow_unused=True)
            if grad is None:
                return None
            sensitivities.append(grad[0].norm(dim=-1))
    shares = torch.stack(sensitivities) + 1e-20  # a slot that reads nothing is spread evenly
    return shares / shares.sum(1, keepdim=True)
