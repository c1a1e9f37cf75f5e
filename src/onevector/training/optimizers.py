"""The optimisers, and the schedule of their learning rate."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from onevector.config.schema import TrainConfig
from onevector.model.base import TranslationModel

_ADAM_BETAS = 0.9, 0.98  # Vaswani et al. 2017
# Muon's settings, from Jordan et al. 2024.
_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_ADAM_UPDATE_SIZE = 0.2  # the usual root mean square of AdamW's update (Liu et al. 2025)


def rate_factor(config: TrainConfig, step: int) -> float:
    """A linear warm-up, a plateau, and a linear decay over the last steps. After them it stays at its last value."""
    rising = (step + 1) / max(1, config.warmup_steps)
    falling = max(1, config.steps - step) / max(1, config.decay_share * config.steps)
    return min(1, rising, falling)


def make_optimizer(model: TranslationModel, config: TrainConfig) -> torch.optim.Optimizer:
    # Checkpoints store the optimiser's state by position, so the order of the groups is fixed.
    encoder_group = model.encoder.parameter_group() if model.encoder else None
    own_groups = [encoder_group] if encoder_group else []
    taken = {weight for group in own_groups for weight in group["params"]}
    if config.optimizer == "muon":
        matrices = [weight for weight in _hidden_matrices(model) if weight not in taken]
        own_groups.append({"params": matrices, "weight_decay": config.weight_decay, "orthogonal": True})
        taken |= set(matrices)
    rest = [weight for weight in model.parameters() if weight not in taken]
    groups = [
        {"params": [weight for weight in rest if weight.ndim > 1], "weight_decay": config.weight_decay},
        {"params": [weight for weight in rest if weight.ndim <= 1], "weight_decay": 0.0},
        *own_groups,
    ]
    if config.optimizer == "adadelta":
        return torch.optim.Adadelta(groups, config.learning_rate, rho=0.95, eps=1e-6)  # as Bahdanau et al. had it
    if config.optimizer == "muon":
        return Muon(groups, config.learning_rate, betas=_ADAM_BETAS)
    return torch.optim.AdamW(groups, config.learning_rate, betas=_ADAM_BETAS, fused=True)


def _hidden_matrices(model: TranslationModel) -> list[Tensor]:
    """Those of the linear and recurrent layers. Embeddings are left to AdamW, as a step reaches few of their rows."""
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.RNNBase)]
    return list(dict.fromkeys(weight for layer in layers for weight in layer.parameters() if weight.ndim == 2))


class Muon(torch.optim.AdamW):
    """AdamW, except that a group marked `orthogonal` moves along its momentum with all singular values made equal.

    torch's own Muon works in bfloat16, which is slow on most CPUs, and it takes no other parameters beside.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("orthogonal"):
                for weight in group["params"]:
                    if weight.grad is not None:
                        self._move(weight, weight.grad, group)
                        weight.grad = None  # so that AdamW passes over it
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, weight: Tensor, grad: Tensor, group: dict[str, Any]) -> None:
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        state["step"] += 1
        momentum = state["momentum"].lerp_(grad, 1 - _MOMENTUM)
        direction = orthogonalised(grad.lerp(momentum, _MOMENTUM))  # Nesterov's look ahead
        size = _ADAM_UPDATE_SIZE * max(weight.shape) ** 0.5  # so that one learning rate serves both
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(direction, alpha=group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values near 1, by a few matrix products in place of a decomposition."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        x = torch.addmm(x, polynomial, x, beta=linear)
    return x
