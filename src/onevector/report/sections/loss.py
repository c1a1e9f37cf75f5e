"""The teacher-forced loss study."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.evaluation.study_results import Loss
from onevector.report.findings import few, shown_buckets
from onevector.report.sections import Section, measured
from onevector.report.style import bucket_axis, legend, thinned
from onevector.report.tables import Table
from onevector.report.words import number


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "loss", Loss)):
        return
    rows = [
        [name, bucket.spelled, *(number(value, 3) for value in pooled(study, bucket))]
        for name, study, _ in systems
        for bucket in shown_buckets(results)
    ]
    worse = [name for name, study, _ in systems if worsens(study, results.systems[name])]
    yield Section(
        "loss",
        "Is it the search?",
        "No search is involved here: the model is fed the reference. Above, its loss. Below, how much that "
        "rises when the source is swapped for another of the same length, which is how much the model gets "
        f"from its source.{thinned(results)[1]}",
        f"Not only. With no search, long sentences are still predicted worse, with less help from the source, by "
        f"{few(worse, results)}."
        if worse
        else "With no search, no system both predicts long sentences worse and gets less from their source.",
        partial(_draw, thinned(results)[0]),
        4.6,
        tables={"loss": Table(["System", f"Source {results.unit}", "Loss", "Rise with a swapped source"], rows)},
    )


def pooled(study: Loss, bucket: BucketScores) -> tuple[float, float]:
    """The loss for each token, and its rise."""
    rows = [row for row in study.lengths if bucket.bounds.holds(np.array(row.length))]
    tokens = sum(row.tokens for row in rows) or math.nan
    return sum(row.own for row in rows) / tokens, sum(row.swapped - row.own for row in rows) / tokens


def worsens(study: Loss, system: SystemScores) -> bool:
    """Whether long sentences have a clearly higher loss, and gain clearly less from their source."""
    (short, short_rise), (long, long_rise) = pooled(study, system.retention.short), pooled(study, system.retention.long)
    return long > 1.05 * short + 0.02 and long_rise < 0.9 * short_rise


def _draw(results: Results, figure: Figure) -> None:
    panels, lines = figure.subplots(2, sharex=True), {}
    bucket_axis(panels[1], results)
    for name, study, style in measured(results, "loss", Loss):
        columns = zip(*(pooled(study, bucket) for bucket in shown_buckets(results)), strict=True)
        for axes, values in zip(panels, columns, strict=True):
            (lines[name],) = axes.plot(values, **style)
    for axes, label in zip(panels, ("Loss, nats per token", "Rise if swapped"), strict=True):
        axes.set_ylabel(label)
        axes.set_ylim(min(0, axes.get_ylim()[0]), 1.05 * axes.get_ylim()[1])
    legend(figure, lines)
