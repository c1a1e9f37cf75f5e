"""Functions that the model calls where speed matters. An argument picks the version, and all give the same results."""

from onevector.model.ops.loss import Smoothing, cross_entropy
from onevector.model.ops.recurrence import FastPath, Recurrence, State, has_hooks, recurrence

__all__ = ["FastPath", "Recurrence", "Smoothing", "State", "cross_entropy", "has_hooks", "recurrence"]
