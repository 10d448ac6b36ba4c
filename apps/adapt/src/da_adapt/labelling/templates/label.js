const byId = (id) => document.getElementById(id);
const task = JSON.parse(byId("task").textContent);
const store = task.alone ? browserStore(task.alone, task.others) : serverStore();
const search = byId("search");
const MOST_LISTED = 120;
const MOST_IN_THE_STRIP = 100;
const FETCHED_AHEAD = 3;
const DOUBLE_TAP_MS = 350;

let state = { questions: [], answers: {}, classes: [], goal: 0 };
let current = null; // The image on the screen, or none once all are labelled.
let keys = new Map();
let listed = [];
let drawnList = "";
let active = -1;
let waiting = false;
let ended = false;
let changes = 0;
let lastTap = -Infinity;
let poll;
const undoable = [];

const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replace(/_/g, " ").toLowerCase();
const answerTo = (image) => state.answers[image];
const unlabelled = () => state.questions.filter((image) => answerTo(image) === undefined);
const labelled = () => state.questions.filter((image) => answerTo(image) !== undefined);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(trouble) {
  byId("trouble").textContent = trouble ?? "";
  byId("trouble").hidden = !trouble;
}

// One change at a time: a key pressed before the next image shows must not label it.
async function change(action) {
  if (waiting || ended) return;
  waiting = true;
  changes += 1;
  try {
    await action();
  } catch (error) {
    say(error.message);
  } finally {
    waiting = false;
  }
}

const choose = (answer) =>
  current &&
  change(async () => {
    const [image, before] = [current, answerTo(current) ?? null];
    search.value = "";
    take(await store.answer(image, answer));
    undoable.push([image, before]);
    await show(unlabelled()[0] ?? null);
  });

const undo = () =>
  change(async () => {
    const [image, before] = undoable.at(-1) ?? [labelled().at(-1), null];
    if (!image) return;
    take(await store.answer(image, before));
    undoable.pop();
    await show(image);
  });

const more = () =>
  change(async () => {
    take(await store.more());
    await show(unlabelled()[0] ?? null);
    if (!current) say("There are no more images to ask about.");
  });

const finish = () =>
  change(async () => {
    if (!task.alone) byId("progress").textContent = "Updating the run; the terminal shows any training…";
    const { result, command } = await store.finish();
    if (command) {
      byId("saved").querySelector("code").textContent = command;
      byId("saved").hidden = false;
      return;
    }
    ended = true;
    document.body.classList.add("ended");
    byId("progress").textContent = "Done. You can close this page.";
    Object.assign(byId("result"), { textContent: result, hidden: false });
  });

// Catches up with another tab, or with a refit.
async function refresh() {
  if (waiting || ended) return;
  const before = changes;
  const fresh = await store.load().catch((error) => say(error.message));
  if (!fresh || changes !== before) return;
  const [wasOpen, known] = [answerTo(current) === undefined, state.classes.length];
  take(fresh);
  const moved = !current || (wasOpen && (answerTo(current) !== undefined || !state.questions.includes(current)));
  if (moved) await change(() => show(unlabelled()[0] ?? null));
  else if (state.classes.length !== known) list();
}

function take(fresh) {
  state = fresh;
  const done = labelled();
  say(state.warning);
  byId("saved").hidden = true;
  byId("progress").textContent = `${done.length} of ${Math.max(state.goal, done.length)} labelled`;
  Object.assign(byId("bar"), { max: Math.max(1, state.goal), value: done.length });
  byId("undo").disabled = done.length === 0;
  byId("finish").disabled = done.length === 0 && Boolean(task.alone);
  byId("learning").hidden = !state.note;
  byId("note").textContent = state.note ?? "";
  const tallest = Math.max(0.05, ...(state.changes ?? []));
  const bar = (share) => element("i", { title: `${(100 * share).toFixed(1)}%`, style: `height:${(100 * share) / tallest}%` });
  byId("changes").replaceChildren(...(state.changes ?? []).slice(-24).map(bar));
  drawStrip(done.slice(-MOST_IN_THE_STRIP));
  assignKeys();
  clearTimeout(poll);
  if (state.busy) poll = setTimeout(refresh, 400);
}

function drawStrip(images) {
  const drawn = new Map([...byId("strip").children].map((button) => [button.value, button]));
  const thumbnail = (image) =>
    element("button", { value: image, onclick: () => change(() => show(image)) }, element("img", { loading: "lazy", alt: "", src: store.picture(image) }));
  const buttons = images.map((image) => drawn.get(image) ?? thumbnail(image));
  buttons.forEach((button) => (button.title = answerTo(button.value)));
  for (const [image, button] of drawn) if (!images.includes(image)) button.remove();
  byId("strip").append(...buttons.filter((button) => !button.isConnected));
}

// A class of one letter is its own key. Others get digits, unless names start with those.
function assignKeys() {
  const short = state.classes.slice(0, task.examples.length || undefined).every((name) => name.length === 1);
  const digitsAreFree = !state.classes.some((name) => /^\d/.test(name));
  keys = new Map();
  state.classes.forEach((name, at) => {
    if (short && name.length === 1) keys.set(name, name);
    else if (!short && digitsAreFree && at < 10) keys.set(String((at + 1) % 10), name);
  });
  ["!", "?"].forEach((key, at) => state.classes.some((name) => name.startsWith(key)) || keys.set(key, task.others[at]));
  const hint = task.newClasses ? "Find or add a class" : "Find a class";
  search.placeholder = short ? `${hint} (/)` : hint;
  search.dataset.keysFirst = short ? "yes" : "";
}

async function show(image) {
  const picture = byId("picture");
  if (image) {
    picture.src = store.picture(image);
    await picture.decode().catch(() => say("This image cannot be shown. Choose “cannot tell” to go on."));
    picture.classList.toggle("tiny", picture.naturalHeight <= 64);
  }
  current = image;
  const at = image ? state.questions.indexOf(image) : state.questions.length;
  const answer = answerTo(image);
  byId("enlarge").hidden = !image;
  byId("done").hidden = Boolean(image);
  byId("choices").inert = !image;
  byId("position").textContent = image ? `Image ${at + 1}${answer === undefined ? "" : `: ${answer}`}` : "";
  byId("previous").disabled = at <= 0;
  byId("next").disabled = !image || answer === undefined;
  byId("large").close();
  list();
  for (const ahead of unlabelled().slice(0, FETCHED_AHEAD + 1)) new Image().src = store.picture(ahead);
  if (!image) byId("end").focus();
  // Keys must reach the page, and a phone's keyboard must not cover the image.
  else if (!search.value) document.activeElement.blur();
}

// Forward only over labelled images: an audit is fair only if none is passed over.
function step(by) {
  if (by > 0 && (!current || answerTo(current) === undefined)) return;
  const at = (current ? state.questions.indexOf(current) : state.questions.length) + by;
  if (at >= 0) change(() => show(state.questions[at] ?? unlabelled()[0] ?? null));
}

function enlarge() {
  if (byId("large").open || !current) return byId("large").close();
  byId("large").querySelector("img").src = store.picture(current, true);
  byId("large").showModal();
}

function list() {
  const typed = search.value.trim();
  const query = plain(typed);
  const rank = (name) => [name === typed, plain(name) === query, plain(name).startsWith(query), true].indexOf(true);
  const matching = (names) => names.filter((name) => plain(name).includes(query)).sort((a, b) => (query ? rank(a) - rank(b) : 0));
  const found = matching(state.classes);
  const shown = found.slice(0, MOST_LISTED);
  const isNew = task.newClasses && typed !== "" && ![...state.classes, ...task.others].some((name) => plain(name) === query);
  listed = [...shown, ...(isNew ? [typed] : []), ...task.others];
  const content = JSON.stringify([listed, isNew]);
  if (content !== drawnList) {
    const options = listed.map((name, at) => option(name, at, isNew && at === shown.length));
    byId("classes").replaceChildren(...options.slice(0, -2));
    byId("others").replaceChildren(...options.slice(-2));
    drawnList = content;
  }
  listed.forEach((name, at) => byId(`choice-${at}`).setAttribute("aria-selected", name === answerTo(current)));
  const unlisted = found.length - shown.length;
  byId("unlisted").textContent = unlisted ? `Type to find the other ${unlisted} classes.` : found.length ? "" : "No class has that name.";
  // Enter takes only a name that exists, so that a slip labels nothing and makes no class.
  activate(query ? listed.indexOf(matching([...state.classes, ...task.others])[0]) : -1);
}

function option(name, at, isNew) {
  const made = element("div", { id: `choice-${at}`, role: "option", className: isNew ? "new" : "" });
  made.onclick = (event) => isRepeat(event) || choose(name);
  const examples = task.examples[state.classes.indexOf(name)] ?? [];
  made.append(...examples.map((src) => element("img", { src, alt: "", title: "An example from the source" })));
  const words = name.split(/(?<=_)/).flatMap((word) => [word, element("wbr", {})]);
  made.append(element("span", {}, ...(isNew ? [`Add the class “${name}”`] : words)));
  for (const [key, meant] of keys) if (meant === name && key !== name) made.append(element("kbd", { ariaHidden: "true" }, key));
  return made;
}

// The second half of a double click or tap would label an image that nobody has seen.
function isRepeat(event) {
  const tooSoon = event.timeStamp - lastTap < DOUBLE_TAP_MS;
  if (event.pointerType === "touch") lastTap = event.timeStamp;
  return event.detail > 1 || tooSoon;
}

function activate(index) {
  active = index;
  document.querySelector(".active")?.classList.remove("active");
  const chosen = byId(`choice-${active}`);
  chosen?.classList.add("active");
  chosen?.scrollIntoView({ block: "nearest" });
  search.setAttribute("aria-activedescendant", chosen?.id ?? "");
}

function actionFor({ key, ctrlKey, metaKey, altKey, target }) {
  const typing = search.value || (target === search && search.dataset.keysFirst);
  if ((ctrlKey || metaKey) && key === "s" && task.alone) return finish;
  if ((ctrlKey || metaKey) && key === "z" && !search.value) return undo;
  if (ctrlKey || metaKey || altKey) return;
  if (key === "ArrowDown") return () => activate((active + 1) % listed.length);
  if (key === "ArrowUp") return () => activate((active > 0 ? active : listed.length) - 1);
  if (key === "Enter" && active >= 0 && target.tagName !== "BUTTON") return () => choose(listed[active]);
  if (key === "Escape" && typing) return () => ((search.value = ""), search.blur(), list());
  if (typing) return;
  if (key === "ArrowLeft") return () => step(-1);
  if (key === "ArrowRight") return () => step(1);
  if (key === " " && (target === search || !target.matches("button, input"))) return enlarge;
  const named = keys.get(key) ?? keys.get(key.toLowerCase()) ?? keys.get(key.toUpperCase());
  if (named !== undefined) return () => choose(named);
  if (key === "/") return () => search.focus();
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing || ended) return;
  const action = actionFor(event);
  if (action) {
    event.preventDefault();
    // A key that is held down must not label one image after another.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    search.focus();
  }
});
search.oninput = list;
byId("enlarge").onclick = byId("large").onclick = enlarge;
byId("undo").onclick = undo;
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("finish").onclick = byId("end").onclick = (event) => isRepeat(event) || finish();
if (!task.alone) byId("more").onclick = more;
addEventListener("focus", refresh);
addEventListener("storage", refresh);
refresh();
