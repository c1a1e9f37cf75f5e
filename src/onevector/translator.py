"""A trained model, opened from its MODEL_DIR, that turns text into text."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onevector.attention_map import AttentionMap, token_shares
from onevector.config.kinds import kind_at
from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import END, PAD, START, UNKNOWN, Tokenizer
from onevector.errors import OnevectorError, explain, users_line
from onevector.model.approximate import approximated
from onevector.model.base import TranslationModel
from onevector.model.ops.precision import without_tf32
from onevector.model.search import Hypothesis, ModelStepper, beam_search, output_cap
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.build import build_model, load_weights
from onevector.parts.published_models import relocated
from onevector.runtime.devices import pick_device
from onevector.runtime.products import fast_products
from onevector.runtime.progress import ProgressCallback, log, no_progress
from onevector.storage.model_folder import Code, ModelMetadata
from onevector.storage.text import MAX_SENTENCE, tidy

_BATCH_SIZE = 64
_BATCH_TOKENS = 40_000  # source tokens times beam: a few very long lines must not fill the memory
# Search copies each hypothesis's state at every step. On a CPU, larger copies each need fresh pages of memory.
_CPU_STATE_NUMBERS = 9_000_000
_MOST_NAMED = 10  # pieces of unknown text in a notice
_NOTHING = Hypothesis([], 0.0, False)  # the translation of an empty sentence


def pad(rows: list[list[int]], device: torch.device) -> Tensor:
    """Lists of ids -> [batch, longest]."""
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=PAD).to(device)


class Translator:
    def __init__(self, model: TranslationModel, tokenizer: Tokenizer, name: str = "The model"):
        self.model = model.eval()
        self.tokenizer = tokenizer
        self.name = name
        self.length_penalty = 1.0  # the default of its search

    @classmethod
    def open(
        cls, folder: Path, config: ModelConfig, code: Code, tokenizer: Tokenizer, device: str, fast_path: bool
    ) -> "Translator":
        """Only the weights are taken from the folder."""
        chosen_device = pick_device(device)
        model = build_model(config, code, *tokenizer.sizes)
        load_weights(model, folder)
        model.set_fast_path("cpu" if fast_path and chosen_device.type == "cpu" else None)
        return cls(model.to(chosen_device), tokenizer, str(folder))

    @classmethod
    def load(cls, folder: Path, trust_code: bool, device: str, fast_path: bool) -> "Translator":
        metadata = ModelMetadata.read(folder)
        code = metadata.trusted_code(folder, trust_code)
        metadata.check_files(folder)
        tokenizer = Tokenizer.load(folder, metadata.tokenizer)
        translator = cls.open(folder, relocated(metadata.recipe.model, folder), code, tokenizer, device, fast_path)
        translator.length_penalty = metadata.length_penalty
        return translator

    @property
    def device(self) -> torch.device:
        return self.model.device

    def translate(
        self,
        sentences: Sequence[str],
        *,
        beam: int = 5,
        batch_size: int = _BATCH_SIZE,
        length_penalty: float | None = None,
        approximate: bool = False,
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence stays empty."""
        sentences = _tidied(sentences)
        hypotheses = self.search(sentences, beam, batch_size, length_penalty, approximate)
        if notice := self.notice(sentences):
            log.warning(notice)
        return self.texts(hypotheses)

    def search(
        self,
        sentences: Sequence[str],
        beam: int,
        batch_size: int = _BATCH_SIZE,
        length_penalty: float | None = None,
        approximate: bool = False,
        ban_unknown: bool = False,
        progress: ProgressCallback = no_progress,
    ) -> list[Hypothesis]:
        if min(beam, batch_size) < 1:
            raise OnevectorError("beam and batch_size must be 1 or more.")
        if length_penalty is None:
            length_penalty = self.length_penalty
        sentences = _tidied(sentences)
        lengths = [len(ids) for ids in self.tokenizer.source.encode(sentences)]
        banned = [UNKNOWN] if ban_unknown else []
        hypotheses = [_NOTHING] * len(sentences)
        tokens_done, tokens_in_all = 0, sum(lengths)
        with self._inference():
            model = approximated(self.model) if approximate else self.model
            for rows in self._search_batches(sentences, lengths, batch_size, beam):
                stepper = ModelStepper(model, *self._source([sentences[row] for row in rows]))
                caps = torch.tensor([output_cap(lengths[row]) for row in rows], device=self.device)
                for row, hypothesis in zip(rows, beam_search(stepper, caps, beam, length_penalty, banned), strict=True):
                    if not math.isfinite(hypothesis.score):
                        raise self._not_finite(sentences[row])
                    hypotheses[row] = hypothesis
                    tokens_done += lengths[row]
                progress(tokens_done, tokens_in_all, "source tokens")
        return hypotheses

    def texts(self, hypotheses: list[Hypothesis]) -> list[str]:
        return [self.tokenizer.target.decode(hypothesis.tokens) for hypothesis in hypotheses]

    def notice(self, sentences: Sequence[str]) -> str | None:
        """Says what the model cannot read, if anything."""
        if self.model.reads_text:
            if cut := int(self.is_cut(sentences).sum()):
                return f"Past the encoder's limit, and so read only in part: {cut:,} of {len(sentences):,} sentences."
            return None
        unknown = list(dict.fromkeys(self.tokenizer.source.unknown(_tidied(sentences))))
        if not unknown:
            return None
        named = ", ".join(_shown(text[:30]) for text in unknown[:_MOST_NAMED])
        if len(unknown) > _MOST_NAMED:
            named += f" and {len(unknown) - _MOST_NAMED:,} more"
        return (
            f"The model's vocabulary has no token for {named}. It has hardly seen such text, and will likely lose it."
        )

    def is_cut(self, sentences: Sequence[str]) -> np.ndarray:
        """Which are past the encoder's own length limit: [sentences] of bool."""
        if self.model.encoder is None or not len(sentences):
            return np.zeros(len(sentences), bool)
        return np.array(self.model.encoder.is_cut(_tidied(sentences)), bool)

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """The summary vectors, [sentences, summary_size]. A pretrained encoder's are as it publishes them."""
        model = self.model
        if not isinstance(model, Seq2Seq):
            raise OnevectorError("This model has no encoder, so it has no summary vector. `read` gives its state.")
        sentences = _tidied(sentences)
        published_size = model.encoder.vector_size
        summarise = model.encode if published_size else model.read
        summaries = np.zeros((len(sentences), published_size or model.config.summary_size or 0), np.float32)
        with self._inference():
            for rows, source_ids, text in self._in_batches(sentences):
                summaries[rows] = summarise(source_ids, text).summary.cpu().numpy()
        if self.is_cut(sentences).any():
            log.warning(self.notice(sentences))
        return summaries

    def read(self, sentences: Sequence[str]) -> Any:
        """All that the model keeps of them: a nest of tensors with the batch first."""
        with self._inference():
            return self.model.read(*self._source(_tidied(sentences)))

    def source_tokens(self, sentence: str) -> list[str]:
        """As the model splits it, with the end mark."""
        sentences = _tidied([sentence])
        if self.model.encoder and (own_tokens := self.model.encoder.own_tokens(sentences)):
            return own_tokens[0]
        (ids,) = self.tokenizer.source.encode(sentences)
        return self.tokenizer.source.tokens([*ids, END])

    def sizes(self, sentences: Sequence[str]) -> np.ndarray:
        """[sentences, 3]: each source's tokens with the end mark, and the slots and the numbers that are kept of it."""
        sizes = np.zeros((len(sentences), 3), np.int32)
        sizes[:, 0] = [len(self.source_tokens(sentence)) for sentence in sentences]
        with self._inference():
            for rows, source_ids, text in self._in_batches(_tidied(sentences)):
                sizes[rows, 1:] = self.model.state_sizes(source_ids, text)
        return sizes

    def attention(self, sentence: str, *, beam: int = 5, length_penalty: float | None = None) -> AttentionMap:
        """Translate one sentence, and say where the model looked for each token that it wrote."""
        if self.model.encoder is None:
            raise OnevectorError("This is a decoder-only model, so it has no attention from the target to the source.")
        if self.model.memory is None:
            raise OnevectorError("This is a single-vector model, so it has no attention weights.")
        (best,) = self.search([sentence], beam, length_penalty=length_penalty)
        if attention_map := self.attention_map(sentence, best.tokens):
            return attention_map
        raise OnevectorError(
            "This model has no attention map: its attention gives no weights, or no gradient passes through its memory."
        )

    def attention_map(self, sentence: str, target: list[int]) -> AttentionMap | None:
        """For a translation that search has found. None if the model has no such map."""
        model = self.model
        if not isinstance(model, Seq2Seq) or model.memory is None:
            return None
        source_ids, text = self._source(_tidied([sentence]))
        with self._inference():
            over_slots = model.decode(source_ids, pad([[START, *target]], self.device), text).weights
            if over_slots is None:
                return None
            shares = token_shares(model.memory, model.encode(source_ids, text).states)
            if shares is None:
                return None
            weights = (over_slots[0] @ shares).cpu().numpy()
        written = self.tokenizer.target
        return AttentionMap(
            self.source_tokens(sentence), written.tokens([*target, END]), weights, written.decode(target)
        )

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.inference_mode(), without_tf32(self.device.type), fast_products(self.model):
            try:
                yield
            except Exception as error:
                if users_line(error) is None:
                    raise
                raise OnevectorError(
                    f"{self.name} raises {explain(error)}. `onevector check` tests its parts."
                ) from error

    def _not_finite(self, sentence: str) -> OnevectorError:
        """Such a sentence would otherwise get an empty translation, and draw a bottleneck that is not there."""
        parts = self.model.config.parts
        suspects = dict.fromkeys(f"the {kind_at(place)} {parts[place].name}" for place in self._suspects(sentence))
        return OnevectorError(
            f"{self.name}: {' or '.join(suspects)} gives NaN or infinity for a source of {len(sentence.split())} words "
            f"({len(self.source_tokens(sentence))} tokens). `onevector check` tests a part further."
        )

    def _suspects(self, sentence: str) -> list[str]:
        """The places where the first number that is not finite may have arisen."""
        model = self.model
        places = list(model.config.parts)
        if not isinstance(model, Seq2Seq):
            return places
        if not all(tensor.isfinite().all() for tensor in model.encode(*self._source([sentence]))):
            return ["encoder"]
        memory = self.read([sentence]).memory
        if memory and not memory.values.isfinite().all():
            return ["memory"]
        return [place for place in places if place in ("attention", "decoder")]

    def _source(self, sentences: list[str]) -> tuple[Tensor, SourceSentences]:
        """Tidy sentences as a model takes them."""
        rows = [[*ids, END] for ids in self.tokenizer.source.encode(sentences)]
        return pad(rows, self.device), SourceSentences(sentences)

    def _search_batches(
        self, sentences: list[str], lengths: list[int], batch_size: int, beam: int
    ) -> Iterator[list[int]]:
        """The rows to search at once. On a CPU, a batch whose states are too large is split."""
        copies_the_source = self.model.encoder is None  # an encoder's output is shared by a sentence's hypotheses
        for rows in batches_by_length(lengths, batch_size, _BATCH_TOKENS // beam):
            if copies_the_source and self.device.type == "cpu" and len(rows) > 1:
                (largest,) = self.model.state_sizes(*self._source([sentences[rows[0]]]))
                numbers = largest.numbers * beam * len(rows)
                pieces = min(len(rows), 1 + numbers // _CPU_STATE_NUMBERS)
                yield from (piece.tolist() for piece in np.array_split(rows, pieces))
            else:
                yield rows

    def _in_batches(self, sentences: list[str]) -> Iterator[tuple[list[int], Tensor, SourceSentences]]:
        """All of them, the empty ones too, with the rows that each batch has."""
        lengths = [len(ids) + 1 for ids in self.tokenizer.source.encode(sentences)]
        for rows in batches_by_length(lengths, _BATCH_SIZE, _BATCH_TOKENS):
            yield rows, *self._source([sentences[row] for row in rows])


def _tidied(sentences: Sequence[str]) -> list[str]:
    if isinstance(sentences, str):
        raise OnevectorError("Pass a list of sentences, not one string.")
    tidied = [tidy(sentence) for sentence in sentences]
    for number, sentence in enumerate(tidied, 1):
        if len(sentence) > MAX_SENTENCE:
            raise OnevectorError(f"Sentence {number} has over {MAX_SENTENCE:,} characters. Split it.")
    return tidied


def _shown(text: str) -> str:
    """In quotes, with a name for each character that cannot be seen."""
    visible = "".join(character for character in text if character.isprintable())
    if visible:
        return f"'{visible}'"
    return f"an invisible character (U+{ord(text[0]):04X})"


def batches_by_length(lengths: list[int], most_sentences: int, most_tokens: int) -> Iterator[list[int]]:
    """The rows that are not empty, in batches of like length, longest first."""
    order = sorted((row for row, length in enumerate(lengths) if length), key=lambda row: -lengths[row])
    start = 0
    while start < len(order):
        longest = lengths[order[start]]
        size = max(1, min(most_sentences, most_tokens // longest))
        yield order[start : start + size]
        start += size
