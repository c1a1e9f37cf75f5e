"""What each system is, in a line."""

from collections.abc import Iterable

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores

_ENCODERS = {
    "lstm": "An LSTM encoder",
    "gru": "A GRU encoder",
    "mean": "A bag-of-words encoder",
    "conv": "A convolutional encoder",
    "transformer": "A Transformer encoder",
    "scan": "A minGRU encoder",
}
_IN_THE_LINE = ("model.encoder.", "model.memory.", "model.width", "model.attention", "model.position_prior")


def _options(system: SystemScores, kind: str) -> str:
    options = [
        f"{key.removeprefix(prefix)}: {value}"
        for key, value in system.settings.items()
        if key.startswith(prefix := f"model.{kind}.") and key not in (f"{prefix}name", f"{prefix}code")
    ]
    return f" ({', '.join(options)})" if options else ""


def _reads(system: SystemScores) -> str:
    if system.attention == "none":
        return "Its decoder reads only the one vector."
    memory, prior = system.settings.get("model.memory.name", "full"), system.settings.get("model.position_prior")
    slots = {
        "full": "a slot for each source token",
        "fixed": f"{system.most_slots or 'a fixed number of'} slots, however long the source",
        "growing": f"a slot for every {system.settings.get('model.memory.stride', 4)} source tokens",
    }.get(memory, f"the memory {memory}{_options(system, 'memory')}")
    pull = {True: ", with a learned pull towards the diagonal", False: ", with no pull towards the diagonal"}
    return f"Its decoder also has {system.attention} attention over {slots}{'' if prior is None else pull[prior]}."


def values_of(system: SystemScores, keys: Iterable[str]) -> str:
    def value(key: str) -> object:
        nested = any(other.startswith(f"{key}.") for other in system.settings)
        return system.settings.get(key, "on" if nested else "its default")

    return ", ".join(f"{key.removeprefix('model.')}: {'none' if value(key) is None else value(key)}" for key in keys)


def descriptions(results: Results) -> dict[str, str]:
    """Each line ends with every other setting in which that model differs from the first."""
    trained = [system for system in results.systems.values() if system.encoder]
    lines = {}
    for name, system in results.systems.items():
        if not system.encoder:
            lines[name] = "Outputs that were given as text, and not made here."
            continue
        encoder = _ENCODERS.get(system.encoder, f"The encoder {system.encoder}")
        lines[name] = f"{encoder}{_options(system, 'encoder')} of width {system.width}. {_reads(system)}"
        lines[name] += f" {system.parameters:,} parameters." if system.parameters else ""
        keys = [
            key
            for key in differing_keys([trained[0], system])
            if key.endswith("_size") or not key.startswith(_IN_THE_LINE)
        ]
        lines[name] += f" Unlike the first model, it has {values_of(system, keys)}." if keys else ""
    return lines
