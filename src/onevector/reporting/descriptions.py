"""What each system is, in a line."""

from collections.abc import Iterable

from onevector.evaluation.differences import differing_keys
from onevector.evaluation.results import Results, SystemScores
from onevector.reporting.words import listed

_ENCODERS = {
    "lstm": "An LSTM",
    "gru": "A GRU",
    "transformer": "A Transformer",
    "mean": "A bag-of-words",
    "conv": "A convolutional",
    "scan": "A minGRU",
    "pretrained": "A pretrained",
}
_ORIGINS = {"published": "From a published run.", "outside": "Trained outside this run.", None: ""}
_IN_THE_LINE = (
    "model.encoder.",
    "model.memory.",
    "model.width",
    "model.attention",
    "model.position_prior",
    "model.mixer",
)
_DIGESTS = {"data.digest": "other training data", "train.init_from.digest": "other starting weights"}


def descriptions(results: Results) -> dict[str, str]:
    """A model's line ends with every other setting in which it differs from the first."""
    models = [system for system in results.systems.values() if system.encoder or system.mixers]
    lines = {}
    for name, system in results.systems.items():
        sentences = _model(system, models[0]) if system.encoder or system.mixers else [_other_system(system)]
        lines[name] = " ".join(filter(None, [*sentences, system.note]))
    return lines


def _other_system(system: SystemScores) -> str:
    if system.kind == "transformers":
        return f"The transformers model {system.source}, without sampling. Its prompt is {system.prompt}."
    if system.kind == "function":
        return f"The function {system.source}."
    return "Outputs that were given as text, and not made here."


def _model(system: SystemScores, first: SystemScores) -> list[str]:
    sentences = [_ORIGINS[system.origin], *(_decoder_only(system) if system.mixers else _encoder_decoder(system))]
    if system.parameters:
        sentences.append(f"{system.parameters:,} trained parameters.")
    if keys := [key for key in differing_keys([first, system]) if not _is_in_the_line(key, system)]:
        sentences.append(f"Unlike the first model, it has {values_of(system, keys)}.")
    return sentences


def _is_in_the_line(key: str, system: SystemScores) -> bool:
    if key == "model.summary_size":
        return system.settings.get(key) == 0  # "has only attention"
    return key.startswith(_IN_THE_LINE) and not key.endswith(("_size", ".digest"))


def _decoder_only(system: SystemScores) -> list[str]:
    layers = [f"{mixer}{_options(system, f'mixer-{layer}')}" for layer, mixer in enumerate(system.mixers or (), 1)]
    if len(layers) > 1 and len(set(layers)) == 1:
        layers = [f"{len(layers)} of {layers[0]}"]
    sentences = [f"A decoder-only model of width {system.width}. Its layers are {listed(layers)}."]
    if system.grows:
        sentences.append("Its state grows with the sentence.")
    elif system.most_readable:
        sentences.append(f"Its state holds at most {system.most_readable:,} numbers.")
    return sentences


def _encoder_decoder(system: SystemScores) -> list[str]:
    encoder = f"{_ENCODERS[system.encoder]} encoder" if system.encoder in _ENCODERS else system.encoder
    first = f"{encoder}{_options(system, 'encoder')} of width {system.width}."
    if system.attention == "none":
        return [first, "Its decoder reads only the one vector."]
    prior = {True: ", with a position prior", False: ", with no position prior", None: ""}
    has = "has only" if system.settings.get("model.summary_size") == 0 else "also has"
    attention = f"{system.attention} attention{_options(system, 'attention')}"
    return [
        first,
        f"Its decoder {has} {attention} over {_memory(system)}{prior[system.settings.get('model.position_prior')]}.",
    ]


def _memory(system: SystemScores) -> str:
    name = system.settings.get("model.memory.name") or "full"
    size = system.settings.get("model.memory.size")
    stride = system.settings.get("model.memory.stride", 4)
    narrow = f", each of {size} numbers" if size else ""
    if name == "full":
        return "a slot for each source token"
    if name == "fixed":
        return f"{system.most_slots or 'a fixed number of'} slots, however long the source{narrow}"
    if name == "growing":
        return f"a slot for {f'every {stride} source tokens' if stride > 1 else 'each source token'}{narrow}"
    return f"the memory {name}{_options(system, 'memory')}"


def _options(system: SystemScores, place: str) -> str:
    prefix = f"model.{place}."
    options = {key.removeprefix(prefix): value for key, value in system.settings.items() if key.startswith(prefix)}
    shown = [f"{key}: {value}" for key, value in options.items() if key not in ("name", "code", "digest")]
    return f" ({', '.join(shown)})" if shown else ""


def values_of(system: SystemScores, keys: Iterable[str]) -> str:
    def shown(key: str) -> str:
        if key.endswith(".digest"):
            return _DIGESTS.get(key, f"other code in its {key.split('.')[1]}")
        is_a_section = any(other.startswith(f"{key}.") for other in system.settings)
        value = system.settings.get(key, "on" if is_a_section else "its default")
        return f"{key.removeprefix('model.')}: {'none' if value is None else value}"

    return ", ".join(map(shown, keys))
