// What the page draws on canvases: the numbers that a decoder may read, the curve, and a picture for a slide.
const COLOURS = ["#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#000000"];

// A signed byte for each number, as one pixel each.
function numbersAsCanvas({ rows, columns, rowHeight, bytes }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  const image = new ImageData(columns, rows);
  Int8Array.from(atob(bytes), (byte) => byte.charCodeAt(0)).forEach((value, i) => {
    image.data.set([...(value < 0 ? [0, 114, 178] : [213, 94, 0]), 20 + 12 * Math.abs(value)], 4 * i);
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  canvas.style.height = `${Math.min(400, rowHeight * rows)}px`;
  return canvas;
}

function readableFigure([name, { caption, blocks }]) {
  const figure = document.createElement("figure");
  const text = Object.assign(document.createElement("figcaption"), { textContent: `${name} ${caption}` });
  figure.append(text, ...blocks.map(numbersAsCanvas));
  return figure;
}

function drawCurve(canvas, { words, kept }, unit, fed) {
  const pen = canvas.getContext("2d");
  const [left, right, top, bottom, most] = [170, canvas.width - 40, 80, canvas.height - 110, words.at(-1)];
  const [x, y] = [(count) => left + ((right - left) * count) / most, (share) => bottom - (bottom - top) * share];
  const line = (points, colour, width, dashes = []) => {
    Object.assign(pen, { strokeStyle: colour, lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    points.forEach((point) => pen.lineTo(...point));
    pen.stroke();
  };
  pen.reset();
  Object.assign(pen, { font: "36px system-ui, sans-serif", textBaseline: "middle", textAlign: "right" });
  for (const share of [0, 0.5, 1]) {
    line([[left, y(share)], [right, y(share)]], "#ddd", 2);
    pen.fillText(`${100 * share}%`, left - 14, y(share));
  }
  pen.textAlign = "center";
  words.forEach((count, i) => (words.length < 7 || (words.length - i) % 2) && pen.fillText(count, x(count), bottom + 32));
  pen.fillText(`${unit[0].toUpperCase()}${unit.slice(1)} fed in`, (left + right) / 2, bottom + 82);
  if (fed < most) line([[x(fed), top], [x(fed), bottom]], "#888", 2, [4, 6]);
  let legendLeft = left;
  Object.entries(kept).forEach(([name, shares], place) => {
    const [colour, dashes] = [COLOURS[place % COLOURS.length], place % 2 ? [18, 12] : []];
    const points = shares.map((share, i) => [x(words[i]), y(share)]);
    Object.assign(pen, { fillStyle: colour, textAlign: "left" });
    line(points, colour, 6, dashes);
    points.forEach(([across, down]) => pen.fillRect(across - 8, down - 8, 16, 16));
    line([[legendLeft, 28], [legendLeft + 60, 28]], colour, 6, dashes);
    pen.fillText(name, legendLeft + 72, 28);
    legendLeft += 120 + pen.measureText(name).width;
  });
  Object.assign(pen, { fillStyle: "#000", textAlign: "center" });
  pen.rotate(-Math.PI / 2);
  pen.fillText("Kept in order", -(top + bottom) / 2, 28);
  const last = Object.entries(kept).map(([name, shares]) => `${name} keeps ${Math.round(100 * shares.at(-1))}%`);
  canvas.ariaLabel = `The share kept against the ${unit} fed in. Of all ${most}, ${last.join(" and ")}.`;
}

// The input, each output with its marks, and the curve if there is one.
function slide(title, input, answer, curve, unit) {
  // The marks take their look from the style sheet, so they must be in the document.
  const outputs = Object.assign(document.createElement("div"), { className: "offstage", innerHTML: answer.html });
  document.body.append(outputs);
  const canvas = Object.assign(document.createElement("canvas"), { width: 1920, height: 4000 });
  const pen = canvas.getContext("2d");
  let [left, right, down] = [70, 1850, 60];
  const write = (words, size, weight = "") => {
    let across = left;
    for (const { text, look } of words) {
      pen.font = `${look?.fontStyle ?? ""} ${look?.fontWeight ?? weight} ${size}px system-ui, sans-serif`;
      const width = pen.measureText(text).width;
      if (across + width > right && across > left) [across, down] = [left, down + 1.4 * size];
      pen.fillStyle = look?.backgroundColor ?? "#fff";
      pen.fillRect(across - 3, down - 4, width + 6, 1.25 * size);
      pen.fillStyle = "#1c1c1c";
      pen.fillText(text, across, down);
      if (look?.textDecorationLine === "line-through") pen.fillRect(across, down + size / 2, width, 2);
      across += width + 0.3 * size;
    }
    down += 1.6 * size;
  };
  const plain = (text) => text.split(/\s+/).map((word) => ({ text: word }));
  const markedWord = (span) => ({ text: span.textContent, look: getComputedStyle(span) });
  const marked = (part) => [...part.querySelectorAll("span")].map(markedWord);
  Object.assign(pen, { fillStyle: "#fff", textBaseline: "top" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  write(plain(title), 50, "bold");
  const reads = Object.entries(answer.readable).map(([name, { caption }]) => `${name} ${caption}.`);
  write(plain("A neural encoder turns the input into numbers, and a decoder writes from those alone. The one vector has "
    + `the same size for any input, and attention adds slots that it can look back at. ${reads.join(" ")}`), 26);
  const top = (down += 20);
  if (curve) right = 1130;
  write(plain("Input"), 30, "bold");
  write(plain(input), 32);
  for (const output of outputs.querySelectorAll("dl")) {
    down += 20;
    write(plain(output.querySelector("dt").textContent), 30, "bold");
    write(marked(output.querySelector(".written")), 32);
  }
  for (const part of outputs.querySelectorAll(".missing")) {
    down += 20;
    write(plain(part.querySelector("b").textContent), 30, "bold");
    write(marked(part), 32);
  }
  down += 20;
  for (const key of outputs.querySelectorAll(".key")) {
    const look = (node) => (node.nodeType === Node.TEXT_NODE ? plain(node.textContent.trim()) : markedWord(node));
    write([...key.childNodes].flatMap(look).filter(({ text }) => /\p{L}/u.test(text)), 26);
  }
  const bottom = down;
  if (curve) {
    [left, right, down] = [1190, 1880, top];
    write(plain("Where it breaks"), 30, "bold");
    write(plain(`Each model is fed only the first words of the input. ${curve.said}`), 26);
    const drawn = Object.assign(document.createElement("canvas"), { width: 1200, height: 560 });
    drawCurve(drawn, curve, unit, Infinity);
    const height = (690 * drawn.height) / drawn.width;
    pen.drawImage(drawn, left, down, 690, height);
    down += height;
  }
  outputs.remove();
  const cropped = Object.assign(document.createElement("canvas"), { width: 1920, height: Math.max(bottom, down) + 30 });
  cropped.getContext("2d").drawImage(canvas, 0, 0);
  return cropped;
}
