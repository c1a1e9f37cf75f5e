"""The prepared data for some settings: from the cache, from a prepared folder, or made now."""

import re
from contextlib import suppress
from pathlib import Path

from onevector.config.schema import GENERATED, DataConfig, OtherTest
from onevector.config.tree import flatten
from onevector.data.encoding import Encoding, read_predefined
from onevector.data.prepared import FORMAT, MANIFEST, Prepared
from onevector.data.sources.corpus import Corpus
from onevector.data.sources.files import open_files
from onevector.data.sources.generated import open_generated
from onevector.data.sources.hub import open_hub
from onevector.data.tokenizer import Tokenizer
from onevector.errors import OnevectorError
from onevector.migrations import records
from onevector.runtime.progress import ProgressCallback, log
from onevector.storage.archives import is_archive
from onevector.storage.files import DamagedFile, check_digests, digest, locked, replacing_folder
from onevector.storage.text import Pair

_READY = "ready"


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
    prepared.manifest["reading"] = corpus.reading
    return prepared


def _home(corpus: Corpus, data: DataConfig, tokenizer: Tokenizer | None) -> Path:
    vocabulary = tokenizer and [content.hex() for content in tokenizer.files().values()]
    settings = data.model_dump(exclude={"path", "cache", "revision", "max_unpacked_gb"})
    version, settings = records.cache_key(settings) if data.path == GENERATED else (FORMAT, settings)
    return Path(data.cache).expanduser() / digest([version, corpus.identity, settings, vocabulary])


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
                Encoding(data, new, progress).run(corpus.read(), tokenizer, corpus.reading)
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


def read_other_test(name: str, test: OtherTest, data: DataConfig) -> tuple[list[Pair], list[str]]:
    """The whole of a local file, or the test split of a data set on the Hub."""
    key, path = f"evaluate.other_tests.{name}", Path(test.path).expanduser()
    if path.is_dir():
        raise OnevectorError(f"{key}.path: {path} is a folder. Name a table in it, or one of two line-aligned files.")
    data = data.model_copy(update=test.model_dump(exclude={"note"}) | dict.fromkeys(["files", "max_pairs", "revision"]))
    try:
        streams = (open_files(path, data) if path.exists() else open_hub(data, "test")).read()
        return read_predefined(streams.get("test") or streams["train"], f"remove {key}", data.task == "echo")
    except OnevectorError as error:
        # The readers' remedies name the keys of the training data.
        message = re.sub(r"(?<![^\s'])data(?=\.(path|columns|hub_config)\b(?!\.\w))", lambda _: key, str(error))
        raise OnevectorError(message) from error
