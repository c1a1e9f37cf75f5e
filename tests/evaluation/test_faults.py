"""Each planted fault is named, and no other."""

import pytest
from support.scores import REFERENCES, SOURCES

import onevector
from onevector.evaluation.words import compare


def cut(words, start, end):
    return words[: round(start * len(words))] + words[round(end * len(words)) :]


PLANTED = {
    "the last third cut": (lambda words: cut(words, 0.67, 1), ["stops-early"]),
    "all after 20 words cut": (lambda words: words[:20], ["stops-early"]),
    "all after 10 words cut": (lambda words: words[:10], ["stops-early"]),
    "the middle cut": (lambda words: cut(words, 0.3, 0.7), ["omits"]),
    "all but both ends cut": (lambda words: words[:10] + words[-5:], ["omits"]),
    "the start cut": (lambda words: cut(words, 0, 0.3), ["omits"]),
    "every third word cut": (lambda words: [word for i, word in enumerate(words) if i % 3], ["omits"]),
    "a loop at the end": (lambda words: words + words[-4:] * 3, ["repeats"]),
    "a loop in the middle": (lambda words: words[:15] + words[12:15] * 4 + words[15:], ["repeats"]),
    "a loop in place of the end": (lambda words: words[:20] + words[16:20] * (len(words) // 4 - 5), ["repeats"]),
    "nothing": (lambda words: words, []),
}


def faults_of(sources, references, outputs):
    def planted(change):
        pairs = zip(sources, outputs, strict=True)
        return [" ".join(change(line.split())) if len(source.split()) > 25 else line for source, line in pairs]

    results = onevector.score(sources, references, {name: planted(change) for name, (change, _) in PLANTED.items()})
    return {name: system["faults"] for name, system in results["systems"].items()}


def test_in_the_generated_language():
    assert faults_of(SOURCES, REFERENCES, REFERENCES) == {name: faults for name, (_, faults) in PLANTED.items()}


def test_in_the_wmt14_outputs(corpora):
    files = {path.name: path.read_text().split("\n")[:-1] for path in (corpora / "wmt14-en-fr").rglob("*.*")}
    sources, references = files.pop("newstest2014.en"), files.pop("newstest2014.fr")
    systems = [lines for lines in files.values() if len(lines) == len(sources)]
    assert faults_of(sources, references, systems[0]) == {name: faults for name, (_, faults) in PLANTED.items()}
    submitted = onevector.score(sources, references, {str(i): lines for i, lines in enumerate(systems)})["systems"]
    assert [system["faults"] for system in submitted.values()] == [[]] * len(systems) and systems[1:]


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
