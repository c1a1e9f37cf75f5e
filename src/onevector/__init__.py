"""See the encoder bottleneck. The names in `__all__` are the public API; all else may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from onevector.api import build, check, export, load, plot, report, run, score
from onevector.errors import OnevectorError

if TYPE_CHECKING:
    from onevector.model.attention import Attention
    from onevector.model.decoders.base import Decoder, DecoderOutput
    from onevector.model.encoders.base import Encoded, Encoder
    from onevector.model.memory import Memory, MemoryOutput
    from onevector.model.mixers.base import Mixer
    from onevector.training.module import TranslationModule

__all__ = ["Attention", "Decoder", "DecoderOutput", "Encoded", "Encoder", "Memory", "MemoryOutput", "Mixer"]
__all__ += ["OnevectorError", "TranslationModule", "build", "check", "export", "load", "plot", "report", "run", "score"]

# These need torch, which `--help`, `score` and `report` do without.
_LAZY = {
    "Attention": "model.attention",
    "Decoder": "model.decoders.base",
    "DecoderOutput": "model.decoders.base",
    "Encoded": "model.encoders.base",
    "Encoder": "model.encoders.base",
    "Memory": "model.memory",
    "MemoryOutput": "model.memory",
    "Mixer": "model.mixers.base",
    "TranslationModule": "training.module",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"onevector.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'onevector' has no attribute {name!r}")
