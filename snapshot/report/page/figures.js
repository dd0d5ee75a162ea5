const VIEWS = ["sides", "slider", "blink"];

function setView(figure, view) {
  figure.dataset.view = view;
  for (const button of all(".views button", figure)) button.setAttribute("aria-pressed", button.value === view);
}

function nextView(row) {
  const figures = row ? all(".change[open]:not([hidden]) .views", row).map((views) => views.closest("figure")) : [];
  const view = VIEWS[(VIEWS.indexOf(figures[0]?.dataset.view) + 1) % VIEWS.length];
  for (const figure of figures) setView(figure, view);
}

// Show the numbers at one point of a chart. `choose` gets the last point's number and whether the chart has bars.
function read(chart, choose) {
  const texts = chart.dataset.readout.split("\n");
  const [last, hasBars] = [texts.length - 1, chart.matches(".steps")];
  const at = Math.max(0, Math.min(last, choose(last, hasBars)));
  chart.dataset.at = at;
  chart.classList.add("reading");
  chart.style.setProperty("--cursor", `${100 * (hasBars ? (at + 0.5) / (last + 1) : at / last)}%`);
  chart.querySelector(".readout").textContent = texts[at];
}

const pointAt = (share) => (last, hasBars) => (hasBars ? Math.floor(share * (last + 1)) : Math.round(share * last));

function stopReading({ target }) {
  if (!target.matches?.(".chart")) return;
  target.classList.remove("reading");
  target.querySelector(".readout").textContent = "";
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".views button")) setView(target.closest("figure"), target.value);
});
document.addEventListener("input", ({ target }) => {
  if (target.type === "range") target.closest("figure").style.setProperty("--split", `${target.value}%`);
});
for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, ({ target, clientX }) => {
    const plot = target.closest?.(".plot");
    const box = plot?.getBoundingClientRect();
    if (plot) read(plot.closest(".chart"), pointAt((clientX - box.left) / box.width));
  });
}
document.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && stopReading(event), true);
document.addEventListener("focusout", stopReading);
document.addEventListener("focusin", ({ target }) => {
  if (!target.matches(".chart:not(.reading)")) return;
  const marked = target.querySelector(".marker")?.style.getPropertyValue("--at");
  read(target, pointAt(parseFloat(marked ?? 0) / 100));
});
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!by || event.altKey || event.metaKey || !event.target.matches(".chart")) return;
  event.preventDefault();
  read(event.target, () => Number(event.target.dataset.at) + by);
});
