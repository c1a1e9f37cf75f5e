"""Two studies of length itself: without harder content, and without search."""

import math
import random
from collections import defaultdict
from collections.abc import Callable

import torch

from onevector.config.schema import LengthUnit
from onevector.data.prepared import EncodedPair
from onevector.data.scripts import length_of
from onevector.data.splits import JOIN_COUNTS, longest_part
from onevector.data.tokenizer import END, PAD, START
from onevector.evaluation import joining
from onevector.evaluation.intervals import over_sentences
from onevector.evaluation.sentence_stats import default_bleu_tokenizer
from onevector.evaluation.study_results import Join, Joined, Loss, LossAtLength
from onevector.model.base import TranslationModel
from onevector.storage.text import Pair
from onevector.studies.context import Context, DoesNotApply
from onevector.translator import pad

_MOST_SENTENCES = 1200
_BATCH = 32


def joined(context: Context) -> Joined:
    """The same short sentences, translated alone and joined: content is fixed, and only length varies."""
    settings = context.evaluate
    unit = context.corpus.unit
    longest = longest_part(context.data)
    pairs = [(source, target) for source, target in context.pairs if 0 < length_of(source, unit) <= longest]
    random.Random(0).shuffle(pairs)

    def translate(sentences: list[str]) -> list[str]:
        return context.translator.texts(context.translator.search(sentences, **settings.search))

    tokenize = settings.tokenize or default_bleu_tokenizer([target for _, target in context.pairs])
    joins = measure_joins(translate, pairs[:_MOST_SENTENCES], tokenize, unit, settings.resamples)
    if not joins:
        raise DoesNotApply("there are too few short sentences")
    return Joined(longest=longest, in_training=context.corpus.manifest["joins"] > 0, joins=joins)


def measure_joins(
    translate: Callable[[list[str]], list[str]], pairs: list[Pair], tokenize: str, unit: LengthUnit, resamples: int
) -> list[Join]:
    # A number that every count divides, so that each join uses the very same sentences.
    pairs = pairs[: len(pairs) - len(pairs) % math.lcm(*JOIN_COUNTS)]
    if not pairs:
        return []
    sources = [source for source, _ in pairs]
    references = [reference for _, reference in pairs]
    alone = translate(sources)
    joins = []
    for size in (1, *JOIN_COUNTS):
        runs = joining.consecutive_runs([True] * len(pairs), size)
        inputs = [" ".join(sources[line] for line in run) for run in runs]  # as training joins them
        together = alone if size == 1 else translate(inputs)
        rows, control = joining.bleu_rows(together, alone, [references], runs, tokenize)
        together_bleu, alone_bleu = joining.paired_bleu(rows, control, resamples, size)
        join = Join(
            sentences=size,
            n=len(inputs),
            mean_length=sum(length_of(text, unit) for text in inputs) / len(inputs),
            alone=alone_bleu[0],
            together=together_bleu[0],
            ci=over_sentences(together_bleu - alone_bleu).ci,
        )
        joins.append(join)
    return joins


def loss(context: Context) -> Loss:
    """Teacher-forced loss by length, with the true source and with another's."""
    return measure_loss(context.model_of_ids(), context.held_out())


def measure_loss(model: TranslationModel, pairs: list[EncodedPair]) -> Loss:
    # Keyed by source, so that a repeated sentence is never swapped for itself.
    by_length: dict[int, dict[tuple[int, ...], list[int]]] = defaultdict(dict)
    for source, target, length in pairs:
        by_length[length].setdefault(tuple(source), target)
    rows = []
    for length, group in sorted(by_length.items()):
        if len(group) < 2:
            continue
        sources = [list(source) for source in group]
        targets = list(group.values())
        row = LossAtLength(
            length=length,
            n=len(group),
            tokens=sum(len(target) + 1 for target in targets),
            own=_summed_loss(model, sources, targets),
            swapped=_summed_loss(model, sources[1:] + sources[:1], targets),
        )
        rows.append(row)
    if not rows:
        raise DoesNotApply("no two sentences have the same length")
    return Loss(lengths=rows)


@torch.inference_mode()
def _summed_loss(model: TranslationModel, sources: list[list[int]], targets: list[list[int]]) -> float:
    total = 0.0
    for start in range(0, len(sources), _BATCH):
        source = pad([[*ids, END] for ids in sources[start : start + _BATCH]], model.device)
        target = pad([[START, *ids, END] for ids in targets[start : start + _BATCH]], model.device)
        logits = model(source, target[:, :-1]).flatten(0, 1)
        labels = target[:, 1:].flatten()
        total += torch.nn.functional.cross_entropy(logits, labels, ignore_index=PAD, reduction="sum").item()
    return total
