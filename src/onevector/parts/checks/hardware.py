"""Whether a part will run on a GPU, and in a CUDA graph if it says so. Neither check needs a GPU."""

import torch
from torch import Tensor

from onevector.parts.checks.harness import Build, Fault, Harness, Sentences, distance, reason
from onevector.parts.replaying import Tape, WaitsForDevice, changed_attribute, no_waits, python_attributes
from onevector.runtime.devices import cuda_problem
from onevector.runtime.seeding import seeded

_OR_UNSET = "Mend that, or remove replayable = True."
_REPLAYS = 3


def gpu(build: Build) -> None:
    """On a real one where there is one. Else on torch's meta device, which also refuses tensors from the CPU."""
    device = "meta" if cuda_problem() else "cuda"
    harness = build()
    sentences = harness.sentences([7, 5, 3]).each(lambda tensor: tensor.to(device))
    try:
        for name, tensor in harness.to(device).raw(sentences).items():
            if tensor.is_cpu:
                raise RuntimeError(f"its {name} came back on another device")
    except Exception as error:
        # A meta tensor has no values, which a sound part may ask for. torch's errors differ only in their words.
        if device == "meta" and "device" not in str(error):
            return
        where = "GPU" if device == "cuda" else "simulated GPU"
        raise Fault(
            f"on a {where}, {reason(error)} Give every new tensor a device, as in "
            "torch.arange(n, device=mask.device), and keep fixed ones in register_buffer."
        ) from error


def replay(build: Build) -> None:
    """Record it once, as a CUDA graph would, and replay that on other sentences and weights."""
    harness = build().train()
    if harness.part.asks_for("text") or harness.part.has_auxiliary_loss:
        raise Fault(f"a replay cannot read text or give an auxiliary loss. {_OR_UNSET}")
    recorded = harness.sentences([9, 6, 4])
    attributes = python_attributes(harness.part)
    tape, outputs = _record(harness, recorded)
    for number in range(_REPLAYS):
        sentences = harness.sentences([2 + number, 9, 7])
        for kept, new in zip(recorded, sentences, strict=True):
            kept.copy_(new)
        for weight in harness.parameters():
            weight.data += 0.02 * torch.randn_like(weight)
        _compare(harness, sentences, tape, outputs)
    if name := changed_attribute(harness.part, attributes):
        raise Fault(f"forward changes self.{name}, which a replay would freeze. {_OR_UNSET}")


@torch.no_grad()
def _record(harness: Harness, sentences: Sentences) -> tuple[Tape, dict[str, Tensor]]:
    try:
        with no_waits():
            harness.raw(sentences)
    except WaitsForDevice as error:
        raise Fault(
            f"{reason(error)} A graph cannot read a tensor's values: look for .item(), `if` on a tensor, or indexing "
            f"with a mask. {_OR_UNSET}"
        ) from error
    with Tape() as tape:
        outputs = harness.raw(sentences)
    return tape, outputs


@torch.no_grad()
def _compare(harness: Harness, sentences: Sentences, tape: Tape, replayed: dict[str, Tensor]) -> None:
    buffers = [(buffer, buffer.clone()) for buffer in harness.buffers()]
    with seeded(0):
        tape.replay()
    for buffer, before in buffers:  # a replay moves running statistics too
        buffer.copy_(before)
    with seeded(0):
        expected = harness.raw(sentences)
    for name, tensor in expected.items():
        if tensor.shape != replayed[name].shape or distance(tensor.float(), replayed[name].float()):
            raise Fault(
                f"a replay gives another result for its {name}, so forward depends on more than its tensors and "
                f"weights: look for a counter, Python's or NumPy's random numbers, or .tolist(). {_OR_UNSET}"
            )
