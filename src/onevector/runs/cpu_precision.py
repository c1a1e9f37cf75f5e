"""Which experiments train faster in bfloat16 on this CPU. docs/hardware.md has the measurements."""

from collections.abc import Iterable

from onevector.config.schema import ModelEntry
from onevector.model.ops.precision import cpu_has_bfloat16
from onevector.runtime.devices import is_amd

# Those that were faster in it, with the same validation loss. A user's part may not even run under autocast.
_MEASURED_PARTS = {"lstm", "transformer", "full", "fixed", "dot", "mamba2", "gated-delta", "attention"}
# In small products, converting the numbers costs more than it saves.
_NARROWEST = 192
_FEWEST_BATCH_TOKENS = 1500


def prefers_bfloat16(models: Iterable[ModelEntry]) -> bool:
    """All the models must gain, so that those which are compared share a precision."""
    is_measured_cpu = is_amd() and cpu_has_bfloat16()
    return is_measured_cpu and all(map(_gains, models))


def _gains(model: ModelEntry) -> bool:
    is_measured = all(part.name in _MEASURED_PARTS for part in model.parts.values())
    is_large = model.width >= _NARROWEST and model.train.batch_tokens >= _FEWEST_BATCH_TOKENS
    # Input feeding takes one token at a time, so its products are small too.
    return is_measured and is_large and not model.input_feeding and model.train.fast_path
