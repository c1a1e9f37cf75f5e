"""The one decoder. Its context is the summary or attention over the states; nothing else differs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from onevector.acceleration.products import PLAIN, DeferredProducts, Products, matmul
from onevector.config.schema import ModelConfig
from onevector.models.attention import AdditiveAttention, Attention, DotAttention, PositionPrior
from onevector.models.encoders.base import Encoded
from onevector.models.recurrence import recurrent_layer, run_layer


class Memory(NamedTuple):
    """What the decoder may read of each source. Without attention, the last three have no source positions."""

    summary: Tensor  # [batch, 1, width]
    gates: Tensor  # [batch, 1, gates]       the summary's part of the recurrence's input, with the bias
    keys: Tensor  # [batch, source, size]
    states: Tensor  # [batch, source, width]
    padding: Tensor  # [batch, 1, source]    0 on real tokens, -inf on padding


class State(NamedTuple):
    """The decoder's progress on each of a sentence's hypotheses."""

    hidden: Tensor  # [batch, beam, size]
    cell: Tensor  # [batch, beam, size]       an LSTM's; a GRU leaves it alone
    output: Tensor  # [batch, beam, output_size]


class StepWeights(NamedTuple):
    """The recurrence's parameters for a step at a time, sliced once for the whole sentence."""

    token: Tensor  # [gates, embedding]
    output: Tensor  # [gates, output_size], or no columns without input feeding
    recurrent: Tensor  # [gates, size]
    bias: Tensor  # [gates]


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig):
        super().__init__()
        width, size = config.width, config.decoder_size or config.width
        self.output_size = config.maxout or config.embedding
        self.maxout, self.input_feeding = bool(config.maxout), config.input_feeding
        # At every step the recurrence reads the last token, the summary, and perhaps its own last output.
        self.input_sizes = [config.embedding, width, self.output_size * config.input_feeding]
        self.rnn = recurrent_layer(config.decoder, sum(self.input_sizes), size, config.decoder_init)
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
        self.states_norm = nn.LayerNorm(width) if self.attention else nn.Identity()
        self.prior = PositionPrior() if self.attention and config.position_prior else None

    def start(self, encoded: Encoded, mask: Tensor) -> tuple[Memory, State]:
        summary = self.summary_norm(encoded.summary)[:, None]
        input_weight, _, input_bias, _ = self.rnn.parameters()
        gates = nn.functional.linear(summary, input_weight.split(self.input_sizes, 1)[1], input_bias)
        if self.attention:
            states = self.states_norm(encoded.states)
            memory = Memory(summary, gates, self.attention.keys(states), states, mask[:, None].float().log())
        else:
            memory = Memory(summary, gates, summary[:, :0], summary[:, :0], summary[:, :, :0])
        hidden = self.bridge(summary).tanh().float()
        return memory, State(hidden, torch.zeros_like(hidden), hidden.new_zeros(len(mask), 1, self.output_size))

    def forward(self, tokens: Tensor, memory: Memory, state: State) -> tuple[Tensor, Tensor]:
        """Teacher forcing on embedded tokens, [batch, target, embedding].

        Returns the outputs, [batch, target, output_size], and the queries, [batch, target, size].
        """
        bias = self.score_bias(memory, torch.arange(tokens.shape[1], device=tokens.device))
        if not self.input_feeding:
            queries = self.hidden_norm(self._recur_at_once(tokens, memory, state))
            return self._read(queries, memory, bias), queries
        weights, states = self.step_weights(), []
        product = PLAIN if tokens.is_cuda or torch.is_autocast_enabled("cpu") else DeferredProducts()
        steps = zip((matmul(tokens, weights.token.T) + memory.gates).split(1, 1), bias.split(1, 1), strict=True)
        for gates, step_bias in steps:
            state = self.step(gates, state, memory, step_bias, weights, product)
            states.append(state)
        outputs = torch.cat([state.output for state in states], 1)
        return outputs, self.hidden_norm(torch.cat([state.hidden for state in states], 1))

    def _recur_at_once(self, tokens: Tensor, memory: Memory, state: State) -> Tensor:
        batch, target, _ = tokens.shape
        start = state.hidden.transpose(0, 1)  # [1, batch, size]
        zeros = torch.zeros_like(start)
        is_lstm = isinstance(self.rnn, nn.LSTM)
        if tokens.is_cuda or torch.is_autocast_enabled("cpu") or not is_lstm or batch >= self.input_sizes[1]:
            inputs = torch.cat([tokens, memory.summary.expand(-1, target, -1)], -1)
            return run_layer(self.rnn, inputs, (start, zeros) if is_lstm else start)
        # The same sum for less work. The fused kernel takes no bias for each sentence, but a one-hot
        # input can select it, so the summary is projected once a sentence and not once a step.
        input_weight, recurrent_weight, _, bias = self.rnn.parameters()
        inputs = torch.cat([tokens, torch.eye(batch, device=tokens.device)[:, None].expand(-1, target, -1)], -1)
        weight = torch.cat([input_weight[:, : tokens.shape[-1]], memory.gates[:, 0].T], 1)
        parameters = [weight, recurrent_weight, torch.zeros_like(bias), bias]
        return torch.lstm(inputs, (start, zeros), parameters, True, 1, 0.0, self.training, False, True)[0]

    def step_weights(self) -> StepWeights:
        input_weight, recurrent_weight, _, bias = self.rnn.parameters()
        token, _, output = input_weight.split(self.input_sizes, 1)
        return StepWeights(token.contiguous(), output.contiguous(), recurrent_weight, bias)

    def step(
        self, gates: Tensor, state: State, memory: Memory, bias: Tensor, weights: StepWeights, product: Products = PLAIN
    ) -> State:
        """One token for every hypothesis. gates: [batch, beam, gates], from the token and the summary."""
        if self.input_feeding:
            gates = gates + product(state.output, weights.output, transposed=True)
        recurrent, cell = product(state.hidden, weights.recurrent, transposed=True) + weights.bias, state.cell
        if isinstance(self.rnn, nn.LSTM):
            admit, keep, candidate, show = (gates + recurrent).chunk(4, -1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = show.sigmoid() * cell.tanh()
        else:
            reset, keep, candidate = gates.chunk(3, -1)
            past_reset, past_keep, past = recurrent.chunk(3, -1)
            candidate = (candidate + (reset + past_reset).sigmoid() * past).tanh()
            hidden = candidate + (keep + past_keep).sigmoid() * (state.hidden - candidate)
        return State(hidden, cell, self._read(self.hidden_norm(hidden), memory, bias, product))

    def score_bias(self, memory: Memory, steps: Tensor) -> Tensor:
        """What is added to attention's scores at these target positions: [batch, steps, source]."""
        if self.prior:
            return memory.padding + self.prior(steps, memory.padding.shape[-1])
        return memory.padding.expand(-1, len(steps), -1)

    def _read(self, queries: Tensor, memory: Memory, bias: Tensor, product: Products = PLAIN) -> Tensor:
        if self.attention:
            context = self.attention(queries, memory.keys, memory.states, bias, product)
        else:
            context = memory.summary.expand(-1, queries.shape[1], -1)
        output = product(torch.cat([queries, context], -1), self.readout.weight, transposed=True) + self.readout.bias
        output = output.unflatten(-1, (-1, 2)).amax(-1) if self.maxout else nn.functional.gelu(output)
        return self.dropout(self.output_norm(output))
