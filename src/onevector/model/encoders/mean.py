"""A bag of words: the floor that knows no order."""

from torch import Tensor, nn

from onevector.model.encoders.base import Encoded, Encoder, masked_mean


class Mean(Encoder):
    replayable = True

    def __init__(self, input_size: int, width: int):
        super().__init__()
        self.project = nn.Linear(input_size, width)

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states = self.project(x)
        return Encoded(states, masked_mean(states, mask))
