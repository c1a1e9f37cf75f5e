"""A zip or tar archive, unpacked whole into the cache, or refused."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from xopen import xopen

from onevector.config.schema import DataConfig
from onevector.errors import OnevectorError, describe
from onevector.storage.files import file_digest, locked, replacing_folder

_MOST_GROWTH, _ALWAYS_FINE = 100, 10**8  # real text grows about fourfold


def is_archive(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(zip|tgz|tar(\.(gz|xz|bz2))?)$", path.name.lower()))


def unpacked(archive: Path, data: DataConfig) -> Path:
    """The folder that it holds."""
    folder, total = Path(data.cache).expanduser() / "archives" / file_digest(archive), 0
    limit = 1e9 * (data.max_unpacked_gb or 0) or max(_ALWAYS_FINE, _MOST_GROWTH * archive.stat().st_size)

    def place_for(name: str, size: int) -> Path:
        nonlocal total
        if (total := total + size) > limit:
            problem = f"it holds over its limit of {limit / 1e9:.3g} GB. If you trust it, raise data.max_unpacked_gb"
        elif size > 0.9 * shutil.disk_usage(new).free:
            problem = f"there is no room for {name} in {new.parent}. Free some space, or set data.cache"
        elif not (new / name).resolve().is_relative_to(new.resolve()) or (new / name).is_file():
            problem = f"its member {name} is there twice, or lies outside it. Unpack it yourself, and name the folder"
        else:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            return new / name
        raise OnevectorError(f"Cannot unpack {archive}: {problem}.")

    if not folder.exists():
        with locked(folder.parent, wait=True), replacing_folder(folder) as new:
            try:
                _unzip(archive, place_for) if archive.suffix.lower() == ".zip" else _untar(archive, new, place_for)
            except OnevectorError:
                raise
            except Exception as error:  # each format has errors of its own
                problem = f"it is a broken archive ({describe(error)})"
                raise OnevectorError(f"Cannot unpack {archive}: {problem}. Download it again.") from error
    while len(inside := [path for path in folder.iterdir() if path.name[0] not in "._"]) == 1 and inside[0].is_dir():
        folder = inside[0]
    return folder


def _unzip(archive: Path, place_for: Callable[[str, int], Path]) -> None:
    with zipfile.ZipFile(archive) as packed:
        for member in (member for member in packed.infolist() if member.file_size or not member.is_dir()):
            with packed.open(member) as content, place_for(member.filename, member.file_size).open("wb") as file:
                shutil.copyfileobj(content, file)


def _untar(archive: Path, folder: Path, place_for: Callable[[str, int], Path]) -> None:
    # Without its name, so that the content decides how it is compressed.
    with (
        archive.open("rb") as named,
        xopen(open(named.fileno(), "rb", closefd=False), "rb", threads=0) as stream,
        tarfile.open(fileobj=stream, mode="r|") as packed,
    ):
        for member in packed:
            place_for(member.name, member.size)
            packed.extract(member, folder, filter="data")
        # tarfile stops at a damaged header without a word, and never reads as far as gzip's checksum.
        if any(block.strip(b"\0") for block in iter(lambda: packed.fileobj.read(2**20), b"")):
            raise ValueError("a member's header is damaged")
