"""One rule for every command's --out: it replaces or deletes only a file that onevector wrote, for the same work."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from onevector.config import loading
from onevector.config.paths import relative
from onevector.errors import OnevectorError
from onevector.evaluation.counts import COUNTS, Counts
from onevector.evaluation.examples import EXAMPLES, Examples
from onevector.evaluation.results import RESULTS, Results
from onevector.migrations import folders
from onevector.reporting.page import PAGE, drawings, report_files
from onevector.runs.folder import CONFIG, MODELS
from onevector.storage import files, formats
from onevector.storage.model_folder import METADATA

RECORD = ".onevector.json"
RUN = ["run"]
STORED = (RESULTS, COUNTS, EXAMPLES)  # nobody edits these, so one that has changed is damaged, and is made again


class Record(BaseModel):
    format: int = 1
    work: list[str] = []  # what the files hold. Later work is the same if it has all of these.
    files: dict[str, list[str]] = {}  # digests; a kill may have come between the last content and the new one


def origin(folder: Path, out: Path) -> str:
    return f"from {files.digest(relative(folder, out))}"


class OutFolder:
    def __init__(self, folder: Path, work: list[str] | None = None, also: Collection[str] = ()):
        """Without `work`, it goes on with whatever the folder holds. `also` is covered, but is not recorded."""
        for load in (Results.load, Examples.load, Counts.load):
            with suppress(files.DamagedFile):  # a later version's must not be lost
                load(folder)
        try:
            record = formats.OWNERSHIP.read_record(Record, folder / RECORD)
        except files.DamagedFile:
            held, names = folders.written(folder)
            record = Record(work=held, files={name: [files.file_digest(folder / name)] for name in names})
        self.folder, self.work = folder, record.work if work is None else work
        self.own = {name: files.file_digest(folder / name) for name in record.files if self._is_own(name, record)}
        if work not in (None, RUN) and ((folder / METADATA).exists() or any((folder / MODELS).glob("*/*seed-*"))):
            self._refuse(folder, "holds an experiment or its models, whose results", "")
        if self.own and not set(record.work) <= {*self.work, *also}:
            self._refuse(folder / next(iter(self.own)), "is from other work, and", ", or delete that work first")

    def _refuse(self, path: Path, reason: str, remedy: str) -> None:
        raise OnevectorError(f"{path} {reason} would be written over. Choose another --out{remedy}.")

    def _is_own(self, name: str, record: Record) -> bool:
        path = self.folder / name
        if not os.path.isfile(path) or ".." in Path(name).parts or Path(name).is_absolute():
            return False
        if name == CONFIG:  # which is there to be edited
            return bool(loading.read_provenance(path))
        return name in STORED or files.file_digest(path) in record.files[name]

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now what `write` would refuse later."""
        for name in names:
            if os.path.lexists(self.folder / name) and name not in self.own:
                self._refuse(self.folder / name, "is not as onevector wrote it, and", ", or move that file")

    def write(self, contents: Mapping[str, bytes], keep: Collection[str] = ()) -> None:
        """All or none. Our other files go, except those to `keep` and those among the models."""
        digests, new = {name: [found] for name, found in self.own.items()}, {}
        for name, content in contents.items():
            path = self.folder / name
            if name in self.own or not (os.path.isfile(path) and path.read_bytes() == content):
                self.claim([name])
                digests[name], new[path] = sorted({*digests.get(name, []), files.content_digest(content)}), content
        record = files.json_bytes(Record(work=self.work, files=digests).model_dump())
        stale = [name for name in self.own if name not in {*contents, *keep} and not name.startswith(f"{MODELS}/")]
        files.write_files({self.folder / RECORD: record} | new, [self.folder / name for name in stale])

    def publish(
        self,
        counts: Counts,
        results: Results,
        examples: Examples | None,
        more: dict[str, bytes],
        style: str | None = None,
    ) -> None:
        """The results and their report, with any `more` files."""
        self.claim([PAGE, *drawings(results)])
        stored = {COUNTS: counts.to_bytes(), RESULTS: results.to_bytes()} | more
        stored |= {EXAMPLES: examples.to_bytes()} if examples else {}
        self.write(stored | report_files(results, examples, more.get(CONFIG), style))
