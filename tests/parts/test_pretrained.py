"""`encoder: pretrained`, with a tiny model that is made here, and once with a published one."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import hub_settings
import lightning
import numpy as np
import pytest
import safetensors.torch
import torch
from support import read_results, stage, weights_of, write, write_pairs

import onevector
from onevector import OnevectorError
from onevector.config.schema import PartConfig
from onevector.data.sources.generated import generate
from onevector.parts import pretrained, published_models
from onevector.parts.checks import run_checks
from onevector.parts.lookup import PartClass
from onevector.play.models import open_tasks
from onevector.runs.export import export
from onevector.training.module import TranslationModule

# One worker takes them all, since the library is slow to import.
pytestmark = pytest.mark.xdist_group("pretrained")
SENTENCES = ["the old dogs follow one cat", "two birds see this zebra"]
LIMIT = 24
MODEL = Path("run/models/a/seed-1")


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A BERT of 12 numbers, with a prompt and a layer that narrows its embedding to 10."""
    import transformers
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    folder = tmp_path_factory.mktemp("published")
    words = sorted({word.removesuffix("s") for source, _ in generate(100) for word in source.split()})
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##s", "query", ":", *words]
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **sizes)).save_pretrained(folder / "bert")
    transformers.BertTokenizer({token: i for i, token in enumerate(tokens)}).save_pretrained(folder / "bert")
    layers = [modules.Transformer(str(folder / "bert"), max_seq_length=LIMIT), modules.Pooling(12, "cls")]
    layers += [modules.Dense(12, 10), modules.Normalize()]
    model = SentenceTransformer(modules=layers, prompts={"q": "query: "}, default_prompt_name="q", device="cpu")
    model.save(str(folder / "model"), create_model_card=False)
    return folder / "model", model


def entry(folder, attention="none", **options):
    return "models=" + json.dumps(
        {"a": {"attention": attention, "encoder": {"name": "pretrained", "model": str(folder)} | options}}
    )


def test_its_summary_is_the_published_embedding_and_its_weights_are_not_copied(tiny, published):
    folder, library = published
    results = stage("run", tiny, entry(folder), "studies=[loss]")
    np.testing.assert_allclose(onevector.load(MODEL).encode(SENTENCES), library.encode(SENTENCES), atol=1e-6)
    assert results.first.readable == 10 and not results.first.studies["loss"]
    assert not any("encoder" in name and "project" not in name for name in weights_of("run")["models/a/seed-1"])
    stored = json.loads((MODEL / "model.json").read_text())["recipe"]["model"]["encoder"]
    assert stored["model"] == str(folder) and stored["revision"]
    assert "lower bound" in Path("run/report.html").read_text()


def test_attention_reads_its_tokens_and_the_map_and_the_page_show_them(tiny, published):
    results = stage("run", tiny, entry(published[0], "dot"), "models.b.attention=dot", "data.task=echo")
    seen = onevector.load(MODEL).attention(SENTENCES[0])
    assert "".join(seen.source) == " [CLS] query : the old dogs follow one cat [SEP]" and "s" in seen.source
    assert seen.weights.shape[1] == 11 and seen.weights.sum(1) == pytest.approx(1)
    assert results.first.readable == pytest.approx(10 + 16 * results.first.tokens)
    assert Path("run/report.html").read_text().count('class="example"') == 2 * 4  # each has its own source row
    shown = open_tasks(Path("run"), False)["run"].outputs(SENTENCES[0])["a"]
    assert [block["rows"] for block in shown.readable["blocks"]] == [1, 11]


def test_sentences_past_its_limit_are_counted_and_marked(tiny, published, caplog):
    results = stage("run", tiny, entry(published[0]))
    sources = export(Path("run"), Path("out"))[0].read_text().splitlines()
    cut = sum(len(published[1].tokenizer(f"query: {source}")["input_ids"]) > LIMIT for source in sources)
    assert results.first.truncated == cut > 0 == results.first.buckets[0].truncated
    page = Path("run/report.html").read_text()
    assert (
        f"Sentences past it: a {cut}." in page and "train sentences are past the encoder's length limit" in caplog.text
    )
    onevector.load(MODEL).translate(["the dog " * 20, "the dog"], beam=1)
    assert "read only in part: 1 of 2 sentences" in caplog.text


def test_a_vector_is_computed_once_and_a_stop_loses_only_a_chunk(tiny, published, monkeypatch):
    encoded, vectors = [], pretrained.Pretrained.vectors

    def counting(encoder, text, device):
        if len(encoded) == stop_at:
            raise KeyboardInterrupt
        encoded.extend(text)
        return vectors(encoder, text, device)

    monkeypatch.setattr(pretrained.Pretrained, "vectors", counting)
    monkeypatch.setattr("onevector.training.source_text._CHUNK", 16)
    settings, stop_at = (entry(published[0]), "data.cache=cache"), 32
    with pytest.raises(KeyboardInterrupt):
        stage("train", tiny, *settings)
    stop_at = None
    stage("train", tiny, *settings)
    stage("train", tiny, *settings, out="again")
    assert len(encoded) == len(set(encoded)) > 32 and weights_of("run") == weights_of("again")
    batch = next(iter(onevector.build(tiny, settings)[1].train_dataloader()))
    np.testing.assert_allclose(batch.text.vectors, published[1].encode(batch.text.sentences), atol=1e-6)


def test_a_tuned_one_moves_at_its_own_rate_and_resumes_exactly(tiny, published, monkeypatch):
    settings = entry(published[0], frozen=False, learning_rate=1e-5), "train.checkpoint_seconds=0"
    stage("train", tiny, *settings, out="unbroken")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TranslationModule, "on_train_batch_end", lambda module, *_: 1 / (module.global_step - 7))
        stage("train", tiny, *settings)
    stage("train", tiny, *settings)
    assert weights_of("run") == weights_of("unbroken")
    tuned = safetensors.torch.load_file(MODEL / "best.safetensors")["encoder.tuned.2.linear.weight"]
    assert 0 < (tuned - published[1][2].linear.weight).abs().max() < 12 * 2e-5
    assert 0 < abs(onevector.load(MODEL).encode(SENTENCES) - published[1].encode(SENTENCES)).max() < 0.01


def test_it_trains_and_saves_under_a_users_trainer_and_passes_the_checks(tiny, published):
    module, data = onevector.build(tiny, [entry(published[0])])
    lightning.Trainer(max_steps=2, logger=False, enable_checkpointing=False, accelerator="cpu").fit(module, data)
    module.save("saved")
    assert len(onevector.load("saved").translate(SENTENCES, beam=1)) == 2
    part = PartClass("encoder", PartConfig(name="pretrained", model=str(published[0])))
    assert [name for name, problem in run_checks(part) if problem and name != "training"] == []


def test_a_folder_that_has_changed_is_refused(tiny, published):
    folder = shutil.copytree(published[0], "mine")
    stage("train", tiny, entry(folder))
    write("mine/sentence_bert_config.json", Path("mine/sentence_bert_config.json").read_text() + " ")
    published_models._load.cache_clear()
    with pytest.raises(OnevectorError, match="has changed since this model was trained"):
        onevector.load(MODEL)
    with pytest.raises(OnevectorError, match="model.encoder.revision from"):
        stage("train", tiny, entry(folder))


def test_a_models_own_code_runs_only_when_it_is_trusted(tiny, published):
    listing = Path(shutil.copytree(published[0], "coded"), "modules.json")
    write(
        listing,
        json.dumps([*json.loads(listing.read_text())[:3], {"idx": 3, "name": "3", "path": "", "type": "own.Own"}]),
    )
    write(
        "coded/own.py",
        "from sentence_transformers.sentence_transformer.modules import Normalize\n"
        "open('sprung', 'w')\nclass Own(Normalize): pass\n",
    )
    for options in ({}, {"trust_code": True}):
        with pytest.raises(OnevectorError, match="code of its own.*--trust-code"):
            stage("train", tiny, entry("coded", **options))
    assert not Path("sprung").exists()
    onevector.run(tiny, [entry("coded")], out="run", trust_code=True)
    with pytest.raises(OnevectorError, match="--trust-code"):
        onevector.load(MODEL)
    assert Path("sprung").exists() and onevector.load(MODEL, trust_code=True)


def test_without_the_library_the_error_gives_the_install_command(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(OnevectorError, match=r"pip install 'onevector\[pretrained\]'"):
        stage("train", tiny, entry("sentence-transformers/all-MiniLM-L6-v2"))


def test_a_users_encoder_gets_the_sources_own_text_whatever_the_vocabulary_lacks(tiny):
    pairs = [(f"{source} \u2581Zoë{i}", target) for i, (source, target) in enumerate(generate(200))]
    write_pairs("corpus/train", pairs)
    code = "import torch\nfrom onevector import Encoded, Encoder\nclass Mine(Encoder):\n"
    code += "    def __init__(self, input_size, width):\n        super().__init__()\n        self.width = width\n"
    code += "    def forward(self, x, mask, text):\n        sizes = torch.tensor([float(len(own)) for own in text])\n"
    write("mine.py", code + "        return Encoded(x.new_zeros(*mask.shape, 16), sizes[:, None].expand(-1, 16))\n")
    settings = ["data.path=corpus", "data.target_lang=fr", "data.joins=0.5", "models={a: {encoder: 'mine.py:Mine'}}"]
    for tokenizer in ("{kind: words, size: 30}", "{size: 400}"):
        data = onevector.build(tiny, [*settings, f"data.tokenizer={tokenizer}"])[1]
        read = data.train_split.text(np.arange(len(data.train_split))).sentences
        parts = [part.strip() for text in read for part in re.findall(r".*?Zoë\d+", text)]
        assert len(parts) > len(read) and set(parts) <= dict(pairs).keys()
    stage("run", tiny, *settings)
    assert onevector.load(MODEL, trust_code=True).encode(["Zoë  ✓"])[0, 0] == 5 and read_results("run")


def test_a_published_model_by_its_bare_name(tiny):
    script = f"""
import json, numpy, onevector
from sentence_transformers import SentenceTransformer
name = "all-MiniLM-L6-v2"
settings = {{"models": {{"a": {{"encoder": {{"name": "pretrained", "model": name}}}}}}, "data.max_pairs": 60}}
module, _ = onevector.build({str(tiny)!r}, settings)
module.save("saved")
assert len(json.load(open("saved/model.json"))["recipe"]["model"]["encoder"]["revision"]) == 40
ours, theirs = (model.encode({SENTENCES}) for model in (onevector.load("saved"), SentenceTransformer(name)))
assert ours.shape == (2, 384) and numpy.allclose(ours, theirs, atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", script], env=hub_settings.real_environment(), check=True)


def test_a_causal_model_with_no_padding_token_gives_its_last_tokens_state(tiny):
    import transformers

    letters = {character: number for number, character in enumerate(["<|endoftext|>", *"abcdefghijklmnopqrstuvwxyzĠ"])}
    sizes = {"n_embd": 12, "n_layer": 1, "n_head": 2, "bos_token_id": 0, "eos_token_id": 0}
    model = transformers.GPT2Model(transformers.GPT2Config(vocab_size=len(letters), **sizes)).eval()
    tokenizer = transformers.GPT2Tokenizer(letters, [])
    model.save_pretrained("gpt"), tokenizer.save_pretrained("gpt")
    stage("train", tiny, entry("gpt"))
    last_states = [model(**tokenizer(text, return_tensors="pt")).last_hidden_state[0, -1] for text in SENTENCES]
    np.testing.assert_allclose(onevector.load(MODEL).encode(SENTENCES), torch.stack(last_states).detach(), atol=1e-5)


def test_e5_gets_its_prompt_and_a_project_may_move(tiny, published, monkeypatch):
    shutil.copytree(published[0].parent / "bert", "project/e5-small-v2")
    monkeypatch.chdir("project")
    stage("train", tiny, entry("./e5-small-v2"))
    assert json.loads((MODEL / "model.json").read_text())["recipe"]["model"]["encoder"]["prompt"] == "query: "
    before = onevector.load(MODEL).encode(SENTENCES)
    monkeypatch.chdir("..")
    Path("project").rename("moved")
    published_models._load.cache_clear()
    np.testing.assert_array_equal(onevector.load("moved" / MODEL).encode(SENTENCES), before)
    write("moved/e5-small-v2/more.json", "{}")
    published_models._load.cache_clear()
    with pytest.raises(OnevectorError, match="is missing, or has changed"):
        onevector.load("moved" / MODEL).encode(SENTENCES)
