"""One batched beam search with length normalisation. Width 1 is greedy search."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import END, PAD, START
from onevector.model.base import TranslationModel


class Hypothesis(NamedTuple):
    tokens: list[int]  # without END
    score: float  # log-probability, END included, over length ** length_penalty. Not finite if the model failed.
    capped: bool  # ended by the length cap and not by the model


class ModelStepper:
    """A model, with the state of each hypothesis."""

    def __init__(self, model: TranslationModel, source_ids: Tensor, text: SourceSentences | None = None):
        self.model = model
        self.state = model.start(model.read(source_ids, text))
        self.beam = 1

    def advance(self, tokens: Tensor) -> Tensor:
        """The last tokens, [batch, beam] -> log-probabilities of the next, [batch, beam, vocabulary]."""
        logits, self.state = self.model.step(tokens, self.state)
        return logits.log_softmax(-1)

    def select(self, parents: Tensor, sentences: Tensor) -> None:
        """Go on with these sentences, [kept], each from these of its hypotheses, [kept, beam]."""
        self.state = self.model.select(self.state, sentences, parents, self.beam)
        self.beam = parents.shape[1]


def output_cap(source_tokens: int) -> int:
    """Generous, and growing with the source: a tight cap would make long sentences look hard."""
    return 2 * source_tokens + 20


def beam_search(
    stepper: ModelStepper, caps: Tensor, beam: int, length_penalty: float = 1.0, banned: Sequence[int] = ()
) -> list[Hypothesis]:
    """The best hypothesis for each sentence. caps: [batch], the most tokens that each may have.

    A step waits for the device once, to learn which sentences go on.
    """
    batch, device, limits = len(caps), caps.device, caps.tolist()
    best_tokens = torch.full((batch, max(limits) + 1), END, device=device)
    best_scores = torch.full((batch,), -math.inf, device=device)
    # Each row below is a sentence still being searched; finished ones are dropped.
    sentences = torch.arange(batch, device=device)
    finished = torch.zeros(batch, dtype=torch.long, device=device)
    scores = torch.zeros(batch, 1, device=device)  # [rows, beam]
    tokens = torch.full((batch, 1, 1), START, device=device)  # [rows, beam, step + 1]

    for step in range(max(limits) + 1):
        log_probs = stepper.advance(tokens[:, :, -1])
        vocabulary = log_probs.shape[-1]
        for token in (PAD, START, *banned):
            log_probs[:, :, token].fill_(-math.inf)
        if step in limits:
            goes_on = torch.arange(vocabulary, device=device) != END
            log_probs.masked_fill_((caps == step)[:, None, None] & goes_on, -math.inf)
        totals = log_probs.add_(scores[:, :, None]).flatten(1)
        scores, chosen = totals.topk(min(beam, totals.shape[1]))
        parents, chosen = chosen // vocabulary, chosen % vocabulary
        rows = torch.arange(len(scores), device=device)
        tokens = torch.cat([tokens[rows[:, None], parents], chosen[:, :, None]], 2)

        ended = (chosen == END) & (scores > -math.inf)
        normaliser = (step + 1) ** length_penalty
        ended_scores, winners = torch.where(ended, scores / normaliser, -math.inf).max(1)
        better, so_far = ended_scores > best_scores[sentences], best_tokens[:, : step + 1]
        so_far[sentences] = torch.where(better[:, None], tokens[rows, winners, 1:], so_far[sentences])
        best = torch.maximum(best_scores[sentences], ended_scores)
        best_scores[sentences] = best = best.masked_fill(scores.isnan().any(1), math.nan)  # which ends its search
        finished += ended.sum(1)
        scores = scores.masked_fill(chosen == END, -math.inf)

        # Stop when nothing alive could win, or when a beam's worth have ended and none alive is ahead.
        leader = scores.amax(1)
        could_win = leader / (caps + 1) ** length_penalty > best
        kept = (could_win & ((finished < beam) | (leader / normaliser > best))).nonzero()[:, 0]
        if not len(kept):
            break
        stepper.select(parents[kept], kept)
        if len(kept) < len(sentences):
            sentences, finished, scores, tokens, caps = (p[kept] for p in (sentences, finished, scores, tokens, caps))
    outputs = [row[: row.index(END)] for row in best_tokens.tolist()]
    return [
        Hypothesis(output, score, len(output) == limit)
        for output, score, limit in zip(outputs, best_scores.tolist(), limits, strict=True)
    ]
