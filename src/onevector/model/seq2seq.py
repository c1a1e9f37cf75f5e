"""The encoder-decoder: an encoder reads the source, a memory keeps some of it, and a decoder writes from that."""

from functools import partial
from typing import Any, NamedTuple

from torch import Tensor, nn

from onevector.config.schema import ModelConfig
from onevector.data.batches import SourceSentences
from onevector.data.tokenizer import PAD
from onevector.model.attention import Attention
from onevector.model.base import Make, StateSize, TranslationModel, embedding_table
from onevector.model.decoders.base import Decoder, DecoderOutput, Source, select_hypotheses, stepping
from onevector.model.encoders.base import Encoded, Encoder, mask_of_states, run_encoder
from onevector.model.layers import Standardise
from onevector.model.part import Part
from onevector.model.state import select_rows


class SearchState(NamedTuple):
    source: Any  # as the decoder prepared it. All the hypotheses of a sentence share it.
    hypotheses: Any  # the decoder's own state: each tensor is [batch, beam, ...]
    sentences: int
    position: int


class Seq2Seq(TranslationModel):
    encoder: Encoder

    def __init__(self, config: ModelConfig, make: Make, target_size: int, source_size: int | None = None):
        super().__init__(config, target_size, source_size)
        # Checkpoints store optimiser state by position, so the order of these lines is fixed.
        self.encoder = make("encoder", config.embedding, config.width)
        vector_size = self.encoder.vector_size or config.width
        self.config = config = config.with_sizes(vector_size)
        self.memory = make("memory", config.width) if config.has_attention else None
        self.value_size = 0 if self.memory is None else self.memory.value_size or config.width
        self.decoder: Decoder = make("decoder", config, self.value_size, partial(self.new_attention, make))
        output_size = self.decoder.output_size or config.embedding
        if output_size != config.embedding or config.maxout:
            self.output_table = embedding_table(target_size, output_size)
        is_resized = config.summary_size not in (0, vector_size)
        resize = nn.Linear(vector_size, config.summary_size or 0) if is_resized else nn.Identity()
        self.resize_summary = nn.Sequential(Standardise(vector_size), resize) if self.encoder.vector_size else resize

    def new_attention(self, make: Make, query_size: int, **options: Any) -> Attention | None:
        if self.memory is None:
            return None
        options |= {"attention_size": self.config.attention_size} | self.memory.attention_options
        return make("attention", query_size, self.value_size, **options)

    def encode(self, source_ids: Tensor, text: SourceSentences | None = None) -> Encoded:
        """`text` is needed only by an encoder that reads it, as a pretrained one does."""
        if text and text.vectors is not None:
            return Encoded(text.vectors[:, None], text.vectors)
        x = self.embed(source_ids, self.source_table)
        return run_encoder(self.encoder, x, source_ids != PAD, source_ids, text and text.sentences)

    def remember(self, encoded: Encoded, mask: Tensor) -> Source:
        """All that the decoder will know of the source."""
        summary = self.resize_summary(encoded.summary) if self.config.summary_size else encoded.summary[:, :0]
        if self.memory is None:
            return Source(summary, None)  # the bottleneck: the states are thrown away
        return Source(summary, self.memory(encoded.states, mask))

    def read(self, source_ids: Tensor, text: SourceSentences | None = None) -> Source:
        mask = source_ids != PAD
        if text and self.memory is not None:
            mask = mask_of_states(self.encoder, mask, text.sentences)
        return self.remember(self.encode(source_ids, text), mask)

    def decode(self, source_ids: Tensor, decoder_input: Tensor, text: SourceSentences | None = None) -> DecoderOutput:
        """Teacher forcing: `decoder_input` is START and then the reference."""
        tokens = self.embed(decoder_input)
        return self.decoder(tokens, self.decoder.prepare(self.read(source_ids, text)))

    def start(self, kept: Source) -> SearchState:
        source = self.decoder.prepare(kept)
        return SearchState(source, stepping(self.decoder).initial_state(source), len(kept.summary), position=0)

    def step(self, ids: Tensor, state: SearchState) -> tuple[Tensor, SearchState]:
        position = ids.new_full([1], state.position)
        output, hypotheses = stepping(self.decoder).step(self.embed(ids), position, state.source, state.hypotheses)
        return self.logits(output.features), state._replace(hypotheses=hypotheses, position=state.position + 1)

    def select(self, state: SearchState, sentences: Tensor, parents: Tensor, beam: int) -> SearchState:
        has_fewer = len(sentences) < state.sentences
        source = select_rows(state.source, sentences) if has_fewer else state.source
        hypotheses = select_hypotheses(state.hypotheses, sentences, parents)
        return SearchState(source, hypotheses, len(sentences), state.position)

    def state_sizes(self, source_ids: Tensor, text: SourceSentences | None = None) -> list[StateSize]:
        """The summary, and the slots that are in use."""
        summary, memory = self.read(source_ids, text)
        if memory is None:
            return [StateSize(0, summary.shape[1])] * len(summary)
        slot_counts = memory.mask.sum(1).tolist()
        return [StateSize(slots, summary.shape[1] + slots * memory.values.shape[2]) for slots in slot_counts]

    @property
    def reader(self) -> Encoder:
        return self.encoder

    @property
    def writer(self) -> Decoder:
        return self.decoder

    def parts(self) -> list[Part]:
        attentions = [module for module in self.decoder.modules() if isinstance(module, Attention)]
        return [part for part in (self.encoder, self.memory, *attentions, self.decoder) if part is not None]
