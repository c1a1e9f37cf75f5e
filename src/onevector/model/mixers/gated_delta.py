"""Gated DeltaNet (Yang, Kautz and Hatamizadeh 2025). Like Mamba-2, but a token replaces what its key held before."""

from typing import Any, NamedTuple

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from onevector.model.mixers.base import Mixer
from onevector.model.mixers.chunks import Decays, equal_chunks, split_chunks, without_spare
from onevector.model.mixers.layers import Decay, ShortConvolution

# Tokens in a chunk. Short chunks are less work, but more turns of a loop, which only a large batch makes up for.
_SHORT_CHUNK, _LONG_CHUNK = 16, 32
_LARGE_BATCH = 32  # sentences times heads


class GatedDeltaState(NamedTuple):
    recent: Tensor  # [batch, kernel - 1, size]   the convolution's last inputs
    matrix: Tensor  # [batch, heads, keys, values]


class GatedDelta(Mixer):
    replayable = True

    def __init__(
        self,
        width: int,
        heads: PositiveInt = 4,
        keys: PositiveInt = 32,
        values: PositiveInt | None = None,
        kernel: PositiveInt = 4,
    ):
        """`keys` and `values` are each head's. By default the values add up to the width."""
        super().__init__()
        values = values or max(1, width // heads)
        self.heads = heads
        self.convolved_sizes = [heads * keys, heads * keys, heads * values]
        self.projected_sizes = [sum(self.convolved_sizes), heads * values, heads, heads]
        self.project = nn.Linear(width, sum(self.projected_sizes), bias=False)
        self.convolve = ShortConvolution(sum(self.convolved_sizes), kernel)
        self.decay = Decay(heads)
        self.norm = nn.RMSNorm(values, eps=1e-6)
        self.merge = nn.Linear(heads * values, width, bias=False)

    def forward(self, x: Tensor, mask: Tensor, state: GatedDeltaState | None) -> tuple[Tensor, GatedDeltaState]:
        recent, matrix = state or (None, None)
        unmixed, gate, chosen_strength, chosen_step = self.project(x).split(self.projected_sizes, -1)
        mixed, recent = self.convolve(unmixed, mask, recent)
        parts = mixed.float().split(self.convolved_sizes, -1)
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)) for part in parts)
        strength = chosen_strength.float().sigmoid() * mask[..., None]  # the paper's beta. Padding writes nothing.
        _, log_decay = self.decay(chosen_step, mask)
        scan = recurrent_scan if x.shape[1] == 1 else chunked_scan
        with torch.autocast(x.device.type, enabled=False):
            queries = _with_length(queries, keys.shape[-1] ** -0.5)
            keys = _with_length(keys, 1)
            read, matrix = scan(queries, keys, values, log_decay, strength, matrix)
        gated = self.norm(read).flatten(2) * nn.functional.silu(gate)
        return self.merge(gated), GatedDeltaState(recent, matrix)


def _with_length(x: Tensor, length: float) -> Tensor:
    return x * (length * torch.rsqrt(torch.linalg.vecdot(x, x)[..., None] + 1e-6))


def recurrent_scan(
    queries: Tensor, keys: Tensor, values: Tensor, log_decay: Tensor, strength: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The recurrence itself, a token at a time. Returns what each query read, shaped as `values`, and the last state.

    queries, keys: [batch, time, heads, keys]. values: [batch, time, heads, values].
    log_decay, strength: [batch, time, heads]. state: [batch, heads, keys, values], or None for zeros.
    """
    batch, time, heads, value_size = values.shape
    if state is None:
        state = values.new_zeros(batch, heads, keys.shape[3], value_size)
    outputs = []
    for t in range(time):
        query, key, value = (part[:, t, :, None] for part in (queries, keys, values))  # rows
        state = log_decay[:, t, :, None, None].exp() * state  # fade
        error = value - key @ state  # what this key should give, less what it gives now
        state = torch.addcmul(state, key.mT, strength[:, t, :, None, None] * error)  # correct
        outputs.append(query @ state)  # read
    return torch.stack(outputs, 1).squeeze(3), state


def chunked_scan(
    queries: Tensor, keys: Tensor, values: Tensor, log_decay: Tensor, strength: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The same numbers as `recurrent_scan`, from matrix products on whole chunks."""
    batch, time, heads, _ = values.shape
    size = equal_chunks(time, _SHORT_CHUNK if batch * heads >= _LARGE_BATCH else _LONG_CHUNK)
    # From here on, each is [chunks, batch * heads, size, features].
    queries, keys, values, log_decay, strength = (
        split_chunks(part, size).flatten(1, 2)
        for part in (queries, keys, values, log_decay[..., None], strength[..., None])
    )
    state = None if state is None else state.flatten(0, 1)
    decays = Decays.of(log_decay)
    faded = decays.between.tril()
    key_columns = keys.mT.contiguous()

    # A token's correction depends on those before it whose keys are like its own. One solve settles all of a chunk's.
    overlaps = (keys @ key_columns) * (faded * strength)
    solvers = _InverseOfUnitTriangle.apply(overlaps) * strength.mT
    weights = (queries @ key_columns) * faded
    writers = key_columns * decays.to_end.mT

    outputs = []
    chunks = zip(queries, keys, values, solvers, weights, writers, decays.from_start, decays.whole, strict=True)
    for query, key, value, solver, weight, writer, from_start, whole in chunks:
        if state is None:
            corrections = solver @ value
            output = weight @ corrections
            state = writer @ corrections
        else:
            errors = torch.baddbmm(value, key * from_start, state, alpha=-1)
            corrections = solver @ errors
            output = (weight @ corrections).baddbmm_(query * from_start, state)
            state = (whole * state).baddbmm_(writer, corrections)
        outputs.append(output.unflatten(0, (batch, heads)).transpose(1, 2))
    assert state is not None
    return without_spare(torch.cat(outputs, 1), time), state.unflatten(0, (batch, heads))


class _InverseOfUnitTriangle(torch.autograd.Function):
    """Of the matrix with ones on its diagonal, and these numbers below it. Its gradient needs no second solve."""

    @staticmethod
    def forward(ctx: Any, below: Tensor) -> Tensor:
        identity = torch.eye(below.shape[-1], dtype=below.dtype, device=below.device)
        inverse = torch.linalg.solve_triangular(below, identity, upper=False, unitriangular=True)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (inverse,) = ctx.saved_tensors
        return (inverse.mT @ grad @ inverse.mT).neg_().tril_(-1)
