"""The model that another starts from, by train.init_from."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.prepared import PreparedCorpus
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.runs.folder import RunFolder
from onevector.storage.files import DamagedFile, file_digest
from onevector.storage.model_folder import WEIGHTS, ModelMetadata, find_model

_MOST_UNKNOWN = 0.05  # of the training tokens. Text in the vocabulary's own languages has a hundredth of that.


@dataclass
class Parent:
    folder: Path
    weights: str  # their digest
    tokenizer: Tokenizer
    described_by: Path  # its folder, or that of its finished child
    has_weights: bool = True

    @classmethod
    def read(cls, name: str) -> "Parent":
        folder = find_model(name)
        try:
            metadata = ModelMetadata.read(folder)
            metadata.check_files(folder)
            return cls(folder, file_digest(folder / WEIGHTS), Tokenizer.load(folder, metadata.tokenizer), folder)
        except OnevectorError as error:
            raise OnevectorError(f"train.init_from: {error}") from error

    @classmethod
    def of_finished(cls, name: str, child: Path, run: RunFolder, trains: bool) -> "Parent":
        """A finished model stands in for a parent that is gone, or that has changed where nothing is to be trained."""
        metadata = ModelMetadata.read(child)
        folder = find_model(name)
        weights = str(metadata.recipe.initial_weights)
        is_as_it_was = (folder / WEIGHTS).is_file() and file_digest(folder / WEIGHTS) == weights
        is_a_new_start = trains and folder.exists()
        if not (is_as_it_was or is_a_new_start) and _is_same_place(name, metadata.recipe.train.init_from or "", run):
            with suppress(DamagedFile):
                metadata.check_files(child)
                return cls(folder, weights, Tokenizer.load(child, metadata.tokenizer), child, has_weights=False)
        return cls.read(name)

    def refuse_other_languages(self, data: DataConfig, prepared: PreparedCorpus) -> None:
        """Going on in other languages is fine if the vocabulary serves them, and if they are not just exchanged."""
        theirs = ModelMetadata.read(self.described_by).languages
        ours = data.source_lang, data.output_lang
        unknown = prepared.unknown_share()
        if data.check and theirs != ours and (theirs[::-1] == ours or unknown > _MOST_UNKNOWN):
            raise OnevectorError(
                f"train.init_from: {self.folder} translates {' to '.join(theirs)}, and this run {' to '.join(ours)}, "
                f"with {unknown:.0%} of its tokens unknown to that model. Set data.source_lang and data.target_lang to "
                "its languages, or start from another model. If you mean it, set data.check=false."
            )


def _is_same_place(name: str, name_then: str, run: RunFolder) -> bool:
    """The working folder may be another than at training."""
    working_folder_then = run.path / (run.provenance or {}).get("working_folder", "../..")
    path_then = working_folder_then / Path(name_then).expanduser()
    return Path(name) == Path(name_then) or Path(name).expanduser().resolve() == path_then.resolve()
