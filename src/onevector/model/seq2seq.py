"""The whole model: embeddings, encoder, memory, decoder and the output layer."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.data.batches import Batch, Text
from onevector.data.tokenizer import PAD
from onevector.model import ops
from onevector.model.attention import Attention
from onevector.model.decoders.base import Decoder, DecoderOutput, Source, stepping
from onevector.model.encoders.base import Encoded, Encoder, mask_of_states, run_encoder
from onevector.model.layers import Standardise
from onevector.model.memory import Memory
from onevector.model.part import Part

# Builds the part of a kind that the config names, from its sizes. Keywords fill in options that are left at None.
Make = Callable[..., Any]


def _embedding(rows: int, size: int) -> nn.Embedding:
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.5 / math.sqrt(size))
    return table


class Seq2Seq(nn.Module):
    def __init__(self, config: ModelConfig, make: Make, target_size: int, source_size: int | None = None):
        """Without a `source_size`, the vocabulary is joint and the languages share one table."""
        super().__init__()
        # Checkpoints store optimiser state by position, so the order of these lines is fixed.
        self.target_table = _embedding(target_size, config.embedding)
        self.source_table = _embedding(source_size, config.embedding) if source_size else None
        self.encoder: Encoder = make("encoder", config.embedding, config.width)
        vector_size = self.encoder.vector_size or config.width
        self.config = config = config.with_sizes(vector_size)
        self.memory: Memory | None = make("memory", config.width) if config.has_attention else None
        self.value_size = 0 if self.memory is None else self.memory.value_size or config.width
        self.decoder: Decoder = make("decoder", config, self.value_size, partial(self.new_attention, make))
        # The output layer is the target table again, unless the decoder's features have another size.
        output_size = self.decoder.output_size or config.embedding
        is_tied = output_size == config.embedding and not config.maxout
        self.output_table = None if is_tied else _embedding(target_size, output_size)
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.dropout = nn.Dropout(config.dropout)
        is_resized = config.summary_size not in (0, vector_size)
        resize = nn.Linear(vector_size, config.summary_size or 0) if is_resized else nn.Identity()
        self.resize_summary = nn.Sequential(Standardise(vector_size), resize) if self.encoder.vector_size else resize
        self.linear: Callable[..., Tensor] = nn.functional.linear  # approximate search puts its own here
        self.fast_path: ops.FastPath = None

    def new_attention(self, make: Make, query_size: int, **options: Any) -> Attention | None:
        if self.memory is None:
            return None
        options |= {"attention_size": self.config.attention_size} | self.memory.attention_options
        return make("attention", query_size, self.value_size, **options)

    def forward(self, source_ids: Tensor, decoder_input: Tensor, text: Text | None = None) -> Tensor:
        """Ids, [batch, source] and [batch, target] -> the next token's logits, [batch, target, vocabulary]."""
        return self.logits(self.decode(source_ids, decoder_input, text).features)

    def embed(self, ids: Tensor, table: nn.Embedding | None = None) -> Tensor:
        """[...] -> [..., embedding], from the target table unless another is given."""
        table = table or self.target_table
        return self.dropout(table(ids) * math.sqrt(table.embedding_dim))

    def encode(self, source_ids: Tensor, text: Text | None = None) -> Encoded:
        """`text` is needed only by an encoder that reads it, as a pretrained one does."""
        if text and text.vectors is not None:
            return Encoded(text.vectors[:, None], text.vectors)
        x = self.embed(source_ids, self.source_table)
        return run_encoder(self.encoder, x, source_ids != PAD, source_ids, text and text.sentences)

    def remember(self, encoded: Encoded, mask: Tensor) -> Source:
        """All that the decoder will know of the source."""
        summary = self.resize_summary(encoded.summary) if self.config.summary_size else encoded.summary[:, :0]
        if self.memory is None:
            return Source(summary, None)  # the bottleneck: the states are thrown away
        return Source(summary, self.memory(encoded.states, mask))

    def read(self, source_ids: Tensor, text: Text | None = None) -> Source:
        mask = source_ids != PAD
        if text and self.memory is not None:
            mask = mask_of_states(self.encoder, mask, text.sentences)
        return self.remember(self.encode(source_ids, text), mask)

    def decode(self, source_ids: Tensor, decoder_input: Tensor, text: Text | None = None) -> DecoderOutput:
        """Teacher forcing: `decoder_input` is START and then the reference."""
        tokens = self.embed(decoder_input)
        return self.decoder(tokens, self.decoder.prepare(self.read(source_ids, text)))

    def step(self, ids: Tensor, steps: Tensor, source: Any, state: Any) -> tuple[Tensor, Any]:
        """For search: each hypothesis's last id, [batch, beam] -> logits, [batch, beam, vocabulary]."""
        output, state = stepping(self.decoder).step(self.embed(ids), steps, source, state)
        return self.logits(output.features), state

    def logits(self, features: Tensor, candidates: Tensor | None = None, log_weights: Tensor | None = None) -> Tensor:
        """[..., output_size] -> [..., vocabulary], or only for the candidates of a sampled softmax."""
        weight: Tensor = (self.output_table or self.target_table).weight
        bias: Tensor = self.output_bias
        if candidates is not None and log_weights is not None:
            weight, bias = weight.index_select(0, candidates), bias.index_select(0, candidates) + log_weights
        return self.linear(features, weight, bias)

    def loss(self, batch: Batch[Tensor], label_smoothing: float = 0.0) -> Tensor:
        """Cross-entropy summed over the batch's real target tokens; padding gets no logits."""
        features = self.decode(batch.source, batch.decoder_input, batch.text).features
        features = features.flatten(0, 1).index_select(0, batch.positions)  # [tokens, output_size]
        logits, stands_for = self.logits, torch.ones_like(self.output_bias)
        if batch.log_weights is not None:
            logits = partial(self.logits, candidates=batch.candidates, log_weights=batch.log_weights)
            stands_for = batch.log_weights.exp()
        smoothing = ops.Smoothing(label_smoothing, stands_for / len(self.output_bias))
        return ops.cross_entropy(logits, features, batch.labels, smoothing, self.parameters(), self.fast_path)

    def parts(self) -> list[Part]:
        attentions = [module for module in self.decoder.modules() if isinstance(module, Attention)]
        return [part for part in (self.encoder, self.memory, *attentions, self.decoder) if part is not None]

    def auxiliary_loss(self) -> Tensor | None:
        """What the parts add to the loss for the last batch, if anything."""
        losses = [loss.float() for part in self.parts() if (loss := part.auxiliary_loss()) is not None]
        return torch.stack(losses).sum() if losses else None

    def set_fast_path(self, fast_path: ops.FastPath) -> None:
        """Choose the versions of `ops` that run, as `train` and `eval` choose a mode. All give the same results."""
        self.fast_path = self.encoder.fast_path = self.decoder.fast_path = fast_path
