"""The functions that the model calls where speed matters. Each has a plain version, which tests hold it to.

Only inside `with fast_path():`, and only on a CPU, do they take the fast one. docs/hardware.md lists each gain.
"""

from onevector.models.ops.linear import Linear, linear
from onevector.models.ops.loss import Smoothing, cross_entropy
from onevector.models.ops.recurrence import recurrence
from onevector.models.ops.rows import embedding, take_rows
from onevector.models.ops.switch import fast_path
from onevector.models.ops.vocabulary import log_softmax, top_k

__all__ = [
    "Linear",
    "Smoothing",
    "cross_entropy",
    "embedding",
    "fast_path",
    "linear",
    "log_softmax",
    "recurrence",
    "take_rows",
    "top_k",
]
