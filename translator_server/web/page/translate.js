// The translate view. Text reaches the page only as text nodes, never as markup.

import {
  $, call, events, hasKey, languageName, modelName, remember, remembered, url,
} from "./api.js";

// Typing has to pause for this long before the text is sent.
const PAUSE_MS = 250;
const input = $("input");
const output = $("output");
const source = $("source");
const target = $("target");
const model = $("model");
const format = $("format");
const swap = $("swap");

let models = [];
// The server's targets for each source, for when it chooses the model.
let servedTargets = new Map();
// The models' ids, names and languages as JSON: those in the pickers, and those last heard of.
let shownSignature = "";
let latestSignature = "";
let detected = null;
// The AbortController of the translation that is under way.
let running = null;
// Whether the output is the whole translation of the input as it is now.
let outputIsCurrent = false;
let timer;

// Fills the pickers again if the models have changed, and keeps the user's choices if it can.
export async function offerModels(list) {
  const signature = JSON.stringify(list.map((each) => [each.model_id, each.name, each.languages]));
  latestSignature = signature;
  if (signature === shownSignature) return;
  // LibreTranslate's list, which stands beside the page, has every served pair, pivots included.
  const languages = await (await call("languages", { ask: false })).json();
  if (signature !== latestSignature || signature === shownSignature) return;

  const isFirst = shownSignature === "";
  models = list;
  servedTargets = new Map(languages.map(({ code, targets }) => [code, targets]));
  shownSignature = signature;
  const choices = models.map((each) => [String(each.model_id), modelName(each)]);
  if (models.some((each) => each.languages.targets.length)) choices.unshift(["", "By language"]);
  const previous = isFirst ? JSON.parse(remembered("choice") ?? "{}") : choice();
  fillSelect(model, choices, previous.model);
  offerLanguages(previous.source, previous.target);
  if (isFirst || JSON.stringify(previous) !== JSON.stringify(choice())) translate();
}

const choice = () => ({ model: model.value, source: source.value, target: target.value });

// Gives the languages of the chosen model or, under "By language", those of every model.
function chosenLanguages() {
  const chosen = models.filter((each) => ["", String(each.model_id)].includes(model.value));
  return chosen.map((each) => each.languages);
}

// Gives those of the chosen models' targets that the server serves from a language.
function targetsFrom(tag) {
  const targets = chosenLanguages().flatMap((each) => each.targets);
  if (tag === "auto") return targets;
  const served = servedTargets.get(tag) ?? [];
  return targets.filter((each) => served.includes(each));
}

// Gives a picker's options for these tags, sorted by the languages' names.
function languageOptions(tags) {
  const options = [...new Set(tags)].map((tag) => [tag, languageName(tag)]);
  return options.sort(([, name], [, other]) => name.localeCompare(other));
}

function offerLanguages(from, into) {
  const known = chosenLanguages().filter(({ targets }) => targets.length);
  source.disabled = known.length === 0;
  target.disabled = known.length === 0;
  if (known.length) {
    const sources = languageOptions(known.flatMap((each) => each.sources));
    fillSelect(source, [["auto", "Detect language"], ...sources], from, known[0].source);
    fillSelect(target, languageOptions(targetsFrom(source.value)), into, known[0].target);
  } else {
    fillSelect(source, [["", "Source"]]);
    fillSelect(target, [["", "Target"]]);
  }
}

// Replaces a picker's options, and selects the first of `wanted` that is among them.
function fillSelect(select, options, ...wanted) {
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  select.value = wanted.find((value) => options.some(([each]) => each === value)) ?? options[0]?.[0];
}

function item(text) {
  return {
    // Half of a surrogate pair, as a cut paste may leave, is not valid in a request.
    src: text.toWellFormed?.() ?? text,
    id: model.value === "" ? undefined : Number(model.value),
    source: source.value || undefined,
    target: target.value || undefined,
    format: format.value === "text" ? undefined : format.value,
  };
}

const actualSource = () => (source.value === "auto" ? detected : source.value);

function showControls() {
  const from = actualSource();
  if (source.options[0]?.value === "auto") {
    source.options[0].text = detected ? `${languageName(detected)} (detected)` : "Detect language";
  }
  const targetIsASource = [...source.options].some((option) => option.value === target.value);
  swap.disabled = !(from && targetIsASource && targetsFrom(target.value).includes(from));
  swap.title = swap.disabled ? "No model translates the other way" : "Swap languages";
  input.lang = from ?? "";
  const length = [...input.value].length;
  $("count").textContent = length ? `${length.toLocaleString("en")} character${length > 1 ? "s" : ""}` : "";
  $("clear").disabled = !length;
  $("copy").disabled = !output.hasChildNodes();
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
  outputIsCurrent = false;
}

export async function translate() {
  cancel();
  running = new AbortController();
  const { signal } = running;
  if (shownSignature) remember("choice", JSON.stringify(choice()));
  if (source.value !== "auto" || !input.value.trim()) detected = null;
  $("error").textContent = "";
  $("status").textContent = "";
  $("warnings").replaceChildren();
  try {
    if (input.value.trim()) await stream(signal);
    else output.replaceChildren();
  } catch (error) {
    if (signal.aborted) return;
    if (output.classList.contains("stale")) output.replaceChildren();
    $("status").textContent = output.hasChildNodes() ? "Incomplete" : "";
    $("error").textContent = error.message;
    detected = null;
  }
  if (signal.aborted) return;
  output.classList.remove("stale");
  output.setAttribute("aria-busy", false);
  showControls();
}

async function stream(signal) {
  const started = performance.now();
  // The old translation stays, greyed, until the new one begins.
  output.classList.add("stale");
  output.setAttribute("aria-busy", true);
  $("status").textContent = "Translating…";
  showControls();
  const body = JSON.stringify([item(input.value)]);
  const response = await call(url("/translate/stream"), { method: "POST", body, signal });
  for await (const event of events(response)) {
    signal.throwIfAborted();
    if (event.status === "error") throw new Error(event.error);
    if (output.classList.contains("stale")) output.replaceChildren();
    output.classList.remove("stale");
    output.lang = target.value;
    output.append(event.tgt);
    if (event.finished) {
      if (source.value === "auto") detected = event.confidence ? event.source : null;
      $("warnings").replaceChildren(...(event.warnings ?? []).map(warning));
      const ms = Math.round(performance.now() - started);
      $("status").textContent = ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`;
      outputIsCurrent = true;
      return;
    }
  }
  throw new Error("The connection ended before the translation did. Try again.");
}

function warning({ code, message }) {
  const line = document.createElement("li");
  const title = document.createElement("strong");
  line.className = "notice warning";
  title.textContent = code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
  line.append(title, message);
  return line;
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

input.oninput = () => {
  cancel();
  showControls();
  timer = setTimeout(translate, PAUSE_MS);
};
input.onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
};
model.onchange = source.onchange = () => {
  offerLanguages(source.value, target.value);
  translate();
};
target.onchange = format.onchange = translate;
swap.onclick = () => {
  if (outputIsCurrent) input.value = output.textContent;
  offerLanguages(target.value, actualSource());
  translate();
};
$("clear").onclick = () => {
  input.value = "";
  input.focus();
  translate();
};
copyOnClick($("copy"), output);
copyOnClick($("copy-curl"), $("curl"));
