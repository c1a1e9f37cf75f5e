"""The decoder of Vaswani et al. 2017, with a norm before each block and a key-value cache for search."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.model.attention import prior_for
from onevector.model.decoders.base import Decoder, DecoderOutput, DecoderSource, MakeAttention, Source, attend
from onevector.model.layers import feed_forward, join_heads, sinusoids, split_heads

Cache = Tensor | None  # [batch, beam, 2 * heads, tokens so far, size / heads]: a layer's keys, and then its values


class _SelfAttention(nn.Module):
    def __init__(self, size: int, heads: int):
        super().__init__()
        self.heads, self.norm = heads, nn.LayerNorm(size)
        self.project, self.merge = nn.Linear(size, 3 * size), nn.Linear(size, size)

    def forward(self, x: Tensor, cache: Cache) -> tuple[Tensor, Tensor]:
        """x: [batch, beam, time, size]. With a cache, time is 1: the new token may read all that came before it."""
        projected = split_heads(self.project(self.norm(x)), 3 * self.heads)
        queries, new = projected.split([self.heads, 2 * self.heads], 2)
        seen = new if cache is None else torch.cat([cache, new], 3)
        keys, values = seen.flatten(0, 1).chunk(2, 1)
        read = nn.functional.scaled_dot_product_attention(queries.flatten(0, 1), keys, values, is_causal=cache is None)
        return self.merge(join_heads(read)).view_as(x), seen


class _Layer(nn.Module):
    def __init__(self, config: ModelConfig, value_size: int, make_attention: MakeAttention, heads: int, expansion: int):
        super().__init__()
        size = config.decoder_size or config.width
        self.self_attention = _SelfAttention(size, heads)
        self.attention = make_attention(size, heads=heads)
        if self.attention is not None:
            self.query_norm = nn.LayerNorm(size)
        self.prior = prior_for(self.attention, config.position_prior)
        self.merge = nn.Linear(value_size or config.summary_size or 0, size)
        self.feed_forward = feed_forward(size, expansion)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, x: Tensor, steps: Tensor, source: DecoderSource, cache: Cache
    ) -> tuple[Tensor, Tensor | None, Cache]:
        """x: [batch, beam, time, size] -> the same, attention's weights, and the cache with these tokens in it."""
        own, cache = self.self_attention(x, cache)
        x = x + self.dropout(own)
        if self.attention is None:  # attention over one vector could only return that vector
            context, weights = source.summary[:, None], None
        else:
            context, weights = attend(self.attention, self.prior, self.query_norm(x).flatten(1, 2), steps, source)
            context = context.unflatten(1, x.shape[1:3])
        x = x + self.dropout(self.merge(context))
        return x + self.dropout(self.feed_forward(x)), weights, cache


class TransformerDecoder(Decoder):
    replayable = True

    def __init__(
        self,
        config: ModelConfig,
        value_size: int,
        make_attention: MakeAttention,
        layers: PositiveInt = 2,
        heads: PositiveInt = 4,
        expansion: PositiveInt = 2,
    ):
        super().__init__()
        size, summary_size = config.decoder_size or config.width, config.summary_size or 0
        if size % heads:
            raise ValueError(f"its size, {size}, must be a multiple of its {heads} heads")
        if config.input_feeding or config.maxout:
            raise ValueError("input_feeding and maxout are for the recurrent decoders; turn them off for this model")
        self.project = nn.Linear(config.embedding, size)
        self.summary_norm = nn.LayerNorm(summary_size) if summary_size else nn.Identity()
        self.bridge = nn.Linear(summary_size, size) if summary_size else None
        if value_size:
            self.states_norm = nn.LayerNorm(value_size)
        self.layers = nn.ModuleList(_Layer(config, value_size, make_attention, heads, expansion) for _ in range(layers))
        self.readout = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, config.embedding), nn.LayerNorm(config.embedding)
        )
        self.dropout = nn.Dropout(config.dropout)

    def prepare(self, source: Source) -> list[DecoderSource]:
        """One for each layer, since each has an attention of its own."""
        summary, memory = self.summary_norm(source.summary)[:, None], source.memory
        if memory is None:
            return [DecoderSource(summary)] * len(self.layers)
        memory = memory._replace(values=self.states_norm(memory.values))
        attentions: list[Any] = [layer.attention for layer in self.layers]
        return [DecoderSource(summary, attention.prepare(memory), memory.positions) for attention in attentions]

    def initial_state(self, source: list[DecoderSource]) -> list[Cache]:
        return [None] * len(self.layers)

    def forward(self, tokens: Tensor, source: list[DecoderSource]) -> DecoderOutput:
        """tokens: [batch, target, embedding]."""
        steps = torch.arange(tokens.shape[1], device=tokens.device)
        return self.run_layers(tokens[:, None], steps, source, self.initial_state(source))[0]

    def step(
        self, tokens: Tensor, steps: Tensor, source: list[DecoderSource], state: list[Cache]
    ) -> tuple[DecoderOutput, list[Cache]]:
        """tokens: [batch, beam, embedding]."""
        return self.run_layers(tokens[:, :, None], steps, source, state)

    def run_layers(
        self, tokens: Tensor, steps: Tensor, source: list[DecoderSource], state: list[Cache]
    ) -> tuple[DecoderOutput, list[Cache]]:
        """tokens: [batch, beam, time, embedding], where the beam is 1 in training, and time is 1 in search."""
        x = self.project(tokens) + sinusoids(steps, self.project.out_features).to(tokens.dtype)
        if self.bridge:
            x = x + self.bridge(source[0].summary)[:, None]
        caches = []
        for layer, own_source, cache in zip(self.layers, source, state, strict=True):
            x, weights, cache = layer(x, steps, own_source, cache)
            caches.append(cache)
        features = self.dropout(self.readout(x.flatten(1, 2)))
        return DecoderOutput(features, weights), caches  # the map shows the last layer's weights
