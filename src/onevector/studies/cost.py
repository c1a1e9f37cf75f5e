"""Two studies of cost: that of reading one input as it grows, and a whole model's in training and in search."""

import os
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onevector.data.batches import make_batch
from onevector.data.tokenizer import END, PAD, START
from onevector.errors import describe
from onevector.evaluation.study_results import Cost, CostAtLength, Speed
from onevector.model.base import TranslationModel
from onevector.model.encoders.base import Encoder, run_encoder
from onevector.model.ops.precision import switched_off
from onevector.model.search import ModelStepper
from onevector.model.state import count_numbers, tensors_in
from onevector.runtime.devices import device_name, now
from onevector.studies.context import Context
from onevector.training.sampler import cut_batches

LENGTHS = [2**power for power in range(4, 14)]  # 16 to 8,192 tokens
_SENTENCE_LENGTHS = [8, 16, 32, 64, 128]
_WORD = END + 1  # any token will do
# A timing is the median of passes that together take this long, so that a short one is not all noise.
_TIMING_SECONDS = 0.3
_FEWEST_PASSES = 3
_BATCHES = 6  # for the speed of training


def cost(context: Context) -> Cost:
    model = context.model_of_ids()
    measured = measure(model.reader, model.config.embedding, model.device, LENGTHS)
    model.to(context.translator.device).eval()
    for row in measured.lengths:
        row.step_seconds = step_seconds(model, row.tokens)
    return measured


def measure(reader: Encoder, input_size: int, device: torch.device, lengths: Sequence[int]) -> Cost:
    """The reader is moved and not copied: a copy's recurrent weights would no longer lie in cuDNN's one buffer."""
    measured = Cost(device=device_name(device), streams=False, lengths=[], is_on_cpu=device.type == "cpu")
    for tokens in lengths:
        x = torch.randn(1, tokens, input_size, device=device, requires_grad=True)
        try:
            forward_seconds, backward_seconds = _pass_seconds(reader.to(device).train(), x)
            carried = _carried(reader, x)
            peak_bytes = _peak_bytes(reader, x)
            depth = sequential_depth(partial(_output, reader.cpu(), x.detach().cpu().requires_grad_()))
        except Exception as error:  # out of memory, out of positions, or a fault in `step`
            measured.stopped = f"at {tokens:,} tokens it raises {describe(error)}"
            break
        finally:
            reader.to(device)
        measured.streams = carried is not None
        row = CostAtLength(
            tokens=tokens,
            forward_seconds=forward_seconds,
            backward_seconds=backward_seconds,
            peak_bytes=peak_bytes,
            depth=depth,
            carried=x.numel() if carried is None else carried,
        )
        measured.lengths.append(row)
    return measured


def _output(reader: Encoder, x: Tensor) -> Tensor:
    """One number that depends on all that it computes."""
    ids = torch.full(x.shape[:2], _WORD, device=x.device)
    states, summary = run_encoder(reader, x, ids != PAD, ids)
    return states.sum() + summary.sum()


def _medians(timed_pass: Callable[[], list[float]]) -> list[float]:
    """Of each time that a pass returns, after one pass to warm up."""
    timed_pass()
    passes: list[list[float]] = []
    began = now()
    while len(passes) < _FEWEST_PASSES or now() - began < _TIMING_SECONDS:
        passes.append(timed_pass())
    return [statistics.median(times) for times in zip(*passes, strict=True)]


def _pass_seconds(reader: Encoder, x: Tensor) -> list[float]:
    """Forward, and backward."""

    def timed_pass() -> list[float]:
        start = now()
        output = _output(reader, x)
        middle = now()
        output.backward()
        return [middle - start, now() - middle]

    return _medians(timed_pass)


@torch.inference_mode()
def step_seconds(model: TranslationModel, source_tokens: int) -> float:
    """The time to generate one token, once a source of this length has been read."""
    state = model.start(model.read(torch.full((1, source_tokens), _WORD, device=model.device)))
    token = torch.full((1, 1), START, device=model.device)

    def timed_pass() -> list[float]:
        start = now()
        model.step(token, state)
        return [now() - start]

    return _medians(timed_pass)[0]


def _peak_bytes(reader: Encoder, x: Tensor) -> int:
    """The most that a forward and backward pass holds at once, besides the weights and their gradients."""
    if x.is_cuda:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        _output(reader, x).backward()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # else the profiler prints at each start and stop
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        # Allocations only: a record of every operation of a long recurrence takes gigabytes.
        torch.autograd._enable_record_function(False)
        try:
            _output(reader, x).backward()
        finally:
            torch.autograd._enable_record_function(True)
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    changes = [event.nbytes() for event in events if event.name() == "[memory]"]  # freeing is negative
    return int(np.cumsum([0, *changes]).max())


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
            done = waiting.pop()
            own_depth = getattr(done, "sequential_depth", 1)  # a custom autograd.Function may hide a loop
            depths[done] = own_depth + max((depths[node] for node in inputs), default=0)
    deepest = max(depths.values())
    # Free the graph from its end, a node at a time: all at once, a long chain overflows the C stack.
    del inputs, unknown, done
    while depths:
        depths.popitem()
    return deepest


@torch.no_grad()
def _carried(reader: Encoder, x: Tensor) -> int | None:
    """How many numbers it holds after streaming `x`, or None if it cannot stream."""
    state = None
    try:
        for token in x.unbind(1):
            _, state = reader.step(token, state)
    except NotImplementedError:
        return None
    return count_numbers(state)


def speed(context: Context) -> Speed:
    model = context.model_of_ids()
    device = model.device
    tokens_a_second = _tokens_a_second(model, context)
    model.cpu().eval().set_fast_path(None)
    longest = max(len(pair.source) for pair in context.held_out())
    lengths = [length for length in _SENTENCE_LENGTHS if length <= max(_SENTENCE_LENGTHS[0], longest)]
    sentences = [torch.full((1, length), _WORD) for length in lengths]
    return Speed(
        device=device_name(device),
        tokens_a_second=tokens_a_second,
        lengths=lengths,
        depths=[sequential_depth(partial(_summed_logits, model, ids)) for ids in sentences],
        held=[numbers_held(model, ids, context.evaluate.beam) for ids in sentences],
    )


def _summed_logits(model: TranslationModel, ids: Tensor) -> Tensor:
    return model(ids, ids).sum()


def _tokens_a_second(model: TranslationModel, context: Context) -> float:
    """The loss and its gradient, in float32 and with a full softmax, on validation batches of all lengths."""
    split = context.corpus.split("validation")
    all_rows = cut_batches(split.index, np.arange(len(split)), context.recipe.train.batch_tokens)
    evenly_spaced = all_rows[:: -(-len(all_rows) // _BATCHES)]
    batches = [make_batch(split, rows).converted(partial(torch.tensor, device=model.device)) for rows in evenly_spaced]
    seconds = []
    for _ in range(_FEWEST_PASSES):
        start = now()
        for batch in batches:
            model.train().loss(batch).backward()
        seconds.append(now() - start)
    return sum(batch.step_tokens for batch in batches) / min(seconds)


@torch.no_grad()
def numbers_held(model: TranslationModel, ids: Tensor, beam: int) -> int:
    """By a search for one sentence, at its last step. A tensor that serves twice is counted once."""
    stepper = ModelStepper(model, ids)
    from_the_first = torch.zeros(1, beam, dtype=torch.long)
    for _ in range(ids.shape[1]):
        stepper.advance(ids[:, :1].expand(-1, stepper.beam))
        stepper.select(from_the_first, sentences=torch.zeros(1, dtype=torch.long))
    sizes = {tensor.data_ptr(): tensor.numel() for tensor in tensors_in(stepper.state) if tensor.is_floating_point()}
    return sum(sizes.values())
