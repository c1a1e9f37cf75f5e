"""`encoder: pretrained`: a published sentence embedding, run by sentence-transformers."""

import copy
from functools import cache, cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from onevector.config.schema import PartConfig
from onevector.errors import OnevectorError, describe
from onevector.model.encoders.base import Encoded, Encoder
from onevector.storage.files import digest, file_digest
from onevector.storage.hub import ask_hub

_TRUST = "If you trust it, pass --trust-code (in Python, trust_code=True)."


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
        revision: str | None = None,
        trust_code: bool = False,
    ):
        super().__init__()
        # A frozen model is no submodule. So it stays in evaluation mode, and no optimiser or checkpoint holds it.
        self.published_on = partial(_load, model, revision, trust_code)
        published = self.published_on(torch.device("cpu"))
        self.tuned = None if frozen else copy.deepcopy(published).float().requires_grad_().train()
        self.prompt = published.prompts.get(published.default_prompt_name) if prompt is None else prompt
        self.learning_rate, self.identity = learning_rate, digest([revision, self.prompt])
        with torch.no_grad():
            sample = self._run(published, ["A sentence."])
        self.vector_size, state_size = sample.summary.shape[1], sample.states.shape[2]
        self.project = nn.Identity() if state_size == width else nn.Linear(state_size, width)

    def forward(self, x: Tensor, mask: Tensor, text: list[str]) -> Encoded:  # type: ignore[override]
        states, summary = self._run(self.tuned or self.published_on(x.device), text)
        return Encoded(self.project(states), summary)

    def _run(self, model: Any, text: list[str]) -> Encoded:
        inputs = model.preprocess(text, self.prompt)
        output = model({key: own.to(model.device) if isinstance(own, Tensor) else own for key, own in inputs.items()})
        # Some tokenizers put the padding first.
        order = output["attention_mask"].argsort(dim=1, descending=True, stable=True)
        states = output["token_embeddings"].take_along_dim(order[..., None], 1)
        return Encoded(states.float(), output["sentence_embedding"][:, : model.truncate_dim].float())

    @torch.no_grad()
    def vectors(self, text: list[str], device: torch.device) -> Tensor:
        """The published embeddings, [sentences, vector_size]."""
        return self._run(self.published_on(device), text).summary.cpu()

    def own_tokens(self, text: list[str]) -> list[list[str]]:
        model = self.published_on(torch.device("cpu"))
        inputs = model.preprocess(text, self.prompt)
        rows = (ids[mask.bool()] for ids, mask in zip(inputs["input_ids"], inputs["attention_mask"], strict=True))
        return [_spaced(model.tokenizer.convert_ids_to_tokens(ids.tolist())) for ids in rows]

    def is_cut(self, text: list[str]) -> list[bool]:
        whole = self._tokenizer([(self.prompt or "") + sentence for sentence in text], verbose=False)["input_ids"]
        return [len(ids) > self.published_on(torch.device("cpu")).max_seq_length for ids in whole]

    @cached_property
    def _tokenizer(self) -> Any:
        """A copy, since a tokenizer holds its length limit as a setting that all threads share."""
        return copy.deepcopy(self.published_on(torch.device("cpu")).tokenizer)

    def parameter_group(self) -> dict[str, Any] | None:
        return self.tuned and {"params": list(self.tuned.parameters()), "lr": self.learning_rate, "weight_decay": 0.0}


def _spaced(tokens: list[str]) -> list[str]:
    """With a space where a word starts. A tokenizer marks either those tokens, or the others."""
    if any(token[:1] in "▁Ġ" for token in tokens):
        return [token.replace("▁", " ").replace("Ġ", " ") for token in tokens]
    return [token[2:] if token.startswith("##") else f" {token}" for token in tokens]


def _require_library() -> None:
    if not find_spec("sentence_transformers"):
        raise OnevectorError("The pretrained encoder needs sentence-transformers: pip install 'onevector[pretrained]'")


@cache
def _load(name: str, revision: str | None, trust_code: bool, device: torch.device) -> Any:
    _require_library()
    import huggingface_hub.utils
    import transformers
    from sentence_transformers import SentenceTransformer

    transformers.logging.disable_progress_bar()  # one for each load would tear ours; those of downloads stay
    huggingface_hub.utils.enable_progress_bars()
    if Path(name).is_absolute() and revision not in (None, _folder_revision(Path(name))):
        raise OnevectorError(f"{name} is missing, or has changed since this model was trained on it. Restore it.")
    try:
        with torch.random.fork_rng([]):  # or a model's first weights would depend on whether this was cached
            model = SentenceTransformer(name, device=str(device), revision=revision, trust_remote_code=trust_code)
    except Exception as error:
        if "trust_remote_code" in str(error):
            raise OnevectorError(f"The pretrained model {name} needs to run code of its own. {_TRUST}") from error
        raise OnevectorError(f"sentence-transformers cannot load {name} ({describe(error)}).") from error
    return model.eval().requires_grad_(False)


def _folder_revision(folder: Path) -> str:
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return digest({name: file_digest(path) for name, path in files.items() if name[0] != "." and path.suffix != ".md"})


def pinned(part: PartConfig, earlier: PartConfig | None, trust_code: bool) -> PartConfig:
    """With the revision that it has now. A Hub model keeps to that of an `earlier` training."""
    options = part.options
    if part.name != "pretrained" or not isinstance(name := options.get("model"), str):
        return part
    _require_library()
    if options.get("trust_code") and not trust_code:
        raise OnevectorError(f"The config lets the pretrained model {name} run code of its own. {_TRUST}")
    if (folder := Path(name).expanduser()).is_dir():
        found = {"model": str(folder.resolve()), "revision": _folder_revision(folder)}
    else:
        from huggingface_hub import hf_hub_download

        kept = earlier.options.get("revision") if earlier and earlier.options.get("model") == name else None
        fetch = partial(hf_hub_download, name, "config.json", revision=options.get("revision") or kept)
        file = ask_hub("encoder.model", name, "To use a local model, give its folder.", fetch)
        found = {"revision": Path(file).parent.name}
    return PartConfig.model_validate(part.model_dump() | found | ({"trust_code": True} if trust_code else {}))
