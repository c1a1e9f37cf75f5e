"""What a model made of a sentence, in a form that the page can draw: its numbers, and its attention on whole words."""

import base64
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onevector.attention_map import AttentionMap
from onevector.evaluation.examples import Alignment
from onevector.evaluation.words import words_of
from onevector.model.state import tensors_in
from onevector.translator import Translator

_COLUMNS = 256  # of a decoder-only model's state, which has no one shape


def readable(translator: Translator, sentence: str) -> dict[str, Any]:
    """All that the model keeps of the sentence: a caption, and blocks of numbers with the height of a row."""
    state = translator.read([sentence])
    if translator.model.encoder is None:
        numbers = torch.cat([tensor.flatten() for tensor in tensors_in(state) if tensor.is_floating_point()])
        rows = torch.nn.functional.pad(numbers, (0, -len(numbers) % _COLUMNS)).view(-1, _COLUMNS)
        return {"caption": f"keeps {len(numbers):,} numbers: the state of its layers", "blocks": [_block(rows, 2)]}
    summary, memory = state
    blocks = [_block(summary, 10)] if summary.numel() else []
    if memory is None:
        return {"caption": f"reads {summary.numel():,} numbers: only the vector", "blocks": blocks}
    slots = memory.values[0][memory.mask[0]]
    parts = f"{'the vector and ' if blocks else ''}{len(slots)} slots"
    caption = f"reads {summary.numel() + slots.numel():,} numbers: {parts}"
    return {"caption": caption, "blocks": [*blocks, _block(slots, 2)]}


def _block(vectors: Tensor, row_height: int) -> dict[str, Any]:
    """A signed byte for each number, in tenths of their typical size."""
    typical = vectors.square().mean().sqrt().clamp(min=1e-9)
    scaled = (10 * vectors / typical).clamp(-127, 127).to(torch.int8)
    rows, columns = vectors.shape
    encoded = base64.b64encode(scaled.numpy().tobytes()).decode()
    return {"rows": rows, "columns": columns, "rowHeight": row_height, "bytes": encoded}


def on_words(attention: AttentionMap, sentence: str) -> Alignment | None:
    """A word's weight is the sum over its tokens in the source, and their mean in the output. The end marks go."""
    source, target = words_of(sentence), words_of(attention.translation)
    if not target:
        return None
    in_source = _overlap(attention.source, source)  # [source tokens, source words]
    in_target = _overlap(attention.target[:-1], target)
    token_to_words = in_source / in_source.sum(1, keepdims=True).clip(1)
    word_from_tokens = (in_target / in_target.sum(0).clip(1)).T
    return Alignment.of(source, target, word_from_tokens @ attention.weights[:-1] @ token_to_words)


def _overlap(tokens: list[str], words: list[str]) -> np.ndarray:
    """[tokens, words]: how many characters each pair shares. A bare space belongs to the word after it."""
    token_text, token_of = _characters(tokens)
    word_text, word_of = _characters(words)
    shared = np.zeros((len(tokens), len(words)))
    # A pretrained encoder's tokens may add marks and a prompt, or drop accents.
    for in_tokens, in_words, size in SequenceMatcher(None, token_text, word_text, False).get_matching_blocks():
        np.add.at(shared, (token_of[in_tokens : in_tokens + size], word_of[in_words : in_words + size]), 1)
    for place in reversed(range(len(tokens) - 1)):
        if not tokens[place].strip():
            shared[place] = shared[place + 1]
    return shared


def _characters(pieces: list[str]) -> tuple[str, np.ndarray]:
    """Their text without spaces, and for each character the piece that it is from."""
    texts = [piece.strip().casefold() for piece in pieces]
    return "".join(texts), np.repeat(np.arange(len(texts)), list(map(len, texts)))
