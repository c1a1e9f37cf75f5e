"""`build`: one model of an experiment and its data, for a Trainer of the user's own."""

from onevector.config.schema import Experiment
from onevector.errors import OnevectorError
from onevector.pipeline.models import blueprints_of, inherited_tokenizer
from onevector.pipeline.prepare import read_inputs
from onevector.training.datamodule import TranslationDataModule
from onevector.training.module import TranslationModule


def module_and_data(experiment: Experiment, name: str, seed: int) -> tuple[TranslationModule, TranslationDataModule]:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise OnevectorError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    blueprints = blueprints_of(experiment)
    evaluate = experiment.evaluate.model_copy(update={"other_tests": {}, "systems": {}})  # nothing is scored here
    prepared = read_inputs(
        experiment.model_copy(update={"evaluate": evaluate}), inherited_tokenizer(blueprints)
    ).prepared
    metadata = blueprints[name].metadata(seed, prepared, experiment.data)
    module = TranslationModule.untrained(metadata, blueprints[name].code, prepared)
    return module, TranslationDataModule(prepared, metadata.recipe.train, seed)
