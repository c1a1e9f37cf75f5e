"""The whole model: embeddings, an encoder, the decoder and the output layer."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from onevector.acceleration.loss import summed_cross_entropy
from onevector.acceleration.products import matmul
from onevector.config.schema import ModelConfig
from onevector.data.batches import Batch
from onevector.data.tokenizer import PAD, Tokenizer
from onevector.models.decoder import Decoder, Memory, State
from onevector.models.encoders.base import Encoded
from onevector.registry.lookup import build_encoder


def _table(rows: int, size: int) -> nn.Embedding:
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.5 / math.sqrt(size))
    return table


class Seq2Seq(nn.Module):
    def __init__(self, config: ModelConfig, target_size: int, source_size: int | None = None):
        """Without a `source_size`, the vocabulary is joint and the languages share one table."""
        super().__init__()
        self.target_table = _table(target_size, config.embedding)
        self.source_table = _table(source_size, config.embedding) if source_size else None
        self.encoder = build_encoder(config.encoder, config.embedding, config.width)
        self.decoder = Decoder(config)
        # The output layer is the target table again, unless maxout gives it another size.
        self.output_table = _table(target_size, config.maxout) if config.maxout else None
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.dropout = nn.Dropout(config.dropout)

    @classmethod
    def for_tokenizer(cls, config: ModelConfig, tokenizer: Tokenizer) -> "Seq2Seq":
        joint = tokenizer.source is tokenizer.target
        return cls(config, len(tokenizer.target), None if joint else len(tokenizer.source))

    @property
    def output_weight(self) -> Tensor:
        return (self.output_table or self.target_table).weight

    def embed(self, ids: Tensor, table: nn.Embedding | None = None) -> Tensor:
        """[...] -> [..., embedding], from the target table unless another is given."""
        table = table or self.target_table
        return self.dropout(table(ids) * math.sqrt(table.embedding_dim))

    def pad(self, rows: list[list[int]]) -> Tensor:
        """Lists of ids -> [batch, longest], on the model's device."""
        padded = nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, PAD)
        return padded.to(self.output_bias.device)

    def read(self, source: Tensor) -> Encoded:
        """source: [batch, source] ids, padded at the end."""
        return self.encoder(self.embed(source, self.source_table), source != PAD)

    def encode(self, source: Tensor) -> tuple[Memory, State]:
        return self.decoder.start(self.read(source), source != PAD)

    def forward(self, source: Tensor, previous: Tensor) -> Tensor:
        """Teacher forcing. previous: [batch, target] ids from START on -> [batch, target, output_size]."""
        return self.decoder(self.embed(previous), *self.encode(source))[0]

    def logits(self, outputs: Tensor) -> Tensor:
        """[..., output_size] -> [..., vocabulary]."""
        return matmul(outputs, self.output_weight.T, self.output_bias)

    def loss(self, batch: Batch[Tensor]) -> Tensor:
        """Cross-entropy summed over the batch's real target tokens; padding gets no logits."""
        outputs = self(batch.source, batch.previous).flatten(0, 1).index_select(0, batch.positions)
        weight, bias = self.output_weight, cast(Tensor, self.output_bias)
        if batch.candidates is not None and batch.log_weights is not None:
            weight = weight.index_select(0, batch.candidates)
            bias = bias.index_select(0, batch.candidates) + batch.log_weights
        return summed_cross_entropy(outputs, weight, bias, batch.labels)

    def attention_weights(self, source: Tensor, previous: Tensor) -> Tensor | None:
        """[batch, target, source] under teacher forcing, or None for a single-vector model."""
        if not self.decoder.attention:
            return None
        memory, state = self.encode(source)
        queries = self.decoder(self.embed(previous), memory, state)[1]
        bias = self.decoder.score_bias(memory, torch.arange(previous.shape[1], device=source.device))
        return self.decoder.attention.weights(queries, memory.keys, bias)
