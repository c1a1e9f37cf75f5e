"""The entries of `models`, each laid over the shared `model` and `train`, and taken off them again."""

from typing import Any

from onevector.config.grids import expand_grids
from onevector.config.schema import (
    DECODER_ONLY_KEYS,
    ENCODER_DECODER_KEYS,
    ENVIRONMENT_KEYS,
    Experiment,
    ModelConfig,
    TrainConfig,
)
from onevector.config.tree import ConfigError, Tree, expand_shorthand, overlay, section


def resolve(tree: Tree) -> Tree:
    """The same config, with all of its settings in each entry."""
    shared, models = tree.get("model", {}), tree.get("models")
    if not (isinstance(shared, dict) and isinstance(models, dict)):
        return tree  # the schema says what is wrong
    expand_shorthand(shared)
    shared = shared | {"train": tree.get("train", {})}
    entries: Tree = {name: {} if entry is None else entry for name, entry in expand_grids(models).items()}
    resolved = {name: _resolved(name, entry, shared) for name, entry in entries.items()}
    _keep_memory_for_attention(resolved, entries)
    return tree | {"models": resolved}


def _resolved(name: str, entry: Any, shared: Tree) -> Any:
    if not isinstance(entry, dict):
        return entry
    expand_shorthand(entry)
    settings = overlay(shared, entry)
    if settings.get("mixers") is None:
        unused = DECODER_ONLY_KEYS - {"mixers"}  # `mixers: null` is how an entry leaves that family
        reason = "only a model with mixers has it. Remove it, or list the model's mixers."
    else:
        unused = ENCODER_DECODER_KEYS
        reason = "only an encoder-decoder has it, and this model has mixers. Remove it, or set mixers to null."
    for key in entry:
        if key in unused:
            raise ConfigError(["models", name, key], f"models.{name}.{key} would do nothing: {reason}")
    return {key: value for key, value in settings.items() if key not in unused}


def _keep_memory_for_attention(resolved: Tree, entries: Tree) -> None:
    """A shared memory, or a shared lack of a summary, is meant for the models that have attention, if any has."""
    single_vector = [name for name, settings in resolved.items() if _lacks_attention(settings)]
    if len(single_vector) == len(resolved):
        return
    for name in single_vector:
        settings, own_keys = resolved[name], entries[name]
        if "memory" not in own_keys:
            settings.pop("memory", None)
        if "summary_size" not in own_keys and settings.get("summary_size") == 0:
            del settings["summary_size"]


def _lacks_attention(settings: Any) -> bool:
    return isinstance(settings, dict) and section(settings, "attention").get("name", "none") == "none"


def entry_for(model: ModelConfig, train: TrainConfig, experiment: Experiment) -> Tree:
    """What an entry of this experiment must say to get this model, beyond the shared settings."""
    unused = model.unused_keys - {"mixers"}
    own_model = model.model_dump(mode="json", exclude=unused)
    own_train = train.model_dump(mode="json", exclude=ENVIRONMENT_KEYS)
    entry = _changes(experiment.model.model_dump(mode="json"), own_model)
    if train_changes := _changes(experiment.train.model_dump(mode="json"), own_train):
        entry["train"] = train_changes
    return entry


def _changes(shared: Tree, own: Tree) -> Tree:
    return {key: value for key, value in own.items() if value != shared[key]}
