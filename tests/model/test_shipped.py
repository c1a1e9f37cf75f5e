"""The models that come with the package."""

import re
import shutil

import pytest
import safetensors.torch
import torch
from support import ATTENTION, ROOT, cli, refusal

import onevector
from onevector.play.models import open_tasks
from onevector.storage.model_folder import SHIPPED, WEIGHTS, ModelMetadata

NAMES = ["single-vector", "attention"]


def test_they_fit_in_a_small_wheel_at_half_precision():
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*") if path.is_file()) < 24e6
    files = list(SHIPPED.glob(f"*/*/{WEIGHTS}"))
    assert len(files) == 4
    assert {tensor.dtype for file in files for tensor in safetensors.torch.load_file(file).values()} == {torch.float16}


@pytest.mark.parametrize("name", NAMES)
def test_the_readme_shows_what_they_write(name):
    cells = dict(re.findall(r"^\| `?([\w/-]+)`? \| (.*) \|$", (ROOT / "README.md").read_text(), re.M))
    process = cli("translate", f"en-en/{name}", input=cells["English"].encode())
    assert process.stdout.decode().strip() == cells[f"en-en/{name}"] and not process.stderr


@pytest.mark.parametrize("name", NAMES)
def test_the_echo_repeats_short_sentences_as_people_type_them(name):
    typed = [
        "My name is Priyanka Okafor.",
        "It costs $1,284.50 today.",
        "PLEASE CLOSE THE DOOR",
        "i like green tea",
        "She said “don’t go” twice.",
        "It rained. We stayed in. Nobody called.",
    ]
    assert onevector.load(f"en-en/{name}").translate(typed) == typed


@pytest.mark.parametrize("name", NAMES)
def test_the_translators_keep_a_contracted_negation(name):
    typed = ["I don't like cold soup.", "We can’t open the window.", "She didn't call her uncle.", "it isn't my bag"]
    translate = onevector.load(f"en-fr/{name}").translate
    assert all(re.search(r"\bn(e |['’])", output) for output in translate(typed))
    assert "pas" not in translate(["I like cold soup."])[0]


@pytest.mark.parametrize("pair", ["en-en", "en-fr"])
def test_they_know_ordinary_latin_text(pair):
    assert not open_tasks(None, trust_code=False)[pair].notice("Zoë & José paid £5 — “ñ, ß, ø” @ 100%!")


@pytest.mark.parametrize("pair", ["en-en", "en-fr"])
def test_the_card_describes_the_stored_models(pair):
    stored = [ModelMetadata.read(SHIPPED / pair / name) for name in NAMES]
    model, train = stored[0].recipe.model, stored[0].recipe.train
    sizes = [model.width, model.embedding, stored[0].data_settings["tokenizer"]["size"], train.steps]
    cells = [f"{number:,}" for number in [*sizes, *(each.outcome.parameters for each in stored)]]
    assert f"| `{pair}` | {' | '.join(cells)} |" in (SHIPPED / "README.md").read_text()


def test_a_folder_of_the_same_name_wins_and_a_wrong_name_lists_them(finished):
    assert "en-fr/single-vector" in refusal(cli("translate", "en-fr/vector", input=b""))
    assert onevector.load("en-fr/attention").encode(["One.", "And one more."]).shape == (2, 320)
    shutil.copytree(finished / ATTENTION, "en-fr/attention")
    assert onevector.load("en-fr/attention").encode(["one"]).shape == (1, 16)


def test_the_page_plays_them_with_long_examples():
    task, sentence = open_tasks(None, trust_code=False)["en-fr"], "We must protect our children 子供."
    assert list(task.models) == NAMES and task.languages == ("English", "French") and "子供" in task.notice(sentence)
    seen = task.outputs(sentence)["attention"].attention
    row = seen.weights[[word.strip() for word in seen.target].index("protéger")]
    assert "".join(seen.source) == sentence and seen.source[row.index(max(row))] == "protect "
