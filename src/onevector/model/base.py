"""What every kind of model has. Training, CUDA graphs, search and the studies know only this class."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.data.batches import Batch, SourceSentences
from onevector.data.tokenizer import PAD
from onevector.model import ops
from onevector.model.decoders.base import DecoderOutput
from onevector.model.encoders.base import Encoder
from onevector.model.memory import Memory
from onevector.model.part import Part
from onevector.model.state import count_numbers, select_rows

# Builds the part that the config names for a place, such as "encoder", from its sizes. Keywords fill in options that
# are left at None.
Make = Callable[..., Any]


class StateSize(NamedTuple):
    """Of what a model keeps of one source."""

    slots: int  # that cross-attention may read
    numbers: int


def embedding_table(rows: int, size: int) -> nn.Embedding:
    table = nn.Embedding(rows, size)
    nn.init.normal_(table.weight, std=0.5 / math.sqrt(size))
    return table


class TranslationModel(nn.Module):
    """A kind of model writes `read`, `decode` and `step`. The embeddings, the output layer and the loss are here."""

    def __init__(self, config: ModelConfig, target_size: int, source_size: int | None):
        """Without a `source_size`, the vocabulary is joint and the languages share one table."""
        super().__init__()
        self.config = config
        self.target_table = embedding_table(target_size, config.embedding)
        self.source_table = embedding_table(source_size, config.embedding) if source_size else None
        self.output_table: nn.Embedding | None = None  # without one, the output layer is the target table again
        self.output_bias = nn.Parameter(torch.zeros(target_size))
        self.dropout = nn.Dropout(config.dropout)
        # Some studies and pictures look inside these, and pass over a model that has none.
        self.encoder: Encoder | None = None
        self.memory: Memory | None = None
        self.linear: Callable[..., Tensor] = nn.functional.linear  # approximate search puts its own here
        self.fast_path: ops.FastPath = None

    def read(self, source_ids: Tensor, text: SourceSentences | None = None) -> Any:
        """[batch, source] -> all that the model keeps of the source, as a nest of tensors with the batch first."""
        raise NotImplementedError

    def decode(self, source_ids: Tensor, decoder_input: Tensor, text: SourceSentences | None = None) -> DecoderOutput:
        """Teacher forcing: `decoder_input`, [batch, target], is START and then the reference."""
        raise NotImplementedError

    def start(self, kept: Any) -> Any:
        """What `read` kept -> the state of a search, with one hypothesis for each sentence."""
        return kept

    def step(self, ids: Tensor, state: Any) -> tuple[Tensor, Any]:
        """Each hypothesis's last id, [batch, beam] -> logits, [batch, beam, vocabulary], and the next state."""
        raise NotImplementedError

    def select(self, state: Any, sentences: Tensor, parents: Tensor, beam: int) -> Any:
        """Go on with these sentences, [kept], each from these of its `beam` hypotheses, [kept, new beam].

        By default a state has a row for each hypothesis, and those of one sentence stand together.
        """
        return select_rows(state, (sentences[:, None] * beam + parents).flatten())

    def state_sizes(self, source_ids: Tensor, text: SourceSentences | None = None) -> list[StateSize]:
        """Counted in what `read` keeps of each sentence alone, since a batch's state may hold padding."""
        sentences = [ids[ids != PAD][None] for ids in source_ids]
        return [StateSize(0, count_numbers(self.read(sentence))) for sentence in sentences]

    def forward(self, source_ids: Tensor, decoder_input: Tensor, text: SourceSentences | None = None) -> Tensor:
        """Ids, [batch, source] and [batch, target] -> the next token's logits, [batch, target, vocabulary]."""
        return self.logits(self.decode(source_ids, decoder_input, text).features)

    def embed(self, ids: Tensor, table: nn.Embedding | None = None) -> Tensor:
        """[...] -> [..., embedding], from the target table unless another is given."""
        table = table or self.target_table
        return self.dropout(table(ids) * math.sqrt(table.embedding_dim))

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

    @property
    def device(self) -> torch.device:
        return self.output_bias.device

    @property
    def reads_text(self) -> bool:
        """Whether it needs the sentences themselves beside their ids, as with a pretrained encoder."""
        return self.encoder is not None and self.encoder.asks_for("text")

    @property
    def reader(self) -> Encoder:
        """What runs over the source's embeddings, for the study of its cost."""
        raise NotImplementedError

    @property
    def writer(self) -> nn.Module:
        """The module that runs at every step of a search."""
        return self

    def parts(self) -> list[Part]:
        """Those that the config names, and not any that a user's part is built from."""
        return []

    def auxiliary_loss(self) -> Tensor | None:
        """What the parts add to the loss for the last batch, if anything."""
        losses = [loss.float() for part in self.parts() if (loss := part.auxiliary_loss()) is not None]
        return torch.stack(losses).sum() if losses else None

    def set_fast_path(self, fast_path: ops.FastPath) -> None:
        """Choose the versions of `ops` that run, as `train` and `eval` choose a mode. All give the same results."""
        self.fast_path = fast_path
        for part in self.parts():
            part.fast_path = fast_path
