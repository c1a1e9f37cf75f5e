"""A recurrent layer over whole sentences, or for one step of a search."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from onevector.model.ops.linear import linear, product
from onevector.model.ops.lstm import lstm_cell, lstm_sequence
from onevector.model.ops.rows import distinct_rows
from onevector.model.ops.switch import is_fast, is_recorded, is_watched, once

State = Sequence[Tensor]  # the hidden state and, for an LSTM, the cell: each [batch, beam, size]


def recurrence(
    layer: nn.Module, x: Tensor, state: State = (), constant: Tensor | None = None, fed: Tensor | None = None
) -> tuple[Tensor, State]:
    """Run an nn.LSTM or nn.GRU from `state`, or from zeros. Returns its outputs and its last state.

    x: [batch, time, size], or with several hypotheses [batch, beam, size] for one step of each.
    The layer's input is `x`, then `constant`, [batch, 1, size], and then `fed`, which is shaped like `x`.
    """
    constant = x[:, :1, :0] if constant is None else constant
    if is_recorded() and _is_ordinary(layer, nn.LSTM, nn.GRU):
        return _on_gpu(layer, x, state, constant, fed)
    if is_fast(x) and _is_ordinary(layer, nn.LSTM):
        if state and state[0].shape[1] == x.shape[1]:
            return _one_step(layer, x, state, constant, fed)
        if fed is None and torch.get_num_threads() <= 2:  # torch's kernel makes better use of many threads
            return _whole_sentences(layer, x, state, constant)
    return _plain(layer, x, state, constant, fed)


def _on_gpu(layer: Any, x: Tensor, state: State, constant: Tensor, fed: Tensor | None) -> tuple[Tensor, State]:
    """In float16 where the loss is scaled, and else in float32. A single step goes to torch's fused cell."""
    device = x.device.type
    is_half = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.float16
    dtype, is_lstm = torch.float16 if is_half else torch.float32, isinstance(layer, nn.LSTM)

    def in_one_block() -> list[Tensor]:  # as cuDNN wants them
        own = list(layer.parameters())
        parts = torch.cat([weight.flatten() for weight in own]).to(dtype).split([weight.numel() for weight in own])
        return [part.view_as(weight) for part, weight in zip(parts, own, strict=True)]

    with torch.autocast(device, enabled=False):
        weights = once((layer, "weights"), layer.weight_ih_l0, in_one_block)
        parts = [x, constant.expand(-1, x.shape[1], -1), *([] if fed is None else [fed])]
        inputs = torch.cat([part.to(dtype) for part in parts], -1)
        start = [part[:, 0].to(dtype) for part in state] or [inputs.new_zeros(len(x), layer.hidden_size)] * (
            1 + is_lstm
        )
        if is_lstm and x.shape[1] == 1:
            hidden, cell = torch.lstm_cell(inputs[:, 0], start, *weights)
            return hidden[:, None], (hidden[:, None], cell[:, None])
        start = [part[None].contiguous() for part in start]
        settings = True, 1, 0.0, True, False, True  # biases, layers, dropout, training, two directions, batch first
        run: Any = torch.lstm if is_lstm else torch.gru
        output, *end = run(inputs, start if is_lstm else start[0], weights, *settings)
    return output, tuple(part.transpose(0, 1) for part in end)


def _plain(layer: nn.Module, x: Tensor, state: State, constant: Tensor, fed: Tensor | None) -> tuple[Tensor, State]:
    batch, queries, _ = x.shape
    beam = state[0].shape[1] if state else 1
    inputs = torch.cat([x, constant.expand(-1, queries, -1), *([] if fed is None else [fed])], -1)
    start = tuple(part.flatten(0, 1)[None].contiguous() for part in state)
    # torch takes and returns a GRU's state bare, and an LSTM's as a tuple.
    output, end = layer(inputs.view(batch * beam, queries // beam, -1), start[0] if len(start) == 1 else start or None)
    end = end if isinstance(end, tuple) else (end,)
    return output.reshape(batch, queries, -1), tuple(part.view(batch, beam, -1) for part in end)


def _is_ordinary(layer: Any, *kinds: type) -> bool:
    """The fast versions read the layer's weights and never call it, so they take only what they compute."""
    if type(layer) not in kinds or is_watched(layer):
        return False
    return layer.batch_first and layer.bias and len(layer._parameters) == 4


def _split_weights(layer: nn.Module, x: Tensor, constant: Tensor) -> tuple[Tensor, ...]:
    """The weights for `x`, the constant, what is fed back and the hidden state, and then the sum of the biases."""
    input_weight, recurrent_weight, input_bias, recurrent_bias = layer.parameters()
    sizes = [x.shape[2], constant.shape[2], input_weight.shape[1] - x.shape[2] - constant.shape[2]]
    return *input_weight.split(sizes, 1), recurrent_weight, input_bias + recurrent_bias


def _one_step(layer: nn.Module, x: Tensor, state: State, constant: Tensor, fed: Tensor | None) -> tuple[Tensor, State]:
    """torch would project the constant again at every step, and for every hypothesis."""

    def weights() -> tuple[Tensor, ...]:
        for_x, for_constant, for_fed, recurrent, bias = _split_weights(layer, x, constant)
        return torch.cat([for_x, for_fed, recurrent], 1), for_constant, bias

    joined, for_constant, bias = once((layer, "weights"), next(layer.parameters()), weights)
    constant_gates = once((layer, "constant"), constant, lambda: product(constant, for_constant, bias))
    hidden, cell = state
    gates = linear(torch.cat([x, hidden] if fed is None else [x, fed, hidden], -1), joined)
    hidden, cell = lstm_cell(gates + constant_gates, cell)
    return hidden, (hidden, cell)


def _whole_sentences(layer: nn.Module, x: Tensor, state: State, constant: Tensor) -> tuple[Tensor, State]:
    for_x, for_constant, _, recurrent, bias = _split_weights(layer, x, constant)
    hidden, cell = state or x.new_zeros(2, len(x), 1, recurrent.shape[1])
    constant_gates = product(constant[:, 0], for_constant, bias)
    rows, places = distinct_rows(x)
    outputs, cell = lstm_sequence(product(rows, for_x), places, constant_gates, recurrent, hidden[:, 0], cell[:, 0])
    return outputs, (outputs[:, -1:], cell[:, None])
