"""Models of the transformers library as systems. Those with random weights are made here; t5-small is downloaded."""

import functools
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import hub_settings
import pytest
import torch
import transformers
from support import COMMAND, read_results, write
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import onevector
from onevector import OnevectorError
from onevector.runtime.progress import no_progress
from onevector.systems.opening import open_system
from onevector.systems.options import SystemOptions
from onevector.systems.transformers.prompting import Prompter

pytestmark = pytest.mark.xdist_group("pretrained")  # the library is slow to import
WORDS = ["<pad>", "</s>", "<unk>", *(f"word{number}" for number in range(13))]
SOURCES = [" ".join(WORDS[3 + (row * place) % 13] for place in range(1 + row % 17)) for row in range(1, 41)]
SIZES = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 1}
CHAT = "{% for message in messages %}word1 {{ message.content }}{% endfor %} word2"


def saved(config, kind, chat=None, **generation):
    words = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if config.is_encoder_decoder:
        words.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="</s>")
    tokenizer.chat_template = chat
    model = kind.from_config(config).eval()
    for weight in model.parameters():  # so that it writes varied tokens, and ends at varied places
        torch.nn.init.normal_(weight, std=0.6)
    model.generation_config.update(**generation)
    model.save_pretrained("model"), tokenizer.save_pretrained("model")
    return model, tokenizer


def bart(positions=400, **generation):
    layers = {
        f"{side}_{key}": size
        for side in ("encoder", "decoder")
        for key, size in [("layers", 1), ("attention_heads", 2), ("ffn_dim", 16)]
    }
    config = transformers.BartConfig(
        **SIZES,
        **layers,
        d_model=16,
        max_position_embeddings=positions,
        decoder_start_token_id=0,
        bos_token_id=None,
        forced_eos_token_id=None,
        tie_word_embeddings=False,
    )
    return saved(config, transformers.AutoModelForSeq2SeqLM, **generation)


def llama(positions=400, **generation):
    config = transformers.LlamaConfig(
        **SIZES,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=positions,
        bos_token_id=None,
    )
    return saved(config, transformers.AutoModelForCausalLM, CHAT, **generation)


def outputs_of(sources, prompt="{text}", **options):
    return open_system("m", "model", SystemOptions(prompts={"m": prompt}, out=Path("out"), **options)).translate(
        sources, no_progress
    )


@pytest.mark.parametrize(("make", "beams"), [(bart, 1), (bart, 3), (llama, 1)])
def test_the_outputs_are_those_of_generate_on_each_sentence_alone(make, beams):
    model, tokenizer = make(num_beams=beams, max_length=5, do_sample=True, top_k=3)
    ours = outputs_of(SOURCES)
    for source, output, is_capped in zip(SOURCES, ours.text.lines, ours.capped, strict=True):
        text = source if model.config.is_encoder_decoder else f"word1 {source} word2"
        ids = torch.tensor([tokenizer(text).input_ids])
        written = model.generate(
            ids, attention_mask=torch.ones_like(ids), do_sample=False, max_length=None, max_new_tokens=150
        )[0]
        alone = tokenizer.decode(
            written[1 if model.config.is_encoder_decoder else ids.shape[1] :], skip_special_tokens=True
        )
        if not is_capped:
            assert output == alone
        elif beams == 1:
            assert output.startswith(alone) or alone.startswith(output)
    assert len(set(ours.text.lines)) > 3 and max(len(line.split()) for line in ours.text.lines) > 5


@pytest.mark.parametrize("make", [bart, llama])
def test_our_cap_is_past_twice_the_source_and_both_limits_are_counted(make):
    make(positions=120, suppress_tokens=[0, 1, 2])  # it never ends
    short, long = "word3 word4", " ".join(["word5"] * 150)
    found = outputs_of([short, long, ""])
    assert found.capped == [True, True, False] and found.cut == [False, True, False]
    assert len(found.text.lines[0].split()) >= 2 * 2 + 32 and found.text.lines[2] == ""
    results = onevector.score([short] * 8, [short] * 8, {"m": "model"}, prompts={"m": "{text}"}, join=[2])
    (join,) = results["systems"]["m"]["joined"]
    assert (join["capped"], join["truncated"]) == (4, 0) and join["dropped"] == join["dropped_at_limits"]


@pytest.mark.parametrize(("words", "tokens"), [(WORDS[3:], 2 * 14 + 32), (["word5"] * 13, 99)])
def test_a_loop_is_capped_at_twice_the_sources_tokens_unless_the_source_loops_too(words, tokens, monkeypatch):
    bart(positions=100, suppress_tokens=list(range(1, len(WORDS))))  # it can only write <pad>
    steps, forward = [], transformers.BartForConditionalGeneration.forward
    counted = functools.wraps(forward)(lambda *arguments, **options: steps.append(1) or forward(*arguments, **options))
    monkeypatch.setattr(transformers.BartForConditionalGeneration, "forward", counted)
    found = outputs_of([" ".join(words)])
    assert (found.text.lines, found.capped, len(steps)) == ([""], [True], tokens)


def test_another_prompt_is_another_system_and_the_same_one_loads_no_weights(monkeypatch, caplog):
    llama()
    first = outputs_of(SOURCES)
    assert "The prompt of m: '{text}', in its chat template" in caplog.text
    assert outputs_of(SOURCES, "word7 {text} word8").text.lines != first.text.lines
    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", lambda *_, **__: 1 / 0)
    assert outputs_of(SOURCES) == first


def test_it_asks_for_languages_a_whole_prompt_and_trust():
    bart()
    with pytest.raises(OnevectorError, match="--source-lang en --target-lang fr"):
        onevector.score(SOURCES, SOURCES, {"m": "model"})
    with pytest.raises(OnevectorError, match="has no {text}"):
        outputs_of(SOURCES, "Translate:")
    write("model/own.py", "open('ran', 'w')")
    write("model/config.json", json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    with pytest.raises(OnevectorError, match="--trust-code"):
        outputs_of(SOURCES)
    assert not Path("ran").exists()


def prompt_for(tokens=(), model_type="t5", is_seq2seq=True, chat=None, languages=("en", "fr"), has_codes=False):
    vocabulary = {token: number for number, token in enumerate(tokens)}
    tokenizer = SimpleNamespace(
        get_vocab=lambda: vocabulary,
        get_added_vocab=lambda: vocabulary,
        all_special_tokens=[],
        convert_tokens_to_ids=vocabulary.get,
        chat_template=chat,
        **({"src_lang": "xx"} if has_codes else {}),
    )
    config = SimpleNamespace(model_type=model_type, is_encoder_decoder=is_seq2seq)
    return Prompter("m", config, tokenizer, *languages).prompt(None)


@pytest.mark.parametrize(
    ("tokens", "model_type", "source_code", "options"),
    [
        (["__de__", "__en__", "__fr__"], "m2m_100", "en", {"forced_bos_token_id": 2}),
        (["eng_Latn", "fra_Latn"], "m2m_100", "eng_Latn", {"forced_bos_token_id": 1}),
        (["fr_XX", "en_XX"], "mbart", "en_XX", {"forced_bos_token_id": 0}),
        (["__eng__", "__fra__"], "seamless_m4t_v2", "eng", {"tgt_lang": "fra"}),
    ],
)
def test_a_multilingual_model_gets_its_own_codes(tokens, model_type, source_code, options):
    prompt = prompt_for(tokens, model_type, has_codes=True)
    assert (prompt.template, prompt.source_code, prompt.generate_options) == ("{text}", source_code, options)
    with pytest.raises(OnevectorError, match="no code for the language 'sw'"):
        prompt_for(tokens, model_type, languages=("en", "sw"), has_codes=True)


def test_any_other_gets_its_tag_or_an_instruction():
    assert prompt_for(model_type="marian", languages=(None, None)).template == "{text}"
    assert prompt_for([">>deu<<", ">>fra<<"], "marian").template == ">>fra<< {text}"
    assert prompt_for(["<2fr>"]).template == "<2fr> {text}"
    assert "from English to French" in prompt_for(is_seq2seq=False, chat=CHAT).template
    plain = prompt_for(is_seq2seq=False)
    assert plain.template == "English: {text}\nFrench:" and plain.ends_at_line_break


def test_t5_translates_by_its_own_prefix_past_its_default_length():
    source = (
        "My sister bought a red bicycle on Monday, and the next day she rode it to the lake with two of her friends."
    )
    reference = "Ma sœur a acheté un vélo rouge lundi, et le lendemain elle est allée au lac avec deux de ses amis."
    files = ["--source", write("en", source), "--reference", write("fr", reference), "--out", "out"]
    command = [*COMMAND, "score", *files, "t5=google-t5/t5-small", "--source-lang", "English", "--target-lang", "fr"]
    subprocess.run(command, env=hub_settings.real_environment(), check=True)
    t5 = read_results("out")["systems"]["t5"]
    assert t5["prompt"] == "'translate English to French: {text}'" and t5["capped"] == 0
    assert t5["chrf"] > 50 and "amis" in onevector.export("out", "x")[2].read_text()
