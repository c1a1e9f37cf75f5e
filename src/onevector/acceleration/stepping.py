"""An LSTM decoder's step with the summary projected once for a sentence: for search, and for input feeding."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.acceleration.teacher_forcing import distinct_embeddings, split_input_weight, summary_gates
from onevector.data.tokenizer import PAD
from onevector.models.decoders.recurrent import Decoder, DecoderOutput, DecoderState
from onevector.models.memory import MemoryOutput
from onevector.models.ops.lstm import lstm_cell
from onevector.models.seq2seq import Seq2Seq


class ProjectedSource(NamedTuple):
    """A `Source`, and the summary's share of the gates."""

    summary: Tensor
    memory: MemoryOutput | None
    keys: Tensor | None
    gates: Tensor  # [batch, 1, gates]


class Stepping:
    """Stands in for the decoder's `prepare` and `step`. `layer` turns a weight into a function that applies it."""

    def __init__(self, decoder: Decoder, layer: Any):
        self.decoder = decoder
        token, _, fed = split_input_weight(decoder)
        self.token_gates = layer(token.contiguous())
        recurrent = list(decoder.rnn.parameters())[1]
        self.recurrent_gates = layer(torch.cat([recurrent, fed], 1) if decoder.input_feeding else recurrent)

    def prepare(self, summary: Tensor, memory: MemoryOutput | None) -> ProjectedSource:
        source = Decoder.prepare(self.decoder, summary, memory)
        return ProjectedSource(*source, summary_gates(self.decoder, source)[:, None])

    def step(
        self, tokens: Tensor, step: Tensor, source: Any, state: DecoderState
    ) -> tuple[DecoderOutput, DecoderState]:
        return self.step_from_gates(self.token_gates(tokens), step, source, state)

    def step_from_gates(
        self, gates: Tensor, step: Tensor, source: Any, state: DecoderState
    ) -> tuple[DecoderOutput, DecoderState]:
        hidden, cell = state.recurrent
        fed_back = torch.cat([hidden, state.features], -1) if self.decoder.input_feeding else hidden
        hidden, cell = lstm_cell((gates + source.gates).add_(self.recurrent_gates(fed_back)), cell)
        output = self.decoder.read_out(hidden, step, source)
        return output, DecoderState((hidden, cell), output.features)


def has_lstm(decoder: Decoder) -> bool:
    return isinstance(decoder.rnn, nn.LSTM)


def decode_with_input_feeding(
    model: Seq2Seq, stepping: Stepping, source_ids: Tensor, decoder_input: Tensor
) -> DecoderOutput:
    """`Seq2Seq.decode`, with the tokens projected before the loop."""
    embedded, rows = distinct_embeddings(model, decoder_input, None)
    source = model.remember(model.encode(source_ids), source_ids != PAD)
    state, outputs = model.decoder.initial_state(source), []
    gates, steps = (
        torch.embedding(stepping.token_gates(embedded), rows),
        torch.arange(rows.shape[1], device=rows.device),
    )
    for own, step in zip(gates.split(1, 1), steps.split(1), strict=True):
        output, state = stepping.step_from_gates(own, step, source, state)
        outputs.append(output)
    return DecoderOutput(*(torch.cat(parts, 1) for parts in zip(*outputs, strict=True)))
