"""What the models were trained on, and how far they got."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.report.findings import few, shown_buckets, training_states
from onevector.report.sections import Section
from onevector.report.style import bucket_axis, legend, nth_style, styled, thinned
from onevector.report.tables import Table

FILES = ["tokens-seen", "training"]


def sections(results: Results) -> Iterator[Section]:
    if not (trained := {name: system for name, system in results.systems.items() if system.training}):
        return
    buckets, long = shown_buckets(results), results.first.retention.long
    shares = sorted(tokens_seen(system, [long])[0] / max(1, all_tokens(system)) for system in trained.values())
    share = " to ".join(dict.fromkeys(f"{value:.1%}" for value in (shares[0], shares[-1])))
    rows = [[name, *map(str, [*tokens_seen(system, buckets), all_tokens(system)])] for name, system in trained.items()]
    yield Section(
        "tokens-seen",
        "Were long sentences trained on?",
        "A model does worse on lengths that it seldom saw. Models that saw the same batches share a line.",
        f"Sentences of {long.label} {results.unit} held {share} of the tokens that a model trained on.",
        partial(_draw_tokens, results),
        2.5,
        tables={"tokens-seen": Table(["System", *(bucket.spelled for bucket in buckets), "All"], rows)},
    )
    (overfit, learning), (drawn, left_out) = training_states(results), thinned(results)
    states = {
        "Validation loss rose again for {}; the best step's weights are the ones scored.": overfit,
        "Validation loss was still falling at the last step for {}.": learning,
    }
    yield Section(
        "training",
        "How far did training get?",
        "Marked lines are validation loss, and faint ones training loss. A curriculum can raise the training loss as "
        f"it lets longer sentences in, and a sampled softmax understates it.{left_out}",
        " ".join(state.format(few(names, results)) for state, names in states.items() if names)
        or "No model's validation loss clearly rises, or is still clearly falling at the end.",
        partial(_training, drawn),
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
    alike: dict[tuple[int, ...], list[str]] = {}
    for name, system in results.systems.items():
        if system.training:
            alike.setdefault(tuple(tokens_seen(system, shown_buckets(results))), []).append(name)
    for place, (tokens, names) in enumerate(alike.items()):
        label = f"{names[0]} and {len(names) - 1} more" if names[1:] else names[0]
        (lines[label],) = axes.plot(tokens, **nth_style(place))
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
