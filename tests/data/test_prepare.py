import random
import re
from collections import Counter
from pathlib import Path

import pytest
from support import prepared, stage, write, write_pairs

from onevector import OnevectorError
from onevector.config.schema import TokenizerConfig
from onevector.data.sources.generated import generate
from onevector.data.tokenizer import UNKNOWN, Tokenizer

PAIRS = list(generate(900))
SMALL = {"held_out": {"buckets": [20, 40, 60], "test": 10, "validation": 4}, "tokenizer": {"size": 200}}


def training_pairs(data):
    split, tokenizer = data.split("train"), data.tokenizer
    return [
        (
            tokenizer.source.decode(split.tokens[start : start + source].tolist()),
            tokenizer.target.decode(split.tokens[start + source : start + source + target].tolist()),
        )
        for start, source, target, _ in split.index.tolist()
    ]


def test_the_generated_language_reorders_agrees_and_reaches_60_words():
    assert max(len(source.split()) for source, _ in PAIRS) == 60
    pairs = list(generate(10_000))
    for start, expected in (("two old cats ", "duas miras velas "), ("the dog sees ", "lo kano [a-z ]+ videt")):
        target = next(target for source, target in pairs if source.startswith(start))
        assert re.match(f"(\\w+ )?{expected}", target)  # an adverb may come first


def test_held_out_splits_are_even_and_share_no_source_with_training():
    write_pairs("corpus/train", PAIRS + [(source.upper(), "another " + target) for source, target in PAIRS])
    data = prepared("corpus", **SMALL)
    assert Counter((len(source.split()) - 1) // 20 for source, _ in data.sentences("test")) == {0: 10, 1: 10, 2: 10}
    test, validation = ({source.lower() for source, _ in data.sentences(name)} for name in ("test", "validation"))
    training = {source.lower() for source, _ in training_pairs(data)}
    assert (len(test), len(validation)) == (30, 12)
    assert not test & validation and not training & (test | validation)
    assert training | test | validation == {source for source, _ in PAIRS}


def test_holding_out_ignores_the_order_of_the_corpus():
    write_pairs("a/train", PAIRS)
    write_pairs("b/train", PAIRS[::-1])
    assert prepared("a", **SMALL).sentences("test") == prepared("b", **SMALL).sentences("test")


def test_the_vocabulary_is_learned_from_training_text_only():
    write_pairs("corpus/train", PAIRS)
    write_pairs("corpus/test", [("ж ж ж", "ж ж ж")] * 500)
    assert UNKNOWN in prepared("corpus", **SMALL).tokenizer.source.encode(["ж"])[0]


def test_a_vocabulary_too_large_for_the_text_shrinks():
    write_pairs("corpus/train", PAIRS[:30])
    assert 30 < len(prepared("corpus", tokenizer={"size": 8000}).tokenizer.target) < 8000


def test_drops_are_counted_printed_and_stored_and_spare_the_test_set(tiny, caplog):
    odd = [("", "vide"), ("x" * 3_000_000, "long"), ("one", "un " * 60)]
    write_pairs("corpus/train", PAIRS[:100] + odd)
    write_pairs("corpus/dev", PAIRS[100:110])
    write_pairs("corpus/test", [odd[0], ("two", odd[2][1]), ("word " * 200, "mot")])
    stage("prepare", tiny, "data.path=corpus", "data.target_lang=fr")
    config = Path("run/config.yaml").read_text()
    for reason in ("an empty side", "over 10,000 characters", "sides of very unequal length"):
        assert f"1 for {reason}" in caplog.text and reason in config
    assert "train: 100 pairs of" in caplog.text and "test: 3 pairs of 0 to 200 words" in caplog.text
    assert "too few for a curve" in caplog.text


@pytest.mark.parametrize("name", ["train.tsv", "train.jsonl"])
def test_an_over_long_row_is_dropped_and_counted(name):
    pairs = [*PAIRS[:50], ("x" * 5_000_000, "y"), *PAIRS[50:100]]
    row = "{}\t{}\n" if name.endswith("tsv") else '{{"en": "{}", "fr": "{}"}}\n'
    data = prepared(write(name, "".join(row.format(*pair) for pair in pairs)), **SMALL)
    assert data.manifest["dropped"]["over 10,000 characters or 1,024 tokens"] == 1
    assert set(training_pairs(data)) < set(PAIRS)


def test_a_filter_that_empties_the_data_gives_the_counts(tiny):
    write_pairs("corpus/train", [(f"{i} " + "word " * 59, "mot " * 60) for i in range(10)])
    for split in ("dev", "test"):
        write_pairs(f"corpus/{split}", PAIRS[:3])
    with pytest.raises(OnevectorError, match="max_length is 50, which drops all 10 training pairs.*60 to 60"):
        stage("run", tiny, "data.path=corpus", "data.target_lang=fr", "train.max_length=50")


def test_slipped_lines_are_named_and_left_out_and_a_leak_is_dropped():
    pairs = list(generate(1500))
    write_pairs("clean/train", pairs)
    assert prepared("clean", **SMALL).manifest["warnings"] == []
    slipped = [(pairs[i][0], pairs[i + (i >= 500)][1]) for i in range(1499)]
    write_pairs("corpus/train", slipped)
    write_pairs("corpus/test", [("a new sentence", "une phrase"), pairs[7]])
    manifest = prepared("corpus", **SMALL).manifest
    (misaligned,) = manifest["warnings"]
    assert "lines 501 to 1,498 or so are misaligned" in misaligned
    assert manifest["dropped"]["a run of misaligned lines"] == pytest.approx(1000, abs=10)
    assert manifest["dropped"]["a source that is in the test or validation split"] == 1


def test_the_cache_follows_content_and_settings_and_repairs_itself(caplog):
    write_pairs("corpus/train", PAIRS[:200])
    first = prepared("corpus", **SMALL)
    tokens = first.folder / "train.tokens"
    made, content = tokens.stat().st_mtime_ns, tokens.read_bytes()
    assert prepared("corpus", **SMALL).folder == first.folder and tokens.stat().st_mtime_ns == made
    assert prepared("corpus", **SMALL, max_pairs=150).folder != first.folder
    tokens.write_bytes(content[:-2])
    assert (prepared("corpus", **SMALL).folder / "train.tokens").read_bytes() == content
    assert "train.tokens is missing or damaged" in caplog.text
    write_pairs("corpus/train", [(source.replace("dog", "god"), target) for source, target in PAIRS[:200]])
    assert prepared("corpus", **SMALL).training_digest != first.training_digest


def test_a_broken_download_is_never_cached(tmp_path):
    write("corpus/train.tsv.gz", b"")
    for _ in range(2):
        with pytest.raises(OnevectorError, match="train.tsv.gz"):
            prepared("corpus")
    assert not list(tmp_path.glob("data/prepared/*/*/*"))


def test_joins_are_made_of_whole_short_training_pairs():
    write_pairs("corpus/train", PAIRS)
    plain, data = prepared("corpus", **SMALL), prepared("corpus", **SMALL, joins=0.1)
    singles, count = training_pairs(plain), data.manifest["joins"]
    assert count == round(0.1 * len(singles)) and training_pairs(data)[:-count] == singles
    short = [pair for pair in singles if len(pair[0].split()) <= 15]
    for (source, target), length in zip(training_pairs(data), data.split("train").index["length"], strict=True):
        assert len(source.split()) == length
        if (source, target) not in singles:
            assert any(source.startswith(f"{a} ") and target.startswith(f"{b} ") for a, b in short)


def test_chinese_is_measured_in_characters():
    rng = random.Random(0)
    sources = ["".join(rng.choices("猫狗鱼鸟看吃大小", k=rng.randint(8, 20))) for _ in range(100)]
    data = prepared(write("a.tsv", "".join(f"{s}\t{'word ' * len(s)}\n" for s in sources)), source_lang="zh")
    assert data.unit == "characters" and data.manifest["splits"]["test"]["shortest"] >= 8


@pytest.mark.parametrize("kind", ["words", "sentencepiece"])
def test_tokenizers_give_raw_text_back(kind, tmp_path):
    text = ["L'été, c'est « fini » (déjà) !", "It costs $3.50… ok_then?", "ﬁne ２"]
    Tokenizer.learn([(line, line) for line in text], TokenizerConfig(kind=kind)).save(tmp_path)
    vocabulary = Tokenizer.load(tmp_path, kind).target
    assert [vocabulary.decode(ids) for ids in vocabulary.encode(text)] == text
    assert ["".join(vocabulary.tokens(ids)).strip() for ids in vocabulary.encode(text)] == text


def test_a_shortlist_keeps_the_most_frequent_words_of_each_language():
    text = " ".join(f"w{i} " * i for i in range(1, 12))
    tokenizer = Tokenizer.learn([(text, "mot")], TokenizerConfig(kind="words", size=8))
    assert [token == UNKNOWN for token in tokenizer.source.encode(["w11 w4 w3 mot"])[0]] == [False, False, True, True]


def test_multi30k_is_read_whole(corpora):
    data = prepared(corpora / "multi30k", target_lang="de", max_pairs=2000, tokenizer={"kind": "words"})
    assert (len(data.sentences("validation")), len(data.sentences("test"))) == (1014, 1000)


def test_latin_letters_and_punctuation_are_kept_though_the_corpus_lacks_them():
    write_pairs("corpus/train", PAIRS)
    text = "“Zürich’s Łódź” — 5 € & ß; Ñ, Œ? @#[ș]…"
    vocabulary = prepared("corpus").tokenizer.source
    assert vocabulary.decode(vocabulary.encode([text])[0]) == text
    assert "ü" in "".join(
        prepared("corpus", tokenizer={"keep_latin": False, "byte_fallback": False}).tokenizer.source.unknown([text])
    )
    assert len(prepared("corpus", tokenizer={"size": 32}).tokenizer.source) == 32


def test_a_new_vocabulary_loses_no_character_and_no_byte_breaks_a_line():
    write_pairs("corpus/train", PAIRS)
    vocabulary, text = prepared("corpus", tokenizer={"size": 400}).tokenizer.target, "Noël [ж] 猫 🐈 x\u200by"
    (ids,) = vocabulary.encode([text])
    assert vocabulary.decode(ids) == "".join(vocabulary.tokens(ids)).strip() == text and len(vocabulary) <= 400
    assert len(vocabulary.decode(range(4, 260)).splitlines()) == 1
