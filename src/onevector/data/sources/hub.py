"""A data set on the Hugging Face Hub as a corpus.

Parquet shards are downloaded one by one as they are read, so `max_pairs` fetches only what it needs, and what was
fetched works offline. Other formats are left to `datasets`.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from onevector.config.schema import DataConfig
from onevector.data.checks import checked
from onevector.data.sources.corpus import SCRIPT_ADVICE, SPLIT_NAMES, Corpus, Notes, Row, Stream
from onevector.data.sources.records import read_parquet, record_pairs
from onevector.errors import OnevectorError, describe, suggest
from onevector.runtime.progress import log
from onevector.storage.files import digest, read_json, write_json

_FORMAT = 1
_TIMEOUT_SECONDS = 10
_USE_FILES = "To use local files, set data.path to Parquet, JSON Lines, TSV or line-aligned text."


def open_hub(data: DataConfig) -> Corpus:
    hub = _Repository(data)
    return Corpus([data.path, hub.revision], lambda: hub.streams("train"))


def hub_test_split(data: DataConfig) -> Stream:
    """Only that split is downloaded."""
    return _Repository(data).streams("test")["test"]


def _remember(path: Path, content: dict[str, Any]) -> None:
    with suppress(OnevectorError):  # the cache may be read-only
        write_json(path, {"format": _FORMAT} | content)


class _Repository:
    def __init__(self, data: DataConfig):
        looks_like_file = re.search(r"\.(parquet|jsonl?|[ct]sv|txt|gz|xz|zip|tgz|tar)$", data.path.lower())
        if looks_like_file or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", data.path, re.ASCII):
            raise OnevectorError(f"data.path: there is no file or folder {data.path}. Check the path.")
        import huggingface_hub.constants
        import huggingface_hub.errors

        self.data, self.client, self.online = data, huggingface_hub, True
        self.cache = Path(huggingface_hub.constants.HF_HUB_CACHE)
        self.revision = self._revision()  # which may also complete self.data.path

    def _revision(self) -> str:
        """The data set's commit. One request with a short timeout: `datasets` would retry for minutes."""
        name = self.data.path
        remembered = Path(self.data.cache).expanduser() / "hub" / f"{digest(name)}.json"
        try:
            info = self.client.HfApi().dataset_info(name, timeout=_TIMEOUT_SECONDS)
        except self.client.errors.RepositoryNotFoundError as error:
            raise OnevectorError(
                f"data.path: {name} is neither a local path nor a data set that you can read on the Hub. "
                f"Check the spelling, or run `hf auth login` for a private one. {_USE_FILES}"
            ) from error
        except Exception as error:  # the HTTP library, and so its errors, changes between releases
            snapshots = list(self.cache.glob(f"datasets--{name.replace('/', '--')}/snapshots/*"))
            if not remembered.exists() and not snapshots:
                raise OnevectorError(
                    f"data.path: {name} is no local path, and the Hub does not give it ({describe(error)}). "
                    f"Check the spelling and the network. {_USE_FILES}"
                ) from error
            log.warning(f"The Hub does not answer, so {name} is used as it was when last seen.")
            self.online = False
            if remembered.exists():
                known = read_json(remembered, _FORMAT, "Delete it.")
                self.data = self.data.model_copy(update={"path": known.get("id", name)})
                return known["revision"]
            return max(snapshots, key=lambda folder: folder.stat().st_mtime).name
        if any(file.rfilename == f"{name.rpartition('/')[2]}.py" for file in info.siblings or []):
            raise OnevectorError(f"{name} {SCRIPT_ADVICE}")
        _remember(remembered, {"revision": info.sha, "id": info.id})
        self.data = self.data.model_copy(update={"path": info.id})  # `wmt14` is now `wmt/wmt14`
        return str(info.sha)

    @contextmanager
    def _fetching(self) -> Iterator[None]:
        try:
            yield
        except OnevectorError:
            raise
        except Exception as error:
            advice = "Try again." if self.online else f"It does not answer, and {self.cache} lacks that part."
            raise OnevectorError(
                f"Cannot load {self.data.path} from the Hub ({describe(error)}). {advice} {_USE_FILES}"
            ) from error

    def _configs(self) -> list[str]:
        """Those that would do, best first. A config's language order need not be the direction of translation."""
        source, target = self.data.source_lang, self.data.target_lang
        return (
            [self.data.hub_config] if self.data.hub_config else [f"{source}-{target}", f"{target}-{source}", "default"]
        )

    def streams(self, needed: str) -> dict[str, Stream]:
        """Every split if the needed one is "train", and else that one alone."""
        with self._fetching():
            config, files = self._listing()
            wanted = {
                name: files[name] for name in files if name in SPLIT_NAMES and needed in ("train", SPLIT_NAMES[name])
            }
            if files and needed not in map(SPLIT_NAMES.get, wanted):
                raise OnevectorError(f"{self.data.path} has no {needed} split, only {', '.join(files)}. {_USE_FILES}")
            if self.online:
                log.info(f"Downloads from the Hub go to {self.cache.parent}; set HF_HOME to move them.")
            own = f"hf://datasets/{self.data.path}@{self.revision}/"
            by_shard = wanted and all(
                url.startswith(own) and url.endswith(".parquet") for url in chain(*wanted.values())
            )
            splits = wanted if by_shard else self._through_datasets(config, wanted, needed)
        streams = {}
        for name in (name for name in splits if name in SPLIT_NAMES):
            origin, notes = f"{self.data.path} ({config or 'cached'}, {name})", Notes()
            if by_shard:
                rows = self._shards([unquote(url.removeprefix(own)) for url in splits[name]], notes)
            else:
                rows = self._records(splits[name], origin, notes)
            pairs = checked(rows, [f"{origin}, row"] * 2, self.data, notes)
            streams[SPLIT_NAMES[name]] = Stream(origin, pairs, notes)
        return streams

    def _listing(self) -> tuple[str | None, dict[str, list[str]]]:
        """The config and each split's files. They are kept beside the downloads, whatever data.cache is."""
        name = self.data.path
        kept = Path(
            self.client.constants.HF_ASSETS_CACHE,
            "onevector",
            f"{digest([name, self.revision, sorted(self._configs())])}.json",
        )
        if kept.exists() or not self.online:
            listing = read_json(kept, _FORMAT, "Delete it.") if kept.exists() else {}
            return listing.get("config"), listing.get("files", {})
        import datasets

        names = datasets.get_dataset_config_names(name, revision=self.revision)
        config = next((found for wanted in self._configs() for found in names if found.lower() == wanted.lower()), None)
        if config is None:
            raise OnevectorError(
                f"{name} has no config '{self._configs()[0]}'. {suggest(self._configs()[0], names[:300])} "
                f"Set data.source_lang and data.target_lang, or data.hub_config. {_USE_FILES}"
            )
        builder = datasets.load_dataset_builder(name, config, revision=self.revision)
        files = {str(split): list(urls) for split, urls in builder.config.data_files.items()}
        _remember(kept, {"config": config, "files": files})
        return config, files

    def _shards(self, names: list[str], notes: Notes) -> Iterator[Row]:
        where: dict[str, Any] = {"repo_type": "dataset", "revision": self.revision, "local_files_only": not self.online}
        for name in names:
            with self._fetching():
                path = self.client.hf_hub_download(self.data.path, name, **where)
            yield from read_parquet(Path(path), self.data, notes)

    def _through_datasets(self, config: str | None, wanted: dict[str, list[str]], needed: str) -> Any:
        import datasets

        if self.online:
            # `datasets` would check a part against the sizes of the whole.
            part = {} if needed == "train" else {"data_files": wanted, "verification_mode": "no_checks"}
            streaming = needed == "train" and bool(self.data.max_pairs)
            return datasets.load_dataset(self.data.path, config, revision=self.revision, streaming=streaming, **part)
        before, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, True
        try:
            *first, last = [config] if config else self._configs()
            for name in first:
                with suppress(ValueError):  # not in its cache
                    return datasets.load_dataset(self.data.path, name)
            return datasets.load_dataset(self.data.path, last)
        finally:
            datasets.config.HF_HUB_OFFLINE = before

    def _records(self, records: Any, origin: str, notes: Notes) -> Iterator[Row]:
        with self._fetching():
            rows = (row for table in records.with_format("arrow").iter(4096) for row in table.to_pylist())
            yield from record_pairs(enumerate(rows, 1), self.data, f"{origin}, row", notes)
