"""The price of an encoder as one input grows: time, memory, sequential depth and streaming state."""

import math
import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from onevector.data.tokenizer import END, PAD
from onevector.errors import describe
from onevector.evaluation.studies import StudyContext
from onevector.evaluation.study_results import Cost, CostAtLength
from onevector.model.encoders.base import Encoder, run_encoder
from onevector.runtime.devices import device_name, now, switched_off

TIMED = True
LENGTHS = [2**power for power in range(4, 14)]  # 16 to 8,192 tokens
_TIMING_SECONDS, _FEWEST_REPEATS = 0.3, 3


def study(context: StudyContext) -> Cost | None:
    model = context.translator.model
    return measure(model.encoder, context.recipe.model.embedding, model.output_bias.device, LENGTHS)


def expected_seconds(context: StudyContext) -> float:
    """From two middling lengths, as a fixed part for the timing loop and a power of the length."""
    model, seconds = context.translator.model, []
    device, short, long = model.output_bias.device, LENGTHS[4], LENGTHS[6]
    for tokens in (short, long):
        start = now()
        measure(model.encoder, context.recipe.model.embedding, device, [tokens], timing_seconds=0)
        seconds.append(now() - start)
    power = max(1, math.log(seconds[1] / seconds[0], long / short))
    return sum(max(_TIMING_SECONDS, seconds[1] * (tokens / long) ** power) for tokens in LENGTHS)


def measure(
    encoder: Encoder,
    input_size: int,
    device: torch.device,
    lengths: Sequence[int],
    timing_seconds: float = _TIMING_SECONDS,
) -> Cost:
    """The encoder is moved and not copied: a copy's recurrent weights would no longer lie in cuDNN's one buffer."""
    encoder.train()
    rows, stopped, streams = [], None, False
    for tokens in lengths:
        x = torch.randn(1, tokens, input_size, device=device, requires_grad=True)
        try:
            forward, backward = _seconds(encoder.to(device), x, timing_seconds)
            carried = _carried(encoder, x)
            streams = carried is not None
            rows.append(
                CostAtLength(
                    tokens=tokens,
                    forward_seconds=forward,
                    backward_seconds=backward,
                    peak_bytes=_peak_bytes(encoder, x),
                    depth=sequential_depth(partial(_output, encoder.cpu(), x.detach().cpu().requires_grad_())),
                    carried=x.numel() if carried is None else carried,
                )
            )
        except Exception as error:  # out of memory, out of positions, or a fault in `step`
            stopped = f"at {tokens:,} tokens it raises {describe(error)}"
            break
    return Cost(device=device_name(device), streams=streams, lengths=rows, stopped=stopped)


def _output(encoder: Encoder, x: Tensor) -> Tensor:
    ids = torch.full(x.shape[:2], END + 1, device=x.device)
    states, summary = run_encoder(encoder, x, ids != PAD, ids)
    return states.sum() + summary.sum()


def _seconds(encoder: Encoder, x: Tensor, timing_seconds: float) -> tuple[float, float]:
    """The median forward and backward times, after a pass to warm up."""
    forward: list[float] = []
    backward, began = [], now()
    while len(forward) <= _FEWEST_REPEATS or now() - began < timing_seconds:
        start = now()
        output = _output(encoder, x)
        middle = now()
        output.backward()
        forward.append(middle - start)
        backward.append(now() - middle)
    return statistics.median(forward[1:]), statistics.median(backward[1:])


def _peak_bytes(encoder: Encoder, x: Tensor) -> int:
    """The most that a forward and backward pass holds at once, besides the weights and their gradients."""
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        _output(encoder, x).backward()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # else the profiler prints at each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        # Allocations only: a record of every operation of a long recurrence takes gigabytes.
        torch.autograd._enable_record_function(False)
        try:
            _output(encoder, x).backward()
        finally:
            torch.autograd._enable_record_function(True)
    held = peak = 0
    for event in sorted(profile.kineto_results.events(), key=lambda event: event.start_ns()):
        if event.name() == "[memory]":
            held += event.nbytes()
            peak = max(peak, held)
    return peak


def sequential_depth(compute: Callable[[], Tensor]) -> int:
    """The longest chain of operations that each wait for the one before, read off the autograd graph."""
    with switched_off(torch.backends.mkldnn):  # it would hide a whole recurrence inside one operation
        waiting: list[Any] = [compute().grad_fn]
    depths: dict[Any, int] = {None: 0}
    while waiting:
        inputs = [node for node, _ in waiting[-1].next_functions]
        if unknown := [node for node in inputs if node not in depths]:
            waiting += unknown
        else:
            depths[waiting.pop()] = 1 + max((depths[node] for node in inputs), default=0)
    deepest = max(depths.values())
    # Free the graph from its end, a node at a time: all at once, a long chain overflows the C stack.
    del inputs, unknown
    while depths:
        depths.popitem()
    return deepest


@torch.no_grad()
def _carried(encoder: Any, x: Tensor) -> int | None:
    """How many numbers the encoder holds after streaming `x`, or None if it cannot stream."""
    if not hasattr(encoder, "step"):
        return None
    carried = None
    try:
        for token in x.unbind(1):
            _, carried = encoder.step(token, carried)
    except NotImplementedError:
        return None
    return carried.numel() if carried is not None else 0
