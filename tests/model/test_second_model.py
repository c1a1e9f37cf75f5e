"""TranslationModel is all that training and search know: a model of a third kind needs no edit to either."""

import torch
from support import prepared
from torch import nn

from onevector.config.schema import DataConfig, ModelConfig, ModelEntry
from onevector.data.tokenizer import PAD
from onevector.model.base import TranslationModel
from onevector.model.decoders.base import DecoderOutput
from onevector.runs.specs import ModelSpec
from onevector.runtime.progress import no_progress
from onevector.storage.model_folder import ModelMetadata
from onevector.training.fit import Training, fit_module
from onevector.training.module import TranslationModule
from onevector.translator import Translator


class BagAndBigram(TranslationModel):
    """It keeps the mean of the source's embeddings, and predicts each token from that and the one before."""

    def __init__(self, config, target_size, source_size):
        super().__init__(config, target_size, source_size)
        self.mix = nn.Linear(2 * config.embedding, config.embedding)

    def read(self, source_ids, text=None):
        real = (source_ids != PAD)[..., None]
        return (self.embed(source_ids, self.source_table) * real).sum(1) / real.sum(1)

    def _features(self, ids, bag):
        return self.mix(torch.cat([self.embed(ids), bag], -1)).tanh()

    def decode(self, source_ids, decoder_input, text=None):
        bag = self.read(source_ids)[:, None].expand(-1, decoder_input.shape[1], -1)
        return DecoderOutput(self._features(decoder_input, bag))

    def step(self, ids, state):
        return self.logits(self._features(ids, state.view(*ids.shape, -1))), state


def test_it_trains_and_searches(tmp_path):
    settings = {"target_lang": "xx", "max_pairs": 600, "tokenizer": {"kind": "words"}}
    corpus = prepared("generated", **settings)
    train = {"steps": 60, "validate_every": 20, "warmup_steps": 2, "learning_rate": 0.03, "accelerator": "cpu"}
    entry = ModelEntry(embedding=16, width=16, train=train | {"batch_tokens": 300, "curriculum": None})
    metadata = ModelSpec(entry).metadata(1, corpus, DataConfig(**settings))
    model = BagAndBigram(ModelConfig(embedding=16), *corpus.tokenizer.sizes)
    module = TranslationModule(
        entry.model.model_dump(), entry.train.model_dump(), 1, *corpus.tokenizer.sizes, (model, {})
    )
    module.metadata, module.tokenizer = metadata, corpus.tokenizer
    metadata.lay_out(tmp_path, corpus.tokenizer.files(), {})
    fit_module(module, Training("bag", tmp_path, metadata, {}, corpus), no_progress)

    losses = [
        row["validation_loss"] for row in ModelMetadata.read(tmp_path).outcome.history if "validation_loss" in row
    ]
    assert losses[-1] < losses[0] - 0.1
    translator = Translator(model, corpus.tokenizer)
    sources = [source for source, _ in corpus.sentences("test")[:6]]
    together = translator.translate(sources, beam=3)
    assert all(together) and together == [translator.translate([source], beam=3)[0] for source in sources]
    assert translator.sizes(sources)[:, 2].tolist() == [16] * 6
