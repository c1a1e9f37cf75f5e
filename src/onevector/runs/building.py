"""`onevector.build`: one untrained model of an experiment and its data, for a Trainer of the user's own."""

from functools import partial

from onevector.config.schema import Experiment
from onevector.data.prepare import prepare
from onevector.errors import OnevectorError
from onevector.runs.data_summary import show_data
from onevector.runs.inputs import read_inputs
from onevector.runs.parents import Parent
from onevector.runs.specs import ModelSpec
from onevector.runtime.progress import no_progress
from onevector.training.datamodule import TranslationDataModule
from onevector.training.module import TranslationModule


def module_and_data(
    experiment: Experiment, name: str, seed: int, trust_code: bool
) -> tuple[TranslationModule, TranslationDataModule]:
    if not isinstance(seed, int) or not 0 <= seed < 2**32:
        raise OnevectorError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    specs = {}  # of all the models, since any of them may bring the vocabulary
    for model_name, entry in experiment.models.items():
        parent = Parent.read(entry.train.init_from) if entry.train.init_from else None
        specs[model_name] = ModelSpec(entry, parent, trust_code)
    evaluate = experiment.evaluate.model_copy(update={"other_tests": {}})  # nothing is scored here
    inputs = read_inputs(experiment.data, evaluate, specs.values(), outside={})
    show_data(inputs, experiment.data, evaluate.buckets, [specs[name].entry.train.max_length])
    metadata = specs[name].metadata(seed, inputs.prepared, experiment.data)
    module = TranslationModule.untrained(metadata, specs[name].code, inputs.prepared)
    in_another_vocabulary = partial(prepare, experiment.data, no_progress)
    return module, TranslationDataModule(inputs.prepared, module.config, seed, module.model, in_another_vocabulary)
