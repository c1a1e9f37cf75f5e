"""The studies of length: short sentences joined, and the loss without any search."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.evaluation.study_results import Joined, Loss
from onevector.reporting.charts import Panel, draw_panels, thinned
from onevector.reporting.judging import shown_buckets
from onevector.reporting.sections import Section, left_out, measured
from onevector.reporting.tables import Table
from onevector.reporting.words import few, listed, number, span

# A loss is clearly worse if it is higher by this share and these nats, and gains this share or less from its source.
_HIGHER_BY_SHARE, _HIGHER_BY_NATS, _LESS_GAIN = 0.05, 0.02, 0.9


def joined(results: Results) -> Section | None:
    studies = measured(results, "joined", Joined)
    if not studies:
        return None
    first = next(iter(studies.values()))
    sizes = [join.sentences for join in first.joins]
    ticks = [f"{join.sentences}\n{join.mean_length:.0f} {results.unit}" for join in first.joins]
    panel = Panel({}, {"xticks": sizes, "xticklabels": ticks, "xlabel": "Sentences joined", "ylabel": "BLEU"})
    rows = []
    for name, study in studies.items():
        panel.lines[name] = sizes, [join.together for join in study.joins]
        panel.faint.append((name, (sizes, [join.alone for join in study.joins])))
        for join in study.joins:
            scores = map(number, (join.mean_length, join.alone, join.together))
            rows.append([name, str(join.sentences), *scores, span(join.ci)])
    held = (
        "such joins." if first.in_training else "no such joins (data.joins), so a drop may only mean that they are new."
    )
    return Section(
        title="Is it length itself?",
        caption=f"The same {first.joins[0].n} test sentences of up to {first.longest} {results.unit}, joined before "
        "translation (marked lines) or after it (faint lines), and scored on the same references. The training data "
        f"held {held}",
        conclusion=_what_joining_costs(studies),
        table=Table(
            ["System", "Joined", f"Mean {results.unit}", "BLEU alone", "BLEU joined", "95% of the change"], rows
        ),
        draw=partial(draw_panels, results, [panel]),
        notes=left_out(results, "joined"),
    )


def _what_joining_costs(studies: dict[str, Joined]) -> str:
    costs = [f"{join_cost(study):.0%} for {name}" for name, study in studies.items() if join_cost(study)]
    if not costs:
        return "With the content fixed, length alone costs no system anything clear."
    text = f"With the content fixed, length alone lowers BLEU by {listed(costs)}."
    steady = [name for name, study in studies.items() if not join_cost(study)]
    return f"{text} It costs {listed(steady)} nothing clear." if steady else text


def join_cost(study: Joined) -> float:
    """The share of BLEU that the longest join loses, or 0 if it loses nothing clear."""
    last = study.joins[-1]
    return 1 - last.together / last.alone if last.ci and last.ci[1] < 0 else 0


class PooledLoss(NamedTuple):
    """In nats for each token."""

    loss: float
    rise: float  # with another sentence's source


def pooled(study: Loss, bucket: BucketScores) -> PooledLoss:
    rows = [row for row in study.lengths if bucket.bounds.holds(np.array(row.length))]
    tokens = sum(row.tokens for row in rows) or math.nan
    return PooledLoss(sum(row.own for row in rows) / tokens, sum(row.swapped - row.own for row in rows) / tokens)


def worsens(study: Loss, system: SystemScores) -> bool:
    """Whether long sentences have a clearly higher loss, and gain clearly less from their source."""
    short, long = pooled(study, system.retention.short), pooled(study, system.retention.long)
    return long.loss > (1 + _HIGHER_BY_SHARE) * short.loss + _HIGHER_BY_NATS and long.rise < _LESS_GAIN * short.rise


def loss(results: Results) -> Section | None:
    studies = measured(results, "loss", Loss)
    if not studies:
        return None
    buckets = shown_buckets(results)
    losses = Panel({}, {"title": "Loss, nats per token"})
    rises = Panel({}, {"title": "Rise with a swapped source"})
    rows = []
    for name, study in studies.items():
        by_bucket = [pooled(study, bucket) for bucket in buckets]
        losses.lines[name] = None, [each.loss for each in by_bucket]
        rises.lines[name] = None, [each.rise for each in by_bucket]
        for bucket, each in zip(buckets, by_bucket, strict=True):
            rows.append([name, bucket.spelled, number(each.loss, 3), number(each.rise, 3)])
    if worse := [name for name, study in studies.items() if worsens(study, results.systems[name])]:
        answer = (
            "Not only. With no search, long sentences are still predicted worse, with less help from the source, by "
            f"{few(worse, results)}."
        )
    else:
        answer = "With no search, no system both predicts long sentences worse and gets less from their source."
    return Section(
        title="Is it the search?",
        caption="No search is involved here: the model is fed the reference. The second panel shows how much its loss "
        "rises when the source is swapped for another of the same length, which is how much the model gets from its "
        f"source.{thinned(results).note}",
        conclusion=answer,
        table=Table(["System", f"Source {results.unit}", losses.settings["title"], rises.settings["title"]], rows),
        draw=partial(draw_panels, results, [losses, rises]),
        notes=left_out(results, "loss"),
    )
