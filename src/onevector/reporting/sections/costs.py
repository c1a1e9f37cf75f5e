"""What the models cost: the `cost` and `speed` studies."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from onevector.evaluation.results import Results
from onevector.evaluation.study_results import Cost, CostAtLength, Speed
from onevector.reporting.charts import Panel, best_of_each_kind, draw_panels, thinned
from onevector.reporting.sections import Section, left_out, measured
from onevector.reporting.tables import Table
from onevector.reporting.words import listed, number, span, subject

_DEPTH_NOTE = (
    " A CPU's time follows the total work, so it cannot show what a shallow model gains on a GPU, which runs all "
    "positions at once. Read that from the sequential depth."
)
_FIT_FROM = 1024  # tokens; below that, fixed overheads flatten every line
_LINEAR = 0.7  # a slope from which a cost grows about as the length does
_CONSTANT = 0.15  # and one under which it does not grow, but for the noise of a timing
_CHAINED = 0.5  # operations for each token. A chunked scan's depth grows too, but by far fewer.


class _Measure(NamedTuple):
    title: str
    of: Callable[[CostAtLength], float]
    digits: int


_STEP = _Measure("Time to generate a token in ms", lambda row: 1000 * (row.step_seconds or np.nan), 3)
_MEASURES = [
    _Measure("Forward time in ms", lambda row: 1000 * row.forward_seconds, 2),
    _Measure("Backward time in ms", lambda row: 1000 * row.backward_seconds, 2),
    _Measure("Peak memory in MB", lambda row: row.peak_bytes / 1e6, 2),
    _Measure("Sequential depth in operations", lambda row: row.depth, 0),
    _Measure("Numbers carried in a stream", lambda row: row.carried, 0),
]


def slope(study: Cost, value: Callable[[CostAtLength], float]) -> float | None:
    """The exponent of the power law that fits the long inputs."""
    points = [(row.tokens, value(row)) for row in study.lengths if row.tokens >= _FIT_FROM and value(row) > 0]
    if len(points) < 2:
        return None
    log_tokens, log_values = np.log(points).T
    return np.polyfit(log_tokens, log_values, 1)[0]


def cost(results: Results) -> Section | None:
    studies = measured(results, "cost", Cost)
    if not studies:
        return None
    has_steps = any(row.step_seconds for study in studies.values() for row in study.lengths)
    measures = [*_MEASURES, _STEP] if has_steps else _MEASURES
    rows = [
        [name, str(row.tokens), *(number(measure.of(row), measure.digits) for measure in measures)]
        for name, study in studies.items()
        for row in study.lengths
    ]
    stopped = [f"{name} was measured no further: {study.stopped}." for name, study in studies.items() if study.stopped]
    return Section(
        title="What does recurrence cost, and what does it gain?",
        caption=_cost_caption(studies, results),
        conclusion=_price_and_gain(studies),
        table=Table(["System", "Tokens", *(measure.title for measure in measures)], rows),
        draw=partial(draw_panels, results, [_cost_panel(studies, measure) for measure in measures]),
        notes=stopped + left_out(results, "cost"),
    )


def _cost_panel(studies: dict[str, Cost], measure: _Measure) -> Panel:
    panel = Panel({}, {"title": measure.title, "xlabel": "Tokens"}, log="xy")
    for name, study in studies.items():
        panel.lines[name] = [row.tokens for row in study.lengths], list(map(measure.of, study.lengths))
        if (fitted := slope(study, measure.of)) is not None:
            panel.ends[name] = number(fitted, 2)
    return panel


def _cost_caption(studies: dict[str, Cost], results: Results) -> str:
    devices = " and ".join(sorted({study.device for study in studies.values()}))
    systems = [results.systems[name] for name in studies]
    reader = "encoder, or decoder-only stack," if any(system.mixers for system in systems) else "encoder"
    caption = (
        f"Each {reader} alone on one input, on {devices}. The number at the end of a line is its slope from "
        f"{_FIT_FROM:,} tokens on: 0 is constant, 1 linear, 2 quadratic."
    )
    if all(study.is_on_cpu for study in studies.values()):
        caption += _DEPTH_NOTE
        if any(system.encoder == "gru" for system in systems):
            caption += " On a CPU torch has a fused kernel for the LSTM and none for the GRU, which slows the GRU."
    return caption


def _is_chained(study: Cost) -> bool:
    grows = (slope(study, lambda row: row.depth) or 0) > _LINEAR
    return grows and study.lengths[-1].depth >= _CHAINED * study.lengths[-1].tokens


def _keeps_a_fixed_state(study: Cost) -> bool:
    return study.streams and len({row.carried for row in study.lengths[-2:]}) == 1


def _price_and_gain(studies: dict[str, Cost]) -> str:
    facts = []
    if chained := [name for name, study in studies.items() if _is_chained(study)]:
        facts.append(f"the price is that {subject(chained, 'reads', 'read')} only one token at a time")
    if fixed := [name for name, study in studies.items() if _keeps_a_fixed_state(study)]:
        facts.append(f"the gain is that {subject(fixed, 'needs', 'need')} no more state for a longer input")
    text = f"Here {'; '.join(facts)}." if facts else "No encoder here reads a token at a time, or keeps a fixed state."
    slower = [
        f"{_STEP.of(study.lengths[-1]) / _STEP.of(study.lengths[0]):.1f} times as long for {name}"
        for name, study in studies.items()
        if (slope(study, _STEP.of) or 0) > _CONSTANT
    ]
    return (
        f"{text} After the longest input, generating a token takes {listed(slower)} as after the shortest."
        if slower
        else text
    )


def speed(results: Results) -> Section | None:
    studies = measured(results, "speed", Speed)
    if not studies:
        return None
    first = next(iter(studies.values()))
    rows = []
    sentences = {}
    for name, study in studies.items():
        system = results.systems[name]
        quality = system.retention.long
        counts = system.parameters, study.depths[-1], study.held[-1]
        rows.append([name, number(quality.bleu), span(quality.ci), f"{study.tokens_a_second:.0f}", *map(str, counts)])
        sentences[name] = (
            f"{name} scores {number(quality.bleu)} BLEU on long sentences, trains {study.tokens_a_second:,.0f} "
            f"tokens a second, has a depth of {study.depths[-1]:,} and holds {study.held[-1]:,} numbers."
        )
    depths = Panel({}, {"title": "Sequential depth", "xlabel": "Tokens"}, log="xy")
    held = Panel({}, {"title": "Numbers held in search", "xlabel": "Tokens"}, log="xy")
    for name, study in studies.items():
        depths.lines[name] = study.lengths, study.depths
        held.lines[name] = study.lengths, study.held
    long = results.first.retention.long
    length = f"{first.lengths[-1]} tokens"
    header = ["System", f"BLEU on {long.label} (n={long.n})", "95%", "Training tokens a second", "Parameters"]
    header += [f"{panel.settings['title']} at {length}" for panel in (depths, held)]
    best = [name for name in best_of_each_kind(results) if name in sentences][:3]
    return Section(
        title="What does each model cost to train and to run?",
        caption=f"Training is timed on {first.device}.{_DEPTH_NOTE} Search holds the source as attention prepared it, "
        f"and the state of every hypothesis, for a translation as long as its source.{thinned(results).note}",
        conclusion=" ".join([*(sentences[name] for name in best), f"Depths and numbers are for {length}."]),
        table=Table(header, rows),
        draw=partial(draw_panels, results, [depths, held]),
        notes=left_out(results, "speed"),
    )
