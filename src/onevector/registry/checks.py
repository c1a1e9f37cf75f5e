"""`check-encoder`: each check raises a Fault that says what is wrong and its likely cause."""

from collections.abc import Callable, Iterator

import safetensors.torch
import torch
from torch import Tensor, nn

from onevector.config.schema import EncoderConfig
from onevector.errors import OnevectorError
from onevector.models.encoders.base import Encoded, Encoder
from onevector.registry.lookup import build_encoder, explain

INPUT_SIZE, WIDTH = 48, 64
_TOLERANCE = 1e-4

Build = Callable[[], Encoder]


class Fault(Exception):
    pass


def _inputs(lengths: list[int], size: int = INPUT_SIZE) -> tuple[Tensor, Tensor]:
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return torch.randn(*mask.shape, size), mask


def _encode(encoder: Encoder, x: Tensor, mask: Tensor, width: int = WIDTH) -> Encoded:
    """The output, once it is known to have the right form."""
    encoded = encoder(x.clone(), mask.clone())
    if not isinstance(encoded, Encoded):
        raise Fault(f"forward returned a {type(encoded).__name__}. Return onevector.Encoded(states, summary).")
    batch, source = mask.shape
    for name, part, shape, cause in (
        ("states", encoded.states, [batch, source, width], "Is batch_first missing, or a projection to width?"),
        ("summary", encoded.summary, [batch, width], "It is one vector a sentence: no cell state or layer axis."),
    ):
        found = list(part.shape) if isinstance(part, Tensor) else f"a {type(part).__name__}"
        if found != shape:
            raise Fault(f"{name} is {found} for an input of {list(x.shape)}, but must be {shape}. {cause}")
        if not part.isfinite().all():
            raise Fault(
                f"{name} holds NaN or infinity for sentences of {mask.sum(1).tolist()} tokens. "
                "Look for a division by zero, a softmax over only padding, or a state that grows without bound."
            )
    return encoded


def _gap(first: Encoded, second: Encoded, tokens: int) -> str | None:
    """How the first sentence's encoding differs between the two, if it does."""
    for name, a, b in (
        ("summary", first.summary[0], second.summary[0]),
        ("states", first.states[0, :tokens], second.states[0, :tokens]),
    ):
        if not torch.allclose(a, b, rtol=_TOLERANCE, atol=_TOLERANCE):
            return f"its {name} by {(a - b).abs().max():.2g}"
    return None


def _shapes(build: Build) -> None:
    _encode(build(), *_inputs([7, 5, 3]))


def _repeatability(build: Build) -> None:
    encoder, inputs = build().eval(), _inputs([6, 4])
    if gap := _gap(_encode(encoder, *inputs), _encode(encoder, *inputs), 6):
        raise Fault(
            f"encoding a sentence twice changes {gap}. Turn noise off when self.training is False, "
            "and keep no state between calls."
        )


def _padding(build: Build) -> None:
    encoder, (x, mask) = build().eval(), _inputs([40])
    mask[0, 3:] = False
    if gap := _gap(_encode(encoder, x[:, :3], mask[:, :3]), _encode(encoder, x, mask), 3):
        raise Fault(
            f"padding a sentence changes {gap}. Use the mask: the last column may be padding, a mean must "
            "skip it, and a backward pass or a convolution must not read it."
        )


def _batch_mates(build: Build) -> None:
    x, mask = _inputs([9, 9, 9])
    others = torch.cat([x[:1], 2 * torch.randn_like(x[1:]) + 1])
    # In training too, where batch normalisation would pass each sentence news of the others.
    for training in (False, True):
        encoder, outputs = build().train(training), []
        for batch in (x, others):
            torch.manual_seed(0)  # the same dropout
            outputs.append(_encode(encoder, batch, mask))
        if gap := _gap(outputs[0], outputs[1], 9):
            raise Fault(
                f"other sentences in the batch change {gap}. Look for batch normalisation, a missing "
                "batch_first=True, or a sum over axis 0."
            )


def _length(tokens: int, cause: str) -> Callable[[Build], None]:
    def check(build: Build) -> None:
        try:
            for lengths in ([tokens], [tokens, 1]):
                _encode(build().eval(), *_inputs(lengths))
        except Exception as error:
            raise Fault(f"{_reason(error)} {cause}") from error

    return check


def _gradients(build: Build) -> None:
    encoder, (x, mask) = build(), _inputs([12, 7, 3])
    parameters = {name: value for name, value in encoder.named_parameters() if value.requires_grad}
    x.requires_grad_()
    reached: set[str] = set()
    # Several steps: a layer that starts at zero hides the ones before it only at first.
    for _ in range(3):
        states, summary = _encode(encoder, x, mask)
        for name, part in (("summary", summary), ("states", states)):
            if not part.requires_grad:
                raise Fault(f"no gradient flows from the {name}. Look for detach(), .data or no_grad().")
        loss = (summary * torch.randn_like(summary)).sum() + (states * torch.randn_like(states))[mask].sum()
        grads = torch.autograd.grad(loss, [x, *parameters.values()], allow_unused=True)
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
    trained, fresh, inputs = build().eval(), build().eval(), _inputs([6, 4])
    stored = safetensors.torch.save({name: t.contiguous().clone() for name, t in trained.state_dict().items()})
    fresh.load_state_dict(safetensors.torch.load(stored))
    if gap := _gap(_encode(trained, *inputs), _encode(fresh, *inputs), 6):
        raise Fault(
            f"loading saved weights into a new encoder changes {gap}. Keep layers in an nn.ModuleList and not "
            "a list, and fixed tensors in register_buffer."
        )


def _training(build: Build) -> None:
    """Tell from the summary which of 16 words a short sentence holds. Even a bag of words can."""
    words, steps = 16, 150
    encoder, table = build(), nn.Embedding(words, INPUT_SIZE)
    readout = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, words))
    optimizer = torch.optim.Adam(nn.ModuleList([encoder, table, readout]).parameters(), 5e-3)
    losses = []
    for _ in range(steps):
        mask = torch.arange(4) < torch.randint(1, 5, (32, 1))
        ids = torch.randint(words, mask.shape)
        present = (nn.functional.one_hot(ids, words) * mask[..., None]).amax(1).float()
        loss = nn.functional.binary_cross_entropy_with_logits(
            readout(_encode(encoder, table(ids), mask).summary), present
        )
        blind = nn.functional.binary_cross_entropy(present.mean().expand_as(present), present)
        losses.append((loss / blind).item())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if (final := sum(losses[-20:]) / 20) > 0.75:
        raise Fault(
            f"after {steps} steps the summary barely tells which words a short sentence holds (its loss is "
            f"{final:.0%} of a blind guess). Does it ignore most of the input, or saturate?"
        )


CHECKS: dict[str, Callable[[Build], None]] = {
    "shapes": _shapes,
    "repeatability": _repeatability,
    "padding": _padding,
    "batch mates": _batch_mates,
    "one token": _length(1, "Look for squeeze(), a kernel wider than the sentence, or a division by length - 1."),
    "500 tokens": _length(500, "Look for a table of positions with a fixed size, or a state that keeps growing."),
    "gradients": _gradients,
    "save and load": _save_and_load,
    "training": _training,
}


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, Fault) else f"it raises {explain(error)}."


def run_checks(config: EncoderConfig) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its problem, if any. The first two gate the rest, which would only echo them."""
    for number, (name, check) in enumerate(CHECKS.items()):
        problem = None
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            try:
                check(lambda: build_encoder(config, INPUT_SIZE, WIDTH))
            except OnevectorError:
                raise
            except Exception as error:
                problem = _reason(error)
        yield name, problem
        if problem and number < 2:
            return


def check_shapes(config: EncoderConfig, input_size: int, width: int) -> None:
    """The first check alone, at an experiment's own sizes."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        encoder = build_encoder(config, input_size, width)
        try:
            _encode(encoder, *_inputs([7, 5, 3], input_size), width)
        except Exception as error:
            raise OnevectorError(
                f"The encoder {config.name} does not work: {_reason(error)} "
                f"`onevector check-encoder {config.name}` tests it further."
            ) from error
