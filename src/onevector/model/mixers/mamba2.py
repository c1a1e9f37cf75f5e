"""Mamba-2 (Dao and Gu 2024). Its state is a matrix that fades a little at each token, and then has that token added."""

from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.mixers.base import Mixer
from onevector.model.mixers.chunks import Decays, equal_chunks, split_chunks, without_spare
from onevector.model.mixers.layers import Decay, ShortConvolution

_CHUNK = 32  # tokens. The work in a chunk grows with its square, and smaller chunks have more states to pass on.


class Mamba2State(NamedTuple):
    recent: Tensor  # [batch, kernel - 1, size]   the convolution's last inputs
    matrix: Tensor  # [batch, heads, keys, values]


class Mamba2(Mixer):
    replayable = True

    def __init__(
        self,
        width: int,
        heads: PositiveInt = 4,
        keys: PositiveInt = 32,
        values: PositiveInt | None = None,
        kernel: PositiveInt = 4,
    ):
        """`values` is each head's. By default they add up to twice the width, as in the paper."""
        super().__init__()
        self.heads = heads
        inner = heads * (values or max(1, 2 * width // heads))
        self.convolved_sizes = [inner, keys, keys]
        self.projected_sizes = [inner, inner + 2 * keys, heads]
        self.project = nn.Linear(width, sum(self.projected_sizes), bias=False)
        self.convolve = ShortConvolution(inner + 2 * keys, kernel, bias=True)
        self.decay = Decay(heads)
        self.skip = nn.Parameter(torch.ones(heads))
        self.norm = nn.RMSNorm(inner, eps=1e-5)
        self.merge = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor, state: Mamba2State | None) -> tuple[Tensor, Mamba2State]:
        recent, matrix = state or (None, None)
        gate, unmixed, chosen_step = self.project(x).split(self.projected_sizes, -1)
        mixed, recent = self.convolve(unmixed, mask, recent)
        values, keys, queries = mixed.float().split(self.convolved_sizes, -1)  # the paper's x, B and C
        values = values.unflatten(-1, (self.heads, -1))
        step, log_decay = self.decay(chosen_step, mask)
        scan = recurrent_scan if x.shape[1] == 1 else chunked_scan
        with torch.autocast(x.device.type, enabled=False):
            read, matrix = scan(queries, keys, values, log_decay, step, matrix)
        read = torch.addcmul(read, self.skip[:, None], values).flatten(2)
        return self.merge(self.norm(read * nn.functional.silu(gate))), Mamba2State(recent, matrix)


def recurrent_scan(
    queries: Tensor, keys: Tensor, values: Tensor, log_decay: Tensor, step: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The recurrence itself, a token at a time. Returns what each query read, shaped as `values`, and the last state.

    queries, keys: [batch, time, keys], which all heads share. values: [batch, time, heads, values].
    log_decay, step: [batch, time, heads]. state: [batch, heads, keys, values], or None for zeros.
    """
    batch, time, heads, value_size = values.shape
    if state is None:
        state = values.new_zeros(batch, heads, keys.shape[2], value_size)
    outputs = []
    for t in range(time):
        key = keys[:, t, None, :, None]  # a column
        value = (step[:, t, :, None] * values[:, t])[:, :, None]  # a row
        state = log_decay[:, t, :, None, None].exp() * state  # fade
        state = torch.addcmul(state, key, value)  # write
        outputs.append(queries[:, t, None, None] @ state)  # read
    return torch.stack(outputs, 1).squeeze(3), state


def chunked_scan(
    queries: Tensor, keys: Tensor, values: Tensor, log_decay: Tensor, step: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The same numbers as `recurrent_scan`, from matrix products on whole chunks."""
    time = values.shape[1]
    size = equal_chunks(time, _CHUNK)
    # From here on, each is [chunks, batch, heads or 1, size, features].
    queries = split_chunks(queries[:, :, None], size)
    keys = split_chunks(keys[:, :, None], size)
    values = split_chunks(values, size)
    step = split_chunks(step[..., None], size)
    decays = Decays.of(split_chunks(log_decay[..., None], size))

    # Inside a chunk, it is attention with no softmax: each query reads the earlier values, less what has faded.
    weights = (queries @ keys.mT).tril() * step.mT * decays.between
    outputs = weights.flatten(0, 2) @ values.flatten(0, 2)
    # What each chunk adds to the state, as it is left at the chunk's end.
    written = (keys.mT.contiguous() * (step * decays.to_end).mT) @ values
    if state is None and len(written) == 1:
        state = written.squeeze(0)
    else:
        first = torch.zeros_like(written[0]) if state is None else state
        starts, state = _PassStates.apply(written, decays.whole, first)
        # Each query also reads the state that its chunk began with.
        outputs.baddbmm_((queries * decays.from_start).flatten(0, 2), starts.flatten(0, 2))
    outputs = outputs.view_as(values).permute(1, 0, 3, 2, 4).flatten(1, 2)
    return without_spare(outputs, time), state


class _PassStates(torch.autograd.Function):
    """The state at each chunk's start, and the last one. Its gradient is the same loop, run backwards.

    Autograd would get the same numbers, but it would copy every state several times.
    """

    @staticmethod
    def forward(ctx: Any, written: Tensor, decays: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
        states = written.new_empty(len(written) + 1, *first.shape)
        states[0] = first
        for chunk in range(len(written)):
            torch.addcmul(written[chunk], decays[chunk], states[chunk], out=states[chunk + 1])
        ctx.save_for_backward(decays, states)
        ctx.sequential_depth = len(written)  # for the cost study, which would see one operation
        return states[:-1], states[-1].clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, start_grads: Tensor, last_grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        decays, states = ctx.saved_tensors
        grads = torch.empty_like(states)
        grads[-1] = last_grad
        for chunk in reversed(range(len(decays))):
            torch.addcmul(start_grads[chunk], decays[chunk], grads[chunk + 1], out=grads[chunk])
        decay_grads = (grads[1:] * states[:-1]).sum((-2, -1), keepdim=True)
        return grads[1:], decay_grads, grads[0]
