"""What each sentence adds to BLEU and chrF. Any subset's score follows from these numbers, without the text."""

import io
import json
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from onevector.config.schema import LengthUnit
from onevector.data.languages import code_of
from onevector.errors import OnevectorError, describe
from onevector.evaluation.ngrams import ngram_counts
from onevector.storage.files import DamagedFile, check_format, write_bytes

FORMAT = 1
FILE = "counts.npz"

# The columns of a sentence's row.
OUTPUT_LENGTH, REFERENCE_LENGTH = 0, 1
MATCHES, TOTALS = slice(2, 6), slice(6, 10)  # of 1- to 4-grams
BLEU_COLUMNS, CHRF_COLUMNS, CAPPED = slice(0, 10), slice(10, 28), 28


def bleu_metric(language: str, tokenize: str | None) -> BLEU:
    """sacreBLEU with the tokenizer that it prescribes for the language."""
    language = code_of(language) or language
    try:
        return BLEU(force=True, tokenize=tokenize, trg_lang="" if tokenize else language, references=[[""]])
    except (RuntimeError, ImportError) as error:
        raise OnevectorError(
            f"BLEU for this language needs a word splitter: pip install 'sacrebleu[{(tokenize or language)[:2]}]'. "
            "Or score characters, with evaluate.tokenize=char (for `score`, --tokenize char)."
        ) from error


class SentenceStats:
    """sacreBLEU's sentence statistics, from its tokenizer. Tests hold the scores to its own."""

    def __init__(self, references: Sequence[str], language: str, tokenize: str | None):
        self._metric, self._ids = bleu_metric(language, tokenize), defaultdict[str, int](count().__next__)
        self._reference_words, self._reference_characters = self._words(references), _characters(references)
        self.signatures = [str(metric.get_signature()) for metric in (self._metric, CHRF(references=[[""]]))]

    def _words(self, lines: Sequence[str]) -> list[np.ndarray]:
        tokenised = (self._metric.tokenizer(line.rstrip()).split() for line in lines)
        return [np.array([self._ids[word] for word in words], np.uint32) for words in tokenised]

    def count(self, outputs: Sequence[str], capped: Sequence[bool] | None = None) -> np.ndarray:
        """[sentences, columns]."""
        totals, wanted, matches = ngram_counts(self._words(outputs), self._reference_words, 4)
        for_bleu = totals[:, 0], wanted[:, 0], matches, totals
        totals, wanted, matches = ngram_counts(_characters(outputs), self._reference_characters, CHRF.CHAR_ORDER)
        # chrF does not count an output's n-grams against a reference that is too short to have any.
        for_chrf = np.stack([totals * (wanted > 0), wanted, matches], -1).reshape(len(outputs), -1)
        return np.column_stack([*for_bleu, for_chrf, capped or [False] * len(outputs)]).astype(np.int32)


def _characters(lines: Sequence[str]) -> list[np.ndarray]:
    return [np.frombuffer("".join(line.split()).encode("utf-32-le"), "<u4") for line in lines]


def bleu(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., columns] -> [...]. sacreBLEU's BLEU with its default smoothing, for many sums at once."""
    matches, totals = sums[..., MATCHES], sums[..., TOTALS]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    precision = np.exp(np.log(smoothed / np.maximum(totals, 1)).mean(-1))
    brevity = np.exp(np.minimum(0, 1 - sums[..., REFERENCE_LENGTH] / np.maximum(sums[..., OUTPUT_LENGTH], 1)))
    return np.where(matches.any(-1) & totals.all(-1), 100 * brevity * precision, 0.0)


def chrf(sums: np.ndarray) -> float:
    """One summed row."""
    return CHRF()._compute_f_score(sums[CHRF_COLUMNS].tolist())


@dataclass
class Counts:
    lengths: np.ndarray  # [sentences], of the sources
    systems: dict[str, np.ndarray]  # [seeds, sentences, columns]
    unit: LengthUnit
    signatures: list[str]  # BLEU's and chrF's
    seeds: list[int]  # empty for outputs that were not trained here
    other_tests: dict[str, "Counts"] = field(default_factory=dict)  # the same systems on other sentences

    def save(self, folder: Path) -> None:
        about = {"format": FORMAT, "systems": list(self.systems), "unit": self.unit}
        about |= {"signatures": self.signatures, "seeds": self.seeds, "other_tests": list(self.other_tests)}
        arrays: dict[str, Any] = {}
        for number, test in enumerate([self, *self.other_tests.values()]):
            arrays[f"lengths{number or ''}"] = test.lengths
            arrays[f"counts{number or ''}"] = np.stack(list(test.systems.values()))
        content = io.BytesIO()
        np.savez_compressed(content, about=json.dumps(about), **arrays)
        write_bytes(folder / FILE, content.getvalue())

    @classmethod
    def load(cls, folder: Path) -> "Counts":
        try:
            with np.load(folder / FILE, allow_pickle=False) as file:
                about = json.loads(str(file["about"]))
                check_format(folder / FILE, about.get("format"), FORMAT)

                def test(number: int | str) -> "Counts":
                    systems = dict(zip(about["systems"], file[f"counts{number}"], strict=True))
                    return cls(file[f"lengths{number}"], systems, about["unit"], about["signatures"], about["seeds"])

                others = {name: test(number) for number, name in enumerate(about.get("other_tests", []), 1)}
                return replace(test(""), other_tests=others)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise DamagedFile(
                f"{folder / FILE} is missing or damaged ({describe(error)}). Run `evaluate` or `score` again."
            ) from error
