"""A trained model, opened from its MODEL_DIR, that turns text into text."""

import html
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import END, PAD, START, UNKNOWN, Tokenizer
from onevector.errors import OnevectorError
from onevector.model.approximate import approximated
from onevector.model.decoders.base import Source
from onevector.model.memory import Memory
from onevector.model.ops.precision import switched_off, without_tf32
from onevector.model.search import Hypothesis, ModelStepper, beam_search, output_cap
from onevector.model.seq2seq import Seq2Seq
from onevector.parts.build import build_model, load_weights
from onevector.parts.lookup import explain, is_from_users_code
from onevector.runtime.devices import pick_device
from onevector.runtime.progress import ProgressCallback, log, no_progress
from onevector.storage.model_folder import Code, ModelMetadata
from onevector.storage.text import MAX_SENTENCE, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATCH_TOKENS = 40_000  # source tokens times beam: a few very long lines must not fill the memory
_MOST_NAMED = 10  # pieces of unknown text in a notice


class AttentionMap(NamedTuple):
    source: list[str]  # tokens, with a leading space where a word starts; the last is the end mark
    target: list[str]
    weights: np.ndarray  # [target, source]; each row sums to 1
    translation: str

    def plot(self) -> "Figure":
        from onevector.reporting.style import heat_map

        return heat_map(self.source, self.target, self.weights)

    def _repr_html_(self) -> str:
        from onevector.reporting.style import data_url, save

        picture = f'<img src="{data_url(save(self.plot(), "png"), "png")}" alt="Attention" style="zoom: 0.6">'
        return f"<figure>{picture}<figcaption>{html.escape(self.translation)}</figcaption></figure>"


def pad(rows: list[list[int]], device: torch.device) -> Tensor:
    """Lists of ids -> [batch, longest]."""
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, PAD).to(device)


class Translator:
    def __init__(self, model: Seq2Seq, tokenizer: Tokenizer, name: str = "The model"):
        self.model, self.tokenizer, self.name = model.eval(), tokenizer, name
        self.length_penalty = 1.0

    @classmethod
    def open(
        cls, folder: Path, config: ModelConfig, code: Code, tokenizer: Tokenizer, device: str, fast_path: bool
    ) -> "Translator":
        target = pick_device(device)
        model = build_model(config, code, *tokenizer.sizes)
        load_weights(model, folder)
        model.set_fast_path("cpu" if fast_path and target.type == "cpu" else None)
        return cls(model.to(target), tokenizer, str(folder))

    @classmethod
    def load(cls, folder: Path, trust_code: bool, device: str, fast_path: bool) -> "Translator":
        metadata = ModelMetadata.read(folder)
        code = metadata.trusted_code(folder, trust_code)
        metadata.check_files(folder)
        tokenizer = Tokenizer.load(folder, metadata.tokenizer)
        translator = cls.open(folder, metadata.recipe.model, code, tokenizer, device, fast_path)
        translator.length_penalty = metadata.length_penalty
        return translator

    @property
    def device(self) -> torch.device:
        return self.model.output_bias.device

    @contextmanager
    def _inference(self) -> Iterator[None]:
        with torch.inference_mode(), without_tf32(self.device.type):
            try:
                yield
            except Exception as error:
                if not is_from_users_code(error):
                    raise
                raise OnevectorError(
                    f"{self.name} raises {explain(error)}. `onevector check` tests its parts."
                ) from error

    def translate(
        self,
        sentences: Sequence[str],
        *,
        beam: int = 5,
        batch_size: int = 64,
        length_penalty: float | None = None,
        approximate: bool = False,
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence stays empty."""
        sentences = sentences if isinstance(sentences, str) else list(sentences)  # they are read twice
        found = self.search(sentences, beam, batch_size, length_penalty, approximate)
        if notice := self.notice(sentences):
            log.warning(notice)
        return self.texts(found)

    def texts(self, hypotheses: list[Hypothesis]) -> list[str]:
        return [self.tokenizer.target.decode(hypothesis.tokens) for hypothesis in hypotheses]

    def notice(self, sentences: Sequence[str]) -> str | None:
        """Says what the encoder cannot read, if anything."""
        if self.model.encoder.asks_for("text"):
            cut = int(self.is_cut(sentences).sum())
            said = f"Past the encoder's limit, and so read only in part: {cut:,} of {len(sentences):,} sentences."
            return said if cut else None
        unknown = list(dict.fromkeys(self.tokenizer.source.unknown([tidy(sentence) for sentence in sentences])))
        if not unknown:
            return None
        more = f" and {len(unknown) - _MOST_NAMED:,} more" if len(unknown) > _MOST_NAMED else ""
        named = ", ".join(repr(text[:30]) for text in unknown[:_MOST_NAMED])
        return f"The model's vocabulary cannot represent {named}{more}. It reads such text as one unknown token."

    def is_cut(self, sentences: Sequence[str]) -> np.ndarray:
        return np.array(self.model.encoder.is_cut(list(map(tidy, sentences))) if len(sentences) else [], bool)

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """The summary vectors, [sentences, summary_size]. A pretrained encoder's are as it publishes them."""
        own_size, batches = self.model.encoder.vector_size, list(self._in_batches(sentences))
        summaries = np.zeros((len(sentences), own_size or self.model.config.summary_size or 0), np.float32)
        for rows, batch in batches:
            with self._inference():
                found = (self.model.encode if own_size else self.model.read)(*self._source(batch))
            summaries[rows] = found.summary.cpu().numpy()
        if self.is_cut(sentences).any():
            log.warning(self.notice(sentences))
        return summaries

    def read(self, sentences: Sequence[str]) -> Source:
        """All that the decoder is given of them."""
        with self._inference():
            return self.model.read(*self._source(sentences))

    def source_tokens(self, sentence: str) -> list[str]:
        """One for each of the encoder's states."""
        own = self.model.encoder.own_tokens([tidy(sentence)])
        return own[0] if own else self.tokenizer.source.tokens([*self._token_ids([sentence])[0], END])

    def sizes(self, sentences: Sequence[str]) -> np.ndarray:
        """[sentences, 3]: each source's tokens with the end mark, its slots, and the numbers that the decoder gets."""
        sizes = np.array([(len(self.source_tokens(sentence)), 0, 0) for sentence in sentences], np.int32)
        for rows, batch in self._in_batches(sentences):
            summary, memory = self.read(batch)
            sizes[rows, 2] = summary.shape[1]
            if memory:
                sizes[rows, 1] = memory.mask.sum(1).cpu().numpy()
                sizes[rows, 2] += sizes[rows, 1] * memory.values.shape[2]
        return sizes

    def attention(self, sentence: str, *, beam: int = 5, length_penalty: float | None = None) -> AttentionMap:
        """Translate one sentence, and say where the model looked for each token that it wrote."""
        if self.model.memory is None:
            raise OnevectorError("This is a single-vector model, so it has no attention weights.")
        if found := self.attention_map(
            sentence, self.search([sentence], beam, length_penalty=length_penalty)[0].tokens
        ):
            return found
        raise OnevectorError(
            "This model has no attention map: its attention gives no weights, or no gradient passes through its memory."
        )

    def attention_map(self, sentence: str, target: list[int]) -> AttentionMap | None:
        """For a translation that search has found. None if the model has no such map."""
        if self.model.memory is None:
            return None
        ids, text = self._source([sentence])
        with self._inference():
            over_slots = self.model.decode(ids, pad([[START, *target]], self.device), text).weights
            states = self.model.encode(ids, text).states
            if over_slots is None or (shares := token_shares(self.model.memory, states)) is None:
                return None
            weights = (over_slots[0] @ shares).cpu().numpy()
        tokens = self.source_tokens(sentence), self.tokenizer.target.tokens([*target, END])
        return AttentionMap(*tokens, weights, self.tokenizer.target.decode(target))

    def search(
        self,
        sentences: Sequence[str],
        beam: int,
        batch_size: int = 64,
        length_penalty: float | None = None,
        approximate: bool = False,
        ban_unknown: bool = False,
        progress: ProgressCallback = no_progress,
    ) -> list[Hypothesis]:
        if min(beam, batch_size) < 1:
            raise OnevectorError("beam and batch_size must be 1 or more.")
        sources, penalty = self._token_ids(sentences), self.length_penalty if length_penalty is None else length_penalty
        found, done, total = [Hypothesis([], 0.0, False)] * len(sources), 0, sum(map(len, sources))
        with self._inference():
            model = approximated(self.model) if approximate else self.model
            for batch in _batches(sources, batch_size, _BATCH_TOKENS // beam):
                stepper = ModelStepper(model, *self._source([sentences[i] for i in batch]))
                caps = torch.tensor([output_cap(len(sources[i])) for i in batch], device=self.device)
                hypotheses = beam_search(stepper, caps, beam, penalty, [UNKNOWN] if ban_unknown else [])
                for i, hypothesis in zip(batch, hypotheses, strict=True):
                    if not math.isfinite(hypothesis.score):
                        raise self._not_finite(sentences[i])
                    found[i] = hypothesis
                done += sum(len(sources[i]) for i in batch)
                progress(done, total, "source tokens")
        return found

    def _not_finite(self, sentence: str) -> OnevectorError:
        """Such a sentence would otherwise get an empty translation, and draw a bottleneck that is not there."""
        parts, memory = self.model.config.parts, self.read([sentence]).memory
        kinds: list[str] = [kind for kind in ("attention", "decoder") if kind in parts]
        if not all(part.isfinite().all() for part in self.model.encode(*self._source([sentence]))):
            kinds = ["encoder"]
        elif memory and not memory.values.isfinite().all():
            kinds = ["memory"]
        return OnevectorError(
            f"{self.name}: {' or '.join(f'the {kind} {parts[kind].name}' for kind in kinds)} gives NaN or infinity for "
            f"a source of {len(sentence.split())} words ({len(self.source_tokens(sentence))} tokens). "
            "`onevector check` tests a part further."
        )

    def _source(self, sentences: Sequence[str]) -> tuple[Tensor, SourceSentences]:
        return pad([[*ids, END] for ids in self._token_ids(sentences)], self.device), SourceSentences(
            list(map(tidy, sentences))
        )

    def _in_batches(self, sentences: Sequence[str]) -> Iterator[tuple[list[int], list[str]]]:
        for rows in _batches([[*ids, END] for ids in self._token_ids(sentences)], 64, _BATCH_TOKENS):
            yield rows, [sentences[row] for row in rows]

    def _token_ids(self, sentences: Sequence[str]) -> list[list[int]]:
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


def token_shares(memory: Memory, states: Tensor) -> Tensor | None:
    """One sentence's states, [1, source, width] -> [slots, source], where each row sums to 1.

    A token's share is how much the slot moves with its state, so this needs nothing from a user's memory. For a mean
    of states, it is the mean's own weights. None if no gradient passes through the memory.
    """
    with torch.inference_mode(False), torch.enable_grad():
        states = states.detach().clone().requires_grad_()
        mask = torch.ones(states.shape[:2], dtype=torch.bool, device=states.device)
        with switched_off(torch.backends.cudnn):  # its recurrences have no gradient outside training
            values = memory(states, mask).values
        if values is states:
            return torch.eye(states.shape[1], device=states.device)
        if not values.requires_grad:
            return None
        direction = torch.randn(values.shape[2], generator=torch.Generator().manual_seed(0)).to(values.device)
        grads = [
            torch.autograd.grad(slot, states, retain_graph=True, allow_unused=True) for slot in values[0] @ direction
        ]
    if grads[0][0] is None:
        return None
    shares = torch.stack([grad[0].norm(dim=-1) for (grad,) in grads]) + 1e-20  # a slot that reads nothing is spread
    return shares / shares.sum(1, keepdim=True)
