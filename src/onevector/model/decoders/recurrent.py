"""The classic decoder: a recurrence that writes the translation from the summary and, with attention, the memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.model import ops
from onevector.model.attention import prior_for
from onevector.model.decoders.base import Decoder, DecoderOutput, DecoderSource, MakeAttention, Source, attend
from onevector.model.layers import recurrent_layer


class RecurrentSource(NamedTuple):
    prepared: DecoderSource
    rnn: ops.Recurrence  # the layer, ready for this pass
    constant: Tensor  # [batch, 1, size]  the summary, as the recurrence takes it at each step


class RecurrentState(NamedTuple):
    recurrent: ops.State  # the hidden state, and an LSTM's cell: each [batch, beam, size]
    fed: Tensor | None  # [batch, beam, output_size]  the last step's features, with input feeding


class _Recurrent(Decoder):
    cell: str
    output_size: int

    def __init__(self, config: ModelConfig, value_size: int, make_attention: MakeAttention):
        super().__init__()
        summary_size, size = config.summary_size or 0, config.decoder_size or config.width
        self.size, self.output_size = size, config.maxout or config.embedding
        self.maxout, self.input_feeding = bool(config.maxout), config.input_feeding
        self.summary_inputs = slice(config.embedding, config.embedding + summary_size)  # among the recurrence's
        input_size = self.summary_inputs.stop + (self.output_size if self.input_feeding else 0)
        # Checkpoints store optimiser state by position, so the order in which layers join the module is fixed.
        self.rnn = recurrent_layer(self.cell, input_size, size, config.decoder_init)
        self.summary_norm = nn.LayerNorm(summary_size) if summary_size else nn.Identity()
        self.hidden_norm = nn.LayerNorm(size)
        self.bridge = nn.Linear(summary_size, size) if summary_size else None
        self.readout = nn.Linear(size + (value_size or summary_size), self.output_size * (2 if self.maxout else 1))
        self.output_norm = nn.LayerNorm(self.output_size)
        self.dropout = nn.Dropout(config.dropout)
        self.attention = make_attention(size)
        if self.attention is not None:
            self.states_norm = nn.LayerNorm(value_size)
        self.prior = prior_for(self.attention, config.position_prior)

    def prepare(self, source: Source) -> RecurrentSource:
        prepared = DecoderSource(self.summary_norm(source.summary)[:, None])
        if self.attention is not None and source.memory is not None:
            memory = source.memory._replace(values=self.states_norm(source.memory.values))
            prepared = DecoderSource(prepared.summary, self.attention.prepare(memory), memory.positions)
        rnn = ops.recurrence(self.rnn, self.fast_path, self.summary_inputs)
        return RecurrentSource(prepared, rnn, rnn.prepare(prepared.summary))

    def initial_state(self, source: RecurrentSource) -> RecurrentState:
        summary = source.prepared.summary
        zeros = summary.new_zeros(len(summary), 1, self.size)
        hidden = self.bridge(summary).tanh() if self.bridge else zeros
        fed = zeros.new_zeros(len(zeros), 1, self.output_size) if self.input_feeding else None
        return RecurrentState((hidden, zeros) if self.cell == "lstm" else (hidden,), fed)

    def forward(self, tokens: Tensor, source: RecurrentSource) -> DecoderOutput:
        """tokens: [batch, target, embedding]."""
        if self.input_feeding:  # each token needs the output before it
            return super().forward(tokens, source)
        hidden = source.rnn.over_time(tokens, source.prepared.summary, self.initial_state(source).recurrent)
        return self.read_out(hidden, torch.arange(tokens.shape[1], device=tokens.device), source.prepared)

    def step(
        self, tokens: Tensor, steps: Tensor, source: RecurrentSource, state: RecurrentState
    ) -> tuple[DecoderOutput, RecurrentState]:
        """tokens: [batch, beam, embedding]."""
        recurrent = source.rnn.one_step(tokens, source.constant, state.fed, state.recurrent)
        output = self.read_out(recurrent[0], steps, source.prepared)
        return output, RecurrentState(recurrent, output.features if self.input_feeding else None)

    def read_out(self, hidden: Tensor, steps: Tensor, source: DecoderSource) -> DecoderOutput:
        """hidden: [batch, queries, size], one for each target token in `forward`, or for each hypothesis in `step`."""
        queries = self.hidden_norm(hidden)
        if self.attention is None:  # the same context for every token
            context, weights = source.summary.expand(-1, queries.shape[1], -1), None
        else:  # a fresh one for each
            context, weights = attend(self.attention, self.prior, queries, steps, source)
        features = self.readout(torch.cat([queries, context], -1))
        features = features.unflatten(-1, (-1, 2)).amax(-1) if self.maxout else nn.functional.gelu(features)
        return DecoderOutput(self.dropout(self.output_norm(features)), weights)


class LSTMDecoder(_Recurrent):
    replayable = True
    cell = "lstm"


class GRUDecoder(_Recurrent):
    replayable = True
    cell = "gru"
