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
from onevector.storage.hub import Unreachable, ask_hub
from onevector.storage.text import Pair

_USE_FILES = "To use local files, set data.path to Parquet, JSON Lines, TSV or line-aligned text."


def open_hub(data: DataConfig, needed: str = "train") -> Corpus:
    """With every split if the `needed` one is "train", and else with that one alone."""
    looks_like_file = re.search(r"\.(parquet|jsonl?|[ct]sv|txt|gz|xz|zip|tgz|tar)$", data.path.lower())
    if looks_like_file or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", data.path, re.ASCII):
        raise OnevectorError(f"data.path: there is no file or folder {data.path}. Check the path.")
    hub = _Repository(data)
    return Corpus([data.path, hub.revision], partial(hub.streams, needed), {"revision": hub.revision})


def _remember(path: Path, content: dict[str, Any]) -> None:
    with suppress(OnevectorError):  # the cache may be read-only
        write_json(path, {"format": 1} | content)


class _Repository:
    def __init__(self, data: DataConfig):
        import huggingface_hub.constants

        self.data, self.client, self.revision = data, huggingface_hub, data.revision
        self.records = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "onevector")
        if re.fullmatch("[0-9a-f]{40}", data.revision or ""):
            return
        last_seen = self.records / f"{digest([data.path, data.revision])}.json"
        try:
            self.revision = self._info().sha
            _remember(last_seen, {"revision": self.revision})
        except Unreachable as error:
            if not last_seen.exists():
                raise
            log.warning(f"{str(error).partition(' (')[0]}, so it is used as it was when last seen.")
            self.revision = formats.HUB_NOTES.read_json(last_seen, "Delete it.")["revision"]

    def _info(self) -> Any:
        """With a short timeout: `datasets` would retry for minutes."""
        return self._ask(self.client.dataset_info, self.data.path, revision=self.revision, timeout=10)

    def _ask(self, request: Callable[..., Any], *given: Any, **named: Any) -> Any:
        return ask_hub("data.path", self.data.path, _USE_FILES, partial(request, *given, **named))

    def _listing(self) -> dict[str, Any]:
        """The present id, the config, and each split's files with their sizes. They are kept beside the downloads."""
        source, target = self.data.source_lang, self.data.target_lang
        # A config's order of languages need not be the direction of translation, but that one is best.
        wanted = [own] if (own := self.data.hub_config) else [f"{source}-{target}", f"{target}-{source}", "default"]
        key = digest(["files", self.data.path, self.revision, wanted])
        if (kept := self.records / f"{key}.json").exists():
            return formats.HUB_NOTES.read_json(kept, "Delete it.")
        import datasets

        name, at = (info := self._info()).id, {"revision": self.revision}  # `wmt14` is now `wmt/wmt14`
        if any(file.rfilename == f"{name.rpartition('/')[2]}.py" for file in info.siblings or []):
            raise OnevectorError(f"{name} {SCRIPT_ADVICE}")
        configs = self._ask(datasets.get_dataset_config_names, name, **at)
        if not (config := next((own for each in wanted for own in configs if own.lower() == each.lower()), None)):
            raise OnevectorError(
                f"{name} has no config '{wanted[0]}'. {suggest(wanted[0], configs[:300])} "
                f"Set data.source_lang and data.target_lang, or data.hub_config. {_USE_FILES}"
            )
        splits = {}
        for split, urls in self._ask(datasets.load_dataset_builder, name, config, **at).config.data_files.items():
            files = [unquote(url.partition(f"@{self.revision}/")[2]) for url in urls]
            found = self._ask(self.client.get_paths_info, name, files[:500], repo_type="dataset", **at)
            splits[str(split)] = dict.fromkeys(files, 0) | {file.path: file.size for file in found}
        _remember(kept, listing := {"id": name, "config": config, "splits": splits})
        return listing

    def streams(self, needed: str) -> dict[str, Stream]:
        listing, streams = self._listing(), {}
        for name, files in listing["splits"].items():
            if (split := SPLIT_NAMES.get(name)) and needed in ("train", split):
                origin, notes = f"{listing['id']} ({listing['config']}, {name})", Notes()
                streams[split] = Stream(origin, self._pairs(listing["id"], files, origin, notes), notes)
        if needed not in streams:
            present = ", ".join(listing["splits"])
            raise OnevectorError(f"{self.data.path} has no {needed} split, only {present}. {_USE_FILES}")
        return streams

    def _pairs(self, name: str, files: dict[str, int], origin: str, notes: Notes) -> Iterator[Pair]:
        at: dict[str, Any] = {"repo_type": "dataset", "revision": self.revision}
        missing = [file for file in files if not self.client.try_to_load_from_cache(name, file, **at)]
        total = sum(files[file] for file in missing)
        for file in files:
            if file in missing:
                log.info(
                    f"Downloading {files[file] / 1e6:,.1f} MB of {origin}, of at most {total / 1e6:,.1f} MB. "
                    f"Downloads from the Hub go to {self.client.constants.HF_HOME}; set HF_HOME to move them."
                )
            path = Path(self._ask(self.client.hf_hub_download, name, file, **at))
            if is_archive(path):
                yield from open_files(path, self.data).read()["train"].pairs
            else:
                yield from read_part((path,), self.data, notes)
