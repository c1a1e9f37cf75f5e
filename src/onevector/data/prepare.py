"""The prepared data for some settings: from the cache, from a prepared folder, or made now."""

from contextlib import suppress
from pathlib import Path

from onevector.config.schema import GENERATED, DataConfig
from onevector.config.tree import flatten
from onevector.data.encoding import Encoding
from onevector.data.prepared import MANIFEST, PreparedCorpus
from onevector.data.sources.corpus import Corpus
from onevector.data.sources.files import open_files
from onevector.data.sources.generated import open_generated
from onevector.data.sources.hub import open_hub
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.archives import is_archive
from onevector.storage.files import DamagedFile, check_digests, digest, locked, replacing_folder, writing

_READY = "ready"
_READERS = 5  # raise it when the same files would be read otherwise, so that nothing stale comes from a cache


def prepare(data: DataConfig, progress: ProgressCallback, tokenizer: Tokenizer | None = None) -> PreparedCorpus:
    """With a `tokenizer`, none is learned."""
    if folder := prepared_folder(data):
        return _given_folder(folder, data, tokenizer)
    corpus = _open(data)
    settings = data.model_dump(exclude={"path", "cache", "revision", "max_unpacked_gb"})
    vocabulary = tokenizer and [content.hex() for content in tokenizer.files().values()]
    home = Path(data.cache).expanduser() / digest([_READERS, corpus.identity, settings, vocabulary])
    # A whole cache needs no lock, so it may be read-only.
    prepared = cached(home) or _make(home, corpus, data, progress, tokenizer)
    prepared.manifest["reading"] = corpus.reading  # what else is in the corpus's folder may have changed
    return prepared


def prepared_folder(data: DataConfig) -> Path | None:
    """If data.path names data that is already prepared."""
    if data.path == GENERATED:
        return None
    path = Path(data.path).expanduser()
    return next((folder for folder in (path, path / _READY) if (folder / MANIFEST).is_file()), None)


def _open(data: DataConfig) -> Corpus:
    path = Path(data.path).expanduser()
    is_folder = data.path != GENERATED and (path.is_dir() or is_archive(path))
    if data.files and not is_folder:
        raise OnevectorError(f"data.files names files in a folder, but data.path is {data.path}. Set it to the folder.")
    if data.path == GENERATED:
        return open_generated(data.max_pairs)
    return open_files(path, data) if path.exists() else open_hub(data)


def _checked(folder: Path, remedy: str = "") -> PreparedCorpus:
    prepared = PreparedCorpus(folder)
    check_digests(folder, prepared.files, remedy)
    return prepared


def cached(home: Path) -> PreparedCorpus | None:
    with suppress(DamagedFile):
        return _checked(home / _READY)
    return None


def _make(
    home: Path, corpus: Corpus, data: DataConfig, progress: ProgressCallback, tokenizer: Tokenizer | None
) -> PreparedCorpus:
    with writing(home, "or set data.cache"), locked(home, wait=True):  # experiments that share a corpus wait here
        if (home / _READY).exists():
            try:
                return _checked(home / _READY)
            except DamagedFile as error:
                log.warning(f"{error} Preparing the data again.")
        with replacing_folder(home / _READY) as new:
            Encoding(data, new, progress).run(corpus.read(), tokenizer, corpus.reading)
    return PreparedCorpus(home / _READY)


def _given_folder(folder: Path, data: DataConfig, tokenizer: Tokenizer | None) -> PreparedCorpus:
    prepared = _checked(folder, "Copy the prepared folder again.")
    if tokenizer and tokenizer.files() != prepared.tokenizer.files():
        raise OnevectorError(f"{folder} has another vocabulary than train.init_from. Run `prepare` with that key set.")
    stored = flatten(prepared.manifest["settings"])
    asked = flatten(data.model_dump(mode="json"))
    differences = {key: f"data.{key}={value}" for key, value in stored.items() if asked.get(key, value) != value}
    if languages := [differences[key] for key in ("source_lang", "target_lang", "task") if key in differences]:
        raise OnevectorError(f"{folder} was prepared for other languages. Set {' '.join(languages)}.")
    if differences:
        prepared.manifest["warnings"].append(
            f"The data is used as it was prepared, with {', '.join(differences.values())}, whatever the config says."
        )
    return prepared
