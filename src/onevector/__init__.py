"""See the encoder bottleneck. The names in `__all__` are the public API; all else may change."""

from typing import TYPE_CHECKING, Any

from onevector.api import load, run, score
from onevector.errors import OnevectorError

if TYPE_CHECKING:
    from onevector.models.encoders.base import Encoded, Encoder

__all__ = ["Encoded", "Encoder", "OnevectorError", "load", "run", "score"]


def __getattr__(name: str) -> Any:
    # These two need torch, which `--help`, `score` and `report` do without.
    if name in ("Encoded", "Encoder"):
        from onevector.models.encoders import base

        return getattr(base, name)
    raise AttributeError(f"module 'onevector' has no attribute {name!r}")
