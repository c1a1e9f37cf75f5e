"""What an experiment asks of one model, with the user's code read and checked before any work."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from onevector.config.schema import DataConfig, System
from onevector.data.prepared import Prepared
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.parts.build import build_model, components, load_initial_weights
from onevector.parts.checking import check_model
from onevector.runs.parents import Parent, sources_of
from onevector.storage.model_folder import ModelMetadata, Recipe, model_code_digest, read_code


class ModelSpec:
    def __init__(self, system: System, parent: Parent | None = None):
        self.system, self.code = system, read_code(system)
        parts = components(system, self.code)
        check_model(system, parts)
        self.digests = {kind: digest for kind, part in parts.items() if (digest := part.digest())}
        self.defaults: dict[str, Any] = {
            f"model.{kind}.{key}": value for kind, part in parts.items() for key, value in part.defaults().items()
        }
        self.parent = parent
        if parent and parent.has_weights:
            model = build_model(system, self.code, *parent.tokenizer.sizes)
            load_initial_weights(model, system.model, parent.folder)

    def sources(self, prepared: Prepared, data: DataConfig) -> tuple[np.ndarray, bool]:
        """The keys of all that it trains on, its parent's text included, and whether those are all of them."""
        if not self.parent:
            return prepared.source_keys(), True
        inherited, is_all = sources_of(self.parent.described_by, Path(data.cache).expanduser())
        return np.union1d(prepared.source_keys(), inherited), is_all

    def metadata(self, seed: int, prepared: Prepared, data: DataConfig) -> ModelMetadata:
        helpers = {f"{kind}/{path}": d for kind, code in self.code.items() for path, d in code.helper_digests.items()}
        recipe = Recipe(
            model=self.system.model,
            train=self.system.train,
            seed=seed,
            data=prepared.training_digest,
            code=self.digests,
            helper_code=helpers,
            initial_weights=self.parent.weights if self.parent else None,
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
    found = {spec.parent.folder: spec.parent.tokenizer for spec in specs if spec.parent}
    for (first, one), (second, other) in pairwise(found.items()):
        if one.files() != other.files():
            raise OnevectorError(
                f"train.init_from: {first} and {second} have different vocabularies, but the models of an experiment "
                "share one. Give each its own run, and join their reports."
            )
    return next(iter(found.values()), None)
