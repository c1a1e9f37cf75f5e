"""From what a user names, to the system of that kind."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from onevector.config.kinds import code_file
from onevector.errors import OnevectorError, suggest
from onevector.evaluation.texts import Text, is_file
from onevector.storage.hub import is_repository_id
from onevector.storage.model_folder import METADATA, find_model
from onevector.systems import functions
from onevector.systems.base import CachedSystem, GivenOutputs, System
from onevector.systems.functions import LiveFunction, Translate
from onevector.systems.options import SystemOptions
from onevector.systems.trained import TrainedModel

Named = str | os.PathLike[str] | Iterable[str] | Translate

_KINDS = "a file of outputs, a MODEL_DIR, a shipped model, a transformers model or FILE.py:NAME"


def open_system(name: str, given: Named, options: SystemOptions, others: Sequence[Text] = ()) -> System:
    """`others` are the source and the references, which a JSON file of outputs may repeat."""
    system = _of_its_kind(name, given, options, others)
    if name in options.prompts and system.facts().kind != "transformers":
        raise OnevectorError(f"There is a prompt for {name}, but only a transformers model takes one. Remove it.")
    return system


def refuse_unknown_names(by_system: Mapping[str, str], what: str, names: Iterable[str]) -> None:
    names = list(names)
    if unknown := [name for name in by_system if name not in names]:
        raise OnevectorError(f"There is {what} for '{unknown[0]}', which is no system. {suggest(unknown[0], names)}")


@contextmanager
def in_use(systems: Iterable[System]) -> Iterator[None]:
    """Around all that is asked of them."""
    systems = list(systems)
    try:
        yield
    finally:
        for system in systems:
            system.release()
    for system in systems:
        if isinstance(system, CachedSystem):
            system.cache.finish()


def _of_its_kind(name: str, given: Named, options: SystemOptions, others: Sequence[Text]) -> System:
    if callable(given):
        return LiveFunction(name, given, options.out)
    if not isinstance(given, str | os.PathLike) or is_file(os.fspath(given)):
        return GivenOutputs(Text.read(given, f"the system {name}", others, is_output=True))
    text = os.fspath(given)
    if file := code_file(text):
        return functions.from_file(name, file, text.rpartition(":")[2], options.out)
    folder = find_model(text)
    if os.path.isfile(folder / METADATA):
        return TrainedModel(name, folder, options)
    if os.path.isfile(folder / "config.json"):
        return _transformers_model(name, str(folder.resolve()), options)
    if os.path.isdir(folder):
        raise OnevectorError(
            f"{text} is a folder with neither onevector's {METADATA} nor transformers' config.json. "
            "A MODEL_DIR looks like runs/demo/models/attention/seed-1."
        )
    if isinstance(given, os.PathLike) or not _may_be_on_the_hub(text):
        raise OnevectorError(f"Cannot read {text}: No such file or directory. A system is {_KINDS}.")
    return _transformers_model(name, text, options)


def _may_be_on_the_hub(text: str) -> bool:
    """A mistyped file's name should not be sent there. A model's has no ending of letters, as `.txt` and `.fr` are."""
    ending = Path(text).suffix[1:]
    is_like_a_file = ending.isalpha() or ending[:-1].isalpha() and len(ending) <= 4
    is_in_a_local_folder = "/" in text and os.path.isdir(Path(text).parent)
    return is_repository_id(text) and not is_like_a_file and not is_in_a_local_folder


def _transformers_model(name: str, model: str, options: SystemOptions) -> System:
    if not find_spec("transformers"):
        raise OnevectorError(
            f"{model} is no file here, and a model from transformers needs that package: "
            "pip install 'onevector[pretrained]'"
        )
    from onevector.systems.transformers.model import TransformersModel

    return TransformersModel(name, model, options)
