import itertools

import pytest
import torch
from support import ENCODERS, small_model
from support.models import (
    SHORT,
    TOKENIZER,
    lively_model,
    translator,
)
from torch.testing import assert_close

from onevector import OnevectorError
from onevector.data.tokenizer import END, START, UNKNOWN
from onevector.model.search import ModelStepper, beam_search, output_cap
from onevector.translator import Translator


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def rescore(model, source, tokens, penalty=1.0):
    log_probs = model(source, torch.tensor([[START, *tokens]])).log_softmax(-1)[0]
    return log_probs[range(len(tokens) + 1), [*tokens, END]].sum().item() / (len(tokens) + 1) ** penalty


@pytest.mark.parametrize("penalty", [0, 1, 2])
@pytest.mark.parametrize("feeding", [False, True])
def test_a_wide_beam_equals_exhaustive_search(penalty, feeding):
    model = lively_model(6, attention="dot", input_feeding=feeding)
    candidates = [list(tokens) for size in range(5) for tokens in itertools.product([UNKNOWN, 4, 5], repeat=size)]
    for source in torch.randint(4, 6, (3, 1, 4)):
        (found,) = beam_search(ModelStepper(model, source), torch.tensor([4]), 200, penalty)
        assert found.tokens == max(candidates, key=lambda tokens: rescore(model, source, tokens, penalty))
        assert found.score == pytest.approx(rescore(model, source, found.tokens, penalty), abs=1e-4)


def test_width_one_is_greedy():
    model, source, tokens = lively_model(12, attention="dot"), torch.tensor([[5, 6, 7, END]]), [START]
    while len(tokens) <= 10 and tokens[-1] != END:
        logits = model(source, torch.tensor([tokens]))[0, -1]
        tokens.append(max([UNKNOWN, *range(END, 12)], key=lambda token: logits[token]))
    (found,) = beam_search(ModelStepper(model, source), torch.tensor([10]), 1)
    assert found.tokens == [token for token in tokens[1:] if token != END]


@pytest.mark.parametrize("attention", ["none", "dot"])
def test_batch_size_changes_nothing(attention):
    sentences, model = SHORT[:8], translator(attention=attention, position_prior=True)
    alone = [model.translate([sentence])[0] for sentence in sentences]
    assert len(set(alone)) > 1
    assert all(model.translate(sentences, beam=5, batch_size=size) == alone for size in (1, 3, 8))


def test_the_attention_map_is_the_winners():
    model = translator(attention="dot", input_feeding=True)
    sentence = next(s for s in SHORT if model.search([s], 1)[0].tokens[:1] != model.search([s], 5)[0].tokens[:1])
    found, seen, layer = model.attention(sentence), [], model.model.decoder.attention
    layer.register_forward_hook(lambda _, __, output: seen.append(output[1]))
    winner = model.search([sentence], 5)[0].tokens
    seen.clear()
    stepper = ModelStepper(model.model, torch.tensor([[*TOKENIZER.source.encode([sentence])[0], END]]))
    for token in [START, *winner]:
        stepper.advance(torch.tensor([[token]]))
    assert found.translation == TOKENIZER.target.decode(winner)
    assert found.weights.shape == (len(found.target), len(found.source))
    assert_close(torch.from_numpy(found.weights), torch.cat(seen, 1)[0], atol=1e-3, rtol=1e-3)


class Copier:
    def __init__(self, script):
        self.script = iter(script)

    def advance(self, tokens):
        log_probs = torch.full((*tokens.shape, 20), -30.0)
        log_probs[..., next(self.script)] = 0
        return log_probs

    def select(self, parents, sentences):
        pass


@pytest.mark.parametrize("beam", [1, 5])
def test_the_cap_lets_a_long_copy_through_and_flags_a_runaway(beam):
    source, caps = torch.randint(4, 20, (150,)).tolist(), torch.tensor([output_cap(150)])
    (copy,) = beam_search(Copier([*source, END]), caps, beam)
    assert (copy.tokens, copy.capped) == (source, False)
    (runaway,) = beam_search(Copier([5] * 999), caps, beam)
    assert runaway.capped and len(runaway.tokens) == output_cap(150)


class Scripted(Copier):
    """Each step of the script has the log-probabilities of token 5 and of END."""

    def advance(self, tokens):
        log_probs = torch.full((*tokens.shape, 20), -30.0)
        log_probs[..., 5], log_probs[..., END] = next(self.script)
        return log_probs


@pytest.mark.parametrize(
    ("script", "length"),
    [
        ([(-3, -1), *[(0, -99)] * 4, (-99, 0)], 5),  # behind at first, and ahead once its length counts
        ([(-0.1, -3), (-0.1, -3), (-99, 0)], 2),  # a beam's worth have ended, but the one alive is ahead
        ([(-2, -1), (-1, -1)], 0),  # a beam's worth have ended and none is ahead: a third step would raise
    ],
)
def test_search_stops_only_when_no_hypothesis_alive_should_win(script, length):
    assert beam_search(Scripted(script), torch.tensor([9]), 2)[0].tokens == [5] * length


def test_a_banned_token_is_never_written():
    assert beam_search(Copier([UNKNOWN, 5, END]), torch.tensor([9]), 1)[0].tokens == [UNKNOWN, 5]
    assert UNKNOWN not in beam_search(Copier([UNKNOWN, 5, END] * 4), torch.tensor([9]), 2, 1, [UNKNOWN])[0].tokens


@pytest.mark.parametrize("encoder", ENCODERS)
def test_positions_never_run_out(encoder):
    model = Translator(small_model(len(TOKENIZER.target), encoder={"name": encoder}, attention="dot"), TOKENIZER)
    (found,) = model.search(["the " * 300], beam=1)
    assert found.score > -100


def test_misuse_of_the_translator_is_explained():
    with pytest.raises(OnevectorError, match="list of sentences"):
        translator().translate("one string")
    with pytest.raises(OnevectorError, match="single-vector"):
        translator().attention("the dog")


def test_the_summary_vectors_are_the_encoders():
    model, sentences = translator(), ["the dog", "", "one old cat sees the dog"]
    vectors = model.encode(sentences)
    ids = torch.tensor([[*TOKENIZER.source.encode(sentences)[0], END]])
    assert vectors.shape == (3, 16)
    assert_close(torch.from_numpy(vectors[:1]), model.model.encode(ids).summary)


def test_text_outside_the_vocabulary_is_named(caplog):
    translator().translate(["the dog"])
    assert not caplog.text
    translator().translate(["the dog €", "Ж €"])
    assert "has no token for '€', 'Ж'." in caplog.text


def test_an_attention_map_draws_itself_with_text_as_text():
    found = translator(attention="dot").attention("the dog")._replace(translation="<b>")
    axes = found.plot().axes[0]
    assert (axes.images[0].get_array() == found.weights).all()
    assert [label.get_text() for label in axes.get_xticklabels()] == [token.strip() for token in found.source]
    assert "<img" in found._repr_html_() and "&lt;b&gt;" in found._repr_html_()
