"""What the models cost: the training that they got, and the `cost` and `speed` studies."""

from collections.abc import Callable
from functools import partial

import numpy as np

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.evaluation.study_results import Cost, CostAtLength, Speed
from onevector.reporting.charts import Panel, best_of_each_kind, draw_panels, thinned
from onevector.reporting.findings import few, shown_buckets, training_states
from onevector.reporting.sections import Section, measured
from onevector.reporting.tables import Table
from onevector.reporting.words import number, span, subject

_DEPTH_NOTE = (
    " A CPU's time follows the total work, so it cannot show what a shallow model gains on a GPU, which runs all "
    "positions at once. Read that from the sequential depth."
)
_FIT_FROM = 1024  # tokens; below that, fixed overheads flatten every line
_COSTS: dict[str, Callable[[CostAtLength], float]] = {
    "Forward time in ms": lambda row: 1000 * row.forward_seconds,
    "Backward time in ms": lambda row: 1000 * row.backward_seconds,
    "Peak memory in MB": lambda row: row.peak_bytes / 1e6,
    "Sequential depth in operations": lambda row: row.depth,
    "Numbers carried in a stream": lambda row: row.carried,
}


def tokens_in(system: SystemScores, bucket: BucketScores | None = None) -> int:
    """The target tokens that it trained on, as a mean over seeds."""
    runs = [np.array(run.tokens_by_length, int) for run in system.training]
    return round(np.mean([own.sum(where=bucket.bounds.holds(np.arange(len(own))) if bucket else True) for own in runs]))


def tokens_seen(results: Results) -> Section | None:
    if not (trained := {name: system for name, system in results.systems.items() if system.training}):
        return None
    buckets, long = shown_buckets(results), results.first.retention.long
    seen = {name: [tokens_in(system, bucket) for bucket in buckets] for name, system in trained.items()}
    shares = sorted(tokens_in(system, long) / max(1, tokens_in(system)) for system in trained.values())
    share = " to ".join(dict.fromkeys(f"{value:.1%}" for value in (shares[0], shares[-1])))
    rows = [[name, *map(str, [*seen[name], tokens_in(system)])] for name, system in trained.items()]
    panel = Panel({name: (None, [n / 1e6 for n in own]) for name, own in seen.items()}, {"ylabel": "Million tokens"})
    return Section(
        "Were long sentences trained on?",
        "The target tokens that each model trained on. A model does worse on lengths that it seldom saw. The lines of "
        f"models that saw the same batches lie on each other.{thinned(results)[1]}",
        f"Sentences of {long.label} {results.unit} held {share} of the tokens that a model trained on.",
        Table(["System", *(bucket.spelled for bucket in buckets), "All"], rows),
        partial(draw_panels, results, [panel]),
    )


def training(results: Results) -> Section | None:
    panel, rows = Panel({}, {"xlabel": "Training step", "ylabel": "Loss, nats per token"}), []
    for name, system in results.systems.items():
        for run in system.training:
            panel.lines.setdefault(name, run.losses("validation_loss"))
            panel.faint.append((name, run.losses("train_loss")))
            counts = run.seed, system.parameters, run.steps, run.best_step
            rows.append([name, run.device, *map(str, counts), f"{run.seconds / 60:.1f}"])
    if not rows:
        return None
    overfit, learning = training_states(results)
    states = {
        "Validation loss rose again for {}; the best step's weights are the ones scored.": overfit,
        "Validation loss was still falling at the last step for {}.": learning,
    }
    return Section(
        "How far did training get?",
        "Marked lines are each model's validation loss with its first seed, and faint ones training loss. A curriculum "
        f"can raise that as it lets longer sentences in, and a sampled softmax understates it.{thinned(results)[1]}",
        " ".join(state.format(few(names, results)) for state, names in states.items() if names)
        or "No model's validation loss clearly rises, or is still clearly falling at the end.",
        Table(["Model", "Device", "Seed", "Parameters", "Steps", "Best step", "Minutes"], rows, text_columns=2),
        partial(draw_panels, results, [panel]),
    )


def cost(results: Results) -> Section | None:
    if not (studies := measured(results, "cost", Cost)):
        return None
    devices = " and ".join(sorted({study.device for study in studies.values()}))
    caption = (
        f"Each encoder alone on one input, on {devices}. The number at the end of a line is its slope from "
        f"{_FIT_FROM:,} tokens on: 0 is constant, 1 linear, 2 quadratic.{_DEPTH_NOTE * ('CPU' in devices)}"
    )
    if "CPU" in devices and any(results.systems[name].encoder == "gru" for name in studies):
        caption += " On a CPU torch has a fused kernel for the LSTM and none for the GRU, which slows the GRU."
    panels, rows = [Panel({}, {"title": title, "xlabel": "Tokens"}, log="xy") for title in _COSTS], []
    for name, study in studies.items():
        for panel, value in zip(panels, _COSTS.values(), strict=True):
            panel.lines[name] = [row.tokens for row in study.lengths], list(map(value, study.lengths))
            panel.ends |= {} if (fitted := slope(study, value)) is None else {name: number(fitted, 2)}
        for row in study.lengths:
            rows.append([name, str(row.tokens), *(number(v(row), 2 * (i < 3)) for i, v in enumerate(_COSTS.values()))])
    facts = []
    if chained := [name for name, study in studies.items() if (slope(study, lambda row: row.depth) or 0) > 0.7]:
        facts.append(f"the price is that {subject(chained, 'reads', 'read')} only one token at a time")
    if streaming := [name for name, study in studies.items() if study.streams and study.lengths]:
        facts.append(f"the gain is that {subject(streaming, 'needs', 'need')} no more state for a longer input")
    return Section(
        "What does recurrence cost, and what does it gain?",
        caption,
        f"Here {'; '.join(facts)}." if facts else "No encoder here reads a token at a time, or keeps a fixed state.",
        Table(["System", "Tokens", *_COSTS], rows),
        partial(draw_panels, results, panels),
        notes=[f"{name} was measured no further: {study.stopped}." for name, study in studies.items() if study.stopped],
    )


def slope(study: Cost, value: Callable[[CostAtLength], float]) -> float | None:
    """The exponent of the power law that fits the long inputs."""
    points = [(row.tokens, value(row)) for row in study.lengths if row.tokens >= _FIT_FROM and value(row) > 0]
    return np.polyfit(np.log(points)[:, 0], np.log(points)[:, 1], 1)[0] if points[1:] else None


def speed(results: Results) -> Section | None:
    if not (studies := measured(results, "speed", Speed)):
        return None
    first, long, rows, costs = next(iter(studies.values())), results.first.retention.long, [], {}
    for name, study in studies.items():
        system = results.systems[name]
        quality, counts = system.retention.long, (system.parameters, study.depths[-1], study.held[-1])
        rows.append([name, number(quality.bleu), span(quality.ci), f"{study.tokens_a_second:.0f}", *map(str, counts)])
        costs[name] = (
            f"{name} scores {number(quality.bleu)} BLEU on long sentences, trains {study.tokens_a_second:,.0f} "
            f"tokens a second, has a depth of {study.depths[-1]:,} and holds {study.held[-1]:,} numbers."
        )
    titles, length = {"depths": "Sequential depth", "held": "Numbers held in search"}, f"{first.lengths[-1]} tokens"
    panels = [
        Panel({n: (s.lengths, getattr(s, key)) for n, s in studies.items()}, {"title": title, "xlabel": "Tokens"}, "xy")
        for key, title in titles.items()
    ]
    header = ["System", f"BLEU on {long.label} (n={long.n})", "95%", "Training tokens a second", "Parameters"]
    answer = " ".join([costs[name] for name in best_of_each_kind(results) if name in costs][:3])
    return Section(
        "What does each model cost to train and to run?",
        f"Training is timed on {first.device}.{_DEPTH_NOTE} Search holds the source as attention prepared it, and "
        f"the state of every hypothesis, for a translation as long as its source.{thinned(results)[1]}",
        f"{answer} Depths and numbers are for {length}.",
        Table([*header, *(f"{title} at {length}" for title in titles.values())], rows),
        partial(draw_panels, results, panels),
    )
