"""Quality against the size of the state, and each design of memory by length."""

from functools import partial
from itertools import groupby, product
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.differences import alike_groups, differing_keys
from onevector.evaluation.results import Difference, Results, SystemScores
from onevector.reporting.caveats import seed_notes
from onevector.reporting.charts import draw_curves, log_axis
from onevector.reporting.descriptions import values_of
from onevector.reporting.designs import (
    Family,
    Systems,
    capacity,
    compares_memories,
    compares_sizes,
    counted_states,
    design_of,
    family_of,
)
from onevector.reporting.judging import shown_buckets
from onevector.reporting.line_styles import Style, nth_style, styles_of
from onevector.reporting.sections import Section
from onevector.reporting.style import grid, legend
from onevector.reporting.tables import Table
from onevector.reporting.words import in_seeds, listed, number, paired, percent, span

_SIZE_KEYS = ("model.memory.", "model.summary_size", "model.width", "model.mixer-")  # what one design's models may vary
# What a design may change about a model. Whether it has a position prior follows from its memory and attention.
_DESIGN_KEYS = (*_SIZE_KEYS, "model.attention", "model.position_prior", "model.mixers")
_TUNED = ("train.learning_rate",)  # each design may have its own best
_MOST_IN_A_PANEL = 10  # lines
_APART = (
    "The two families are drawn apart, since their sizes are not like for like. A decoder-only model writes over its "
    "state as it translates, whereas an encoder-decoder reads its memory again, unchanged, at each step."
)

Designs = dict[str, Systems]  # the models of each design


class Size(NamedTuple):
    numbers: int | None  # None for the states that grow
    names: list[str]  # from the best on long sentences


def sizes(results: Results) -> Section | None:
    retention = results.first.retention
    if not (compares_sizes(results) and retention.short.n and retention.long.n):
        return None
    counted = counted_states(results)
    families: dict[Family, Systems] = {}
    for name, system in counted.items():
        families.setdefault(family_of(system), {})[name] = system
    designs = {family: _designs(systems) for family, systems in families.items()}
    answers = []
    notes = []
    for family, systems in families.items():
        among = f" of the {family} models" if len(families) > 1 else ""
        answers.append(_conclusion(systems, results, among))
        notes += _differences(systems, designs[family], among)
    seeds = " Small dots are single seeds." if results.has_seeds else ""
    return Section(
        title="What does a state of each size buy?",
        caption="BLEU, with 95% intervals, against the numbers that are kept of a sentence, counted on the test set. "
        "Each design has a colour, and a line joins its models. A hollow mark is a further model of a size that its "
        f"line already has. A star marks a design that grows with the sentence.{seeds}",
        conclusion=" ".join(answers),
        table=_table(list(families.values()), results),
        draw=partial(_draw_sizes, results, designs),
        findings=[
            *(line for systems in families.values() for line in _rankings(systems, results)),
            *_seed_gaps(counted),
        ],
        notes=[*([_APART] if len(families) > 1 else []), *notes, *seed_notes(results)],
    )


def memory(results: Results) -> Section | None:
    if not compares_memories(results):
        return None
    counted = counted_states(results)
    buckets = shown_buckets(results)
    rows = [
        [name, *(number(bucket.readable, 0) for bucket in system.buckets[: len(buckets)])]
        for name, system in counted.items()
    ]
    return Section(
        title="How does each design fall with length?",
        caption="BLEU by source length, with 95% intervals. Each design has a colour, which is darker for a "
        "larger state.",
        conclusion=_kept(counted),
        table=Table(["Numbers readable", *(bucket.spelled for bucket in buckets)], rows),
        draw=partial(_draw_curves, results, _designs(counted)),
    )


def long_lead(results: Results, first: str, second: str) -> Difference:
    """The first's BLEU minus the second's, on long sentences."""
    for lead in results.long_leads:
        if (lead.system, lead.runner_up) == (first, second):
            return lead.bleu
        if (lead.system, lead.runner_up) == (second, first):
            interval = [-bound for bound in reversed(lead.bleu.ci)] if lead.bleu.ci else None
            return lead.bleu.model_copy(update={"value": -(lead.bleu.value or 0), "ci": interval})
    return Difference(value=None, ci=None, significant=False)


def _main_group(systems: Systems) -> Systems:
    """The most models that differ only in their design."""
    return max(alike_groups(systems, _DESIGN_KEYS + _TUNED), key=len)


def _designs(systems: Systems) -> Designs:
    """A model that differs from the others of its design in more than its size is a design apart."""
    main = _main_group(systems)
    designs: Designs = {}
    for name, system in (main | systems).items():
        design = design_of(system).name
        peer = next(iter(designs.get(design, {}).values()), system)
        is_apart = name not in main or differing_keys([peer, system], _SIZE_KEYS + _TUNED)
        designs.setdefault(f"{design} ({name})" if is_apart else design, {})[name] = system
    return designs


def _differences(systems: Systems, designs: Designs, among: str) -> list[str]:
    main = _main_group(systems)
    first = next(iter(main.values()))
    notes = []
    apart = [
        f"{name} ({values_of(system, differing_keys([first, system], _DESIGN_KEYS))})"
        for name, system in systems.items()
        if name not in main
    ]
    if apart:
        notes.append(f"These differ from the rest{among} in more than their state: {listed(apart)}.")
    if set(_TUNED) & set(differing_keys(main.values())):
        rates = [f"{name} {system.settings.get(_TUNED[0])}" for name, system in main.items()]
        notes.append(f"The learning rates{among} differ: {listed(rates)}.")
    with_prior = {
        name for name, system in systems.items() if system.settings.get("model.position_prior") and system.slots
    }
    without = [design for design, models in designs.items() if not with_prior & models.keys()]
    if with_prior and without:
        notes.append(f"These have no position prior, which the rest{among} have: {listed(without)}.")
    return notes


def _long_bleu(system: SystemScores) -> float:
    return system.retention.long.bleu or 0


def _by_size(systems: Systems) -> list[Size]:
    """From the smallest state to those that grow."""
    names = sorted(systems, key=lambda name: (capacity(systems[name]) or np.inf, -_long_bleu(systems[name])))
    return [Size(numbers, list(group)) for numbers, group in groupby(names, lambda name: capacity(systems[name]))]


def _conclusion(systems: Systems, results: Results, among: str) -> str:
    def scored(name: str) -> str:
        return f"{number(_long_bleu(systems[name]))} ({name})"

    all_sizes = _by_size(systems)
    fixed = [size for size in all_sizes if size.numbers]
    contested = [size for size in fixed if len(size.names) > 1]
    lengths = f"{results.first.retention.long.label} {results.unit}"
    sentences = []
    if best := [f"{scored(size.names[0])} with {size.numbers:,} numbers" for size in contested or fixed]:
        sentences.append(f"On {lengths}, the best BLEU{among} from a fixed state is {listed(best)}.")
    leads = {size.numbers: long_lead(results, *size.names[:2]) for size in contested}
    if tied := [f"{numbers:,}" for numbers, lead in leads.items() if not lead.significant]:
        sentences.append(f"With {listed(tied)} numbers, the best is not clearly ahead of the next.")
    if clear := {f"{numbers:,}": lead for numbers, lead in leads.items() if lead.significant}:
        sentences.append(f"With {listed(clear)}, it leads the next by more than chance{in_seeds(clear.values())}.")
    if all_sizes[-1].numbers is None:
        name = all_sizes[-1].names[0]
        numbers = f"{systems[name].retention.long.readable:,.0f} numbers"
        sentences.append(f"The best state that grows scores {scored(name)}, with {numbers} on those sentences.")
    if gaps := [_long_bleu(systems[size.names[0]]) - _long_bleu(systems[size.names[-1]]) for size in contested]:
        sentences.append(f"Models with states of one size differ by up to {max(gaps):.1f} BLEU.")
    return " ".join(sentences)


def _rankings(systems: Systems, results: Results) -> list[str]:
    lines = []
    for size in _by_size(systems):
        if len(size.names) < 2:
            continue
        first, second = size.names[:2]
        lead = long_lead(results, first, second)
        state = f"{size.numbers:,} numbers" if size.numbers else "a state that grows"
        sureness = in_seeds([lead]) if lead.significant else ", which may be chance"
        lines.append(
            f"With {state}, {first} leads {second} on long sentences by {number(lead.value, 2)} BLEU "
            f"({paired(lead, 2)}){sureness}."
        )
    return lines


def _seed_gaps(systems: Systems) -> list[str]:
    by_seed = ([curve.retention.long.bleu or 0 for curve in system.seeds.values()] for system in systems.values())
    gaps = [np.ptp(scores) for scores in by_seed if scores]
    return (
        [f"Where there are several seeds, they differ by up to {max(gaps):.1f} BLEU on long sentences."] if gaps else []
    )


def _kept(systems: Systems) -> str:
    shares: dict[str, list[float]] = {"fixed": [], "growing": []}
    for system in systems.values():
        retention = system.retention
        if retention.value and not (retention.is_weak or retention.is_thin):
            shares["fixed" if capacity(system) else "growing"].append(retention.value)
    parts = [
        f"{' to '.join(dict.fromkeys([percent(min(own)), percent(max(own))]))} for a {kind} state"
        for kind, own in shares.items()
        if own
    ]
    if not parts:
        return "The models are too weak, or the sentences too few, to tell."
    return f"Retention is {listed(parts)}. It says how steep a curve is, and not which model is better."


def _table(families: list[Systems], results: Results) -> Table:
    rows = []
    for size in (size for systems in families for size in _by_size(systems)):
        for name, following in zip(size.names, [*size.names[1:], ""], strict=True):
            system = results.systems[name]
            design = design_of(system)
            streams = {True: "yes", False: "no", None: "not known"}[design.streams]
            short, long = system.retention.short, system.retention.long
            lead = long_lead(results, name, following)
            scores = [number(short.bleu), number(long.bleu), span(long.ci), number(lead.value, 2), span(lead.ci, 2)]
            rows.append(
                [name, design.name, streams, str(size.numbers or "grows"), str(len(system.seeds) or 1), *scores]
            )
    retention = results.first.retention
    header = ["System", "Design", "Filled token by token", "Most numbers", "Seeds"]
    header += [f"BLEU on {part.label} (n={part.n})" for part in (retention.short, retention.long)]
    return Table([*header, "95%", "Lead over the next", "Paired 95%"], rows, text_columns=3)


def _draw_sizes(results: Results, families: dict[Family, Designs], figure: Figure) -> None:
    """A row for each family, with a panel for short sentences and one for long."""
    figure.set_figheight((1.4 if len(families) == 1 else 1.1) * figure.get_figheight())
    panels = iter(grid(figure, 2 * len(families), sharey=True))
    styles = styles_of(results)
    all_designs = [design for designs in families.values() for design in designs]
    intervals = [system.retention.short.ci or [0] for system in counted_states(results).values()]
    intervals += [system.retention.long.ci or [0] for system in counted_states(results).values()]
    top = min(100, max(map(max, intervals)))
    handles = {}
    for (family, designs), length in product(families.items(), ("short", "long")):
        axes = next(panels)
        for design, models in designs.items():
            marker = nth_style(all_designs.index(design))["marker"]
            handles[design] = _draw_design(axes, models, length, marker, styles)
        log_axis(axes.xaxis)
        title = f"{length.capitalize()} sentences: {getattr(results.first.retention, length).label} {results.unit}"
        kept = f"Numbers kept, {family}" if len(families) > 1 else "Numbers kept"
        axes.set(title=title, xlabel=kept, ylabel="BLEU", ylim=(0, max(1, 1.05 * top)))
    legend(figure, handles)


def _draw_design(axes: Any, models: Systems, length: str, marker: str, styles: dict[str, Style]) -> Any:
    """Returns its line, for the legend."""
    parts = {name: getattr(system.retention, length) for name, system in models.items()}
    first_of_each_size = {capacity(system) or system.readable: name for name, system in reversed(models.items())}
    on_the_line = sorted(first_of_each_size.values(), key=lambda name: parts[name].readable)
    look: Style = {"marker": marker}
    if capacity(models[on_the_line[-1]]) is None:
        look = {"marker": "*", "markersize": 2 * matplotlib.rcParams["lines.markersize"]}
    (line,) = axes.plot(
        [parts[name].readable for name in on_the_line],
        [parts[name].bleu for name in on_the_line],
        color=styles[on_the_line[-1]]["color"],
        linestyle="-" if len(on_the_line) > 1 else "none",
        **look,
    )
    for name, part in parts.items():
        colour = styles[name]["color"]
        if part.ci:
            axes.vlines(part.readable, *part.ci, color=colour, linewidth=0.8)
        fill = colour if name in on_the_line else "white"
        axes.plot(part.readable, part.bleu, color=colour, markerfacecolor=fill, zorder=3, **look)
        for seed in models[name].seeds.values():
            axes.plot(part.readable, getattr(seed.retention, length).bleu, ".", color=colour, markersize=3, zorder=4)
    return line


def _draw_curves(results: Results, designs: Designs, figure: Figure) -> None:
    """A panel for each design that has several models, unless all the lines fit in one."""
    panels: dict[str, list[str]] = {}
    for design, models in designs.items():
        title = design if len(models) > 1 else "others"
        panels.setdefault("" if len(results.systems) <= _MOST_IN_A_PANEL else title, []).extend(models)
    styles = styles_of(results)
    top = max(bucket.bleu or 1 for system in results.systems.values() for bucket in system.buckets)
    for axes, (title, names) in zip(grid(figure, len(panels), sharey=True), panels.items(), strict=True):
        handles = list(draw_curves(axes, results.with_systems(names), styles).values())[: len(names)]  # not the floor
        axes.set(title=title, ylim=(0, 1.05 * top))
        if len(panels) == 1:
            legend(figure, dict(zip(names, handles, strict=True)))
        else:
            axes.legend(handles, names, fontsize="x-small", ncols=2, loc="lower left", handlelength=1.5)
