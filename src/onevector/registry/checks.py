"""`check-encoder`, for encoders and memories: each check raises a Fault that names its likely cause."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext

import safetensors.torch
import torch
from torch import nn

from onevector.errors import OnevectorError
from onevector.models.encoders.base import takes_ids
from onevector.registry.harness import WORDS, Fault, Harness, Outputs, Sentences
from onevector.registry.lookup import Component, explain
from onevector.runtime.devices import cuda_problem
from onevector.runtime.seeding import seeded
from onevector.runtime.simulated_cuda import CUDA, SimulatedCuda

INPUT_SIZE, WIDTH = 48, 64
_TOLERANCE = 1e-4

Build = Callable[[], Harness]


def _gap(first: Outputs, second: Outputs) -> str | None:
    """How the first sentence's output differs between the two, if it does."""
    for (name, a), b in zip(first.of_first_sentence().items(), second.of_first_sentence().values(), strict=True):
        if a.shape != b.shape:
            return f"its number of slots from {len(a)} to {len(b)}"
        if not torch.allclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE):
            return f"its {name} by {(a - b).abs().max():.2g}"
    return None


def _shapes(build: Build) -> None:
    harness = build()
    harness(harness.sentences([7, 5, 3]))
    harness.auxiliary_loss()


def _repeatability(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([6, 4])
    if gap := _gap(harness(sentences), harness(sentences)):
        raise Fault(
            f"reading a sentence twice changes {gap}. Turn noise off when self.training is False, "
            "and keep no state between calls."
        )


def _padding(build: Build) -> None:
    harness = build().eval()
    for length in (3, 21):
        padded = harness.sentences([length], padded_to=40)
        if gap := _gap(harness(Sentences(*(part[:, :length] for part in padded))), harness(padded)):
            raise Fault(
                f"padding a sentence changes {gap}. Use the mask: the last column may be padding, a mean must "
                "skip it, and a backward pass or a convolution must not read it."
            )


def _rest_of_batch(build: Build) -> None:
    # In training too, where batch normalisation would pass each sentence news of the others.
    for training in (False, True):
        harness, outputs = build().train(training), []
        first, other = harness.sentences([9, 9, 9]), harness.sentences([9, 9, 9])
        other = other._replace(x=2 * other.x + 1)
        for batch in (first, Sentences(*(torch.cat([a[:1], b[1:]]) for a, b in zip(first, other, strict=True)))):
            with seeded(0):  # the same dropout
                outputs.append(harness(batch))
        if gap := _gap(outputs[0], outputs[1]):
            raise Fault(
                f"other sentences in the batch change {gap}. Look for batch normalisation, a missing "
                "batch_first=True, or a sum over axis 0."
            )


def _length(tokens: int, cause: str) -> Callable[[Build], None]:
    def check(build: Build) -> None:
        try:
            for lengths in ([tokens], [tokens, 1]):
                harness = build().eval()
                harness(harness.sentences(lengths))
        except Exception as error:
            raise Fault(f"{_reason(error)} {cause}") from error

    return check


def _gradients(build: Build) -> None:
    harness = build()
    sentences = harness.sentences([12, 7, 3])
    parameters = {name: value for name, value in harness.module.named_parameters() if value.requires_grad}
    sentences.x.requires_grad_()
    reached = {"the input"} if takes_ids(harness.module) else set()  # it may have embeddings of its own
    # Several steps: a layer that starts at zero hides the ones before it only at first.
    for _ in range(3):
        outputs = harness(sentences)
        for name, part in outputs.learned().items():
            if not part.requires_grad:
                raise Fault(f"no gradient flows from the {name}. Look for detach(), .data or no_grad().")
        loss = harness.auxiliary_loss() + sum(
            (part * torch.randn_like(part)).sum() for part in outputs.learned().values()
        )
        grads = torch.autograd.grad(loss, [sentences.x, *parameters.values()], allow_unused=True)
        for name, grad in zip(["the input", *parameters], grads, strict=True):
            if grad is None:
                continue
            if not grad.isfinite().all():
                raise Fault(f"the gradient of {name} is not finite. Look for a root or logarithm of zero.")
            if grad.any():
                reached.add(name)
                if name in parameters:
                    parameters[name].data -= 1e-3 * grad.sign()
    if missed := [name for name in ["the input", *parameters] if name not in reached]:
        raise Fault(f"no gradient reaches {', '.join(missed)}. Is a layer unused, or its output detached?")


def _save_and_load(build: Build) -> None:
    trained, fresh = build().eval(), build().eval()
    stored = safetensors.torch.save({name: t.contiguous().clone() for name, t in trained.state_dict().items()})
    fresh.load_state_dict(safetensors.torch.load(stored))
    sentences = trained.sentences([6, 4])
    if gap := _gap(trained(sentences), fresh(sentences)):
        raise Fault(
            f"loading saved weights into a new one changes {gap}. Keep layers in an nn.ModuleList and not "
            "a list, and fixed tensors in register_buffer."
        )


def _gpu(build: Build) -> None:
    """On a real one where there is one."""
    harness = build()
    sentences = harness.sentences([7, 5, 3])
    try:
        with SimulatedCuda() if cuda_problem() else nullcontext():
            sentences = Sentences(*(part.to(CUDA) for part in sentences))
            outputs = harness.to(CUDA)(sentences)
            for name, part in (outputs.of_first_sentence() | {"mask": outputs.mask}).items():
                if not part.is_cuda:
                    raise RuntimeError(f"its {name} came back on the CPU")
    except Exception as error:
        raise Fault(
            f"on a {'simulated GPU' if cuda_problem() else 'GPU'}, {_reason(error)} Give every new tensor "
            "a device, as in torch.arange(n, device=mask.device), and keep fixed ones in register_buffer."
        ) from error


def _training(build: Build) -> None:
    """Tell from the output which of 16 words a short sentence holds. Even a bag of words can."""
    harness, steps = build(), 150
    table, readout = nn.Embedding(WORDS.stop, harness.input_size), nn.Linear(WIDTH, len(WORDS))
    optimizer = torch.optim.Adam(nn.ModuleList([harness, table, readout]).parameters(), 5e-3)
    losses = []
    for _ in range(steps):
        sentences = harness.sentences(torch.randint(1, 5, (32,)).tolist())
        present = (sentences.ids[..., None] == torch.tensor(WORDS)).any(1).float()
        vector = harness(sentences._replace(x=table(sentences.ids))).as_vector()
        loss = nn.functional.binary_cross_entropy_with_logits(
            readout(nn.functional.layer_norm(vector, [WIDTH])), present
        )
        blind = nn.functional.binary_cross_entropy(present.mean().expand_as(present), present)
        losses.append((loss / blind).item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if (final := sum(losses[-20:]) / 20) > 0.75:
        raise Fault(
            f"after {steps} steps its output barely tells which words a short sentence holds (its loss is "
            f"{final:.0%} of a blind guess). Does it ignore most of the input, or saturate?"
        )


CHECKS: dict[str, Callable[[Build], None]] = {
    "shapes": _shapes,
    "repeatability": _repeatability,
    "padding": _padding,
    "the rest of the batch": _rest_of_batch,
    "one token": _length(1, "Look for squeeze(), a kernel wider than the sentence, or a division by length - 1."),
    "500 tokens": _length(500, "Look for a table of positions with a fixed size, or a state that keeps growing."),
    "gradients": _gradients,
    "save and load": _save_and_load,
    "GPU": _gpu,
    "training": _training,
}


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Fault) else f"it raises {explain(error)}."


def run_checks(component: Component) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its problem, if any. The first two gate the rest, which would only echo them."""
    for number, (name, check) in enumerate(CHECKS.items()):
        problem = None
        with seeded(0):
            try:
                check(lambda: Harness(component, INPUT_SIZE, WIDTH))
            except OnevectorError:
                raise
            except Exception as error:
                problem = _reason(error)
        yield name, problem
        if problem and number < 2:
            return


def check_shapes(component: Component, input_size: int, width: int) -> None:
    """The first check alone, at an experiment's own sizes."""
    with seeded(0), torch.no_grad():
        harness = Harness(component, input_size, width)
        try:
            _shapes(lambda: harness)
        except Exception as error:
            raise OnevectorError(
                f"The {component} does not work: {_reason(error)} "
                f"`onevector check-encoder {component.config.name}` tests it further."
            ) from error
