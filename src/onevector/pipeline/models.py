"""What an experiment asks of one model, with the user's code read and checked before any work."""

from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig, Experiment, System
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.registry.build import build_model, components, load_initial_weights
from onevector.registry.checking import check_model
from onevector.storage.files import file_digest
from onevector.storage.model_folder import WEIGHTS, ModelMetadata, Recipe, find_model, model_code_digest, read_code


class Blueprint:
    def __init__(self, system: System):
        self.system, self.code = system, read_code(system)
        parts = components(system, self.code)
        check_model(system, parts)
        self.digests = {kind: digest for kind, part in parts.items() if (digest := part.digest())}
        self.defaults: dict[str, Any] = {
            f"model.{kind}.{key}": value for kind, part in parts.items() for key, value in part.defaults().items()
        }
        self.init_from: Path | None = None
        self.initial_weights: str | None = None
        if system.train.init_from:
            self.init_from = find_model(system.train.init_from)
            model = build_model(system, self.code, *self.initial_tokenizer().sizes)
            load_initial_weights(model, system.model, self.init_from)
            self.initial_weights = file_digest(self.init_from / WEIGHTS)

    def initial_tokenizer(self) -> Tokenizer:
        assert self.init_from
        try:
            metadata = ModelMetadata.read(self.init_from)
            metadata.check_files(self.init_from)
            return Tokenizer.load(self.init_from, metadata.tokenizer)
        except OnevectorError as error:
            raise OnevectorError(f"train.init_from: {error}") from error

    def metadata(self, seed: int, prepared: Prepared, data: DataConfig) -> ModelMetadata:
        helpers = {f"{kind}/{path}": d for kind, code in self.code.items() for path, d in code.helper_digests.items()}
        given = {"model": self.system.model, "train": self.system.train, "seed": seed, "helper_code": helpers}
        return ModelMetadata(
            tokenizer=prepared.tokenizer.kind,
            recipe=Recipe.model_validate(
                given
                | {"data": prepared.training_digest, "code": self.digests, "initial_weights": self.initial_weights}
            ),
            data_settings=data.model_dump(mode="json", exclude={"path", "cache"}),
            model_code=model_code_digest(),
        )

    def check_correctness(self, longest: int) -> None:
        check_model(self.system, components(self.system, self.code), longest)

    def check_unchanged(self) -> None:
        """A file's code is held here, but a module is imported anew by each process."""
        for kind, part in components(self.system, self.code).items():
            if part.digest() != self.digests.get(kind):
                raise OnevectorError(
                    f"The module of the {part} was edited after this run began. Run the command again, or name it "
                    "as file.py:Class, which is trained from a copy."
                )


def blueprints_of(experiment: Experiment) -> dict[str, Blueprint]:
    return {name: Blueprint(system) for name, system in experiment.models.items()}


def inherited_tokenizer(blueprints: dict[str, Blueprint]) -> Tokenizer | None:
    """That of train.init_from. An experiment's models share their data, and so their vocabulary."""
    found = {
        blueprint.init_from: blueprint.initial_tokenizer() for blueprint in blueprints.values() if blueprint.init_from
    }
    for (first, one), (second, other) in zip(found.items(), list(found.items())[1:], strict=False):
        if one.files() != other.files():
            raise OnevectorError(
                f"train.init_from: {first} and {second} have different vocabularies, but the models of an experiment "
                "share one. Give each its own run, and join their reports."
            )
    return next(iter(found.values()), None)
