"""The speed study: quality beside what it costs."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Speed
from onevector.report.sections import Section, measured
from onevector.report.sections.cost import DEPTH_NOTE
from onevector.report.style import best_of_each_kind, legend, log_axis, side_by_side, thinned
from onevector.report.tables import Table
from onevector.report.words import number, span


def sections(results: Results) -> Iterator[Section]:
    if not (studies := {name: study for name, study, _ in measured(results, "speed", Speed)}):
        return
    first, long = next(iter(studies.values())), results.first.retention.long
    (drawn, left_out), length = thinned(results), first.lengths[-1]
    quality = {name: results.systems[name].retention.long for name in studies}
    rows = [
        [name, number(quality[name].bleu), span(quality[name].ci), f"{study.tokens_a_second:.0f}"]
        + [str(value) for value in (results.systems[name].parameters, study.depths[-1], study.held[-1])]
        for name, study in studies.items()
    ]
    header = ["System", f"BLEU on {long.label} (n={long.n})", "95%", "Training tokens a second", "Parameters"]
    header += [f"Sequential depth at {length} tokens", f"Numbers held in search at {length} tokens"]

    costs = [
        f"{name} scores {number(quality[name].bleu)} BLEU on long sentences, trains {study.tokens_a_second:,.0f} "
        f"tokens a second, has a depth of {study.depths[-1]:,} and holds {study.held[-1]:,} numbers."
        for name in best_of_each_kind(results)
        if (study := studies.get(name))
    ]
    yield Section(
        "speed",
        "What does each model cost to train and to run?",
        f"Training is timed on {first.device}. {DEPTH_NOTE} Search holds the source as attention prepared it, and "
        f"the state of every hypothesis, for a translation as long as its source.{left_out}",
        f"{' '.join(costs[:3])} Depths and numbers are for {length} tokens.",
        partial(_draw, drawn),
        tables={"speed": Table(header, rows)},
    )


def _draw(results: Results, figure: Figure) -> None:
    lines, titles = {}, {"depths": "Sequential depth in training", "held": "Numbers held in search"}
    for axes, (measure, title) in zip(side_by_side(figure)[0], titles.items(), strict=True):
        for name, study, style in measured(results, "speed", Speed):
            (lines[name],) = axes.plot(study.lengths, getattr(study, measure), **style)
            log_axis(axes.xaxis, study.lengths)
        log_axis(axes.yaxis)
        axes.set(title=title, xlabel="Tokens")
    legend(figure, lines)
