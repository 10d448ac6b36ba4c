"use strict";
const byId = (id) => document.getElementById(id);
const task = JSON.parse(byId("task").textContent);
const search = byId("search");
const MOST_LISTED = 120;
const STORAGE_KEY = `da-audit-${task.key}`;

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replace(/_/g, " ").toLowerCase();
const searchable = task.choices.map(plain);
const classCount = task.choices.length - 2;
const others = [classCount, classCount + 1];
const oneKeyEach = task.choices.slice(0, classCount).every((name) => name.length === 1);
const shortcuts = new Map(
  [["!", others[0]], ["?", others[1]]].filter(([key]) => !searchable.some((name) => name.startsWith(key))),
);

let labels = {};
let current = 0;
let listed = [];
let active = -1;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Reading before each write keeps the work of a second tab.
function remember(change) {
  try {
    labels = { ...labels, ...JSON.parse(localStorage.getItem(STORAGE_KEY)), ...change };
    localStorage.setItem(STORAGE_KEY, JSON.stringify(labels));
  } catch {
    labels = { ...labels, ...change };
    byId("forgetful").hidden = false;
  }
}

const labelOf = (position) => labels[task.names[position]];
const unlabelled = () => [...task.names.keys()].filter((position) => labelOf(position) === undefined);

function choose(choice) {
  remember({ [task.names[current]]: choice });
  byId("saved").hidden = true;
  const left = unlabelled();
  show(left.find((position) => position > current) ?? left[0] ?? current);
  if (left.length === 0) byId("save").focus();
}

function show(position) {
  current = Math.max(0, Math.min(task.names.length - 1, position));
  const total = task.names.length;
  const done = total - unlabelled().length;
  const label = task.choices[labelOf(current)];
  byId("picture").src = task.pictures[current];
  byId("position").textContent = `Image ${current + 1} of ${total}` + (label ? `: ${label}` : "");
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === total - 1;
  byId("progress").textContent = done === total ? `All ${total} are labelled.` : `${done} of ${total} labelled`;
  byId("save").disabled = done === 0;
  byId("save").classList.toggle("ready", done === total);
  [...byId("strip").children].forEach((button, at) => {
    button.classList.toggle("done", labelOf(at) !== undefined);
    button.setAttribute("aria-current", at === current);
  });
  search.value = "";
  list();
  // On a touch screen, focus would cover the image with the keyboard.
  if (!matchMedia("(pointer: coarse)").matches) search.focus({ preventScroll: true });
}

function list() {
  const typed = search.value.trim();
  const query = plain(typed);
  const rank = (choice) =>
    [task.choices[choice] === typed, searchable[choice] === query, searchable[choice].startsWith(query), true].indexOf(true);
  const matches = [...task.choices.keys()].filter((choice) => searchable[choice].includes(query));
  matches.sort((a, b) => rank(a) - rank(b));
  const classes = matches.filter((choice) => choice < classCount);
  const shown = classes.slice(0, MOST_LISTED);
  listed = [...shown, ...others];
  byId("classes").replaceChildren(...shown.map(option));
  byId("others").replaceChildren(...others.map(option));
  const unlisted = classes.length - shown.length;
  byId("more").textContent = unlisted ? `Type to find the other ${unlisted} classes.` : shown.length ? "" : "No class has that name.";
  // Nothing is offered before the user types, so that a stray Enter labels nothing.
  activate(query ? listed.indexOf(matches[0]) : -1);
}

function option(choice) {
  const made = element("div", { id: `choice-${choice}`, role: "option", onclick: () => choose(choice) });
  made.setAttribute("aria-selected", choice === labelOf(current));
  if (task.examples[choice]) made.append(element("img", { src: task.examples[choice], alt: "", title: "An example from the source" }));
  const words = task.choices[choice].split(/(?<=_)/).flatMap((word) => [word, element("wbr", {})]);
  made.append(element("span", {}, ...words));
  for (const [key, meant] of shortcuts) if (meant === choice) made.append(element("kbd", {}, key));
  return made;
}

function activate(index) {
  active = index;
  document.querySelector(".active")?.classList.remove("active");
  const chosen = byId(`choice-${listed[active]}`);
  chosen?.classList.add("active");
  chosen?.scrollIntoView({ block: "nearest" });
  search.setAttribute("aria-activedescendant", chosen?.id ?? "");
}

function save() {
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  const rows = task.names.filter((name) => name in labels).map((name) => `${name},${quoted(task.cells[labels[name]])}\r\n`);
  if (rows.length === 0) return;
  // The byte-order mark makes spreadsheets read the file as UTF-8.
  const file = new Blob(["\ufeffpath,label\r\n", ...rows], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: task.download }).click();
  byId("saved").hidden = false;
}

function actionFor({ key, ctrlKey, metaKey, altKey, target }) {
  if ((ctrlKey || metaKey) && key === "s") return save;
  if (ctrlKey || metaKey || altKey) return;
  if (key === "ArrowDown") return () => activate((active + 1) % listed.length);
  if (key === "ArrowUp") return () => activate((active > 0 ? active : listed.length) - 1);
  if (key === "Enter" && active >= 0 && (target === search || target.tagName !== "BUTTON")) return () => choose(listed[active]);
  if (key === "Escape") return () => show(current);
  if (search.value) return;
  if (key === "ArrowLeft") return () => show(current - 1);
  if (key === "ArrowRight") return () => show(current + 1);
  if (shortcuts.has(key)) return () => choose(shortcuts.get(key));
  const named = task.choices.findIndex((name) => name.toLowerCase() === key.toLowerCase());
  if (oneKeyEach && named >= 0) return () => choose(named);
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const action = actionFor(event);
  if (event.key === "ArrowDown" || event.key === "ArrowUp") search.focus();
  if (action) {
    event.preventDefault();
    // A key that is held down must not label one image after another.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    search.focus();
  }
});
search.oninput = list;
search.placeholder = oneKeyEach ? "Press the key of a class, or click it" : "Type a class and press Enter, or click it";
byId("picture").onload = ({ target }) => target.classList.toggle("tiny", target.naturalHeight <= 64);
byId("previous").onclick = () => show(current - 1);
byId("next").onclick = () => show(current + 1);
byId("save").onclick = save;
byId("strip").append(
  ...task.pictures.map((src, at) =>
    element("button", { tabIndex: -1, onclick: () => show(at) }, element("img", { src, alt: `Image ${at + 1}` })),
  ),
);
remember({});
show(unlabelled()[0] ?? 0);
