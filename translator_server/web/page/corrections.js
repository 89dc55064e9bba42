// Lets the user correct the translation's sentences in place, and saves those to a memory.

import { call, callForJson } from "./api.js";
import { $, counted, fillSelect, setText, url, warnOnLeaving } from "./dom.js";
import { library, refreshLibrary } from "./library.js";
import { chooseMemory, options } from "./options.js";
import { shownSentences } from "./output.js";

const NEW_NAME = "Corrections";
const form = $("corrections");

// The pairs that have been corrected and not saved. They outlast a change of the text or the view.
const corrections = new Map();
// The reading on show, if it is whole and can be corrected.
let reading = null;
let onSaved;

export const onCorrected = (listener) => (onSaved = listener);

// A memory needs the languages, and markup is translated as a whole and not by the sentence.
export function offerCorrections(whole) {
  reading = whole?.found.source && !whole.settings.format && whole.sentences.length ? whole : null;
  $("correct").disabled = !reading;
  show();
}

function show() {
  const isEditable = reading !== null && !form.hidden;
  for (const { sentence, element } of shownSentences()) {
    if (!isEditable) {
      element.removeAttribute("contenteditable");
      continue;
    }
    const pair = { source: reading.found.source, target: reading.found.target, src: sentence };
    const key = JSON.stringify(pair);
    const translation = reading.table.get(sentence).text;
    setText(element, corrections.get(key)?.tgt ?? translation);
    element.contentEditable = "plaintext-only";
    element.onfocus = () => setText($("corrected-source"), sentence);
    element.oninput = () => {
      const tgt = element.textContent.trim();
      if (tgt && tgt !== translation) corrections.set(key, { ...pair, tgt });
      else corrections.delete(key);
      showCount();
    };
  }
  $("correct").hidden = !form.hidden;
  showCount();
}

function showCount() {
  $("save-corrections").textContent = corrections.size ? `Save ${counted(corrections.size, "correction")}` : "Save";
  $("save-corrections").disabled = corrections.size === 0;
}

function close() {
  corrections.clear();
  form.hidden = true;
  onSaved();
}

async function save() {
  const onWait = (notice) => setText($("correction-error"), notice);
  const post = { method: "POST", ask: true, onWait };
  const [pairs, corrected] = [[...corrections.values()], reading];
  const isNew = $("correction-memory").value === "";
  if (isNew) {
    const { memory_id: id } = await callForJson(url("/memories"), { ...post, json: { name: NEW_NAME } });
    // If the next call fails, a second try must not make a second memory.
    fillSelect($("correction-memory"), [[id, NEW_NAME]], id);
  }
  const id = $("correction-memory").value;
  await call(url(`/memories/${id}/segments`), { ...post, json: pairs });
  corrected?.applyCorrections(pairs, id, isNew);
  await refreshLibrary();
  chooseMemory(id);
  close();
}

$("correct").onclick = () => {
  const memories = library.memories.map((each) => [each.id, each.name]);
  const usual = library.memories.find((each) => each.name === NEW_NAME);
  const choices = usual ? memories : [...memories, ["", `${NEW_NAME} (new)`]];
  fillSelect($("correction-memory"), choices, options().memory_id ?? usual?.id ?? "");
  setText($("correction-error"), "");
  form.hidden = false;
  show();
  shownSentences()[0].element.focus();
};
form.onsubmit = async (event) => {
  event.preventDefault();
  $("save-corrections").disabled = true;
  await save().catch((error) => setText($("correction-error"), error.message));
  showCount();
};
$("cancel-corrections").onclick = close;
$("output").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing || form.hidden) return;
  event.preventDefault();
  $("save-corrections").click();
};
warnOnLeaving(() => corrections.size > 0);
