"""`onevector play`: the server, and its page in a browser."""

import re
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import matplotlib.colors
import matplotlib.image
import numpy as np
import pytest
from playwright.sync_api import expect
from support import ATTENTION, COMMAND, cli, refusal

import onevector
from onevector.evaluation.words import probably_lost, probably_skipped
from onevector.play import server
from onevector.play.curve import Echoes, in_words
from onevector.play.models import open_tasks
from onevector.play.queue import SearchQueue
from onevector.play.server import create_app

SENTENCE = "the old dogs follow one cat because two birds help this king"
WIDTHS = [375, 1200]


@contextmanager
def playing(*arguments):
    command = [*COMMAND, "play", *map(str, arguments), "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline() or process.stderr.read())[0]
        finally:
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=60)[1]


@pytest.fixture(scope="module")
def address(finished):
    with playing(finished) as found:
        yield found


@pytest.fixture(scope="module")
def client(finished):
    return create_app(open_tasks(finished, trust_code=False), "127.0.0.1").test_client()


def settled(page):
    """Once it shows what is now fed in."""
    page.wait_for_function("() => shown === `${tab.value} ${fed()}` && !document.body.classList.contains('busy')")
    return page


def typed(page, text):
    page.fill("#sentence", text)
    return settled(page)


def outputs(page):
    return [" ".join(text.split()) for text in page.locator(".written").all_inner_texts()]


def heights(page):
    return page.locator("#readable canvas").evaluate_all("all => all.map(canvas => canvas.height)")


@pytest.mark.parametrize("width", WIDTHS)
def test_the_slider_feeds_the_first_words_and_only_attentions_memory_grows(width, address, finished, visit):
    page = typed(visit(address, width), SENTENCE)
    models = [onevector.load(finished / "models" / name / "seed-1") for name in ("single-vector", "attention")]
    for words in (12, 4):
        page.locator("#words").fill(str(words))
        fed = " ".join(SENTENCE.split()[:words])
        assert settled(page).inner_text("#count") == f"First {words} of 12 words"
        assert page.inner_text(".source").split() == fed.split() and heights(page) == [1, 1, words + 1]
        assert outputs(page) == [model.translate([fed])[0] for model in models]
        assert "reads 16 numbers" in page.inner_text("#readable")
        assert f"reads {16 * (words + 2)} numbers" in page.inner_text("#readable")
    first, second = (box.bounding_box() for box in page.locator(".outputs dl").all())
    assert (first["y"] == second["y"]) == (width > 375)  # side by side where there is room
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", WIDTHS)
def test_the_attention_map_answers_pointer_touch_and_keyboard(width, address, visit):
    page = typed(visit(address, width), SENTENCE)
    targets = page.locator("[data-weights] span")

    def asking():
        assert "←" in page.inner_text(".readout") and page.locator(".source [style*=rgba]").count()
        return targets.evaluate_all("all => all.findIndex(token => token.classList.contains('asking'))")

    targets.nth(1).hover()
    assert asking() == 1
    page.mouse.move(0, 0)
    targets.first.tap()
    assert asking() == 0
    page.keyboard.press("End")
    assert asking() == targets.count() - 1
    expect(page.locator(".source")).to_be_in_viewport()


def test_an_example_is_one_click_away(address, visit):
    page = settled(visit(address))
    button = page.locator(".examples button").last
    assert "Type a sentence" in typed(page, "").inner_text("#notice") and not outputs(page)
    button.click()
    assert settled(page).input_value("#sentence") == button.get_attribute("value") and len(outputs(page)) == 2


def test_typed_markup_stays_text_and_gets_a_notice(address, visit):
    page = typed(visit(address), "the <img/src=x/onerror=alert(1)> cat </dd><b>{{7*7}}")
    assert "has no token for" in page.inner_text("#notice") and "<" in page.inner_text("#notice")
    assert not page.locator("img, dd b").count() and len(outputs(page)) == 2
    expect(typed(page, SENTENCE).locator("#notice")).to_be_hidden()


def test_too_long_a_text_is_refused_and_the_page_goes_on(address, visit):
    page = visit(address)
    for text, limit in (("a " * 500, "400"), ("dog " * 400, "1,500"), ("a" * 200_000, "1,500")):
        assert f"the limit is {limit}" in typed(page, text).inner_text("#notice") and not outputs(page)
    assert len(outputs(typed(page, SENTENCE))) == 2


def test_it_answers_only_on_loopback_and_to_its_own_name(address, client):
    assert address.startswith("http://127.0.0.1:")
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    assert client.get("/", headers={"Host": "192.0.2.7:8000"}).status_code == 200  # as a phone names the laptop
    assert client.get("/").headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    "body", ['["text"]', '{"text": 3}', "{}", "{", '{"text": "a", "task": []}', "[" * 50_000], ids=len
)
def test_a_malformed_request_is_refused(body, client):
    assert client.post("/translate", data=body, content_type="application/json").status_code == 400


@pytest.mark.parametrize("text", ["\ud83d", "a\x00b\nc"])
def test_odd_text_is_answered(text, client):
    assert len(client.post("/translate", json={"text": text}).json["readable"]) == 2


def test_it_plays_one_model_folder(finished):
    assert len(open_tasks(finished / ATTENTION, trust_code=False)["run"].outputs(SENTENCE)) == 1


def test_a_taken_port_and_an_empty_folder_are_named(finished, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal(cli("play", finished, "--port", taken.getsockname()[1], "--no-browser"))
    assert "no finished model" in refusal(cli("play", tmp_path, "--no-browser"))


def test_the_address_keeps_the_sentence_and_a_failure_can_be_tried_again(address, visit):
    page = typed(visit(address), SENTENCE)
    page.locator("#words").fill("5")
    before = outputs(settled(page))
    page.reload()
    assert (settled(page).input_value("#sentence"), page.input_value("#words")) == (SENTENCE, "5")
    page.route("**/translate", lambda route: route.fulfill(body="not an answer"))
    page.click("text=Try")
    expect(page.locator("#notice")).to_contain_text("that onevector play is still running")
    page.unroute("**/translate")
    page.press("#sentence", "Enter")
    expect(page.locator(".written")).to_have_count(2)
    assert outputs(page) == before


def test_a_slow_server_says_so(address, visit):
    page = settled(visit(address))
    page.route("**/translate", lambda route: None)
    page.fill("#sentence", SENTENCE)
    expect(page.locator("#notice")).to_contain_text("slow", timeout=20_000)


def test_a_full_queue_turns_a_visitor_away_and_recovers(finished, monkeypatch):
    monkeypatch.setattr(server, "MOST_WAITING", 1)
    tasks, entered, go_on = open_tasks(finished, trust_code=False), threading.Event(), threading.Event()
    answer, app = tasks["run"].outputs, create_app(tasks, "127.0.0.1")
    tasks["run"].outputs = lambda sentence: entered.set() or (go_on.wait(30) and answer(sentence))

    def status():
        return app.test_client().post("/translate", json={"text": "the dog"}).status_code

    with ThreadPoolExecutor() as pool:
        first = pool.submit(status)
        assert entered.wait(30) and status() == 503
        go_on.set()
        assert first.result() == status() == 200


def test_a_curve_is_the_same_while_many_others_wait(finished):
    alone = open_tasks(finished, trust_code=False)["run"].curve(SENTENCE)
    task = open_tasks(finished, trust_code=False)["run"]
    for model in task.models.values():
        for count in range(2, 60):
            model.submit("dog " * count, background=True)
    assert task.curve(SENTENCE) == alone and alone["words"] == list(range(1, 13))


def test_the_queue_batches_puts_answers_first_and_fails_only_the_sentence_at_fault():
    class Slow:
        batches, started, go_on = [], threading.Event(), threading.Event()

        def search(self, sentences, beam):
            self.started.set()
            self.go_on.wait(30)
            self.batches.append(sentences)
            return [(1 / len(sentence),) for sentence in sentences]

    queue = SearchQueue(model := Slow())
    queue.submit("first")
    model.started.wait(30)
    curve, answers = queue.submit("curve", background=True), [queue.submit(text) for text in ("a", "bb", "a", "")]
    model.go_on.set()
    assert curve.result() == (0.2,) and [answer.result() for answer in answers[:3]] == [(1,), (0.5,), (1,)]
    assert isinstance(answers[3].exception(), ZeroDivisionError)
    assert model.batches[1] == ["a", "bb", ""] and model.batches[-1] == ["curve"] and queue.submit("bb").done()


@pytest.fixture(scope="module")
def shipped():
    with playing() as found:
        yield found


def test_it_opens_on_the_echo_with_marks_and_both_outputs_on_a_phones_first_screen(shipped, visit):
    page = settled(visit(shipped, 375, 600))
    assert page.inner_text("nav [aria-pressed=true]") == "Repeat"
    assert page.locator(".verdict").all_inner_texts() == ["changed it", "repeated it exactly"]
    vector, attention = page.locator(".outputs dl").all()
    assert page.locator(".missing .lost").count() and page.locator(".missing").count() == 1
    assert page.locator(".missing").evaluate("e => e.scrollHeight <= e.clientHeight")  # none of them is cut off
    assert vector.locator(".invented").count()
    assert attention.locator(".kept").all_inner_texts() == page.input_value("#sentence").split()
    for output in page.locator(".written").all():
        expect(output).to_be_in_viewport(ratio=1)
    page.locator("#words").fill("4")
    assert settled(page).locator(".verdict").all_inner_texts() == ["repeated it exactly"] * 2


def saved_picture(page):
    with page.expect_download() as saved:
        page.click("#save")
    return matplotlib.image.imread(saved.value.path(), format="png")[..., :3]


def test_the_curve_shows_the_break_and_is_saved_in_a_picture(shipped, visit):
    page = settled(visit(shipped, 1200))
    expect(page.locator("#curve")).to_be_visible(timeout=30_000)
    kept = page.evaluate("curve.kept")
    assert kept["single-vector"][0] == 1 > kept["single-vector"][-1] and kept["attention"][-1] == 1
    assert "attention keeps 100%" in page.get_attribute("#curve", "aria-label")
    assert re.match(
        r"single-vector repeats the first \d+ words exactly, first slips at \d+, and keeps .*attention repeats all",
        page.inner_text("#said"),
    )
    picture = saved_picture(page)
    is_orange = (abs(picture - matplotlib.colors.to_rgb("#d55e00")) < 0.02).all(2)  # the single vector's line
    assert picture.shape[1] == 1920 and is_orange[:, 1200:].sum() > 500 and (picture[:, :1100] < 0.2).any()


def test_translation_is_one_click_away_and_keeps_the_sentence(shipped, visit):
    page = typed(visit(shipped), "We must protect our children.")
    page.click("nav >> text=Translate")
    assert all("enfants" in output for output in outputs(settled(page))) and "</s>" not in page.inner_text("body")
    expect(page.locator("#break")).to_be_hidden()
    page.reload()
    assert settled(page).inner_text("nav [aria-pressed=true]") == "Translate"


def test_a_picture_that_is_asked_for_early_waits_for_its_answer_and_its_curve(shipped, visit):
    page = settled(visit(shipped, 1200))
    page.fill("#sentence", "My sister bought a red bicycle on Monday and rode it to the lake.")
    early = saved_picture(page)
    assert np.array_equal(early, saved_picture(settled(page)))


def test_a_picture_is_of_what_was_fed_in_whatever_is_typed_meanwhile(shipped, visit):
    page = settled(visit(shipped, 1200))
    first_words = " ".join(page.input_value("#sentence").split()[:9])
    page.locator("#words").fill("9")
    held = []
    page.route("**/curve", lambda route: held.append(route))
    with page.expect_download() as saved:
        page.click("#save")
        expect(page.locator("#save")).to_have_text("Making the picture…")
        page.fill("#sentence", "Another sentence altogether.")
        page.press("#sentence", "Enter")
        settled(page).unroute("**/curve")
    picture = matplotlib.image.imread(saved.value.path(), format="png")[..., :3]
    assert np.array_equal(picture, saved_picture(typed(page, first_words)))


def test_back_returns_to_each_entered_sentence_however_quickly_they_came(shipped, visit):
    page = settled(visit(shipped))
    example = page.input_value("#sentence")
    for text in ("The first one.", "The first two."):
        page.fill("#sentence", text)
        page.press("#sentence", "Enter")
    page.click("nav >> text=Translate")
    page.fill("#sentence", "Something else.")
    for text, tab in [("The first two.", "Translate"), ("The first two.", "Repeat"), ("The first one.", "Repeat")]:
        page.go_back()
        expect(page.locator("#sentence")).to_have_value(text)
        expect(page.locator("nav [aria-pressed=true]")).to_have_text(tab)
    page.go_back()
    expect(page.locator("#sentence")).to_have_value(example)


def test_on_a_phone_buttons_fit_a_finger_and_the_readouts_are_on_the_screen(shipped, visit):
    page = settled(visit(shipped, 320, 600))
    assert min(button.bounding_box()["height"] for button in page.locator("button:visible").all()) >= 44
    expect(page.locator("#count")).to_be_in_viewport(ratio=1)
    page.locator("[data-weights] span").first.tap()
    expect(page.locator(".readout")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


@pytest.fixture(scope="module")
def shipped_tasks():
    return open_tasks(None, trust_code=False)


def test_the_first_break_is_the_one_that_the_slider_shows(shipped_tasks):
    task = shipped_tasks["en-en"]
    words = max(task.examples, key=len).split()
    slip = int(re.search(r"first slips at (\d+)", task.curve(" ".join(words))["said"])[1])
    verdicts = [task.outputs(" ".join(words[:count]))["single-vector"].verdict for count in range(1, slip + 1)]
    assert verdicts == ["repeated it exactly"] * (slip - 1) + ["changed it"]


def test_a_change_always_has_a_mark_and_a_loss_is_claimed_only_with_one(shipped_tasks):
    echo = shipped_tasks["en-en"]
    translator = echo.models["single-vector"].translator
    (tokens,) = translator.tokenizer.target.encode(["We saw it."])
    output = echo._output("we saw it!", translator, tokens)
    assert output.verdict == "changed it" and [mark for _, mark in output.words] == ["altered", "kept", "altered"]
    assert not shipped_tasks["en-fr"].outputs("Thank you very much.")["single-vector"].lost


def test_what_both_translations_lack_is_not_shown_as_kept():
    weights = np.array([[1, 0, 0, 0, 0], [0, 0.05, 0.95, 0, 0], [0, 0, 0, 0.5, 0.5]])
    source = ["the ", "enormous ", "dogs ", "ate ", "1,500"]
    assert probably_skipped(source, weights, ["les chiens mangeaient"] * 2) == [False, True, False, False, True]
    assert not probably_skipped(source, weights, ["les chiens mangeaient", "1 500"])[-1]


def test_it_plays_a_decoder_only_model(tiny):
    onevector.run(tiny, ["models={delta: {mixers: [gated-delta, attention]}}"], out="run")
    answer = (
        create_app(open_tasks(Path("run"), False), "127.0.0.1")
        .test_client()
        .post("/translate", json={"text": SENTENCE})
    )
    (kept,) = onevector.load("run/models/delta/seed-1").sizes([SENTENCE])[:, 2]
    assert answer.json["readable"]["delta"]["caption"].startswith(f"keeps {kept:,} numbers")


def test_back_returns_to_a_typed_sentence_and_the_link_can_be_copied(address, visit):
    page = settled(visit(address))
    page.fill("#sentence", SENTENCE)
    page.locator(".examples button").last.click()
    settled(page).go_back()
    expect(page.locator("#sentence")).to_have_value(SENTENCE)
    settled(page).click("#copy")
    assert page.input_value("#link") == page.url and "old+dogs" in page.url and page.is_visible("#link")


def test_a_translation_marks_the_english_that_the_vector_probably_lost(shipped, visit):
    page = settled(visit(shipped))
    page.click("nav >> text=Translate")
    estimate = settled(page).locator(".missing")
    assert "an estimate" in estimate.inner_text() and estimate.locator(".lost").count() > 3
    assert estimate.locator("span").all_inner_texts() == page.input_value("#sentence").split()
    for text, note in (
        ("Nous devons protéger nos enfants.", "looks like French"),
        ("WE MUST PROTECT THEM", "capitals"),
    ):
        assert note in typed(page, text).inner_text("#notice")


def test_the_estimate_follows_attention_and_forgives_endings_and_order():
    weights = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])  # the red kitchens burn
    assert probably_lost("des cuisines rouges brûlent", weights, "brûle des cuisine") == [False, True, False, False]


@pytest.mark.parametrize(
    ("kept", "slip", "said"),
    [
        ([1], None, "repeats the one word exactly"),
        ([1, 1, 1, 1], None, "repeats all 40 words exactly, as it does the 3 shorter beginnings that were tried"),
        ([1, 1, 0.8, 0.6], 17, "repeats the first 16 words exactly, first slips at 17, and keeps 60% of all 40"),
        (
            [1, 0.4, 0.6, 0.3],
            2,
            "repeats the first word exactly, first slips at 2, and keeps under half at each length tried from 40 on",
        ),
        ([0.4, 0.3, 0.2, 0.1], 1, "slips from the start, and keeps under half at each length tried from 10 on"),
    ],
)
def test_the_curve_is_put_in_words(kept, slip, said):
    assert in_words(Echoes(kept, slip), [10, 20, 30, 40] if kept[1:] else [1], "words") == said


def test_it_takes_its_usual_port_when_that_is_free_and_no_more_connections_than_it_may_open(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(server, "_USUAL_PORT", port := taken.getsockname()[1])
        with server._listen("127.0.0.1", None) as other:
            assert other.getsockname()[1] != port
    with server._listen("127.0.0.1", None) as usual:
        assert usual.getsockname()[1] == port
    monkeypatch.setattr("resource.getrlimit", lambda _: (256, 256))
    monkeypatch.setattr("resource.setrlimit", lambda *_: None)
    assert 100 < server._most_connections() < 220
