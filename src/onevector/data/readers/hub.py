"""A data set on the Hugging Face Hub as a corpus."""

import re
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.data.readers.columns import record_pairs
from onevector.data.readers.corpus import SCRIPT_ADVICE, SPLIT_NAMES, Corpus, Stream
from onevector.errors import OnevectorError, describe, suggest
from onevector.runtime.progress import log
from onevector.storage.files import DamagedFile, digest, read_json, write_json

_FORMAT = 1
_TIMEOUT_SECONDS = 10
_USE_FILES = "To use local files, set data.path to Parquet, JSON Lines, TSV or line-aligned text."


def open_hub(data: DataConfig) -> Corpus:
    revision = _revision(data)
    return Corpus([data.path, revision], lambda: _download(data, revision, "train"))


def hub_test_split(data: DataConfig) -> Stream:
    """Only that split is downloaded, and a copy is kept for when the Hub does not answer."""
    revision = _revision(data)
    identity = [data.path, revision, data.hub_config, data.source_lang, data.target_lang, data.columns]
    copy = _remembered(data, identity)
    try:
        kept = read_json(copy, _FORMAT)
        if kept.get("check") == digest(kept.get("pairs")):
            return Stream(data.path, iter(kept["pairs"]))
    except DamagedFile:
        pass
    pairs = list(_download(data, revision, "test")["test"].pairs)
    write_json(copy, {"format": _FORMAT, "pairs": pairs, "check": digest(pairs)})
    return Stream(data.path, iter(pairs))


def _remembered(data: DataConfig, identity: object) -> Path:
    return Path(data.cache).expanduser() / "hub" / f"{digest(identity)}.json"


def _revision(data: DataConfig) -> str:
    """The data set's commit. One request with a short timeout: `datasets` would retry for minutes."""
    looks_like_file = re.search(r"\.(parquet|jsonl?|[ct]sv|txt|gz|xz)$", data.path.lower())
    if looks_like_file or not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", data.path, re.ASCII):
        raise OnevectorError(f"data.path: there is no file or folder {data.path}. Check the path.")

    import huggingface_hub

    remembered = _remembered(data, data.path)
    try:
        info = huggingface_hub.HfApi().dataset_info(data.path, timeout=_TIMEOUT_SECONDS)
    except huggingface_hub.errors.RepositoryNotFoundError as error:
        raise OnevectorError(
            f"data.path: {data.path} is neither a local path nor a data set that you can read on the Hub. "
            f"Check the spelling, or run `hf auth login` for a private one. {_USE_FILES}"
        ) from error
    except Exception as error:  # the HTTP library, and so its errors, changes between releases
        if remembered.exists():
            log.warning(f"The Hub does not answer, so {data.path} is used as it was when last seen.")
            return read_json(remembered, _FORMAT, "Delete it.")["revision"]
        raise OnevectorError(
            f"data.path: {data.path} is no local path, and the Hub does not give it ({describe(error)}). "
            f"Check the spelling and the network. {_USE_FILES}"
        ) from error
    if any(file.rfilename == f"{data.path.rpartition('/')[2]}.py" for file in info.siblings or []):
        raise OnevectorError(f"{data.path} {SCRIPT_ADVICE}")
    write_json(remembered, {"format": _FORMAT, "revision": info.sha})
    return str(info.sha)


def _download(data: DataConfig, revision: str, needed: str) -> dict[str, Stream]:
    """Every split if the needed one is "train", and else that one alone."""
    import datasets

    try:
        config = _choose_config(datasets.get_dataset_config_names(data.path, revision=revision), data)
        builder = datasets.load_dataset_builder(data.path, config, revision=revision)
        files = {str(name): paths for name, paths in builder.config.data_files.items()}
        if not (wanted := {name: files[name] for name in files if SPLIT_NAMES.get(name) == needed}):
            raise OnevectorError(f"{data.path} has no {needed} split, only {', '.join(files)}. {_USE_FILES}")
        # `datasets` would check a part against the sizes of the whole.
        part = {} if needed == "train" else {"data_files": wanted, "verification_mode": "no_checks"}
        splits = datasets.load_dataset(data.path, config, revision=revision, **part)
    except OnevectorError:
        raise
    except Exception as error:
        raise OnevectorError(
            f"Cannot load {data.path} from the Hub ({describe(error)}). Try again. {_USE_FILES}"
        ) from error
    streams = {}
    for name, records in splits.items():
        if name in SPLIT_NAMES:
            origin = f"{data.path} ({config}, {name})"
            rows = enumerate((row for batch in records.data.to_batches(4096) for row in batch.to_pylist()), 1)
            streams[SPLIT_NAMES[name]] = Stream(origin, record_pairs(rows, data, f"{origin}, row"))
    return streams


def _choose_config(names: list[str], data: DataConfig) -> str:
    # A config's language order need not be the direction of translation.
    pairs = [f"{data.source_lang}-{data.target_lang}", f"{data.target_lang}-{data.source_lang}"]
    wanted = [data.hub_config] if data.hub_config else [*pairs, "default"]
    by_lower_case = {name.lower(): name for name in names}
    for name in wanted:
        if name.lower() in by_lower_case:
            return by_lower_case[name.lower()]
    raise OnevectorError(
        f"{data.path} has no config '{wanted[0]}'. {suggest(wanted[0], names[:300])} "
        f"Set data.source_lang and data.target_lang, or data.hub_config. {_USE_FILES}"
    )
