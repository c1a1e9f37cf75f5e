"""A data set on the Hugging Face Hub as a corpus.

`datasets` only says which files hold which split. Each is downloaded as it is read, so `max_pairs` and a test split
fetch only what they need, and what was fetched works offline.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from onevector.config.schema import DataConfig
from onevector.data.sources.corpus import SCRIPT_ADVICE, SPLIT_NAMES, Corpus, Notes, Stream
from onevector.data.sources.files import open_files, read_part
from onevector.errors import OnevectorError, suggest
from onevector.runtime.progress import log
from onevector.storage import formats
from onevector.storage.archives import is_archive
from onevector.storage.files import digest, write_json
from onevector.storage.hub import Unreachable, ask_hub, is_repository_id
from onevector.storage.text import Pair

_FILE_NAME = re.compile(r"\.(parquet|jsonl?|[ct]sv|txt|gz|xz|zip|tgz|tar)$", re.IGNORECASE)
_MOST_SIZES = 500  # files whose sizes are asked for, only to announce their downloads
_TIMEOUT = 10  # seconds. `datasets` would retry for minutes.


def open_hub(data: DataConfig, needed: str = "train") -> Corpus:
    """With every split if the `needed` one is "train", and else with that one alone."""
    if _FILE_NAME.search(data.path) or not is_repository_id(data.path):
        raise OnevectorError(f"{data.key('path')}: there is no file or folder {data.path}. Check the path.")
    repository = _Repository(data)
    revision = repository.revision
    return Corpus([data.path, revision], partial(repository.streams, needed), {"revision": revision})


def _remember(path: Path, content: dict[str, Any]) -> None:
    with suppress(OnevectorError):  # the cache may be read-only
        write_json(path, {"format": formats.HUB_NOTES.version} | content)


class _Repository:
    def __init__(self, data: DataConfig):
        import huggingface_hub.constants

        self.data = data
        self.client = huggingface_hub
        self.notes_folder = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "onevector")
        self.use_files = f"To use local files, set {data.key('path')} to Parquet, JSON Lines, TSV or line-aligned text."
        self.revision = data.revision
        is_commit = re.fullmatch("[0-9a-f]{40}", data.revision or "")
        if not is_commit:
            self.revision = self._newest_commit()

    def _newest_commit(self) -> str:
        last_seen = self.notes_folder / f"{digest([self.data.path, self.data.revision])}.json"
        try:
            commit = self._info().sha
        except Unreachable as error:
            if not last_seen.exists():
                raise
            log.warning(f"{error.summary}, so it is used as it was when last seen.")
            return formats.HUB_NOTES.read_json(last_seen, "Delete it.")["revision"]
        _remember(last_seen, {"revision": commit})
        return commit

    def _ask(self, request: Callable[..., Any], *given: Any, **named: Any) -> Any:
        """At the repository's revision."""
        call = partial(request, *given, revision=self.revision, **named)
        return ask_hub(self.data.key("path"), self.data.path, self.use_files, call)

    def _info(self) -> Any:
        return self._ask(self.client.dataset_info, self.data.path, timeout=_TIMEOUT)

    def _listing(self) -> dict[str, Any]:
        """The present id, the config, and each split's files with their sizes. They are kept beside the downloads."""
        source, target = self.data.source_lang, self.data.target_lang
        # A config's order of languages need not be the direction of translation, but that one is best.
        wanted = [f"{source}-{target}", f"{target}-{source}", "default"]
        if self.data.hub_config:
            wanted = [self.data.hub_config]
        kept = self.notes_folder / f"{digest(['files', self.data.path, self.revision, wanted])}.json"
        if kept.exists():
            return formats.HUB_NOTES.read_json(kept, "Delete it.")
        info = self._info()
        name = info.id  # `wmt14` is now `wmt/wmt14`
        script = f"{name.rpartition('/')[2]}.py"
        if any(file.rfilename == script for file in info.siblings or []):
            raise OnevectorError(f"{name} {SCRIPT_ADVICE}")
        config = self._config(name, wanted)
        listing = {"id": name, "config": config, "splits": self._files_by_split(name, config)}
        _remember(kept, listing)
        return listing

    def _config(self, name: str, wanted: list[str]) -> str:
        import datasets

        configs = self._ask(datasets.get_dataset_config_names, name)
        by_lower_case = {config.lower(): config for config in reversed(configs)}
        for config in wanted:
            if config.lower() in by_lower_case:
                return by_lower_case[config.lower()]
        raise OnevectorError(
            f"{name} has no config '{wanted[0]}'. {suggest(wanted[0], configs[:300])} "
            f"Set data.source_lang and data.target_lang, or {self.data.key('hub_config')}. {self.use_files}"
        )

    def _files_by_split(self, name: str, config: str) -> dict[str, dict[str, int]]:
        import datasets

        splits = {}
        for split, urls in self._ask(datasets.load_dataset_builder, name, config).config.data_files.items():
            files = [unquote(url.partition(f"@{self.revision}/")[2]) for url in urls]
            described = self._ask(self.client.get_paths_info, name, files[:_MOST_SIZES], repo_type="dataset")
            splits[str(split)] = dict.fromkeys(files, 0) | {file.path: file.size for file in described}
        return splits

    def streams(self, needed: str) -> dict[str, Stream]:
        listing = self._listing()
        streams = {}
        for name, sizes in listing["splits"].items():
            split = SPLIT_NAMES.get(name)
            if split and needed in ("train", split):
                origin = f"{listing['id']} ({listing['config']}, {name})"
                notes = Notes()
                streams[split] = Stream(origin, self._pairs(listing["id"], sizes, origin, notes), notes)
        if needed not in streams:
            present = ", ".join(listing["splits"])
            raise OnevectorError(f"{self.data.path} has no {needed} split, only {present}. {self.use_files}")
        return streams

    def _pairs(self, name: str, sizes: dict[str, int], origin: str, notes: Notes) -> Iterator[Pair]:
        def is_cached(file: str) -> bool:
            return bool(self.client.try_to_load_from_cache(name, file, repo_type="dataset", revision=self.revision))

        missing = {file: size for file, size in sizes.items() if not is_cached(file)}
        total = sum(missing.values())
        for file in sizes:
            if file in missing:
                log.info(
                    f"Downloading {missing[file] / 1e6:,.1f} MB of {origin}, of at most {total / 1e6:,.1f} MB. "
                    f"Downloads from the Hub go to {self.client.constants.HF_HOME}; set HF_HOME to move them."
                )
            path = Path(self._ask(self.client.hf_hub_download, name, file, repo_type="dataset"))
            if is_archive(path):
                yield from _with_notes(open_files(path, self.data).read()["train"], notes)
            else:
                yield from read_part((path,), self.data, notes)


def _with_notes(stream: Stream, notes: Notes) -> Iterator[Pair]:
    """The stream's pairs. What its reader finds out is added to these notes."""
    try:
        yield from stream.pairs
    finally:
        notes.warnings += stream.notes.warnings
        notes.suspects += stream.notes.suspects
        notes.dropped += stream.notes.dropped
