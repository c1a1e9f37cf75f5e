"""What the systems of one command share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from onevector.config.schema import EvaluateConfig


@dataclass
class SystemOptions:
    out: Path | None = None  # where their outputs are kept
    source_lang: str | None = None
    target_lang: str | None = None
    prompts: Mapping[str, str] = field(default_factory=dict)  # by system
    trust_code: bool = False
    device: str = "auto"
    # These are for onevector's own models.
    evaluate: EvaluateConfig = field(default_factory=EvaluateConfig)
    fast_path: bool = True
