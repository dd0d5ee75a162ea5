"use strict";
const root = document.documentElement;
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");

// The filters and the theme live after the # of the address, so that a reload or a link keeps them.
const FACETS = ["hardware", "dtype", "change"];
const MEMBERS = 5; // How many of a group are listed at first. The style sheet hides the others.
const form = byId("filters");
const fields = form ? ["search", ...FACETS].map(byId) : [];

function writeAddress() {
  const pairs = [...fields.map((field) => [field.name, field.value]), ["theme", root.dataset.theme]];
  const state = new URLSearchParams(pairs.filter(([, value]) => value)).toString();
  history.replaceState(null, "", location.href.split("#")[0] + (state && `#${state}`));
}

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) {
    field.value = state.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  root.dataset.theme = state.get("theme") ?? "";
  if (form) filter();
}

function switchTheme() {
  const theme = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = theme === "dark" ? "light" : "dark";
  writeAddress();
}

const leaves = all("#leaves span").map((names) => names.textContent.toLowerCase());
// A row's remarks are not searched, since they name other hardware and other goldens.
const titleOf = (row) => (row.closest(".group") ?? row).querySelector(".name");
const searched = (row) => [titleOf(row), ...all(".name, .tag, .what, .labels", row)];
const rows = all(".change").map((element) => ({
  element,
  text: searched(element).map((part) => part.textContent).join(" ").toLowerCase(),
  leaves: leaves[element.dataset.leaves],
  hardware: element.dataset.hardware.split(" "),
  dtype: [element.dataset.dtype],
  change: element.dataset.change.split(" "),
}));

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = Object.fromEntries(FACETS.map((facet) => [facet, byId(facet).value]));
  let shown = 0;
  for (const row of rows) {
    const isFound = words.every((word) => row.text.includes(word) || row.leaves.includes(word));
    const fits = isFound && FACETS.every((facet) => !chosen[facet] || row[facet].includes(chosen[facet]));
    if (row.element.hidden === fits) row.element.hidden = !fits;
    shown += fits;
  }
  all(".group").forEach(sumUp);
  const findings = all("#changes > details:not([hidden])");
  if (findings.length === 1) findings[0].open = true;
  for (const button of all("#by-hardware button")) button.setAttribute("aria-pressed", button.value === chosen.hardware);
  byId("clear").setAttribute("aria-disabled", !fields.some((field) => field.value));
  byId("shown").value = `${count(shown)} of ${count(rows.length)}`;
  byId("nothing").hidden = shown > 0;
}

// A group speaks for all its members, or else for the first that the filters let through.
const PARTS = [".what", ".size"];
const ofWhole = new Map(all(".group").map((group) => [group, group.firstElementChild.cloneNode(true)]));

function sumUp(group) {
  const [head, { children }, more] = group.children;
  const members = [...children];
  const shown = members.filter((member) => !member.hidden);
  const leader = members.find((member) => member.classList.contains("leads"));
  const isWhole = shown.length === members.length;
  group.hidden = !shown.length;
  more.hidden = shown.length <= MEMBERS;
  more.textContent = `Show ${count(shown.length - MEMBERS)} more`;
  head.querySelector(".count span").textContent = (isWhole ? "" : `${count(shown.length)} of `) + count(members.length);
  if (!shown.length) return;
  const speaker = isWhole ? ofWhole.get(group) : shown[0];
  for (const part of PARTS) head.querySelector(part).replaceWith(speaker.querySelector(part).cloneNode(true));
  if (shown[0] === leader) return;
  shown[0].classList.add("leads");
  if (!leader && shown[0] === members[0]) return;
  leader?.classList.remove("leads");
  (leader ?? members[0]).open = false;
  shown[0].open = true;
}

// What lies above this is scrolled away, or hidden by the filters.
const viewTop = () => parseFloat(getComputedStyle(root).scrollPaddingTop);

function apply() {
  filter();
  writeAddress();
  if (byId("changes").getBoundingClientRect().top < viewTop()) byId("changes").scrollIntoView();
}

function clear() {
  form.reset();
  filter();
  writeAddress();
  if (document.activeElement.closest("#changes")) document.activeElement.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const shown = all("#changes > details, .group[open] .change").filter((row) => row.checkVisibility());
  const from = document.activeElement;
  const isBefore = (row) => row.compareDocumentPosition(from) & Node.DOCUMENT_POSITION_FOLLOWING;
  const box = from.closest("#changes details:is(.change, .group)")?.getBoundingClientRect();
  // Unless the row with the focus is in view, go on from the first heading that is.
  const isAbove = (row) => row.firstElementChild.getBoundingClientRect().top < viewTop() - 8;
  const isInView = box && box.bottom > viewTop() && box.top < innerHeight;
  const at = isInView ? shown.findLastIndex(isBefore) + by : shown.findLastIndex(isAbove) + Math.max(by, 0);
  const row = shown[Math.min(Math.max(at, 0), shown.length - 1)];
  row?.firstElementChild.focus({ preventScroll: true });
  // Bring in as much of a change as fits, and its heading in any case.
  for (const part of row ? [row.matches(".change") && row, row.firstElementChild] : []) {
    if (part) part.scrollIntoView({ block: "nearest" });
  }
}

function toggleAll() {
  const findings = all("#changes > details:not([hidden])");
  const open = findings.some((finding) => !finding.open);
  const focused = document.activeElement.closest("#changes > details")?.firstElementChild;
  for (const finding of findings) finding.open = open;
  focused?.focus({ preventScroll: true });
  focused?.scrollIntoView({ block: "nearest" });
}

// A figure shows its golden and its actual in one of these ways.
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

document.addEventListener("click", ({ target }) => {
  if (target.matches(".views button")) setView(target.closest("figure"), target.value);
});
document.addEventListener("input", ({ target }) => {
  if (target.type === "range") target.closest("figure").style.setProperty("--split", `${target.value}%`);
});

const anywhere = { Escape: clear };
const inSearch = { ...anywhere, Enter: () => step(1) };
const inPage = {
  ...anywhere,
  j: () => step(1),
  k: () => step(-1),
  o: toggleAll,
  v: () => nextView(document.activeElement.closest(".change, .group")),
  t: switchTheme,
  "/": () => byId("search").focus(),
};

readAddress();
addEventListener("hashchange", readAddress);
byId("theme").addEventListener("click", switchTheme);
if (form) {
  form.addEventListener("input", apply);
  byId("clear").addEventListener("click", clear);
  byId("to-next")?.addEventListener("click", () => byId("next").focus());
  byId("by-hardware")?.addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    byId("hardware").value = byId("hardware").value === target.value ? "" : target.value;
    apply();
  });
  byId("changes").addEventListener("click", ({ target }) => {
    if (!target.matches(".more")) return;
    target.parentNode.classList.add("whole");
    all(".change:not([hidden])", target.parentNode)[MEMBERS].firstElementChild.focus();
  });
  new ResizeObserver(() => {
    const height = getComputedStyle(form).position === "sticky" ? form.offsetHeight : 0;
    root.style.scrollPaddingTop = `${height + 8}px`;
  }).observe(form);
  document.addEventListener("keydown", (event) => {
    const keys = event.target.id === "search" ? inSearch : event.target.matches("select") ? anywhere : inPage;
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
}
