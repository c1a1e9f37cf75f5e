"""Hand-written gradients have no derivatives of their own, so under `create_graph` plain torch takes over."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def differentiable_gradients(
    plain: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor
) -> tuple[Tensor | None, ...]:
    """The gradients of `plain(*inputs)`, with a graph of their own."""
    # Views, since one input may also be an ancestor of another, and only the direct path counts here.
    inputs = [x.view_as(x) for x in inputs]
    found = iter(torch.autograd.grad(plain(*inputs), [x for x in inputs if x.requires_grad], grad, create_graph=True))
    return tuple(next(found) if x.requires_grad else None for x in inputs)
