"""One rule for every command's --out: it replaces or deletes only a file that onevector wrote, for the same work."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from onevector.config import loading
from onevector.errors import OnevectorError
from onevector.evaluation.counts import Counts
from onevector.evaluation.examples import Examples
from onevector.evaluation.results import Results
from onevector.report.page import drawings_of
from onevector.storage.files import (
    DamagedFile,
    content_digest,
    digest,
    file_digest,
    json_bytes,
    read_record,
    write_files,
)
from onevector.storage.model_folder import METADATA
from onevector.storage.run_folder import CONFIG, COUNTS, EXAMPLES, MODELS, PAGE, RESULTS

RECORD = ".onevector.json"
RUN = ["run"]
TABLE = "sentences.parquet"  # of an export
STORED = (RESULTS, COUNTS, EXAMPLES)  # nobody edits these, so one that has changed is damaged, and is made again


class Record(BaseModel):
    format: int = 1
    work: list[str] = []  # what the files hold. Later work is the same if it has all of these.
    files: dict[str, list[str]] = {}  # digests; a kill may have come between the last content and the new one


def scoring(counts: Counts, systems: Iterable[str] = ()) -> list[str]:
    """A test set, and the names of the systems on it."""
    return [
        f"lengths {digest(counts.lengths.tolist())}",
        *(f"system {name}" for name in systems),
        f"text {counts.test_set}",
    ]


def origin(folder: Path, out: Path) -> str:
    return f"from {digest(loading.relative(folder, out))}"


class OutFolder:
    def __init__(self, folder: Path, work: list[str] | None = None, also: Collection[str] = ()):
        """Without `work`, it goes on with whatever the folder holds. `also` is covered, but is not recorded."""
        for load in (Results.load, Examples.load, Counts.load):
            with suppress(DamagedFile):  # a later version's must not be lost
                load(folder)
        try:
            record = read_record(Record, folder / RECORD, 1, "")
        except DamagedFile:
            record = _unrecorded(folder)
        self.folder, self.work = folder, record.work if work is None else work
        self.own = {name: found for name, known in record.files.items() if (found := self._if_own(name, known))}
        if self.work != RUN and work and ((folder / METADATA).exists() or any((folder / MODELS).glob("*/*seed-*"))):
            raise OnevectorError(
                f"{folder} holds an experiment or its models, whose results would be written over. Choose another "
                "--out."
            )
        if self.own and not set(record.work) <= {*self.work, *also}:
            raise OnevectorError(
                f"{folder / next(iter(self.own))} is from other work, and would be written over. Choose another --out, "
                "or delete that work first."
            )

    def _if_own(self, name: str, digests: list[str]) -> str | None:
        path = self.folder / name
        if not os.path.isfile(path) or ".." in Path(name).parts or Path(name).is_absolute():
            return None
        is_own = loading.read_provenance(path) if name == CONFIG else name in STORED or file_digest(path) in digests
        return file_digest(path) if is_own else None

    def _has(self, name: str, content: bytes) -> bool:
        return os.path.isfile(self.folder / name) and (self.folder / name).read_bytes() == content

    def claim(self, names: Iterable[str]) -> None:
        """Refuse now what `write` would refuse later."""
        for name in names:
            if os.path.lexists(self.folder / name) and name not in self.own:
                raise OnevectorError(
                    f"{self.folder / name} is not as onevector wrote it, and would be written over. Move it, or choose "
                    "another --out."
                )

    def write(self, files: Mapping[str, bytes], keep: Collection[str] = ()) -> None:
        """All or none. Our other files go, except those to `keep` and those among the models."""
        files = {name: content for name, content in files.items() if name in self.own or not self._has(name, content)}
        self.claim(files)
        digests = {name: [found] for name, found in self.own.items()}
        for name, content in files.items():
            digests[name] = sorted({*digests.get(name, []), content_digest(content)})
        record = {self.folder / RECORD: json_bytes(Record(work=self.work, files=digests).model_dump())}
        stale = [name for name in self.own if name not in {*files, *keep} and not name.startswith(f"{MODELS}/")]
        write_files(
            record | {self.folder / name: files[name] for name in files}, [self.folder / name for name in stale]
        )


def _unrecorded(folder: Path) -> Record:
    """What an earlier release wrote, as far as the files themselves show."""
    work, names = list[str](), list[str]()
    if os.path.isfile(folder / TABLE) and b"onevector.format" in (folder / TABLE).read_bytes():
        work, names = _exported(folder)
    with suppress(DamagedFile):
        counts = Counts.load(folder)
        work, names = scoring(counts, counts.systems)[: None if counts.test_set else -1], list(STORED)
    if os.path.isfile(folder / CONFIG) and loading.read_provenance(folder / CONFIG):
        outside = [path.relative_to(folder).as_posix() for path in folder.glob(f"{MODELS}/*/outputs.json")]
        work, names = RUN, [CONFIG, *STORED, *outside]
    with suppress(DamagedFile):
        results = Results.load(folder)
        work, names = work or ["results without counts"], [*names, *STORED, *_drawn(folder, results)]
    return Record(work=work, files={name: [file_digest(folder / name)] for name in names if (folder / name).is_file()})


def _drawn(folder: Path, results: Results) -> list[str]:
    """The page links to its figures and tables. Without links, they must have the name and the form of ours."""
    page = (folder / PAGE).read_text("utf-8", "replace") if os.path.isfile(folder / PAGE) else ""
    pages = [PAGE] if "BLEU" in page and "data:image" in page else []
    if linked := re.findall(r'href="((?:figures|tables)/[\w-]+\.\w+)"', page):
        return pages + linked

    def has_our_form(path: Path) -> bool:
        if path.parent.name == "figures":
            return b"Matplotlib" in path.read_bytes()
        return all(path.with_suffix(suffix).exists() for suffix in (".csv", ".md", ".tex"))

    return pages + [name for name in drawings_of(results) if (folder / name).is_file() and has_our_form(folder / name)]


def _exported(folder: Path) -> tuple[list[str], list[str]]:
    """An export's table has the text of each of its files."""
    import pyarrow.parquet

    rows = pyarrow.parquet.read_table(folder / TABLE).to_pylist()
    texts: dict[object, list[str]] = {}
    for row in rows:
        for column in ("source", "reference", "output"):
            texts.setdefault((column, row["system"], row["seed"]), []).append(f"{row[column]}\n")
    contents = {"".join(lines).encode() for lines in texts.values()}
    lengths = list({row["sentence"]: row["length"] for row in rows}.values())
    work = [f"lengths {digest(lengths)}", *(f"system {row['system']}" for row in rows)] if rows else []
    return work, [TABLE, *(path.name for path in folder.glob("*.txt") if path.read_bytes() in contents)]
