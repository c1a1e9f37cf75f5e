"""Path length: the gradient that reaches each source embedding, by the recurrent steps that it crosses."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from onevector.data.prepared import EncodedPair
from onevector.data.tokenizer import END, START
from onevector.evaluation.study_results import Gradients, PathLength
from onevector.model.encoders.base import run_encoder
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.build import initial_model
from onevector.storage.files import DamagedFile
from onevector.studies import Context

_SENTENCES, _OUTPUTS = 100, 8  # sentences, and output tokens of each
_CHECKED = 5  # sentences
_NUDGE = 0.03  # of an embedding, in finite differences

# Embeddings, [outputs, source, size] -> one output token's log-probability from each row, [outputs].
LogProbs = Callable[[Tensor], Tensor]


def path(context: Context) -> PathLength | None:
    # Long sentences of like length, so that all distances are measured on the same ones.
    pairs = sorted(context.held_out(), key=lambda pair: len(pair[0]))
    pairs = pairs[: len(pairs) - len(pairs) // 20][-_SENTENCES:]
    try:
        before = initial_model(context.recipe, context.code, context.prepared)
    except DamagedFile:  # the model of train.init_from has changed since
        return None
    # On the CPU: cuDNN gives no gradient outside training, and rounds too coarsely for the check.
    after = context.translator.model.cpu()
    return PathLength(n=len(pairs), before=measure(before, pairs), after=measure(after, pairs))


def measure(model: Seq2Seq, pairs: list[EncodedPair]) -> Gradients:
    model.eval().requires_grad_(False)
    logs: dict[int, list[float]] = defaultdict(list)
    errors = []
    for number, (source, target, _) in enumerate(pairs):
        log_probs, embedded = _log_probs(model, source, target)
        total = log_probs(embedded.requires_grad_()).sum()
        # An encoder with embeddings of its own may not read these at all.
        gradient = (
            torch.autograd.grad(total, embedded)[0] if total.requires_grad else torch.zeros_like(embedded)
        ).double()
        norms = gradient.norm(dim=-1)  # [outputs, source]
        steps = model.encoder.steps_to_summary(norms.shape[1]).tolist()
        for position in range(len(source)):  # END is no word
            logs[steps[position]] += norms[:, position][norms[:, position] > 0].log().tolist()
        if number < _CHECKED and norms.any():
            errors.append(finite_difference_error(log_probs, embedded.detach(), gradient))
    means = {steps: float(np.mean(values)) for steps, values in logs.items() if values}
    slope = np.polyfit(list(means), list(means.values()), 1)[0] if len(means) > 1 else None
    return Gradients(
        norms=[np.exp(means[steps]) if steps in means else None for steps in range(max(logs) + 1)],
        decay=None if slope is None else np.exp(slope),
        check_error=max(errors, default=None),
    )


def _log_probs(model: Seq2Seq, source: list[int], target: list[int]) -> tuple[LogProbs, Tensor]:
    """A copy of the sentence for each of some evenly spaced outputs, so that one backward pass serves all."""
    places = torch.linspace(0, len(target) - 1, _OUTPUTS).round().long().unique()
    rows = torch.arange(len(places))
    tokens = model.embed(torch.tensor([START, *target]).expand(len(rows), -1))
    ids = torch.tensor([*source, END]).expand(len(rows), -1)
    embedded = model.embed(ids, model.source_table)
    mask = torch.ones(embedded.shape[:2], dtype=torch.bool)

    def log_probs(x: Tensor) -> Tensor:
        read = model.remember(run_encoder(model.encoder, x, mask, ids), mask)
        outputs = model.decoder(tokens, model.decoder.prepare(read)).features
        # In double precision: a confident model's log-probability rounds to zero in single.
        return model.logits(outputs[rows, places]).double().log_softmax(-1)[rows, torch.tensor(target)[places]]

    return log_probs, embedded


@torch.no_grad()
def finite_difference_error(log_probs: LogProbs, embedded: Tensor, gradient: Tensor) -> float:
    """Nudge the embedding with the largest gradient along it, and compare the slope with the norm."""
    norms = gradient.norm(dim=-1)
    row, position = divmod(int(norms.argmax()), norms.shape[1])
    nudge = torch.zeros_like(embedded)
    nudge[row, position] = _NUDGE * gradient[row, position] / norms[row, position]
    slope = (log_probs(embedded + nudge) - log_probs(embedded - nudge))[row] / (2 * _NUDGE)
    return abs(float(slope / norms[row, position]) - 1)
