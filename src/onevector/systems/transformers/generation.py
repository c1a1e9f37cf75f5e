"""`generate` on one batch, with a cap on each output's length that no real translation reaches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from transformers import StoppingCriteria, StoppingCriteriaList

from onevector.runtime.products import fast_products
from onevector.systems.transformers.prompting import Prompt

# An output is capped once it has twice its source's tokens and twice its length as well. Either alone could stop a
# true translation: a tokenizer may need many tokens for the target's script, and Chinese has few characters.
_TIMES_THE_SOURCE = 2
_SLACK = 32  # tokens, and characters
_MOST_TOKENS_A_CHARACTER = 4  # as with bytes
# Twice the tokens are enough for an output that is in a loop. Some loops would take ten times as many to reach the
# length, as when most of their tokens are <unk>.
_TURNS_OF_A_LOOP = 4
_PHRASE_TOKENS = 4
# Finished rows cost as much as others. When this share is left, it pays to start those again as a batch of their own.
_SHRINK_AT = 0.25
_FEWEST_TO_SHRINK = 8


@dataclass
class Row:
    source: str
    input_ids: list[int]  # with the prompt
    source_tokens: int  # without it
    is_cut: bool
    output_ids: list[int] = field(default_factory=list)

    @property
    def least_tokens(self) -> int:
        return _TIMES_THE_SOURCE * self.source_tokens + _SLACK

    @property
    def least_characters(self) -> int:
        return _TIMES_THE_SOURCE * len(self.source.encode()) + _SLACK

    @property
    def most_tokens(self) -> int:
        return _MOST_TOKENS_A_CHARACTER * self.least_characters

    @cached_property
    def source_may_loop(self) -> bool:
        """Whether under half of its phrases are distinct. A true translation may then be a loop too."""
        ids = self.input_ids[-self.source_tokens :]
        phrases = [tuple(ids[start : start + _PHRASE_TOKENS]) for start in range(len(ids))]
        return 2 * len(set(phrases)) < len(phrases)


def _is_a_loop(ids: list[int]) -> bool:
    """Whether these tokens are nothing but one phrase, again and again."""
    periods = range(1, len(ids) // _TURNS_OF_A_LOOP + 1)
    return any(ids[period:] == ids[:-period] for period in periods)


class Generator:
    def __init__(self, model: Any, tokenizer: Any, prompt: Prompt, positions: int | None):
        """`positions` is the most tokens that the model's decoder can hold, if it has a limit."""
        self.model = model
        self.tokenizer = tokenizer
        self.prompt = prompt
        self.positions = positions
        self.beams = model.generation_config.num_beams or 1
        ends = model.generation_config.eos_token_id
        self.end_ids = {*(ends if isinstance(ends, list) else [ends]), tokenizer.eos_token_id} - {None}
        self.pad_id = tokenizer.pad_token_id if tokenizer.pad_token_id is not None else min(self.end_ids, default=0)

    def text(self, output_ids: list[int]) -> str:
        text = self.tokenizer.decode(output_ids, skip_special_tokens=True).strip()
        return text.partition("\n")[0] if self.prompt.ends_at_line_break else text

    def has_ended(self, output_ids: list[int]) -> bool:
        """By the model's own choice, with the last of these tokens."""
        if output_ids[-1] in self.end_ids:
            return True
        is_at_a_break = self.prompt.ends_at_line_break and "\n" in self.tokenizer.decode(output_ids[-1:])
        return is_at_a_break and bool(self.text(output_ids))

    def is_at_cap(self, row: Row, output_ids: list[int]) -> bool:
        held = len(output_ids) + (1 if self.model.config.is_encoder_decoder else len(row.input_ids))
        if len(output_ids) >= row.most_tokens or held >= (self.positions or held + 1):
            return True
        if len(output_ids) < row.least_tokens:
            return False
        if _is_a_loop(output_ids[-row.least_tokens // 2 :]) and not row.source_may_loop:
            return True
        return len(self.text(output_ids)) >= row.least_characters

    def finished_rows(self, rows: list[Row]) -> Iterator[list[Row]]:
        """Fills in each row's `output_ids`, and yields the rows in groups as they finish."""
        start: list[int] = []  # what an encoder-decoder's output begins with
        while rows:
            stopping = _Stopping(self, rows)
            sequences = self._generate(rows, start, stopping).tolist()
            for row, sequence in zip(rows, sequences, strict=True):
                row.output_ids = self._up_to_its_end(row, sequence[stopping.start :])
            start = sequences[0][: stopping.start]
            unfinished = [row for number, row in enumerate(rows) if number in stopping.postponed]
            yield [row for number, row in enumerate(rows) if number not in stopping.postponed]
            rows = unfinished

    def _up_to_its_end(self, row: Row, ids: list[int]) -> list[int]:
        """Without the padding that follows."""
        for length in range(len(row.output_ids) + 1, len(ids)):
            if self.has_ended(ids[:length]) or self.is_at_cap(row, ids[:length]):
                return ids[:length]
        return ids

    def _generate(self, rows: list[Row], start: list[int], stopping: "_Stopping") -> Tensor:
        options = dict(self.prompt.generate_options)
        if self.model.config.is_encoder_decoder:
            inputs = self._padded([row.input_ids for row in rows], "right")
            if start:
                outputs_so_far = [start + row.output_ids for row in rows]
                options["decoder_input_ids"] = torch.tensor(outputs_so_far, device=self.model.device)
        else:
            inputs = self._padded([row.input_ids + row.output_ids for row in rows], "left")
        most_tokens = min(max(row.most_tokens for row in rows), self.positions or 10**9)
        with torch.inference_mode(), fast_products(self.model):
            return self.model.generate(
                **inputs,
                **options,
                max_new_tokens=most_tokens,
                stopping_criteria=StoppingCriteriaList([stopping]),
                eos_token_id=sorted(self.end_ids),
                pad_token_id=self.pad_id,
            )

    def _padded(self, rows: list[list[int]], side: str) -> dict[str, Tensor]:
        def pad(tensors: list[Tensor], value: int) -> Tensor:
            return torch.nn.utils.rnn.pad_sequence(tensors, True, value, side).to(self.model.device)

        ids = [torch.tensor(row) for row in rows]
        return {"input_ids": pad(ids, self.pad_id), "attention_mask": pad(list(map(torch.ones_like, ids)), 0)}


class _Stopping(StoppingCriteria):
    """Stops each row at its own cap, and the whole batch once few rows are left."""

    def __init__(self, generator: Generator, rows: list[Row]):
        self.generator = generator
        self.rows = rows
        self.start = 0  # where the outputs begin in the sequences
        self.finished: set[int] = set()
        self.postponed: set[int] = set()  # the rows that were stopped only to go on in a smaller batch

    def __call__(self, input_ids: Tensor, scores: Any, **_: Any) -> Any:
        """input_ids: [rows, tokens], or with beams [rows x candidates, tokens]."""
        self.start = self.start or input_ids.shape[1] - 1 - len(self.rows[0].output_ids)
        candidates = len(input_ids) // len(self.rows)
        stops = [
            place in self.finished or self._stops(self.rows[place // candidates], output_ids)
            for place, output_ids in enumerate(input_ids[:, self.start :].tolist())
        ]
        if self.generator.beams == 1 and not self.postponed:
            self.finished = {place for place, stops_here in enumerate(stops) if stops_here}
            going_on = set(range(len(self.rows))) - self.finished
            is_worth_it = len(self.rows) >= _FEWEST_TO_SHRINK and len(going_on) <= _SHRINK_AT * len(self.rows)
            if is_worth_it or self._is_full(input_ids):
                self.postponed = going_on
        return torch.tensor(stops, device=input_ids.device) | bool(self.postponed)

    def _stops(self, row: Row, output_ids: list[int]) -> bool:
        return self.generator.has_ended(output_ids) or self.generator.is_at_cap(row, output_ids)

    def _is_full(self, input_ids: Tensor) -> bool:
        """The longest prompt has used up the positions. Those with shorter ones have room left."""
        return input_ids.shape[1] >= (self.generator.positions or input_ids.shape[1] + 1)
