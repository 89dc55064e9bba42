// The text view, which translates as the user types.

import { affordable, longPause, overrun, spend, startAnew } from "./allowance.js";
import { actualSource, choice, hasModels, setDetected } from "./choice.js";
import { showCommand } from "./command.js";
import { offerCorrections } from "./corrections.js";
import { $, counted, remember, remembered, setText } from "./dom.js";
import { isRationed } from "./keys.js";
import { direction, languageName } from "./languages.js";
import { onListing, refresh, watch } from "./listing.js";
import { showWarnings } from "./marks.js";
import { onOptions } from "./options.js";
import { clearOutput, dropStale, showReading, showText } from "./output.js";
import { Reading, rememberTranslations } from "./sentences.js";

// Typing has to pause for this long before the text is sent. Drafts cost a rationed key, so it waits longer.
const PAUSE_MS = 250;
const RATIONED_PAUSE_MS = 700;
const RETRY_MS = 2000;
// A text that breaks its stream each time may be the cause, so it is not sent for ever.
const MAX_BROKEN_STREAMS = 3;
const SURE_CONFIDENCE = 0.8;
const input = $("input");
const output = $("output");
const format = $("format");

// This ends the latest call of `translate`. Its request may outlive it, if the next call needs that.
let current = new AbortController();
let request = null;
let timer;
// Whether the output is the whole translation of the input as it is now.
let isWhole = false;
// After a failed load the models are watched, until this is called.
let stopAwaitingLoad = null;
let readyModels = new Set();

export const wholeTranslation = () => (isWhole ? output.textContent : null);

function showControls() {
  for (const [element, tag] of [[input, actualSource()], [$("marks"), actualSource()], [output, choice().target]]) {
    element.lang = tag ?? "";
    element.dir = format.value === "text" ? direction(tag) : "auto";
  }
  const length = [...input.value].length;
  $("count").textContent = length ? counted(length, "character") : "";
  $("clear").disabled = !length;
  $("copy").disabled = !isWhole;
  showCommand();
}

function interrupt() {
  clearTimeout(timer);
  current.abort();
  stopAwaitingLoad?.();
  stopAwaitingLoad = null;
  isWhole = false;
  $("translate-now").hidden = true;
  offerCorrections(null);
  showWarnings(null);
  showControls();
}

// While the user types, only what the allowance covers is sent.
export async function translate({ isTyping = false, brokenStreams = 0 } = {}) {
  interrupt();
  if ($("text-panes").hidden) return;
  const { signal } = (current = new AbortController());
  remember("text", input.value);
  remember("format", format.value);
  $("status").textContent = "";
  output.ariaBusy = true;
  try {
    if (input.value.trim()) await translateText(isTyping, signal);
    else showNothing();
  } catch (error) {
    if (signal.aborted) return;
    showFailure(error, brokenStreams);
  }
  output.ariaBusy = false;
  showControls();
}

async function translateText(isTyping, signal) {
  const started = performance.now();
  const reading = await Reading.of(input.value, { signal, onWait }).catch((error) => {
    if (!signal.aborted) showNothing();
    throw error;
  });
  // The languages are not known yet. They start another translation when they come.
  if (!hasModels()) return;
  $("error").textContent = "";
  showDoubt(reading);
  showReading(reading);
  await settleRequest(reading);
  for (;;) {
    signal.throwIfAborted();
    const sentences = isTyping ? affordable(reading) : reading.missing;
    if (!sentences.length) break;
    await send(reading, sentences);
  }
  showWarnings(reading);
  if (reading.missing.length) return holdBack();
  const ms = Math.round(performance.now() - started);
  $("status").textContent = ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
  isWhole = true;
  offerCorrections(reading);
}

// An earlier request that has been accepted is paid for, so it goes on if this text needs it.
async function settleRequest(reading) {
  if (!request) return;
  const { table, sentences, isWaiting, controller, done } = request;
  const isNeeded = table === reading.table && reading.missing.some((sentence) => sentences.has(sentence));
  if (isWaiting || !isNeeded) controller.abort();
  await done.catch(() => {});
}

function send(reading, sentences) {
  const own = (request = { table: reading.table, sentences: new Set(sentences), controller: new AbortController() });
  $("status").textContent = "Translating…";
  // The reply begins with the first sentence, so until then its model may be downloading.
  const stopWatching = watch();
  const callbacks = {
    onWait(notice) {
      own.isWaiting = notice !== "";
      onWait(notice);
    },
    onAccepted(sent) {
      stopWatching();
      spend(sent);
    },
    onText(sentence, text) {
      if (!own.controller.signal.aborted) showText(sentence, text, reading.table);
    },
  };
  own.done = reading.translate(sentences, { signal: own.controller.signal, ...callbacks }).finally(() => {
    stopWatching();
    if (request === own) request = null;
  });
  return own.done;
}

const onWait = (notice) => setText($("status"), notice || "Translating…");

function offerButton(label) {
  $("translate-now").textContent = label;
  $("translate-now").hidden = false;
}

function holdBack() {
  $("status").textContent = "Waiting for you to finish";
  offerButton("Translate");
  timer = setTimeout(() => {
    overrun();
    translate();
  }, longPause());
}

function showDoubt({ found: { source, confidence, is_unchanged: isUnchanged }, lacksTerms }) {
  const isDetected = confidence > 0;
  const isDoubtful = isDetected && (isUnchanged || confidence < SURE_CONFIDENCE);
  setDetected(isDetected ? source : null, isDoubtful);
  const name = source && languageName(source);
  const guess = isUnchanged ? `This reads as ${name} already, so it is unchanged.` : `This may not be ${name}.`;
  const notes = [isDoubtful && `${guess} If it is another language, choose that as the source.`, lacksTerms && `The glossary has no terms for ${name}.`];
  setText($("doubt"), notes.filter(Boolean).join(" "));
}

function showNothing() {
  request?.controller.abort();
  clearOutput();
  $("error").textContent = $("doubt").textContent = "";
  setDetected(null);
}

function showFailure(error, brokenStreams) {
  $("status").textContent = dropStale() ? "Incomplete" : "";
  $("error").textContent = error.message;
  const broken = error.code === "broken_stream" ? brokenStreams + 1 : brokenStreams;
  if (error.isOutage || (error.code === "broken_stream" && broken < MAX_BROKEN_STREAMS)) {
    $("error").append(" Trying again…");
    timer = setTimeout(translate, RETRY_MS, { brokenStreams: broken });
  } else {
    offerButton("Try again");
  }
  if (error.code === "load_failed") stopAwaitingLoad = watch();
  // The models may have changed, as a restart removes clones. A changed choice translates again.
  refresh();
}

// A model that failed to load may load for someone else, and the error is then out of date.
onListing((models) => {
  const ready = (models ?? []).filter((model) => model.state === "ready").map((model) => model.model_id);
  const hasNew = ready.some((id) => !readyModels.has(id));
  readyModels = new Set(ready);
  // A restart mends many a failed download, too.
  if (stopAwaitingLoad && (hasNew || !models)) translate();
});

export function translateAnew() {
  startAnew();
  translate();
}

input.value = remembered("text") ?? input.value;
format.value = remembered("format") ?? format.value;
showControls();

input.oninput = (event) => {
  interrupt();
  // A paste, a drop or an undo brings a finished text.
  const isKeystroke = event.isComposing || /^(insertText|insertLineBreak|delete)/.test(event.inputType);
  if (!isKeystroke || input.value.length <= (event.data?.length ?? 0)) startAnew();
  const isTyping = isKeystroke && (event.isComposing || (event.data?.length ?? 0) <= 20);
  timer = setTimeout(translate, isTyping && isRationed() ? RATIONED_PAUSE_MS : PAUSE_MS, { isTyping });
};
input.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
};
$("translate-now").onclick = () => translate();
format.onchange = translateAnew;
onOptions(translateAnew);
$("clear").onclick = () => {
  // Setting `value` would leave nothing for Ctrl+Z to undo.
  input.select();
  document.execCommand("delete");
  translate();
};
addEventListener("pagehide", () => {
  remember("text", input.value);
  rememberTranslations();
});
