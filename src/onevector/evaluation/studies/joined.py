"""The same short sentences, translated alone and joined: content is fixed, and only length varies."""

import math
import random
from collections.abc import Callable, Sequence

import numpy as np

from onevector.config.schema import LengthUnit
from onevector.data.joins import JOIN_COUNTS, longest_part
from onevector.data.languages import length_of
from onevector.evaluation.bootstrap import interval, resampled_bleu
from onevector.evaluation.sentence_stats import SentenceStats, bleu
from onevector.evaluation.studies import StudyContext
from onevector.evaluation.study_results import Join, Joined
from onevector.storage.text import Pair

_MOST_SENTENCES = 1200


def study(context: StudyContext) -> Joined | None:
    settings, unit, longest = context.settings, context.prepared.unit, longest_part(context.data)
    pairs = [p for p in context.pairs if 0 < length_of(p[0], unit) <= longest]
    random.Random(0).shuffle(pairs)

    def translate(sentences: list[str]) -> list[str]:
        return context.translator.texts(context.translator.search(sentences, **settings.search))

    tokenize = settings.tokenize or context.prepared.bleu_tokenizer(settings.split)
    joins = measure(translate, pairs[:_MOST_SENTENCES], tokenize, unit, settings.resamples)
    in_training = context.prepared.manifest["joins"] > 0
    return Joined(longest=longest, in_training=in_training, joins=joins) if joins else None


def measure(
    translate: Callable[[list[str]], list[str]],
    pairs: list[Pair],
    tokenize: str,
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
        inputs, scorer = _join(sources, count), SentenceStats([_join(references, count)], tokenize)
        together = alone if count == 1 else translate(inputs)
        counts = np.stack([scorer.bleu_columns(_join(alone, count)), scorer.bleu_columns(together)])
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
