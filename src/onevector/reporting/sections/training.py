"""The training that the models got: how far it came, and on which lengths."""

from functools import partial

import numpy as np

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.reporting.charts import Line, Panel, draw_panels, thinned
from onevector.reporting.judging import shown_buckets, training_states
from onevector.reporting.sections import Section
from onevector.reporting.tables import Table
from onevector.reporting.words import few, number


def tokens_in(system: SystemScores, bucket: BucketScores | None = None) -> int:
    """The target tokens that it trained on, as a mean over seeds."""
    totals = []
    for run in system.training:
        by_length = np.array(run.tokens_by_length, int)
        totals.append(by_length[bucket.bounds.holds(np.arange(len(by_length)))].sum() if bucket else by_length.sum())
    return round(float(np.mean(totals)))


def tokens_seen(results: Results) -> Section | None:
    trained = {name: system for name, system in results.systems.items() if system.training}
    if not trained:
        return None
    buckets = shown_buckets(results)
    long = results.first.retention.long
    seen = {name: [tokens_in(system, bucket) for bucket in buckets] for name, system in trained.items()}
    shares = [tokens_in(system, long) / max(1, tokens_in(system)) for system in trained.values()]
    share = " to ".join(dict.fromkeys(f"{value:.1%}" for value in (min(shares), max(shares))))
    rows = [[name, *map(str, [*seen[name], tokens_in(system)])] for name, system in trained.items()]
    panel = Panel({name: (None, np.array(tokens) / 1e6) for name, tokens in seen.items()}, {"ylabel": "Million tokens"})
    return Section(
        title="Were long sentences trained on?",
        caption="The target tokens that each model trained on. A model does worse on lengths that it seldom saw. The "
        f"lines of models that saw the same batches lie on each other.{thinned(results).note}",
        conclusion=f"Sentences of {long.label} {results.unit} held {share} of the tokens that a model trained on.",
        table=Table(["System", *(bucket.spelled for bucket in buckets), "All"], rows),
        draw=partial(draw_panels, results, [panel]),
    )


def training_table(results: Results) -> Table:
    rows = []
    for name, system in results.systems.items():
        for run in system.training:
            device = f"{run.device}, {run.precision}" if run.precision else run.device
            counts = run.seed, system.parameters, run.stopped_at or run.steps, run.best_step
            rows.append([name, device, *map(str, counts), number(run.validation_loss, 3), f"{run.seconds / 60:.1f}"])
    header = ["Model", "Device", "Seed", "Parameters", "Steps", "Best step", "Best validation loss", "Minutes"]
    return Table(header, rows, text_columns=2)


def _line(losses: dict[int, float]) -> Line:
    return list(losses), list(losses.values())


def training(results: Results) -> Section | None:
    panel = Panel({}, {"xlabel": "Training step", "ylabel": "Loss, nats per token"})
    for name, system in results.systems.items():
        for run in system.training:
            panel.lines.setdefault(name, _line(run.losses("validation_loss")))
            panel.faint.append((name, _line(run.losses("train_loss"))))
            if system.seeds:
                panel.dots.append((name, _line(run.losses("validation_loss"))))
    if not panel.lines:
        return None
    overfit, learning = training_states(results)
    sentences = []
    if overfit:
        sentences.append(
            f"Validation loss rose again for {few(overfit, results)}; the best step's weights are the ones scored."
        )
    if learning:
        sentences.append(f"Validation loss was still falling at the last step for {few(learning, results)}.")
    seeds = ", dots that of each seed" if results.has_seeds else ""
    return Section(
        title="How far did training get?",
        caption=f"Marked lines are each model's validation loss with its first seed{seeds}, and faint ones training "
        "loss. A curriculum can raise that as it lets longer sentences in, and a sampled softmax understates it. To "
        f"choose between settings, go by the best validation loss, and not by test BLEU.{thinned(results).note}",
        conclusion=" ".join(sentences)
        or "No model's validation loss clearly rises, or is still clearly falling at the end.",
        table=training_table(results),
        draw=partial(draw_panels, results, [panel]),
    )
