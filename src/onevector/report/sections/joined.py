"""The joined-sentences study."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Joined
from onevector.report.sections import Section, measured
from onevector.report.style import Style, legend
from onevector.report.tables import Table
from onevector.report.words import listed, number, span


def sections(results: Results) -> Iterator[Section]:
    if not (systems := measured(results, "joined", Joined)):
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
        _conclusion(systems),
        partial(_draw, results),
        tables={
            "joined": Table(
                ["System", "Joined", f"Mean {results.unit}", "BLEU alone", "BLEU joined", "95% of the change"], rows
            )
        },
    )


def falls(study: Joined) -> bool:
    ci = study.joins[-1].ci
    return bool(ci and ci[1] < 0)


def _conclusion(systems: list[tuple[str, Joined, Style]]) -> str:
    lasts = {name: study.joins[-1] for name, study, _ in systems if falls(study)}
    steady = [name for name, _, _ in systems if name not in lasts]
    if not lasts:
        return "With the content fixed, length alone costs no system anything clear."
    costs = listed(f"{1 - last.together / last.alone:.0%} for {name}" for name, last in lasts.items())
    rest = f" It costs {listed(steady)} nothing clear." if steady else ""
    return f"With the content fixed, length alone lowers BLEU by {costs}.{rest}"


def _draw(results: Results, figure: Figure) -> None:
    axes, lines = figure.subplots(), {}
    for name, study, style in measured(results, "joined", Joined):
        counts = [join.sentences for join in study.joins]
        axes.plot(counts, [join.alone for join in study.joins], color=style["color"], alpha=0.35, linewidth=3)
        (lines[name],) = axes.plot(counts, [join.together for join in study.joins], **style)
    axes.set_xticks(counts, [f"{join.sentences}\n{join.mean_length:.0f} {results.unit}" for join in study.joins])
    axes.set_xlabel("Sentences joined, and mean length")
    axes.set_ylabel("BLEU")
    axes.set_ylim(0, max(1, 1.05 * axes.get_ylim()[1]))
    legend(figure, lines)
