"""The models that the page shows, and what they make of a sentence."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from onevector.api import load
from onevector.config import loading
from onevector.data.languages import display_name
from onevector.data.recognising import foreign_language
from onevector.data.scripts import default_unit
from onevector.errors import OnevectorError
from onevector.evaluation.examples import Alignment, Examples
from onevector.evaluation.words import Mark, Marked, compare, probably_lost, probably_skipped, with_altered, words_of
from onevector.play import pictures
from onevector.play.curve import curve
from onevector.play.queue import SearchQueue
from onevector.runs.folder import RunFolder
from onevector.storage.model_folder import METADATA, SHIPPED, ModelMetadata, find_model, shipped_names
from onevector.storage.text import tidy
from onevector.translator import Translator

MOST_CHARACTERS = 1500
MOST_TOKENS = 400
_EXAMPLES = 3
_LONGEST_ACRONYM = 12  # characters. More in capitals is a sentence.


@dataclass
class Output:
    words: Marked  # all are "kept" in a translation, which has nothing to be compared with
    attention: Alignment | None  # on whole words
    readable: dict[str, Any]
    verdict: str = ""  # on an echo
    lost: Marked = field(default_factory=list)  # an echo's lost words; or a translation's source, with an estimate


class Task:
    """Models that were trained to do the same thing."""

    def __init__(self, folders: dict[str, Path], examples: list[str], knows: str, trust_code: bool = False):
        # On the CPU, since the models run at once and cuDNN's settings are shared by all threads.
        self.models = {
            name: SearchQueue(load(folder, device="cpu", trust_code=trust_code)) for name, folder in folders.items()
        }
        metadata = ModelMetadata.read(next(iter(folders.values())))
        self.source_lang, target_lang = metadata.languages
        self.languages = display_name(self.source_lang), display_name(target_lang)
        self.is_echo = metadata.data_settings["task"] == "echo"
        self.knows = knows
        self.examples = [text for text in examples if len(text) <= MOST_CHARACTERS]
        self.unit = metadata.data_settings.get("length_unit") or default_unit(examples)

    def sentence(self, text: str) -> str:
        """Tidied, once it is known to be within the limits."""
        sentence = tidy(text)
        if not sentence:
            raise OnevectorError("Type a sentence first.")
        if len(sentence) > MOST_CHARACTERS:
            raise OnevectorError(
                f"That is too long: {len(sentence):,} characters, and the limit is {MOST_CHARACTERS:,}. Shorten it."
            )
        tokens = max(len(model.translator.tokenizer.source.encode([sentence])[0]) for model in self.models.values())
        if tokens > MOST_TOKENS:
            raise OnevectorError(f"That is too long: {tokens:,} tokens, and the limit is {MOST_TOKENS:,}. Shorten it.")
        return sentence

    def notice(self, sentence: str) -> str | None:
        if sentence.isupper() and len(sentence) > _LONGEST_ACRONYM:
            return "These models saw few sentences in capitals, so they may write nonsense. Try lower case."
        if other := foreign_language(sentence, self.source_lang):
            return (
                f"This looks like {display_name(other)}. These models read only {self.languages[0]}, so they may "
                "write nonsense."
            )
        notices = (model.translator.notice([sentence]) for model in self.models.values())
        return next(filter(None, notices), None)

    def outputs(self, sentence: str) -> dict[str, Output]:
        futures = {name: model.submit(sentence) for name, model in self.models.items()}
        outputs = {
            name: self._output(sentence, self.models[name].translator, future.result().tokens)
            for name, future in futures.items()
        }
        guide = next((output.attention for output in reversed(outputs.values()) if output.attention), None)
        if guide and not self.is_echo:
            for name, output in outputs.items():
                if not self.models[name].translator.model.memory:
                    output.lost = _estimate_of_losses(guide, "".join(word for word, _ in output.words))
        return outputs

    def _output(self, sentence: str, translator: Translator, tokens: list[int]) -> Output:
        text = translator.tokenizer.target.decode(tokens)
        attention = translator.attention_map(sentence, tokens)
        output = Output(
            words=[(word, "kept") for word in words_of(text)],
            attention=pictures.on_words(attention, sentence) if attention else None,
            readable=pictures.readable(translator, sentence),
        )
        if self.is_echo:
            fed, written = compare(sentence, text)
            output.words = with_altered(fed, written)
            output.lost = [(word, mark) for word, mark in fed if mark == "lost"]
            is_marked = output.lost or any(mark != "kept" for _, mark in output.words)
            change = "changed it" if is_marked else "changed only its spacing"
            output.verdict = "repeated it exactly" if text == sentence else change
        return output

    def curve(self, sentence: str) -> dict[str, Any]:
        return curve(sentence, self.models, self.unit)


def _estimate_of_losses(guide: Alignment, translation: str) -> Marked:
    """The source, marked by what an attention model made of it. Empty if there is nothing to mark."""
    better = "".join(guide.target)
    weights = np.array(guide.weights) / 100
    lost = probably_lost(better, weights, translation)
    skipped = probably_skipped(guide.source, weights, [better, translation])
    marks: list[Mark] = [
        "skipped" if is_skipped else "lost" if is_lost else "kept"
        for is_lost, is_skipped in zip(lost, skipped, strict=True)
    ]
    return list(zip(guide.source, marks, strict=True)) if set(marks) != {"kept"} else []


def open_tasks(run: Path | None, trust_code: bool) -> dict[str, Task]:
    """The page opens on the first."""
    if run is None:
        pairs = sorted({name.partition("/")[0] for name in shipped_names()})
        return {pair: _shipped(pair) for pair in pairs}
    knows = "only the text that they were trained on"
    model_dir = find_model(run)
    if (model_dir / METADATA).exists():
        return {"run": Task({run.as_posix(): model_dir}, [], knows, trust_code)}
    folder = RunFolder(run)
    finished = folder.finished_models()
    if not finished:
        raise OnevectorError(
            f"{run} holds no finished model. Name the --out folder of `run` or `train`, or a MODEL_DIR."
        )
    experiment = loading.load(folder.config_file) if folder.config_file.exists() else None
    names = [name for name in experiment.models if name in finished] if experiment else []
    first_seeds = {name: folder.model_dir(name, min(finished[name])) for name in names or finished}
    stored = Examples.load(run)
    longest_examples = sorted((example.source for example in stored.examples), key=len)[-_EXAMPLES:] if stored else []
    task = Task(first_seeds, longest_examples, knows, trust_code)
    if experiment:
        for model in task.models.values():
            model.translator.length_penalty = experiment.evaluate.length_penalty
    return {"run": task}


def _shipped(pair: str) -> Task:
    folders = {Path(name).name: SHIPPED / name for name in shipped_names() if name.startswith(f"{pair}/")}
    examples = (SHIPPED / pair / "examples.txt").read_text("utf-8").splitlines()
    return Task(folders, examples, "everyday English, and the debates of the European Parliament")
