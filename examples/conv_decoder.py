"""A complete decoder with only `forward`: a convolution over the last few tokens, and then attention."""

import torch
from torch import Tensor, nn

from onevector import Decoder, DecoderOutput


class ConvDecoder(Decoder):
    replayable = True  # forward depends only on its tensors and weights

    def __init__(self, config, value_size: int, make_attention, kernel: int = 8):
        super().__init__()
        size = config.decoder_size
        self.kernel, self.read = kernel, nn.Conv1d(config.embedding, size, kernel)
        self.speeds = nn.Parameter(torch.linspace(0, 1, size))
        self.attention = make_attention(size)  # None for a single-vector model
        self.write = nn.Sequential(
            nn.Linear(size + config.summary_size + value_size, size),
            nn.GELU(),
            nn.Linear(size, config.embedding),
            nn.LayerNorm(config.embedding),
        )

    def forward(self, tokens: Tensor, source) -> DecoderOutput:
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        padded = nn.functional.pad(tokens.mT, (self.kernel - 1, 0))  # on the left only, so no token sees a later one
        queries = self.read(padded).mT.relu() + torch.cos(steps[:, None] * self.speeds)  # [batch, target, size]
        inputs, weights = [queries, source.summary[:, None].expand(-1, len(steps), -1)], None
        if self.attention is not None:
            context, weights = self.attention(queries, self.attention.prepare(source.memory), steps)
            inputs.append(context)
        return DecoderOutput(self.write(torch.cat(inputs, -1)), weights)
