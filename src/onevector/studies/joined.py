"""The same short sentences, translated alone and joined: content is fixed, and only length varies."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.data.joins import JOIN_COUNTS, longest_part
from onevector.data.languages import length_of
from onevector.evaluation.bootstrap import interval, resampled_bleu
from onevector.evaluation.counts import SentenceStats, bleu
from onevector.evaluation.measurements import Join, Joined
from onevector.storage.text import Pair
from onevector.studies.context import StudyContext

_MOST_SENTENCES = 1200


def study(context: StudyContext) -> Joined | None:
    settings, unit, longest = context.settings, context.prepared.unit, longest_part(context.data)
    pairs = [p for p in context.prepared.sentences(settings.split) if 0 < length_of(p[0], unit) <= longest]
    random.Random(0).shuffle(pairs)
    translate = partial(context.translator.translate, **settings.search)
    counter = partial(SentenceStats, language=context.data.target_lang, tokenize=settings.tokenize)
    joins = measure(translate, pairs[:_MOST_SENTENCES], counter, unit, settings.resamples)
    in_training = context.prepared.manifest["joins"] > 0
    return Joined(longest=longest, in_training=in_training, joins=joins) if joins else None


def measure(
    translate: Callable[[list[str]], list[str]],
    pairs: list[Pair],
    counter: Callable[[list[str]], SentenceStats],
    unit: LengthUnit,
    resamples: int,
) -> list[Join]:
    # A number that every count divides, so that each join uses the very same sentences.
    pairs = pairs[: len(pairs) - len(pairs) % math.lcm(*JOIN_COUNTS)]
    if not pairs:
        return []
    sources, references = [source for source, _ in pairs], [reference for _, reference in pairs]
    alone, joins = translate(sources), []
    for count in (1, *JOIN_COUNTS):
        inputs, scorer = _join(sources, count), counter(_join(references, count))
        together = alone if count == 1 else translate(inputs)
        counts = np.stack([scorer.count(_join(alone, count)), scorer.count(together)])
        scores, resampled = bleu(counts.sum(1)), resampled_bleu(counts, resamples, [count])
        joins.append(
            Join(
                sentences=count,
                n=len(inputs),
                mean_length=sum(length_of(line, unit) for line in inputs) / len(inputs),
                alone=scores[0],
                together=scores[1],
                ci=interval(resampled[:, 1] - resampled[:, 0]),
            )
        )
    return joins


def _join(lines: Sequence[str], count: int) -> list[str]:
    return [" ".join(lines[start : start + count]) for start in range(0, len(lines), count)]
