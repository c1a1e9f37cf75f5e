"""Other reasons for a curve to fall: short outputs, lengths seldom trained on, and too little training."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.report.findings import listed, shown_buckets, training_advice
from onevector.report.sections.section import Section
from onevector.report.style import GREY, bucket_axis, legend, styled
from onevector.report.tables import Table

FILES = ["length-ratio", "tokens-seen", "training"]
_SHORT = 0.9  # of the references' length


def sections(results: Results) -> Iterator[Section]:
    buckets, unit = shown_buckets(results), results.unit
    ratios = {
        name: [(b.length_ratio or 0, b.label) for b in s.buckets if not b.thin] for name, s in results.systems.items()
    }
    short = [
        f"{name} ({min(own)[0]:.0%} on {min(own)[1]} {unit})"
        for name, own in ratios.items()
        if own and min(own)[0] < _SHORT
    ]
    answer = f"No. In every well-filled bucket, outputs are at least {_SHORT:.0%} as long as the references."
    yield Section(
        "length-ratio",
        "Do the outputs stop early?",
        "BLEU punishes short outputs. Where a line drops below 1, part of that system's loss is from stopping early.",
        f"Outputs fall short of the references' length for {listed(short)}."
        if short
        else answer
        if any(ratios.values())
        else "There are too few sentences to tell.",
        partial(_length_ratio, results),
        2.5,
    )
    if not (trained := {name: system for name, system in results.systems.items() if system.training}):
        return
    long = results.first.retention.long
    shares = sorted(tokens_seen(system, [long])[0] / max(1, all_tokens(system)) for system in trained.values())
    share = " to ".join(dict.fromkeys(f"{value:.1%}" for value in (shares[0], shares[-1])))
    rows = [[name, *map(str, [*tokens_seen(system, buckets), all_tokens(system)])] for name, system in trained.items()]
    yield Section(
        "tokens-seen",
        "Were long sentences trained on?",
        "A model does worse on lengths that it seldom saw. Lines that coincide are models that saw the same amounts.",
        f"Sentences of {long.label} {unit} held {share} of the tokens that a model trained on.",
        partial(_draw_tokens, results),
        2.5,
        tables={"tokens-seen": Table(["System", *(bucket.spelled for bucket in buckets), "All"], rows)},
    )
    yield Section(
        "training",
        "How far did training get?",
        "Marked lines are validation loss, and faint ones training loss. A length curriculum can raise "
        "the training loss as it lets longer sentences in, and a sampled softmax understates it.",
        " ".join(training_advice(results))
        or "No model's validation loss clearly rises, or is still clearly falling at the end.",
        partial(_training, results),
        2.7,
        tables={"training": _runs(trained)},
    )


def _runs(trained: dict[str, SystemScores]) -> Table:
    rows = [
        [
            name,
            run.device,
            *map(str, (run.seed, system.parameters, run.steps, run.best_step)),
            f"{run.seconds / 60:.1f}",
        ]
        for name, system in trained.items()
        for run in system.training
    ]
    return Table(["Model", "Device", "Seed", "Parameters", "Steps", "Best step", "Minutes"], rows, text_columns=2)


def _length_ratio(results: Results, figure: Figure) -> None:
    axes = figure.subplots()
    count, lines = bucket_axis(axes, results), {}
    axes.axhline(1, color=GREY, linewidth=1)
    for name, system, style in styled(results):
        ratios = np.array([bucket.length_ratio for bucket in system.buckets[:count]], float)
        (lines[name],) = axes.plot(ratios, **style)
    axes.set_ylabel("Output / reference")
    axes.set_ylim(min(0.8, axes.get_ylim()[0]), max(1.2, axes.get_ylim()[1]))
    legend(figure, lines)


def all_tokens(system: SystemScores) -> int:
    return round(np.mean([sum(run.tokens_by_length) for run in system.training]))


def tokens_seen(system: SystemScores, buckets: list[BucketScores]) -> list[int]:
    """Target tokens in each bucket, as a mean over seeds."""
    runs = [np.array(run.tokens_by_length, int) for run in system.training]
    return [
        round(np.mean([tokens[bucket.bounds.holds(np.arange(len(tokens)))].sum() for tokens in runs]))
        for bucket in buckets
    ]


def _draw_tokens(results: Results, figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    bucket_axis(axes, results)
    for name, system, style in styled(results):
        if system.training:
            (lines[name],) = axes.plot(tokens_seen(system, shown_buckets(results)), **style)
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
    axes.set_ylabel("Loss, nats per token")
    axes.set_ylim(bottom=0)
    legend(figure, lines)
