import codecs
import resource
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML
from support import COMMAND, refusal, write

from onevector import OnevectorError
from onevector.config import loading


def load(text, *overrides):
    return loading.load(write("my.yaml", text), overrides)


@pytest.mark.parametrize("name", loading.bundled())
def test_bundled_configs_load_and_survive_a_dump(name):
    experiment = loading.load(loading.find(name))
    assert load(loading.dump(experiment, {})) == experiment


@pytest.mark.parametrize("name", ["demo", "multi30k", "europarl", "europarl-reference", "europarl-gpu"])
def test_the_headline_models_differ_only_in_the_attention_key(name):
    first, second = (system.model_dump() for system in loading.load(loading.find(name)).models.values())
    assert [key for key in first if first[key] != second[key]] == ["attention"]


def test_entries_overlay_the_shared_model_and_train():
    models = load(
        "model: {width: 64, encoder: {name: lstm, layers: 2}}\ntrain: {steps: 9}\n"
        "models:\n  a:\n  b: {encoder: mean, train: {max_length: 30}}\n  c: {encoder: {directions: 1}}"
    ).models
    assert (models["a"].width, models["a"].encoder.options) == (64, {"layers": 2})
    assert (models["b"].encoder.options, models["b"].train.steps, models["b"].train.max_length) == ({}, 9, 30)
    assert models["c"].encoder.options == {"layers": 2, "directions": 1}


def test_overrides_win_and_paths_stay_text():
    experiment = load("train: {steps: 9}", "train.steps=3", "data.path=a #1: b", "seeds=[4,5]")
    assert (experiment.models["attention"].train.steps, experiment.seeds) == (3, [4, 5])
    assert experiment.data.path == "a #1: b"


def test_exponents_norwegian_and_upper_case():
    experiment = load("data: {source_lang: no, target_lang: EN}\ntrain: {learning_rate: 1e-3}", "data.hub_config=no")
    assert (experiment.data.source_lang, experiment.data.target_lang, experiment.data.hub_config) == ("no", "en", "no")
    assert experiment.train.learning_rate == 0.001


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.rstrip(),
        lambda text: text + "\n\n",
        lambda text: text.replace("é", "e\u0301"),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(save):
    text = "train:\n  steps: 7\nmodels:\n  modèle-é: {attention: dot}\n"
    assert load(save(text)) == load(text)


def test_paths_are_found_beside_the_config(tmp_path):
    write("project/corpus/train.en", "")
    assert loading.load(write("project/x.yaml", "data: {path: corpus}")).data.path == "project/corpus"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  stepz: 1", "line 2: unknown key train.stepz. Did you mean 'steps'"),
        ("models:\n  a:\n    attention: dott", "line 3.*Did you mean 'dot'"),
        ("models:\n  a:\n    train: {curriculum: {stort: 3}}", "Did you mean 'start'"),
        ("studies: [prob]", "Did you mean 'probe'"),
        ("train:\n  steps: 1\n  steps: 2", "line 3.*duplicate key.*Keep one"),
        ("train:\n\tsteps: 1", "line 2"),
        ("train: {steps: 0}", "train.steps is 0"),
        ("train: {steps: true}", "not a switch"),
        ("train: {even_lengths: 2}", "train.even_lengths is 2.*between 0 and 1"),
        ("train: {learning_rate: .nan}", "train.learning_rate"),
        ("- a", "is a mapping"),
        ("model: 3", "model is 3"),
        ("evaluate: {buckets: [20, 10]}", "rising"),
        ("seeds: [1, 1]", "each seed once"),
        ("models: {../out: {}}", "no slashes"),
        ("models: {'..': {}}", "not only dots"),
        ("models: {a: {}, A: {}}", "only in case"),
        ("evaluate: {other_tests: {../x: {path: a}}}", "no slashes"),
        ("evaluate: {other_tests: {news: a.tsv}}", "news is 'a.tsv'.*mapping"),
        ("evaluate: {other_tests: {news: {path: a, nite: b}}}", "Did you mean 'note'"),
        ("models: {a: {train: {devices: 2}}}", "move models.a.train.devices|Move models.a.train.devices"),
        ("data: !!python/object/apply:os.getcwd []", "line 1"),
        ("provenance: {format: 99}", "Upgrade onevector"),
        ("models:\n  a: {memory: fixed}", "line 2.*Only attention reads a memory"),
        ("models:\n  a:\n    grid: {width: [8, 16]}", "line 3.*Put {width} in it"),
        ("models:\n  a-{widht}:\n    grid: {width: [8]}", "no key widht"),
        ("models:\n  a-{width}:\n    grid: {width: 8}", "a list of values"),
        ("models:\n  a-8: {}\n  a-{width}:\n    grid: {width: [8]}", "two models would be named 'a-8'"),
        ("models:\n  a-{widht}:\n    grid: {widht: [8]}", "Did you mean 'width'"),
        ("data: {files: {train: [[a, b, c]]}}", "a table or a pair of files"),
        ("evaluate: {systems: {Attention: a.txt}}", "name of another system"),
        ("a: &a [*a]", "aliases expand"),
    ],
)
def test_a_bad_config_names_its_place_and_remedy(text, message):
    with pytest.raises(OnevectorError, match=f"my.yaml.*({message})"):
        load(text)


def test_a_bad_override_is_named():
    with pytest.raises(OnevectorError, match="train.stepz=1: unknown key"):
        load("", "train.stepz=1")
    with pytest.raises(OnevectorError, match="key=value"):
        load("", "steps")
    with pytest.raises(OnevectorError, match="Did you mean 'europarl'"):
        loading.find("europarll")


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIAS_BOMB, "aliases expand"),
        ("a: " + "[" * 4000, "nested past"),
        ("# padding\n" * 20_000, "100,000 characters"),
        ("a: " + "x" * 5_000_000, "longer than the limit"),
    ],
    ids=["aliases", "depth", "size", "line"],
)
def test_limits_hold_under_a_memory_cap(text, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 2**30, 2 * 2**30))

    assert message in refusal(
        subprocess.run([*COMMAND, "run", write("big.yaml", text)], capture_output=True, preexec_fn=cap)
    )


GRID = """
model: {attention: dot}
models:
  s{memory.slots}-lr{train.learning_rate}:
    memory: fixed
    grid: {memory.slots: [4, 8], train.learning_rate: [0.1, 0.2]}
"""


def test_a_grid_gives_one_model_for_each_combination():
    found = {
        name: (system.memory.options["slots"], system.train.learning_rate) for name, system in load(GRID).models.items()
    }
    assert found == {"s4-lr0.1": (4, 0.1), "s4-lr0.2": (4, 0.2), "s8-lr0.1": (8, 0.1), "s8-lr0.2": (8, 0.2)}


def test_overrides_reach_a_grid_or_one_of_its_models():
    assert list(load(GRID, "models.s{memory.slots}-lr{train.learning_rate}.grid.memory.slots=[2]").models) == [
        "s2-lr0.1",
        "s2-lr0.2",
    ]
    assert [system.width for system in load(GRID, 'models."s4-lr0.2".width=8').models.values()] == [256, 8, 256, 256]
    width = loading.load(loading.find("width"), ["models.width-32.dropout=0.5"]).models
    assert list(width) == [*(f"width-{2**power}" for power in range(4, 9)), "attention-16"]
    assert (width["width-32"].width, width["width-32"].dropout) == (32, 0.5)


def test_a_shared_memory_is_for_the_models_with_attention():
    models = load("model: {memory: {name: fixed, slots: 4}}").models
    assert [system.memory.name for system in models.values()] == ["full", "fixed"]


def test_a_repeated_override_is_reported(caplog):
    assert load("", "train.steps=1", "train.steps=2").train.steps == 2
    assert "train.steps=2 replaces train.steps=1" in caplog.text


ANY_TEXT = st.one_of(
    st.text(),
    st.text(st.characters(), max_size=20),  # with lone surrogates, as an undecodable file name has
    st.lists(st.sampled_from([*":#-?,[]{}'\" \n\x85\u2028\ufeff", "e\u0301", "語", "no", "1e3", "null", "<<"])).map(
        "".join
    ),
    st.tuples(st.text(min_size=1, max_size=9), st.integers(1, 3000)).map(lambda pair: pair[0] * pair[1]),
)


@given(st.dictionaries(ANY_TEXT, ANY_TEXT, max_size=3), st.lists(ANY_TEXT, max_size=3), ANY_TEXT)
@example({"<<": "=", "": "~"}, ["2026-01-01", "0o7", "1_000"], " x ")
def test_whatever_a_run_writes_it_reads_back(reading, warnings, text):
    experiment = load("")
    experiment.report.title = text
    provenance = {"data": {"reading": reading, "warnings": warnings}}
    path = write("config.yaml", loading.dump(experiment, provenance))
    assert loading.load(path) == experiment and loading.read_provenance(path)["data"] == provenance["data"]


def test_a_stored_config_may_be_larger_than_a_written_one():
    files = ", ".join(f"train-{shard:05}.parquet" for shard in range(9000))
    path = write("config.yaml", loading.dump(load(""), {"files": files}))
    assert loading.read_provenance(path)["files"] == files


def test_keys_that_the_last_release_folded_are_read():
    folded = 0
    for padding in range(60, 110):
        reading = {"Read as train": "x" * padding, "Read as validation": "val.de.gz", "Not read": "a " * 80 + "b"}
        tree = {"evaluate": {"systems": {"a": "y" * padding, "my own system": "b"}}}
        writer = YAML()  # as that release set it up
        writer.default_flow_style, writer.width = None, 110
        writer.dump(tree | {"provenance": {"format": 2, "reading": reading}}, path := Path("config.yaml"))
        folded += "Read as validation" not in path.read_text()
        assert loading.read_provenance(path)["reading"] == reading
        assert loading.load(path).evaluate.systems == tree["evaluate"]["systems"]
    assert folded > 5


WIDTHS = "models:\n  w-{width}:\n    grid: {width: [8, 16]}\n"


@pytest.mark.parametrize(
    ("text", "overrides", "place"),
    [
        (WIDTHS, ["models.w-{width}.grid.width=[8, -1]"], r"^models.w-\{width\}.grid.width=\[8, -1\]: "),
        ("", ["models.w-{width}={grid: {width: [-1]}}"], r"^models.w-\{width\}=.*: "),
        (WIDTHS, ["models.w-{width}.dropout=7"], r"^models.w-\{width\}.dropout=7: "),
        (WIDTHS.replace("16", "-1"), ["models.w-{width}.dropout=0.1"], "line 2: "),
    ],
)
def test_a_bad_value_of_a_grid_is_blamed_on_where_it_was_given(text, overrides, place):
    with pytest.raises(OnevectorError, match=place):
        load(text, *overrides)


@pytest.mark.parametrize("name", ["cache", "path", "name", "note"])
def test_a_model_may_have_the_name_of_a_key(name):
    assert load(f"models: {{{name}: {{width: 8}}}}").models[name].width == 8
    assert load("", f"models.{name}={{width: 8}}").models[name].width == 8


def test_a_file_extends_a_bundled_experiment_and_its_models_replace_that_ones():
    demo, mine = loading.load(loading.find("demo")), load("extends: demo\ntrain: {steps: 7}\nmodels: {a: {width: 8}}")
    assert mine.data == demo.data and mine.train == demo.train.model_copy(update={"steps": 7})
    assert list(mine.models) == ["a"] and mine.models["a"].embedding == demo.model.embedding
    with pytest.raises(OnevectorError, match="extends must name a bundled experiment.*'demo'"):
        load("extends: demoo")
