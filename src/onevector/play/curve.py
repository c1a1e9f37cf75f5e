"""Where an echo breaks: each model is fed longer and longer beginnings of one sentence."""

from typing import Any, NamedTuple

import numpy as np

from onevector.evaluation.words import compare, words_of
from onevector.play.queue import SearchQueue

_POINTS = 12  # of the curve. Each is a search, and a whole class may be waiting.


class Echoes(NamedTuple):
    """One model's."""

    kept: list[float]  # at each point, the share of the words that it repeats in the right order
    first_slip: int | None  # the shortest of all beginnings that it gets wrong. None if it is right at each point.


def curve(sentence: str, models: dict[str, SearchQueue], unit: str) -> dict[str, Any]:
    words = words_of(sentence)
    counts = sorted({round(count) for count in np.linspace(0, len(words), _POINTS + 1)} - {0})
    for model in models.values():  # so that all work at once
        for count in counts:
            model.submit(_beginning(words, count), background=True)
    echoes = {name: _echoes(model, words, counts) for name, model in models.items()}
    return {
        "words": counts,
        "kept": {name: own.kept for name, own in echoes.items()},
        "said": " ".join(f"{name} {in_words(own, counts, unit)}." for name, own in echoes.items()),
    }


def _beginning(words: list[str], count: int) -> str:
    return "".join(words[:count]).strip()


def _echoes(model: SearchQueue, words: list[str], counts: list[int]) -> Echoes:
    def repeated(lengths: list[int]) -> dict[int, str]:
        futures = [model.submit(_beginning(words, length), background=True) for length in lengths]
        return dict(zip(lengths, model.translator.texts([future.result() for future in futures]), strict=True))

    def first_wrong(outputs: dict[int, str]) -> int | None:
        return next((length for length, output in outputs.items() if output != _beginning(words, length)), None)

    at_points = repeated(counts)
    marked = [compare(_beginning(words, count), output)[0] for count, output in at_points.items()]
    kept = [sum(mark == "kept" for _, mark in own) / len(own) for own in marked]
    slip = first_wrong(at_points)
    if slip:  # it may also slip between two points at which it does not
        slip = first_wrong(repeated(list(range(1, slip + 1)))) or slip
    return Echoes(kept, slip)


def counted(count: int, unit: str) -> str:
    return f"{count} {unit.removesuffix('s') if count == 1 else unit}"


def in_words(echoes: Echoes, counts: list[int], unit: str) -> str:
    total = counts[-1]
    if echoes.first_slip is None:
        whole = f"all {total} {unit}" if total > 1 else f"the one {unit.removesuffix('s')}"
        tried = "" if len(counts) == total else f", as it does the {len(counts) - 1} shorter beginnings that were tried"
        return f"repeats {whole} exactly{tried}"
    right = echoes.first_slip - 1
    if right == 0:
        start = "slips from the start"
    else:
        beginning = f"the first {right} {unit}" if right > 1 else f"the first {unit.removesuffix('s')}"
        start = f"repeats {beginning} exactly, first slips at {echoes.first_slip}"
    if total == 1:
        return start
    if echoes.kept[-1] >= 0.5:
        return f"{start}, and keeps {echoes.kept[-1]:.0%} of all {total}"
    last_above_half = max((place for place, share in enumerate(echoes.kept) if share >= 0.5), default=-1)
    return f"{start}, and keeps under half at each length tried from {counts[last_above_half + 1]} on"
