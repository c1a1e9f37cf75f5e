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
from onevector.studies.context import Context, DoesNotApply

_SENTENCES = 100
_OUTPUTS = 8  # tokens of each sentence
_CHECKED_SENTENCES = 5  # against finite differences
_NUDGE = 0.03  # of an embedding, in those. In float32, a smaller one would be mostly rounding.

# Embeddings, [outputs, source, size] -> one output token's log-probability from each row, [outputs].
LogProbs = Callable[[Tensor], Tensor]


def path(context: Context) -> PathLength:
    trained = context.model_of_ids()
    if not isinstance(trained, Seq2Seq):
        raise DoesNotApply("it has no encoder, whose steps to the summary the study counts")
    try:
        untrained = initial_model(context.recipe, context.code, context.corpus)
    except DamagedFile as error:
        raise DoesNotApply("the model of train.init_from has changed since") from error
    assert isinstance(untrained, Seq2Seq)
    # Long sentences of like length, so that all distances are measured on the same ones.
    by_length = sorted(context.held_out(), key=lambda pair: len(pair.source))
    without_freaks = by_length[: len(by_length) - len(by_length) // 20]
    pairs = without_freaks[-_SENTENCES:]
    # On the CPU: cuDNN gives no gradient outside training, and rounds too coarsely for the check.
    return PathLength(n=len(pairs), before=measure(untrained, pairs), after=measure(trained.cpu(), pairs))


def measure(model: Seq2Seq, pairs: list[EncodedPair]) -> Gradients:
    model.eval().requires_grad_(False)
    log_norms: dict[int, list[float]] = defaultdict(list)  # by steps to the summary
    check_errors = []
    for number, (source, target, _) in enumerate(pairs):
        log_probs, embedded = _log_probs(model, source, target)
        gradient = _gradient(log_probs, embedded)
        norms = gradient.norm(dim=-1)  # [outputs, source]
        steps = model.encoder.steps_to_summary(norms.shape[1]).tolist()
        for position in range(len(source)):  # END is no word
            column = norms[:, position]
            log_norms[steps[position]] += column[column > 0].log().tolist()
        if number < _CHECKED_SENTENCES and norms.any():
            check_errors.append(finite_difference_error(log_probs, embedded.detach(), gradient))
    means = {steps: float(np.mean(values)) for steps, values in log_norms.items() if values}
    decay = None
    if len(means) > 1:
        slope, _ = np.polyfit(list(means), list(means.values()), 1)
        decay = np.exp(slope)
    geometric_means = [np.exp(means[steps]) if steps in means else None for steps in range(max(log_norms) + 1)]
    return Gradients(norms=geometric_means, decay=decay, check_error=max(check_errors, default=None))


def _gradient(log_probs: LogProbs, embedded: Tensor) -> Tensor:
    total = log_probs(embedded.requires_grad_()).sum()
    if not total.requires_grad:  # an encoder with embeddings of its own may not read these at all
        return torch.zeros_like(embedded).double()
    return torch.autograd.grad(total, embedded)[0].double()


def _log_probs(model: Seq2Seq, source: list[int], target: list[int]) -> tuple[LogProbs, Tensor]:
    """A copy of the sentence for each of some evenly spaced outputs, so that one backward pass serves all."""
    places = torch.linspace(0, len(target) - 1, _OUTPUTS).round().long().unique()
    rows = torch.arange(len(places))
    tokens = model.embed(torch.tensor([START, *target]).expand(len(rows), -1))
    ids = torch.tensor([*source, END]).expand(len(rows), -1)
    embedded = model.embed(ids, model.source_table)
    mask = torch.ones(embedded.shape[:2], dtype=torch.bool)

    def log_probs(x: Tensor) -> Tensor:
        kept = model.remember(run_encoder(model.encoder, x, mask, ids), mask)
        features = model.decoder(tokens, model.decoder.prepare(kept)).features
        # In double precision: a confident model's log-probability rounds to zero in single.
        logits = model.logits(features[rows, places]).double()
        return logits.log_softmax(-1)[rows, torch.tensor(target)[places]]

    return log_probs, embedded


@torch.no_grad()
def finite_difference_error(log_probs: LogProbs, embedded: Tensor, gradient: Tensor) -> float:
    """Nudge the embedding with the largest gradient along it, and compare the slope with the norm."""
    norms = gradient.norm(dim=-1)
    row, position = divmod(int(norms.argmax()), norms.shape[1])
    nudge = torch.zeros_like(embedded)
    nudge[row, position] = _NUDGE * gradient[row, position] / norms[row, position]
    rise = log_probs(embedded + nudge) - log_probs(embedded - nudge)
    slope = rise[row] / (2 * _NUDGE)
    return abs(float(slope / norms[row, position]) - 1)
