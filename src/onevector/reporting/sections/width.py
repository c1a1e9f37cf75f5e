"""Single-vector models that differ only in their width: does a wider one fall later?"""

from functools import partial
from itertools import product

from onevector.evaluation.differences import alike_groups, differing_keys
from onevector.evaluation.results import Curve, Results, SystemScores
from onevector.reporting.caveats import seed_notes
from onevector.reporting.charts import Panel, draw_panels
from onevector.reporting.descriptions import values_of
from onevector.reporting.designs import Systems
from onevector.reporting.sections import Section
from onevector.reporting.tables import Table
from onevector.reporting.words import number, span


def width(results: Results) -> Section | None:
    single = {name: system for name, system in results.systems.items() if system.attention == "none" and system.width}
    groups = alike_groups(single, ("model.width",))
    series = [_by_width(group) for group in groups if len({system.width for system in group.values()}) > 1]
    if not series:
        return None
    ends = [(list(group.values())[0], list(group.values())[-1]) for group in series]
    keys = differing_keys([narrow for narrow, _ in ends], ("model.width", "model.encoder.name"))
    never = max(bucket.mean_length or 0 for bucket in results.first.buckets)
    with_width = {name: system for name, system in results.systems.items() if system.width}
    rows = [
        [name, str(system.width), number(system.buckets[0].bleu), number(system.halving.value), span(system.halving.ci)]
        for name, system in with_width.items()
    ]
    seeds = " Dots are single seeds." if results.has_seeds else ""
    return Section(
        title="Does a wider vector move the cliff?",
        caption="The cliff is the source length at which BLEU falls to half of the first bucket's, here with 95% "
        "intervals. A line joins models that differ only in width. One that never halves is drawn at "
        f"{never:.0f} {results.unit}.{seeds}",
        conclusion=" ".join(_cliffs(narrow, wide, results.unit, values_of(narrow, keys)) for narrow, wide in ends),
        table=Table(["System", "Width", "First bucket's BLEU", "Halves at", "95%"], rows),
        draw=partial(draw_panels, results, [_panel(with_width, series, never, results.unit)]),
        notes=seed_notes(results),
    )


def _by_width(systems: Systems) -> Systems:
    return dict(sorted(systems.items(), key=lambda item: item[1].width or 0))


def _panel(systems: Systems, series: list[Systems], never: float, unit: str) -> Panel:
    def cliff(curve: Curve) -> float:
        return curve.halving.value or never

    panel = Panel({}, {"xlabel": "Width of the vector", "ylabel": f"BLEU halves at ({unit})"}, log="x")
    for name, system in systems.items():
        panel.lines[name] = [system.width], [cliff(system)]
        panel.dots += [(name, ([system.width], [cliff(seed)])) for seed in system.seeds.values()]
        if system.halving.ci:
            panel.faint.append((name, ([system.width] * 2, system.halving.ci)))
    for group in series:
        line = [system.width for system in group.values()], list(map(cliff, group.values()))
        panel.faint.append((next(iter(group)), line))
    return panel


def _side(narrow: Curve, wide: Curve) -> int:
    """1 if the wide one's cliff is clearly later, -1 if it is clearly earlier, and else 0."""
    if not (narrow.halving.ci and wide.halving.ci):
        return 0
    return (wide.halving.ci[0] > narrow.halving.ci[1]) - (wide.halving.ci[1] < narrow.halving.ci[0])


def _cliffs(narrow: SystemScores, wide: SystemScores, unit: str, settings: str) -> str:
    def halving(system: SystemScores) -> str:
        where = f"halves at {system.halving.value:.0f} {unit}" if system.halving.value else "does not halve"
        return f"at width {system.width} {where}"

    model = f"the {narrow.encoder} encoder" + (f" and {settings}" if settings else "")
    text = f"With {model}, BLEU {halving(narrow)}, and {halving(wide)}."
    if not (narrow.halving.ci and wide.halving.ci):
        return text
    side = _side(narrow, wide)
    if not side:
        return f"{text} Their intervals overlap, so width shows no clear effect."
    seeds = min(len(system.seeds) or 1 for system in (narrow, wide))
    claim = f"The wider vector moves the cliff {'later' if side > 0 else 'earlier'}"
    if narrow.covers_seeds and wide.covers_seeds:
        return f"{text} {claim}, over {seeds} seeds."
    each_with_each = product(narrow.seeds.values() or [narrow], wide.seeds.values() or [wide])
    if any(_side(*pair) != side for pair in each_with_each):
        return f"{text} That does not hold in each seed, so width shows no clear effect."
    return f"{text} {claim}, {'with one seed' if seeds == 1 else f'in each of {seeds} seeds'}."
