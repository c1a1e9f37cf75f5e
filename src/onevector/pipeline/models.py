"""What an experiment asks of one model, with the user's code read and checked before any work."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from onevector.config.schema import DataConfig, System
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.registry.build import build_model, components, load_initial_weights
from onevector.registry.checking import check_model
from onevector.storage.files import DamagedFile, file_digest
from onevector.storage.model_folder import WEIGHTS, ModelMetadata, Recipe, find_model, model_code_digest, read_code


class ModelSpec:
    def __init__(self, system: System, finished: Path | None = None):
        """`finished` is the model's own folder, if it needs no training. It then stands in for train.init_from."""
        self.system, self.code = system, read_code(system)
        parts = components(system, self.code)
        check_model(system, parts)
        self.digests = {kind: digest for kind, part in parts.items() if (digest := part.digest())}
        self.defaults: dict[str, Any] = {
            f"model.{kind}.{key}": value for kind, part in parts.items() for key, value in part.defaults().items()
        }
        self.init_from: Path | None = None
        self.initial_weights: str | None = None  # their digest
        self.tokenizer: Tokenizer | None = None  # that comes with them
        if system.train.init_from:
            self._start_from(system.train.init_from, finished)

    def _start_from(self, name: str, finished: Path | None) -> None:
        self.init_from = find_model(name)
        if finished:
            metadata = ModelMetadata.read(finished)
            # The working folder may be another than at training.
            then = os.path.normpath(metadata.recipe.train.init_from or "").lstrip("./\\")
            if then and os.path.abspath(name).endswith(then):  # noqa: PTH100
                with suppress(DamagedFile):
                    metadata.check_files(finished)
                    self.tokenizer = Tokenizer.load(finished, metadata.tokenizer)
                    self.initial_weights = metadata.recipe.initial_weights
                    return
        try:
            metadata = ModelMetadata.read(self.init_from)
            metadata.check_files(self.init_from)
            self.tokenizer = Tokenizer.load(self.init_from, metadata.tokenizer)
        except OnevectorError as error:
            raise OnevectorError(f"train.init_from: {error}") from error
        model = build_model(self.system, self.code, *self.tokenizer.sizes)
        load_initial_weights(model, self.system.model, self.init_from)
        self.initial_weights = file_digest(self.init_from / WEIGHTS)

    def metadata(self, seed: int, prepared: Prepared, data: DataConfig) -> ModelMetadata:
        helpers = {f"{kind}/{path}": d for kind, code in self.code.items() for path, d in code.helper_digests.items()}
        recipe = Recipe(
            model=self.system.model,
            train=self.system.train,
            seed=seed,
            data=prepared.training_digest,
            code=self.digests,
            helper_code=helpers,
            initial_weights=self.initial_weights,
        )
        return ModelMetadata(
            tokenizer=prepared.tokenizer.kind,
            recipe=recipe,
            data_settings=data.model_dump(mode="json", exclude={"path", "cache", "check"}),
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


def inherited_tokenizer(specs: Iterable[ModelSpec]) -> Tokenizer | None:
    """That of train.init_from. An experiment's models share their data, and so their vocabulary."""
    found = {spec.init_from: spec.tokenizer for spec in specs if spec.tokenizer}
    for (first, one), (second, other) in pairwise(found.items()):
        if one.files() != other.files():
            raise OnevectorError(
                f"train.init_from: {first} and {second} have different vocabularies, but the models of an experiment "
                "share one. Give each its own run, and join their reports."
            )
    return next(iter(found.values()), None)
