"""The LSTM's arithmetic, for a CPU."""

from typing import Any

import torch
from torch import Tensor

from onevector.model.ops.linear import weight_gradient


def lstm_cell(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """gates: [..., 4 * size], before their nonlinearities -> the new hidden state and cell."""
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, -1)
    cell = torch.addcmul(forget_gate.sigmoid() * cell, input_gate.sigmoid(), _tanh(cell_gate))
    return output_gate.sigmoid() * _tanh(cell), cell


def _tanh(x: Tensor) -> Tensor:
    """torch's tanh can take three times as long as its sigmoid."""
    return (2 * x).sigmoid_().mul(2).sub_(1)


def lstm_sequence(
    table: Tensor, places: Tensor, constant: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    """The hidden states, [batch, time, size], and the last cell. `weight` is the recurrent one, [gates, size].

    The input's share of the gates is `table[places] + constant`: [inputs, gates], [batch, time] and [batch, gates].
    """
    return _LSTM.apply(table, places.T.contiguous(), constant, weight, hidden, cell)


def _plain(
    table: Tensor, places: Tensor, constant: Tensor, weight: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = []
    for gates in table[places] + constant:
        hidden, cell = lstm_cell(gates + hidden @ weight.T, cell)
        outputs.append(hidden)
    return torch.stack(outputs, 1), cell


class _LSTM(torch.autograd.Function):
    """`_plain`, in place, with the weight's gradient taken once after the loop. Inside, time is the first axis."""

    @staticmethod
    def forward(ctx: Any, *given: Tensor) -> tuple[Tensor, Tensor]:
        table, places, constant, weight, hidden, cell = given
        (time, batch), size = places.shape, hidden.shape[1]
        gates = table.index_select(0, places.flatten()).view(time, batch, -1)
        hiddens, cells, squashed = (hidden.new_empty(time + 1, batch, size) for _ in range(3))
        hiddens[0], cells[0] = hidden, cell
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
        ctx.save_for_backward(*given, gates, hiddens, cells, squashed)
        return hiddens[1:].transpose(0, 1).clone(memory_format=torch.contiguous_format), cells[-1].clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor, cell_grad: Tensor) -> tuple[Tensor | None, ...]:
        *given, gates, hiddens, cells, squashed = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _differentiable_gradients(given, (grad, cell_grad))
        table, places, _, weight, _, _ = given
        inputs, forgets, candidates, outputs = gates.chunk(4, -1)
        # Each gate's gradient is a local factor, found here for all steps, times that of the cell or the hidden state.
        grads = torch.addcmul(gates, gates, gates, value=-1)
        factors = 2 * candidates - 1, cells[:-1], 4 * inputs, squashed[1:]
        for part, factor in zip(grads.chunk(4, -1), factors, strict=True):
            part.mul_(factor)
        to_cell = torch.ops.aten.tanh_backward(outputs, squashed[1:]).unbind()
        by_gate = grads.unflatten(-1, (4, -1))
        of_cell, of_output, forget = by_gate[:, :, :3].unbind(), by_gate[:, :, 3].unbind(), forgets.unbind()
        hidden_grads = torch.cat([torch.zeros_like(hiddens[:1]), grad.transpose(0, 1)]).unbind()
        cell_grad = cell_grad.clone()
        for t, step in reversed(list(enumerate(grads.unbind()))):
            of_output[t].mul_(hidden_grads[t + 1])
            of_cell[t].mul_(cell_grad.addcmul_(hidden_grads[t + 1], to_cell[t])[:, None])
            cell_grad.mul_(forget[t])
            hidden_grads[t].addmm_(step, weight)
        flat = grads.flatten(0, 1)
        return (
            torch.zeros_like(table).index_add_(0, places.flatten(), flat),
            None,
            grads.sum(0),
            weight_gradient(flat, hiddens[:-1].flatten(0, 1)),
            hidden_grads[0],
            cell_grad,
        )


def _differentiable_gradients(inputs: list[Tensor], grads: tuple[Tensor, Tensor]) -> tuple[Tensor | None, ...]:
    """Hand-written gradients have no derivatives of their own, so under `create_graph` plain torch takes over."""
    # Views, since one input may also be an ancestor of another, and only the direct path counts here.
    inputs = [x.view_as(x) for x in inputs]
    found = iter(torch.autograd.grad(_plain(*inputs), [x for x in inputs if x.requires_grad], grads, create_graph=True))
    return tuple(next(found) if x.requires_grad else None for x in inputs)
