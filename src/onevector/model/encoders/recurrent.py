"""The classic encoders: the summary is the state after reading the whole sentence."""

from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.config.schema import Init
from onevector.model import ops
from onevector.model.encoders.base import Encoded, Encoder, last_real, reverse_real
from onevector.model.layers import recurrent_layer


class _Recurrent(Encoder):
    cell: str

    def __init__(
        self,
        input_size: int,
        width: int,
        layers: PositiveInt = 1,
        directions: Literal[1, 2] = 2,
        reverse: bool = False,
        init: Init = "chrono",
    ):
        super().__init__()
        if width % directions:
            raise ValueError("two directions need an even width")
        if reverse and directions == 2:
            raise ValueError("reverse needs directions: 1, since two directions already read both ways")
        self.backwards = [reverse, True][:directions]
        # One module for each direction: a bidirectional one needs packing, which turns off oneDNN.
        self.layers = nn.ModuleList(
            recurrent_layer(self.cell, size, width // directions, init)
            for size in [input_size] + [width] * (layers - 1)
            for _ in range(directions)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states, layers = x, iter(self.layers)
        for _ in range(len(self.layers) // len(self.backwards)):
            outputs, finals = [], []
            for backwards, layer in zip(self.backwards, layers, strict=False):
                rnn = ops.recurrence(layer, self.fast_path)
                output = rnn.over_time(reverse_real(states, mask) if backwards else states)
                finals.append(last_real(output, mask))
                outputs.append(reverse_real(output, mask) if backwards else output)
            states = torch.cat(outputs, -1)  # [batch, source, width]
        return Encoded(states, torch.cat(finals, -1))

    def steps_to_summary(self, length: int) -> Tensor:
        forwards = super().steps_to_summary(length)
        return torch.stack([forwards.flip(0) if back else forwards for back in self.backwards]).amin(0)

    def step(self, x: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """With `reverse`, feed the last token first. The state is [layers, parts, batch, width]."""
        if len(self.backwards) == 2:
            raise NotImplementedError("two directions need the whole sentence")
        output, layer_states = x[:, None], []
        for depth, layer in enumerate(self.layers):
            before = () if state is None else state[depth, :, :, None].unbind()
            after = ops.Recurrence(layer).one_step(output, None, None, before)
            output = after[0]
            layer_states.append(torch.stack(after)[:, :, 0])
        return output[:, 0], torch.stack(layer_states)


class LSTM(_Recurrent):
    replayable = True
    cell = "lstm"


class GRU(_Recurrent):
    replayable = True
    cell = "gru"
