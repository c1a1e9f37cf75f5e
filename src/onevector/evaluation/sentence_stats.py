"""What each sentence adds to BLEU and chrF. Any subset's score follows from these numbers, without the text."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from sacrebleu.metrics import BLEU, CHRF

from onevector.data.scripts import special_script
from onevector.errors import OnevectorError
from onevector.evaluation.ngrams import ngram_matches, ngram_totals

# The columns of a sentence's row.
OUTPUT_LENGTH = 0
REFERENCE_LENGTH = 1
MATCHES = slice(2, 6)  # of 1- to 4-grams
TOTALS = slice(6, 10)
BLEU_COLUMNS = slice(0, 10)  # all of the above
CHRF_COLUMNS = slice(10, 28)  # for 1- to 6-grams of characters: the output's, the reference's, and the matches
CAPPED = 28

_BLEU_ORDER = 4
_CHRF = CHRF()
_TOKENIZERS = {None: "13a", "Jpan": "ja-mecab", "Kore": "ko-mecab", "Hani": "zh"}  # by script. Others take `char`.


def default_bleu_tokenizer(references: Sequence[str]) -> str:
    return _TOKENIZERS.get(special_script(references), "char")


def bleu_metric(tokenize: str, references: int = 1) -> BLEU:
    try:
        return BLEU(force=True, tokenize=tokenize, references=[[""]] * references)
    except (RuntimeError, ImportError) as error:
        raise OnevectorError(
            f"BLEU for this language needs a word splitter: pip install 'sacrebleu[{tokenize[:2]}]'. "
            "Or score characters, with evaluate.tokenize=char (for `score`, --tokenize char)."
        ) from error


class SentenceStats:
    """sacreBLEU's sentence statistics, from its tokenizer. Tests hold the scores to its own."""

    def __init__(self, references: Sequence[Sequence[str]], tokenize: str):
        """`references` has a list of lines for each reference."""
        self._references = references
        self._metric = bleu_metric(tokenize, len(references))
        self._word_ids = defaultdict[str, int](itertools.count().__next__)
        self._words_by_line: dict[str, np.ndarray] = {}
        self._reference_words = [self._words(lines) for lines in references]
        chrf_metric = CHRF(references=[[""]] * len(references))
        self.signatures = [str(metric.get_signature()) for metric in (self._metric, chrf_metric)]

    def _words(self, lines: Sequence[str]) -> list[np.ndarray]:
        for line in lines:
            if line not in self._words_by_line:
                words = self._metric.tokenizer(line.rstrip()).split()
                self._words_by_line[line] = np.array(list(map(self._word_ids.__getitem__, words)), np.uint32)
        return [self._words_by_line[line] for line in lines]

    def count(self, outputs: Sequence[str], capped: Sequence[bool] | None = None) -> np.ndarray:
        """[sentences, columns]."""
        columns = self.bleu_columns(outputs), self._chrf_columns(outputs), capped or [False] * len(outputs)
        return np.column_stack(columns).astype(np.int32)

    def bleu_columns(self, outputs: Sequence[str]) -> np.ndarray:
        words = self._words(outputs)
        totals = ngram_totals(words, _BLEU_ORDER)
        matches = ngram_matches(words, self._reference_words, _BLEU_ORDER)
        output_lengths = totals[:, 0]
        reference_lengths = np.sort([[len(line) for line in lines] for lines in self._reference_words], axis=0)
        closest = np.abs(reference_lengths - output_lengths).argmin(0)  # of two as close, the shorter
        closest_lengths = reference_lengths[closest, np.arange(len(words))]
        return np.column_stack([output_lengths, closest_lengths, matches, totals]).astype(np.int32)

    def _chrf_columns(self, outputs: Sequence[str]) -> np.ndarray:
        """Against the reference that suits each output best."""
        characters = _characters(outputs)
        by_reference = [_chrf_columns(characters, _characters(lines)) for lines in self._references]
        if len(by_reference) == 1:
            return by_reference[0]
        scores = [[_CHRF._compute_f_score(row) for row in rows.tolist()] for rows in by_reference]
        return np.stack(by_reference)[np.argmax(scores, axis=0), np.arange(len(outputs))]


def _characters(lines: Sequence[str]) -> list[np.ndarray]:
    return [np.frombuffer("".join(line.split()).encode("utf-32-le", "surrogatepass"), "<u4") for line in lines]


def _chrf_columns(outputs: list[np.ndarray], references: list[np.ndarray]) -> np.ndarray:
    in_references = ngram_totals(references, CHRF.CHAR_ORDER)
    # chrF does not count an output's n-grams against a reference that is too short to have any.
    in_outputs = ngram_totals(outputs, CHRF.CHAR_ORDER) * (in_references > 0)
    matches = ngram_matches(outputs, [references], CHRF.CHAR_ORDER)
    return np.stack([in_outputs, in_references, matches], -1).reshape(len(outputs), -1)


def bleu(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., columns] -> [...]. sacreBLEU's BLEU with its default smoothing, for many sums at once."""
    matches, totals = sums[..., MATCHES], sums[..., TOTALS]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, -1))
    precision = np.exp(np.log(smoothed / np.maximum(totals, 1)).mean(-1))
    shortfall = sums[..., REFERENCE_LENGTH] / np.maximum(sums[..., OUTPUT_LENGTH], 1)
    brevity_penalty = np.exp(np.minimum(0, 1 - shortfall))
    return np.where(matches.any(-1) & totals.all(-1), 100 * brevity_penalty * precision, 0.0)


def chrf(sums: np.ndarray) -> float:
    """One summed row."""
    return _CHRF._compute_f_score(sums[CHRF_COLUMNS].tolist())


def length_ratio(sums: np.ndarray) -> np.ndarray:
    """Summed rows, [..., columns] -> [...]: the outputs' length over the references'."""
    return sums[..., OUTPUT_LENGTH] / np.maximum(sums[..., REFERENCE_LENGTH], 1)
