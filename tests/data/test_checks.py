"""What was read is checked in one place. Advice must work when it is pasted."""

import json
import re
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from support import lines, prepared, read_corpus, write, write_pairs
from support.sentences import CHINESE, ENGLISH, FRENCH, PAIRS, RUSSIAN

import onevector
from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import DataConfig
from onevector.data.sources.files import open_files
from onevector.data.sources.generated import generate


def warnings_of(path, **settings):
    streams = open_files(Path(path), DataConfig(**settings)).read().values()
    return [warning for stream in streams if list(stream.pairs) for warning in stream.notes.warnings]


def as_advised(path, **settings):
    with pytest.raises(OnevectorError) as refusal:
        read_corpus(path, **settings)
    advice = re.search(r"'data\.columns=[^']*'|data\.columns=\[\d,\d\]", str(refusal.value))[0]
    columns = loading.load(write("empty.yaml", ""), shlex.split(advice)).data.columns
    return read_corpus(path, **settings | {"columns": columns})["train"]


@pytest.mark.parametrize(("language", "text", "name"), [("fr", FRENCH, "French"), ("ru", RUSSIAN, "Russian")])
@pytest.mark.parametrize("split", ["train", "test"])
def test_exchanged_files_are_refused_in_any_split(split, language, text, name):
    for stem, sides in ({"train": (ENGLISH, text)} | {split: (text, ENGLISH)}).items():
        write(f"corpus/{stem}.en", lines(sides[0]))
        write(f"corpus/{stem}.{language}", lines(sides[1]))
    with pytest.raises(OnevectorError, match=f"{split}.en, line 1 .* read as English but is {name}.*data.check=false"):
        read_corpus("corpus", target_lang=language)
    assert read_corpus("corpus", target_lang=language, check=False)[split][0][0] == text[0]


@pytest.mark.parametrize(("language", "text"), [("fr", FRENCH), ("ru", RUSSIAN), ("zh", CHINESE)])
def test_the_text_and_not_the_files_name_decides_the_direction(language, text):
    pairs = list(zip(text, ENGLISH, strict=True))
    table = write(f"{language}_fixed.txt", lines(map("\t".join, pairs)))
    assert read_corpus(table, source_lang=language, target_lang="en") == {"train": pairs}
    assert read_corpus(table, target_lang=language) == {"train": [pair[::-1] for pair in pairs]}


def test_mislabelled_records_are_refused_with_their_names():
    write("a.jsonl", lines(json.dumps({"en": fr, "fr": en}) for en, fr in PAIRS))
    assert as_advised("a.jsonl") == PAIRS


def test_row_numbers_are_never_sentences_and_a_header_above_them_is_never_a_pair():
    rows = [f"{i}\t{fr}\t{en}\t[70, 8{i}]" for i, (en, fr) in enumerate(PAIRS)]
    table = write("a.tsv", lines(["index\toriginal\ttranslation\tscores", *rows]))
    assert as_advised(table) == read_corpus(table, columns=(3, 2))["train"] == PAIRS
    with pytest.raises(OnevectorError, match=r"a.tsv, line 3 \('1'\) is a row number.*data.columns"):
        read_corpus(table, columns=(1, 2))


def test_language_codes_are_never_sentences():
    table = write("a.tsv", lines(f"eng\tfra\t{en}\t{fr}" for en, fr in PAIRS))
    with pytest.raises(OnevectorError, match=r"line 1 \('eng'\) is a language's name or code"):
        read_corpus(table, columns=(1, 2))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (RUSSIAN, "train.fr, line 1 .* read as French, but the text there looks like .*data.target_lang"),
        (ENGLISH[::-1], "looks like English"),
        (["fr", *FRENCH[1:]], r"line 1 \('fr'\) may be a header"),
        ([*FRENCH[:2], "<br/>", *FRENCH[3:]], "line 3 .* is only a tag"),
        ([f"doc_{7 * i}.s4" for i in range(6)], "a number or a code"),
    ],
)
def test_what_is_doubtful_loads_with_a_warning(target, message):
    write_pairs("train", list(zip(ENGLISH, target, strict=True)))
    (warning,) = warnings_of("train.en")
    assert re.search(message, warning)


@pytest.mark.parametrize(
    ("languages", "pairs"),
    [
        (("en", "fr"), PAIRS),
        (("en", "fr"), [("Yes.", "Oui.")]),
        (("en", "fr"), [("French farmers are angry", "Italiens et Grecs sont en colère"), *PAIRS]),
        (("en", "fr"), [("Secondly, taxes", "Allemands !"), *PAIRS]),
        (("en", "xx"), list(generate(50))),
        (("src", "tgt"), [(f"{i} {i * i}", f"{i * i} {i}") for i in range(9)]),
        (("src", "tgt"), list(zip(RUSSIAN, CHINESE, strict=True))),
    ],
)
def test_valid_data_earns_no_word(languages, pairs):
    for side, language in enumerate(languages):
        write(f"corpus/train.{language}", lines(pair[side] for pair in pairs))
    assert not warnings_of("corpus", source_lang=languages[0], target_lang=languages[1])


def test_real_corpora_earn_no_word(corpora):
    for name, target in (("multi30k", "de"), ("multi30k", "fr"), ("tatoeba-en-fr/fra.txt.gz", "fr")):
        assert not warnings_of(corpora / name, target_lang=target)


def test_the_unit_comes_from_the_text_whatever_its_code():
    write("corpus/train.cn", lines(CHINESE))
    write("corpus/train.en", lines(ENGLISH))
    assert prepared("corpus", source_lang="cn", target_lang="en").unit == "characters"


def test_document_markup_is_dropped_and_counted_and_xml_is_named():
    markup = [("<doc id='1'>",) * 2, ("<url>http://example.org/1</url>",) * 2]
    write_pairs("corpus/train.tags", [*markup, *PAIRS, ("</doc>",) * 2, ("<b>Stop</b>", "<b>Halte</b>")])
    for language in ("en", "fr"):
        write(f"corpus/tst2010.en-fr.{language}.xml", '<seg id="1">x</seg>\n')
    assert read_corpus("corpus") == {"train": [*PAIRS, ("<b>Stop</b>", "<b>Halte</b>")]}
    manifest = prepared("corpus").manifest
    assert 3 in manifest["dropped"].values() and "en-fr.en.xml is XML" in manifest["reading"]["warnings"][0]


def test_a_missing_value_is_an_empty_side_and_a_cell_may_hold_a_line_break():
    write("a.jsonl", '{"en": "Hello.", "fr": NaN}\n')
    assert read_corpus("a.jsonl") == {"train": [("Hello.", "")]}
    assert not warnings_of(write("a.csv", 'en,fr\n"Yes, sir.\nAt once.","Oui, monsieur.\nTout de suite."\n'))


@pytest.mark.parametrize("name", ["medieval", "new_testament", "web-dev-forum"])
def test_a_name_that_only_happens_to_hold_a_splits_is_the_training_text(name):
    file = write(f"corpus/{name}.tsv", lines(map("\t".join, PAIRS)))
    assert read_corpus(file) == read_corpus("corpus") == {"train": PAIRS}


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_an_archive_is_read_as_the_folder_that_it_holds(kind):
    write_pairs("download/v1/books/train", PAIRS[:4])
    write_pairs("download/v1/books/test", PAIRS[4:])
    archive = Path(shutil.make_archive("books", kind, "download"))
    assert read_corpus(archive) == {"train": PAIRS[:4], "test": PAIRS[4:]}
    with pytest.raises(OnevectorError, match="Cannot unpack .*Download it again"):
        read_corpus(write(archive, archive.read_bytes()[:99]))


def test_an_archive_cannot_write_outside_its_folder():
    with tarfile.open("a.tar", "w") as archive:
        archive.add(write("inside.tsv", "a\tb\n"), "../../outside.tsv")
    with pytest.raises(OnevectorError, match="Cannot unpack"):
        read_corpus("a.tar")
    assert not list(Path().rglob("outside.tsv"))


def test_an_unprintable_rare_character_is_named_by_its_code_point():
    write_pairs("corpus/train", [*generate(400), ("the king\u200b", "lo rego")])
    assert "such as U+200B." in prepared("corpus", tokenizer={"byte_fallback": False}).manifest["warnings"][-1]


@pytest.mark.parametrize(
    "files",
    [
        {"sentences.txt": lines(ENGLISH)},
        {"train.en": lines(ENGLISH)},
        {"train.en": lines(ENGLISH), "train.fr": lines(FRENCH)},
        {"a.csv": lines(["id,text", *(f"{i},{text}" for i, text in enumerate(ENGLISH))])},
        {"a.jsonl": lines(json.dumps({"translation": {"fr": fr, "en": en}}) for en, fr in PAIRS)},
        {"fra.txt": lines(map("\t".join, PAIRS))},
    ],
    ids=" ".join,
)
def test_an_echo_needs_only_sentences(files):
    for name, text in files.items():
        write(f"corpus/{name}", text)
    for path in ("corpus", f"corpus/{next(iter(files))}"):
        data = prepared(path, task="echo")
        pairs = [*data.sentences("test"), *data.sentences("validation"), *map(data.training_pair, range(4))]
        assert sorted(pairs) == sorted(zip(ENGLISH, ENGLISH, strict=True))
        assert not [warning for warning in data.manifest["warnings"] if "same text" in warning]


@pytest.mark.parametrize(
    ("form", "named"),
    [
        ("<pad> {}</s>", "special tokens"),
        ("fra_Latn {}", "a language tag"),
        ("{} \uffed!", "joiners"),
        ("0 ||| {} ||| -0.4", "n-best"),
        ('{{"translation": "{}",}}', "JSON"),  # which is broken, or its text would be read
        ("{} l&apos;an", "HTML entities"),
        ("0.9\t{}", "tabs"),
        (str.lower, "lower case"),
        (dict(zip(FRENCH, ENGLISH, strict=True)).get, "looks like English, and .* like French"),
    ],
)
def test_marked_up_outputs_are_scored_as_they_are_with_a_warning(form, named):
    output = write("out.fr", lines(map(form if callable(form) else form.format, FRENCH)))
    results = onevector.score(ENGLISH, FRENCH, {"a": output, "clean": FRENCH})
    (warning,) = results["warnings"]
    assert re.search(f"out.fr .*{named}", warning) and results["systems"]["a"]["bleu"] < 99
