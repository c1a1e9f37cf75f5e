"""Which source tokens each slot of a memory is made from."""

import torch
from torch import Tensor

from onevector.model.memory import Memory
from onevector.runtime.devices import switched_off


def token_shares(memory: Memory, states: Tensor) -> Tensor | None:
    """One sentence's states, [1, source, width] -> [slots, source], where each row sums to 1.

    A token's share is how much the slot moves with its state, so this needs nothing from a user's memory. For a mean
    of states, it is the mean's own weights. None if no gradient passes through the memory.
    """
    with torch.inference_mode(False), torch.enable_grad():
        states = states.detach().clone().requires_grad_()
        mask = torch.ones(states.shape[:2], dtype=torch.bool, device=states.device)
        with switched_off(torch.backends.cudnn):  # its recurrences have no gradient outside training
            values = memory(states, mask).values
        if values is states:
            return torch.eye(states.shape[1], device=states.device)
        if not values.requires_grad:
            return None
        direction = torch.randn(values.shape[2], generator=torch.Generator().manual_seed(0)).to(values.device)
        grads = [
            torch.autograd.grad(slot, states, retain_graph=True, allow_unused=True) for slot in values[0] @ direction
        ]
    if grads[0][0] is None:
        return None
    shares = torch.stack([grad[0].norm(dim=-1) for (grad,) in grads]) + 1e-20  # a slot that reads nothing is spread
    return shares / shares.sum(1, keepdim=True)
