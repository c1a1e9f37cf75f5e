"""An archive is unpacked whole, or refused."""

import io
import random
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import lines, read_corpus, write
from support.sentences import PAIRS

from onevector import OnevectorError

FIRST, SECOND = (lines(map("\t".join, half)).encode() for half in (PAIRS[:3], PAIRS[3:]))


def packed(name, members):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members:
                archive.writestr(member, content)
    else:
        with tarfile.open(name, "w:" + {"tgz": "gz", "tar": ""}.get(name[-3:], name.rpartition(".")[2])) as archive:
            for member, content in members:
                info = tarfile.TarInfo(member)
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return Path(name)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_no_member_vanishes(name):
    assert read_corpus(packed(name, [("train-1.tsv", FIRST), ("train..2.tsv", SECOND)])) == {"train": PAIRS}
    for second in ("../train-2.tsv", "train-1.tsv", str(Path("train-2.tsv").resolve())):
        with pytest.raises(OnevectorError, match=f"its member {second} is there twice, or lies outside"):
            read_corpus(packed(name, [("train-1.tsv", FIRST), (second, SECOND)]))
    assert not list(Path().rglob("train-2.tsv"))


@pytest.mark.parametrize("name", ["a.zip", "a.tgz", "a.tar.xz", "a.tar.bz2"])
def test_a_flipped_bit_is_refused_or_changes_nothing(name):
    whole, rng, refused = packed(name, [("1.tsv", FIRST), ("2.tsv", SECOND)]).read_bytes(), random.Random(0), 0
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] ^= 1 << rng.randrange(8)
        try:
            assert read_corpus(write(name, bytes(damaged))) == {"train": PAIRS}
        except OnevectorError:
            refused += 1
    assert refused > 30


def test_a_damaged_header_does_not_end_a_tar_early():
    content = bytearray(packed("a.tar", [("1.tsv", FIRST), ("2.tsv", SECOND)]).read_bytes())
    content[content.index(b"2.tsv")] ^= 1
    with pytest.raises(OnevectorError, match="broken archive"):
        read_corpus(write("a.tar", bytes(content)))


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_one_that_swells_is_refused_before_it_is_written_and_the_limit_can_be_raised(name, monkeypatch):
    monkeypatch.setattr("onevector.storage.archives._ALWAYS_FINE", 10**5)
    archive = packed(name, [("train.tsv", FIRST), ("filler.bin", bytes(3 * 10**6))])
    with pytest.raises(OnevectorError, match="raise data.max_unpacked_gb"):
        read_corpus(archive)
    assert not list(Path().rglob("filler.bin")) and read_corpus(archive, max_unpacked_gb=1) == {"train": PAIRS[:3]}
