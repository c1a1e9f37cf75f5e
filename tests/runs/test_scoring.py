import codecs
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from support import cli, lines, read_results, refusal, write
from support.scores import REFERENCES, SOURCES, score, spoil, summary

import onevector
from onevector import OnevectorError
from onevector.data.tokenizer import UNKNOWN_TEXT
from onevector.evaluation.results import buckets_of
from onevector.evaluation.sentence_stats import SentenceStats, bleu, chrf
from onevector.reporting.caveats import caveats
from onevector.reporting.findings import conclusion, findings


def assert_buckets_equal_sacrebleu(system, sources, references, outputs, *more):
    for bucket in system["buckets"]:
        rows = [i for i, s in enumerate(sources) if bucket["lo"] <= len(s.split()) <= (bucket["hi"] or 1e9)]
        assert bucket["n"] == len(rows)
        if rows:
            subset = [outputs[i] for i in rows], [[each[i] for i in rows] for each in (references, *more)]
            expected = sacrebleu.corpus_bleu(*subset)
            assert (bucket["bleu"], bucket["length_ratio"]) == pytest.approx((expected.score, expected.ratio))
            assert bucket["chrf"] == pytest.approx(sacrebleu.corpus_chrf(*subset).score)


def test_every_bucket_equals_sacrebleu():
    outputs = [line[: len(line) * 9 // 10] for line in spoil(REFERENCES, lambda _: 0.3)]
    system = score(a=outputs)["systems"]["a"]
    assert_buckets_equal_sacrebleu(system, SOURCES, REFERENCES, outputs)
    assert all(bucket["ci"][0] < bucket["bleu"] < bucket["ci"][1] for bucket in system["buckets"][:6])


def test_the_wmt14_systems(corpora):
    folder = corpora / "wmt14-en-fr"
    outputs = {name: next(folder.rglob(f"*{name}*")) for name in ("uedin", "kit", "rbmt1")}
    source, reference = folder / "newstest2014.en", folder / "newstest2014.fr"
    systems = onevector.score(source, reference, outputs)["systems"]
    assert [round(system["bleu"], 2) for system in systems.values()] == [35.80, 34.41, 23.77]
    texts = (path.read_bytes().decode().split("\n")[:-1] for path in (source, reference, outputs["kit"]))
    assert_buckets_equal_sacrebleu(systems["kit"], *texts)


WORDS = st.lists(st.sampled_from(["a", "b", "ab.", "𝄞"]), max_size=7).map(" ".join)


@given(st.lists(st.tuples(WORDS, WORDS, WORDS, WORDS), min_size=1, max_size=4), st.integers(1, 3))
def test_scores_from_counts_are_sacrebleus_even_when_sparse(rows, count):
    outputs, *references = map(list, list(zip(*rows, strict=True))[: 1 + count])
    counts = SentenceStats(references, "13a").count(outputs)
    assert bleu(counts.sum(0)) == pytest.approx(sacrebleu.corpus_bleu(outputs, references).score)
    assert chrf(counts.sum(0)) == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)


@given(st.sets(st.integers(1, 90), min_size=1), st.lists(st.integers(0, 200), min_size=1))
def test_every_length_falls_in_one_bucket(edges, lengths):
    holds = np.array([bucket.holds(np.array(lengths)) for bucket in buckets_of(sorted(edges))])
    assert (holds.sum(0) == 1).all()


def test_text_reaches_sacrebleu_as_its_own_command_reads_it():
    references = ["The cat\u2028sat on the mat. ", "It  rains\xa0a lot, &quot;here&quot;.", "We walk\rhome at six."]
    outputs = [references[0], "", "We run home at six.\t"]
    ours = score(["a", "b", "c"], references, a=outputs)["systems"]["a"]
    command = [sys.executable, "-m", "sacrebleu", "ref", "-i", "a.out", "-b", "-w", "4"]
    assert ours["bleu"] == pytest.approx(float(subprocess.check_output(command)), abs=1e-4)
    assert ours["n"] == 3


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text[:-1],
        lambda text: text + "\n\n",
    ],
)
@pytest.mark.parametrize("file", ["src", "ref", "a.out"])
def test_scores_do_not_depend_on_how_a_file_was_saved(file, save, tmp_path):
    text = ["L'été a été très chaud.", "Déjà la fin de l'année ?"]
    clean = score(text, text, a=text)
    write(file, save(lines(text)))
    assert onevector.score("src", "ref", {"a": "a.out"}) == clean


@pytest.mark.parametrize(
    ("reference", "output"),
    [
        ("L'été a été très chaud.", "L'e\u0301te\u0301 a été très chaud."),
        ("वह \u095bरूर कल घर आया", "वह ज\u093cरूर कल घर आया"),
    ],
)
def test_letters_that_are_spelled_in_two_ways_score_as_in_sacrebleu_with_a_warning(reference, output):
    results = score(["one"], [reference], a=[output])
    assert results["systems"]["a"]["bleu"] == pytest.approx(sacrebleu.corpus_bleu([output], [[reference]]).score)
    assert results["systems"]["a"]["bleu"] < 90 and "spell the same letters differently" in results["warnings"][0]
    assert not score(["one"], [output], a=[output])["warnings"]


def test_an_empty_last_output_is_a_translation_and_a_missing_one_is_an_error():
    assert score(SOURCES[:3], REFERENCES[:3], a=[*REFERENCES[:2], ""])["systems"]["a"]["length_ratio"] < 1
    with pytest.raises(OnevectorError, match="a.out has 2 lines but ref has 3"):
        score(SOURCES[:3], REFERENCES[:3], a=REFERENCES[:2])


def test_unknown_words_score_nothing():
    assert score(a=[" ".join([UNKNOWN_TEXT] * len(line.split())) for line in REFERENCES])["systems"]["a"]["bleu"] == 0


@pytest.mark.parametrize(
    ("text", "tokenizer"), [("我的猫今天在花园里睡觉。", "zh"), ("私の猫は今日庭で寝ています。", "ja-mecab")]
)
def test_chinese_and_japanese_get_their_tokenizer_and_unit(text, tokenizer):
    if tokenizer == "ja-mecab":
        pytest.importorskip("MeCab")
    results = score([text], [text], a=[text[2:]])
    assert f"tok:{tokenizer}" in results["signature"] and results["unit"] == "characters"
    assert results["systems"]["a"]["buckets"][1]["n"] == 1
    assert results["systems"]["a"]["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu([text[2:]], [[text]], tokenize=tokenizer).score
    )


def test_identical_systems_do_not_differ():
    outputs = spoil(REFERENCES, lambda _: 0.3)
    (pair,) = score(a=outputs, b=outputs)["comparisons"]
    assert pair["bleu"] == pair["retention"] == {"value": 0, "ci": [0, 0], "significant": False}


def test_retention_the_paired_test_and_their_findings():
    fading, steady = spoil(REFERENCES, lambda s: len(s.split()) / 100), spoil(REFERENCES, lambda _: 0.1)
    results = summary(fading=[fading], steady=[steady], lost=[spoil(REFERENCES, lambda _: 0.9)])
    buckets, retention = results.systems["fading"].buckets, results.systems["fading"].retention
    assert retention.value == pytest.approx(buckets[2].bleu / buckets[0].bleu)
    assert results.comparisons[0].retention.significant and results.comparisons[0].retention.ci[0] > 0
    said = findings(results)
    assert re.search(r"On the long ones, steady keeps at least [89]\d% of", conclusion(results))
    assert "too weak to judge" in said[2]
    assert "retention is higher for steady than for fading" in said[3]


def test_the_interval_is_as_wide_as_sacrebleus():
    outputs = spoil(REFERENCES, lambda _: 0.3)
    low, high = score(a=outputs)["systems"]["a"]["ci"]
    theirs = sacrebleu.BLEU().corpus_score(outputs, [REFERENCES], n_bootstrap=1000)
    assert (high - low) / 2 == pytest.approx(theirs._ci, rel=0.15)


def test_halving_is_interpolated_between_mean_lengths():
    sources, references = ["w " * 10] * 40 + ["w " * 30] * 40, ["a b c d e"] * 80
    results = summary((), sources, references, cliff=[references[:40] + ["x"] * 40], flat=[references])
    assert (results.systems["cliff"].halving.value, results.systems["flat"].halving.value) == (20, None)


def test_seeds_are_averaged_and_kept():
    system = summary([3, 4], a=[REFERENCES, spoil(REFERENCES, lambda _: 0.3)]).systems["a"]
    assert system.seeds["3"].bleu == pytest.approx(100) and system.seeds["4"].bleu < 60
    assert system.bleu == pytest.approx((100 + system.seeds["4"].bleu) / 2)


def test_the_finding_counts_the_seeds_that_agree_with_their_mean():
    fading = spoil(REFERENCES, lambda s: len(s.split()) / 100)
    steady = spoil(REFERENCES, lambda _: 0.13)
    said = findings(summary([1, 2], base=[fading] * 2, both=[steady] * 2, lucky=[steady, fading]))
    assert "in each of 2 seeds" in said[3] and said[4].endswith("for only 1 of the 2 seeds.")


def test_cap_hits_are_counted_for_each_bucket():
    capped = [len(source.split()) > 40 for source in SOURCES]
    assert [b.capped for b in summary(capped=capped, a=[REFERENCES]).systems["a"].buckets] == [0, 0, sum(capped), None]


def test_the_command_flags_sparse_buckets_and_rebuckets_without_the_text(tmp_path):
    sources = ["w " * 5] * 200 + ["w " * 15] * 2 + ["w " * 35] * 40
    for name, text in (("src", sources), ("ref", REFERENCES[:242]), ("a=b.txt", REFERENCES[:242])):
        write(name, lines(text))
    shown = cli("score", "--source", "src", "--reference", "ref", "=x=a=b.txt", "--out", "o", "--buckets", "10,20,30")
    assert b"11-20*" in shown.stdout, shown.stderr
    buckets = read_results("o")["systems"]["=x"]["buckets"]
    assert [(b["hi"], b["n"], b["thin"]) for b in buckets[:2]] == [(10, 200, False), (20, 2, True)]
    assert (buckets[2]["n"], buckets[2]["bleu"], buckets[3]["hi"]) == (0, None, None)
    for name in ("src", "ref", "a=b.txt", "o/examples.json"):
        (tmp_path / name).unlink()
    assert cli("report", "o", "--buckets", "20").returncode == 0
    assert [bucket["n"] for bucket in read_results("o")["systems"]["=x"]["buckets"]] == [202, 40]
    assert "rising" in refusal(cli("report", "o", "--buckets", "20,10"))


def test_score_does_not_write_over_an_experiment(run_copy):
    with pytest.raises(OnevectorError, match="would be written over"):
        score(options={"out": run_copy}, a=REFERENCES)


def test_several_references_equal_sacrebleu_in_every_bucket():
    first, second = (
        spoil(REFERENCES, lambda _: 0.2, 1),
        [line[: len(line) * 3 // 4] for line in spoil(REFERENCES, lambda _: 0.2, 2)],
    )
    outputs = [line[: len(line) * 7 // 8] for line in REFERENCES]
    for name, text in (("src", SOURCES), ("r1", first), ("r2", second), ("out", outputs)):
        write(name, lines(text))
    assert (
        cli("score", "--source", "src", "--reference", "r1", "--reference", "r2", "a=out", "--out", "o").returncode == 0
    )
    results = read_results("o")
    assert_buckets_equal_sacrebleu(results["systems"]["a"], SOURCES, first, outputs, second)
    assert results["signature"].startswith("nrefs:2")
    for references in ([first, second], ["r1", Path("r2")]):
        assert onevector.score(SOURCES, references, {"a": outputs})["systems"] == results["systems"]


def test_lists_of_strings_score_as_their_files_do():
    outputs = spoil(REFERENCES, lambda _: 0.3)
    assert onevector.score(SOURCES, REFERENCES, {"a": outputs})["systems"] == score(a=outputs)["systems"]
    with pytest.raises(OnevectorError, match="the system a has 399 lines but the reference has 400"):
        onevector.score(SOURCES, REFERENCES, {"a": outputs[1:]})
    with pytest.raises(OnevectorError, match="must be a file or a list of strings"):
        onevector.score(SOURCES, REFERENCES, {"a": [None] * 400})


@pytest.mark.parametrize("file", ["src", "ref", "a.out"])
@pytest.mark.parametrize(
    ("spell", "message"),
    [
        (lambda text: ["<doc>", *(f'  <seg id="1">{line}</seg>' for line in text), "</doc>"], ", line 2: this is SGML"),
        (lambda text: [f"{line}\t{line}" for line in text], ": most lines hold a tab"),
    ],
)
def test_markup_and_columns_are_refused(file, spell, message):
    score(a=REFERENCES)
    write(file, lines(spell(REFERENCES)))
    if file == "a.out" and "tab" in message:  # a system may have written them
        assert "a.out looks like several columns" in onevector.score("src", "ref", {"a": "a.out"})["warnings"][0]
        return
    with pytest.raises(OnevectorError, match=file + message):
        onevector.score("src", "ref", {"a": "a.out"})


@pytest.mark.parametrize(
    ("outputs", "warning"),
    [
        ([line.replace("os ", "@@ os ") for line in REFERENCES], "subword pieces"),
        ([f"\u2581{line}".replace(" ", " \u2581") for line in REFERENCES], "subword pieces"),
        ([f"{line} ." for line in REFERENCES], "tokenised text"),
        (sorted(REFERENCES, key=len), "misaligned"),
        (REFERENCES[1:] + REFERENCES[:1], "misaligned"),
    ],
)
def test_suspect_outputs_are_scored_as_they_are_with_a_warning(outputs, warning, caplog):
    results = score(plain=REFERENCES, odd=outputs)
    (stored,) = results["warnings"]
    assert warning in stored and stored.startswith("odd.out") and stored in caplog.text
    assert results["systems"]["odd"]["bleu"] == pytest.approx(
        sacrebleu.corpus_bleu(outputs, [REFERENCES], force=True).score
    )


@pytest.mark.parametrize(
    ("text", "tokenizer"),
    [
        ("แมวนอนอยู่ในสวน", "char"),
        ("ឆ្មាដេកក្នុងសួន", "char"),
        ("ແມວນອນຢູ່ສວນ", "char"),
        ("ကြောင်အိပ်နေသည်", "char"),
        ("隻貓喺花園瞓緊覺", "zh"),
    ],
)
def test_scripts_without_spaces_are_measured_and_scored_in_characters(text, tokenizer):
    results = score([text], [text], a=[text])
    assert (results["unit"], results["systems"]["a"]["bleu"]) == ("characters", pytest.approx(100))
    assert f"tok:{tokenizer}" in results["signature"]


@pytest.mark.parametrize("kept", ["models/attention", "models/attention/seed-1"])
def test_score_refuses_a_folder_that_holds_models(kept, finished):
    shutil.copytree(finished / kept, "out/" + kept.removesuffix("models/attention/seed-1"))
    with pytest.raises(OnevectorError, match="holds an experiment or its models"):
        score(options={"out": "out"}, a=REFERENCES)


def test_the_floor_is_what_other_sentences_of_like_length_score():
    copier, parrot = summary(copier=[REFERENCES], parrot=[[REFERENCES[0]] * 400]).systems.values()
    assert all(0 < bucket.floor < 5 and bucket.bleu == pytest.approx(100) for bucket in copier.buckets[:3])
    assert parrot.floor == pytest.approx(parrot.bleu)  # it knows nothing of its source
    repeated = summary((), ["a b"] * 4 + ["c d"], ["w x y z"] * 4 + ["p q r s"], a=[["w x y z"] * 4 + ["p q r s"]])
    assert repeated.systems["a"].floor == 0


def test_with_several_seeds_the_retention_is_the_ratio_of_the_scores_beside_it():
    seeds = [spoil(REFERENCES, lambda s: len(s.split()) / 100), spoil(REFERENCES, lambda _: 0.5)]
    system = summary([1, 2], a=seeds).systems["a"]
    assert system.retention.value == pytest.approx(system.retention.long.bleu / system.retention.short.bleu)
    assert abs(system.retention.value - np.mean([curve.retention.value for curve in system.seeds.values()])) > 0.05


def test_a_comparison_is_withheld_when_a_side_is_too_weak_or_too_thin():
    weak = summary(weak=[spoil(REFERENCES, lambda s: 0.7 + len(s.split()) / 250)], good=[REFERENCES])
    rows = [i for i, source in enumerate(SOURCES) if len(source.split()) <= 40]
    rows += [i for i, source in enumerate(SOURCES) if len(source.split()) > 40][:32]
    sources, references = [SOURCES[i] for i in rows], [REFERENCES[i] for i in rows]
    thin = summary(
        (), sources, references, fading=[spoil(references, lambda s: len(s.split()) / 100)], good=[references]
    )
    for results, reason in ((weak, "weak is too weak"), (thin, "too few sentences (32 of 41-60 words")):
        (pair,) = results.comparisons
        assert pair.retention.ci[0] > 0 and not pair.retention.significant
        assert reason in pair.withheld and not any("higher" in line for line in findings(results))


def test_a_wide_interval_means_too_little_data():
    results = summary(a=[REFERENCES])
    results.systems["a"].retention.ci = [0.42, 1.08]
    assert findings(results)[0].endswith("(95%: 0.42 to 1.08): too little data to tell.")


def test_a_test_set_with_quotas_is_said_to_have_them():
    results = summary(a=[REFERENCES])
    assert "quota" not in " ".join(caveats(results))
    results.equal_buckets = True
    assert "quota" in " ".join(caveats(results))


def test_each_bucket_has_a_paired_interval_and_a_leader():
    early, late = (
        spoil(REFERENCES, lambda s, long=long: 0.5 * ((len(s.split()) > 20) == long)) for long in (True, False)
    )
    results = summary(early=[early], late=[late], twin=[late])
    assert [(gain.value > 0, gain.significant) for gain in results.comparisons[0].buckets[:3]] == [
        (False, True),
        (True, True),
        (True, True),
    ]
    assert [lead and (lead.system, lead.bleu.significant) for lead in results.leaders] == [
        ("early", True),
        ("late", False),
        ("late", False),
        None,
        ("late", False),
    ]
