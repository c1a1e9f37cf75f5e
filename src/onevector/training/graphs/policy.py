"""Which models and which batches are replayed, and what a failed recording leads to."""

import torch
from torch import Tensor, nn

from onevector.data.batches import Batch
from onevector.errors import causes_of, describe
from onevector.model.base import TranslationModel
from onevector.model.ops import has_hooks
from onevector.runtime.devices import release_memory
from onevector.runtime.progress import log
from onevector.training.datamodule import to_device
from onevector.training.graphs import recorder
from onevector.training.graphs.recorder import RecordingFailed
from onevector.training.graphs.replay import GraphedLoss
from onevector.training.graphs.self_check import replay_problem
from onevector.training.graphs.shapes import Shape, ShapePlan, padded

MOST_RECORDINGS = 512  # a bundled experiment has fewer shapes. The rarer ones beyond that are not worth recording.
KERNEL_BUDGET = 2**30  # bytes, for all of a model's recordings, under a driver that charges for each kernel


class DeviceLost(Exception):
    """A recording failed, and this process can no longer use the device. The message is the first error's."""


def can_record_on(device: torch.device) -> bool:
    return device.type == recorder.Recorder.device_type


def needs_python(model: TranslationModel) -> str | None:
    """Why the model cannot be replayed, if that shows without trying. A replay runs no Python."""
    if model.reads_text:
        return "the encoder reads text"
    for part in model.parts():
        if part.has_auxiliary_loss:
            return f"{type(part).__name__} has an auxiliary loss"
        if not part.replayable:
            return f"{type(part).__name__} does not set replayable = True"
    for module in model.modules():
        if has_hooks(module):
            return f"{type(module).__name__} has a hook"
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            return "batch normalisation would count the padding"
    return None


def self_check(model: TranslationModel, label_smoothing: float, plan: ShapePlan) -> str | None:
    """Why replays cannot be trusted on the model's device, if they cannot. Call it under training's autocast."""
    graphs = GraphedLoss(model, label_smoothing, plan.candidates)
    try:
        return replay_problem(graphs, [to_device(batch, model.device) for batch in plan.of_each_kind])
    except Exception as error:
        return f"a trial step raised {_survived(error, graphs)}"
    finally:
        graphs.recordings.clear()


def _survived(error: Exception, graphs: GraphedLoss) -> str:
    """Describes the first error of a failure, once the device is known to be usable still."""
    failures = [cause for cause in causes_of(error) if isinstance(cause, RecordingFailed)]
    first_error = str(failures[0]) if failures else describe(error)
    graphs.recordings.clear()
    if not graphs.recorder.is_device_usable():
        raise DeviceLost(first_error) from error
    return first_error


class TrainingGraphs:
    """The recordings of one model's training."""

    def __init__(self, model: TranslationModel, label_smoothing: float, plan: ShapePlan):
        self.model = model
        self.label_smoothing = label_smoothing
        self.plan = plan
        self.graphs: GraphedLoss | None = None  # made at the first step, when the weights are where they will stay
        self.worth_recording: set[Shape] = set()
        self.has_failed = False

    def loss(self, batch: Batch[Tensor]) -> Tensor | None:
        """The summed loss, replayed. None if this batch must take the ordinary path."""
        if self.has_failed:
            return None
        is_first = self.graphs is None
        graphs = self.graphs = self.graphs or GraphedLoss(self.model, self.label_smoothing, self.plan.candidates)
        try:
            if is_first:
                self._record_the_largest(graphs)
            return graphs(batch) if self._is_replayed(batch) else None
        except Exception as error:
            first_error = _survived(error, graphs)
        log.warning(f"Recording a CUDA graph failed ({first_error}), so training goes on without graphs.")
        self.has_failed = True
        self.release()
        release_memory()
        return None

    def _record_the_largest(self, graphs: GraphedLoss) -> None:
        """Smaller shapes then fit in its memory. The other way round, each larger one would need more."""
        largest = padded(to_device(self.plan.largest, self.model.device), self.plan.candidates)
        bytes_for_one = graphs.recording_for(largest).kernels * graphs.recorder.bytes_for_a_kernel()
        affordable = min(MOST_RECORDINGS, KERNEL_BUDGET // max(1, bytes_for_one))
        commonest = self.plan.counts.most_common(max(0, affordable - 1))
        self.worth_recording = {Shape.of(largest), *(shape for shape, _ in commonest)}

    def _is_replayed(self, batch: Batch[Tensor]) -> bool:
        if batch.candidates is not None and len(batch.candidates) > self.plan.candidates:
            return False
        return Shape.of(batch) in self.worth_recording

    def release(self) -> None:
        if self.graphs:
            self.graphs.recordings.clear()
        self.graphs = None
