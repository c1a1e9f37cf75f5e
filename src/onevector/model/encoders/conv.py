"""Gated convolutions (Dauphin et al. 2017), averaged into the summary."""

from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.encoders.base import Encoded, Encoder, masked_mean


class Conv(Encoder):
    replayable = True

    def __init__(self, input_size: int, width: int, layers: PositiveInt = 3, kernel: PositiveInt = 3):
        super().__init__()
        if kernel % 2 == 0:
            raise ValueError("kernel must be odd")
        self.project = nn.Linear(input_size, width)
        # Dilation doubles with each layer, so the view grows exponentially with depth.
        self.layers = nn.ModuleList(
            nn.Conv1d(width, 2 * width, kernel, dilation=2**depth, padding="same") for depth in range(layers)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states = self.project(x).transpose(1, 2)  # [batch, width, source]
        for layer in self.layers:
            # Zeroed padding looks just like the edge of the sentence.
            states = states + nn.functional.glu(layer(states * mask[:, None]), dim=1)
        states = states.transpose(1, 2)
        return Encoded(states, masked_mean(states, mask))
