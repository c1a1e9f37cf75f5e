"""One batched beam search with length normalisation. Width 1 is greedy search."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from onevector.acceleration.products import matmul
from onevector.data.tokenizer import END, PAD, START
from onevector.models.decoder import Memory, State
from onevector.models.seq2seq import Seq2Seq

_GROUP = 64  # continuations


class Hypothesis(NamedTuple):
    tokens: list[int]  # without END
    score: float  # log-probability, END included, over length ** length_penalty
    capped: bool  # ended by the length cap and not by the model


class Stepper(Protocol):
    def advance(self, tokens: Tensor, step: int) -> Tensor:
        """The last tokens, [batch, beam] -> log-probabilities of the next, [batch, beam, vocabulary]."""

    def select(self, parents: Tensor, sentences: Tensor) -> None:
        """Go on with these sentences, [kept], each from these of its hypotheses, [kept, beam]."""


class ModelStepper:
    def __init__(self, model: Seq2Seq, source: Tensor):
        self.model, self.decoder = model, model.decoder
        self.memory, self.state = model.encode(source)
        self.weights = self.decoder.step_weights()

    def advance(self, tokens: Tensor, step: int) -> Tensor:
        distinct, places = tokens.unique(return_inverse=True)  # many hypotheses end in the same token
        gates = torch.embedding(matmul(self.model.embed(distinct), self.weights.token.T), places) + self.memory.gates
        bias = self.decoder.score_bias(self.memory, torch.tensor([step], device=tokens.device))
        self.state = self.decoder.step(gates, self.state, self.memory, bias, self.weights)
        return self.model.logits(self.state.output).log_softmax(-1)

    def select(self, parents: Tensor, sentences: Tensor) -> None:
        rows = (sentences[:, None] * self.state.hidden.shape[1] + parents).flatten()
        self.state = State(
            *(part.flatten(0, 1).index_select(0, rows).unflatten(0, parents.shape) for part in self.state)
        )
        if len(sentences) < len(self.memory.summary):
            self.memory = Memory(*(part.index_select(0, sentences) for part in self.memory))


def output_cap(source_tokens: int) -> int:
    """Generous, and growing with the source: a tight cap would make long sentences look hard."""
    return 2 * source_tokens + 20


def beam_search(
    stepper: Stepper, caps: Tensor, beam: int, length_penalty: float = 1.0, banned: Sequence[int] = ()
) -> list[Hypothesis]:
    """The best hypothesis for each sentence. caps: [batch], the most tokens that each may have."""
    batch, device = len(caps), caps.device
    best = [Hypothesis([], -math.inf, False)] * batch
    # Each row below is a sentence still being searched; finished ones are dropped.
    sentence_ids = torch.arange(batch, device=device)
    best_scores = torch.full((batch,), -math.inf, device=device)
    finished = torch.zeros(batch, dtype=torch.long, device=device)
    scores = torch.zeros(batch, 1, device=device)  # [rows, beam]
    tokens = torch.full((batch, 1, 1), START, device=device)  # [rows, beam, step + 1]

    for step in range(int(caps.max()) + 1):
        log_probs = stepper.advance(tokens[:, :, -1], step)
        log_probs[:, :, [PAD, START, *banned]] = -math.inf
        if (capped := caps == step).any():
            log_probs[capped, :, END + 1 :] = log_probs[capped, :, :END] = -math.inf
        scores, parents, chosen = _best_continuations(scores, log_probs, beam)
        rows = torch.arange(len(scores), device=device)
        tokens = torch.cat([tokens[rows[:, None], parents], chosen[:, :, None]], 2)

        ended = (chosen == END) & scores.isfinite()
        normaliser = (step + 1) ** length_penalty
        ended_scores, slots = torch.where(ended, scores / normaliser, -math.inf).max(1)
        for row in (ended_scores > best_scores).nonzero()[:, 0].tolist():
            output = tokens[row, slots[row], 1:-1].tolist()
            best[sentence_ids[row]] = Hypothesis(output, float(ended_scores[row]), bool(capped[row]))
        best_scores = torch.maximum(best_scores, ended_scores)
        finished += ended.sum(1)
        scores = scores.masked_fill(chosen == END, -math.inf)

        # Stop when nothing alive could win, or when a beam's worth have ended and none alive is ahead.
        leader = scores.amax(1)
        could_win = leader / (caps + 1) ** length_penalty > best_scores
        kept = (could_win & ((finished < beam) | (leader / normaliser > best_scores))).nonzero()[:, 0]
        if not len(kept):
            break
        stepper.select(parents[kept], kept)
        sentence_ids, best_scores, finished, scores, tokens, caps = (
            part[kept] for part in (sentence_ids, best_scores, finished, scores, tokens, caps)
        )
    return best


def _best_continuations(scores: Tensor, log_probs: Tensor, beam: int) -> tuple[Tensor, Tensor, Tensor]:
    """The top `beam` of each row's hypotheses times the vocabulary: scores, parents and tokens, [rows, beam]."""
    vocabulary = log_probs.shape[-1]
    totals = log_probs.add_(scores[:, :, None]).flatten(1)
    # topk is slow and max is fast, so first narrow the field: the best k lie in the k groups with the best maxima.
    (rows, size), device = totals.shape, totals.device
    members = min(_GROUP, size)
    groups = size // members
    maxima = totals[:, : groups * members].unflatten(1, (members, groups)).amax(1)  # [rows, groups]
    grouped = maxima.topk(min(beam, groups)).indices[:, :, None] + groups * torch.arange(members, device=device)
    left_over = torch.arange(groups * members, size, device=device).expand(rows, -1)
    candidates = torch.cat([grouped.flatten(1), left_over], 1)
    scores, chosen = totals.gather(1, candidates).topk(min(beam, size))
    flat = candidates.gather(1, chosen)
    return scores, flat // vocabulary, flat % vocabulary
