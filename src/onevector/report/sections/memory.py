"""The size of the memory: shown whenever models with attention have several memories."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from onevector.evaluation import capacity
from onevector.evaluation.differences import differing_keys, families
from onevector.evaluation.results import Results, SystemScores
from onevector.report.descriptions import values_of
from onevector.report.findings import bounds, listed, number, shape_of, shown_buckets
from onevector.report.sections.curve import by_bucket, draw_curve, draw_floor
from onevector.report.sections.section import Section
from onevector.report.style import GREY, Style, bucket_axis, legend, log_axis, side_by_side
from onevector.report.tables import Table

FILES = ["memory", "memory-crossings", "memory-load", "memory-prediction"]
_MEMORY = ("model.memory.",)
_CLEARLY_MORE = 0.1  # of the variance

Systems = dict[str, SystemScores]


@dataclass
class Relation:
    """Of models that differ only in their memory."""

    label: str  # what sets these models apart from others, if anything
    full: str
    points: capacity.Points
    load: capacity.Fit
    length: capacity.Fit


def _is_full(system: SystemScores) -> bool:
    return system.settings.get("model.memory.name") == "full"


def _has_several_memories(systems: Systems) -> bool:
    return any(key.startswith(_MEMORY) for key in differing_keys(systems.values()))


def _with_memory(results: Results) -> Systems:
    return {name: system for name, system in results.systems.items() if system.slots}


def _groups(results: Results) -> list[Systems]:
    return [group for group in families(_with_memory(results), _MEMORY) if _has_several_memories(group)]


def relations(results: Results) -> list[Relation]:
    groups, found = _groups(results), []
    keys = differing_keys([next(iter(group.values())) for group in groups], _MEMORY)
    for group in groups:
        full = next((name for name, system in group.items() if _is_full(system) and not system.retention.is_weak), None)
        smaller = {name: system for name, system in group.items() if not _is_full(system)}
        if full and (points := capacity.points_of(smaller, group[full])):
            fits = capacity.fit(points, points.load), capacity.fit(points, points.length)
            found.append(Relation(values_of(group[full], keys), full, points, *fits))
    return found


def sections(results: Results) -> Iterator[Section]:
    if not _has_several_memories(_with_memory(results)):
        return
    groups, found = _groups(results), relations(results)
    shown = {name: system for group in groups for name, system in group.items()} or _with_memory(results)
    ignored = (*_MEMORY, "model.attention")
    single = {
        n: s
        for n, s in results.systems.items()
        if s.attention == "none" and not differing_keys([s, next(iter(shown.values()))], ignored)
    }
    crossings = [crossing for group in groups for crossing in _crossings(group, results)]
    buckets, drawn = shown_buckets(results), single | shown
    sizes = [[name, *(number(b.readable, 0) for b in system.buckets[: len(buckets)])] for name, system in drawn.items()]
    tables = {"memory": Table(["Numbers that the decoder may read", *(bucket.spelled for bucket in buckets)], sizes)}
    if crossings:
        rows = [[fixed, growing, *map(number, values)] for fixed, growing, _, *values in crossings]
        header = ["Fixed", "Growing", f"Same size at, in {results.unit}", "BLEU of the fixed", "BLEU of the growing"]
        tables["memory-crossings"] = Table(header, rows, text_columns=2)
    no_fit = (
        "No line is fitted: that needs a model with full attention that is not too weak to judge and differs from the "
        "others only in its memory, and two or more well-filled buckets."
    )
    yield Section(
        "memory",
        "Does the size of the memory set the curve?",
        "BLEU by source length, with 95% intervals. A fixed memory (solid, orange to red) has no more slots for a long "
        "source than for a short one. A growing one (dashed, blue) gains slots with length."
        + " A ring marks the length at which a fixed and a growing memory are the same size."
        * bool(crossings),
        " ".join([_kept(shown), *map(_explained, found)] if found else [_kept(shown), no_fit]).strip(),
        partial(_draw_curves, results, drawn, crossings),
        4.0,
        _crossing_findings(crossings),
        tables,
        _notes(results, shown, single),
    )
    if found:
        yield _load_section(results, shown, found)


def _kept(shown: Systems) -> str:
    parts = []
    for kind, fixed in (("fixed", True), ("growing", False)):
        judged = [s for s in shown.values() if bool(s.most_slots) == fixed and shape_of(s) in ("falls", "holds")]
        if shares := sorted(dict.fromkeys(round(100 * (system.retention.value or 0)) for system in judged)):
            share = f"{shares[0]}% to {shares[-1]}%" if shares[1:] else f"{shares[0]}%"
            parts.append(f"{kind} memories keep {share}" if judged[1:] else f"the {kind} memory keeps {share}")
    return f"Of their BLEU on short sentences, {listed(parts)} on long ones." if parts else ""


def _notes(results: Results, shown: Systems, single: Systems) -> list[str]:
    notes, first = [], next(iter(shown.values()))
    if keys := differing_keys(shown.values(), _MEMORY):
        notes.append(f"Besides their memories, these models differ in {', '.join(keys)}. No fit mixes them.")
    if single:
        notes.append(f"Drawn for comparison, with no attention and in no fit: {listed(single)}.")
    others = {name: system for name, system in _with_memory(results).items() if name not in shown}
    if left_out := [
        f"{name} ({values_of(system, differing_keys([first, system], _MEMORY))})" for name, system in others.items()
    ]:
        notes.append(f"Left out here, since they differ in more than their memory: {listed(left_out)}.")
    return notes


Crossing = tuple[
    str, str, float, float, float, float
]  # the two names, a place among the buckets, the length, two BLEUs


def _crossings(group: Systems, results: Results) -> Iterator[Crossing]:
    count = len(shown_buckets(results))
    for fixed, small in group.items():
        for growing, large in group.items():
            if (
                small.most_slots
                and not large.most_slots
                and not _is_full(large)
                and (place := capacity.same_size(small, large))
            ):
                curves = (
                    by_bucket(small, "mean_length", count),
                    by_bucket(small, "bleu", count),
                    by_bucket(large, "bleu", count),
                )
                filled = np.flatnonzero(np.isfinite(curves[0]))
                length, ours, theirs = (float(np.interp(place, filled, curve[filled])) for curve in curves)
                yield fixed, growing, place, length, ours, theirs


def _crossing_findings(crossings: list[Crossing]) -> list[str]:
    gaps = [abs(ours - theirs) for *_, ours, theirs in crossings]
    where = f"the {len(gaps)} lengths" if gaps[1:] else "the length"
    return (
        [
            f"At {where} where a fixed and a growing memory are the same size, they are {np.mean(gaps):.1f} BLEU "
            f"apart on average, and at most {max(gaps):.1f}."
        ]
        if gaps
        else []
    )


def _styles(systems: Systems) -> dict[str, Style]:
    """Darker for more slots."""
    styles: dict[str, Style] = {}
    for name, system in systems.items():
        if not system.slots or _is_full(system):
            styles[name] = (
                {"color": "black", "marker": "o", "linestyle": "--"}
                if system.slots
                else {"color": GREY, "marker": "x", "linestyle": ":"}
            )
    for fixed, colours, markers, dash in ((True, "YlOrRd", "sD^v<>", "-"), (False, "Blues", "PXph", "--")):
        own = sorted(
            (n for n, s in systems.items() if n not in styles and bool(s.most_slots) == fixed),
            key=lambda n: systems[n].slots or 0,
        )
        shades = (
            np.linspace(0.42 if fixed else 0.55, 0.95 if fixed else 0.85, len(own)) if own[1:] else [0.7] * len(own)
        )
        for i, (name, shade) in enumerate(zip(own, shades, strict=True)):
            styles[name] = {
                "color": matplotlib.colormaps[colours](shade),
                "marker": markers[i % len(markers)],
                "linestyle": dash,
            }
    return styles


def _draw_curves(results: Results, systems: Systems, crossings: list[Crossing], figure: Figure) -> None:
    axes, styles = figure.subplots(), _styles(systems)
    count = bucket_axis(axes, results, counts=True)
    lines: dict[str, Any] = {name: draw_curve(axes, system, count, styles[name]) for name, system in systems.items()}
    ring = {"marker": "o", "markersize": 2.2 * matplotlib.rcParams["lines.markersize"], "markerfacecolor": "none"}
    for _, _, place, _, ours, theirs in crossings:
        axes.vlines(place, ours, theirs, color="black", linewidth=0.8, zorder=3)
        (lines["same size"],) = axes.plot(place, (ours + theirs) / 2, color="black", linestyle="none", zorder=3, **ring)
    lines = lines | draw_floor(axes, list(systems.values()), count) | lines
    axes.set_ylabel("BLEU")
    axes.set_ylim(bottom=0)
    legend(figure, lines)


def _explained(relation: Relation) -> str:
    load, length, start = relation.load, relation.length, f"With {relation.label}: " * bool(relation.label)
    low, high = load.slope_ci or (0, 0)
    if low <= 0 <= high:
        return (
            f"{start}These numbers show no relation between a memory's tokens per slot and its share of full "
            "attention's BLEU."
        )
    if low > 0:
        return (
            f"{start}The share of full attention's BLEU rises with the tokens per slot, which is the opposite of a "
            "bottleneck."
        )
    shares = f"{load.explained:.0%} of the variance in how far a memory falls short of full attention"
    if load.explained < length.explained + _CLEARLY_MORE:
        return (
            f"{start}Tokens per slot explain {shares}, but length alone explains {length.explained:.0%}, so this run "
            "does not favour size over length."
        )
    return (
        f"{start}What counts is how many tokens share a slot: that explains {shares}, where length alone explains "
        f"{length.explained:.0%}."
    )


def _load_section(results: Results, shown: Systems, found: list[Relation]) -> Section:
    findings, fits, predictions, answers = [], [], [], []
    for relation in found:
        load, length, start = relation.load, relation.length, f"With {relation.label}: " * bool(relation.label)
        low, high = load.slope_ci or (np.nan, np.nan)
        findings.append(
            f"{start}Over {relation.points.bleu.size} points, each doubling of the tokens per slot changes the share "
            f"of {relation.full}'s BLEU by {100 * load.slope:+.1f} percentage points (95%: {100 * low:+.1f} to "
            f"{100 * high:+.1f})."
        )
        answers.append(_explained(relation))
        for name, fit in (("tokens per slot", load), ("length", length)):
            error = number(float(np.mean(fit.errors)), 2) if fit.errors else "–"
            fits.append(
                [f"{start}{name}", number(fit.slope, 3), *bounds(fit.slope_ci, 3), number(fit.explained, 2), error]
            )
        if load.errors:
            errors = zip(relation.points.names, load.errors, length.errors, strict=True)
            predictions += [[name, number(by_load, 2), number(by_length, 2)] for name, by_load, by_length in errors]
            answers.append(
                "A line fitted without a model predicts that model's curve with a mean error of "
                f"{np.mean(load.errors):.1f} BLEU from tokens per slot, and of {np.mean(length.errors):.1f} from "
                "length."
            )
        else:
            answers.append("A test of prediction needs two memories besides the full one.")
    header = ["Share of full attention against", "Slope for a doubling", "95% from", "95% to", "Variance explained"]
    tables = {"memory-load": Table([*header, "Mean error of prediction in BLEU"], fits)}
    if predictions:
        tables["memory-prediction"] = Table(
            ["Model left out", "Error in BLEU from tokens per slot", "Error from length"], predictions
        )
    return Section(
        "memory-load",
        "Is it tokens per slot, or length itself?",
        "Each point is one model in one bucket: its BLEU as a share of full attention's. The same points are drawn "
        "against two things, each with a fitted line. The slope's interval resamples whole models and whole buckets.",
        " ".join(answers),
        partial(_draw_load, results.unit, shown, found),
        0.2 + 3.0 * len(found),
        findings,
        tables,
    )


def _draw_load(unit: str, shown: Systems, found: list[Relation], figure: Figure) -> None:
    styles, lines = _styles(shown), {}
    for panels, relation in zip(side_by_side(figure, len(found), sharey=True), found, strict=True):
        points = relation.points
        views = (
            (points.load, relation.load, "Source tokens per slot"),
            (points.length, relation.length, f"Source length in {unit}"),
        )
        for axes, (x, fit, label) in zip(panels, views, strict=True):
            for name, own, share in zip(points.names, x, points.share, strict=True):
                (lines[name],) = axes.plot(own, share, **styles[name] | {"linestyle": "none"})
            ends = np.array([x.min(), x.max()])
            axes.plot(ends, fit.intercept + fit.slope * np.log2(ends), color="black")
            log_axis(axes.xaxis)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.set(xlabel=label, title=f"{relation.label}\nExplains {fit.explained:.0%} of the variance".strip())
            if axes.get_subplotspec().is_first_col():
                axes.set_ylabel("Share of full attention's BLEU")
        panels[0].set_ylim(bottom=0)
    legend(figure, lines)
