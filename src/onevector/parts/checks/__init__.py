"""The checks on a part of the model. Each raises a Fault that names its likely cause.

`onevector check` makes them all, and a run makes those that bear on correctness.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle

import safetensors.torch
import torch
from torch import Tensor, nn

from onevector.config.kinds import KINDS
from onevector.config.schema import ModelConfig, PartConfig
from onevector.errors import OnevectorError
from onevector.parts.build import assemble, part_classes
from onevector.parts.harness import LONG, WORDS, Fault, Harness, Outputs, Sentences
from onevector.parts.lookup import PartClass, explain
from onevector.runtime.devices import computing, cuda_problem
from onevector.runtime.seeding import seeded

_TOLERANCE = 1e-4

Build = Callable[[], Harness]
Check = Callable[[Build], None]


def _distance(first: Tensor, second: Tensor) -> float:
    """The largest difference, or 0 if rounding can explain it."""
    distance = (first - second).abs().max().item()
    return 0 if distance <= _TOLERANCE * max(1, first.abs().max().item()) else distance


def _gap(first: Outputs, second: Outputs) -> str | None:
    """How the first sentence's output differs between the two, if it does."""
    for (name, a), b in zip(first.of_first_sentence().items(), second.of_first_sentence().values(), strict=True):
        if a.shape != b.shape:
            return f"its number of slots from {len(a)} to {len(b)}"
        if distance := _distance(a, b):
            return f"its {name} by {distance:.2g}"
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
    # In training too, if that is how it was built: there, batch normalisation passes each sentence news of the others.
    harness = build()
    for training in {False, harness.training}:
        first, other, outputs = harness.sentences([9, 9, 9]), harness.sentences([9, 9, 9]), []
        other = other._replace(x=2 * other.x + 1)
        for batch in (first, Sentences(*(torch.cat([a[:1], b[1:]]) for a, b in zip(first, other, strict=True)))):
            with seeded(0):  # the same dropout
                outputs.append(harness.train(training)(batch))
        if gap := _gap(outputs[0], outputs[1]):
            raise Fault(
                f"other sentences in the batch change {gap}. Look for batch normalisation, a missing "
                "batch_first=True, or a sum over axis 0."
            )


def _later_tokens(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([8, 8])
    written, half = sentences.written, (sentences.written.shape[1] + 1) // 2
    changed = sentences._replace(written=torch.cat([written[:, :half], -written[:, half:]], 1))
    for training in (True, False):  # the curve is drawn by a model that did all its learning in the first
        outputs = []
        for each in (sentences, changed):
            with seeded(0):  # the same dropout
                outputs.append(harness.train(training)(each).main[:, :half])
        if distance := _distance(*outputs):
            raise Fault(
                f"later target tokens change the output for earlier ones by {distance:.2g}, so it would learn to "
                "copy the answer. Look for a missing causal mask, a backward pass, or a sum or norm over the target's "
                "axis."
            )


def _steps(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([8, 5, 8])
    if distance := _distance(harness(sentences).main, harness.features_by_steps(sentences)):
        raise Fault(
            f"a token at a time, as in search, its output differs from teacher forcing by {distance:.2g}. Take "
            "positions from `steps`, and keep all that a step must remember in the state, as [batch, beam, ...]."
        )


def _attention_off(build: Build) -> None:
    harness = build().eval()
    sentences = harness.sentences([6])
    if not _gap(harness(sentences), harness(sentences._replace(x=-sentences.x))):
        raise Fault("without attention, the source does not change its output. Read source.summary.")


def _length(is_long: bool, cause: str) -> Check:
    def check(build: Build) -> None:
        harness = build().eval()
        tokens = harness.longest if is_long else 1
        try:
            for lengths in ([tokens], [tokens, 1]):
                harness(harness.sentences(lengths))
        except Exception as error:
            raise Fault(f"at a length of {tokens}, {reason(error)} {cause}") from error

    return check


def _gradients(build: Build) -> None:
    harness = build()
    sentences = harness.sentences([12, 7, 3])
    parameters = {name: value for name, value in harness.part.named_parameters() if value.requires_grad}
    if harness.part.asks_for("text"):  # it may be frozen, or have layers that its embedding does not use
        return
    sentences.x.requires_grad_()
    reached = {"the input"} if harness.part.asks_for("ids") else set()  # it may have embeddings of its own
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
    """On a real one where there is one. Else on torch's meta device, which also refuses tensors from the CPU."""
    harness, device = build(), "meta" if cuda_problem() else "cuda"
    sentences = Sentences(*(part.to(device) for part in harness.sentences([7, 5, 3])))
    try:
        if on_cpu := [name for name, part in harness.to(device).raw(sentences).items() if part.is_cpu]:
            raise RuntimeError(f"its {on_cpu[0]} came back on another device")
    except Exception as error:
        if device == "cuda" or "device" in str(error):  # a meta tensor has no values, which a sound part may ask for
            raise Fault(
                f"on a {'GPU' if device == 'cuda' else 'simulated GPU'}, {reason(error)} Give every new tensor "
                "a device, as in torch.arange(n, device=mask.device), and keep fixed ones in register_buffer."
            ) from error


def _training(build: Build) -> None:
    """Tell from the output which of 16 words a short sentence holds. Even a bag of words can."""
    harness, steps = build(), 150
    size = harness(harness.sentences([2, 2])).as_vector().shape[1]
    table, readout = nn.Embedding(WORDS.stop, harness.input_size), nn.Linear(size, len(WORDS))
    optimizer = torch.optim.Adam(nn.ModuleList([harness, table, readout]).parameters(), 5e-3)
    losses = []
    for _ in range(steps):
        sentences = harness.sentences(torch.randint(1, 5, (32,)).tolist())
        present = (sentences.ids[..., None] == torch.tensor(WORDS)).any(1).float()
        vector = harness(sentences._replace(x=table(sentences.ids))).as_vector()
        loss = nn.functional.binary_cross_entropy_with_logits(
            readout(nn.functional.layer_norm(vector, [size])), present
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


# If one of these fails, a curve would be wrong.
CORRECTNESS: dict[str, Check] = {
    "shapes": _shapes,
    "repeatability": _repeatability,
    "padding": _padding,
    "the rest of the batch": _rest_of_batch,
    "later tokens": _later_tokens,
    "step equals forward": _steps,
    "one token": _length(False, "Look for squeeze(), a kernel wider than the sentence, or a division by length - 1."),
    "500 tokens": _length(True, "Look for a table of positions with a fixed size, or a state that keeps growing."),
    "save and load": _save_and_load,
}
CHECKS = CORRECTNESS | {"attention off": _attention_off, "gradients": _gradients, "GPU": _gpu, "training": _training}
ONLY_FOR = {
    "later tokens": ("attention", "decoder"),
    "step equals forward": ("attention", "decoder"),
    "attention off": ("decoder",),
}


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, Fault) else f"it raises {explain(error)}."


def checks_for(kind: str, names: Iterable[str] = CHECKS) -> list[str]:
    return [name for name in names if kind in ONLY_FOR.get(name, KINDS)]


def _problem(check: str, build: Build) -> str | None:
    with seeded(0):
        try:
            CHECKS[check](build)
        except OnevectorError:
            raise
        except Exception as error:
            return reason(error)
    return None


def _harness(kind: str, config: ModelConfig, parts: dict[str, PartClass]) -> Harness:
    return Harness(assemble(config, parts, WORDS.stop, None), kind)


def run_checks(part: PartClass) -> Iterator[tuple[str, str | None]]:
    """Each check's name and its problem, if any. The first two gate the rest, which would only echo them."""
    config = ModelConfig(embedding=48, width=64, attention=PartConfig(name="dot"), position_prior=True)
    if part.kind == "attention":
        memory = PartConfig(name="matrix" if "keys" in part.defaults() else "full")
        config = config.model_copy(update={"memory": memory, "summary_size": 0})  # all must come through attention
    parts = part_classes(config, {}) | {part.kind: part}
    attention_off = config.model_copy(update={"attention": PartConfig(name="none")})
    for number, check in enumerate(checks_for(part.kind)):
        build = partial(_harness, part.kind, attention_off if check == "attention off" else config, parts)
        with computing(threads=1):  # more would only wait for each other at these sizes
            problem = _problem(check, build)
        yield check, problem
        if problem and number < 2:
            return


@torch.no_grad()
def check_model(config: ModelConfig, parts: dict[str, PartClass], longest: int | None = None) -> None:
    """At the model's own sizes, on sentences of up to `longest` tokens. Without that, only the shapes."""
    with seeded(0):
        models = [assemble(config, parts, WORDS.stop, None) for _ in range(2 if longest else 1)]  # one to load into
    for kind, part in parts.items():
        own = models
        if kind == "attention" and parts["decoder"].is_built_in and part.is_built_in:
            continue  # the decoder's checks run it
        if kind == "attention" and not parts["decoder"].is_built_in:  # so that each is blamed for its own faults
            known = parts | {"decoder": PartClass("decoder", PartConfig(name="lstm"))}
            with seeded(0):
                own = [assemble(config, known, WORDS.stop, None) for _ in models]
        harnesses = cycle(Harness(model, kind, longest or LONG).eval() for model in own)
        for check in checks_for(kind, CORRECTNESS if longest else ["shapes"]):
            if problem := _problem(check, harnesses.__next__):
                raise OnevectorError(
                    f"The {part} does not work: {problem} "
                    f"That is the check '{check}'; `onevector check {part.config.name}` makes them all."
                )
