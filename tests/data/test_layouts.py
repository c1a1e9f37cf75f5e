"""Generated tables: each is read rightly, or refused with a setting that reads it rightly."""

import csv
import io
import json
import re
import shlex
import tracemalloc
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import lines, prepared, read_corpus, write, write_pairs
from support.sentences import CHINESE, ENGLISH, FRENCH, PAIRS, RUSSIAN

from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import DataConfig
from onevector.data.sources.files import open_files

INVENTED = [" ".join(word[::-1] + "o" for word in line.rstrip(".").lower().split()) + "." for line in FRENCH]
TARGETS = {"fr": ("French", FRENCH), "ru": ("Russian", RUSSIAN), "zh": ("Chinese", CHINESE), "xx": ("xx", INVENTED)}
EXTRAS = {
    "id": [f"s{i:03}" for i in range(6)],
    "index": list(map(str, range(6))),
    "score": [f"0.{i}7" for i in range(6)],
    "url": [f"https://example.org/{i}" for i in range(6)],
    "domain": ["news", "talks", "news", "law", "news", "talks"],
    "licence": [f"CC-BY 2.0 (France) Attribution: #{i}" for i in range(6)],
}
HEADERS = ["", "{code}", "{name}", "text_{code}", "translation.{code}", "source/target", "Query/Response", "a/b"]


def as_file(kind, header, rows):
    if kind == "jsonl":
        return write("a.jsonl", lines(json.dumps(dict(zip(header, row, strict=True))) for row in rows))
    content = io.StringIO()
    csv.writer(content, delimiter=kind).writerows([header, *rows] if header else rows)
    return write("a.tsv" if kind == "\t" else "a.csv", content.getvalue())


@settings(max_examples=300)
@given(st.sampled_from(list(TARGETS)), st.sampled_from(HEADERS), st.sampled_from([",", ";", "\t", "jsonl"]), st.data())
def test_a_table_is_read_rightly_or_its_advice_is(language, style, kind, data):
    sides = [("en", "English", ENGLISH), (language, *TARGETS[language])]
    style = style or "a/b" * (kind == "jsonl")
    names = style.split("/") if "/" in style else [style.format(code=code, name=name) for code, name, _ in sides]
    columns = [(name, side[2]) for name, side in zip(names, sides, strict=True)]
    columns += [(name, EXTRAS[name]) for name in data.draw(st.lists(st.sampled_from(list(EXTRAS)), unique=True))]
    columns += [("other", RUSSIAN)] * (language == "fr" and data.draw(st.booleans()))
    header, cells = zip(*data.draw(st.permutations(columns)), strict=True)
    file = as_file(kind, header if style else None, list(zip(*cells, strict=True)))
    try:
        found = read_corpus(file, target_lang=language)
    except OnevectorError as refusal:
        assert style not in HEADERS[1:6] and "\n  1: " in str(refusal)
        advice = re.search(r"'data\.columns=[^']*'|data\.columns=\[\d,\d\]", str(refusal))[0]
        chosen = loading.load(write("empty.yaml", ""), shlex.split(advice)).data.columns
        found = read_corpus(file, target_lang=language, columns=chosen)
    assert found == {"train": list(zip(ENGLISH, sides[1][2], strict=True))}


def test_nothing_is_advised_where_nothing_tells():
    file = write("a.tsv", lines(f"{line}\t{line}a\t{line}u" for line in INVENTED))
    with pytest.raises(OnevectorError, match="numbers in data.columns. The first rows") as refusal:
        read_corpus(file, source_lang="xx", target_lang="yy")
    assert "data.columns=" not in str(refusal.value)


def test_a_column_of_ids_is_not_indonesian():
    rows = [f"s{i}\t{en}\tKalimat yang {'sangat ' * i}panjang." for i, en in enumerate(ENGLISH)]
    found = read_corpus(write("a.tsv", lines(["id\ten\tIndonesian", *rows])), target_lang="id")
    assert found["train"][0] == (ENGLISH[0], "Kalimat yang panjang.")


@pytest.mark.parametrize("cell", ["__NULL__", "\\N", "#N/A", "#VALUE!", "<null>", "NULL", "nan", "None", "N/A"])
def test_a_placeholder_is_an_empty_side_and_is_never_held_out(cell):
    pairs = [(f"{en} {i}", cell if i % 3 == 0 else f"{fr} {i}") for i in range(30) for en, fr in PAIRS]
    data = prepared(write("a.tsv", lines(map("\t".join, pairs))))
    assert data.manifest["dropped"]["an empty side"] == 60 and cell not in dict(data.sentences("test")).values()
    assert read_corpus(write("b.tsv", "en\tde\nzero\tnull\n"), target_lang="de") == {"train": [("zero", "null")]}


@pytest.mark.parametrize(("kind", "line"), [(",", 4), ("\t", 4), ("jsonl", 3)])
def test_a_nul_is_named_with_its_line(kind, line):
    rows = [(en, fr + "\0" * (i == 2)) for i, (en, fr) in enumerate(PAIRS)]
    with pytest.raises(OnevectorError, match=f"line {line}: .* a NUL"):
        read_corpus(as_file(kind, ("en", "fr"), rows))


@pytest.mark.parametrize("header", [[], ["text"]])
@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize("mark", ["; ", ", ", " has 1,500 "])
@pytest.mark.parametrize("marked", [1, 6])
def test_an_echos_single_column_is_never_cut(header, quote, mark, marked):
    texts = [f"{line[:-1]}{mark}then it rains." if i < marked else line for i, line in enumerate(ENGLISH)]
    file = write("a.csv", lines([*header, *(quote + text + quote for text in texts)]))
    assert read_corpus(file, task="echo") == {"train": list(zip(texts, texts, strict=True))}


@pytest.mark.parametrize(
    ("language", "text"),
    [("sr", "Kiša je konačno prestala, pa idemo napolje."), ("uz", "Ёмғир ниҳоят тўхтади, биз чиқамиз.")],
)
def test_a_language_in_another_of_its_scripts_earns_no_word(language, text):
    write_pairs("train", [(line, text + " " * i) for i, line in enumerate(ENGLISH)])
    Path("train.fr").rename(f"train.{language}")
    stream = open_files(Path("train.en"), DataConfig(target_lang=language)).read()["train"]
    assert len(list(stream.pairs)) == 6 and not stream.notes.warnings


RECORDS = [{"en": en, "fr": fr} for en, fr in PAIRS]


@pytest.mark.parametrize("indent", [None, 1])
def test_records_under_one_key_are_read_and_a_second_array_is_refused(indent):
    assert read_corpus(write("a.json", json.dumps({"v": 1, "data": RECORDS}, indent=indent))) == {"train": PAIRS}
    with pytest.raises(OnevectorError, match="more arrays or objects follow"):
        read_corpus(write("a.json", json.dumps({"train": RECORDS, "test": RECORDS}, indent=indent)))
    assert read_corpus(write("a.jsonl", lines(json.dumps({"spans": [{}]} | r) for r in RECORDS))) == {"train": PAIRS}


def test_a_large_array_is_read_a_few_records_at_a_time():
    file = write("a.json", json.dumps([record | {"note": "x" * 2000} for record in RECORDS] * 2000))
    assert read_corpus(file, check=False) == {"train": PAIRS * 2000}
    tracemalloc.start()
    first = list(islice(open_files(file, DataConfig(check=False)).read()["train"].pairs, 6))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first == PAIRS and peak < file.stat().st_size / 2
