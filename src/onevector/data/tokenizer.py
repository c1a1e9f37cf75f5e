"""Text to token ids and back: joint SentencePiece, or a shortlist of words for each language."""

import codecs
import io
import re
import string
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import regex
import sentencepiece

from onevector.config.schema import TokenizerConfig, TokenizerKind
from onevector.errors import OnevectorError, describe
from onevector.runtime.cores import core_count
from onevector.storage.files import DamagedFile, write_bytes
from onevector.storage.text import Pair

PAD, UNKNOWN, START, END = range(4)
UNKNOWN_TEXT = "\u2047"  # one token to sacreBLEU, and one that references do not contain
_SPECIALS = ["<pad>", UNKNOWN_TEXT, "<s>", "</s>"]
_JOINER = "\uffed"  # marks the side on which punctuation touches its neighbour
MARKS = re.compile(f"[\u2581{_JOINER}]")  # the vocabularies' own, which a text does not get back
_BYTES = 256
_CONTROL = re.compile(r"[\0\t-\r\x1c-\x1e\x85\u2028\u2029]")  # these would break a line, or a file
_WORD_OR_SYMBOL = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*|.\p{M}*")

# The commonest come first, since a small vocabulary has room for only some.
_PUNCTUATION = string.punctuation + "‘’“”„«»‹›‚–—…€£¥¢°§¿¡·×÷±²³½¼¾ªº©®"
_ACCENTED = "".join(filter(str.isalpha, map(chr, [*range(0xC0, 0x180), *range(0x218, 0x21C)])))
LATIN = string.ascii_letters + string.digits + _PUNCTUATION + _ACCENTED


class Vocabulary(ABC):
    stored: bytes  # the content of its file

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, sentences: list[str]) -> list[list[int]]:
        """Token ids, with neither START nor END."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def tokens(self, ids: Sequence[int]) -> list[str]:
        """Each id as text, with a leading space where a word starts."""

    @abstractmethod
    def split(self, sentence: str) -> list[str]:
        """The text that each of its tokens stands for."""

    byte_ids = range(0)  # the tokens that spell a character that has none of its own

    def unknown(self, sentences: list[str]) -> list[str]:
        """The pieces of text that have no token: they become UNKNOWN, or are spelled in bytes."""
        pieces = []
        for sentence, ids in zip(sentences, self.encode(sentences), strict=True):
            if UNKNOWN in ids:
                texts = zip(self.split(sentence), ids, strict=True)
                pieces += [text.strip(_JOINER) for text, token in texts if token == UNKNOWN]
            pieces += ["".join(self.tokens(list(run))) for is_bytes, run in groupby(ids, self._is_byte) if is_bytes]
        return pieces

    def _is_byte(self, token: int) -> bool:
        return token in self.byte_ids

    def unknown_share(self, ids: np.ndarray) -> float:
        """Of some tokens, with a run of bytes counted as the one UNKNOWN that it would otherwise be."""
        is_byte = (ids >= self.byte_ids.start) & (ids < self.byte_ids.stop)
        continues_a_run = is_byte & np.roll(is_byte, 1)
        is_unknown = is_byte | (ids == UNKNOWN)
        return float(is_unknown[~continues_a_run].mean())


class Pieces(Vocabulary):
    def __init__(self, stored: bytes):
        self.stored = stored
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=stored)
        first_byte = self._processor.piece_to_id("<0x00>")
        if self._processor.is_byte(first_byte):
            self.byte_ids = range(first_byte, first_byte + _BYTES)

    @classmethod
    def learn(cls, sentences: Sequence[str], config: TokenizerConfig) -> "Pieces":
        model = io.BytesIO()
        size = config.size
        characters = len(set(chain(*sentences)))
        room = size - len(_SPECIALS) - characters  # for pieces of several characters
        coverage = config.character_coverage
        extra: dict[str, Any] = {}  # even an option that is off changes the file
        if config.byte_fallback and (room > _BYTES or size > 4 * _BYTES):
            extra["byte_fallback"] = True  # a character that has no piece is spelled in bytes
            room -= _BYTES
        elif config.byte_fallback and room > 0:
            coverage = 1  # a tiny vocabulary has no room for bytes
        required = LATIN[: max(0, room) // 2] if config.keep_latin else ""
        if required:
            extra["required_chars"] = required
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=chain(sentences, required),  # it aborts on a required character that it has not seen
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,  # a small text gets the size that it allows
                character_coverage=coverage,
                normalization_rule_name="identity",  # outputs must be able to match raw references
                max_sentence_length=40_000,
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=START,
                eos_id=END,
                unk_surface=UNKNOWN_TEXT,
                minloglevel=2,
                **extra,
            )
        except (RuntimeError, ValueError) as error:
            raise OnevectorError(
                f"SentencePiece cannot learn {size} pieces from a text with {characters} "
                "distinct characters. Raise data.tokenizer.size well above that."
            ) from error
        return cls(model.getvalue())

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, sentences: list[str]) -> list[list[int]]:
        return self._processor.encode(sentences, num_threads=core_count())

    def decode(self, ids: Sequence[int]) -> str:
        return _CONTROL.sub(" ", self._processor.decode(list(ids)))  # a model may write any byte

    def split(self, sentence: str) -> list[str]:
        return self._processor.encode(sentence, out_type=str)

    def tokens(self, ids: Sequence[int]) -> list[str]:
        shown = {UNKNOWN: UNKNOWN_TEXT, END: f" {_SPECIALS[END]}"}
        characters = codecs.getincrementaldecoder("utf-8")("replace")  # each shows on the last of its bytes

        def text(token: int) -> str:
            piece = self._processor.id_to_piece(token)
            return characters.decode(bytes.fromhex(piece[3:5])) if self._processor.is_byte(token) else piece

        return [shown.get(token) or text(token).replace("\u2581", " ") for token in ids]


class Words(Vocabulary):
    """The most frequent words; every other word is UNKNOWN. Punctuation is split off, reversibly."""

    def __init__(self, stored: bytes):
        self.stored = stored
        self._words = _SPECIALS + stored.decode().split()
        self._ids = {word: token_id for token_id, word in enumerate(self._words)}
        # A vocabulary that lists combining marks as words was learned with words split at them, and keeps that rule.
        splits_at_marks = regex.search(rf"(?m)^{_JOINER}\p{{M}}", stored.decode())
        self._parts = re.compile(r"[^\W_]+|.") if splits_at_marks else _WORD_OR_SYMBOL

    @classmethod
    def learn(cls, sentences: Sequence[str], size: int) -> "Words":
        counts = Counter(chain.from_iterable(map(cls(b"").split, sentences)))
        del counts[UNKNOWN_TEXT]
        return cls("\n".join(sorted(counts, key=lambda word: (-counts[word], word))[:size]).encode())

    def split(self, sentence: str) -> list[str]:
        words = []
        for chunk in sentence.split():
            parts = [chunk] if chunk.isalnum() else self._parts.findall(chunk)
            for index, part in enumerate(parts):
                is_symbol = not part[0].isalnum()
                before = _JOINER if is_symbol and index > 0 else ""
                after = _JOINER if is_symbol and index < len(parts) - 1 else ""
                words.append(before + part + after)
        return words

    def __len__(self) -> int:
        return len(self._words)

    def encode(self, sentences: list[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN) for word in self.split(sentence)] for sentence in sentences]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self.tokens(ids)).lstrip()

    def tokens(self, ids: Sequence[int]) -> list[str]:
        tokens = []
        previous = ""
        for token_id in ids:
            word = self._words[token_id]
            is_attached = previous.endswith(_JOINER) or word.startswith(_JOINER)
            tokens.append(("" if is_attached else " ") + word.strip(_JOINER))
            previous = word
        return tokens


class Tokenizer:
    """The vocabularies of both languages, which are one object when they are joint."""

    FILES = {"sentencepiece": ["pieces.model"], "words": ["words.source.txt", "words.target.txt"]}

    def __init__(self, kind: TokenizerKind, vocabularies: Sequence[Vocabulary]):
        self.kind = kind
        self.source = vocabularies[0]
        self.target = vocabularies[-1]

    @classmethod
    def learn(cls, pairs: Sequence[Pair], config: TokenizerConfig) -> "Tokenizer":
        if config.kind == "sentencepiece":
            return cls(config.kind, [Pieces.learn(list(chain(*pairs)), config)])
        return cls(config.kind, [Words.learn(side, config.size) for side in zip(*pairs, strict=True)])

    @classmethod
    def from_bytes(cls, kind: TokenizerKind, contents: Sequence[bytes]) -> "Tokenizer":
        vocabulary = Pieces if kind == "sentencepiece" else Words
        return cls(kind, [vocabulary(content) for content in contents])

    @classmethod
    def load(cls, folder: Path, kind: TokenizerKind) -> "Tokenizer":
        try:
            return cls.from_bytes(kind, [(folder / name).read_bytes() for name in cls.FILES[kind]])
        except (OSError, RuntimeError, ValueError) as error:
            raise DamagedFile(
                f"The tokenizer in {folder} is missing or damaged ({describe(error)}). Copy the folder again."
            ) from error

    @property
    def sizes(self) -> tuple[int, int | None]:
        """Of the target vocabulary, and of the source's if that is another."""
        is_joint = self.source is self.target
        return len(self.target), None if is_joint else len(self.source)

    def files(self) -> dict[str, bytes]:
        return dict(zip(self.FILES[self.kind], (self.source.stored, self.target.stored), strict=False))

    def save(self, folder: Path) -> None:
        for name, content in self.files().items():
            write_bytes(folder / name, content)
