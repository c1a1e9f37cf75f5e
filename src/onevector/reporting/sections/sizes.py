"""Quality against the size of the state: by design, by length, and by the width of the one vector."""

from functools import partial
from itertools import groupby, pairwise

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from onevector.evaluation.differences import differing_keys, families
from onevector.evaluation.results import Difference, Results, SystemScores
from onevector.reporting.charts import Panel, draw_curves, draw_panels, label_ends, log_axis
from onevector.reporting.descriptions import design_of, values_of
from onevector.reporting.findings import seed_notes, shown_buckets
from onevector.reporting.sections import Section
from onevector.reporting.style import Style, grid, is_narrow, legend, nth_style
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number, span

# What a design may change about a model. Whether it has a position prior follows from its memory and attention.
_STATE = ("model.memory.", "model.attention", "model.summary_size", "model.width", "model.position_prior")

Systems = dict[str, SystemScores]


def _counted(results: Results, with_memory: bool = False) -> Systems:
    """The models whose states were counted, if there are several and some have less than full attention."""
    counted = {name: system for name, system in results.systems.items() if system.readable}
    compressed = [system for system in counted.values() if design_of(system)[0] != "full attention"]
    has_sizes = not with_memory and len({round(system.readable or 0) for system in compressed}) > 1
    return counted if has_sizes or (any(system.slots for system in compressed) and len(counted) > 1) else {}


def sizes(results: Results) -> Section | None:
    retention, counted = results.first.retention, _counted(results)
    if not (counted and retention.short.n and retention.long.n):
        return None
    designs, notes = _designs(counted)
    return Section(
        "What does a state of each size buy?",
        "BLEU, with 95% intervals, against the numbers that the decoder was given of a sentence, counted on the "
        "test set. A line joins the models of one design. A hollow mark is a further model of a size that its line "
        "already has. A star marks a design that grows with the sentence.",
        _conclusion(designs, results, f"{retention.long.label} {results.unit}"),
        _table(designs, results),
        partial(_draw_sizes, designs, results.unit),
        [*_rankings(designs, results), *_seed_gaps(counted)],
        [*notes, *seed_notes(results)],
    )


def memory(results: Results) -> Section | None:
    if not (counted := _counted(results, with_memory=True)):
        return None
    buckets = shown_buckets(results)
    rows = [[name, *(number(b.readable, 0) for b in s.buckets[: len(buckets)])] for name, s in counted.items()]
    return Section(
        "How does each design fall with length?",
        "BLEU by source length, with 95% intervals. Fixed states are orange, growing ones blue, larger ones darker.",
        _kept(counted),
        Table(["Numbers readable", *(bucket.spelled for bucket in buckets)], rows),
        partial(_draw_curves, results, _designs(counted)[0]),
    )


def capacity(system: SystemScores) -> int | None:
    """The most numbers that it would be given of any sentence. None if it grows."""
    if system.most_slots is None or not system.slots:
        return None if system.slots else round(system.readable or 0)
    summary = system.settings.get("model.summary_size")
    summary = (system.width or 0) if summary is None else summary
    return round(summary + system.most_slots * ((system.readable or 0) - summary) / system.slots)


def _designs(systems: Systems) -> tuple[dict[str, Systems], list[str]]:
    """The models of each design. One that differs from the main family in more than its state is a design apart."""
    with_prior = {name for name, s in systems.items() if s.settings.get("model.position_prior") and s.slots}
    main, *others = sorted(families(systems, _STATE), key=len, reverse=True)
    designs: dict[str, Systems] = {}
    for name, system in main.items():
        design = design_of(system)[0]
        peer = next(iter(designs.get(design, {}).values()), system)
        is_apart = differing_keys([peer, system], ("model.memory.", "model.summary_size", "model.width"))
        designs.setdefault(f"{design} ({name})" if is_apart else design, {})[name] = system
    apart = {name: system for family in others for name, system in family.items()}
    designs |= {f"{design_of(system)[0]} ({name})": {name: system} for name, system in apart.items()}
    first, notes = next(iter(main.values())), []
    if apart:
        each = (
            f"{name} ({values_of(system, differing_keys([first, system], _STATE))})" for name, system in apart.items()
        )
        notes.append(f"These differ from the rest in more than their state: {listed(each)}.")
    if without := [design for design, own in designs.items() if with_prior and not with_prior & own.keys()]:
        notes.append(f"These have no position prior, which the others have: {listed(without)}.")
    return designs, notes


def _by_size(designs: dict[str, Systems]) -> list[tuple[int | None, list[tuple[str, SystemScores]]]]:
    """From the smallest state to those that grow, and at each size from the best on long sentences."""
    systems = [item for design in designs.values() for item in design.items()]
    systems.sort(key=lambda item: (capacity(item[1]) or np.inf, -(item[1].retention.long.bleu or 0)))
    return [(size, list(group)) for size, group in groupby(systems, lambda item: capacity(item[1]))]


def _long(name: str, system: SystemScores) -> str:
    return f"{number(system.retention.long.bleu)} ({name})"


def _conclusion(designs: dict[str, Systems], results: Results, lengths: str) -> str:
    sizes = _by_size(designs)
    contested = [(size, own) for size, own in sizes if size and own[1:]]
    best = [f"{_long(*own[0])} with {size:,} numbers" for size, own in contested or sizes if size]
    if tied := [f"{size:,}" for size, own in contested if not _lead(results, own[0][0], own[1][0]).significant]:
        tied = [f"With {listed(tied)} numbers, the best is not clearly ahead of the next."]
    sentences = [f"On {lengths}, the best BLEU from a fixed state is {listed(best)}."] if best else []
    sentences += tied
    if sizes[-1][0] is None:
        name, system = sizes[-1][1][0]
        numbers = f"{system.retention.long.readable:,.0f} numbers"
        sentences.append(f"The best state that grows scores {_long(name, system)}, with {numbers} on those sentences.")
    if gaps := [(own[0][1].retention.long.bleu or 0) - (own[-1][1].retention.long.bleu or 0) for _, own in contested]:
        sentences.append(f"Models with states of one size differ by up to {max(gaps):.1f} BLEU.")
    return " ".join(sentences)


def _lead(results: Results, first: str, second: str) -> Difference:
    """On long sentences, of the better of the two."""
    leads = (lead.bleu for lead in results.long_leads if {lead.system, lead.runner_up} == {first, second})
    return next(leads, Difference(value=None, ci=None, significant=False))


def _rankings(designs: dict[str, Systems], results: Results) -> list[str]:
    return [
        f"With {f'{size:,} numbers' if size else 'a state that grows'}, {first} leads {second} on long sentences by "
        f"{number(lead.value, 2)} BLEU (paired 95%: {span(lead.ci, 2)})"
        f"{', which may be chance' * (not lead.significant)}."
        for size, own in _by_size(designs)
        for first, second in pairwise(name for name, _ in own[:2])
        if (lead := _lead(results, first, second))
    ]


def _seed_gaps(systems: Systems) -> list[str]:
    gaps = [np.ptp([c.retention.long.bleu or 0 for c in s.seeds.values()]) for s in systems.values() if s.seeds]
    said = f"Where there are several seeds, they differ by up to {max(gaps, default=0):.1f} BLEU on long sentences."
    return [said] if gaps else []


def _kept(systems: Systems) -> str:
    parts = []
    for kind, grows in (("fixed", False), ("growing", True)):
        judged = [s.retention for s in systems.values() if (capacity(s) is None) == grows and not s.retention.is_weak]
        if shares := sorted(retention.value for retention in judged if retention.value and not retention.is_thin):
            parts.append(
                f"{' to '.join(dict.fromkeys(f'{share:.0%}' for share in (shares[0], shares[-1])))} for a {kind} state"
            )
    if not parts:
        return "The models are too weak, or the sentences too few, to tell."
    return f"Retention is {listed(parts)}. It says how steep a curve is, and not which model is better."


def _table(designs: dict[str, Systems], results: Results) -> Table:
    rows, retention = [], results.first.retention
    for size, own in _by_size(designs):
        for (name, system), (following, _) in zip(own, [*own[1:], ("", None)], strict=True):
            lead, short, long = _lead(results, name, following), system.retention.short, system.retention.long
            scores = [number(short.bleu), number(long.bleu), span(long.ci), number(lead.value, 2), span(lead.ci, 2)]
            rows.append([name, *design_of(system), str(size or "grows"), str(len(system.seeds) or 1), *scores])
    header = ["System", "Design", "Filled token by token", "Most numbers", "Seeds"]
    header += [f"BLEU on {part.label} (n={part.n})" for part in (retention.short, retention.long)]
    return Table([*header, "95%", "Lead over the next", "Paired 95%"], rows, text_columns=3)


def _draw_sizes(designs: dict[str, Systems], unit: str, figure: Figure) -> None:
    figure.set_figheight(1.5 * figure.get_figheight())
    for axes, length in zip(grid(figure, 2, sharex=True, sharey=True), ("short", "long"), strict=True):
        ends = []
        for place, (design, own) in enumerate(designs.items()):
            style, systems = nth_style(place), list(own.values())
            if capacity(systems[0]) is None:
                style |= {"marker": "*", "markersize": 2 * matplotlib.rcParams["lines.markersize"]}
            first_of_size = {capacity(system) or system.readable: system for system in reversed(systems)}
            parts = [getattr(system.retention, length) for system in systems]
            joined = sorted((getattr(s.retention, length) for s in first_of_size.values()), key=lambda p: p.readable)
            hollow: Style = style | {"linestyle": "none", "markerfacecolor": "white"}
            axes.plot([part.readable for part in parts], [part.bleu for part in parts], **hollow)
            for part in parts:
                axes.vlines(part.readable, *part.ci, color=style["color"], linewidth=0.8)
            style |= {} if joined[1:] else {"linestyle": "none"}
            axes.plot([part.readable for part in joined], [part.bleu for part in joined], **style)
            name = design if len(own) > 1 or "(" not in design else next(iter(own))
            ends.append(((joined[-1].readable, joined[-1].bleu), name, style["color"]))
        log_axis(axes.xaxis)
        axes.set(
            title=f"{length.capitalize()} sentences: {parts[0].label} {unit}", xlabel="Numbers kept", ylabel="BLEU"
        )
        axes.set_ylim(0, 1.05 * max(s.retention.short.ci[1] for own in designs.values() for s in own.values()))  # type: ignore[index]
        label_ends(axes, ends if length == "long" or is_narrow(figure) else [])


def _draw_curves(results: Results, designs: dict[str, Systems], figure: Figure) -> None:
    """A panel for each design that has several models, unless all the lines fit in one."""
    panels: dict[str, Systems] = {}
    for design, own in designs.items():
        panels.setdefault("" if len(results.systems) <= 10 else design if len(own) > 1 else "others", {}).update(own)
    for axes, (title, own) in zip(grid(figure, len(panels), sharey=True), panels.items(), strict=True):
        styles: dict[str, Style] = {}
        for colours, grows in (("Oranges", False), ("Blues", True)):
            names = [name for name, system in own.items() if (capacity(system) is None) == grows]
            names.sort(key=lambda name: own[name].retention.long.readable or 0)
            shades = matplotlib.colormaps[colours](np.linspace(0.95, 0.45, len(names))[::-1])
            styles |= {name: nth_style(i) | {"color": shades[i]} for i, name in enumerate(names)}
        lines = draw_curves(axes, results.model_copy(update={"systems": {n: own[n] for n in styles}}), styles)
        axes.set(title=title, ylim=(0, 1.05 * max(b.bleu or 1 for s in results.systems.values() for b in s.buckets)))
        if len(panels) == 1:
            legend(figure, dict(zip(styles, lines.values(), strict=False)))
        else:
            handles = list(lines.values())[: len(styles)]  # without the floor
            axes.legend(handles, styles, fontsize="x-small", ncols=2, loc="lower left", handlelength=1.5)


def width(results: Results) -> Section | None:
    """For single-vector models that differ only in their width."""
    single = {name: system for name, system in results.systems.items() if system.attention == "none" and system.width}
    groups = (
        sorted(group.items(), key=lambda item: item[1].width or 0) for group in families(single, ("model.width",))
    )
    if not (series := [group for group in groups if group[0][1].width != group[-1][1].width]):
        return None
    keys = differing_keys([group[0][1] for group in series], ("model.width", "model.encoder.name"))
    top, rows = max(bucket.mean_length or 0 for bucket in results.first.buckets), []
    panel = Panel({}, {"xlabel": "Width of the vector", "ylabel": f"BLEU halves at ({results.unit})"}, log="x")
    for name, s in (item for item in results.systems.items() if item[1].width):
        rows.append([name, str(s.width), number(s.buckets[0].bleu), number(s.halving.value), span(s.halving.ci)])
        panel.lines[name] = [s.width or 0], [s.halving.value or top]
        panel.faint += [(name, ([s.width or 0] * 2, s.halving.ci))] if s.halving.ci else []
    for group in series:
        panel.faint.append(
            (group[0][0], ([s.width or 0 for _, s in group], [s.halving.value or top for _, s in group]))
        )
    return Section(
        "Does a wider vector move the cliff?",
        "The cliff is the source length at which BLEU falls to half of the first bucket's, here with 95% intervals. "
        f"A line joins models that differ only in width. One that never halves is drawn at {top:.0f} {results.unit}.",
        " ".join(_cliffs(group[0][1], group[-1][1], results.unit, values_of(group[0][1], keys)) for group in series),
        Table(["System", "Width", "First bucket's BLEU", "Halves at", "95%"], rows),
        partial(draw_panels, results, [panel]),
    )


def _cliffs(narrow: SystemScores, wide: SystemScores, unit: str, settings: str) -> str:
    halves = (
        f"at width {s.width} " + (f"halves at {s.halving.value:.0f} {unit}" if s.halving.value else "does not halve")
        for s in (narrow, wide)
    )
    text = f"With the {narrow.encoder} encoder{f' and {settings}' if settings else ''}, BLEU {', and '.join(halves)}."
    if not (narrow.halving.ci and wide.halving.ci):
        return text
    if (is_later := wide.halving.ci[0] > narrow.halving.ci[1]) or wide.halving.ci[1] < narrow.halving.ci[0]:
        return f"{text} The wider vector moves the cliff {'later' if is_later else 'earlier'}."
    return f"{text} Their intervals overlap, so width shows no clear effect."
