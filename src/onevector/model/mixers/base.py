"""The mixer interface."""

from typing import Any

from torch import Tensor

from onevector.model.part import Part


class Mixer(Part):
    """Subclass with `__init__(self, width, ...)`, and write `forward`."""

    def forward(self, x: Tensor, mask: Tensor, state: Any) -> tuple[Tensor, Any]:
        """x and the output: [batch, time, width]. mask: [batch, time], True on real tokens.

        `state` is None at first, and then what the last call returned: any nest of tensors with the batch first.
        The source comes in one call, with its padding in front. The target follows, with its padding at the end, or
        in search a token at a time.
        """
        raise NotImplementedError("a mixer must define forward(self, x, mask, state)")
