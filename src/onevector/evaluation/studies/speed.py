"""What a whole model costs: its speed in training, how much of that must run in sequence, and the memory of search."""

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from onevector.data.batches import make_batch
from onevector.data.sampler import cut_batches
from onevector.data.tokenizer import END
from onevector.evaluation.studies import StudyContext
from onevector.evaluation.studies.cost import sequential_depth
from onevector.evaluation.study_results import Speed
from onevector.model import ops
from onevector.model.search import ModelStepper
from onevector.model.seq2seq import Seq2Seq
from onevector.runtime.devices import device_name, now

TIMED = True
LENGTHS = [8, 16, 32, 64, 128]
_BATCHES, _ROUNDS = 6, 3


def study(context: StudyContext) -> Speed:
    model, device = context.translator.model, context.translator.device
    speed = _tokens_a_second(model, context)
    model.cpu().eval()
    longest = max(len(source) for source, _, _ in context.held_out())
    lengths = [length for length in LENGTHS if length <= max(LENGTHS[0], longest)]
    sentences = [torch.full((1, length), END + 1) for length in lengths]
    return Speed(
        device=device_name(device),
        tokens_a_second=speed,
        lengths=lengths,
        depths=[sequential_depth(lambda ids=ids: model(ids, ids).sum()) for ids in sentences],  # type: ignore[misc]
        held=[numbers_held(model, ids, context.settings.beam) for ids in sentences],
    )


def _tokens_a_second(model: Seq2Seq, context: StudyContext) -> float:
    """The loss and its gradient, in float32 and with a full softmax, on validation batches of all lengths."""
    split, device, seconds = context.prepared.split("validation"), context.translator.device, []
    rows = cut_batches(split.index, np.arange(len(split)), context.recipe.train.batch_tokens, None)
    batches = [make_batch(split, each) for each in rows[:: -(-len(rows) // _BATCHES)]]
    batches = tree_map_only(np.ndarray, lambda array: torch.from_numpy(array).to(device), batches)
    for _ in range(_ROUNDS):
        start = now()
        for batch in batches:
            with ops.fast_path(context.translator.fast_path):
                loss = model.train().loss(batch)
            loss.backward()
        seconds.append(now() - start)
    return sum(batch.step_tokens for batch in batches) / min(seconds)


@torch.no_grad()
def numbers_held(model: Seq2Seq, ids: Tensor, beam: int) -> int:
    """In the prepared source and the decoder's state. A tensor that serves twice is counted once."""
    stepper = ModelStepper(model, ids)
    for step in range(ids.shape[1]):
        stepper.advance(ids[:, :1].expand(-1, beam if step else 1), step)
        stepper.select(torch.zeros(1, beam, dtype=torch.long), torch.zeros(1, dtype=torch.long))
    held = [part for part in tree_leaves([stepper.source, stepper.state]) if isinstance(part, Tensor)]
    return sum({part.data_ptr(): part.numel() for part in held if part.is_floating_point()}.values())
