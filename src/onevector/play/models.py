"""The models that the page shows, and what they make of a sentence."""

import base64
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onevector.api import load
from onevector.attention_map import AttentionMap
from onevector.config import loading
from onevector.data.languages import default_unit, display_name, foreign_language
from onevector.errors import OnevectorError
from onevector.evaluation.examples import Alignment, Examples
from onevector.evaluation.words import Marked, compare, probably_lost, words_of
from onevector.play.queue import SearchQueue
from onevector.runs.folder import CONFIG, finished_models, model_folder
from onevector.storage.model_folder import METADATA, SHIPPED, ModelMetadata, find_model, shipped_names
from onevector.storage.text import tidy
from onevector.translator import Translator

MOST_CHARACTERS, MOST_TOKENS = 1500, 400
_EXAMPLES = 3
_CURVE_POINTS, _BUSY_CURVE_POINTS = 12, 4  # each point is a search, and a whole class may be waiting


@dataclass
class Output:
    words: Marked  # all are "kept" in a translation, which has nothing to be compared with
    lost: Marked  # the words that an echo lost; for a translation, the source with an estimate of what it lost
    is_exact: bool
    attention: Alignment | None  # on whole words
    readable: list[dict[str, Any]]  # the summary and the slots, as pictures


class Task:
    """Models that were trained to do the same thing."""

    def __init__(self, folders: dict[str, Path], examples: list[str], knows: str, trust_code: bool = False):
        # On the CPU, since the models run at once and cuDNN's settings are shared by all threads.
        self.models = {
            name: SearchQueue(load(folder, device="cpu", trust_code=trust_code)) for name, folder in folders.items()
        }
        data = ModelMetadata.read(next(iter(folders.values()))).data_settings
        self.is_echo, self.knows = data.get("task") == "echo", knows
        self.languages = display_name(data["source_lang"]), display_name(data["target_lang"])
        self.source_lang = data["source_lang"]
        self.examples = [text for text in examples if len(text) <= MOST_CHARACTERS]
        self.unit = data.get("length_unit") or default_unit(examples)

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
        if sentence.isupper() and len(sentence) > 12:
            return "These models saw few sentences in capitals, so they may write nonsense. Try lower case."
        if other := foreign_language(sentence, self.source_lang):
            return f"This looks like {other}. These models read only {self.languages[0]}, so they may write nonsense."
        return next(filter(None, (model.translator.notice([sentence]) for model in self.models.values())), None)

    def outputs(self, sentence: str) -> dict[str, Output]:
        found = {name: model.submit(sentence) for name, model in self.models.items()}
        outputs = {
            name: self._output(sentence, self.models[name].translator, found[name].result().tokens) for name in found
        }
        guide = next((output.attention for output in reversed(outputs.values()) if output.attention), None)
        for name, output in outputs.items():
            if guide and not self.is_echo and not self.models[name].translator.model.memory:
                worse = "".join(word for word, _ in output.words)
                lost = probably_lost("".join(guide.target), np.array(guide.weights) / 100, worse)
                output.lost = [(word, "lost" if own else "kept") for word, own in zip(guide.source, lost, strict=True)]
        return outputs

    def _output(self, sentence: str, translator: Translator, tokens: list[int]) -> Output:
        text = translator.tokenizer.target.decode(tokens)
        fed, written = compare(sentence if self.is_echo else text, text)
        summary, memory = translator.read([sentence])
        blocks = [summary, *([memory.values[0][memory.mask[0]]] if memory else [])]
        seen = translator.attention_map(sentence, tokens)
        return Output(
            written,
            [(word, mark) for word, mark in fed if mark == "lost"],
            text == sentence,
            seen and on_words(seen, sentence),
            [_picture(block) for block in blocks],
        )

    def curve(self, sentence: str) -> dict[str, Any]:
        """For beginnings of the sentence, the share of their words that each model repeats in the right order."""
        words = words_of(sentence)
        points = _BUSY_CURVE_POINTS if any(model.is_busy for model in self.models.values()) else _CURVE_POINTS
        counts = sorted({round(count) for count in np.linspace(0, len(words), points + 1)} - {0})
        beginnings = ["".join(words[:count]).strip() for count in counts]
        found = {
            name: [model.submit(text, background=True) for text in beginnings] for name, model in self.models.items()
        }
        kept, said = {}, []
        for name, futures in found.items():
            outputs = self.models[name].translator.texts([future.result() for future in futures])
            marked = (compare(*pair)[0] for pair in zip(beginnings, outputs, strict=True))
            kept[name] = [sum(mark == "kept" for _, mark in own) / len(own) for own in marked]
            is_exact = [wanted == written for wanted, written in zip(beginnings, outputs, strict=True)]
            said.append(f"{name} {_breaking_point(counts, is_exact, kept[name], self.unit)}.")
        return {"words": counts, "kept": kept, "said": " ".join(said)}


def _breaking_point(counts: list[int], is_exact: list[bool], kept: list[float], unit: str) -> str:
    if all(is_exact):
        return f"repeats all {counts[-1]} {unit} exactly"
    first_slip = is_exact.index(False)
    last_above_half = max((i for i, own in enumerate(kept) if own >= 0.5), default=-1)
    start = f"repeats the first {counts[first_slip - 1]} {unit} exactly" if first_slip else "slips from the start"
    if kept[-1] >= 0.5:
        return f"{start}, and keeps {kept[-1]:.0%} of all {counts[-1]}"
    return f"{start}, and keeps under half from {counts[last_above_half + 1]} on"


def on_words(seen: AttentionMap, sentence: str) -> Alignment | None:
    """A word's weight is the sum over its tokens in the source, and their mean in the output. The end marks go."""
    source, target = words_of(sentence), words_of(seen.translation)
    if not target:
        return None
    to_source, to_target = _overlap(seen.source, source), _overlap(seen.target[:-1], target)
    shares = to_source / to_source.sum(1, keepdims=True).clip(1)
    weights = (to_target / to_target.sum(0).clip(1)).T @ seen.weights[:-1] @ shares
    return Alignment.of(source, target, weights)


def _overlap(tokens: list[str], words: list[str]) -> np.ndarray:
    """[tokens, words]: how many characters each pair shares. A bare space belongs to the word after it."""
    texts = [[part.strip().casefold() for part in parts] for parts in (tokens, words)]
    token_of, word_of = (np.repeat(np.arange(len(parts)), list(map(len, parts))) for parts in texts)
    shared = np.zeros((len(tokens), len(words)))
    # A pretrained encoder's tokens may add marks and a prompt, or drop accents.
    for i, j, size in SequenceMatcher(None, "".join(texts[0]), "".join(texts[1]), False).get_matching_blocks():
        np.add.at(shared, (token_of[i : i + size], word_of[j : j + size]), 1)
    for i in reversed(range(len(tokens) - 1)):
        shared[i] = shared[i] if tokens[i].strip() else shared[i + 1]
    return shared


def _picture(vectors: Tensor) -> dict[str, Any]:
    """A signed byte for each number, in tenths of their typical size."""
    scaled = (10 * vectors / vectors.square().mean().sqrt().clamp(min=1e-9)).clamp(-127, 127).to(torch.int8)
    return {
        "rows": len(vectors),
        "columns": vectors.shape[1],
        "bytes": base64.b64encode(scaled.numpy().tobytes()).decode(),
    }


def open_tasks(run: Path | None, trust_code: bool) -> dict[str, Task]:
    """The page opens on the first."""
    if run is None:
        return {pair: _shipped(pair) for pair in sorted({name.partition("/")[0] for name in shipped_names()})}
    knows = "only the text that they were trained on"
    if ((folder := find_model(run)) / METADATA).exists():
        return {"run": Task({run.as_posix(): folder}, [], knows, trust_code)}
    if not (finished := finished_models(run)):
        raise OnevectorError(
            f"{run} holds no finished model. Name the --out folder of `run` or `train`, or a MODEL_DIR."
        )
    experiment = loading.load(run / CONFIG) if (run / CONFIG).exists() else None
    names = [name for name in (experiment.models if experiment else ()) if name in finished] or list(finished)
    stored = Examples.load(run)
    examples = sorted((example.source for example in stored.examples), key=len)[-_EXAMPLES:] if stored else []
    task = Task({name: model_folder(run, name, min(finished[name])) for name in names}, examples, knows, trust_code)
    if experiment:
        for model in task.models.values():
            model.translator.length_penalty = experiment.evaluate.length_penalty
    return {"run": task}


def _shipped(pair: str) -> Task:
    folders = {Path(name).name: SHIPPED / name for name in shipped_names() if name.startswith(f"{pair}/")}
    examples = (SHIPPED / pair / "examples.txt").read_text("utf-8").splitlines()
    return Task(folders, examples, "everyday English, and the debates of the European Parliament")
