"""How the checks call each part of an encoder-decoder."""

from typing import Any

import torch
from torch import Tensor, nn

from onevector.model.attention import Attention
from onevector.model.decoders.base import DecoderOutput, select_hypotheses, stepping
from onevector.model.encoders.base import Encoded, mask_of_states, masked_mean, run_encoder
from onevector.model.memory import MemoryOutput
from onevector.parts.checks.harness import Fault, Harness, Outputs, Sentences, require_shape, require_type


class EncoderHarness(Harness):
    @property
    def input_size(self) -> int:
        return self.model.config.embedding

    def call(self, sentences: Sentences) -> Any:
        text = sentences.text() if self.part.asks_for("text") else None
        return run_encoder(self.part, sentences.x, sentences.mask, sentences.ids, text)

    def checked(self, output: Any, given: Sentences) -> Outputs:
        require_type(output, Encoded)
        mask = mask_of_states(self.part, given.mask, given.text())
        width = self.model.config.width
        require_shape("states", output.states, [*mask.shape, width], given, "Is batch_first or a projection missing?")
        shape = [len(mask), self.part.vector_size or width]
        require_shape("summary", output.summary, shape, given, "It is one vector: no cell state or layer axis.")
        return Outputs(mask, {"states": output.states}, output.summary)


class MemoryHarness(Harness):
    def call(self, sentences: Sentences) -> Any:
        return self.part(sentences.x, sentences.mask)

    def checked(self, output: Any, given: Sentences) -> Outputs:
        require_type(output, MemoryOutput)
        slots = output.values.shape[1] if getattr(output.values, "ndim", 0) == 3 else "slots"
        shape = [len(given.mask), slots]
        advice = "Set self.value_size to their size."
        require_shape("values", output.values, [*shape, self.model.value_size], given, advice)
        require_shape("mask", output.mask, shape, given, "It is the slots' own mask, not the source's.")
        if output.mask.dtype != torch.bool or not output.mask.any(1).all():
            raise Fault("mask must be of dtype torch.bool, and True on at least one slot of every sentence.")
        declared = self.part.most_slots
        used = int(output.mask.sum(1).max())
        if declared is not None and used > declared:
            raise Fault(f"most_slots is {declared}, but it uses {used} slots. Raise most_slots, or leave it out.")
        items = {"values": output.values}
        if output.positions is not None:
            require_shape("positions", output.positions, shape, given, "Give one for each slot, or None.")
            items["positions"] = output.positions.float()
        return Outputs(output.mask, items)


class DecoderHarness(Harness):
    def attentions(self) -> list[Attention]:
        found = [module for module in self.model.decoder.modules() if isinstance(module, Attention)]
        if self.model.memory is not None and not found:
            raise Fault("it has no attention, so it cannot read the memory. Keep what make_attention(size) returns.")
        return found

    def _source(self, sentences: Sentences) -> Any:
        """As the decoder would get it, if the encoder's states were `x` and its summary their mean."""
        states, mask = sentences.x, sentences.mask
        vector_size = self.model.encoder.vector_size or self.input_size
        summary = nn.functional.pad(masked_mean(states, mask), (0, vector_size - self.input_size))
        return self.model.decoder.prepare(self.model.remember(Encoded(states, summary), mask))

    def call(self, sentences: Sentences) -> Any:
        self.attentions()
        return self.model.decoder(sentences.written, self._source(sentences))

    def checked(self, output: Any, given: Sentences) -> Outputs:
        require_type(output, DecoderOutput)
        batch, target, embedding = given.written.shape
        size = self.model.decoder.output_size or embedding
        require_shape("features", output.features, [batch, target, size], given, "Set self.output_size to their size.")
        if output.weights is not None and self.model.memory is not None:
            slots = self.model.memory(given.x, given.mask).mask.shape[1]
            require_shape("weights", output.weights, [batch, target, slots], given, "Average any heads, or give None.")
        return Outputs(given.mask.new_ones(batch, target), {"output": output.features})

    def by_steps(self, sentences: Sentences) -> Tensor:
        """As search would get them, with the true hypothesis changing places with a decoy at every step."""
        decoder = stepping(self.model.decoder)
        source = self._source(sentences)
        state = decoder.initial_state(source)
        rows = torch.arange(len(sentences.x))
        features = []
        for step, token in enumerate(sentences.written.unbind(1)):
            place = step % 2
            beam = torch.stack([token, -token], 1).roll(place, 1) if step else token[:, None]
            output, state = decoder.step(beam, torch.tensor([step]), source, state)
            features.append(output.features[:, place])
            state = select_hypotheses(state, rows, parents=torch.full((len(rows), 2), place))
        return torch.stack(features, 1)


class AttentionHarness(DecoderHarness):
    """It is run inside the model's decoder."""

    @property
    def part(self) -> Any:
        return self.attentions()[0]

    def forward(self, sentences: Sentences) -> Outputs:
        def check_output(_: Any, arguments: Any, output: Any) -> None:
            if not isinstance(output, tuple) or len(output) != 2:
                raise Fault(f"forward returned a {type(output).__name__}. Return the context, and the weights or None.")
            queries, context = arguments[0], output[0]
            shape = [*queries.shape[:2], self.model.value_size]
            require_shape("the context", context, shape, sentences, "It has a slot's size, for each query.")

        with self.part.register_forward_hook(check_output):
            return super().forward(sentences)
