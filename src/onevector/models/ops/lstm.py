"""An LSTM whose inputs are already projected to its gates.

torch's own projects every position. But a batch holds each frequent token many times, and the decoder reads the same
summary at every step, so most of that work is repeated.
"""

from typing import Any

import torch
from torch import Tensor

from onevector.models.ops.products import weight_gradient
from onevector.models.ops.second_order import differentiable_gradients


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """gates: [..., 4 * size], before their nonlinearities -> the new hidden state and cell."""
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, -1)
    cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), _tanh(cell_gate))
    return output_gate.sigmoid() * _tanh(cell), cell


def _tanh(x: Tensor) -> Tensor:
    """On a CPU, torch's tanh can take three times as long as its sigmoid."""
    return (2 * x).sigmoid_().mul(2).sub_(1) if x.is_cpu else x.tanh()


def projected_lstm(table: Tensor, rows: Tensor, constant: Tensor, weight: Tensor, hidden: Tensor) -> Tensor:
    """The hidden states, [batch, time, size], from `hidden`, [batch, size], and a cell of zeros.

    The input's share of the gates is `table[rows] + constant`: [inputs, gates], [batch, time] and [batch or 1, gates].
    `weight` is the recurrent one, [gates, size].
    """
    return _LSTM.apply(table, rows.T.contiguous(), constant, weight, hidden).transpose(0, 1)


def _plain(table: Tensor, rows: Tensor, constant: Tensor, weight: Tensor, hidden: Tensor) -> Tensor:
    cell, outputs = torch.zeros_like(hidden), []
    for gates in table[rows] + constant:
        hidden, cell = lstm_cell(gates + hidden @ weight.T, cell)
        outputs.append(hidden)
    return torch.stack(outputs)


class _LSTM(torch.autograd.Function):
    """`_plain`, in place, with each weight's gradient taken once after the loop. Time is the first axis."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, constant: Tensor, weight: Tensor, hidden: Tensor) -> Tensor:
        (time, batch), size = rows.shape, hidden.shape[1]
        gates = table.index_select(0, rows.flatten()).view(time, batch, -1)
        hiddens, cells, squashed = (hidden.new_empty(time + 1, batch, size) for _ in range(3))
        hiddens[0], cells[0] = hidden, 0
        transposed = weight.T.contiguous()  # faster for the few rows of one step
        h, c, tanh_c = hiddens.unbind(), cells.unbind(), squashed.unbind()
        inputs, forgets, candidates, outputs = (part.unbind() for part in gates.chunk(4, -1))
        for t, step in enumerate(gates.unbind()):
            step.add_(constant).addmm_(h[t], transposed)
            candidates[t].add_(candidates[t])  # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves all four gates
            step.sigmoid_()
            torch.mul(forgets[t], c[t], out=c[t + 1]).addcmul_(inputs[t], candidates[t], value=2).sub_(inputs[t])
            torch.add(c[t + 1], c[t + 1], out=tanh_c[t + 1]).sigmoid_().mul_(2).sub_(1)
            torch.mul(outputs[t], tanh_c[t + 1], out=h[t + 1])
        ctx.save_for_backward(table, rows, constant, weight, hidden, gates, hiddens, cells, squashed)
        return hiddens[1:].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        table, rows, constant, weight, hidden, gates, hiddens, cells, squashed = ctx.saved_tensors
        if torch.is_grad_enabled():
            return differentiable_gradients(_plain, (table, rows, constant, weight, hidden), grad)
        inputs, forgets, candidates, outputs = gates.chunk(4, -1)
        # Each gate's gradient is a local factor, found here for all steps, times that of the cell or the hidden state.
        grads = torch.addcmul(gates, gates, gates, value=-1)
        for part, factor in zip(
            grads.chunk(4, -1), (2 * candidates - 1, cells[:-1], 4 * inputs, squashed[1:]), strict=True
        ):
            part.mul_(factor)
        to_cell = torch.ops.aten.tanh_backward(outputs, squashed[1:]).unbind()
        by_gate = grads.unflatten(-1, (4, -1))
        of_cell, of_output, forget = by_gate[:, :, :3].unbind(), by_gate[:, :, 3].unbind(), forgets.unbind()
        hidden_grads = torch.cat([torch.zeros_like(grad[:1]), grad]).unbind()
        cell_grad = hidden.new_zeros(hidden.shape)
        for t, step in reversed(list(enumerate(grads.unbind()))):
            of_output[t].mul_(hidden_grads[t + 1])
            of_cell[t].mul_(cell_grad.addcmul_(hidden_grads[t + 1], to_cell[t])[:, None])
            cell_grad.mul_(forget[t])
            hidden_grads[t].addmm_(step, weight)
        flat = grads.flatten(0, 1)
        return (
            torch.zeros_like(table).index_add_(0, rows.flatten(), flat),
            None,
            grads.sum(0).sum_to_size(constant.shape),
            weight_gradient(flat, hiddens[:-1].flatten(0, 1)),
            hidden_grads[0],
        )
