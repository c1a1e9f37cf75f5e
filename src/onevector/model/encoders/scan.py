"""A gated linear recurrence (minGRU, Feng et al. 2024): parallel in training, constant memory in a stream."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.encoders.base import Encoded, Encoder, last_real, reverse_real
from onevector.model.layers import chrono_biases


def parallel_scan(forget: Tensor, update: Tensor) -> Tensor:
    """Every h[t] = forget[t] * h[t-1] + update[t], from h = 0. All are [batch, time, width].

    Two steps compose into one, so the odd positions are a scan of half the length, and the even
    ones follow from them: linear work, logarithmic depth, and no division to lose precision in.
    """
    time = update.shape[1]
    if time == 1:
        return update
    if time % 2:
        forget, update = (nn.functional.pad(part, (0, 0, 0, 1)) for part in (forget, update))
    (forget_even, forget_odd), (update_even, update_odd) = (
        part.unflatten(1, (-1, 2)).unbind(2) for part in (forget, update)
    )
    odd = parallel_scan(forget_odd * forget_even, forget_odd * update_even + update_odd)
    even = forget_even * nn.functional.pad(odd[:, :-1], (0, 0, 1, 0)) + update_even
    return torch.stack([even, odd], 2).flatten(1, 2)[:, :time]


class _Layer(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, 2 * width)
        with torch.no_grad():
            self.project.bias[:width] = chrono_biases(width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The `forget` and `update` of the recurrence. They ignore its state, which is what allows a scan."""
        gate, candidate = self.project(self.norm(x)).float().chunk(2, -1)
        forget = gate.sigmoid()
        return forget, (1 - forget) * candidate


class Scan(Encoder):
    replayable = True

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

    def step(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """With `reverse`, feed the last token first. The state is [layers, batch, width]; its last is the summary."""
        output, hidden = self.project(x), []
        for depth, layer in enumerate(self.layers):
            forget, update = layer(output)
            hidden.append(update if state is None else forget * state[depth] + update)
            output = output + hidden[-1]
        return output, torch.stack(hidden)
