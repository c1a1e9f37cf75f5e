"""The joined-sentences study."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from onevector.evaluation.measurements import Joined
from onevector.evaluation.results import Results
from onevector.report.findings import number, span
from onevector.report.sections.section import Section, measured
from onevector.report.style import legend
from onevector.report.tables import Table


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "joined")):
        return
    first: Joined = systems[0][1]
    rows = [
        [name, str(join.sentences), *map(number, (join.mean_length, join.alone, join.together)), span(join.ci)]
        for name, study, _ in systems
        for join in study.joins
    ]
    yield Section(
        "joined",
        "Is it length itself?",
        f"The same {first.joins[0].n} test sentences of up to {first.longest} {results.unit}, joined before "
        "translation (marked lines) or after it (faint lines), and scored on the same references. "
        + (
            "The training data held such joins."
            if first.in_training
            else "The training data held no such joins (data.joins), so a drop may only mean that they are new."
        ),
        partial(_draw, results),
        findings=[_finding(name, study) for name, study, _ in systems],
        table=Table(
            ["System", "Joined", f"Mean {results.unit}", "BLEU alone", "BLEU joined", "95% of the change"], rows
        ),
    )


def _finding(name: str, study: Joined) -> str:
    last = study.joins[-1]
    clear = last.ci and last.ci[0] * last.ci[1] > 0
    verdict = f"a change of {last.together - last.alone:+.1f} (95%: {span(last.ci)})" if clear else "no clear change"
    return f"{name} scores {last.alone:.1f} alone and {last.together:.1f} joined {last.sentences} at a time: {verdict}."


def _draw(results: Results, figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    for name, study, style in measured(results, "joined"):
        counts = [join.sentences for join in study.joins]
        axes.plot(counts, [join.alone for join in study.joins], color=style["color"], alpha=0.35, linewidth=3)
        (lines[name],) = axes.plot(counts, [join.together for join in study.joins], **style)
    axes.set_xticks(counts, [f"{join.sentences}\n{join.mean_length:.0f} {results.unit}" for join in study.joins])
    axes.set_xlabel("Sentences in each input, and its mean length")
    axes.set_ylabel("BLEU")
    axes.set_ylim(0, max(1, 1.05 * axes.get_ylim()[1]))
    legend(figure, lines)
