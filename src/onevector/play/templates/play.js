const [sentence, slider, count, notice, translations, memory, readable, breaks, curveCanvas, said, link] = [
  "sentence", "words", "count", "notice", "translations", "memory", "readable", "break", "curve", "said", "link",
].map((id) => document.getElementById(id));
const tabs = [...document.querySelectorAll("nav button")];
const [SLOW, GIVE_UP, PAUSE] = [3000, 30000, 350]; // milliseconds; PAUSE is after a key or a move of the slider
let tab, shown, curve, timer, answering;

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
    asked.done = ask("curve", text).then((answer) => Object.assign(asked, answer));
  }
  await curve?.done;
  if (isWanted() && curve.error) say(`The curve is missing. ${curve.error}`);
  if (isWanted() && curve.words) {
    breaks.hidden = false;
    said.textContent = curve.said;
    drawCurve(curveCanvas, curve, tab.dataset.unit, slider.valueAsNumber);
  }
}

const address = () => `#${new URLSearchParams({ task: tab.value, text: sentence.value.slice(0, 2000), words: slider.value })}`;

// One request at a time: what was typed meanwhile is asked for next.
async function answer() {
  document.body.classList.add("busy");
  while (shown !== `${tab.value} ${fed()}`) {
    shown = `${tab.value} ${fed()}`;
    const slow = setTimeout(() => say("The server is slow to answer. Still waiting…"), SLOW);
    show(fed() ? await ask("translate", fed()) : { notice: "Type a sentence, or pick an example." });
    clearTimeout(slow);
  }
  document.body.classList.remove("busy");
}

async function update() {
  history.replaceState(null, "", address());
  link.value = location.href;
  if (!document.body.classList.contains("busy")) answering = answer();
  await answering;
  await showCurve();
}

// Before a click replaces what was typed, so that Back returns to it.
function keepInHistory() {
  history.replaceState(null, "", address());
  history.pushState(null, "", address());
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
    keepInHistory();
    choose(button);
    feed(slider.value);
  };
}
for (const button of document.querySelectorAll(".examples button")) {
  button.onclick = () => {
    keepInHistory();
    sentence.value = button.value;
    feed();
  };
}
document.getElementById("save").onclick = async () => {
  // Until the answer and its curve are those of what is typed now.
  for (let waitedFor; waitedFor !== address(); ) {
    waitedFor = address();
    await update();
  }
  if (memory.hidden) return; // there is no answer, and the notice says why
  const task = document.querySelector("label[data-task]:not([hidden])").dataset.title;
  const href = slide(task, fed(), translations, readable, breaks.hidden ? null : curveCanvas, said.textContent).toDataURL();
  Object.assign(document.createElement("a"), { href, download: "onevector.png" }).click();
};
document.getElementById("copy").onclick = async (event) => {
  history.replaceState(null, "", address());
  Object.assign(link, { value: location.href, hidden: false }).select();
  // A page that a phone opens over the network has no clipboard, so the link is shown too.
  const isCopied = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
  event.target.textContent = isCopied ? "Copied" : "Copy it from below";
  setTimeout(() => (event.target.textContent = "Copy the link"), SLOW);
};
window.onhashchange = openAddress;
openAddress();
