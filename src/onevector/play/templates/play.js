const [sentence, slider, count, notice, translations, memory, readable] = [
  "sentence", "words", "count", "notice", "translations", "memory", "readable",
].map((id) => document.getElementById(id));
const unit = document.body.dataset.unit;
const pieces = () => sentence.value.match(unit === "words" ? /\S+\s*/gu : /\S\s*/gu) ?? [];
const fed = () => pieces().slice(0, slider.valueAsNumber).join("");

// Rows of numbers in tenths, as one pixel each.
function picture(rows, rowHeight) {
  const canvas = Object.assign(document.createElement("canvas"), { width: rows[0].length, height: rows.length });
  const image = new ImageData(canvas.width, canvas.height);
  rows.flat().forEach((value, i) => {
    image.data.set([...(value < 0 ? [0, 114, 178] : [213, 94, 0]), 20 + 12 * Math.abs(value)], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.style.height = `${rowHeight * rows.length}px`;
  return canvas;
}

function figureOf({ name, rows }) {
  const [figure, caption] = ["figure", "figcaption"].map((tag) => document.createElement(tag));
  const slots = rows.length > 1 ? `: the vector and ${rows.length - 1} slots` : ": only the vector";
  caption.textContent = `${name} reads ${(rows.length * rows[0].length).toLocaleString("en")} numbers${slots}`;
  figure.append(caption, picture(rows.slice(0, 1), 10), ...(rows.length > 1 ? [picture(rows.slice(1), 2)] : []));
  return figure;
}

function show(answer) {
  notice.textContent = answer.error ?? answer.notice ?? "";
  notice.hidden = !notice.textContent;
  translations.innerHTML = answer.html ?? ""; // the server has escaped all text in it
  enableAttention(translations);
  readable.replaceChildren(...(answer.readable ?? []).map(figureOf));
  memory.hidden = !answer.readable;
}

async function ask(text) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ text }) };
  try {
    return await (await fetch("translate", request)).json();
  } catch {
    return { error: "There is no answer. Is `onevector play` still running?" };
  }
}

// One request at a time: what was typed meanwhile is asked for next.
let shown = null;
async function update() {
  const total = pieces().length;
  count.textContent = `Feed in the first ${Math.min(total, slider.value)} of ${total} ${unit}`;
  if (document.body.classList.contains("busy")) return;
  document.body.classList.add("busy");
  while (shown !== fed()) {
    shown = fed();
    show(shown ? await ask(shown) : {});
  }
  document.body.classList.remove("busy");
}

function feedAll() {
  slider.max = Math.max(1, pieces().length);
  slider.value = slider.max;
  update();
}

sentence.oninput = feedAll;
slider.oninput = update;
for (const button of document.querySelectorAll(".examples button")) {
  button.onclick = () => {
    sentence.value = button.value;
    feedAll();
  };
}
feedAll();
