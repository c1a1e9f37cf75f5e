"""The classic decoder: a recurrence that writes the translation from the summary and, with attention, the memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.model import ops
from onevector.model.attention import attend, prior_for
from onevector.model.decoders.base import Decoder, DecoderOutput, MakeAttention, Prepared, Source
from onevector.model.layers import recurrent_layer
from onevector.model.ops.recurrence import State


class RecurrentState(NamedTuple):
    recurrent: State  # the hidden state, and an LSTM's cell: each [batch, beam, size]
    fed: Tensor | None  # [batch, beam, output_size]  the last step's features, with input feeding


class _Recurrent(Decoder):
    cell: str

    def __init__(self, config: ModelConfig, value_size: int, make_attention: MakeAttention):
        super().__init__()
        summary_size, size = config.summary_size or 0, config.decoder_size or config.width
        self.size, self.output_size = size, config.maxout or config.embedding
        self.maxout, self.input_feeding = bool(config.maxout), config.input_feeding
        input_size = config.embedding + summary_size + (self.output_size if self.input_feeding else 0)
        # Checkpoints store optimiser state by position, so the order in which layers join the module is fixed.
        self.rnn = recurrent_layer(self.cell, input_size, size, config.decoder_init)
        self.summary_norm = nn.LayerNorm(summary_size) if summary_size else nn.Identity()
        self.hidden_norm = nn.LayerNorm(size)
        self.bridge = nn.Linear(summary_size, size) if summary_size else None
        self.readout = ops.Linear(size + (value_size or summary_size), self.output_size * (2 if self.maxout else 1))
        self.output_norm = nn.LayerNorm(self.output_size)
        self.dropout = nn.Dropout(config.dropout)
        self.attention = make_attention(size)
        if self.attention is not None:
            self.states_norm = nn.LayerNorm(value_size)
        self.prior = prior_for(self.attention, config.position_prior)

    def prepare(self, source: Source) -> Prepared:
        summary, memory = self.summary_norm(source.summary)[:, None], source.memory
        if self.attention is None or memory is None:
            return Prepared(summary)
        memory = memory._replace(values=self.states_norm(memory.values))
        return Prepared(summary, self.attention.prepare(memory), memory.positions)

    def initial_state(self, source: Prepared) -> RecurrentState:
        zeros = source.summary.new_zeros(len(source.summary), 1, self.size)
        hidden = self.bridge(source.summary).tanh() if self.bridge else zeros
        fed = zeros.new_zeros(len(zeros), 1, self.output_size) if self.input_feeding else None
        return RecurrentState((hidden, zeros) if self.cell == "lstm" else (hidden,), fed)

    def step(
        self, tokens: Tensor, steps: Tensor, source: Prepared, state: RecurrentState
    ) -> tuple[DecoderOutput, RecurrentState]:
        """tokens: [batch, target, embedding] for whole sentences, or [batch, beam, embedding] in search."""
        if self.input_feeding and len(steps) > 1:  # each token needs the output before it
            outputs = []
            for token, position in zip(tokens.split(1, 1), steps.split(1), strict=True):
                output, state = self.advance(token, position, source, state)
                outputs.append(output)
            features, weights = zip(*outputs, strict=True)
            return DecoderOutput(torch.cat(features, 1), None if weights[0] is None else torch.cat(weights, 1)), state
        return self.advance(tokens, steps, source, state)

    def advance(
        self, tokens: Tensor, steps: Tensor, source: Prepared, state: RecurrentState
    ) -> tuple[DecoderOutput, RecurrentState]:
        hidden, recurrent = ops.recurrence(self.rnn, tokens, state.recurrent, source.summary, state.fed)
        output = self.read_out(hidden, steps, source)
        return output, RecurrentState(recurrent, output.features if self.input_feeding else None)

    def read_out(self, hidden: Tensor, steps: Tensor, source: Prepared) -> DecoderOutput:
        """From the recurrence's states, [batch, queries, size], at these target positions."""
        queries = self.hidden_norm(hidden)
        if self.attention is None:  # the same context for every token
            context, weights = source.summary.expand(-1, queries.shape[1], -1), None
        else:  # a fresh one for each
            context, weights = attend(self.attention, queries, source.memory, steps, self.prior, source.positions)
        features = self.readout(torch.cat([queries, context], -1))
        features = features.unflatten(-1, (-1, 2)).amax(-1) if self.maxout else nn.functional.gelu(features)
        return DecoderOutput(self.dropout(self.output_norm(features)), weights)


class LSTMDecoder(_Recurrent):
    cell = "lstm"


class GRUDecoder(_Recurrent):
    cell = "gru"
