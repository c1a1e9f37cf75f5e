"""The functions that the model calls where speed matters. Each has a plain version, which tests hold it to.

Only inside `with fast_path():`, and only on a CPU, do they take the fast one. docs/hardware.md lists each gain.
"""

from onevector.model.ops.linear import Linear, linear
from onevector.model.ops.loss import Smoothing, cross_entropy
from onevector.model.ops.recurrence import recurrence
from onevector.model.ops.rows import embedding, take_rows
from onevector.model.ops.switch import fast_path
from onevector.model.ops.vocabulary import log_softmax, top_k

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
