"""One rule for every --out: onevector replaces only a file that it wrote, unchanged since, for the same work.

A file of the user's that is in the way is refused. One that is there to be edited, or that cannot be told from ours,
is first copied to kept/.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from onevector.config import loading
from onevector.config.loading import CONFIG
from onevector.config.paths import relative
from onevector.errors import OnevectorError
from onevector.evaluation.counts import COUNTS, Counts
from onevector.evaluation.examples import EXAMPLES, Examples
from onevector.evaluation.results import RESULTS, Results
from onevector.reporting.page import PAGE, drawings, report_files
from onevector.runtime.progress import log
from onevector.storage import files, formats
from onevector.storage.model_folder import METADATA

RECORD = ".onevector.json"
KEPT = "kept"
MODELS = "models"
STORED = (RESULTS, COUNTS, EXAMPLES)

Command = Literal["run", "score", "report", "export"]


class Record(BaseModel):
    format: int = formats.OWNERSHIP.version
    command: Command | None = None
    origins: list[str] = []  # marks of what the work was made from. Later work is the same if it shares one.
    origin_name: str = ""  # for a message
    # Digests. A kill may have come between the last content and the new one, so there may be two. With none, the file
    # was found with no record.
    files: dict[str, list[str]] = {}


def marks_of(path: Path, out: Path) -> list[str]:
    """One stays true if `out` is moved alone, and the other if both are moved together."""
    return [files.digest(relative(path, out)), files.digest(str(path.resolve()))]


def copies_to_keep(folder: Path, names: Iterable[str]) -> dict[Path, bytes]:
    """Where a copy of each of these files goes, and its content. Write them, and then call `announce_copies`."""
    contents = {name: (folder / name).read_bytes() for name in names}

    def is_free(place: Path) -> bool:
        return all(not os.path.lexists(place / name) or _holds(place / name, own) for name, own in contents.items())

    place = next(filter(is_free, (folder / KEPT / str(number) for number in count(1))))
    return {place / name: content for name, content in contents.items()}


def announce_copies(copies: Collection[Path]) -> None:
    if not copies:
        return
    first = next(iter(copies))
    rest = f", with {len(copies) - 1} more under {os.path.commonpath(list(copies))}" if len(copies) > 1 else ""
    log.warning(f"{first.name} may have been edited, and is about to be replaced. A copy is kept as {first}{rest}.")


def _holds(path: Path, content: bytes) -> bool:
    return os.path.isfile(path) and path.read_bytes() == content


class OutFolder:
    def __init__(self, path: Path):
        self.path = path
        for load in (Results.load, Examples.load, Counts.load):
            with suppress(files.DamagedFile):  # but a later version's is refused, since it must not be lost
                load(path)
        try:
            self.record = formats.OWNERSHIP.read_record(Record, path / RECORD)
        except files.DamagedFile:
            self.record = self._presumed_record()

    def _presumed_record(self) -> Record:
        """A folder may have been copied without its hidden files. Those with our names are then probably ours."""
        is_run = loading.read_provenance(self.path / CONFIG) is not None
        if not (is_run or self.stored_counts() or self._has_results()):
            return Record()
        names = [*STORED, PAGE, *drawings()]
        if is_run:
            outputs = self.path.glob(f"{MODELS}/*/outputs.json")
            names += [CONFIG, *(path.relative_to(self.path).as_posix() for path in outputs)]
        found: dict[str, list[str]] = {name: [] for name in names if os.path.isfile(self.path / name)}
        return Record(command="run" if is_run else None, files=found)

    def _has_results(self) -> bool:
        with suppress(files.DamagedFile):
            return bool(Results.load(self.path))
        return False

    def stored_counts(self) -> Counts | None:
        with suppress(files.DamagedFile):
            return Counts.load(self.path)
        return None

    @property
    def recorded(self) -> list[str]:
        """Our files that are still there, changed or not. A record cannot name a file outside the folder."""
        inside = (name for name in self.record.files if ".." not in Path(name).parts and not Path(name).is_absolute())
        return [name for name in inside if os.path.isfile(self.path / name)]

    def is_unchanged(self, name: str) -> bool:
        return name in self.recorded and files.file_digest(self.path / name) in self.record.files[name]

    def _may_be_copied_aside(self, name: str) -> bool:
        """An edited figure or table is not, since a paper may include it by its path."""
        is_of_the_work = name in (CONFIG, *STORED) or name.startswith(f"{MODELS}/")
        return name in self.recorded and (is_of_the_work or not self.record.files[name])

    def take_for(self, command: Command, is_same_work: bool, origins: Collection[str] = ()) -> None:
        """For any command but `run`. `is_same_work` is what that command makes of what the folder holds."""
        if (self.path / METADATA).exists() or any((self.path / MODELS).glob("*/*seed-*")):
            raise OnevectorError(
                f"{self.path} holds an experiment or its models, whose results would be written over. "
                "Choose another --out."
            )
        has_other_origin = self.record.origins and not set(origins) & set(self.record.origins)
        is_other_work = self.record.command not in (None, command) or has_other_origin or not is_same_work
        if self.recorded and is_other_work:
            raise self.other_work()
        self.record.command = command
        self.record.origins = list(origins)

    def other_work(self) -> OnevectorError:
        return OnevectorError(
            f"{self.path / self.recorded[0]} is from other work, and would be written over. "
            "Choose another --out, or delete that work first."
        )

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now what `write` would refuse later."""
        for name in names:
            is_in_the_way = os.path.lexists(self.path / name)
            if is_in_the_way and not (self.is_unchanged(name) or self._may_be_copied_aside(name)):
                raise OnevectorError(
                    f"{self.path / name} is not as onevector wrote it, and would be written over. "
                    "Choose another --out, or move that file."
                )

    def write(self, contents: Mapping[str, bytes], keep: Collection[str] = ()) -> None:
        """All or none. Our other files go, except those to `keep` and those among the models."""
        recorded = self.recorded
        changed = {name: content for name, content in contents.items() if not _holds(self.path / name, content)}
        self.claim(changed)
        others = [name for name in recorded if name not in {*contents, *keep} and not name.startswith(f"{MODELS}/")]
        stale = [name for name in others if name in STORED or self.is_unchanged(name)]
        edited = [name for name in [*changed, *stale] if name in recorded and not self.is_unchanged(name)]

        digests = {name: self.record.files[name] for name in recorded}
        for name, content in contents.items():
            if name in recorded or name in changed:  # a file of the user's stays theirs, though it equals ours
                before = [files.file_digest(self.path / name)] if self.is_unchanged(name) else []
                digests[name] = sorted({*before, files.content_digest(content)})
        record = self.record.model_copy(update={"files": digests})
        copies = copies_to_keep(self.path, edited)
        new_files = copies | {self.path / RECORD: files.json_bytes(record.model_dump())}
        new_files |= {self.path / name: content for name, content in changed.items()}
        files.write_files(new_files, remove=[self.path / name for name in stale])
        self.record = record
        announce_copies(copies)

    def publish(
        self,
        counts: Counts,
        results: Results,
        examples: Examples | None,
        more: Mapping[str, bytes] | None = None,
        style: str | None = None,
    ) -> None:
        """The results and their report, with any `more` files."""
        self.claim([PAGE, *drawings(results)])
        contents = {COUNTS: counts.to_bytes(), RESULTS: results.to_bytes(), **(more or {})}
        if examples:
            contents[EXAMPLES] = examples.to_bytes()
        self.write(contents | report_files(results, examples, contents.get(CONFIG), style))
