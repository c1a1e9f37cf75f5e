"""Loading a model by its Hub id or folder, and translating with it in batches of like length."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download

from onevector.errors import OnevectorError, describe
from onevector.evaluation.results import SystemFacts
from onevector.runtime.devices import pick_device, release_memory
from onevector.runtime.progress import log
from onevector.storage.files import digest, folder_digest
from onevector.storage.hub import ask_hub, hide_loading_bars, needs_remote_code
from onevector.storage.model_folder import TRUST_IT
from onevector.systems.base import CachedSystem
from onevector.systems.cache import Output, OutputCache
from onevector.systems.options import SystemOptions
from onevector.systems.transformers.generation import Generator, Row
from onevector.systems.transformers.prompting import Prompter

_MOST_ROWS = 128
_BATCH_TOKENS = {"cpu": 8192, "cuda": 32768, "mps": 8192}  # of input, times the beams
_NO_LIMIT = 10**6  # a tokenizer that states no limit has a huge one
# A model's own settings that would make its outputs random, or choose their length for it.
_NOT_INHERITED = {
    "do_sample": False,
    "temperature": None,
    "top_k": None,
    "top_p": None,
    "max_length": None,
    "max_new_tokens": None,
    "max_time": None,
    "min_length": None,
    "min_new_tokens": None,
    "forced_eos_token_id": None,
    "num_return_sequences": 1,
    "cache_implementation": None,  # a static cache would be as long as our cap
    "return_dict_in_generate": False,
}


class TransformersModel(CachedSystem):
    def __init__(self, name: str, model: str, options: SystemOptions):
        """`model` is an id on the Hub, or an absolute path. Its weights are loaded only if something is not cached."""
        self.model = model
        self.trust_code = options.trust_code
        self.device = pick_device(options.device, "--device")
        self.is_local = Path(model).is_absolute()
        self.revision = None if self.is_local else self._hub_revision(name)
        hide_loading_bars()
        self.config = self._load(transformers.AutoConfig.from_pretrained)
        self.tokenizer = self._load(transformers.AutoTokenizer.from_pretrained)
        prompter = Prompter(name, self.config, self.tokenizer, options.source_lang, options.target_lang)
        self.prompt = prompter.prompt(options.prompts.get(name))
        if self.prompt.source_code:
            self.tokenizer.src_lang = self.prompt.source_code
        log.info(f"The prompt of {name}: {self.prompt}")
        identity = digest([self.revision or folder_digest(Path(model)), asdict(self.prompt)])
        super().__init__(name, OutputCache(identity, options.out))

    def _hub_revision(self, name: str) -> str:
        fetch = partial(hf_hub_download, self.model, "config.json")
        instead = "A system may also be a file of outputs, a model's folder or FILE.py:NAME."
        return Path(ask_hub(f"The system {name}", self.model, instead, fetch)).parent.name

    def _load(self, from_pretrained: Callable[..., Any], **options: Any) -> Any:
        try:
            return from_pretrained(self.model, revision=self.revision, trust_remote_code=self.trust_code, **options)
        except Exception as error:
            if needs_remote_code(error):
                raise OnevectorError(f"The model {self.model} needs to run code of its own. {TRUST_IT}") from error
            raise OnevectorError(
                f"transformers cannot load {self.model} as a model that writes text ({describe(error)}). "
                "To run it in another way, give a function: FILE.py:NAME."
            ) from error

    def facts(self) -> SystemFacts:
        source = Path(self.model).name if self.is_local else f"{self.model}, revision {str(self.revision)[:8]}"
        return SystemFacts(kind="transformers", source=source, prompt=str(self.prompt))

    @property
    def _positions(self) -> int | None:
        """The most tokens that it can hold. T5's positions are relative, so it has no such limit."""
        return getattr(self.config.get_text_config(), "max_position_embeddings", None)

    @cached_property
    def _generator(self) -> Generator:
        is_seq2seq = self.config.is_encoder_decoder
        kind = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
        dtype = torch.float32 if self.device.type == "cpu" else "auto"
        model, loading = self._load(kind.from_pretrained, dtype=dtype, output_loading_info=True)
        if loading["missing_keys"] or not getattr(model.config, "is_decoder", True) and not is_seq2seq:
            raise OnevectorError(
                f"{self.model} was not trained to write text, so it cannot translate. To probe an encoder, use it as "
                "a model's: encoder={name: pretrained, model: ...}."
            )
        for setting, value in _NOT_INHERITED.items():
            setattr(model.generation_config, setting, value)
        return Generator(model.to(self.device).eval(), self.tokenizer, self.prompt, self._positions)

    def release(self) -> None:
        if vars(self).pop("_generator", None):
            release_memory()

    def _row(self, source: str) -> Row:
        """An input is shortened only if the model could not hold it. A decoder-only one must hold its output too."""
        share = 1 if self.config.is_encoder_decoder else 2
        room = (self._positions or _NO_LIMIT) // share
        stated_limit = min(room, self.tokenizer.model_max_length // share)
        input_ids = self.prompt.token_ids(self.tokenizer, source)
        is_cut = len(input_ids) > stated_limit
        kept = source
        while len(input_ids) > room and kept:
            kept = kept[: len(kept) * room // len(input_ids)]
            input_ids = self.prompt.token_ids(self.tokenizer, kept)
        source_tokens = len(self.tokenizer(kept, verbose=False).input_ids)
        return Row(source, input_ids, source_tokens, is_cut)

    def translate_in_batches(self, sources: list[str]) -> Iterator[dict[str, Output]]:
        generator = self._generator
        waiting = sorted(map(self._row, sources), key=lambda row: len(row.input_ids), reverse=True)
        most_rows = _MOST_ROWS
        while waiting:
            fitting = _BATCH_TOKENS[self.device.type] // (generator.beams * len(waiting[0].input_ids))
            batch = waiting[: max(1, min(most_rows, fitting))]
            try:
                for rows in generator.finished_rows(batch):
                    yield {row.source: _output(row, generator) for row in rows}
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise self._failure(error, "Use --device cpu, or a smaller model.") from error
                most_rows = len(batch) // 2
                for row in batch:
                    row.output_ids = []
            except (RuntimeError, ValueError, IndexError, TypeError) as error:
                raise self._failure(error, "To run it in another way, give a function: FILE.py:NAME.") from error
            else:
                del waiting[: len(batch)]

    def _failure(self, error: Exception, remedy: str) -> OnevectorError:
        return OnevectorError(
            f"The system {self.name} fails ({describe(error)}). Its outputs so far are kept. {remedy}"
        )


def _output(row: Row, generator: Generator) -> Output:
    return Output(generator.text(row.output_ids), not generator.has_ended(row.output_ids), row.is_cut)
