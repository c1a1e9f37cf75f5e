import codecs
import csv
import gzip
import io
import json
import lzma
import unicodedata

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import lines, read_corpus, write, write_pairs

from onevector import OnevectorError
from onevector.config.schema import DataConfig
from onevector.data.sources.files import open_files
from onevector.storage.text import read_lines

PAIRS = [
    ("The kettle is on.", "La bouilloire chauffe déjà."),
    ('"Wait," she said; nobody did.', "« Attendez », dit-elle ; en vain."),
    ('A 5" nail, bent.', "Un clou tordu."),
    ("NA", "null"),
]
CLEAN = {"train": PAIRS}


def table(rows, delimiter=",", **options):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, lineterminator="\n", **options).writerows(rows)
    return content.getvalue()


def tabbed(rows):
    return lines("\t".join(row) for row in rows)


LAYOUTS = {
    "aligned": {"train.en": lines(p[0] for p in PAIRS), "train.fr": lines(p[1] for p in PAIRS)},
    "tsv": {"train.tsv": tabbed(PAIRS)},
    "csv": {"train.csv": table([("en", "fr"), *PAIRS])},
    "jsonl": {"train.jsonl": lines(json.dumps({"en": en, "fr": fr}, ensure_ascii=False) for en, fr in PAIRS)},
}
SAVES = {
    "clean": str.encode,
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "no final newline": lambda text: text[:-1].encode(),
    "blank lines at the end": lambda text: (text + "\n \n\n").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_way_of_saving_reads_the_same(layout, save):
    # Only the last file, so that the two sides of an aligned pair are saved differently.
    for name, text in LAYOUTS[layout].items():
        write(f"mes données/{name}", text)
    write(f"mes données/{name}", SAVES[save](text))
    assert read_corpus("mes données") == CLEAN


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_archives_and_upper_case_names(layout, suffix, pack):
    for name, text in LAYOUTS[layout].items():
        file = write(f"corpus/{(name + suffix).upper()}", pack(text.encode()))
    assert read_corpus("corpus", source_lang="EN") == read_corpus(file) == CLEAN


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", table(PAIRS)),
        ("a.csv", table([("EN", "FR"), *PAIRS], ";")),
        ("a.csv", table(PAIRS, ";", quoting=csv.QUOTE_ALL)),
        ("a.csv", "sep=;\n" + table([("en", "fr"), *PAIRS], ";")),
        ("a.csv", table([("My corpus", ""), ("", ""), ("English", "French"), *PAIRS[:2], ("", ""), *PAIRS[2:]])),
        ("a.csv", "My corpus\n\n" + table(PAIRS)),
        ("a.csv", table([("id", "fr", "en"), *((i, fr, en) for i, (en, fr) in enumerate(PAIRS))])),
        ("a.csv", table([("source", "target"), *PAIRS])),
        ("a.tsv", tabbed([("fr", "en"), *(pair[::-1] for pair in PAIRS)])),
        ("a.tsv", table(PAIRS, "\t")),
        ("fra.txt", tabbed((*pair, "CC-BY 2.0 (France) Attribution: tatoeba.org #1") for pair in PAIRS)),
        ("a.en-fr.txt", tabbed(PAIRS)),
        ("a.csv", table([("en", "fr"), *PAIRS]).replace("\n", "\r")),
        ("a.txt", tabbed(("eng", "fra", *pair) for pair in PAIRS)),
        ("a.json", json.dumps([{"translation": {"en": en, "fr": fr}} for en, fr in PAIRS], indent=1)),
        ("a.jsonl", lines(json.dumps({"id": 1, "translation": {"fr": fr, "en": en}}) for en, fr in PAIRS)),
    ],
)
def test_tables_as_people_lay_them_out(name, text):
    assert read_corpus(write(name, text)) == CLEAN


def test_parquet_shards_are_read_in_order(tmp_path):
    for shard in range(2):
        rows = [{"translation": {"en": en, "fr": fr}} for en, fr in PAIRS[2 * shard : 2 * shard + 2]]
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), f"train-0000{shard}-of-00002.parquet")
    assert read_corpus(tmp_path) == CLEAN


@pytest.mark.parametrize("name", ["valid", "val", "dev", "validation"])
@pytest.mark.parametrize("middle", ["", ".en-fr", ".fr-en"])
def test_the_usual_split_names(name, middle):
    for stem, pair in zip(["train", name, "test"], PAIRS, strict=False):
        write_pairs(f"corpus/{stem}{middle}", [pair])
    for stranger in ["train.de", "train.de-en.en", "train.de.txt", "README.txt", "._train.en"]:
        write(f"corpus/{stranger}", "nicht\n")
    assert read_corpus("corpus") == {"train": PAIRS[:1], "validation": PAIRS[1:2], "test": PAIRS[2:3]}


@pytest.mark.parametrize("stray", ["\r", "\u2028", "\x85", "\x0b", "\x0c"])
def test_a_stray_line_break_stays_inside_its_line(stray):
    pairs = [(f"one{stray}two", "un deux"), ("three", "trois")]
    write_pairs("train", pairs)
    assert read_corpus("train.en") == {"train": pairs}


def test_blank_lines_inside_keep_the_alignment():
    pairs = [("one", "un"), ("", ""), ("", "deux"), ("three", "trois")]
    write_pairs("train", pairs)
    assert read_corpus("train.en") == {"train": pairs}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train.en": "a\nb\nc\n", "train.fr": "a\nb\n"}, "train.en has 3 lines but .*train.fr has 2"),
        ({"train.en": "a\nb\n", "train.fr": "a\né\n".encode("cp1252")}, "train.fr, line 2: not UTF-8.*Save it"),
        ({"train.en": "a\n", "train.fr": "a\n".encode("utf-16-le")}, "train.fr, line 1: not UTF-8"),
        ({"train.en": "a\rb\rc\r", "train.fr": "a\rb\rc\r"}, "bare CR"),
        ({"train.en": "a\n", "train.de": "a\n"}, "no partner in 'fr'"),
        ({"train.en.gz": b"", "train.fr": "a\n"}, "train.en.gz has 0 lines"),
        ({"train.en.gz": gzip.compress(b"abc\n" * 99)[:-9], "train.fr": "a\n" * 99}, "train.en.gz is a broken"),
        ({"train.en.xz": lzma.compress(b"abc\n" * 99)[:-20], "train.fr": "a\n" * 99}, "train.en.xz is a broken"),
        ({"train-1.jsonl": '{"en": "a", "fr": "b"}\n', "train-2.jsonl": ""}, "train-2.jsonl is empty"),
        ({"train.parquet": b"PAR1"}, "train.parquet is not a whole Parquet"),
        ({"train.jsonl": '{"en": "a", "fr": "b"}\n{"en": "a"}\n'}, "line 2: 'fr' is not text, or is missing"),
        ({"train.jsonl": '{"en": "a", "fr": "b"}\n{"en": \n'}, "line 2: not valid JSON"),
        ({"train.jsonl": '{"en": ["a"], "fr": "b"}\n'}, "line 1: 'en' is not text"),
        ({"train.json": '[{"en": "a", "fr": "b"},\n{"en"]'}, "line 2: not valid JSON"),
        ({"train.json": '[["a", "b"]]'}, "row 1: expected an object"),
        ({"train.csv": "en,de\na,b\n"}, "line 1: expected 'en' and 'fr', but found en, de"),
        ({"train.csv": "en,fr\na,b\nc, d,e\nf,g\n"}, "line 3: 3 columns"),
        ({"train.csv": 'en,fr\na,b\n"c,d\ne,f\n'}, "line 3: a quotation mark"),
        ({"train.tsv": "one\tun\teins\ntwo\tdeux\tzwei\n"}, "no header says.*data.columns"),
        ({"train.fr-en.tsv": "un\tone\n"}, "no header says"),
        ({"train.tsv": "one\tun\n", "train.csv": "one,un\n"}, "two copies"),
        ({"corpus.py": "import datasets\n"}, "loading script.*Parquet"),
        ({"test.en": "a\n", "test.fr": "a\n"}, "no training data"),
    ],
)
def test_a_broken_corpus_names_the_file_line_and_remedy(files, message):
    for name, content in files.items():
        write(f"corpus/{name}", content)
    with pytest.raises(OnevectorError, match=message):
        read_corpus("corpus")


def test_the_order_of_unnamed_columns_is_said():
    stream = open_files(write("a.tsv", "7\tone\tun\n"), DataConfig()).read()["train"]
    assert list(stream.pairs) == [("one", "un")]
    assert stream.notes.columns == ["a.tsv has no header: column 2 is read as 'en' and column 3 is read as 'fr'"]


def test_an_archive_that_was_unpacked_but_kept_its_name_is_read():
    assert read_corpus(write("a.tsv.gz", tabbed(PAIRS))) == CLEAN


def test_columns_settle_an_ambiguous_table():
    assert read_corpus(write("a.tsv", "eins\tun\tone\n"), columns=(3, 2)) == {"train": [("one", "un")]}


SENTENCES = st.text("ab é,;\"'\\{}<=\u2028中", min_size=1, max_size=12).map(lambda text: f"x{text}y")


@given(st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=8), st.sampled_from(list(SAVES.values())))
def test_any_pairs_come_back_from_every_format(pairs, save):
    texts = {
        "comma.csv": table([("en", "fr"), *pairs]),
        "semicolon.csv": table([("en", "fr"), *pairs], ";"),
        "bare.tsv": tabbed([("en", "fr"), *pairs]),
        "flat.jsonl": lines(json.dumps({"en": en, "fr": fr}, ensure_ascii=False) for en, fr in pairs),
    }
    for name, text in texts.items():
        assert read_corpus(write(name, save(text))) == {"train": pairs}, name


@given(st.binary(max_size=60), st.sampled_from([b"", codecs.BOM_UTF16_LE, b"\x1f\x8b"]))
def test_any_bytes_give_whole_lines_or_a_message(content, start):
    try:
        found = list(read_lines(write("any.txt", start + content)))
    except OnevectorError as error:
        assert "any.txt" in str(error)
    else:
        assert all("\n" not in line and line.encode().decode() == line for line in found)
