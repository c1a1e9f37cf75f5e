"""The whole model: embeddings, encoder, memory, decoder and the output layer."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.data.batches import Batch
from onevector.data.tokenizer import PAD
from onevector.models.decoders.recurrent import Decoder, DecoderOutput, DecoderState, Source
from onevector.models.encoders.base import Encoded, Encoder, run_encoder
from onevector.models.memory import Memory


def _embedding(rows: int, size: int) -> nn.Embedding:
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.5 / math.sqrt(size))
    return table


class Seq2Seq(nn.Module):
    def __init__(
        self,
        config: ModelConfig,
        make_encoder: Callable[[], Encoder],
        make_memory: Callable[[], Memory],
        target_size: int,
        source_size: int | None = None,
    ):
        """Without a `source_size`, the vocabulary is joint and the languages share one table."""
        super().__init__()
        # Checkpoints store optimiser state by position, so the order of these lines is fixed.
        self.target_table = _embedding(target_size, config.embedding)
        self.source_table = _embedding(source_size, config.embedding) if source_size else None
        self.encoder = make_encoder()
        self.memory = None if config.attention == "none" else make_memory()
        self.decoder = Decoder(config)
        # The output layer is the target table again, unless maxout gives it another size.
        self.output_table = _embedding(target_size, config.maxout) if config.maxout else None
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, source_ids: Tensor, decoder_input: Tensor) -> Tensor:
        """Ids, [batch, source] and [batch, target] -> the next token's logits, [batch, target, vocabulary]."""
        return self.logits(self.decode(source_ids, decoder_input).features)

    def embed(self, ids: Tensor, table: nn.Embedding | None = None) -> Tensor:
        """[...] -> [..., embedding], from the target table unless another is given."""
        table = table or self.target_table
        return self.dropout(table(ids) * math.sqrt(table.embedding_dim))

    def encode(self, source_ids: Tensor) -> Encoded:
        return run_encoder(self.encoder, self.embed(source_ids, self.source_table), source_ids != PAD, source_ids)

    def remember(self, encoded: Encoded, mask: Tensor) -> Source:
        """All that the decoder will know of the source."""
        if self.memory is None:
            return self.decoder.prepare(encoded.summary, None)  # the bottleneck: the states are thrown away
        return self.decoder.prepare(encoded.summary, self.memory(encoded.states, mask))

    def decode(self, source_ids: Tensor, decoder_input: Tensor) -> DecoderOutput:
        """Teacher forcing: `decoder_input` is START and then the reference."""
        tokens = self.embed(decoder_input)
        return self.decoder(tokens, self.remember(self.encode(source_ids), source_ids != PAD))

    def step(self, ids: Tensor, step: Tensor, source: Source, state: DecoderState) -> tuple[Tensor, DecoderState]:
        """For search: each hypothesis's last id, [batch, beam] -> logits, [batch, beam, vocabulary]."""
        output, state = self.decoder.step(self.embed(ids), step, source, state)
        return self.logits(output.features), state

    @property
    def output_weight(self) -> Tensor:
        return (self.output_table or self.target_table).weight

    def logits(self, features: Tensor) -> Tensor:
        """[..., output_size] -> [..., vocabulary]."""
        return nn.functional.linear(features, self.output_weight, self.output_bias)

    def loss(self, batch: Batch[Tensor]) -> Tensor:
        """Cross-entropy summed over the batch's real target tokens; padding gets no logits."""
        features = self.decode(batch.source, batch.decoder_input).features
        features = features.flatten(0, 1).index_select(0, batch.positions)  # [tokens, output_size]
        weight, bias = self.output_weight, self.output_bias[:]
        if batch.candidates is not None and batch.log_weights is not None:  # a sampled softmax
            weight = weight.index_select(0, batch.candidates)
            bias = bias.index_select(0, batch.candidates) + batch.log_weights
        return self.cross_entropy(features, weight, bias, batch.labels)

    def cross_entropy(self, features: Tensor, weight: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
        logits = nn.functional.linear(features, weight, bias)
        precise = torch.promote_types(logits.dtype, torch.float32)  # CUDA's autocast would leave them in bfloat16
        return nn.functional.cross_entropy(logits.to(precise), labels, reduction="sum")

    def auxiliary_loss(self) -> Tensor | None:
        """What the encoder and the memory add to the loss for the last batch, if anything."""
        parts = [part for part in (self.encoder, self.memory) if hasattr(part, "auxiliary_loss")]
        return torch.stack([part.auxiliary_loss().float() for part in parts]).sum() if parts else None  # type: ignore[union-attr, operator]
