"""Folders, headers and directions as public corpora have them: each is read rightly, or asked about."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from support import lines, prepared, read_corpus, stage, write, write_pairs

from onevector import OnevectorError
from onevector.config import loading
from onevector.config.schema import TokenizerConfig
from onevector.data.scripts import default_unit
from onevector.data.sources.generated import generate
from onevector.data.tokenizer import UNKNOWN, Tokenizer
from onevector.evaluation.sentence_stats import default_bleu_tokenizer
from onevector.storage import files

PAIRS = [("The kettle is on.", "La bouilloire chauffe."), ("We leave at six.", "Nous partons à six heures.")]
MANY = list(generate(400))


def folder(*names):
    """Each file holds one line: its own name."""
    for name in names:
        write(f"corpus/{name}", f"{name}\n")


def pairs_of(*stems, languages=("en", "fr")):
    return [f"{stem}.{language}" for stem in stems for language in languages]


def after_pasting(path, settings, key, which=0):
    """The corpus, read with the setting that its refusal prints."""
    with pytest.raises(OnevectorError) as refusal:
        read_corpus(path, **settings)
    found = re.findall(rf"'data\.{key}=[^']*'|data\.{key}=\[\d,\d\]", str(refusal.value))[which]
    data = loading.load(write("empty.yaml", ""), shlex.split(found)).data
    return read_corpus(path, **settings, **{key: getattr(data, key)})


@pytest.mark.parametrize(
    ("names", "languages", "sources"),
    [
        (
            pairs_of("europarl.fr-en", "newstest2013", "newstest2014"),
            "en fr",
            ["europarl.fr-en.en", "newstest2013.en", "newstest2014.en"],
        ),
        (pairs_of("train", "train.tok", "train.bpe", "test", "test.tok"), "en fr", ["train.en", "test.en"]),
        (pairs_of("train", "test", "old/train", "old/test"), "en fr", ["train.en", "test.en"]),
        (pairs_of("train", "train (1)"), "en fr", ["train.en"]),
    ],
)
def test_a_folder_in_doubt_is_refused_with_a_setting_that_works(names, languages, sources):
    folder(*names)
    settings = dict(zip(("source_lang", "target_lang"), languages.split(), strict=True))
    assert [source for pairs in after_pasting("corpus", settings, "files").values() for source, _ in pairs] == sources


@pytest.mark.parametrize(
    ("source", "target", "languages"),
    [
        ("src-@.txt", "tgt-@.txt", "src tgt"),
        ("en.@", "zh.@", "en zh"),
        ("@/English.txt", "@/Français.txt", "en fr"),
        ("eng/@.txt", "fra/@.txt", "English fr"),
        ("@_english.txt", "@_tagalog.txt", "en fil"),
        ("@.en", "@.fil", "en tl"),
    ],
)
def test_files_pair_up_wherever_their_names_have_a_code_or_a_name(source, target, languages):
    pairs = {split: [(source.replace("@", split), target.replace("@", split))] for split in ("train", "test")}
    folder(*pairs["train"][0], *pairs["test"][0])
    assert read_corpus("corpus", **dict(zip(("source_lang", "target_lang"), languages.split(), strict=True))) == pairs


def test_copies_are_known_by_their_text_and_other_files_by_holding_no_pairs():
    write_pairs("corpus/a", MANY[:50])
    write("corpus/stats.json", '{"lines": 50, "words": 900}')
    write("corpus/vocab.txt", "the\ndog\n")
    assert read_corpus("corpus") == {"train": MANY[:50]}
    write_pairs("corpus/b", [(en.upper(), fr.replace("s ", "@@ s ")) for en, fr in MANY[:40]])
    assert after_pasting("corpus", {}, "files") == {"train": MANY[:50]}


@pytest.mark.parametrize(
    "names",
    [pairs_of("wiki.dev", "wiki.devtest", "wiki.test"), ["tst2012.en.txt", "tst2012.fr.txt", *pairs_of("tst2013")]],
)
def test_a_likely_test_set_is_never_the_training_text_unasked(names):
    folder(*names)
    with pytest.raises(OnevectorError, match=r"may be a test set.*train: \[\[SOURCE, TARGET\]\]"):
        read_corpus("corpus")


@pytest.mark.parametrize(
    ("names", "count"),
    [
        (pairs_of("europarl-v7.fr-en"), 1),
        (pairs_of("part-1", "part-2"), 2),
        (pairs_of("news/train", "ted/train"), 2),
        (pairs_of("books", "subtitles"), 2),
    ],
)
def test_shards_and_separate_corpora_are_still_joined(names, count):
    folder(*names)
    assert len(read_corpus("corpus")["train"]) == count


@pytest.mark.parametrize(
    ("stem", "source", "target"),
    [
        ("Demo.en-pt_BR", "en", "pt_BR"),
        ("train.en-pt-BR", "en", "pt-BR"),
        ("train.en_XX-zh_CN", "en_XX", "zh_CN"),
        ("train", "khm_Khmr", "eng_Latn"),
        ("train.pt-BR-pt", "pt-BR", "pt"),
    ],
)
def test_regional_and_three_letter_codes(stem, source, target):
    folder(*pairs_of(stem, languages=(source, target)))
    assert read_corpus("corpus", source_lang=source, target_lang=target) == {
        "train": [(f"{stem}.{source}", f"{stem}.{target}")]
    }


def test_another_language_pair_is_not_read():
    for language in ("khm", "vie"):
        write(f"corpus/en-{language}/train.tsv", f"en\t{language}\nHello there.\tIn {language}.\n")
    assert read_corpus("corpus", target_lang="vie") == {"train": [("Hello there.", "In vie.")]}
    with pytest.raises(OnevectorError, match="expected 'en' and 'vie', but found en, khm"):
        read_corpus("corpus/en-khm/train.tsv", target_lang="vie")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": ["a.en", "a.fr"]}, r"brackets of their own: 'data.files.train=\[\[a.en, a.fr\]\]'"),
        ({"train": [["a.en", "b.fr"]]}, "data.files.train: there is no file corpus/b.fr"),
        ({"train": [["a.en", "a.fr"]], "test": [["a.en", "a.fr"]]}, "data.files.test: corpus/a.en is named twice"),
    ],
)
def test_a_mistake_in_data_files_is_named(files, message):
    folder("a.en", "a.fr")
    with pytest.raises(OnevectorError, match=message):
        read_corpus("corpus", files=files)
    with pytest.raises(OnevectorError, match="data.path is generated"):
        prepared("generated", files=files)


@pytest.mark.parametrize(
    ("name", "target", "source_lang"),
    [
        ("eng-fra.txt", "Il pleut.", "fr"),
        ("fra.txt", "Il pleut.", "fr"),
    ],
)
def test_a_table_that_seems_to_run_the_other_way_is_asked_about(name, target, source_lang):
    write(name, f"It rains.\t{target}\n")
    assert after_pasting(name, {"source_lang": source_lang, "target_lang": "en"}, "columns") == {
        "train": [(target, "It rains.")]
    }
    assert read_corpus(name, source_lang="eng", target_lang={"fr": "fra"}.get(source_lang, "zh")) == {
        "train": [("It rains.", target)]
    }


@pytest.mark.parametrize(
    "header",
    [
        "Francais,Anglais",
        "French (France),English (US)",
        "French words/sentences,English words/sentences",
        "fra,eng",
        "text_fr,text_en",
        "fr_CA,en-GB",
        "Französisch,Englisch",
    ],
)
def test_headers_name_languages_in_many_ways(header):
    assert read_corpus(write("a.csv", lines([header, *(f"{fr},{en}" for en, fr in PAIRS)]))) == {"train": PAIRS}


def test_any_language_is_known_by_its_name():
    found = read_corpus(write("a.tsv", "english\tvietnamese\nHello.\tXin chào.\n"), source_lang="vi", target_lang="en")
    assert found == {"train": [("Xin chào.", "Hello.")]}


@pytest.mark.parametrize("header", ["input,output", "Question,Answer", "sentence1,sentence2", "left,right"])
def test_an_unknown_header_is_asked_about(header):
    write("a.csv", lines([header, *map(",".join, PAIRS)]))
    assert after_pasting("a.csv", {}, "columns") == {"train": PAIRS}
    assert after_pasting("a.csv", {}, "columns", which=1) == {"train": [tuple(header.split(",")), *PAIRS]}


def test_a_row_that_only_looks_like_a_header_loses_no_pair():
    pairs = [("Hello", "Bonjour"), PAIRS[0], ("English", "Français"), PAIRS[1]]
    assert after_pasting(write("a.tsv", lines(map("\t".join, pairs))), {}, "columns") == {"train": pairs}


@pytest.mark.parametrize("before", [0, 500])
def test_a_quoted_cell_reads_the_same_on_any_line(before):
    write("a.tsv", "en\tfr\n" + "Plain.\tSimple.\n" * before + '"She said ""no""."\t"Elle dit ""non""."\n')
    assert read_corpus("a.tsv")["train"][-1] == ('She said "no".', 'Elle dit "non".')


def test_a_repeated_header_is_counted_and_a_stray_quote_is_warned_of():
    rows = ["en,fr", *map(",".join, MANY[:50]), "en,fr", '"One,Un', "Two,Deux", 'Three",Trois']
    manifest = prepared(write("a.csv", lines(rows))).manifest
    assert manifest["dropped"]["a repeated header"] == 1
    assert "a.csv, line 53: a quotation mark joins lines 53 to 55" in manifest["warnings"][0]


@pytest.mark.parametrize(
    ("text", "unit", "tokenizer"),
    [
        *((text, "characters", "char") for text in ("ฝนตกแล้ว", "ភ្លៀងធ្លាក់", "ຝົນຕົກ", "မိုးရွာနေတယ်")),
        *((text, "characters", "zh") for text in ("下雨了。", "落緊雨。", "我有2个iPad和一台电脑。")),
        ("東京は今日雨が降る。", "characters", "ja-mecab"),
        ("비가 옵니다.", "words", "ko-mecab"),
        *((text, "words", "13a") for text in ("बारिश हो रही है।", "Está chovendo.", "xià yǔ le", "los kanos", "1 2")),
    ],
)
def test_the_script_decides_the_unit_and_the_bleu_tokenizer(text, unit, tokenizer):
    assert (default_unit([text]), default_bleu_tokenizer([text])) == (unit, tokenizer)


def test_words_keep_their_vowel_signs_and_an_older_vocabulary_keeps_its_rule():
    sentence = "किसान नाव रंगता है।"
    vocabulary = Tokenizer.learn([("x", sentence)], TokenizerConfig(kind="words")).target
    assert vocabulary.tokens(vocabulary.encode([sentence])[0]) == [" किसान", " नाव", " रंगता", " है", "।"]
    older = Tokenizer.from_bytes("words", ["न\n\uffedा\uffed\nव".encode()]).target
    assert older.encode(["नाव"]) == [[4, 5, 6]]


def test_rare_characters_are_counted_and_can_be_kept():
    write_pairs("corpus/train", [*MANY, ("the king", "Ä 7")])
    write_pairs("corpus/test", [("a queen", "Ä"), ("a dog", "lo kano")])
    (warning,) = prepared("corpus", tokenizer={"keep_latin": False, "byte_fallback": False}).manifest["warnings"]
    assert "in 1 of 2 test references" in warning and "Ä" in warning and "byte_fallback=true" in warning
    covered = prepared("corpus", tokenizer={"keep_latin": False})
    assert not covered.manifest["warnings"] and UNKNOWN not in covered.tokenizer.target.encode(["Ä 7"])[0]


def test_what_was_read_is_shown_stored_and_reported_each_time(tiny, caplog):
    write("corpus/train.csv", lines(["French,English", *(f"{fr},{en}" for en, fr in MANY[:100])]))
    write_pairs("corpus/tst2013", MANY[100:110])
    settings = "data.path=corpus", "data.target_lang=fr", "models={a: {}}", "train.steps=1", "evaluate.examples=[]"
    facts = ["train.csv", "tst2013.en, tst2013.fr", "column 2 (English) is read as", "data.files="]
    for command in ("prepare", "run"):
        caplog.clear()
        stage(command, tiny, *settings)
        assert all(fact in caplog.text for fact in facts)
    sample = re.search("first training pair, en: '(.*)'", caplog.text)[1]
    assert any(source.startswith(sample) for source, _ in MANY)
    for name in ("config.yaml", "report.html", "results.json"):
        text = " ".join(Path("run", name).read_text().split())
        assert all(fact in text for fact in facts) and sample not in text


def test_a_whole_cache_is_used_without_writing_to_it(monkeypatch):
    write_pairs("corpus/train", MANY)
    first = prepared("corpus")
    monkeypatch.setattr(files.filelock, "FileLock", None)
    monkeypatch.setattr(os, "mkdir", None)
    assert prepared("corpus").folder == first.folder


def test_a_prepared_folder_needs_no_corpus_and_no_datasets_package(tiny, monkeypatch, caplog):
    write_pairs("corpus/train", MANY)
    settings = "data.target_lang=fr", "data.cache=cache", "models={a: {}}", "train.steps=2"
    direct = stage("run", tiny, *settings, "data.path=corpus", out="direct")
    next(Path("cache").glob("*/ready")).rename("copied")
    for file in Path("corpus").iterdir():
        file.unlink()
    for package in ("datasets", "huggingface_hub"):
        monkeypatch.setitem(sys.modules, package, None)
    results = stage("run", tiny, *settings, "data.path=copied", "data.joins=0.5")
    assert results.first.chrf == direct.first.chrf and results.about["Data"] == direct.about["Data"]
    assert "as it was prepared, with data.joins=0.0" in caplog.text
    with pytest.raises(OnevectorError, match="other languages. Set data.target_lang=fr"):
        stage("run", tiny, "data.path=copied")
