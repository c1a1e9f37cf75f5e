"""Finding and loading a pretrained encoder's model, and fixing all that decides its vector."""

import re
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from onevector.config.schema import ModelConfig, PartConfig
from onevector.errors import OnevectorError, describe
from onevector.storage.files import folder_digest
from onevector.storage.hub import ask_hub, hide_loading_bars, needs_remote_code
from onevector.storage.model_folder import TRUST_IT

# E5's model cards ask for this before any text that is embedded alone, but its files do not say so.
_E5 = re.compile(r"(multilingual-)?e5-(small|base|large)(-v2|-unsupervised)?", re.IGNORECASE)
_E5_PROMPT = "query: "


def _require_library() -> None:
    if not find_spec("sentence_transformers"):
        raise OnevectorError("The pretrained encoder needs sentence-transformers: pip install 'onevector[pretrained]'")


def load_published(name: str, revision: str | None, trust_code: bool, last_token: bool, device: torch.device) -> Any:
    """One frozen copy for each device, which all models share."""
    numbered = torch.empty(0, device=device).device  # `cuda` and `cuda:0` are one device
    return _load(name, revision, trust_code, last_token, numbered)


@cache
def _load(name: str, revision: str | None, trust_code: bool, last_token: bool, device: torch.device) -> Any:
    _require_library()
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import Pooling

    hide_loading_bars()
    if Path(name).is_absolute() and revision not in (None, folder_digest(Path(name))):
        raise OnevectorError(f"{name} is missing, or has changed since this model was trained on it. Restore it.")
    try:
        with torch.random.fork_rng([]):  # or a model's first weights would depend on whether this was cached
            model: Any = SentenceTransformer(name, device=str(device), revision=revision, trust_remote_code=trust_code)
    except Exception as error:
        if needs_remote_code(error):
            raise OnevectorError(f"The pretrained model {name} needs to run code of its own. {TRUST_IT}") from error
        raise OnevectorError(f"sentence-transformers cannot load {name} ({describe(error)}).") from error
    if model.tokenizer.pad_token is None:  # as with GPT-2. Padding is masked, and on the right it moves no position.
        model.tokenizer.pad_token = model.tokenizer.eos_token
        model.tokenizer.padding_side = "right"
    if last_token:
        model = SentenceTransformer(
            modules=[model[0], Pooling(model[0].get_embedding_dimension(), "lasttoken")], device=str(device)
        )
    return model.eval().requires_grad_(False)


def pinned(part: PartConfig, earlier: PartConfig | None, trust_code: bool) -> PartConfig:
    """With its revision, prompt and pooling spelled out, so that a stored model keeps them.

    `earlier` is the encoder that this model was trained with before, if it was.
    """
    name = part.options.get("model")
    if part.name != "pretrained" or not isinstance(name, str):
        return part
    _require_library()
    if part.options.get("trust_code") and not trust_code:
        raise OnevectorError(f"The config lets the pretrained model {name} run code of its own. {TRUST_IT}")
    options: dict[str, Any] = part.options | ({"trust_code": True} if trust_code else {})
    trained_with = earlier.options if earlier else {}
    if (folder := Path(name).expanduser()).is_dir():
        options |= {"model": str(folder.resolve()), "revision": folder_digest(folder)}
    else:
        kept = trained_with.get("revision") if trained_with.get("model") == name else None
        options["revision"] = _hub_revision(name, options.get("revision") or kept)
    for key, value in _as_its_authors_use_it(options).items():
        was_trained_without = trained_with.get("revision") == options["revision"] and key not in trained_with
        if not was_trained_without:
            options.setdefault(key, value)
    return PartConfig(name=part.name, **options)


def _full_name(name: str) -> str:
    """As sentence-transformers reads a bare name."""
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    is_complete = "/" in name or name.lower() in ORIGINAL_TRANSFORMER_MODELS or Path(name).is_absolute()
    return name if is_complete else f"sentence-transformers/{name}"


def _hub_revision(name: str, wanted: str | None) -> str:
    from huggingface_hub import hf_hub_download

    fetch = partial(hf_hub_download, _full_name(name), "config.json", revision=wanted)
    cached_file = ask_hub("encoder.model", name, "To use a local model, give its folder.", fetch)
    return Path(cached_file).parent.name


def _as_its_authors_use_it(options: dict[str, Any]) -> dict[str, Any]:
    """Options that the model needs, but that its own files do not state."""
    from sentence_transformers.util import is_sentence_transformer_model

    name, revision = options["model"], options["revision"]
    model = load_published(name, revision, bool(options.get("trust_code")), False, torch.device("cpu"))
    needed: dict[str, Any] = {}
    if _E5.fullmatch(Path(name).name) and not model.default_prompt_name:
        needed["prompt"] = _E5_PROMPT
    # Only the last token of a causal model has seen the whole sentence.
    has_pooling = is_sentence_transformer_model(_full_name(name), revision=revision, local_files_only=True)
    if not has_pooling and _is_causal(model):
        needed["last_token"] = True
    return needed


def _is_causal(model: Any) -> bool:
    """Whether a first token's state is blind to what follows it."""
    sentences = ["the dog sees the cat", "the dog follows one bird"]
    first, second = (model.encode(sentence, output_value="token_embeddings")[0] for sentence in sentences)
    return torch.allclose(first, second, atol=1e-5)


def relocated(config: ModelConfig, stored_at: Path) -> ModelConfig:
    """A local model's folder may have moved together with the project. It is known by its digest."""
    options = config.encoder.options
    if config.encoder.name != "pretrained" or not Path(options["model"]).is_absolute():
        return config
    was_at = Path(options["model"])
    endings = [Path(*was_at.parts[start:]) for start in reversed(range(1, len(was_at.parts)))]
    nearby = [above / ending for above in stored_at.resolve().parents for ending in endings]
    for folder in [was_at, *nearby]:
        if folder.is_dir() and folder_digest(folder) == options.get("revision"):
            return config.with_parts({"encoder": PartConfig(name="pretrained", **options | {"model": str(folder)})})
    return config
