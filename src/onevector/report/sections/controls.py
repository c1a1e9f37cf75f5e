"""Other reasons for a curve to fall: short outputs, lengths seldom trained on, and too little training."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.report.findings import shown_buckets
from onevector.report.sections.section import Section
from onevector.report.style import GREY, bucket_axis, legend, styled
from onevector.report.tables import Table


def sections(results: Results) -> Iterator[Section]:
    yield Section(
        "length-ratio",
        "Do the outputs stop early?",
        "BLEU punishes short outputs. Where a line drops below 1, part of that system's loss is from stopping early.",
        partial(_length_ratio, results),
        2.7,
    )
    if all(system.training for system in results.systems.values()):
        buckets = shown_buckets(results)
        yield Section(
            "tokens-seen",
            "Were long sentences trained on?",
            "A model does worse on lengths that it seldom saw. Lines that coincide are models that saw the "
            "same amounts.",
            partial(_tokens_seen, results),
            2.7,
            table=Table(
                ["System", *(bucket.spelled for bucket in buckets)],
                [[name, *map(str, _seen(system, buckets))] for name, system in results.systems.items()],
            ),
        )
        yield Section(
            "training",
            "How far did training get?",
            "Marked lines are validation loss, and faint ones training loss. A length curriculum can raise "
            "the training loss as it lets longer sentences in, and a sampled softmax understates it.",
            partial(_training, results),
            2.7,
        )


def _length_ratio(results: Results, figure: Figure) -> None:
    axes = figure.subplots()
    count, lines = bucket_axis(axes, results), {}
    axes.axhline(1, color=GREY, linewidth=1)
    for name, system, style in styled(results):
        ratios = np.array([bucket.length_ratio for bucket in system.buckets[:count]], float)
        (lines[name],) = axes.plot(ratios, **style)
    axes.set_ylabel("Output / reference length")
    axes.set_ylim(min(0.8, axes.get_ylim()[0]), max(1.2, axes.get_ylim()[1]))
    legend(figure, lines)


def _seen(system: SystemScores, buckets: list[BucketScores]) -> list[int]:
    """Target tokens in each bucket, as a mean over seeds."""
    runs = [np.array(run.tokens_by_length) for run in system.training]
    return [
        round(np.mean([tokens[bucket.bounds.holds(np.arange(len(tokens)))].sum() for tokens in runs]))
        for bucket in buckets
    ]


def _tokens_seen(results: Results, figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    bucket_axis(axes, results)
    for name, system, style in styled(results):
        (lines[name],) = axes.plot(_seen(system, shown_buckets(results)), **style)
    axes.set_ylabel("Target tokens seen")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    legend(figure, lines)


def _training(results: Results, figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    for name, system, style in styled(results):
        faint = {"color": style["color"], "linewidth": 0.6, "alpha": 0.5}
        for run in system.training:
            for key, look in (("train_loss", faint), ("validation_loss", style)):
                rows = [row for row in run.history if key in row]
                (lines[name],) = axes.plot([row["step"] for row in rows], [row[key] for row in rows], **look)
    axes.set_xlabel("Training step")
    axes.set_ylabel("Loss in nats per token")
    axes.set_ylim(bottom=0)
    legend(figure, lines)
