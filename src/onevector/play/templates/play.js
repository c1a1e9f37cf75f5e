const byId = (id) => document.getElementById(id);
const sentence = byId("sentence");
const slider = byId("words");
const notice = byId("notice");
const translations = byId("translations");
const tabs = [...document.querySelectorAll("nav button")];

// In milliseconds.
const SLOW = 3000;
const GIVE_UP = { translate: 30000, curve: 180000 }; // curves wait until all answers have been given
const PAUSE = 350; // after a key

let tab; // the chosen button
let shown; // the task and the text of the answer on the page
let curve; // of the whole sentence, so that moving the slider does not ask for it again
let timer;
let answering;
let before; // the address and the sentence before the last change
let isEntered = false; // that sentence was entered or picked, and not only typed on the way to another

const isEcho = () => "echo" in tab.dataset;
const pieces = () => sentence.value.match(tab.dataset.unit === "words" ? /\S+\s*/gu : /\S\s*/gu) ?? [];
const fed = () => pieces().slice(0, slider.valueAsNumber).join("").trim();
const counted = (count, unit) => `${count} ${count === 1 ? unit.slice(0, -1) : unit}`;

// A message marks a command with backticks.
function say(text) {
  const element = (piece) => Object.assign(document.createElement("code"), { textContent: piece });
  notice.replaceChildren(...(text ?? "").split("`").map((piece, place) => (place % 2 ? element(piece) : piece)));
  notice.hidden = !text;
}

async function ask(path, text, task = tab.value) {
  const request = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ text, task }),
    signal: AbortSignal.timeout(GIVE_UP[path]),
  };
  try {
    return await (await fetch(path, request)).json();
  } catch {
    return { error: "There is no answer. Check that `onevector play` is still running, and press Try." };
  }
}

function show(answer) {
  say(answer.error ?? answer.notice);
  translations.innerHTML = answer.html ?? ""; // the server has escaped all text in it
  enableAttention(translations);
  byId("readable").replaceChildren(...Object.entries(answer.readable ?? {}).map(readableFigure));
  byId("memory").hidden = !answer.readable;
}

async function showCurve() {
  const text = sentence.value.trim();
  const isWanted = () => isEcho() && !byId("memory").hidden && text === sentence.value.trim();
  byId("break").hidden = !isWanted() || curve?.text !== text || !curve.words;
  if (!isWanted()) return;
  if (curve?.text !== text) {
    const asked = (curve = { text });
    asked.done = ask("curve", text).then((answer) => Object.assign(asked, answer));
  }
  const answer = await curve.done;
  if (!isWanted()) return;
  if (answer.error) return say(`The curve is missing. ${answer.error}`);
  byId("break").hidden = false;
  byId("said").textContent = answer.said;
  drawCurve(byId("curve"), answer, tab.dataset.unit, slider.valueAsNumber);
}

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

function address() {
  return `#${new URLSearchParams({ task: tab.value, text: sentence.value.slice(0, 2000), words: slider.value })}`;
}

async function update() {
  history.replaceState(null, "", address());
  byId("link").value = location.href;
  if (!document.body.classList.contains("busy")) answering = answer();
  await answering;
  await showCurve();
}

// Feeds in so many words, or else all. With `isNewEntry`, Back returns to what was there before.
function feed({ words, delay = 0, isNewEntry = false }) {
  const total = pieces().length;
  slider.max = Math.max(1, total);
  slider.value = words || slider.max;
  byId("count").textContent = `First ${Math.min(total, slider.value)} of ${counted(total, tab.dataset.unit)}`;
  if (isNewEntry && before.text.trim() && before.address !== address()) {
    history.replaceState(null, "", before.address);
    history.pushState(null, "", address());
  }
  before = { address: address(), text: sentence.value };
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

// Whether an edit took away most of a text at once, as typing over it does.
function replacesMost(old, text) {
  let start = 0;
  while (start < old.length && old[start] === text[start]) start++;
  let end = 0;
  while (end < old.length - start && old.at(-1 - end) === text.at(-1 - end)) end++;
  return old.length > 3 && 2 * (start + end) < old.length;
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
  isEntered = true;
  feed({ words: Number(state.get("words")) });
}

// It asks for its own answer and curve, both of what is fed in now, so nothing that is typed meanwhile can change it.
async function savePicture(button) {
  const text = fed();
  const { unit } = tab.dataset;
  const title = document.querySelector("label[data-task]:not([hidden])").dataset.title;
  const label = button.textContent;
  Object.assign(button, { disabled: true, textContent: "Making the picture…" });
  const [answer, ownCurve] = await Promise.all([ask("translate", text), isEcho() ? ask("curve", text) : null]);
  Object.assign(button, { disabled: false, textContent: label });
  const error = answer.error ?? ownCurve?.error;
  if (error) return say(`There is no picture. ${error}`);
  const href = slide(title, text, answer, ownCurve, unit).toDataURL();
  Object.assign(document.createElement("a"), { href, download: "onevector.png" }).click();
}

async function copyLink(button) {
  history.replaceState(null, "", address());
  const link = Object.assign(byId("link"), { value: location.href, hidden: false });
  link.select();
  // A page that a phone opens over the network has no clipboard, so the link is shown too.
  const isCopied = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Copy it from below";
  setTimeout(() => (button.textContent = "Copy the link"), SLOW);
}

sentence.oninput = () => {
  feed({ delay: PAUSE, isNewEntry: isEntered || replacesMost(before.text, sentence.value) });
  isEntered = false;
};
slider.oninput = () => feed({ words: slider.value, delay: PAUSE / 3 });
sentence.form.onsubmit = (event) => {
  event.preventDefault();
  shown = null;
  if (curve?.error) curve = null;
  isEntered = true;
  feed({ words: slider.value });
};
sentence.onkeydown = (event) => {
  if (event.key === "Enter" && !event.isComposing) sentence.form.onsubmit(event);
};
for (const button of tabs) {
  button.onclick = () => {
    choose(button);
    isEntered = true;
    feed({ words: slider.value, isNewEntry: true });
  };
}
for (const button of document.querySelectorAll(".examples button")) {
  button.onclick = () => {
    sentence.value = button.value;
    isEntered = true;
    feed({ isNewEntry: true });
  };
}
byId("save").onclick = (event) => savePicture(event.target);
byId("copy").onclick = (event) => copyLink(event.target);
window.onpopstate = openAddress;
openAddress();
