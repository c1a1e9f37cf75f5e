"""`score --join`: how long an input each system can be trusted with, and what goes wrong after that."""

from functools import partial
from typing import Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from onevector.evaluation.joining import LEAST_KEPT, MOST_DROPPED, is_safe
from onevector.evaluation.results import WEAK, JoinedScores, Results, SystemScores
from onevector.reporting.charts import Panel, draw_panels
from onevector.reporting.line_styles import nth_style, styles_of
from onevector.reporting.sections import Section
from onevector.reporting.style import grid, legend
from onevector.reporting.tables import Table
from onevector.reporting.words import bounds, number, percent, span

_MOSTLY = 1.5  # times the share in the other places
Place = Literal["first", "middle", "last"]
_PLACES: dict[Place | None, str] = {
    "first": ", mostly the first",
    "middle": ", mostly from the middle",
    "last": ", mostly the last",
    None: "",
}


def _joined(results: Results) -> dict[str, SystemScores]:
    return {name: system for name, system in results.systems.items() if system.joined}


def answers(results: Results) -> list[str]:
    """One for each system that was joined."""
    return [f"{name}: {_answer(system, results.unit)}" for name, system in _joined(results).items()]


def _about(length: float) -> int:
    return int(round(length, -1 if length >= 100 else 0))


def _answer(system: SystemScores, unit: str) -> str:
    if system.safe_length is None:
        return f"Not judged, since it is under {WEAK} BLEU even on single sentences."
    unsafe = [join for join in system.joined if join.mean_length > system.safe_length]
    if not unsafe:
        return f"Safe up to about {_about(system.safe_length)} {unit}, the longest that was tried."
    what = ", which is one sentence" if unsafe[0] is system.joined[0] else ""
    safe = f"Safe up to about {_about(system.safe_length)} {unit}{what}"
    failing = [join for join in unsafe if _clearly_fails(join)]
    shown = [unsafe[0], *(join for join in failing[:1] + failing[1:][-1:] if join is not unsafe[0])]
    return "; ".join([safe, *(f"at {_about(join.mean_length)} {_outcome(join)}" for join in shown)]) + "."


def _clearly_fails(join: JoinedScores) -> bool:
    loses_bleu = join.kept.ci is not None and join.kept.ci[1] < 1 and (join.kept.value or 0) <= LEAST_KEPT
    return not is_safe(join) and (join.dropped >= MOST_DROPPED or loses_bleu)


def _outcome(join: JoinedScores) -> str:
    if not _clearly_fails(join):
        return f"its {join.n:,} inputs are too few to tell"
    if join.dropped < MOST_DROPPED:
        return f"it keeps {percent(join.kept.value)} of its BLEU, though it drops next to no sentences"
    if 2 * join.dropped_at_limits > join.dropped:
        return f"it lacks {_in_ten(join.dropped)}, mostly in inputs that met a limit on length"
    return f"it drops {_in_ten(join.dropped)}{_PLACES[_main_place(join.dropped_by_place)]}"


def _in_ten(share: float) -> str:
    whole = 10 if 0.15 <= share < 0.95 else 100
    count = round(whole * share)
    return "every sentence" if count == whole else f"{count} {'sentence' if count == 1 else 'sentences'} in {whole}"


def _main_place(shares: list[float]) -> Place | None:
    third = max(1, round(len(shares) / 3))
    first, last = np.mean(shares[:third]), np.mean(shares[-third:])
    middle = np.mean(shares[third:-third] or [0])
    if middle > _MOSTLY * max(first, last):
        return "middle"
    if last > _MOSTLY * first:
        return "last"
    return "first" if first > _MOSTLY * last else None


def limits(results: Results) -> list[str]:
    """Our cap and the model's limit, which must not be taken for what the model drops."""
    notes = []
    for name, system in _joined(results).items():
        capped = [f"{join.capped} of {join.n} at {join.sentences}" for join in system.joined if join.capped]
        past = [f"{join.truncated} of {join.n} at {join.sentences}" for join in system.joined if join.truncated]
        if capped:
            notes.append(f"Outputs of {name} that ran on until the cap: {', '.join(capped)} sentences.")
        if past:
            notes.append(f"Inputs past the length limit of {name}: {', '.join(past)} sentences.")
    return notes


def joined_table(results: Results) -> Table:
    header = ["System", "At once", f"Mean {results.unit}", "Inputs", "BLEU", "Control", "Kept", "95% from", "95% to"]
    header += ["Length ratio", "Dropped, %", "Of that, at a limit", "Capped", "Past its limit"]
    rows = []
    for name, system in _joined(results).items():
        for join in system.joined:
            sizes = [str(join.sentences), number(join.mean_length, 0), str(join.n)]
            scores = [number(join.bleu), number(join.control_bleu), number(join.kept.value, 2)]
            dropped = [number(100 * join.dropped), number(100 * join.dropped_at_limits)]
            kept_interval = bounds(join.kept.ci, edge=LEAST_KEPT)
            at_limits = [str(join.capped), str(join.truncated)]
            rows.append([name, *sizes, *scores, *kept_interval, number(join.length_ratio, 2), *dropped, *at_limits])
    return Table(header, rows)


def paragraphs(results: Results) -> Section | None:
    systems = _joined(results)
    if not systems:
        return None
    first = next(iter(systems.values()))
    lengths = [first.mean_length or 0, *(join.mean_length for join in first.joined)]
    sizes = [1, *(join.sentences for join in first.joined)]
    ticks = [f"{_about(length)}\n({size})" for length, size in zip(lengths, sizes, strict=True)]
    axis = {"xticks": lengths, "xticklabels": ticks, "xlabel": f"Mean {results.unit} (and sentences) in an input"}
    bleu = Panel({}, axis | {"title": "BLEU"}, log="x")
    dropped = Panel({}, axis | {"title": "Sentences dropped, %", "ylim": (0, 102)}, log="x")
    for name, system in systems.items():
        bleu.lines[name] = lengths, [system.bleu, *(join.bleu for join in system.joined)]
        bleu.faint.append((name, (lengths, [system.bleu, *(join.control_bleu for join in system.joined)])))
        dropped.lines[name] = lengths, [0, *(100 * join.dropped for join in system.joined)]
    return Section(
        title="How long an input can each system be trusted with?",
        caption="Consecutive sentences, translated as one input. Each faint line is the control: the same system on "
        "the same sentences one by one, scored on the same joined references. A length is safe if the whole 95% "
        f"interval keeps over {LEAST_KEPT:.0%} of the control's BLEU, and under {MOST_DROPPED:.0%} of the sentences "
        f"are dropped. {results.about.get('Joined inputs', '')}",
        conclusion="\n".join(answers(results)),
        table=joined_table(results),
        draw=partial(draw_panels, results, [bleu, dropped]),
        findings=[
            f"With {join.sentences} sentences at once, {name} keeps {number(join.kept.value, 2)} of the control's BLEU "
            f"(paired 95%: {span(join.kept.ci, 2, LEAST_KEPT)}), and lacks {join.dropped:.1%} of its sentences."
            for name, system in systems.items()
            for join in system.joined
        ],
        notes=[
            *(f"{name}: {system.note}" for name, system in systems.items() if system.note),
            *limits(results),
            *results.caveats,
        ],
    )


def dropped_places(results: Results) -> Section | None:
    systems = {name: system for name, system in _joined(results).items() if system.safe_length is not None}
    if not systems:
        return None
    rows = [
        [name, str(join.sentences), str(place), number(100 * share)]
        for name, system in systems.items()
        for join in system.joined
        for place, share in enumerate(join.dropped_by_place, 1)
    ]
    longest = {name: system.joined[-1] for name, system in systems.items()}
    ends = [
        f"Given {join.sentences} sentences, {name} drops the first in {percent(join.dropped_by_place[0])} of its "
        f"inputs, and the last in {percent(join.dropped_by_place[-1])}."
        for name, join in longest.items()
    ]
    return Section(
        title="Which sentences are dropped?",
        caption="A sentence is dropped if the output has nothing like the same system's translation of it alone. "
        "So one that is garbled beyond recognition, or left untranslated, counts too.",
        conclusion="\n".join(ends),
        table=Table(["System", "At once", "Place", "Dropped, %"], rows),
        draw=partial(_draw_places, results, systems),
    )


def _draw_places(results: Results, systems: dict[str, SystemScores], figure: Figure) -> None:
    styles = styles_of(results)
    handles = {}
    for axes, (name, system) in zip(grid(figure, len(systems), sharey=True), systems.items(), strict=True):
        for place, join in enumerate(system.joined):
            style = nth_style(place) | {"color": styles[name]["color"]}
            axes.plot(range(1, join.sentences + 1), 100 * np.array(join.dropped_by_place), **style)
            (handles[f"{join.sentences} at once"],) = axes.plot([], [], **style | {"color": "#555555"})
        axes.set(title=name, xlabel="Place in the input", ylabel="Dropped, %", ylim=(0, 103))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure, handles)
