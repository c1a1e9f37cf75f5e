"""Each planted fault is named, and no other."""

import json
import random
import shutil
from pathlib import Path

import pytest
from support import ROOT, cli, read_results
from support.scores import REFERENCES, SOURCES

import onevector
from onevector.config.schema import ScoreConfig
from onevector.evaluation.counting import CountsBuilder
from onevector.evaluation.counts import Counts
from onevector.evaluation.splitting import words_in
from onevector.evaluation.summary import summarise
from onevector.evaluation.words import compare
from onevector.runs.report import redraw


def cut(words, start, end):
    return words[: round(start * len(words))] + words[round(end * len(words)) :]


def thinned(words):
    return [word for i, word in enumerate(words) if i % 3]


def garbled(words):
    return [f"w{i}" if i % 2 else word for i, word in enumerate(words)]


def shuffled(words):
    return random.Random(len(words)).sample(words, len(words))


def run_on(words):
    return words + [f"more{i}" for i in range(len(words) // 2)]


PLANTED = {
    "the last third cut": (lambda words: cut(words, 0.67, 1), ["stops-early"]),
    "all after 20 words cut": (lambda words: words[:20], ["stops-early"]),
    "all after 10 words cut": (lambda words: words[:10], ["stops-early"]),
    "the middle cut": (lambda words: cut(words, 0.3, 0.7), ["omits"]),
    "all but both ends cut": (lambda words: words[:10] + words[-5:], ["omits"]),
    "the start cut": (lambda words: cut(words, 0, 0.3), ["omits"]),
    "every third word cut": (thinned, ["omits"]),
    "a loop at the end": (lambda words: words + words[-4:] * 3, ["repeats"]),
    "a loop in the middle": (lambda words: words[:15] + words[12:15] * 4 + words[15:], ["repeats"]),
    "a loop in place of the end": (lambda words: words[:20] + words[16:20] * (len(words) // 4 - 5), ["repeats"]),
    "running on": (run_on, ["adds"]),
    "shuffled": (shuffled, ["reorders"]),
    "every other word wrong": (garbled, ["garbles"]),
    "thinned and cut": (lambda words: cut(thinned(words), 0.6, 1), ["stops-early", "omits"]),
    "thinned and running on": (lambda words: run_on(thinned(words)), ["omits", "adds"]),
    "wrong and cut": (lambda words: cut(garbled(words), 0.6, 1), ["stops-early", "garbles"]),
    "wrong and shuffled": (lambda words: shuffled(garbled(words)), ["reorders", "garbles"]),
    "nothing": (lambda words: words, []),
}
EXPECTED = {name: faults for name, (_, faults) in PLANTED.items()}


def faults_of(sources, references, systems, tokenize="13a"):
    builder = CountsBuilder(sources, references, "words", tokenize)
    for name, lines in systems.items():
        builder.add(name, [lines])
    return {
        name: system.faults for name, system in summarise(builder.counts, ScoreConfig(resamples=100)).systems.items()
    }


def planted(sources, outputs):
    pairs = list(zip(sources, outputs, strict=True))
    return {
        name: [" ".join(change(line.split())) if len(source.split()) > 25 else line for source, line in pairs]
        for name, (change, _) in PLANTED.items()
    }


def read(path):
    return path.read_text().split("\n")[:-1]


def test_in_the_generated_language():
    assert faults_of(SOURCES, [REFERENCES], planted(SOURCES, REFERENCES)) == EXPECTED


def test_in_a_wmt14_output(corpora):
    sources, references, outputs = (
        read(corpora / "wmt14-en-fr" / name)[::3] for name in ("newstest2014.en", "newstest2014.fr", "output-kit.fr")
    )
    assert faults_of(sources, [references], planted(sources, outputs)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "tokenize"), [("wmt14-en-fr", "char"), ("wmt22-en-de", "13a"), ("wmt22-cs-en", "intl")]
)
def test_good_translations_have_no_fault(name, tokenize, corpora):
    files = {path.name: read(path) for path in sorted((corpora / name).iterdir())}
    sources = files.pop(next(file for file in files if file.startswith(("source", "newstest2014.en"))))
    references = files.pop(next(file for file in files if file.startswith(("reference", "newstest2014.fr"))))
    assert faults_of(sources, [references], files, tokenize) == dict.fromkeys(files, []) and len(files) == 3


def test_every_reference_counts():
    other = planted(SOURCES, REFERENCES)["wrong and cut"]
    assert faults_of(SOURCES, [REFERENCES, other], {"a": other, "b": REFERENCES}) == {"a": [], "b": []}


def test_words_are_the_same_whatever_the_punctuation_case_or_script():
    assert words_in("L'e\u0301té, «déjà» 3.5 FINI.") == ["l", "été", "déjà", "3", "5", "fini"]
    assert words_in("私はコーヒーをAIで飲む。") == ["私", "は", "コーヒー", "を", "ai", "で", "飲", "む"]
    assert words_in("हिंदी भाषा") == ["हिंदी", "भाषा"] and words_in("แมวนอน") == ["แมวน", "มวนอ", "วนอน"]


def test_lines_with_no_translation_as_their_reference_give_no_verdict():
    is_long = [len(source.split()) > 25 and i % 3 == 0 for i, source in enumerate(SOURCES)]
    empty = ["" if gone else line for gone, line in zip(is_long, REFERENCES, strict=True)]
    copied = [source if gone else line for gone, source, line in zip(is_long, SOURCES, REFERENCES, strict=True)]
    for references, cause in ((empty, "are empty"), (copied, "are the same as the source")):
        results = onevector.score(SOURCES, references, {"a": REFERENCES})
        said = f"{sum(is_long)} of 400 lines {cause} (the first is line {is_long.index(True) + 1})"
        assert said in " ".join(results["warnings"]) and results["systems"]["a"]["faults"] == []
        assert results["systems"]["a"]["bleu"] < 90
    assert onevector.score(SOURCES, empty, {"a": REFERENCES})["systems"]["a"]["retention"]["value"] == pytest.approx(1)


def test_the_verdicts_of_the_earlier_rule_are_never_shown():
    shutil.copytree(ROOT / "tests/frozen/format-3/run", "run")
    stored = read_results("run")
    stored["systems"]["attention"]["faults"] = ["omits"]
    Path("run/results.json").write_text(json.dumps(stored))
    for _ in range(2):  # from the counts, and without them
        shown = cli("report", "run").stdout.decode() + Path("run/report.html").read_text()
        assert "omit" not in shown and shown.count("`evaluate` or `score` again") == 1 and 'id="faults"' not in shown
        Path("run/counts.npz").unlink(missing_ok=True)


def test_a_scored_folder_of_an_earlier_release_is_diagnosed_from_its_text():
    onevector.score(SOURCES, REFERENCES, {"a": planted(SOURCES, REFERENCES)["shuffled"]}, out="old")
    counts = Counts.load(Path("old"))
    counts.systems["a"].faults = counts.systems["a"].faults[..., :10]
    Path("old/counts.npz").write_bytes(counts.to_bytes())
    Path("old/results.json").write_text(json.dumps(read_results("old") | {"format": 3}))
    assert redraw(Path("old"), {}).first.faults == ["reorders"]


def test_a_fault_at_every_length_does_not_grow():
    halves = [" ".join(cut(line.split(), 0.5, 1)) for line in REFERENCES]
    assert onevector.score(SOURCES, REFERENCES, {"a": halves})["systems"]["a"]["faults"] == []


def test_each_measure_on_one_sentence():
    source, reference = "Then Ada paid 40 in Lyon on Monday", "Puis Ada a payé 40 à Lyon ce lundi"
    found = onevector.score([source], [reference], {"a": ["Puis Ada a payé a payé a payé"]})["systems"]["a"]
    assert found["diagnosis"] == {"missing": [0, 2 / 3, 1], "repeated": 2 / 6, "names_kept": 1 / 3, "names": 3}


@pytest.mark.parametrize(
    ("written", "fed", "marks"),
    [
        ("one two three four.", "kkkk", "kkkk"),
        ("One three four", "klkk", "kkk"),
        ("two three four one", "mkkk", "kkkm"),
        ("one two too four four", "kklk", "kkiki"),
    ],
)
def test_words_are_kept_moved_lost_or_invented(written, fed, marks):
    assert ["".join(mark[0] for _, mark in side) for side in compare("One two three four", written)] == [fed, marks]


def test_kept_in_order_is_the_longest_common_subsequence():
    fed, _ = compare("we saw one red boat and two old men", "old men we all saw just one small boat")
    assert "".join(word for word, mark in fed if mark == "kept") == "we saw one boat "
