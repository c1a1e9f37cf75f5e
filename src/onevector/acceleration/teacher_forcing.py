"""The built-in LSTMs over whole sentences, with each distinct token and each summary projected once."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.data.tokenizer import PAD
from onevector.models.decoders.recurrent import Decoder, DecoderOutput, Source
from onevector.models.encoders.base import Encoded, last_real, reverse_real
from onevector.models.encoders.recurrent import LSTM
from onevector.models.ops.lstm import projected_lstm
from onevector.models.ops.precision import recurrence_autocast
from onevector.models.ops.products import linear
from onevector.models.seq2seq import Seq2Seq


def distinct_embeddings(model: Seq2Seq, ids: Tensor, table: nn.Embedding | None) -> tuple[Tensor, Tensor]:
    """Embeddings, [distinct, embedding], and the row that each position has, shaped like `ids`."""
    # With dropout no two are alike, and on a GPU `unique` would make the host wait.
    if (model.dropout.training and model.dropout.p) or not ids.is_cpu:
        return model.embed(ids, table).flatten(0, 1), torch.arange(ids.numel(), device=ids.device).view_as(ids)
    distinct, rows = ids.unique(return_inverse=True)
    return model.embed(distinct, table), rows


def suits_encoder(model: Seq2Seq) -> bool:
    return type(model.encoder) is LSTM and len(model.encoder.layers) == len(model.encoder.backwards)


def encode(model: Seq2Seq, source_ids: Tensor) -> Encoded:
    """`Seq2Seq.encode` on a CPU, for the built-in LSTM with one layer."""
    encoder: Any = model.encoder
    (embedded, rows), mask = distinct_embeddings(model, source_ids, model.source_table), source_ids != PAD
    outputs, finals = [], []
    for backwards, layer in zip(encoder.backwards, encoder.layers, strict=True):
        output = projected_lstm(
            linear(embedded, layer.weight_ih_l0),
            reverse_real(rows[..., None], mask)[..., 0] if backwards else rows,
            (layer.bias_ih_l0 + layer.bias_hh_l0)[None],
            layer.weight_hh_l0,
            embedded.new_zeros(len(rows), layer.hidden_size),
        ).contiguous()
        finals.append(last_real(output, mask))
        outputs.append(reverse_real(output, mask) if backwards else output)
    return Encoded(torch.cat(outputs, -1), torch.cat(finals, -1))


def split_input_weight(decoder: Decoder) -> tuple[Tensor, ...]:
    """The recurrence's weights for the token, the summary and the last output, which may have no columns."""
    weight, fed = next(decoder.rnn.parameters()), decoder.output_size * decoder.input_feeding
    width = decoder.bridge.in_features
    return weight.split([weight.shape[1] - width - fed, width, fed], 1)


def summary_gates(decoder: Decoder, source: Source) -> Tensor:
    """The summary's share of an LSTM's gates, with both biases: [batch, gates]."""
    _, _, input_bias, recurrent_bias = decoder.rnn.parameters()
    return nn.functional.linear(source.summary[:, 0], split_input_weight(decoder)[1], input_bias + recurrent_bias)


def decode(model: Seq2Seq, source_ids: Tensor, decoder_input: Tensor) -> DecoderOutput:
    """`Seq2Seq.decode` on a CPU, for an LSTM without input feeding."""
    decoder, (embedded, rows) = model.decoder, distinct_embeddings(model, decoder_input, None)
    source = model.remember(model.encode(source_ids), source_ids != PAD)
    hidden = projected_lstm(
        linear(embedded, split_input_weight(decoder)[0]),
        rows,
        summary_gates(decoder, source),
        list(decoder.rnn.parameters())[1],
        decoder.initial_state(source).recurrent[0][:, 0],
    )
    return decoder.read_out(hidden, torch.arange(rows.shape[1]), source)


def decode_fused(model: Seq2Seq, source_ids: Tensor, decoder_input: Tensor) -> DecoderOutput:
    """The same in torch's kernel, for a GPU or several threads. It takes no bias for each sentence, but a one-hot input
    can select one, which is less work than the summary itself while the batch is smaller than the width.
    """
    decoder, (batch, target), device = model.decoder, decoder_input.shape, decoder_input.device
    if batch >= decoder.bridge.in_features:
        return Seq2Seq.decode(model, source_ids, decoder_input)
    tokens, dtype = model.embed(decoder_input), decoder.bridge.weight.dtype
    source = model.remember(model.encode(source_ids), source_ids != PAD)
    start = [part.to(dtype).transpose(0, 1).contiguous() for part in decoder.initial_state(source).recurrent]
    inputs = torch.cat([tokens.to(dtype), torch.eye(batch, device=device)[:, None].expand(-1, target, -1)], -1)
    input_weight = torch.cat([split_input_weight(decoder)[0], summary_gates(decoder, source).to(dtype).T], 1)
    # cuDNN wants all four in one buffer.
    parts = [input_weight, list(decoder.rnn.parameters())[1], *input_weight.new_zeros(2, len(input_weight))]
    buffer = torch.cat([part.flatten() for part in parts]).split([part.numel() for part in parts])
    weights = [flat.view_as(part) for flat, part in zip(buffer, parts, strict=True)]
    with recurrence_autocast(device.type):
        hidden = torch.lstm(inputs, start, weights, True, 1, 0.0, decoder.rnn.training, False, True)[0]
    return decoder.read_out(hidden, torch.arange(target, device=device), source)
