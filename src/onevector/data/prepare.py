"""The prepared data for some settings: from the cache, from a prepared folder, or made now."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from onevector.config.schema import GENERATED, DataConfig
from onevector.config.tree import flatten
from onevector.data.encoding import Encoding
from onevector.data.prepared import MANIFEST, Prepared
from onevector.data.sources.corpus import Corpus
from onevector.data.sources.files import is_archive, open_files
from onevector.data.sources.generated import open_generated
from onevector.data.sources.hub import open_hub
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.migrations import records
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.files import DamagedFile, check_digests, digest, locked, replacing_folder

_READY = "ready"
_CACHE_VERSION = 2  # of the rules that decide the tokens


def prepare(data: DataConfig, progress: ProgressCallback, tokenizer: Tokenizer | None = None) -> Prepared:
    """With a `tokenizer`, none is learned."""
    path = Path(data.path).expanduser()
    for folder in (path, path / _READY) if data.path != GENERATED else ():
        if (folder / MANIFEST).is_file():
            return _given_folder(folder, data, tokenizer)
    corpus = _open_corpus(path, data)
    # A whole cache needs no lock, so it may be read-only.
    home = _home(corpus, data, tokenizer)
    prepared = cached(home) or _make(home, corpus, data, progress, tokenizer)
    # What else is in the corpus's folder may have changed.
    prepared.manifest["reading"] = _reading(corpus)
    return prepared


def _settings(data: DataConfig) -> dict[str, Any]:
    """Those that name the cache. A later key counts only where it changes something, so earlier caches stay valid."""
    settings = data.model_dump(exclude={"path", "cache"})
    if data.check:
        del settings["check"]
    if data.task == "translate":
        del settings["task"]
    for section, name in records.switches(settings):
        if not section[name]:
            del section[name]
    return settings


def _home(corpus: Corpus, data: DataConfig, tokenizer: Tokenizer | None) -> Path:
    vocabulary = tokenizer and [content.hex() for content in tokenizer.files().values()]
    return Path(data.cache).expanduser() / digest([_CACHE_VERSION, corpus.identity, _settings(data), vocabulary])


def _reading(corpus: Corpus) -> dict[str, object]:
    return {"files": corpus.files, "not_read": corpus.not_read, "warnings": corpus.warnings}


def _open_corpus(path: Path, data: DataConfig) -> Corpus:
    if data.files and (data.path == GENERATED or not (path.is_dir() or is_archive(path))):
        raise OnevectorError(
            f"data.files names files in a folder, but data.path is {data.path}. Set it to that folder."
        )
    if data.path == GENERATED:
        return open_generated(data.max_pairs)
    return open_files(path, data) if path.exists() else open_hub(data)


def _checked(folder: Path, remedy: str = "") -> Prepared:
    prepared = Prepared(folder)
    check_digests(folder, prepared.files, remedy)
    return prepared


def cached(home: Path) -> Prepared | None:
    with suppress(DamagedFile):
        return _checked(home / _READY)
    return None


def _make(
    home: Path, corpus: Corpus, data: DataConfig, progress: ProgressCallback, tokenizer: Tokenizer | None
) -> Prepared:
    folder = home / _READY
    try:
        home.mkdir(parents=True, exist_ok=True)
        with locked(home, wait=True):  # experiments that share a corpus wait for each other here
            if folder.exists():
                try:
                    return _checked(folder)
                except DamagedFile as error:
                    log.warning(f"{error} Preparing the data again.")
            with replacing_folder(folder) as new:
                new.mkdir()
                Encoding(data, new, progress).run(corpus.read(), tokenizer, _reading(corpus))
    except OSError as error:
        raise OnevectorError(
            f"Cannot prepare data in {home}: {error.strerror}. Free some space, or set data.cache."
        ) from error
    return Prepared(folder)


def _given_folder(folder: Path, data: DataConfig, tokenizer: Tokenizer | None) -> Prepared:
    prepared = _checked(folder, "Copy the prepared folder again.")
    if tokenizer and tokenizer.files() != prepared.tokenizer.files():
        raise OnevectorError(f"{folder} has another vocabulary than train.init_from. Run `prepare` with that key set.")
    stored, asked = (
        {"task": "translate"} | flatten(prepared.manifest.get("settings", {})),
        flatten(data.model_dump(mode="json")),
    )
    differences = {key: f"data.{key}={value}" for key, value in stored.items() if asked.get(key, value) != value}
    if languages := [differences[key] for key in ("source_lang", "target_lang", "task") if key in differences]:
        raise OnevectorError(f"{folder} was prepared for other languages. Set {' '.join(languages)}.")
    if differences:
        prepared.manifest["warnings"].append(
            f"The data is used as it was prepared, with {', '.join(differences.values())}, whatever the config says."
        )
    return prepared
