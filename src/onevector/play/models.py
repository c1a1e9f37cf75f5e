"""The models that the page shows, and what they make of a sentence."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from onevector.api import load
from onevector.config import loading
from onevector.config.schema import LengthUnit
from onevector.data.languages import default_unit, display_name, length_of
from onevector.errors import OnevectorError
from onevector.evaluation.examples import Alignment, Example, Examples
from onevector.inference.translator import Translator
from onevector.runtime.devices import computing, core_count
from onevector.storage.model_folder import METADATA, SHIPPED, ModelMetadata, find_model, shipped_names
from onevector.storage.run_folder import CONFIG, finished_models, model_folder
from onevector.storage.text import tidy

MOST_CHARACTERS, MOST_TOKENS = 1500, 400
_EXAMPLES = 3
_BEAM = 5


@dataclass
class Playground:
    translators: dict[str, Translator]
    examples: list[str]
    languages: tuple[str, str]
    unit: LengthUnit
    _turn: threading.Lock = field(default_factory=threading.Lock)

    def answer(self, text: str) -> tuple[Example, str | None, list[dict[str, Any]]]:
        """The translations, any notice, and the numbers that each decoder may read."""
        sentence = tidy(text)
        self._refuse_long(sentence)
        example, readable = Example(length=length_of(sentence, self.unit), source=sentence), []
        # One sentence is too little work to share out, so each model gets a core instead.
        with self._turn, computing(threads=1), ThreadPoolExecutor(core_count()) as pool:
            answers = list(pool.map(partial(_translate, sentence), self.translators.values()))
        for name, (output, alignment, rows) in zip(self.translators, answers, strict=True):
            example.outputs[name] = output
            if alignment:
                example.attention[name] = alignment
            readable.append({"name": name, "rows": rows})
        notices = (translator.notice([sentence]) for translator in self.translators.values())
        return example, next(filter(None, notices), None), readable

    def _refuse_long(self, sentence: str) -> None:
        if len(sentence) > MOST_CHARACTERS:
            raise OnevectorError(
                f"That is too long: {len(sentence):,} characters, and the limit is {MOST_CHARACTERS:,}. Shorten it."
            )
        tokens = max(len(translator.tokenizer.source.encode([sentence])[0]) for translator in self.translators.values())
        if tokens > MOST_TOKENS:
            raise OnevectorError(f"That is too long: {tokens:,} tokens, and the limit is {MOST_TOKENS:,}. Shorten it.")


def _translate(sentence: str, translator: Translator) -> tuple[str, Alignment | None, list[list[int]]]:
    """The translation, any attention map, and the vectors that the decoder may read, in tenths."""
    source = translator.read([[*translator.tokenizer.source.encode([sentence])[0], 3]])
    vectors = [source.summary, *([source.memory.values[0][source.memory.mask[0]]] if source.memory else [])]
    rows = (10 * torch.cat(vectors)).round().int().tolist()
    if not (translator.model.memory and sentence):
        return translator.texts(translator.search([sentence], _BEAM))[0], None, rows
    found = translator.attention(sentence, beam=_BEAM)
    return found.translation, Alignment.of(found.source, found.target, found.weights), rows


def open_models(run: Path | None, trust_code: bool) -> Playground:
    folders, examples, length_penalty = _find(run)
    # On the CPU, since the models run at once and cuDNN's settings are shared by all threads.
    translators = {name: load(folder, device="cpu", trust_code=trust_code) for name, folder in folders.items()}
    for translator in translators.values():
        translator.length_penalty = translator.length_penalty if length_penalty is None else length_penalty
    data = ModelMetadata.read(next(iter(folders.values()))).data_settings
    unit = data.get("length_unit") or default_unit(examples)
    longest = sorted((text for text in examples if len(text) <= MOST_CHARACTERS), key=len)[-_EXAMPLES:]
    languages = display_name(data["source_lang"]), display_name(data["target_lang"])
    return Playground(translators, longest, languages, unit)


def _find(run: Path | None) -> tuple[dict[str, Path], list[str], float | None]:
    """The models' folders, example sentences, and the run's length penalty."""
    if run is None:
        examples = loading.load(loading.bundled()["europarl-reference"]).evaluate.examples or []
        return {Path(name).name: SHIPPED / name for name in shipped_names()}, examples, None
    if ((folder := find_model(run)) / METADATA).exists():
        return {run.as_posix(): folder}, [], None
    finished = finished_models(run)
    if not finished:
        raise OnevectorError(
            f"{run} holds no finished model. Name the --out folder of `run` or `train`, or a MODEL_DIR."
        )
    experiment = loading.load(run / CONFIG) if (run / CONFIG).exists() else None
    names = [name for name in (experiment.models if experiment else ()) if name in finished] or list(finished)
    stored = Examples.load(run)
    return (
        {name: model_folder(run, name, min(finished[name])) for name in names},
        [example.source for example in stored.examples] if stored else [],
        experiment.evaluate.length_penalty if experiment else None,
    )
