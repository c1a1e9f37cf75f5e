const [sentence, slider, count, notice, translations, memory, readable, breaks, curveCanvas] = [
  "sentence", "words", "count", "notice", "translations", "memory", "readable", "break", "curve",
].map((id) => document.getElementById(id));
const tabs = [...document.querySelectorAll("nav button")];
const [SLOW, GIVE_UP, PAUSE] = [3000, 30000, 350]; // milliseconds; PAUSE is after a key or a move of the slider
let tab, shown, curve, timer;

const pieces = () => sentence.value.match(tab.dataset.unit === "words" ? /\S+\s*/gu : /\S\s*/gu) ?? [];
const fed = () => pieces().slice(0, slider.valueAsNumber).join("").trim();

function say(text) {
  Object.assign(notice, { textContent: text ?? "", hidden: !text });
}

async function ask(path, text) {
  const body = JSON.stringify({ text, task: tab.value });
  const headers = { "Content-Type": "application/json" };
  try {
    return await (await fetch(path, { method: "POST", headers, body, signal: AbortSignal.timeout(GIVE_UP) })).json();
  } catch {
    return { error: "There is no answer. Check that `onevector play` is still running, and press Try." };
  }
}

function show(answer) {
  say(answer.error ?? answer.notice);
  translations.innerHTML = answer.html ?? ""; // the server has escaped all text in it
  enableAttention(translations);
  readable.replaceChildren(...Object.entries(answer.readable ?? {}).map(readableFigure));
  memory.hidden = !answer.readable;
}

// The curve belongs to the whole sentence, so moving the slider does not ask for it again.
async function showCurve() {
  const text = sentence.value.trim();
  const isWanted = () => "echo" in tab.dataset && !memory.hidden && text === sentence.value.trim();
  breaks.hidden = !isWanted() || curve?.text !== text || !curve.words;
  if (isWanted() && curve?.text !== text) {
    const asked = (curve = { text });
    Object.assign(asked, await ask("curve", text));
    if (asked.error && isWanted()) say(`The curve is missing. ${asked.error}`);
  }
  if (isWanted() && curve.words) {
    breaks.hidden = false;
    drawCurve(curveCanvas, curve, tab.dataset.unit, slider.valueAsNumber);
  }
}

// One request at a time: what was typed meanwhile is asked for next.
async function update() {
  const state = { task: tab.value, text: sentence.value.slice(0, 2000), words: slider.value };
  history.replaceState(null, "", `#${new URLSearchParams(state)}`);
  if (document.body.classList.contains("busy")) return;
  document.body.classList.add("busy");
  while (shown !== `${tab.value} ${fed()}`) {
    shown = `${tab.value} ${fed()}`;
    const slow = setTimeout(() => say("The server is slow to answer. Still waiting…"), SLOW);
    show(fed() ? await ask("translate", fed()) : { notice: "Type a sentence, or pick an example." });
    clearTimeout(slow);
  }
  document.body.classList.remove("busy");
  showCurve();
}

function feed(words, delay = 0) {
  const total = pieces().length;
  slider.max = Math.max(1, total);
  slider.value = words || slider.max;
  count.textContent = `First ${Math.min(total, slider.value)} of ${total} ${tab.dataset.unit}`;
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

function choose(chosen) {
  tab = chosen;
  tabs.forEach((each) => (each.ariaPressed = each === tab));
  document.querySelectorAll("[data-task]").forEach((part) => (part.hidden = part.dataset.task !== tab.value));
}

function openAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  choose(tabs.find((each) => each.value === state.get("task")) ?? tabs[0]);
  sentence.value = state.get("text") ?? document.querySelector(".examples:not([hidden]) button")?.value ?? "";
  feed(Number(state.get("words")));
}

sentence.oninput = () => feed(null, PAUSE);
slider.oninput = () => feed(slider.value, PAUSE / 3);
sentence.form.onsubmit = (event) => {
  event.preventDefault();
  shown = curve = null;
  feed(slider.value);
};
sentence.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) sentence.form.onsubmit(event);
};
for (const button of tabs) {
  button.onclick = () => {
    choose(button);
    feed(slider.value);
  };
}
for (const button of document.querySelectorAll(".examples button")) {
  button.onclick = () => {
    sentence.value = button.value;
    feed();
  };
}
document.getElementById("save").onclick = () => {
  const title = "echo" in tab.dataset ? "Each model must repeat the input" : "Each model translates the input";
  const href = slide(title, fed(), translations, breaks.hidden ? null : curveCanvas).toDataURL();
  Object.assign(document.createElement("a"), { href, download: "onevector.png" }).click();
};
window.onhashchange = openAddress;
openAddress();
