"""The studies of length and of the vector: joins, the loss, the probe and the gradient's path."""

import math
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from onevector.evaluation.results import BucketScores, Results, SystemScores
from onevector.evaluation.study_results import Gradients, Joined, Loss, PathLength, Probe
from onevector.reporting.charts import Panel, draw_panels, thinned
from onevector.reporting.findings import few, shown_buckets
from onevector.reporting.sections import Section, measured
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number, span

_FEWEST = 20  # tokens in a cell of the probe's map that is drawn


def joined(results: Results) -> Section | None:
    if not (studies := measured(results, "joined", Joined)):
        return None
    first, rows = next(iter(studies.values())), []
    counts, ticks = zip(
        *((j.sentences, f"{j.sentences}\n{j.mean_length:.0f} {results.unit}") for j in first.joins), strict=True
    )
    panel = Panel({}, {"xticks": counts, "xticklabels": ticks, "xlabel": "Sentences joined", "ylabel": "BLEU"})
    for name, study in studies.items():
        panel.lines[name] = counts, [join.together for join in study.joins]
        panel.faint.append((name, (counts, [join.alone for join in study.joins])))
        rows += [
            [name, str(j.sentences), *map(number, (j.mean_length, j.alone, j.together)), span(j.ci)]
            for j in study.joins
        ]
    costs = [f"{join_cost(study):.0%} for {name}" for name, study in studies.items() if join_cost(study)]
    steady = [name for name, study in studies.items() if not join_cost(study)]
    answer = f"lowers BLEU by {listed(costs)}." if costs else "costs no system anything clear."
    held = (
        "such joins." if first.in_training else "no such joins (data.joins), so a drop may only mean that they are new."
    )
    return Section(
        "Is it length itself?",
        f"The same {first.joins[0].n} test sentences of up to {first.longest} {results.unit}, joined before "
        "translation (marked lines) or after it (faint lines), and scored on the same references. The training data "
        f"held {held}",
        f"With the content fixed, length alone {answer}"
        + (f" It costs {listed(steady)} nothing clear." if costs and steady else ""),
        Table(["System", "Joined", f"Mean {results.unit}", "BLEU alone", "BLEU joined", "95% of the change"], rows),
        partial(draw_panels, results, [panel]),
    )


def join_cost(study: Joined) -> float:
    """The share of BLEU that the longest join loses, or 0 if it loses nothing clear."""
    last = study.joins[-1]
    return 1 - last.together / last.alone if last.ci and last.ci[1] < 0 else 0


def loss(results: Results) -> Section | None:
    if not (studies := measured(results, "loss", Loss)):
        return None
    buckets, titles = shown_buckets(results), ["Loss, nats per token", "Rise with a swapped source"]
    values = {name: np.array([pooled(study, bucket) for bucket in buckets]) for name, study in studies.items()}
    rows = [
        [name, b.spelled, *(number(v, 3) for v in values[name][i])] for name in values for i, b in enumerate(buckets)
    ]
    panels = [Panel({name: (None, own[:, i]) for name, own in values.items()}, {"title": titles[i]}) for i in (0, 1)]
    worse = [name for name, study in studies.items() if worsens(study, results.systems[name])]
    return Section(
        "Is it the search?",
        "No search is involved here: the model is fed the reference. The second panel shows how much its loss rises "
        "when the source is swapped for another of the same length, which is how much the model gets from its "
        f"source.{thinned(results)[1]}",
        f"Not only. With no search, long sentences are still predicted worse, with less help from the source, by "
        f"{few(worse, results)}."
        if worse
        else "With no search, no system both predicts long sentences worse and gets less from their source.",
        Table(["System", f"Source {results.unit}", *titles], rows),
        partial(draw_panels, results, panels),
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


def probe(results: Results) -> Section | None:
    if not (studies := measured(results, "probe", Probe)):
        return None
    quarters = {name: _by_quarter(study) for name, study in studies.items()}
    rows = [[name, lengths, str(n), *map(number, found)] for name in quarters for lengths, n, *found in quarters[name]]
    gains = {name: [own[i][2] - own[i][3] for i in (0, -1)] for name, own in quarters.items()}
    named = "; ".join(f"for {name}, by {short:.0f} and {long:.0f}" for name, (short, long) in gains.items())
    fades = all(long < short - 2 for short, long in gains.values())
    return Section(
        "What does the vector remember?",
        "How often a probe names the source token at each position from the frozen summary alone, on held-out "
        "sentences. The probe on the right gets another sentence's summary, so it shows what guessing achieves.",
        f"The probe beats guessing by these percentage points on the shortest and on the longest sentences: {named}."
        + " The longer the sentence, the less of it can be read back from the vector." * fades,
        Table(["System", "Source tokens", "Tokens probed", "Recovered, %", "Shuffled, %"], rows),
        partial(_draw_probes, studies),
    )


def _by_quarter(study: Probe) -> list[tuple[str, int, float, float]]:
    """For each quarter of the range of lengths: its label, its tokens, and both probes' percentages."""
    quarters, grids = [], np.array([study.tokens, study.correct, study.correct_shuffled])
    for rows in np.array_split(np.arange(len(study.tokens)), 4):
        tokens, own, shuffled = grids[:, rows].sum((1, 2))
        if tokens:
            lengths = f"{rows[0] * study.bin_size + 1} to {(rows[-1] + 1) * study.bin_size}"
            quarters.append((lengths, tokens, 100 * own / tokens, 100 * shuffled / tokens))
    return quarters


def _draw_probes(studies: dict[str, Probe], figure: Figure) -> None:
    figure.set_figheight(figure.get_figheight() * (0.3 + 0.65 * len(studies)))
    panels = figure.subplots(len(studies), 2, sharex=True, sharey=True, squeeze=False)
    for row, (name, study) in zip(panels, studies.items(), strict=True):
        tokens = np.where(np.array(study.tokens) >= _FEWEST, study.tokens, np.nan)
        edges = 0.5 + study.bin_size * np.arange(len(tokens) + 1)
        for axes, correct, title in zip(row, (study.correct, study.correct_shuffled), (name, "shuffled"), strict=True):
            cells = axes.pcolormesh(edges, edges, correct / tokens, vmin=0, vmax=1, cmap="viridis", rasterized=True)
            axes.set(title=title, xlabel="Source position", ylabel="Length in tokens")
            axes.label_outer()
            axes.grid(False)
    figure.colorbar(
        cells, ax=panels, label="Tokens recovered", format=PercentFormatter(1), location="bottom", aspect=40
    )


def path(results: Results) -> Section | None:
    if not (studies := measured(results, "path", PathLength)):
        return None
    panels, rows, errors = [], [], []
    for time in ("before", "after"):
        labels = {"title": f"{time.capitalize()} training", "xlabel": "Recurrent steps to the summary"}
        panels.append(Panel({}, labels | {"ylabel": "Relative gradient"}, log="y"))
        for name, run in ((name, getattr(study, time)) for name, study in studies.items()):
            nearest = next(filter(None, run.norms), 0)  # a confident model's gradients are tiny at every distance
            panels[-1].lines[name] = range(len(run.norms)), [norm and norm / nearest for norm in run.norms]
            rows.append([name, time, f"{nearest:.1e}", number(_fading(run), 3), number(run.decay, 3)])
            errors += [] if run.check_error is None else [run.check_error]
    factors = {name: fading for name, study in studies.items() if (fading := _fading(study.after))}
    answer = "The gradient reaches too few tokens to tell."
    if factors:
        kept = listed(f"{factor:.0%} for {name}" for name, factor in factors.items())
        vanishing = [name for name, factor in factors.items() if factor < 0.1]
        verdict = (
            f"more than tenfold for {listed(vanishing)}" if vanishing else "less than tenfold, so it does not vanish"
        )
        answer = (
            f"After training, the farthest tokens get this share of the nearest's gradient: {kept}. It fades {verdict}."
        )
    return Section(
        "Does the gradient fade along the way?",
        "The gradient of an output token's log-probability with respect to a source embedding (the geometric mean of "
        f"its norm over {next(iter(studies.values())).n} long sentences), by the recurrent steps between that token "
        "and the summary. The decoder reads the summary at every step, so it adds none; attention can skip them all."
        + (f" Finite differences agree to within {max(errors):.2%}." if errors else ""),
        answer,
        Table(["System", "Training", "Nearest norm", "Farthest over nearest", "Fitted factor for each step"], rows, 2),
        partial(draw_panels, results, panels),
    )


def _fading(run: Gradients) -> float | None:
    """The gradient at the farthest fifth of the distances, which one alone would give too noisily, over the nearest."""
    reached = [norm for norm in run.norms if norm]
    return np.exp(np.mean(np.log(reached[-max(1, len(reached) // 5) :]))) / reached[0] if reached[1:] else None
