"""The decoder: a recurrence that writes the translation from the summary and, with attention, the memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.models.attention import AdditiveAttention, Attention, DotAttention, PositionPrior
from onevector.models.memory import MemoryOutput
from onevector.models.recurrence import recurrent_layer, run_recurrence


class Source(NamedTuple):
    """What the decoder may read of each sentence. A single-vector model has only the summary."""

    summary: Tensor  # [batch, 1, width]
    memory: MemoryOutput | None = None
    keys: Tensor | None = None  # [batch, slots, ...]


class DecoderState(NamedTuple):
    """How far each of a sentence's hypotheses has come."""

    recurrent: tuple[Tensor, ...]  # the hidden state, and an LSTM's cell: each [batch, beam, size]
    features: Tensor  # [batch, beam, output_size]  the last step's, for input feeding


class DecoderOutput(NamedTuple):
    features: Tensor  # [batch, target, output_size]  what the output layer turns into logits
    weights: Tensor  # [batch, target, slots]        attention's; without attention there are no slots


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig):
        super().__init__()
        width, size = config.width, config.decoder_size or config.width
        self.output_size = config.maxout or config.embedding
        self.maxout, self.input_feeding = bool(config.maxout), config.input_feeding
        input_size = config.embedding + width + self.output_size * config.input_feeding
        self.rnn = recurrent_layer(config.decoder, input_size, size, config.decoder_init)
        self.summary_norm, self.hidden_norm = nn.LayerNorm(width), nn.LayerNorm(size)
        self.bridge = nn.Linear(width, size)
        self.readout = nn.Linear(size + width, self.output_size * (2 if self.maxout else 1))
        self.output_norm = nn.LayerNorm(self.output_size)
        self.dropout = nn.Dropout(config.dropout)

        self.attention: Attention | None = None
        if config.attention == "dot":
            self.attention = DotAttention(size, width)
        elif config.attention == "additive":
            self.attention = AdditiveAttention(size, width, config.attention_size or size)
        if self.attention:
            self.states_norm = nn.LayerNorm(width)
        self.prior = PositionPrior() if self.attention and config.position_prior else None

    def prepare(self, summary: Tensor, memory: MemoryOutput | None) -> Source:
        """The work that is done once for a sentence. summary: [batch, width]."""
        summary = self.summary_norm(summary)[:, None]
        if self.attention is None or memory is None:
            return Source(summary)
        values = self.states_norm(memory.values)
        return Source(summary, memory._replace(values=values), self.attention.keys(values))

    def initial_state(self, source: Source) -> DecoderState:
        hidden = self.bridge(source.summary).tanh()
        recurrent = (hidden, torch.zeros_like(hidden)) if isinstance(self.rnn, nn.LSTM) else (hidden,)
        return DecoderState(recurrent, hidden.new_zeros(len(hidden), 1, self.output_size))

    def forward(self, tokens: Tensor, source: Source) -> DecoderOutput:
        """Teacher forcing on embedded tokens, [batch, target, embedding]."""
        state, steps = self.initial_state(source), torch.arange(tokens.shape[1], device=tokens.device)
        if self.input_feeding:  # each step needs the output of the one before
            outputs = []
            for token, step in zip(tokens.split(1, 1), steps.split(1), strict=True):
                output, state = self.step(token, step, source, state)
                outputs.append(output)
            return DecoderOutput(*(torch.cat(parts, 1) for parts in zip(*outputs, strict=True)))
        inputs = torch.cat([tokens, source.summary.expand(-1, len(steps), -1)], -1)
        hidden, _ = run_recurrence(self.rnn, inputs, [part[:, 0] for part in state.recurrent])
        return self.read_out(hidden, steps, source)

    def step(
        self, tokens: Tensor, step: Tensor, source: Source, state: DecoderState
    ) -> tuple[DecoderOutput, DecoderState]:
        """One more token for each hypothesis. tokens: [batch, beam, embedding]. step: [1], their position."""
        batch, beam, _ = tokens.shape
        inputs = [tokens, source.summary.expand(-1, beam, -1)] + [state.features] * self.input_feeding
        rows = torch.cat(inputs, -1).flatten(0, 1)[:, None]  # [batch * beam, 1, input_size]
        _, after = run_recurrence(self.rnn, rows, [part.flatten(0, 1) for part in state.recurrent])
        recurrent = tuple(part.view(batch, beam, -1) for part in after)
        output = self.read_out(recurrent[0], step, source)
        return output, DecoderState(recurrent, output.features)

    def read_out(self, hidden: Tensor, steps: Tensor, source: Source) -> DecoderOutput:
        """From the recurrence's states, [batch, queries, size], at these target positions."""
        queries, memory = self.hidden_norm(hidden), source.memory
        if self.attention is None or memory is None:
            context, weights = source.summary.expand(-1, queries.shape[1], -1), queries[..., :0]  # always the same
        else:
            prior = self.prior(steps, memory.positions) if self.prior and memory.positions is not None else 0
            context, weights = self.attention(queries, source.keys, memory, prior)  # fresh for each token
        features = self.readout(torch.cat([queries, context], -1))
        features = features.unflatten(-1, (-1, 2)).amax(-1) if self.maxout else nn.functional.gelu(features)
        return DecoderOutput(self.dropout(self.output_norm(features)), weights)
