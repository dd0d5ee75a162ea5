"use strict";
const root = document.documentElement;
const byId = (id) => document.getElementById(id);

const system = matchMedia("(prefers-color-scheme: dark)");
const followSystem = () => (root.dataset.theme = system.matches ? "dark" : "light");
const switchTheme = () => (root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark");
followSystem();
system.addEventListener("change", followSystem);
byId("theme").addEventListener("click", switchTheme);

const form = byId("filters");
const rows = [...document.querySelectorAll(".change")];
const names = rows.map((row) => row.querySelector(".name").textContent.toLowerCase());

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const [hardware, dtype, change] = ["hardware", "dtype", "change"].map((id) => byId(id).value);
  let shown = 0;
  rows.forEach((row, at) => {
    const fits =
      (!hardware || row.dataset.hardware === hardware) &&
      (!dtype || row.dataset.dtype === dtype) &&
      (!change || row.dataset.change.split(" ").includes(change)) &&
      words.every((word) => names[at].includes(word));
    if (row.hidden === fits) row.hidden = !fits;
    shown += fits;
  });
  byId("shown").value = `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")}`;
  byId("nothing").hidden = shown > 0;
}

function step(by) {
  const shown = rows.filter((row) => !row.hidden);
  const at = shown.indexOf(document.activeElement.closest(".change"));
  shown[at < 0 ? 0 : at + by]?.querySelector("summary").focus();
}

function clear() {
  form.reset();
  filter();
}

const anywhere = { Escape: clear };
const inSearch = { ...anywhere, Enter: () => step(1) };
const inPage = { ...anywhere, j: () => step(1), k: () => step(-1), t: switchTheme, "/": () => byId("search").focus() };

if (form) {
  filter();
  form.addEventListener("input", filter);
  document.addEventListener("keydown", (event) => {
    const keys = { INPUT: inSearch, SELECT: anywhere }[event.target.tagName] ?? inPage;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
}
