// The form for a glossary's terms. The server reads them, and the form shows that before it saves.

import { call, callForJson } from "./api.js";
import { choice, servedLanguages } from "./choice.js";
import { $, counted, create, fillSelect, setText, showDialog, warnOnLeaving } from "./dom.js";
import { languageName, namesOf } from "./languages.js";

const PREVIEW_ROWS = 5;
// Beside its language's name, a heading may call a column one of these.
const SOURCE_HEADINGS = "source,term,quelle,begriff,ausgangssprache,terme,origen,término,origem,termo,termine,bron,термин,原文,用語,术语";
const TARGET_HEADINGS = "target,translation,ziel,übersetzung,zielsprache,cible,traduction,destino,traducción,tradução,traduzione,doel,vertaling,перевод,訳文,訳語,译文";
const form = $("glossary-form");
const fields = form.elements;
const showNotice = (text) => setText($("glossary-error"), text);

// The terms that the preview shows, or null if the form has changed since.
let previewed = null;
// A file's terms are added to those that were typed, which it would otherwise replace.
let typed = "";
let hasChanges = false;

export function newGlossary() {
  const { source, target } = choice();
  open("New glossary", servedLanguages(), { source_lang: source, target_lang: target });
  return saveOnSubmit(() => call("v2/glossaries", { method: "POST", json: body(), ask: true, onWait: showNotice }));
}

export async function editGlossary(address, { source_lang, target_lang }) {
  const pair = { source_lang, target_lang };
  let stored = await readStored(address, pair);
  open("Edit glossary", [source_lang, target_lang], pair);
  fields.source_lang.disabled = fields.target_lang.disabled = $("glossary-file").parentElement.hidden = true;
  fields.name.value = stored.name;
  setTerms(stored.terms);
  return saveOnSubmit(async () => {
    const json = { ...body(), revision: stored.revision };
    try {
      await call(`${address}/dictionaries`, { method: "PUT", json, admin: true, ask: true, onWait: showNotice });
    } catch (error) {
      if (error.code !== "conflict") throw error;
      const theirs = await readStored(address, pair);
      if (fields.name.value === stored.name) fields.name.value = theirs.name;
      setTerms(merged(stored.terms, previewed, theirs.terms));
      stored = theirs;
      throw new Error("Someone else has changed this glossary. Your changes are now on top of theirs. Check, and save again.");
    }
  });
}

async function readStored(address, pair) {
  // The revision is read first. If an edit comes between the two calls, the save then conflicts.
  const { name, revision } = await callForJson(address, { admin: true, ask: true });
  const { dictionaries } = await callForJson(`${address}/entries?${new URLSearchParams(pair)}`, { admin: true });
  return { name, revision, terms: rowsOf(dictionaries[0].entries) };
}

// Applies to `theirs` what has changed from `original` to `mine`.
function merged(original, mine, theirs) {
  const [before, after, result] = [original, mine, theirs].map((terms) => new Map(terms));
  for (const term of before.keys()) if (!after.has(term)) result.delete(term);
  for (const [term, translation] of after) if (before.get(term) !== translation) result.set(term, translation);
  return [...result];
}

function open(title, tags, pair) {
  const options = tags.map((tag) => [tag, languageName(tag)]).sort((one, other) => one[1].localeCompare(other[1]));
  form.reset();
  $("glossary-title").textContent = title;
  showNotice("");
  typed = "";
  hasChanges = false;
  fillSelect(fields.source_lang, options, pair.source_lang === "auto" ? "en" : pair.source_lang);
  fillSelect(fields.target_lang, options, pair.target_lang);
  fields.source_lang.disabled = fields.target_lang.disabled = $("glossary-file").parentElement.hidden = false;
  showPreview(null);
}

// The form stays open until the server has accepted it, so that a mistake loses nothing.
function saveOnSubmit(save) {
  form.onsubmit = (event) => {
    if (event.submitter.value !== "save") return;
    event.preventDefault();
    attempt(async () => {
      if (!previewed) return showPreview(await read(fields.entries.value, "csv"));
      await save();
      $("glossary-dialog").close();
    });
  };
  return showDialog($("glossary-dialog"));
}

async function attempt(action) {
  // A second press would make a second glossary, and an edit would not be in what is sent.
  $("glossary-fields").inert = $("save-glossary").disabled = true;
  showNotice("");
  try {
    await action();
  } catch (error) {
    showNotice(error.message);
  }
  $("glossary-fields").inert = $("save-glossary").disabled = false;
  $("save-glossary").focus();
}

function body() {
  const { name, source_lang: source, target_lang: target } = fields;
  return { name: name.value, source_lang: source.value, target_lang: target.value, entries: asCsv(previewed), entries_format: "csv" };
}

// `entries` is a text or a file. The server decodes a file, as a spreadsheet may use any encoding.
async function read(entries, format) {
  const sent = new FormData();
  // As a form's field, a text would get other line ends.
  sent.set("entries", entries instanceof File ? entries : new Blob(["\ufeff", entries]));
  sent.set("entries_format", format);
  for (const [side, headings] of [["source", SOURCE_HEADINGS], ["target", TARGET_HEADINGS]]) {
    const tag = fields[`${side}_lang`].value;
    sent.set(`${side}_lang`, tag);
    for (const name of [...namesOf(tag), ...headings.split(",")]) sent.append(`${side}_headings`, name);
  }
  return (await callForJson("page/terms", { method: "POST", body: sent, ask: true, onWait: showNotice })).terms;
}

function setTerms(terms) {
  fields.entries.value = asCsv(terms);
  showPreview(terms);
}

function showPreview(terms) {
  previewed = terms;
  $("save-glossary").textContent = terms ? `Save ${counted(terms.length, "term")}` : "Preview";
  $("glossary-preview").hidden = !terms;
  if (!terms) return;
  const row = (tag, cells) => create("tr", {}, ...cells.map((text) => create(tag, { dir: "auto" }, text)));
  const heading = row("th", [fields.source_lang.value, fields.target_lang.value].map((tag) => languageName(tag)));
  $("glossary-preview").replaceChildren(heading, ...terms.slice(0, PREVIEW_ROWS).map((pair) => row("td", pair)));
}

const rowsOf = (tsv) => tsv.split(/\r?\n/).map((line) => line.split("\t"));

// The form shows CSV, because the Tab key leaves a text area.
function asCsv(rows) {
  const cell = (term) => (/[",;]/.test(term) ? `"${term.replaceAll('"', '""')}"` : term);
  return rows.map((cells) => cells.map(cell).join(",")).join("\n");
}

function readFile() {
  const [file] = $("glossary-file").files;
  if (!file) return;
  fields.name.value ||= file.name.replace(/\.\w+$/, "");
  attempt(async () => {
    const own = typed.trim() ? await read(typed, "csv") : [];
    setTerms([...own, ...(await read(file, /\.csv$/i.test(file.name) ? "csv" : "tsv"))]);
  });
}

// A spreadsheet's columns are pasted with tabs between them.
fields.entries.onpaste = (event) => {
  const text = event.clipboardData.getData("text/plain");
  if (!text.includes("\t")) return;
  event.preventDefault();
  document.execCommand("insertText", false, asCsv(rowsOf(text)));
};
fields.entries.oninput = () => {
  typed = fields.entries.value;
  $("glossary-file").value = "";
  showPreview(null);
};
// The languages decide which row is a heading, so a file is read again.
fields.source_lang.onchange = fields.target_lang.onchange = $("glossary-file").onchange = () => {
  showPreview(null);
  readFile();
};
form.oninput = () => (hasChanges = true);
$("glossary-dialog").oncancel = (event) => {
  // A file chooser that is closed sends this event too.
  if (!hasChanges || event.target !== event.currentTarget) return;
  event.preventDefault();
  hasChanges = false;
  showNotice("Your changes are not saved. Press Escape again to drop them.");
};
warnOnLeaving(() => hasChanges && $("glossary-dialog").open);
