"""A gated linear recurrence (minGRU, Feng et al. 2024): parallel in training, constant memory in a stream."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.models.encoders.base import Encoded, Encoder, last_real, reverse_real
from onevector.models.recurrence import chrono_biases


def parallel_scan(keep: Tensor, add: Tensor) -> Tensor:
    """Every h[t] = keep[t] * h[t-1] + add[t], from h = 0. All are [batch, time, width].

    Two steps compose into one, so the odd positions are a scan of half the length, and the even
    ones follow from them: linear work, logarithmic depth, and no division to lose precision in.
    """
    time = add.shape[1]
    if time == 1:
        return add
    if time % 2:
        keep, add = (nn.functional.pad(part, (0, 0, 0, 1)) for part in (keep, add))
    (keep_even, keep_odd), (add_even, add_odd) = (part.unflatten(1, (-1, 2)).unbind(2) for part in (keep, add))
    odd = parallel_scan(keep_odd * keep_even, keep_odd * add_even + add_odd)
    even = keep_even * nn.functional.pad(odd[:, :-1], (0, 0, 1, 0)) + add_even
    return torch.stack([even, odd], 2).flatten(1, 2)[:, :time]


class _Layer(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 2 * width)
        with torch.no_grad():
            self.project.bias[:width] = chrono_biases(width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The `keep` and `add` of the recurrence. They ignore its state, which is what allows a scan."""
        gate, candidate = self.project(self.norm(x)).float().chunk(2, -1)
        keep = gate.sigmoid()
        return keep, (1 - keep) * candidate


class Scan(Encoder):
    def __init__(self, input_size: int, width: int, layers: PositiveInt = 3, reverse: bool = False):
        super().__init__()
        self.reverse = reverse
        self.project = nn.Linear(input_size, width)
        self.layers = nn.ModuleList(_Layer(width) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states = self.project(reverse_real(x, mask) if self.reverse else x)
        for layer in self.layers:
            hidden = parallel_scan(*layer(states))
            states = states + hidden
        return Encoded(reverse_real(states, mask) if self.reverse else states, last_real(hidden, mask))

    def steps_to_summary(self, length: int) -> Tensor:
        return torch.arange(length) if self.reverse else super().steps_to_summary(length)

    def step(self, x: Tensor, carried: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Read one token, [batch, input_size]; with `reverse`, feed the last token first.

        Returns its state, [batch, width], and what to carry to the next call, [layers, batch, width].
        The last layer of that is the summary so far.
        """
        state, hidden = self.project(x), []
        for depth, layer in enumerate(self.layers):
            keep, add = layer(state)
            hidden.append(add if carried is None else keep * carried[depth] + add)
            state = state + hidden[-1]
        return state, torch.stack(hidden)
