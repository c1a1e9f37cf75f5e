// Lights up the source tokens that the target token under the pointer or the focus attends to.
function enableAttention(root) {
  for (const output of root.querySelectorAll("[data-weights]")) {
    const example = output.closest(".example");
    const [pinned, source, readout] = [".pinned", ".source", ".readout"].map((part) => example.querySelector(part));
    const weights = JSON.parse(output.dataset.weights); // in hundredths
    const [sources, targets] = [source, output].map((part) => [...part.querySelectorAll("span")]);

    const show = (row) => {
      example.querySelector(".asking")?.classList.remove("asking");
      // The square root keeps weak weights visible.
      sources.forEach((token, i) => {
        token.style.backgroundColor = row < 0 ? "" : `rgba(230, 159, 0, ${Math.sqrt(weights[row][i] / 100)})`;
      });
      if (row < 0) return;
      targets[row].classList.add("asking");
      const most = [...sources.keys()].sort((a, b) => weights[row][b] - weights[row][a]).slice(0, 3);
      const named = most.filter((i) => weights[row][i]).map((i) => `${sources[i].textContent} ${weights[row][i]}%`);
      readout.textContent = `${targets[row].textContent} ← ${named.join(", ") || "under 1% each"}`;
      source.scrollTop = sources[most[0]].offsetTop - source.clientHeight / 2;
    };

    const uncover = (token) => {
      const hidden = pinned.getBoundingClientRect().bottom - token.getBoundingClientRect().top;
      if (hidden > 0 && getComputedStyle(pinned).position === "sticky") window.scrollBy(0, -hidden - 8);
    };

    // The nearest token on the line above or below.
    const onNextLine = (row, direction) => {
      const boxes = targets.map((token) => token.getBoundingClientRect());
      const [lines, across] = [(i) => direction * (boxes[i].top - boxes[row].top), (i) => Math.abs(boxes[i].x - boxes[row].x)];
      const beyond = [...boxes.keys()].filter((i) => lines(i) > boxes[row].height / 2);
      return beyond.sort((a, b) => Math.round((lines(a) - lines(b)) / 8) || across(a) - across(b))[0];
    };

    targets.forEach((target, row) => {
      target.tabIndex = row ? -1 : 0; // one tab stop for each sentence; the keys below move along it
      target.onpointermove = () => show(row);
      target.onfocus = () => {
        show(row);
        // Once the browser has scrolled to it, it may lie behind the pinned source.
        requestAnimationFrame(() => target === document.activeElement && uncover(target));
      };
      target.onclick = () => target.focus({ preventScroll: true });
      target.onpointerleave = target.onblur = () => show(targets.indexOf(document.activeElement));
      target.onkeydown = (event) => {
        const forward = getComputedStyle(output).direction === "rtl" ? -1 : 1;
        const moves = { ArrowLeft: row - forward, ArrowRight: row + forward, Home: 0, End: targets.length - 1 };
        Object.assign(moves, { ArrowUp: onNextLine(row, -1), ArrowDown: onNextLine(row, 1) });
        if (!(event.key in moves)) return;
        event.preventDefault();
        targets[moves[event.key]]?.focus();
        uncover(document.activeElement);
      };
    });
  }
}
enableAttention(document);
