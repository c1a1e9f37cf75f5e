"""A recurrent layer, run over whole sentences or for one step: plainly, for a CPU, or for a CUDA graph."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

FastPath = Literal["cpu", "gpu"] | None
State = tuple[Tensor, ...]  # the hidden state and, for an LSTM, the cell: each [batch, beam, size]
_SETTINGS = True, 1, 0.0, True, False, True  # torch.lstm's: biases, layers, dropout, training, two ways, batch first


def has_hooks(module: nn.Module) -> bool:
    """Or a replaced `forward`. Such a module must really be called."""
    hooks = module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks
    everywhere = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
    return any(hooks) or any(everywhere) or "forward" in vars(module)


def recurrence(layer: Any, fast_path: FastPath, constant: slice | None = None) -> "Recurrence":
    """The layer, ready for one pass. `constant` says which of its inputs are the same at every step."""
    # The fast versions read the layer's weights and never call it, so they take only what they compute.
    is_ordinary = type(layer) in (nn.LSTM, nn.GRU) and len(list(layer.parameters())) == 4 and not has_hooks(layer)
    if is_ordinary and fast_path == "gpu":
        return _OnGpu(layer)
    if is_ordinary and fast_path == "cpu" and constant and type(layer) is nn.LSTM:
        return Recurrence(layer) if torch.is_autocast_enabled("cpu") else _OnCpu(layer, constant)
    return Recurrence(layer)


class Recurrence:
    """The layer's input is `x`, then the sentence's `constant`, and then what is `fed` back from the step before."""

    def __init__(self, layer: Any):
        self.layer = layer

    def prepare(self, constant: Tensor) -> Tensor:
        """[batch, 1, size] -> what `one_step` takes in its place."""
        return constant

    def over_time(self, x: Tensor, constant: Tensor | None = None, state: State = ()) -> Tensor:
        """[batch, time, size] -> the hidden state at each time. It starts from `state`, with a beam of 1, or zeros."""
        return self._run(_joined(x, constant), tuple(part[:, 0] for part in state))[0]

    def one_step(self, x: Tensor, constant: Tensor | None, fed: Tensor | None, state: State) -> State:
        """[batch, beam, size] -> the next state of each hypothesis."""
        inputs = _joined(x, constant, fed).flatten(0, 1)[:, None]
        hidden, (_, *cell) = self._run(inputs, tuple(part.flatten(0, 1) for part in state))
        return tuple(part.view(*x.shape[:2], -1) for part in (hidden, *cell))

    def _run(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        """inputs: [rows, time, size]. Each part of the state is [rows, size]."""
        start = tuple(part[None].contiguous() for part in state)
        # torch takes and returns a GRU's state bare, and an LSTM's as a tuple.
        outputs, end = self.layer(inputs, start[0] if len(start) == 1 else start or None)
        return outputs, end if isinstance(end, tuple) else (end,)


def _joined(x: Tensor, constant: Tensor | None, fed: Tensor | None = None) -> Tensor:
    parts = [part.expand(-1, x.shape[1], -1) for part in (constant, fed) if part is not None]
    return torch.cat([x, *parts], -1) if parts else x


class _OnCpu(Recurrence):
    """An LSTM whose constant is projected to the gates once a sentence. torch would do that at every step."""

    def __init__(self, layer: nn.LSTM, constant: slice):
        super().__init__(layer)
        weight, self.recurrent, *self.biases = layer.parameters()
        self.for_x, self.for_constant, for_fed = weight.tensor_split([constant.start, constant.stop], 1)
        self.for_step = torch.cat([self.for_x, for_fed, self.recurrent], 1)

    def prepare(self, constant: Tensor) -> Tensor:
        return nn.functional.linear(constant, self.for_constant, self.biases[0] + self.biases[1])

    def over_time(self, x: Tensor, constant: Tensor | None = None, state: State = ()) -> Tensor:
        if constant is None or len(x) >= constant.shape[2]:
            return super().over_time(x, constant, state)
        # A sentence's number, one-hot, is a smaller input than its constant. It picks that sentence's projection.
        inputs = _joined(x, torch.eye(len(x), dtype=x.dtype, device=x.device)[:, None])
        weight = torch.cat([self.for_x, self.for_constant @ constant[:, 0].T], 1)
        start = [part.transpose(0, 1).contiguous() for part in state]
        return torch.lstm(inputs, start, [weight, self.recurrent, *self.biases], *_SETTINGS)[0]

    def one_step(self, x: Tensor, constant: Tensor | None, fed: Tensor | None, state: State) -> State:
        gates = nn.functional.linear(torch.cat([_joined(x, None, fed), state[0]], -1), self.for_step)
        input_gate, forget_gate, cell_gate, output_gate = (gates if constant is None else gates + constant).chunk(4, -1)
        cell = torch.addcmul(forget_gate.sigmoid() * state[1], input_gate.sigmoid(), _tanh(cell_gate))
        return output_gate.sigmoid() * _tanh(cell), cell


def _tanh(x: Tensor) -> Tensor:
    """torch's tanh can take three times as long as its sigmoid."""
    return (2 * x).sigmoid_().mul(2).sub_(1)


class _OnGpu(Recurrence):
    """In float16 where the loss is scaled, and else in float32. A single step goes to torch's fused cell."""

    def __init__(self, layer: Any):
        super().__init__(layer)
        own = list(layer.parameters())
        self.device, self.is_lstm = own[0].device.type, isinstance(layer, nn.LSTM)
        is_half = torch.is_autocast_enabled(self.device) and torch.get_autocast_dtype(self.device) == torch.float16
        self.dtype = torch.float16 if is_half else torch.float32
        block = torch.cat([weight.flatten() for weight in own]).to(self.dtype)  # cuDNN wants them in one
        self.weights = list(map(Tensor.view_as, block.split([weight.numel() for weight in own]), own))

    def _run(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        with torch.autocast(self.device, enabled=False):
            inputs, start = inputs.to(self.dtype), [part.to(self.dtype) for part in state]
            start = start or [inputs.new_zeros(len(inputs), self.layer.hidden_size)] * (1 + self.is_lstm)
            if self.is_lstm and inputs.shape[1] == 1:
                hidden, cell = torch.lstm_cell(inputs[:, 0], start, *self.weights)
                return hidden[:, None], (hidden, cell)
            start = [part[None].contiguous() for part in start]
            run: Any = torch.lstm if self.is_lstm else torch.gru
            outputs, *end = run(inputs, start if self.is_lstm else start[0], self.weights, *_SETTINGS)
        return outputs, tuple(end)
