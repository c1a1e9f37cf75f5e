"""A zip or tar archive, unpacked whole into the cache, or refused."""

import re
import shutil
import tarfile
import zipfile
from pathlib import Path

from onevector.config.schema import DataConfig
from onevector.errors import OnevectorError, describe
from onevector.storage.files import file_digest, locked, replacing_folder
from onevector.storage.text import open_unpacked

_MOST_GROWTH = 100  # times its own size. Real text grows about fourfold.
_ALWAYS_FINE = 10**8  # bytes


def is_archive(path: Path) -> bool:
    return path.is_file() and bool(re.search(r"\.(zip|tgz|tar(\.(gz|xz|bz2))?)$", path.name.lower()))


def unpacked(archive: Path, data: DataConfig) -> Path:
    """The folder that it holds."""
    folder = Path(data.cache).expanduser() / "archives" / file_digest(archive)
    limit = 1e9 * (data.max_unpacked_gb or 0) or max(_ALWAYS_FINE, _MOST_GROWTH * archive.stat().st_size)
    if not folder.exists():
        with locked(folder.parent, wait=True), replacing_folder(folder) as new:
            _Unpacker(archive, new, limit).run()
    return _innermost(folder)


def _innermost(folder: Path) -> Path:
    """Archives often wrap their files in a folder or two."""
    inside = [path for path in folder.iterdir() if not path.name.startswith((".", "_"))]
    if len(inside) == 1 and inside[0].is_dir():
        return _innermost(inside[0])
    return folder


class _Unpacker:
    def __init__(self, archive: Path, folder: Path, limit: float):
        self.archive = archive
        self.folder = folder
        self.limit = limit  # bytes
        self.written = 0

    def run(self) -> None:
        try:
            if self.archive.suffix.lower() == ".zip":
                self._unzip()
            else:
                self._untar()
        except OnevectorError:
            raise
        except Exception as error:  # each format has errors of its own
            raise self._refusal(f"it is a broken archive ({describe(error)}). Download it again.") from error

    def _refusal(self, problem: str) -> OnevectorError:
        return OnevectorError(f"Cannot unpack {self.archive}: {problem}")

    def _place_for(self, name: str, size: int) -> Path:
        """Where a member goes, once it is known to be safe to write."""
        path = self.folder / name
        self.written += size
        if self.written > self.limit:
            raise self._refusal(
                f"it holds over its limit of {self.limit / 1e9:.3g} GB. If you trust it, raise data.max_unpacked_gb."
            )
        if size > 0.9 * shutil.disk_usage(self.folder).free:
            raise self._refusal(
                f"there is no room for {name} in {self.folder.parent}. Free some space, or set data.cache."
            )
        if not path.resolve().is_relative_to(self.folder.resolve()) or path.is_file():
            raise self._refusal(
                f"its member {name} is there twice, or lies outside it. Unpack it yourself, and name the folder."
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _unzip(self) -> None:
        with zipfile.ZipFile(self.archive) as packed:
            for member in packed.infolist():
                if member.is_dir() and not member.file_size:
                    continue
                with (
                    packed.open(member) as content,
                    self._place_for(member.filename, member.file_size).open("wb") as file,
                ):
                    shutil.copyfileobj(content, file)

    def _untar(self) -> None:
        with open_unpacked(self.archive) as stream, tarfile.open(fileobj=stream, mode="r|") as packed:
            for member in packed:
                self._place_for(member.name, member.size)
                packed.extract(member, self.folder, filter="data")
            # tarfile stops at a damaged header without a word, and never reads as far as gzip's checksum.
            while rest := packed.fileobj.read(2**20):
                if rest.strip(b"\0"):
                    raise ValueError("a member's header is damaged")
