"""The decoder-only model: one stack of layers reads the source, and then writes the target."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import PAD
from onevector.model.base import Make, TranslationModel
from onevector.model.decoders.base import DecoderOutput
from onevector.model.encoders.base import Encoded, Encoder
from onevector.model.layers import feed_forward
from onevector.model.mixers.base import Mixer
from onevector.model.part import Part

State = list[Any]  # each layer's


class Layer(nn.Module):
    """The mixer passes information between tokens, and the feed-forward block then works on each token alone."""

    def __init__(self, mixer: Mixer, config: ModelConfig):
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.mixer = mixer
        self.feed_forward = feed_forward(config.width, config.expansion)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, mask: Tensor, state: Any) -> tuple[Tensor, Any]:
        mixed, state = self.mixer(self.norm(x), mask, state)
        x = x + self.dropout(mixed)
        return x + self.dropout(self.feed_forward(x)), state


class Stack(nn.Module):
    def __init__(self, config: ModelConfig, make: Make):
        super().__init__()
        self.widen = _resize(config.embedding, config.width)
        self.layers = nn.ModuleList(Layer(make(place, config.width), config) for place in config.parts)
        self.readout = nn.Sequential(_resize(config.width, config.embedding), nn.LayerNorm(config.embedding))

    def forward(self, tokens: Tensor, mask: Tensor, state: State | None) -> tuple[Tensor, State]:
        """tokens and the output: [batch, time, embedding]. mask: [batch, time], True on real tokens."""
        x = self.widen(tokens)
        new_state = []
        for layer, layer_state in zip(self.layers, state or [None] * len(self.layers), strict=True):
            x, layer_state = layer(x, mask, layer_state)
            new_state.append(layer_state)
        return self.readout(x), new_state


def _resize(size: int, new_size: int) -> nn.Module:
    return nn.Identity() if size == new_size else nn.Linear(size, new_size)


def padding_first(ids: Tensor) -> Tensor:
    """[batch, source] with each row turned until its last token is in the last column, where the state is taken."""
    columns = torch.arange(ids.shape[1], device=ids.device)
    lengths = (ids != PAD).sum(1, keepdim=True)
    return ids.gather(1, (columns + lengths) % ids.shape[1])


class DecoderOnly(TranslationModel):
    def __init__(self, config: ModelConfig, make: Make, target_size: int, source_size: int | None = None):
        super().__init__(config, target_size, source_size)
        self.stack = Stack(config, make)

    def read(self, source_ids: Tensor, text: SourceSentences | None = None) -> State:
        source_ids = padding_first(source_ids)
        source = self.embed(source_ids, self.source_table)
        _, state = self.stack(source, source_ids != PAD, None)  # the bottleneck: the outputs are thrown away
        return state

    def decode(self, source_ids: Tensor, decoder_input: Tensor, text: SourceSentences | None = None) -> DecoderOutput:
        state = self.read(source_ids)  # all that is left of the source
        features, _ = self.stack(self.embed(decoder_input), decoder_input != PAD, state)
        return DecoderOutput(features)

    def step(self, ids: Tensor, state: State) -> tuple[Tensor, State]:
        tokens = ids.reshape(-1, 1)  # a row for each hypothesis
        features, state = self.stack(self.embed(tokens), torch.ones_like(tokens, dtype=torch.bool), state)
        return self.logits(features.view(*ids.shape, -1)), state

    @property
    def reader(self) -> Encoder:
        return _StackAsEncoder(self.stack)

    def parts(self) -> list[Part]:
        return [layer.mixer for layer in self.stack.layers if isinstance(layer, Layer)]


class _StackAsEncoder(Encoder):
    def __init__(self, stack: Stack):
        super().__init__()
        self.stack = stack

    def forward(self, x: Tensor, mask: Tensor) -> Encoded:
        features, _ = self.stack(x, mask, None)
        return Encoded(features, features[:, -1])

    def step(self, x: Tensor, state: State | None = None) -> tuple[Tensor, State]:
        features, state = self.stack(x[:, None], x.new_ones(len(x), 1, dtype=torch.bool), state)
        return features[:, 0], state
