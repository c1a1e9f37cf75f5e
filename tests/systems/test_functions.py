"""A user's function, or one of our models, as a system. Nothing that it wrote is lost, or paid for twice."""

import os
from pathlib import Path

import pytest
from support import ATTENTION, read_results, stage, write
from support.scores import REFERENCES, SOURCES

import onevector
from onevector import OnevectorError

SOURCES, REFERENCES = SOURCES[:100], REFERENCES[:100]
FILE = """\
import os

def helper(text):
    return text

def translate(texts):
    if os.path.exists("down") and os.path.exists("asked"):
        raise ConnectionError("the server is down")
    with open("asked", "a") as log:
        log.writelines(f"{text}\\n" for text in texts)
    return [helper(text) for text in texts]

def unrelated():
    return 1
"""


def score(system, **options):
    return onevector.score(SOURCES, REFERENCES, {"mine": system}, **{"out": "out"} | options)


def asked():
    found = Path("asked").read_text().splitlines() if Path("asked").exists() else []
    Path("asked").unlink(missing_ok=True)
    return found


def test_a_failure_loses_nothing_and_only_an_edit_that_counts_starts_anew():
    write("mine.py", FILE), write("down", "")
    with pytest.raises(
        OnevectorError, match=r"mine.py:translate raised ConnectionError.*line 8.*32 outputs so far are kept"
    ):
        score("mine.py:translate")
    Path("down").unlink()
    score("mine.py:translate")
    assert asked() == list(dict.fromkeys(SOURCES))
    write("mine.py", "# A note.\n" + FILE.replace("return 1", "return 2"))
    score("mine.py:translate", buckets=[20])
    assert asked() == []
    write("mine.py", FILE.replace("return text", "return text.upper()"))
    score("mine.py:translate")
    assert len(asked()) == len(set(SOURCES))


def test_a_cache_whose_last_line_was_cut_short_loses_only_that():
    write("mine.py", FILE)
    whole = score("mine.py:translate")
    (cache,) = Path("out/outputs").iterdir()
    cache.write_bytes(cache.read_bytes()[:-20])
    asked()
    assert score("mine.py:translate") == whole and len(asked()) == len(set(SOURCES)) % 32
    assert score("mine.py:translate") == whole and not asked()


@pytest.mark.parametrize("out", ["out", None])
def test_a_function_in_python_resumes_though_it_counts_its_calls(out, monkeypatch):
    calls = []

    def translate(texts):
        if os.environ.get("DOWN") and calls:
            raise TimeoutError
        calls.extend(texts)
        return texts

    monkeypatch.setenv("DOWN", "1")
    with pytest.raises(OnevectorError, match="translate raised TimeoutError"):
        score(translate, out=out)
    monkeypatch.delenv("DOWN")
    score(translate, out=out)
    assert calls == list(dict.fromkeys(SOURCES))


def test_a_function_with_another_value_in_it_is_another_system():
    def keeping(words):
        return lambda texts: [" ".join(REFERENCES[SOURCES.index(text)].split()[:words]) for text in texts]

    assert score(keeping(5))["systems"]["mine"]["bleu"] < 10 < score(keeping(99))["systems"]["mine"]["bleu"]


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda texts: texts[1:], "returned 31 lines, and not one for each input, for 32 inputs"),
        (lambda texts: "one string", "returned str, and not a list"),
        (lambda texts: None, "returned NoneType"),
        (lambda texts: [{"text": text} for text in texts], "a list that holds dict"),
    ],
)
def test_a_wrong_answer_is_explained(function, said):
    with pytest.raises(OnevectorError, match=said):
        score(function)


@pytest.mark.parametrize(
    ("system", "said"),
    [
        ("mine.py:translat", "Did you mean 'translate'"),
        ("gone.py:translate", "Cannot import gone.py"),
        ("outputs.txt", "Cannot read outputs.txt"),
        (".", "neither onevector's model.json nor"),
    ],
)
def test_a_wrong_name_is_explained(system, said):
    write("mine.py", FILE)
    with pytest.raises(OnevectorError, match=said):
        score(system)


def test_line_breaks_in_an_answer_stay_on_its_line():
    score(lambda texts: [REFERENCES[SOURCES.index(text)].replace(" ", "\n", 1) for text in texts])
    assert onevector.export("out", "x")[2].read_text().splitlines() == REFERENCES


def test_one_of_our_models_is_a_system_and_is_said_to_have_seen_the_text(finished):
    results = score(finished / ATTENTION, join=[2])
    written = onevector.export("out", "x")[2].read_text().splitlines()
    assert written == onevector.load(finished / ATTENTION).translate(SOURCES)
    assert results["systems"]["mine"]["joined"][0]["n"] == 50 and "mine trained on" in results["caveats"][0]
    with pytest.raises(OnevectorError, match="translates en to xx, and this run en to de"):
        score(finished / ATTENTION, target_lang="de")
    with pytest.raises(OnevectorError, match="only a transformers model takes one"):
        score(finished / ATTENTION, prompts={"mine": "{text}"})


def test_a_run_takes_a_function_and_its_folder_needs_trust_for_it(tiny, run_copy):
    write("mine.py", FILE)
    stage("run", tiny, "evaluate.systems.copy=mine.py:translate")
    assert len(asked()) == read_results("run")["systems"]["copy"]["n"]
    with pytest.raises(OnevectorError, match="evaluate.systems.copy.*--trust-code"):
        onevector.run("run")
    assert onevector.run("run", trust_code=True)["systems"]["copy"]["kind"] == "function" and not asked()

    def shout(texts):
        return [text.upper() for text in texts]

    assert onevector.run(tiny, {"evaluate.systems.shout": shout}, out="run")["systems"]["shout"]["bleu"] == 0
