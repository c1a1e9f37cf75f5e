"""A training step on a GPU is hundreds of small kernels, and Python starts them more slowly than the card runs them.

So the model's own loss and its gradients are recorded once for each shape of batch, as CUDA graphs, and then replayed.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.config.schema import TrainConfig
from onevector.data.batches import Batch
from onevector.data.tokenizer import END, PAD
from onevector.errors import OnevectorError, describe
from onevector.model.base import TranslationModel
from onevector.model.ops import has_hooks
from onevector.model.ops.loss import IGNORED
from onevector.model.ops.precision import without_tf32
from onevector.model.part import Part
from onevector.runtime.progress import log

# The relative error that rounding may cause, against float32.
_TOLERANCES = {torch.float32: 1e-2, torch.float16: 5e-2, torch.bfloat16: 2e-1}
_LOSS_SCALE = 1024  # keeps small gradients from vanishing in float16

Work = Callable[[], None]


class CaptureFailed(OnevectorError):
    """CUDA may be unusable afterwards, so training cannot go on in this process."""


class Recorder:
    """All that needs CUDA itself. The tests have a stand-in for it."""

    device_type = "cuda"

    def __init__(self, device: torch.device):
        self.device, self.stream, self.pool = device, torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def record(self, passes: Sequence[Work]) -> list[Work]:
        """A replay for each pass."""
        torch.cuda.synchronize()
        # Dropout's noise must not depend on whether this step had to record.
        with torch.random.fork_rng([self.device]), torch.cuda.stream(self.stream):
            self.rehearse(passes)
            replays = list(map(self._capture_or_stop, passes))
        torch.cuda.synchronize()
        return replays

    def rehearse(self, passes: Sequence[Work]) -> None:
        """cuDNN and cuBLAS set themselves up at their first call. And a wait for the device cannot be recorded."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
            torch.cuda.set_sync_debug_mode("error")
        try:
            for work in passes:
                work()
        finally:
            torch.cuda.set_sync_debug_mode(before)

    def capture(self, work: Work) -> Work:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        graph.capture_begin(self.pool, capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
        return graph.replay

    def _capture_or_stop(self, work: Work) -> Work:
        try:
            return self.capture(work)
        except Exception as error:
            raise _stopped(error) from error


def _stopped(error: Exception) -> CaptureFailed:
    return CaptureFailed(
        f"Recording a CUDA graph failed ({describe(error)}). Any checkpoint is kept. To go on without graphs, run the "
        "same command with train.fast_path=false."
    )


def failed_capture(error: BaseException | None) -> BaseException | None:
    """The one that led to this error, if any did: tidying up on a broken device raises errors of its own."""
    while error and not isinstance(error, CaptureFailed):
        error = error.__context__
    return error


def _rounded(size: int, digits: int, step: int) -> int:
    """Up to a multiple of `step` with that many leading binary digits."""
    step = max(step, 2 ** (size.bit_length() - digits))
    return -(-size // step) * step


def padded(batch: Batch[Tensor]) -> Batch[Tensor]:
    """The same loss from a slightly larger batch, so that a run has few shapes."""
    (rows, source), target, tokens = batch.source.shape, batch.decoder_input.shape[1], len(batch.labels)
    more_rows = _rounded(rows, digits=5, step=8) - rows
    more_source, more_target = (_rounded(size, digits=4, step=4) - size for size in (source, target))
    source_ids = nn.functional.pad(batch.source, (0, more_source, 0, more_rows), value=PAD)
    source_ids[rows:, 0].fill_(END)  # attention needs something to look at
    decoder_input = nn.functional.pad(batch.decoder_input, (0, more_target, 0, more_rows), value=PAD)
    spare = (0, decoder_input.numel() - tokens)
    positions = nn.functional.pad(batch.positions + batch.positions // target * more_target, spare)
    labels = nn.functional.pad(batch.labels, spare, value=IGNORED)
    return batch._replace(source=source_ids, decoder_input=decoder_input, positions=positions, labels=labels)


class _Loss(nn.Module):
    def __init__(self, model: TranslationModel, label_smoothing: float):
        super().__init__()
        self.model, self.label_smoothing = model, label_smoothing

    def forward(self, batch: Batch[Tensor]) -> Tensor:
        """Only a recorded pass uses the GPU's versions of `ops`, since only that is checked."""
        before = self.model.fast_path
        self.model.set_fast_path("gpu")
        try:
            return self.model.loss(batch, self.label_smoothing)
        finally:
            self.model.set_fast_path(before)


class _Recording(NamedTuple):
    batch: Batch[Tensor]  # what `forward` reads
    forward: Work
    backward: Work


class GraphedLoss:
    """`model.loss`, replayed. All shapes share their memory, so each loss needs its `backward` before the next."""

    def __init__(self, model: TranslationModel, label_smoothing: float = 0.0):
        self.module = _Loss(model, label_smoothing)
        self.weights = {name: weight for name, weight in self.module.named_parameters() if weight.requires_grad}
        self.dropouts = [module for module in model.modules() if isinstance(module, nn.Dropout)]
        self.loss, self.loss_grad = model.output_bias.new_zeros([]), model.output_bias.new_ones([])
        self.grads = {name: torch.zeros_like(weight) for name, weight in self.weights.items()}
        self.unused: set[str] = set()  # they get no gradient, as in plain torch
        self.recorder = Recorder(self.loss.device)
        self.recordings: dict[Any, _Recording] = {}
        self.is_checked = False

    def __call__(self, batch: Batch[Tensor]) -> Tensor:
        batch = padded(batch)
        addresses = tuple(weight.data_ptr() for weight in self.weights.values())
        key = batch.source.shape, batch.decoder_input.shape, addresses, *(each.training for each in self.dropouts)
        if key not in self.recordings:
            self.recordings[key] = self._record(batch)
        recording = self.recordings[key]
        for kept, given in zip(recording.batch[:4], batch[:4], strict=True):
            kept.copy_(given)
        return _Replay.apply(self, recording, *self.weights.values())

    def _record(self, batch: Batch[Tensor]) -> _Recording:
        pending: list[tuple[Tensor, list[Tensor]]] = []
        device = self.loss.device.type

        def forward() -> None:
            # New leaves on the same memory: autograd ties a leaf to a stream, and autocast keeps a cast of each.
            leaves = {name: weight.detach().requires_grad_() for name, weight in self.weights.items()}
            with torch.autocast(device, enabled=torch.is_autocast_enabled(device), cache_enabled=True):
                loss = torch.func.functional_call(self.module, leaves, (batch,))
            self.loss.copy_(loss.detach())
            pending.append((loss, list(leaves.values())))

        def backward() -> None:
            with torch.autocast(device, enabled=False):
                grads = torch.autograd.grad(*pending.pop(), self.loss_grad, allow_unused=True)
            for name, grad in zip(self.weights, grads, strict=True):
                if grad is None:
                    self.unused.add(name)
                else:
                    self.grads[name].copy_(grad)

        try:
            return _Recording(batch, *self.recorder.record([forward, backward]))
        except Exception as error:
            if self.is_checked and not failed_capture(error):
                raise _stopped(error) from error
            raise
        finally:
            torch.clear_autocast_cache()

    def check(self, batch: Batch[Tensor]) -> str | None:
        """Why replays cannot be trusted on this device, if they cannot. Call it under training's autocast."""
        originals, noise = [weight.detach().clone() for weight in self.weights.values()], torch.Generator()
        try:
            self(batch)  # as training will record it
            for dropout in self.dropouts:  # padding would change its noise
                dropout.eval()
            if problem := self._difference(batch):
                return problem
            with torch.no_grad():
                for weight in self.weights.values():
                    weight.mul_(0.5 + torch.rand(weight.shape, generator=noise).to(weight))
            return self._difference(batch)
        except Exception as error:
            if failed_capture(error):
                raise
            return f"a trial step raised {describe(error)}"
        finally:
            self.is_checked = True
            for dropout in self.dropouts:
                dropout.train()
            with torch.no_grad():
                for weight, original in zip(self.weights.values(), originals, strict=True):
                    weight.copy_(original)

    def _difference(self, batch: Batch[Tensor]) -> str | None:
        device, weights, tokens = self.loss.device.type, list(self.weights.values()), max(1, len(batch.labels))
        tolerance = _TOLERANCES[
            torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else torch.float32
        ]

        def with_gradients(summed: Tensor) -> tuple[float, list[Tensor]]:
            grads = torch.autograd.grad(summed * _LOSS_SCALE / tokens, weights, materialize_grads=True)
            return summed.item() / tokens, [grad / _LOSS_SCALE for grad in grads]

        with without_tf32(device):
            replayed = self(batch)
            with torch.autocast(device, enabled=False):
                loss, grads = with_gradients(replayed)
                true_loss, true_grads = with_gradients(self.module.model.loss(batch, self.module.label_smoothing))
        if not abs(loss - true_loss) < tolerance / 5 * max(1, true_loss):
            return f"a replay gave a loss of {loss:.4g}, and plain torch {true_loss:.4g}"
        # A gradient that is tiny beside the others may be mostly rounding.
        floor = 0.1 * torch.stack([grad.norm() for grad in true_grads]).norm() + 1e-3
        for name, grad, true in zip(self.weights, grads, true_grads, strict=True):
            if not (grad - true).norm() < tolerance * (true.norm() + floor):
                return f"a replay's gradient for {name.removeprefix('model.')} differs from plain torch's"
        return None


class _Replay(torch.autograd.Function):
    """Joins the replayed loss to the weights, so that Lightning, loss scaling and DDP see an ordinary loss."""

    @staticmethod
    def forward(ctx: Any, graphs: GraphedLoss, recording: _Recording, *weights: Tensor) -> Tensor:
        ctx.graphs, ctx.recording = graphs, recording
        recording.forward()
        return graphs.loss.clone()

    @staticmethod
    def backward(ctx: Any, loss_grad: Tensor) -> tuple[Tensor | None, ...]:
        graphs = ctx.graphs
        graphs.loss_grad.copy_(loss_grad)
        ctx.recording.backward()
        return None, None, *(None if name in graphs.unused else grad.clone() for name, grad in graphs.grads.items())


def _needs_python(model: TranslationModel, config: TrainConfig) -> str | None:
    """A replay runs no Python, and has one shape."""
    if model.reads_text:
        return "the encoder reads text"
    for module in model.modules():
        if not type(module).__module__.startswith(("torch.", "onevector.")):
            return f"{type(module).__name__} is not a built-in part"
        if has_hooks(module):
            return f"{type(module).__name__} has a hook"
        if isinstance(module, Part) and type(module).auxiliary_loss is not Part.auxiliary_loss:
            return f"{type(module).__name__} has an auxiliary loss"
    return "the softmax is sampled (train.sampled_softmax=null turns that off)" if config.sampled_softmax else None


def checked_graphs(model: TranslationModel, config: TrainConfig, batch: Batch[Tensor]) -> GraphedLoss | None:
    """None if this model must take the ordinary path here."""
    if not config.fast_path or batch.source.device.type != Recorder.device_type:
        return None
    if not (reason := _needs_python(model, config)):
        graphs = GraphedLoss(model, config.label_smoothing)
        if not (reason := graphs.check(batch)):
            return graphs
    log.info(f"Training without CUDA graphs, since {reason}.")
    return None
