"""A trained model, opened from its MODEL_DIR, that turns text into text."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.torch
import torch

from onevector.config.schema import ModelConfig
from onevector.data.tokenizer import END, START, UNKNOWN, Tokenizer
from onevector.errors import OnevectorError, describe
from onevector.inference.search import Hypothesis, ModelStepper, beam_search, output_cap
from onevector.models.seq2seq import Seq2Seq
from onevector.runtime.progress import ProgressCallback
from onevector.storage.model_folder import WEIGHTS
from onevector.storage.text import MAX_SENTENCE, tidy

_BATCH_TOKENS = 40_000  # source tokens times beam: a few very long lines must not fill the memory


class AttentionMap(NamedTuple):
    source: list[str]  # tokens, with a leading space where a word starts; the last is the end mark
    target: list[str]
    weights: np.ndarray  # [target, source]; each row sums to 1
    translation: str


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise OnevectorError("CUDA was asked for, but torch finds no GPU. Use 'auto' or 'cpu'.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


class Translator:
    def __init__(self, model: Seq2Seq, tokenizer: Tokenizer):
        self.model, self.tokenizer = model.eval(), tokenizer

    @classmethod
    def open(cls, folder: Path, config: ModelConfig, tokenizer: Tokenizer, device: str) -> "Translator":
        model = Seq2Seq.for_tokenizer(config, tokenizer)
        try:
            safetensors.torch.load_model(model, folder / WEIGHTS)
        except (OSError, safetensors.SafetensorError, RuntimeError) as error:
            raise OnevectorError(
                f"{folder / WEIGHTS} is missing, damaged, or not made for this encoder ({describe(error)}). "
                "Copy the folder again, or run its experiment again to restore it."
            ) from error
        return cls(model.to(pick_device(device)), tokenizer)

    def translate(
        self, sentences: Sequence[str], *, beam: int = 5, batch_size: int = 64, length_penalty: float = 1.0
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence stays empty."""
        found = self.search(sentences, beam, batch_size, length_penalty)
        return [self.tokenizer.target.decode(hypothesis.tokens) for hypothesis in found]

    @torch.inference_mode()
    def attention(self, sentence: str, *, beam: int = 5, length_penalty: float = 1.0) -> AttentionMap:
        """Translate one sentence, and say where the model looked for each token that it wrote."""
        source = self._encode([sentence])[0] + [END]
        target = self.search([sentence], beam, length_penalty=length_penalty)[0].tokens
        weights = self.model.attention_weights(self.model.pad([source]), self.model.pad([[START, *target]]))
        if weights is None:
            raise OnevectorError("This is a single-vector model, so it has no attention weights.")
        return AttentionMap(
            self.tokenizer.source.tokens(source),
            self.tokenizer.target.tokens([*target, END]),
            weights[0].cpu().numpy(),
            self.tokenizer.target.decode(target),
        )

    @torch.inference_mode()
    def search(
        self,
        sentences: Sequence[str],
        beam: int,
        batch_size: int = 64,
        length_penalty: float = 1.0,
        ban_unknown: bool = False,
        progress: ProgressCallback = lambda done, total, note: None,
    ) -> list[Hypothesis]:
        if min(beam, batch_size) < 1:
            raise OnevectorError("beam and batch_size must be 1 or more.")
        sources = self._encode(sentences)
        found, done = [Hypothesis([], 0.0, False)] * len(sources), 0
        for batch in _batches(sources, batch_size, _BATCH_TOKENS // beam):
            source = self.model.pad([sources[i] + [END] for i in batch])
            caps = torch.tensor([output_cap(len(sources[i])) for i in batch], device=source.device)
            stepper = ModelStepper(self.model, source)
            hypotheses = beam_search(stepper, caps, beam, length_penalty, [UNKNOWN] * ban_unknown)
            for i, hypothesis in zip(batch, hypotheses, strict=True):
                found[i] = hypothesis
            done += sum(len(sources[i]) for i in batch)
            progress(done, sum(map(len, sources)), "source tokens")
        return found

    def _encode(self, sentences: Sequence[str]) -> list[list[int]]:
        if isinstance(sentences, str):
            raise OnevectorError("Pass a list of sentences, not one string.")
        tidied = [tidy(sentence) for sentence in sentences]
        for number, sentence in enumerate(tidied, 1):
            if len(sentence) > MAX_SENTENCE:
                raise OnevectorError(f"Sentence {number} has over {MAX_SENTENCE:,} characters. Split it.")
        return self.tokenizer.source.encode(tidied)


def _batches(sources: list[list[int]], most_sentences: int, most_tokens: int) -> Iterator[list[int]]:
    """Indices of the sentences that are not empty, in batches of like length, longest first."""
    order = sorted((i for i, source in enumerate(sources) if source), key=lambda i: -len(sources[i]))
    start = 0
    while start < len(order):
        size = max(1, min(most_sentences, most_tokens // len(sources[order[start]])))
        yield order[start : start + size]
        start += size
