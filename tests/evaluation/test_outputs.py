"""What today's systems write, given to `score`: JSON, documents, runaways, slips and remarks."""

import json
import re

import pytest
import sacrebleu
from support import lines, write
from support.news import GOOD, REFERENCES, SOURCES

import onevector
from onevector import OnevectorError

SOURCES, REFERENCES, GOOD = SOURCES[:600], REFERENCES[:600], GOOD[:600]
BLEU = sacrebleu.corpus_bleu(GOOD, [REFERENCES]).score


def json_lines(path, records):
    return write(path, lines(map(json.dumps, records)))


def warnings_on(outputs):
    results = onevector.score(SOURCES, REFERENCES, {"a": outputs})
    assert results["systems"]["a"]["bleu"] == pytest.approx(sacrebleu.corpus_bleu(outputs, [REFERENCES]).score)
    return results["warnings"], results["systems"]["a"]["faults"]


def test_json_is_read_for_its_text_and_by_its_ids():
    test = json_lines(
        "test.jsonl",
        ({"id": i, "source": s, "reference": r} for i, (s, r) in enumerate(zip(SOURCES, REFERENCES, strict=True))),
    )
    answers = [{"id": i, "source": SOURCES[i], "output": GOOD[i], "tokens": 7} for i in reversed(range(600))]
    systems = {"lines": json_lines("out.jsonl", answers), "array": write("out.json", json.dumps(GOOD, indent=1))}
    results = onevector.score(f"{test}#source", f"{test}#reference", systems)
    assert [system["bleu"] for system in results["systems"].values()] == pytest.approx([BLEU] * 2) and not results[
        "warnings"
    ]


def test_a_fence_and_comments_around_json_lines_are_no_sentences():
    records = [json.dumps({"output": line}) for line in GOOD]
    write("out.jsonl", "\n".join(["# made by my script", "```json", *records, "```", "// the end"]))
    assert onevector.score(SOURCES, REFERENCES, {"a": "out.jsonl"})["systems"]["a"]["bleu"] == pytest.approx(BLEU)


def test_json_with_two_texts_is_asked_about():
    json_lines("out.jsonl", ({"draft": line[:-5], "final": line} for line in GOOD))
    with pytest.raises(OnevectorError, match=r"out.jsonl#(draft|final)"):
        onevector.score(SOURCES, REFERENCES, {"a": "out.jsonl"})
    assert onevector.score(SOURCES, REFERENCES, {"a": "out.jsonl#final"})["systems"]["a"]["bleu"] == pytest.approx(BLEU)


def test_a_whole_document_is_one_line():
    source, reference, output = ([*side[:40], " ".join(side)] for side in (SOURCES, REFERENCES, GOOD))
    assert len(source[-1]) > 100_000
    found = onevector.score(source, reference, {"a": output}, out="out")["systems"]["a"]["bleu"]
    assert found == pytest.approx(sacrebleu.corpus_bleu(output, [reference]).score)


def test_a_good_system_gets_no_warning():
    assert warnings_on(GOOD) == ([], [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (
            lambda i, line: line + " and so on" * 3000 if i == 199 else line,
            r"repeats itself.* 1 of 600 .*line 200\).*would be",
        ),
        (lambda i, line: "" if i % 50 == 7 else line, r"is empty on 12 of 600 lines \(the first is line 8\)"),
        (lambda i, line: f"{line} <EOS>", r"special tokens on 600 of 600 lines \(the first is line 1\)"),
        (
            lambda i, line: f"Sure! Here is the translation: {line}" if i % 3 == 2 else line,
            r"remarks.* 200 of 600 .*line 3\)",
        ),
    ],
    ids=["runaway", "empty", "end mark", "remarks"],
)
def test_a_bad_line_is_a_finding_with_its_count_and_place(change, said):
    (warning,), _ = warnings_on([change(i, line) for i, line in enumerate(GOOD)])
    assert re.search(said, warning)


def test_a_slip_is_placed_and_gives_no_fault():
    (warning,), faults = warnings_on([*GOOD[:200], *GOOD[201:400], GOOD[399], *GOOD[400:]])
    start, end = map(int, re.search(r"from about line (\d+) to line (\d+)", warning).groups())
    assert abs(start - 201) <= 20 and abs(end - 400) <= 20 and faults == []
