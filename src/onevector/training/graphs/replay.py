"""A model's loss and its gradients, recorded for each shape of batch and replayed."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.data.batches import Batch
from onevector.model.base import TranslationModel
from onevector.model.ops.precision import safe_recurrences
from onevector.training.graphs import recorder
from onevector.training.graphs.recorder import Work
from onevector.training.graphs.shapes import Shape, padded

_INPUTS = ("source", "decoder_input", "positions", "labels", "candidates", "log_weights")


class _Loss(nn.Module):
    def __init__(self, model: TranslationModel, label_smoothing: float):
        super().__init__()
        self.model = model
        self.label_smoothing = label_smoothing

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        """Only a recorded pass uses the GPU's versions of `ops`, since only that is checked."""
        with ExitStack() as settings:
            settings.callback(self.model.set_fast_path, self.model.fast_path)
            self.model.set_fast_path("gpu")
            for part in self.model.parts():
                if not type(part).__module__.startswith("onevector."):  # `ops` does this for the built-in ones
                    settings.enter_context(safe_recurrences(part, batch.source.device.type))
            return self.model.loss(batch, self.label_smoothing)


class Recording(NamedTuple):
    batch: Batch[Tensor]  # the memory that `forward` reads
    forward: Work
    backward: Work
    kernels: int  # an estimate


class GraphedLoss:
    """`model.loss`, replayed. All shapes share their memory, so each loss needs its `backward` before the next."""

    def __init__(self, model: TranslationModel, label_smoothing: float = 0.0, candidates: int = 0):
        """A sampled softmax is padded to this many `candidates`."""
        self.module = _Loss(model, label_smoothing)
        self.candidates = candidates
        self.weights = {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}
        # A graph reads and writes fixed addresses, so these tensors last as long as it does.
        self.loss = torch.zeros([], device=model.device)
        self.loss_grad = torch.ones([], device=model.device)
        self.grads = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        # When one of torch's recurrent layers is called it may move its weights, so the graphs read copies of those.
        self.copies = {name: self.weights[name].detach().clone() for name in self._recurrent_weights()}
        self.addresses = self._addresses()
        self.unused: set[str] = set()  # they get no gradient, as in plain torch
        self.recorder = recorder.Recorder(model.device)
        self.recordings: dict[Shape, Recording] = {}

    def _recurrent_weights(self) -> list[str]:
        layers = {name for name, module in self.module.named_modules() if isinstance(module, nn.RNNBase)}
        return [name for name in self.weights if name.rpartition(".")[0] in layers]

    def _addresses(self) -> list[int]:
        return [weight.data_ptr() for name, weight in self.weights.items() if name not in self.copies]

    def __call__(self, batch: Batch[Tensor]) -> Tensor:
        batch = padded(batch, self.candidates)
        for name, copy in self.copies.items():
            copy.copy_(self.weights[name].detach())
        recording = self.recording_for(batch)
        for name in _INPUTS:
            if getattr(batch, name) is not None:
                getattr(recording.batch, name).copy_(getattr(batch, name))
        return _Replay.apply(self, recording, *self.weights.values())

    def recording_for(self, batch: Batch[Tensor]) -> Recording:
        """Made now if there is none. The batch is a padded one."""
        if self.addresses != self._addresses():  # a callback has moved the weights
            self.addresses = self._addresses()
            self.recordings.clear()
            self.recorder = recorder.Recorder(self.loss.device)
        shape = Shape.of(batch)
        if shape not in self.recordings:
            self.recordings[shape] = self._record(batch)
        return self.recordings[shape]

    def _record(self, batch: Batch[Tensor]) -> Recording:
        device = self.loss.device.type
        pending: list[tuple[Tensor, list[Tensor]]] = []  # a loss and its weights, between the two passes
        kernels = 0

        def forward() -> None:
            nonlocal kernels
            # New leaves on the same memory: autograd ties a leaf to a stream, and autocast keeps a cast of each.
            leaves = {name: tensor.detach().requires_grad_() for name, tensor in (self.weights | self.copies).items()}
            with torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=True):
                loss = torch.func.functional_call(self.module, leaves, (batch,))
            self.loss.copy_(loss.detach())
            pending.append((loss, list(leaves.values())))
            kernels = kernels or _estimated_kernels(loss, Shape.of(batch))

        def backward() -> None:
            loss, leaves = pending.pop()
            with torch.autocast(device, enabled=False):
                grads = torch.autograd.grad(loss, leaves, self.loss_grad, allow_unused=True)
            for name, grad in zip(self.weights, grads, strict=True):
                if grad is None:
                    self.unused.add(name)
                else:
                    self.grads[name].copy_(grad)

        try:
            replay_forward, replay_backward = self.recorder.record([forward, backward])
        finally:
            torch.clear_autocast_cache()
        return Recording(batch, replay_forward, replay_backward, kernels)


def _estimated_kernels(loss: Tensor, shape: Shape) -> int:
    """An operation takes about one kernel forward and two backward. cuDNN's recurrences do so at each token."""
    seen = set()
    waiting: list[Any] = [loss.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]
    recurrences = sum("Rnn" in node.name() for node in seen)
    return 3 * (len(seen) + 2 * recurrences * max(shape.source, shape.target))


class _Replay(torch.autograd.Function):
    """Joins the replayed loss to the weights, so that Lightning, loss scaling and DDP see an ordinary loss."""

    @staticmethod
    def forward(ctx: Any, graphs: GraphedLoss, recording: Recording, *weights: Tensor) -> Tensor:
        ctx.graphs = graphs
        ctx.recording = recording
        recording.forward()
        return graphs.loss.clone()

    @staticmethod
    def backward(ctx: Any, loss_grad: Tensor) -> tuple[Tensor | None, ...]:
        graphs = ctx.graphs
        graphs.loss_grad.copy_(loss_grad)
        ctx.recording.backward()
        # The last loss may be kept for long, and must not keep the graphs' memory with it.
        del ctx.graphs, ctx.recording
        weight_grads = [None if name in graphs.unused else grad.clone() for name, grad in graphs.grads.items()]
        return None, None, *weight_grads
