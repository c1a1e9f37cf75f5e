"""A run's folder: its paths, whose work it holds, and what may be replaced there. No torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from onevector.config import loading
from onevector.config.loading import CONFIG
from onevector.config.schema import DataConfig, Origin
from onevector.errors import OnevectorError
from onevector.evaluation.counts import Counts
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import RESULTS, Results
from onevector.reporting.page import PAGE, drawings
from onevector.runs.ownership import MODELS, STORED, OutFolder, announce_copies, copies_to_keep, marks_of
from onevector.runs.stored_work import edited_translations
from onevector.storage import formats
from onevector.storage.files import DamagedFile, content_digest, file_digest, json_bytes, locked, write_files
from onevector.storage.model_folder import METADATA, ModelMetadata

# Switches of the data's preparation. Where a run's models were trained with one off, it stays off unless it is stated.
_DATA_SWITCHES = ("drop_overlap", "drop_suspects")
_TOKENIZER_SWITCHES = ("keep_latin", "byte_fallback")


class RunFolder:
    def __init__(self, path: Path):
        """For reading. To write there, use `open`."""
        self.path = path
        self.config_file = path / CONFIG
        self._files: OutFolder | None = None

    @classmethod
    @contextmanager
    def open(cls, path: Path, origin: Origin) -> Iterator["RunFolder"]:
        """Holds the folder for the experiment of that origin. Whatever is in the way is refused here."""
        folder = cls(path)
        with locked(path):
            folder.claim(origin)
            yield folder

    # Reading

    def model_dir(self, name: str, seed: int) -> Path:
        return self.path / MODELS / name / f"seed-{seed}"

    def finished_models(self) -> dict[str, dict[int, ModelMetadata]]:
        """By name, and then by seed."""
        found: dict[str, dict[int, ModelMetadata]] = {}
        for folder, metadata in self._models():
            name, seed = folder.parent.name, metadata.recipe.seed
            if metadata.outcome and folder == self.model_dir(name, seed):
                found.setdefault(name, {})[seed] = metadata
        return found

    def has_models(self) -> bool:
        return (self.path / MODELS).exists()

    def _models(self) -> Iterator[tuple[Path, ModelMetadata]]:
        for folder in sorted((self.path / MODELS).glob("*/*seed-*")):
            with suppress(DamagedFile):
                yield folder, ModelMetadata.read(folder)

    @property
    def provenance(self) -> dict[str, Any] | None:
        return loading.read_provenance(self.config_file)

    def outside_outputs(self, name: str) -> list[str] | None:
        """Those of a system under evaluate.systems, as they were scored."""
        file = self.path / _outputs_file(name)
        return formats.OUTPUTS.read_json(file, "Run `evaluate` again.")["outputs"] if file.exists() else None

    def continued(self, data: DataConfig) -> DataConfig:
        """The data as this run began with it, in what the experiment leaves unsaid. Its models then stay valid."""
        settings: dict[str, Any] = {"tokenizer": {}} | data.model_dump(exclude_unset=True)
        for _, metadata in self._models():
            before = metadata.data_settings
            settings = {name: False for name in _DATA_SWITCHES if not before[name]} | settings
            switched_off = {name: False for name in _TOKENIZER_SWITCHES if not before["tokenizer"][name]}
            settings["tokenizer"] = switched_off | settings["tokenizer"]
        if not data.revision and self.provenance:
            earlier = loading.load(self.config_file).data
            settings["revision"] = earlier.revision if earlier.path == data.path else None
        return DataConfig(**settings)

    # Writing

    def claim(self, origin: Origin) -> None:
        """This writes nothing."""
        files = OutFolder(self.path)
        record = files.record
        if files.recorded and record.command != "run":
            raise files.other_work()
        is_the_folder_itself = origin.file is None or origin.file.resolve() == self.config_file.resolve()
        if origin.file and not is_the_folder_itself:
            marks = self._marks_of(origin.file)
            if files.recorded and not set(marks) & set(record.origins):
                self._go_on_from_another_file(files, origin.file)
            record.origins, record.origin_name = marks, origin.file.name
        record.command = "run"
        files.claim([CONFIG, *STORED, PAGE, *drawings()])
        self._files = files

    def _marks_of(self, experiment_file: Path) -> list[str]:
        if experiment_file in loading.bundled().values():
            return [f"bundled {experiment_file.stem}"]
        return [*marks_of(experiment_file, self.path), file_digest(experiment_file)]  # it may have been renamed

    def _go_on_from_another_file(self, files: OutFolder, experiment_file: Path) -> None:
        if files.record.origins:
            raise OnevectorError(
                f"{self.path} holds the run of another experiment ({files.record.origin_name}), and {experiment_file} "
                f"would replace its {CONFIG} and its results. Choose another --out. To change the run that is there, "
                f"edit {self.config_file}, and give {self.path} as the experiment."
            )
        # Nothing says which file it was run from. So any of its results that change are first copied.
        command = (self.provenance or {}).get("command") or [None]
        if loading.bundled().get(command[0]) != experiment_file:
            files.record.files |= {name: [] for name in files.recorded if name in (CONFIG, *STORED)}

    @property
    def _own_files(self) -> OutFolder:
        assert self._files, "the folder was not opened for writing"
        return self._files

    def write_config(self, config: bytes) -> None:
        """Where there are results, config.yaml describes them, and changes only with them."""
        if not (self.path / RESULTS).exists():
            self._own_files.write({CONFIG: config}, keep=STORED)

    def withdraw_results(self) -> None:
        """They must not outlive their models."""
        self._own_files.write({}, keep=[CONFIG])

    def keep_edits(self, model_dir: Path) -> None:
        """Copy what has been changed in a model's folder, before any of it is written again."""
        edited = [*edited_translations(model_dir), *_edited_parts(model_dir)]
        copies = copies_to_keep(self.path, (path.relative_to(self.path).as_posix() for path in edited))
        write_files(copies)
        announce_copies(copies)

    def publish(
        self, counts: Counts, results: Results, examples: Examples, config: bytes, outside: dict[str, list[str]]
    ) -> None:
        """`outside` has the outputs of evaluate.systems."""
        more = {CONFIG: config}
        for name, lines in outside.items():
            more[_outputs_file(name)] = json_bytes({"format": formats.OUTPUTS.version, "outputs": lines})
        self._own_files.publish(counts, results, examples, more)


def _outputs_file(name: str) -> str:
    return f"{MODELS}/{name}/outputs.json"


def _edited_parts(model_dir: Path) -> list[Path]:
    """The weights, the vocabulary and the copies of the user's code, where they differ from what model.json says."""
    try:
        metadata = ModelMetadata.read(model_dir)
    except DamagedFile:
        return [model_dir / METADATA] if (model_dir / METADATA).is_file() else []
    digests = {f"{place}.py": digest for place, digest in metadata.recipe.code.items()}
    digests |= metadata.outcome.files if metadata.outcome else {}
    present = {model_dir / name: digest for name, digest in digests.items() if (model_dir / name).is_file()}
    return [path for path, digest in present.items() if content_digest(path.read_bytes()) != digest]
