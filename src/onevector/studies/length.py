"""Two studies of length itself: without harder content, and without search."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import torch

from onevector.config.schema import LengthUnit
from onevector.data.languages import length_of
from onevector.data.prepared import EncodedPair
from onevector.data.splits import JOIN_COUNTS, longest_part
from onevector.data.tokenizer import END, PAD, START
from onevector.evaluation.sentence_stats import SentenceStats, bleu, bleu_tokenizer, interval, resampled_bleu
from onevector.evaluation.study_results import Join, Joined, Loss, LossAtLength
from onevector.model.base import TranslationModel
from onevector.storage.text import Pair
from onevector.studies.context import Context, DoesNotApply
from onevector.translator import pad

_MOST_SENTENCES, _BATCH = 1200, 32


def joined(context: Context) -> Joined:
    """The same short sentences, translated alone and joined: content is fixed, and only length varies."""
    settings, unit, longest = context.evaluate, context.corpus.unit, longest_part(context.data)
    pairs = [p for p in context.pairs if 0 < length_of(p[0], unit) <= longest]
    random.Random(0).shuffle(pairs)

    def translate(sentences: list[str]) -> list[str]:
        return context.translator.texts(context.translator.search(sentences, **settings.search))

    tokenize = bleu_tokenizer(settings, context.corpus)
    joins = measure_joins(translate, pairs[:_MOST_SENTENCES], tokenize, unit, settings.resamples)
    in_training = context.corpus.manifest["joins"] > 0
    if not joins:
        raise DoesNotApply("there are too few short sentences")
    return Joined(longest=longest, in_training=in_training, joins=joins)


def measure_joins(
    translate: Callable[[list[str]], list[str]], pairs: list[Pair], tokenize: str, unit: LengthUnit, resamples: int
) -> list[Join]:
    # A number that every count divides, so that each join uses the very same sentences.
    pairs = pairs[: len(pairs) - len(pairs) % math.lcm(*JOIN_COUNTS)]
    if not pairs:
        return []
    sources, references = [source for source, _ in pairs], [reference for _, reference in pairs]
    alone, joins = translate(sources), []
    for count in (1, *JOIN_COUNTS):
        inputs, scorer = _join(sources, count), SentenceStats([_join(references, count)], tokenize)
        together = alone if count == 1 else translate(inputs)
        counts = np.stack([scorer.bleu_columns(_join(alone, count)), scorer.bleu_columns(together)])
        scores, resampled = bleu(counts.sum(1)), resampled_bleu(counts, resamples, [count])
        length = sum(length_of(line, unit) for line in inputs) / len(inputs)
        ci = interval(resampled[:, 1] - resampled[:, 0])
        joins.append(
            Join(sentences=count, n=len(inputs), mean_length=length, alone=scores[0], together=scores[1], ci=ci)
        )
    return joins


def _join(lines: Sequence[str], count: int) -> list[str]:
    return [" ".join(lines[start : start + count]) for start in range(0, len(lines), count)]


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
        if len(group) > 1:
            sources, targets = [list(source) for source in group], list(group.values())
            own, swapped = (_summed_loss(model, order, targets) for order in (sources, sources[1:] + sources[:1]))
            tokens = sum(len(target) + 1 for target in targets)
            rows.append(LossAtLength(length=length, n=len(group), tokens=tokens, own=own, swapped=swapped))
    if not rows:
        raise DoesNotApply("no two sentences have the same length")
    return Loss(lengths=rows)


@torch.inference_mode()
def _summed_loss(model: TranslationModel, sources: list[list[int]], targets: list[list[int]]) -> float:
    total, device = 0.0, model.output_bias.device
    for start in range(0, len(sources), _BATCH):
        source = pad([[*ids, END] for ids in sources[start : start + _BATCH]], device)
        target = pad([[START, *ids, END] for ids in targets[start : start + _BATCH]], device)
        logits, labels = model(source, target[:, :-1]).flatten(0, 1), target[:, 1:].flatten()
        total += torch.nn.functional.cross_entropy(logits, labels, ignore_index=PAD, reduction="sum").item()
    return total
