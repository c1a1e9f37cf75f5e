"""`build`: one model of an experiment and its data, for a Trainer of the user's own."""

from functools import partial

from onevector.config.schema import Experiment
from onevector.data.prepare import prepare
from onevector.errors import OnevectorError
from onevector.runs.inputs import read_inputs
from onevector.runs.models import ModelSpec
from onevector.runs.parents import Parent
from onevector.runtime.progress import no_progress
from onevector.training.datamodule import TranslationDataModule
from onevector.training.module import TranslationModule


def module_and_data(experiment: Experiment, name: str, seed: int) -> tuple[TranslationModule, TranslationDataModule]:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise OnevectorError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    specs = {
        name: ModelSpec(system, Parent.read(system.train.init_from) if system.train.init_from else None)
        for name, system in experiment.models.items()
    }
    evaluate = experiment.evaluate.model_copy(update={"other_tests": {}, "systems": {}})  # nothing is scored here
    prepared = read_inputs(experiment.data, evaluate, specs.values()).prepared
    metadata = specs[name].metadata(seed, prepared, experiment.data)
    data = TranslationDataModule(prepared, metadata.recipe.train, seed)
    data.prepare_with = partial(prepare, experiment.data, no_progress)
    return TranslationModule.untrained(metadata, specs[name].code, prepared), data
