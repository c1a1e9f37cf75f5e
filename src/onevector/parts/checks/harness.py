"""Each kind of part behind one interface, so that the same checks serve all four."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from onevector.data.tokenizer import END, PAD
from onevector.model.attention import Attention
from onevector.model.decoders.base import DecoderOutput, select_hypotheses, stepping
from onevector.model.encoders.base import Encoded, mask_of_states, masked_mean, run_encoder
from onevector.model.memory import MemoryOutput
from onevector.model.seq2seq import Seq2Seq

WORDS = range(END + 1, END + 17)  # the ids of the made-up sentences
_SPELLED = "the old dog sees one cat and two birds follow a king to his red house".split()  # noqa: SIM905
LONG = 500  # tokens


class Fault(Exception):
    pass


class Sentences(NamedTuple):
    x: Tensor  # [batch, source, size]  embeddings for an encoder, and the encoder's states for the other parts
    mask: Tensor  # [batch, source]
    ids: Tensor  # [batch, source]
    written: Tensor  # [batch, target, embedding]  the decoder's input

    def text(self) -> list[str]:
        return [" ".join(_SPELLED[i - WORDS.start] for i in row if i != PAD) for row in self.ids.tolist()]


class Outputs(NamedTuple):
    mask: Tensor  # [batch, items]
    items: dict[str, Tensor]  # each [batch, items, ...]: for every source token, slot or target token
    summary: Tensor | None = None  # [batch, width]

    @property
    def main(self) -> Tensor:
        return next(iter(self.items.values()))

    def _with_summary(self, parts: dict[str, Tensor], rows: Any) -> dict[str, Tensor]:
        return parts if self.summary is None else {"summary": self.summary[rows]} | parts

    def of_first_sentence(self) -> dict[str, Tensor]:
        return self._with_summary({name: part[0][self.mask[0]] for name, part in self.items.items()}, 0)

    def learned(self) -> dict[str, Tensor]:
        """What a gradient must flow back from."""
        return self._with_summary({next(iter(self.items)): self.main[self.mask]}, slice(None))

    def as_vector(self) -> Tensor:
        return masked_mean(self.main, self.mask) if self.summary is None else self.summary


class Harness(nn.Module):
    """One part of a model. An attention is run inside the model's decoder."""

    def __init__(self, model: Seq2Seq, kind: str, longest: int = LONG):
        super().__init__()
        self.model, self.kind, self.longest = model, kind, longest
        self.input_size = model.config.embedding if kind == "encoder" else model.config.width

    @property
    def part(self) -> Any:
        return self._attentions()[0] if self.kind == "attention" else getattr(self.model, self.kind)

    def _attentions(self) -> list[Attention]:
        return [module for module in self.model.decoder.modules() if isinstance(module, Attention)]

    def sentences(self, lengths: list[int], padded_to: int = 0) -> Sentences:
        sizes = torch.tensor(lengths).clamp(max=self.longest)
        mask = torch.arange(min(max(*lengths, padded_to), self.longest)) < sizes[:, None]
        ids = torch.randint(WORDS.start, WORDS.stop, mask.shape).where(mask, PAD)
        written = torch.randn(len(mask), min(int(sizes.max()), LONG), self.model.config.embedding)
        return Sentences(torch.randn(*mask.shape, self.input_size), mask, ids, written)

    def _call(self, sentences: Sentences) -> Any:
        x, mask, ids, written = (part.clone() for part in sentences)
        if self.kind == "encoder":
            return run_encoder(self.part, x, mask, ids, sentences.text() if self.part.asks_for("text") else None)
        return self.part(x, mask) if self.kind == "memory" else self.model.decoder(written, self._source(x, mask))

    def raw(self, sentences: Sentences) -> dict[str, Tensor]:
        return {name: part for name, part in self._call(sentences)._asdict().items() if part is not None}

    def forward(self, sentences: Sentences) -> Outputs:
        """The output, once it is known to have the right form."""
        if self.kind in ("encoder", "memory"):
            return (self._encoded if self.kind == "encoder" else self._remembered)(self._call(sentences), sentences)
        if self.model.memory is not None and not self._attentions():
            raise Fault("it has no attention, so it cannot read the memory. Keep what make_attention(size) returns.")
        if self.kind == "decoder":
            return self._decoded(self._call(sentences), sentences)
        with self.part.register_forward_hook(lambda _, given, output: self._attended(output, given[0], sentences)):
            return self._decoded(self._call(sentences), sentences)

    def _source(self, states: Tensor, mask: Tensor) -> Any:
        spare = (self.model.encoder.vector_size or states.shape[2]) - states.shape[2]
        summary = nn.functional.pad(masked_mean(states, mask), (0, spare))
        return self.model.decoder.prepare(self.model.remember(Encoded(states, summary), mask))

    def features_by_steps(self, sentences: Sentences) -> Tensor:
        """As search would get them, with the true hypothesis changing places with a decoy at every step."""
        decoder, source = stepping(self.model.decoder), self._source(sentences.x, sentences.mask)
        state, rows, features = decoder.initial_state(source), torch.arange(len(sentences.x)), []
        for step, token in enumerate(sentences.written.unbind(1)):
            place = step % 2
            tokens = torch.stack([token, -token], 1).roll(place, 1) if step else token[:, None]
            output, state = decoder.step(tokens, torch.tensor([step]), source, state)
            features.append(output.features[:, place])
            state = select_hypotheses(state, rows, torch.full((len(rows), 2), place))
        return torch.stack(features, 1)

    def _encoded(self, output: Any, given: Sentences) -> Outputs:
        _require_type(output, Encoded)
        mask, width = mask_of_states(self.part, given.mask, given.text()), self.model.config.width
        shape = [len(mask), self.part.vector_size or width]
        _require("states", output.states, [*mask.shape, width], given, "Is batch_first or a projection missing?")
        _require("summary", output.summary, shape, given, "It is one vector: no cell state or layer axis.")
        return Outputs(mask, {"states": output.states}, output.summary)

    def _remembered(self, output: Any, given: Sentences) -> Outputs:
        _require_type(output, MemoryOutput)
        shape = [len(given.mask), output.values.shape[1] if getattr(output.values, "ndim", 0) == 3 else "slots"]
        _require("values", output.values, [*shape, self.model.value_size], given, "Set self.value_size to their size.")
        _require("mask", output.mask, shape, given, "It is the slots' own mask, not the source's.")
        if output.mask.dtype != torch.bool or not output.mask.any(1).all():
            raise Fault("mask must be of dtype torch.bool, and True on at least one slot of every sentence.")
        declared, used = self.part.most_slots, int(output.mask.sum(1).max())
        if declared is not None and used > declared:
            raise Fault(f"most_slots is {declared}, but it uses {used} slots. Raise most_slots, or leave it out.")
        items = {"values": output.values}
        if output.positions is not None:
            _require("positions", output.positions, shape, given, "Give one for each slot, or None.")
            items["positions"] = output.positions.float()
        return Outputs(output.mask, items)

    def _attended(self, output: Any, queries: Tensor, given: Sentences) -> None:
        if not isinstance(output, tuple) or len(output) != 2:
            raise Fault(f"forward returned a {type(output).__name__}. Return the context, and the weights or None.")
        shape = [*queries.shape[:2], self.model.value_size]
        _require("the context", output[0], shape, given, "It has a slot's size, for each query.")

    def _decoded(self, output: Any, given: Sentences) -> Outputs:
        _require_type(output, DecoderOutput)
        shape, size = list(given.written.shape[:2]), self.model.decoder.output_size or given.written.shape[2]
        _require("features", output.features, [*shape, size], given, "Set self.output_size to their size.")
        if output.weights is not None and self.model.memory is not None:
            slots = self.model.memory(given.x, given.mask).mask.shape[1]
            _require("weights", output.weights, [*shape, slots], given, "Average any heads, or give None.")
        return Outputs(given.mask.new_ones(shape), {"output": output.features})

    def auxiliary_loss(self) -> Tensor:
        if (loss := self.part.auxiliary_loss()) is None:
            return torch.zeros(())
        if not isinstance(loss, Tensor) or loss.ndim or not loss.isfinite():
            raise Fault("auxiliary_loss must return one finite number, as a tensor with no axes. Take a mean.")
        return loss


def _require_type(output: Any, kind: Any) -> None:
    if not isinstance(output, kind):
        wanted = f"onevector.{kind.__name__}({', '.join(kind._fields)})"
        raise Fault(f"forward returned a {type(output).__name__}. Return {wanted}.")


def _require(name: str, part: Any, shape: list[Any], given: Sentences, cause: str) -> None:
    found = list(part.shape) if isinstance(part, Tensor) else f"a {type(part).__name__}"
    if found != shape:
        raise Fault(f"{name} is {found} for a source of {list(given.x.shape)}, but must be {shape}. {cause}")
    if not part.isfinite().all():
        raise Fault(
            f"{name} holds NaN or infinity for sentences of {given.mask.sum(1).tolist()} tokens. "
            "Look for a division by zero, a softmax over only padding, or a state that grows without bound."
        )
