// Lights up the source tokens that the target token under the pointer or the focus attends to.
for (const output of document.querySelectorAll("[data-weights]")) {
  const weights = JSON.parse(output.dataset.weights);
  const sources = [...output.parentElement.querySelectorAll(".source span")];
  const targets = [...output.querySelectorAll("span")];
  const show = (row) => {
    targets.forEach((target, i) => target.classList.toggle("asking", i === row));
    sources.forEach((source, i) => {
      source.style.backgroundColor = row < 0 ? "" : `rgba(230, 159, 0, ${weights[row][i] / 100})`;
    });
  };
  targets.forEach((target, row) => {
    target.tabIndex = row ? -1 : 0; // one tab stop for each sentence; the arrow keys move along it
    target.onpointerenter = target.onfocus = () => show(row);
    target.onpointerleave = target.onblur = () => show(targets.indexOf(document.activeElement));
    target.onkeydown = (event) => targets[row + { ArrowLeft: -1, ArrowRight: 1 }[event.key]]?.focus();
  });
}
