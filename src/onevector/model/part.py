"""What the four kinds of part have in common."""

import inspect

from torch import Tensor, nn

from onevector.model.ops import FastPath


class Part(nn.Module):
    """An encoder, memory, attention or decoder. Arguments of `__init__` beyond its sizes are options for a config."""

    fast_path: FastPath = None  # `Seq2Seq.set_fast_path` sets it, and the recurrent parts pass it to `ops`

    def __init__(self) -> None:
        super().__init__()

    def auxiliary_loss(self) -> Tensor | None:
        """A scalar for the last batch, which is added to the mean loss per token."""
        return None

    def asks_for(self, name: str) -> bool:
        """Whether `forward` names this optional argument. Each base class lists those that it may name."""
        return name in inspect.signature(self.forward).parameters
