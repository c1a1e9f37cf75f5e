"""Which design of state each model has, and how large that state is."""

from typing import Literal, NamedTuple

from onevector.evaluation.results import Results, SystemScores

Systems = dict[str, SystemScores]
Family = Literal["encoder-decoder", "decoder-only"]


class Design(NamedTuple):
    name: str
    streams: bool | None  # whether its state can be filled a token at a time; None if that is not known
    keeps_everything: bool = False  # a slot for each token


_MEMORIES = {
    "full": Design("full attention", True, keeps_everything=True),
    "matrix": Design("matrix", True),
}
_MIXERS = {"mamba2": "Mamba-2", "gated-delta": "gated delta rule", "window": "window", "attention": "self-attention"}


def family_of(system: SystemScores) -> Family:
    return "decoder-only" if system.mixers else "encoder-decoder"


def design_of(system: SystemScores) -> Design:
    if system.mixers:
        names = dict.fromkeys(_MIXERS.get(mixer, mixer) for mixer in system.mixers)
        return Design(" + ".join(names), True, keeps_everything="attention" in system.mixers)
    if system.attention == "none":
        return Design("single vector", True)
    memory = system.settings.get("model.memory.name", "full")
    is_narrow = bool(system.settings.get("model.memory.size"))
    if memory == "fixed":
        return Design("narrow slots" if is_narrow else "segment means", False)
    if memory == "growing":
        return Design("growing narrow slots" if is_narrow else "growing means", True)
    if memory == "queries":
        by_position = system.settings.get("model.memory.by_position", True)
        return Design("learned queries", False) if by_position else Design("queries by content alone", True)
    return _MEMORIES.get(memory, Design(memory, None))


def capacity(system: SystemScores) -> int | None:
    """The most numbers that it would keep of any sentence. None if that grows."""
    if system.mixers:
        return None if system.grows else system.most_readable
    if not system.slots:
        return round(system.readable or 0)
    if system.most_slots is None:
        return None
    summary = system.settings.get("model.summary_size")
    if summary is None:
        summary = system.width or 0
    slot_size = ((system.readable or 0) - summary) / system.slots
    return round(summary + system.most_slots * slot_size)


def counted_states(results: Results) -> Systems:
    return {name: system for name, system in results.systems.items() if system.readable}


def compares_memories(results: Results) -> bool:
    """Whether there are several models, and some memory is less than full attention's."""
    counted = counted_states(results).values()
    return len(counted) > 1 and any(system.slots and not design_of(system).keeps_everything for system in counted)


def compares_sizes(results: Results) -> bool:
    compressed = [system for system in counted_states(results).values() if not design_of(system).keeps_everything]
    return compares_memories(results) or len({round(system.readable or 0) for system in compressed}) > 1
