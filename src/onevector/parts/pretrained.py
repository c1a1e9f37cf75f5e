"""`encoder: pretrained`: a published sentence embedding, run by sentence-transformers."""

import copy
from functools import cached_property, partial
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from onevector.model.encoders.base import Encoded, Encoder
from onevector.parts.published_models import load_published
from onevector.storage.files import digest

_CPU = torch.device("cpu")


class Pretrained(Encoder):
    vector_size: int

    def __init__(
        self,
        input_size: int,
        width: int,
        model: str,
        frozen: bool = True,
        learning_rate: PositiveFloat = 2e-5,
        prompt: str | None = None,
        last_token: bool = False,
        revision: str | None = None,
        trust_code: bool = False,
    ):
        super().__init__()
        # A frozen model is no submodule. So it stays in evaluation mode, and no optimiser or checkpoint holds it.
        self.published_on = partial(load_published, model, revision, trust_code, last_token)
        published = self.published_on(_CPU)
        self.tuned = None if frozen else copy.deepcopy(published).float().requires_grad_().train()
        self.prompt = published.prompts.get(published.default_prompt_name) if prompt is None else prompt
        self.learning_rate = learning_rate
        self.identity = digest([revision, self.prompt, "last token"] if last_token else [revision, self.prompt])
        # A tokenizer with no marks of its own gives nothing for an empty sentence, and a model needs one token.
        has_marks = published.tokenizer("")["input_ids"]
        self.empty_sentence = "" if has_marks else published.tokenizer.pad_token
        with torch.no_grad():
            sample = self._run(published, ["A sentence."])
        self.vector_size = sample.summary.shape[1]
        state_size = sample.states.shape[2]
        self.project = nn.Identity() if state_size == width else nn.Linear(state_size, width)

    def forward(self, x: Tensor, mask: Tensor, text: list[str]) -> Encoded:  # type: ignore[override]
        states, summary = self._run(self.tuned or self.published_on(x.device), text)
        return Encoded(self.project(states), summary)

    def _inputs(self, model: Any, text: list[str]) -> dict[str, Any]:
        return model.preprocess([sentence or self.empty_sentence for sentence in text], self.prompt)

    def _run(self, model: Any, text: list[str]) -> Encoded:
        inputs = {
            name: value.to(model.device) if isinstance(value, Tensor) else value
            for name, value in self._inputs(model, text).items()
        }
        # Under training's autocast its vector would not be the published one, and some models would overflow.
        with torch.autocast(model.device.type, enabled=False):
            output = model(inputs)
        # Some tokenizers put the padding first.
        real_first = output["attention_mask"].argsort(dim=1, descending=True, stable=True)
        states = output["token_embeddings"].take_along_dim(real_first[..., None], 1)
        summary = output["sentence_embedding"][:, : model.truncate_dim]
        return Encoded(states.float(), summary.float())

    @torch.no_grad()
    def vectors(self, text: list[str], device: torch.device) -> Tensor:
        """The published embeddings, [sentences, vector_size]."""
        return self._run(self.published_on(device), text).summary.cpu()

    def own_tokens(self, text: list[str]) -> list[list[str]]:
        model = self.published_on(_CPU)
        inputs = self._inputs(model, text)
        rows = (ids[mask.bool()] for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True))
        return [_spaced(model.tokenizer.convert_ids_to_tokens(ids.tolist())) for ids in rows]

    def is_cut(self, text: list[str]) -> list[bool]:
        prompted = [(self.prompt or "") + sentence for sentence in text]
        limit = self.published_on(_CPU).max_seq_length
        return [len(ids) > limit for ids in self._tokenizer(prompted, verbose=False)["input_ids"]]

    @cached_property
    def _tokenizer(self) -> Any:
        """A copy, since a tokenizer holds its length limit as a setting that all threads share."""
        return copy.deepcopy(self.published_on(_CPU).tokenizer)

    def parameter_group(self) -> dict[str, Any] | None:
        if self.tuned is None:
            return None
        return {"params": list(self.tuned.parameters()), "lr": self.learning_rate, "weight_decay": 0.0}


def _spaced(tokens: list[str]) -> list[str]:
    """With a space where a word starts. A tokenizer marks either those tokens, or the others."""
    if any(token[:1] in "▁Ġ" for token in tokens):
        return [token.replace("▁", " ").replace("Ġ", " ") for token in tokens]
    return [token[2:] if token.startswith("##") else f" {token}" for token in tokens]
