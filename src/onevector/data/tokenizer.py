"""Text to token ids and back: joint SentencePiece, or a shortlist of words for each language."""

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import sentencepiece

from onevector.config.schema import TokenizerConfig, TokenizerKind
from onevector.errors import OnevectorError, describe
from onevector.storage.files import DamagedFile, write_bytes
from onevector.storage.text import Pair

PAD, UNKNOWN, START, END = range(4)
UNKNOWN_TEXT = "\u2047"  # one token to sacreBLEU, and one that references do not contain
_SPECIALS = ["<pad>", UNKNOWN_TEXT, "<s>", "</s>"]
_JOINER = "\uffed"  # marks the side on which punctuation touches its neighbour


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


class Pieces(Vocabulary):
    def __init__(self, stored: bytes):
        self.stored = stored
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=stored)

    @classmethod
    def learn(cls, sentences: Sequence[str], size: int) -> "Pieces":
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sentences),
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,  # a small text gets the size that it allows
                character_coverage=0.9999,
                normalization_rule_name="identity",  # outputs must be able to match raw references
                max_sentence_length=40_000,
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=START,
                eos_id=END,
                unk_surface=UNKNOWN_TEXT,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            raise OnevectorError(
                f"SentencePiece cannot learn {size} pieces from a text with {len(set(chain(*sentences)))} "
                "distinct characters. Raise data.tokenizer.size well above that."
            ) from error
        return cls(model.getvalue())

    def __len__(self) -> int:
        return self._processor.get_piece_size()

    def encode(self, sentences: list[str]) -> list[list[int]]:
        return self._processor.encode(sentences)

    def decode(self, ids: Sequence[int]) -> str:
        return self._processor.decode(list(ids))

    def tokens(self, ids: Sequence[int]) -> list[str]:
        shown = {UNKNOWN: UNKNOWN_TEXT, END: f" {_SPECIALS[END]}"}
        return [shown.get(i) or self._processor.id_to_piece(i).replace("\u2581", " ") for i in ids]


class Words(Vocabulary):
    """The most frequent words; every other word is UNKNOWN. Punctuation is split off, reversibly."""

    def __init__(self, stored: bytes):
        self.stored = stored
        self._words = _SPECIALS + stored.decode().split()
        self._ids = {word: token_id for token_id, word in enumerate(self._words)}

    @classmethod
    def learn(cls, sentences: Sequence[str], size: int) -> "Words":
        counts = Counter(word for sentence in sentences for word in cls._split(sentence))
        del counts[UNKNOWN_TEXT]
        return cls("\n".join(sorted(counts, key=lambda word: (-counts[word], word))[:size]).encode())

    @staticmethod
    def _split(sentence: str) -> list[str]:
        words = []
        for chunk in sentence.split():
            parts = [chunk] if chunk.isalnum() else re.findall(r"[^\W_]+|.", chunk)
            for index, part in enumerate(parts):
                if not part.isalnum():
                    part = _JOINER * (index > 0) + part + _JOINER * (index < len(parts) - 1)
                words.append(part)
        return words

    def __len__(self) -> int:
        return len(self._words)

    def encode(self, sentences: list[str]) -> list[list[int]]:
        return [[self._ids.get(word, UNKNOWN) for word in self._split(sentence)] for sentence in sentences]

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self.tokens(ids)).lstrip()

    def tokens(self, ids: Sequence[int]) -> list[str]:
        words = [self._words[token_id] for token_id in ids]
        return [
            " " * (not before.endswith(_JOINER) and not word.startswith(_JOINER)) + word.strip(_JOINER)
            for before, word in zip(["", *words], words, strict=False)
        ]


class Tokenizer:
    """The vocabularies of both languages, which are one object when they are joint."""

    FILES = {"sentencepiece": ["pieces.model"], "words": ["words.source.txt", "words.target.txt"]}

    def __init__(self, kind: TokenizerKind, vocabularies: Sequence[Vocabulary]):
        self.kind = kind
        self.source, self.target = vocabularies[0], vocabularies[-1]

    @classmethod
    def learn(cls, pairs: Sequence[Pair], config: TokenizerConfig) -> "Tokenizer":
        if config.kind == "sentencepiece":
            return cls(config.kind, [Pieces.learn(list(chain(*pairs)), config.size)])
        return cls(config.kind, [Words.learn(side, config.size) for side in zip(*pairs, strict=True)])

    @classmethod
    def load(cls, folder: Path, kind: TokenizerKind) -> "Tokenizer":
        vocabulary = Pieces if kind == "sentencepiece" else Words
        try:
            return cls(kind, [vocabulary((folder / name).read_bytes()) for name in cls.FILES[kind]])
        except (OSError, RuntimeError, ValueError) as error:
            raise DamagedFile(
                f"The tokenizer in {folder} is missing or damaged ({describe(error)}). Copy the folder again."
            ) from error

    def save(self, folder: Path) -> None:
        for name, vocabulary in zip(self.FILES[self.kind], (self.source, self.target), strict=False):
            write_bytes(folder / name, vocabulary.stored)
