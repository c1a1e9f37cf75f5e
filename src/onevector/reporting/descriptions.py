"""What each system is, in a line, and which design of state it has."""

from collections.abc import Iterable

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores

_RECURRENCES = {"lstm": "An LSTM", "gru": "A GRU", "transformer": "A Transformer"}
_ENCODERS = _RECURRENCES | {
    "mean": "A bag-of-words",
    "conv": "A convolutional",
    "scan": "A minGRU",
    "pretrained": "A pretrained",
}
_ORIGINS = {"published": "From a published run. ", "outside": "Trained outside this run. ", None: ""}
_IN_THE_LINE = ("model.encoder.", "model.memory.", "model.width", "model.attention", "model.position_prior")
_DIGESTS = {"data.digest": "other training data", "train.init_from.digest": "other starting weights"}


def _options(system: SystemScores, kind: str) -> str:
    options = [
        f"{key.removeprefix(prefix)}: {value}"
        for key, value in system.settings.items()
        if key.startswith(prefix := f"model.{kind}.") and key.removeprefix(prefix) not in ("name", "code", "digest")
    ]
    return f" ({', '.join(options)})" if options else ""


def _reads(system: SystemScores) -> str:
    if system.attention == "none":
        return "Its decoder reads only the one vector."
    settings = system.settings
    memory, prior, size = (settings.get(f"model.{key}") for key in ("memory.name", "position_prior", "memory.size"))
    narrow = f", each of {size} numbers" if size else ""
    stride = settings.get("model.memory.stride", 4)
    slots = {
        "full": "a slot for each source token",
        "fixed": f"{system.most_slots or 'a fixed number of'} slots, however long the source{narrow}",
        "growing": f"a slot for {f'every {stride} source tokens' if stride > 1 else 'each source token'}{narrow}",
    }.get(memory or "full", f"the memory {memory}{_options(system, 'memory')}")
    pull = {True: ", with a position prior", False: ", with no position prior", None: ""}[prior]
    has = "has only" if settings.get("model.summary_size") == 0 else "also has"
    return f"Its decoder {has} {system.attention} attention{_options(system, 'attention')} over {slots}{pull}."


def values_of(system: SystemScores, keys: Iterable[str]) -> str:
    def shown(key: str) -> str:
        if key.endswith(".digest"):
            return _DIGESTS.get(key, f"other code in its {key.split('.')[1]}")
        nested = any(other.startswith(f"{key}.") for other in system.settings)
        value = system.settings.get(key, "on" if nested else "its default")
        return f"{key.removeprefix('model.')}: {'none' if value is None else value}"

    return ", ".join(map(shown, keys))


def descriptions(results: Results) -> dict[str, str]:
    """Each line ends with every other setting in which that model differs from the first."""
    trained = [system for system in results.systems.values() if system.encoder]
    lines = {}
    for name, system in results.systems.items():
        if not system.encoder:
            lines[name] = "Outputs that were given as text, and not made here."
            continue
        encoder = f"{_ENCODERS[system.encoder]} encoder" if system.encoder in _ENCODERS else system.encoder
        lines[name] = (
            f"{_ORIGINS[system.origin]}{encoder}{_options(system, 'encoder')} of width {system.width}. {_reads(system)}"
        )
        lines[name] += f" {system.parameters:,} trained parameters." if system.parameters else ""
        keys = [
            key
            for key in differing_keys([trained[0], system])
            if key.endswith(("_size", ".digest")) or not key.startswith(_IN_THE_LINE)
            if (key, system.settings.get(key))
            != ("model.summary_size", 0)  # the line says that it "has only" attention
        ]
        lines[name] += f" Unlike the first model, it has {values_of(system, keys)}." if keys else ""
    return lines


def design_of(system: SystemScores) -> tuple[str, str]:
    """The name of its kind of state, and whether that can be filled a token at a time."""
    if system.attention == "none":
        return "single vector", "yes"
    memory, is_narrow = system.settings.get("model.memory.name", "full"), system.settings.get("model.memory.size")
    by_position = system.settings.get("model.memory.by_position", True)
    return {
        "full": ("full attention", "yes"),
        "fixed": ("narrow slots" if is_narrow else "segment means", "no"),
        "growing": ("growing narrow slots" if is_narrow else "growing means", "yes"),
        "queries": ("learned queries", "no") if by_position else ("queries by content alone", "yes"),
        "matrix": ("matrix", "yes"),
    }.get(memory, (memory, "not known"))
