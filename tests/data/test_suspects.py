"""Files that are right on average, and wrong in part. Each gives the right pairs, or is refused."""

import json
from itertools import product

import pytest
from support import lines, prepared, read_corpus, write, write_pairs
from support.sentences import ENGLISH, FRENCH, RUSSIAN

from onevector import OnevectorError
from onevector.data.sources.generated import generate


def many(sentences):
    """216 lines of uneven lengths."""
    return [
        " ".join(sentences[place] for place in places[: 1 + sum(places) % 3]) for places in product(range(6), repeat=3)
    ]


EN, FR, RU = map(many, (ENGLISH, FRENCH, RUSSIAN))
PAIRS = list(zip(EN, FR, strict=True))


def table(name, rows):
    return write(name, lines(map("\t".join, rows)))


@pytest.mark.parametrize("label", [lambda a, b: [a, b], lambda a, b: [f"{a}-{b}"]], ids=["two columns", "one"])
def test_only_the_rows_that_name_our_direction_are_read(label):
    texts = {"en": EN, "fr": FR, "ru": RU}
    directions = [("en", "ru"), ("fr", "en"), ("en", "fr")]
    rows = [[*label(a, b), texts[a][row], texts[b][row]] for row in range(216) for a, b in directions]
    header = [*(["source_lang", "target_lang"] if len(rows[0]) == 4 else ["pair"]), "source", "target"]
    assert read_corpus(table("a.tsv", [header, *rows])) == {"train": PAIRS}


def test_a_stretch_in_the_other_direction_is_left_out_though_no_label_says_so():
    rows = [("source", "target"), *PAIRS, *PAIRS, *(pair[::-1] for pair in PAIRS[:100]), *PAIRS]
    found = read_corpus(table("a.tsv", rows))["train"]
    assert set(found) == set(PAIRS) and len(found) > 2.9 * len(PAIRS)


def test_a_column_of_labels_is_no_source_whatever_its_name():
    rows = [("source", "text", "target"), *((["web", "news"][row % 2], *pair) for row, pair in enumerate(PAIRS))]
    with pytest.raises(OnevectorError, match=r"data.columns=\[text, target\]"):
        read_corpus(table("a.tsv", rows))


def test_rows_whose_cells_have_moved_are_left_out_and_the_first_is_named():
    rows = [(str(row), *pair, "checked") for row, pair in enumerate(PAIRS)]
    rows = [cells[1:] if row % 10 == 9 else cells for row, cells in enumerate(rows)]
    manifest = prepared(table("a.tsv", [("id", "en", "fr", "note"), *rows])).manifest
    assert manifest["dropped"]["cells in the wrong columns"] == 21 and "a.tsv, line 11" in manifest["warnings"][0]


def test_a_slip_that_a_later_blank_line_ends_is_placed_and_is_refused_in_a_test_set():
    sources, targets = map(list, zip(*generate(900), strict=True))
    sources.insert(100, "")
    targets.insert(300, "")
    write_pairs("corpus/train", list(zip(sources, targets, strict=True)))
    found = read_corpus("corpus")["train"]
    assert {pair for pair in found if all(pair)} <= set(generate(900)) and len(found) > 680
    assert "lines 101 to 30" in prepared("corpus").manifest["warnings"][0]
    assert len(read_corpus("corpus", drop_suspects=False)["train"]) == 901
    write_pairs("corpus/test", list(zip(sources, targets, strict=True)))
    with pytest.raises(OnevectorError, match="test.en, lines 101 to.*data.drop_suspects=false"):
        prepared("corpus")


@pytest.mark.parametrize(
    ("train", "test"), [("traindata", "testdata"), ("dataset_train", "dataset_test"), ("MyTrainSet", "MyTestSet")]
)
def test_a_split_is_found_inside_a_longer_name(train, test):
    table(f"corpus/{train}.tsv", [("en", "fr"), *PAIRS[:200]])
    table(f"corpus/{test}.tsv", [("en", "fr"), *PAIRS[200:]])
    assert read_corpus("corpus") == {"train": PAIRS[:200], "test": PAIRS[200:]}


def test_a_direction_with_to_and_codes_with_regions_are_read():
    table("to/en-to-fr.tsv", PAIRS)
    write("regions/text.en-GB.txt", lines(EN)), write("regions/text.fr-CA.txt", lines(FR))
    assert read_corpus("to") == read_corpus("regions") == {"train": PAIRS}


@pytest.mark.parametrize("indent", [None, 2])
def test_pairs_after_other_data_and_inside_documents_are_read(indent):
    records = [{"en": source, "fr": target} for source, target in PAIRS]
    with_header = {"meta": {"authors": [{"name": "x"}], "version": 2}, "data": records}
    talks = [{"title": f"Talk {start}", "turns": records[start : start + 8]} for start in range(0, 216, 8)]
    for content in (with_header, talks):
        assert read_corpus(write("a.json", json.dumps(content, indent=indent))) == {"train": PAIRS}


@pytest.mark.parametrize(
    ("path", "languages"),
    [
        ("multi30k", {"target_lang": "de"}),
        ("wmt14-en-fr/newstest2014.en", {}),
        ("europarl-en-fr", {"max_pairs": 20_000}),
    ],
)
def test_real_corpora_lose_nothing_as_suspect(path, languages, corpora):
    assert read_corpus(corpora / path, **languages) == read_corpus(corpora / path, **languages, drop_suspects=False)
