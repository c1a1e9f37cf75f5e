"""Two studies of cost: an encoder's as one input grows, and a whole model's in training and in search."""

import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

from onevector.data.batches import make_batch
from onevector.data.tokenizer import END, PAD
from onevector.errors import describe
from onevector.evaluation.study_results import Cost, CostAtLength, Speed
from onevector.model.base import TranslationModel
from onevector.model.encoders.base import Encoder, run_encoder
from onevector.model.ops.precision import switched_off
from onevector.model.search import ModelStepper
from onevector.runtime.devices import device_name, now
from onevector.studies import Context
from onevector.training.sampler import cut_batches

LENGTHS = [2**power for power in range(4, 14)]  # 16 to 8,192 tokens
_TIMING_SECONDS, _FEWEST_REPEATS = 0.3, 3
_SENTENCE_LENGTHS, _BATCHES, _ROUNDS = [8, 16, 32, 64, 128], 6, 3


def cost(context: Context) -> Cost:
    model = context.translator.model
    return measure(model.encoder, context.recipe.model.embedding, model.output_bias.device, LENGTHS)


def measure(encoder: Encoder, input_size: int, device: torch.device, lengths: Sequence[int]) -> Cost:
    """The encoder is moved and not copied: a copy's recurrent weights would no longer lie in cuDNN's one buffer."""
    encoder.train()
    rows, stopped, streams = [], None, False
    for tokens in lengths:
        x = torch.randn(1, tokens, input_size, device=device, requires_grad=True)
        try:
            forward, backward = _seconds(encoder.to(device), x)
            carried = _carried(encoder, x)
            streams = carried is not None
            sizes = {"peak_bytes": _peak_bytes(encoder, x), "carried": x.numel() if carried is None else carried}
            depth = sequential_depth(partial(_output, encoder.cpu(), x.detach().cpu().requires_grad_()))
            rows.append(
                CostAtLength(tokens=tokens, forward_seconds=forward, backward_seconds=backward, depth=depth, **sizes)
            )
        except Exception as error:  # out of memory, out of positions, or a fault in `step`
            stopped = f"at {tokens:,} tokens it raises {describe(error)}"
            break
    return Cost(device=device_name(device), streams=streams, lengths=rows, stopped=stopped)


def _output(encoder: Encoder, x: Tensor) -> Tensor:
    ids = torch.full(x.shape[:2], END + 1, device=x.device)
    states, summary = run_encoder(encoder, x, ids != PAD, ids)
    return states.sum() + summary.sum()


def _seconds(encoder: Encoder, x: Tensor) -> tuple[float, float]:
    """The median forward and backward times, after a pass to warm up."""
    forward: list[float] = []
    backward, began = [], now()
    while len(forward) <= _FEWEST_REPEATS or now() - began < _TIMING_SECONDS:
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
def _carried(encoder: Encoder, x: Tensor) -> int | None:
    """How many numbers the encoder holds after streaming `x`, or None if it cannot stream."""
    carried = None
    try:
        for token in x.unbind(1):
            _, carried = encoder.step(token, carried)
    except NotImplementedError:
        return None
    return carried.numel() if carried is not None else 0


def speed(context: Context) -> Speed:
    model, device = context.translator.model, context.translator.device
    tokens_a_second = _tokens_a_second(model, context)
    model.cpu().eval().set_fast_path(None)
    longest = max(len(source) for source, _, _ in context.held_out())
    lengths = [length for length in _SENTENCE_LENGTHS if length <= max(8, longest)]
    sentences = [torch.full((1, length), END + 1) for length in lengths]
    return Speed(
        device=device_name(device),
        tokens_a_second=tokens_a_second,
        lengths=lengths,
        depths=[sequential_depth(lambda ids=ids: model(ids, ids).sum()) for ids in sentences],  # type: ignore[misc]
        held=[numbers_held(model, ids, context.experiment.evaluate.beam) for ids in sentences],
    )


def _tokens_a_second(model: TranslationModel, context: Context) -> float:
    """The loss and its gradient, in float32 and with a full softmax, on validation batches of all lengths."""
    split, device, seconds = context.prepared.split("validation"), context.translator.device, []
    rows = cut_batches(split.index, np.arange(len(split)), context.recipe.train.batch_tokens, None)
    batches = [make_batch(split, each) for each in rows[:: -(-len(rows) // _BATCHES)]]
    batches = apply_to_collection(batches, np.ndarray, lambda array: torch.from_numpy(array).to(device))
    for _ in range(_ROUNDS):
        start = now()
        for batch in batches:
            model.train().loss(batch).backward()
        seconds.append(now() - start)
    return sum(batch.step_tokens for batch in batches) / min(seconds)


@torch.no_grad()
def numbers_held(model: TranslationModel, ids: Tensor, beam: int) -> int:
    """In the prepared source and the decoder's state. A tensor that serves twice is counted once."""
    stepper = ModelStepper(model, ids)
    for step in range(ids.shape[1]):
        stepper.advance(ids[:, :1].expand(-1, beam if step else 1))
        stepper.select(torch.zeros(1, beam, dtype=torch.long), torch.zeros(1, dtype=torch.long))
    held: list[Tensor] = []
    apply_to_collection(stepper.state, Tensor, held.append)
    return sum({part.data_ptr(): part.numel() for part in held if part.is_floating_point()}.values())
