"""Every kind of part behind one interface, so that the same checks serve all five."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.data.tokenizer import END, PAD
from onevector.errors import explain
from onevector.model.encoders.base import masked_mean

WORDS = range(END + 1, END + 17)  # the ids of the made-up sentences
_SPELLED = "the old dog sees one cat and two birds follow a king to his red house".split()  # noqa: SIM905
LONG = 500  # tokens
_TOLERANCE = 1e-4  # relative. In float32, another order of the same sums stays well under it.


class Fault(Exception):
    """What a check found, with its likely cause."""


def reason(error: Exception) -> str:
    return str(error) if isinstance(error, Fault) else f"it raises {explain(error)}."


class Sentences(NamedTuple):
    x: Tensor  # [batch, source, size]  embeddings for an encoder or a mixer, and else the encoder's states
    mask: Tensor  # [batch, source]
    ids: Tensor  # [batch, source]
    written: Tensor  # [batch, target, size]  the target so far

    def text(self) -> list[str]:
        return [" ".join(_SPELLED[i - WORDS.start] for i in row if i != PAD) for row in self.ids.tolist()]

    def each(self, change: Callable[[Tensor], Tensor]) -> "Sentences":
        return Sentences(*map(change, self))


class Outputs(NamedTuple):
    mask: Tensor  # [batch, items]
    items: dict[str, Tensor]  # each [batch, items, ...]: for every source token, slot or target token
    summary: Tensor | None = None  # [batch, width]

    @property
    def main(self) -> Tensor:
        return next(iter(self.items.values()))

    def of_first_sentence(self) -> dict[str, Tensor]:
        summary = {} if self.summary is None else {"summary": self.summary[0]}
        return summary | {name: tensor[0][self.mask[0]] for name, tensor in self.items.items()}

    def learned(self) -> dict[str, Tensor]:
        """What a gradient must flow back from."""
        summary = {} if self.summary is None else {"summary": self.summary}
        return summary | {next(iter(self.items)): self.main[self.mask]}

    def as_vector(self) -> Tensor:
        return masked_mean(self.main, self.mask) if self.summary is None else self.summary


class Harness(nn.Module):
    """One part of a model. Each kind has a subclass that says how to call it, and what it must return."""

    padding_advice = (
        "Use the mask: the last column may be padding, a mean must skip it, and a backward pass or a convolution must "
        "not read it."
    )
    steps_advice = (
        "Take positions from `steps`, and keep all that a step must remember in the state, as [batch, beam, ...]."
    )

    def __init__(self, model: Any, place: str, longest: int = LONG):
        super().__init__()
        self.model = model
        self.place = place
        self.longest = longest  # source, in tokens

    @property
    def part(self) -> Any:
        return getattr(self.model, self.place)

    @property
    def input_size(self) -> int:
        return self.model.config.width

    def call(self, sentences: Sentences) -> Any:
        """The part's own output."""
        raise NotImplementedError

    def checked(self, output: Any, given: Sentences) -> Outputs:
        """Raises a Fault unless it has the right form."""
        raise NotImplementedError

    def forward(self, sentences: Sentences) -> Outputs:
        output = self.call(sentences.each(Tensor.clone))  # a part may write into its input
        return self.checked(output, sentences)

    def raw(self, sentences: Sentences) -> dict[str, Tensor]:
        """The output's tensors, with no look at their values."""
        output = self.call(sentences.each(Tensor.clone))
        return {name: tensor for name, tensor in output._asdict().items() if isinstance(tensor, Tensor)}

    def sentences(self, lengths: list[int], padded_to: int = 0) -> Sentences:
        """Made up, with this many tokens."""
        sizes = torch.tensor(lengths).clamp(max=self.longest)
        columns = min(max(*lengths, padded_to), self.longest)
        mask = torch.arange(columns) < sizes[:, None]
        ids = torch.randint(WORDS.start, WORDS.stop, mask.shape).where(mask, PAD)
        written = torch.randn(len(mask), min(int(sizes.max()), LONG), self.model.config.embedding)
        return Sentences(torch.randn(*mask.shape, self.input_size), mask, ids, written)

    def with_other_ending(self, sentences: Sentences) -> list[tuple[Sentences, int]]:
        """For a part that writes: the same with other later tokens, and how many outputs come before those."""
        written, kept = negated_ending(sentences.written)
        return [(sentences._replace(written=written), kept)]

    def by_steps(self, sentences: Sentences) -> Tensor:
        """For a part that writes: the main output, a token at a time."""
        raise NotImplementedError

    def auxiliary_loss(self) -> Tensor:
        loss = self.part.auxiliary_loss()
        if loss is None:
            return torch.zeros(())
        if not isinstance(loss, Tensor) or loss.ndim or not loss.isfinite():
            raise Fault("auxiliary_loss must return one finite number, as a tensor with no axes. Take a mean.")
        return loss


Build = Callable[[], Harness]


def negated_ending(tokens: Tensor) -> tuple[Tensor, int]:
    """[batch, time, size] with its second half negated, and the length of the first."""
    half = (tokens.shape[1] + 1) // 2
    return torch.cat([tokens[:, :half], -tokens[:, half:]], 1), half


def distance(first: Tensor, second: Tensor) -> float:
    """The largest difference, or 0 if rounding can explain it."""
    largest = (first - second).abs().max().item()
    allowed = _TOLERANCE * max(1, first.abs().max().item())
    return 0 if largest <= allowed else largest


def difference(first: Outputs, second: Outputs) -> str | None:
    """How the first sentence's output differs between the two, if it does."""
    others = second.of_first_sentence()
    for name, tensor in first.of_first_sentence().items():
        if tensor.shape != others[name].shape:
            return f"its number of slots from {len(tensor)} to {len(others[name])}"
        if apart := distance(tensor, others[name]):
            return f"its {name} by {apart:.2g}"
    return None


def require_type(output: Any, kind: Any) -> None:
    if not isinstance(output, kind):
        wanted = f"onevector.{kind.__name__}({', '.join(kind._fields)})"
        raise Fault(f"forward returned a {type(output).__name__}. Return {wanted}.")


def require_shape(name: str, tensor: Any, shape: list[Any], given: Sentences, advice: str) -> None:
    """And finite values."""
    found = list(tensor.shape) if isinstance(tensor, Tensor) else f"a {type(tensor).__name__}"
    if found != shape:
        raise Fault(f"{name} is {found} for a source of {list(given.x.shape)}, but must be {shape}. {advice}")
    if not tensor.isfinite().all():
        raise Fault(
            f"{name} holds NaN or infinity for sentences of {given.mask.sum(1).tolist()} tokens. "
            "Look for a division by zero, a softmax over only padding, or a state that grows without bound."
        )
