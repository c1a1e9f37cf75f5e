"""What every kind of part has in common."""

import inspect

from torch import Tensor, nn

from onevector.model.ops import FastPath


class Part(nn.Module):
    """An encoder, memory, attention, decoder or mixer. Arguments of `__init__` beyond its sizes are config options."""

    # A promise that `forward` depends only on its tensors and weights, so that it may be recorded as a CUDA graph.
    replayable = False
    fast_path: FastPath = None  # the model's `set_fast_path` sets it, and the recurrent parts pass it to `ops`

    def __init__(self) -> None:
        super().__init__()

    def __init_subclass__(cls) -> None:
        """Each class makes its own promise: a subclass may have added what a replay would freeze."""
        cls.replayable = vars(cls).get("replayable", False)

    def auxiliary_loss(self) -> Tensor | None:
        """A scalar for the last batch, which is added to the mean loss per token."""
        return None

    @property
    def has_auxiliary_loss(self) -> bool:
        return type(self).auxiliary_loss is not Part.auxiliary_loss

    def asks_for(self, name: str) -> bool:
        """Whether `forward` names this optional argument. Each base class lists those that it may name."""
        return name in inspect.signature(self.forward).parameters
