"use strict";
// Where the answers go: to the command that serves the page, or else to the browser and a file.

function serverStore() {
  const address = (path, query = "") => `${path}${location.search}${query}`;
  async function call(path, body) {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(address(path), body && post).catch(() => {
      throw new Error("The command has stopped. Your earlier answers are safe: run it again to go on.");
    });
    const content = await response.json();
    if (!response.ok) throw new Error(content.error);
    return content;
  }
  return {
    load: () => call("state"),
    answer: (image, answer) => call("answer", { image, answer }),
    more: () => call("more", {}),
    finish: () => call("finish", {}),
    picture: (image, large) => address(large ? "large" : "picture", `&image=${encodeURIComponent(image)}`),
  };
}

function browserStore({ key, state, pictures, handBack }, others) {
  const prefix = `da-${key}-`;
  const unstored = new Map();
  let unsaved = false;
  addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

  // An entry for each image, read afresh each time, so that no tab can undo another's work.
  function answerTo(image) {
    if (unstored.has(image)) return unstored.get(image);
    try {
      const stored = JSON.parse(localStorage.getItem(prefix + image));
      if (stored) return stored.answer;
    } catch {}
    return state.answers[image] ?? null;
  }

  async function load() {
    const given = state.questions.map((image) => [image, answerTo(image)]).filter(([, answer]) => answer !== null);
    const named = given.map(([, answer]) => answer).filter((answer) => !others.includes(answer));
    const warning = unstored.size ? "This browser does not let the page remember your work. Save before you close it." : "";
    return { ...state, answers: Object.fromEntries(given), classes: [...new Set([...state.classes, ...named])], warning };
  }

  function answer(image, answer) {
    try {
      localStorage.setItem(prefix + image, JSON.stringify({ answer }));
      unstored.delete(image);
    } catch {
      unstored.set(image, answer);
    }
    unsaved = true;
    return load();
  }

  async function finish() {
    const given = Object.entries((await load()).answers);
    // A spreadsheet would run a name such as =1+1.
    const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"`;
    const rows = given.map(([image, answer]) => `${image}.png,${cell(answer)}\r\n`);
    const time = new Date().toISOString().replace(/\D/g, "").slice(4, 17);
    const download = `${key}-${given.length}-labels-${time}.csv`;
    // The byte-order mark makes spreadsheets read the file as UTF-8.
    const file = new Blob(["\ufeffpath,label\r\n", ...rows], { type: "text/csv" });
    Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download }).click();
    unsaved = false;
    return { command: `${handBack} ${download}` };
  }

  return { load, answer, finish, picture: (image) => pictures[image] };
}
