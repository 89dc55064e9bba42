// The glossaries view, which uses DeepL's routes. Each of a glossary's pairs has a dictionary.

import { call, callForJson } from "./api.js";
import { choice, offerGlossaries, servedLanguages } from "./choice.js";
import { $, confirmDeletion, counted, fillSelect, fromTemplate, setFields, setText } from "./dom.js";
import { languageName, pairName } from "./languages.js";

const dialog = $("glossary-dialog");
const fields = $("glossary-form").elements;

const addressOf = (glossary) => `v3/glossaries/${glossary.glossary_id}`;

export async function showGlossaries() {
  await reportingErrors(async () => {
    const { glossaries } = await callForJson("v3/glossaries");
    offerGlossaries(glossaries);
    $("glossary-list").replaceChildren(...glossaries.map(card));
    $("no-glossaries").hidden = glossaries.length > 0;
  });
}

async function reportingErrors(action) {
  try {
    await action();
    setText($("glossaries-error"), "");
  } catch (error) {
    setText($("glossaries-error"), error.message);
  }
}

function card(glossary) {
  const element = fromTemplate("glossary-card");
  setFields(element, { name: glossary.name });
  element.querySelector("button").onclick = () => remove(glossary);
  element.querySelector("ul").append(...glossary.dictionaries.map((each) => dictionaryLine(glossary, each)));
  return element;
}

function dictionaryLine(glossary, dictionary) {
  const element = fromTemplate("dictionary-line");
  const pair = pairName(dictionary.source_lang, dictionary.target_lang);
  setFields(element, { pair, count: counted(dictionary.entry_count, "term") });
  element.querySelector("button").onclick = () => reportingErrors(() => edit(glossary, dictionary));
  return element;
}

async function remove(glossary) {
  if (!(await confirmDeletion(glossary.name))) return;
  await reportingErrors(async () => {
    await call(addressOf(glossary), { method: "DELETE", ask: true });
    await showGlossaries();
  });
}

function create() {
  const { source, target } = choice();
  openForm({ isNew: true, tags: servedLanguages(), source, target }, () => {
    const body = new FormData($("glossary-form"));
    const [file] = $("glossary-file").files;
    // The server reads the file's bytes, since a spreadsheet may save them in any encoding.
    if (file) body.set("entries", file);
    body.set("entries_format", file && !/\.csv$/i.test(file.name) ? "tsv" : "csv");
    return call("v2/glossaries", { method: "POST", body, ask: true });
  });
}

async function edit(glossary, { source_lang: source, target_lang: target }) {
  const pair = { source_lang: source, target_lang: target };
  const found = await callForJson(`${addressOf(glossary)}/entries?${new URLSearchParams(pair)}`, { ask: true });
  openForm({ isNew: false, tags: [source, target], source, target }, async () => {
    const dictionary = { ...pair, entries: fields.entries.value, entries_format: "csv" };
    await call(`${addressOf(glossary)}/dictionaries`, { method: "PUT", json: dictionary, ask: true });
    await call(addressOf(glossary), { method: "PATCH", json: { name: fields.name.value } });
  });
  fields.name.value = glossary.name;
  fields.entries.value = tsvToCsv(found.dictionaries[0].entries);
}

// The form stays open until the server has accepted it, so that a mistake loses nothing.
function openForm({ isNew, tags, source, target }, save) {
  const options = tags.map((tag) => [tag, languageName(tag)]).sort((one, other) => one[1].localeCompare(other[1]));
  $("glossary-form").reset();
  $("glossary-title").textContent = isNew ? "New glossary" : "Edit glossary";
  $("glossary-error").textContent = "";
  fillSelect(fields.source_lang, options, source);
  fillSelect(fields.target_lang, options, target);
  fields.source_lang.disabled = fields.target_lang.disabled = !isNew;
  fields.entries.disabled = false;
  $("glossary-file").parentElement.hidden = !isNew;
  $("glossary-form").onsubmit = async (event) => {
    if (event.submitter.value !== "save") return;
    event.preventDefault();
    // A second press would make a second glossary.
    event.submitter.disabled = true;
    try {
      await save();
      dialog.close();
      await showGlossaries();
    } catch (error) {
      $("glossary-error").textContent = error.message;
    }
    event.submitter.disabled = false;
  };
  dialog.showModal();
}

// The form shows CSV, because the Tab key leaves a text area.
function tsvToCsv(text) {
  const cell = (term) => (/[",;]/.test(term) ? `"${term.replaceAll('"', '""')}"` : term);
  return text.split(/\r?\n/).map((line) => line.split("\t").map(cell).join(",")).join("\n");
}

// A spreadsheet's columns are pasted with tabs between them.
fields.entries.onpaste = (event) => {
  const text = event.clipboardData.getData("text/plain");
  if (!text.includes("\t")) return;
  event.preventDefault();
  document.execCommand("insertText", false, tsvToCsv(text));
};
$("glossary-file").onchange = (event) => {
  fields.entries.disabled = event.target.files.length > 0;
};
$("new-glossary").onclick = create;
