"""An encoder with an auxiliary loss: its summary is a sample, and `beta` is the price of each nat that it carries."""

import torch
from torch import Tensor, nn

from onevector import Encoded, Encoder


class Variational(Encoder):
    def __init__(self, input_size: int, width: int, beta: float = 0.001):
        super().__init__()
        self.beta = beta
        self.rnn = nn.LSTM(input_size, width, batch_first=True)
        self.mean, self.log_variance = nn.Linear(width, width), nn.Linear(width, width)
        nn.init.constant_(self.log_variance.bias, -6)  # little noise at first, or the decoder learns to ignore it

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        states, _ = self.rnn(x)
        last = states[torch.arange(len(x), device=x.device), mask.sum(1) - 1]  # at each sentence's last real token
        mean, log_variance = self.mean(last), self.log_variance(last)
        self.divergence = 0.5 * (mean**2 + log_variance.exp() - log_variance - 1).sum(1).mean()
        noise = torch.randn_like(mean) * (0.5 * log_variance).exp() if self.training else 0
        return Encoded(states, mean + noise)

    def auxiliary_loss(self) -> Tensor:
        """The KL divergence from a standard normal, for the last batch."""
        return self.beta * self.divergence
