// The text view, which translates as the user types.

import { CallError, call, events, hasKey, url } from "./api.js";
import { actualSource, choice, onChoice, setDetected } from "./choice.js";
import { $, counted, create, remember, remembered } from "./dom.js";
import { showDownloads } from "./downloads.js";
import { direction } from "./languages.js";
import { refresh, watch } from "./listing.js";
import { showWarnings } from "./marks.js";

// Typing has to pause for this long before the text is sent.
const PAUSE_MS = 250;
const RETRY_MS = 2000;
// A text that breaks its stream each time may be the cause, so it is not sent for ever.
const MAX_BROKEN_STREAMS = 3;
const input = $("input");
const output = $("output");
const format = $("format");

// The AbortController of the translation that is under way.
let running = null;
// Whether the output is the whole translation of the input as it is now.
let isWhole = false;
let timer;

function item(text) {
  const { model, source, target, glossary } = choice();
  return {
    // Half of a surrogate pair, as a cut paste may leave, is not valid in a request.
    src: text.toWellFormed?.() ?? text,
    id: model === "" ? undefined : Number(model),
    source: source || undefined,
    target: target || undefined,
    format: format.value === "text" ? undefined : format.value,
    glossary_id: glossary || undefined,
  };
}

function setLanguage(element, tag) {
  element.lang = tag ?? "";
  element.dir = format.value === "text" ? direction(tag) : "auto";
}

function showControls() {
  setLanguage(input, actualSource());
  setLanguage($("marks"), actualSource());
  const length = [...input.value].length;
  $("count").textContent = length ? counted(length, "character") : "";
  $("clear").disabled = !length;
  $("copy").disabled = !isWhole;
  $("curl").textContent = curlCommand();
}

function curlCommand() {
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  return [
    `curl ${quoted(url("/translate"))}`,
    "-H 'Content-Type: application/json'",
    ...(hasKey() ? ['-H "Authorization: Bearer $KEY"'] : []),
    `-d ${quoted(JSON.stringify([item(input.value || "Hello.")]))}`,
  ].join(" \\\n  ");
}

function cancel() {
  clearTimeout(timer);
  running?.abort();
  isWhole = false;
  showWarnings([]);
  showControls();
}

export async function translate(brokenStreams = 0) {
  cancel();
  if ($("text-panes").hidden) return;
  running = new AbortController();
  const { signal } = running;
  remember("text", input.value);
  remember("format", format.value);
  $("status").textContent = "";
  try {
    if (input.value.trim()) await stream(signal);
    else showNothing();
  } catch (error) {
    if (signal.aborted) return;
    showFailure(error);
    recover(error, brokenStreams);
  }
  output.setAttribute("aria-busy", false);
  showControls();
}

function showNothing() {
  output.replaceChildren();
  $("error").textContent = "";
  setDetected(null);
}

function showFailure(error) {
  output.querySelector(".stale")?.remove();
  $("status").textContent = output.hasChildNodes() ? "Incomplete" : "";
  $("error").textContent = error.message;
  setDetected(null);
}

function recover(error, brokenStreams) {
  const broken = error.code === "broken_stream" ? brokenStreams + 1 : brokenStreams;
  if (error.isOutage || (error.code === "broken_stream" && broken < MAX_BROKEN_STREAMS)) {
    $("error").append(" Trying again…");
    timer = setTimeout(translate, RETRY_MS, broken);
  }
  // The models may have changed, as a restart removes clones. A changed choice translates again.
  refresh();
}

async function stream(signal) {
  const started = performance.now();
  // The new translation overwrites the old one, greyed, so the output keeps its height and its place.
  const stale = create("span", { className: "stale" }, output.textContent);
  output.replaceChildren(stale);
  output.setAttribute("aria-busy", true);
  $("status").textContent = "Translating…";
  const response = await send(signal);
  $("error").textContent = "";
  setLanguage(output, choice().target);
  for await (const event of events(response)) {
    signal.throwIfAborted();
    if (event.status === "error") throw new CallError(event.error, event.code);
    stale.before(event.tgt);
    stale.firstChild?.deleteData(0, event.tgt.length);
    if (event.finished) {
      stale.remove();
      setDetected(event.confidence ? event.source : null);
      showWarnings(event.warnings ?? []);
      const ms = Math.round(performance.now() - started);
      $("status").textContent = ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
      isWhole = true;
      return;
    }
  }
  throw new CallError("The connection ended before the translation did.", "broken_stream");
}

// The reply begins with the first sentence, so until then its model may be downloading.
async function send(signal) {
  const stopWatching = watch();
  try {
    return await call(url("/translate/stream"), { method: "POST", json: [item(input.value)], signal });
  } finally {
    stopWatching();
    showDownloads([]);
  }
}

function copyOnClick(button, element) {
  const label = button.textContent;
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(element.textContent);
      button.textContent = "Copied";
    } catch {
      // A page on plain HTTP, other than localhost, has no clipboard object.
      getSelection().selectAllChildren(element);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = label), 1500);
  };
}

input.value = remembered("text") ?? input.value;
format.value = remembered("format") ?? format.value;
showControls();

input.oninput = () => {
  cancel();
  timer = setTimeout(translate, PAUSE_MS);
};
input.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
};
format.onchange = () => translate();
onChoice((isSwap) => {
  if (isSwap && isWhole) input.value = output.textContent;
  translate();
});
$("clear").onclick = () => {
  // Setting `value` would leave nothing for Ctrl+Z to undo.
  input.select();
  document.execCommand("delete");
  translate();
};
addEventListener("pagehide", () => remember("text", input.value));
copyOnClick($("copy"), output);
copyOnClick($("copy-curl"), $("curl"));
