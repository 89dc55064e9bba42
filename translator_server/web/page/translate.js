// The translate view. Text reaches the page only as text nodes, never as markup.

import {
  $, call, events, hasKey, languageName, modelName, remember, remembered, url,
} from "./api.js";

const PAUSE_MS = 250;
const [input, output, source, target] = ["input", "output", "source", "target"].map($);
const [model, format, swap] = ["model", "format", "swap"].map($);
let models = [];
let offered = "";
let detected = null;
let running = null;
// Whether the output is the whole translation of the input as it is now.
let current = false;
let timer;

export function offerModels(list) {
  const signature = JSON.stringify(list.map((each) => [each.model_id, each.name, each.languages]));
  if (signature === offered) return;
  const first = offered === "";
  [models, offered] = [list, signature];
  const choices = models.map((each) => [String(each.model_id), modelName(each)]);
  if (models.some((each) => each.languages.targets.length)) choices.unshift(["", "By language"]);
  const last = first ? JSON.parse(remembered("choice") ?? "{}") : choice();
  fillSelect(model, choices, last.model);
  offerLanguages(last.source, last.target);
  if (first || JSON.stringify(last) !== JSON.stringify(choice())) translate();
}

const choice = () => ({ model: model.value, source: source.value, target: target.value });
const chosenLanguages = () =>
  models.filter((each) => ["", String(each.model_id)].includes(model.value)).map((m) => m.languages);

// The targets that the chosen models reach from a language, directly or through English.
function targetsFrom(tag) {
  const direct = (from) =>
    chosenLanguages()
      .filter(({ sources }) => from === "auto" || !sources.length || sources.includes(from))
      .flatMap(({ targets }) => targets);
  const found = direct(tag);
  return [...found, ...(found.includes("en") ? direct("en") : [])].filter((each) => each !== tag);
}

function offerLanguages(from, into) {
  const known = chosenLanguages().filter(({ targets }) => targets.length);
  const named = (tags) =>
    [...new Set(tags)].map((tag) => [tag, languageName(tag)]).sort((a, b) => a[1].localeCompare(b[1]));
  source.disabled = target.disabled = !known.length;
  if (known.length) {
    const sources = named(known.flatMap((each) => each.sources));
    fillSelect(source, [["auto", "Detect language"], ...sources], from, known[0].source);
    fillSelect(target, named(targetsFrom(source.value)), into, known[0].target);
  } else {
    fillSelect(source, [["", "Source"]]);
    fillSelect(target, [["", "Target"]]);
  }
}

// Selects the first of `wanted` that is on offer.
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
  const readable = [...source.options].some((option) => option.value === target.value);
  swap.disabled = !(from && readable && targetsFrom(target.value).includes(from));
  swap.title = swap.disabled ? "No model translates the other way" : "Swap languages";
  input.lang = from ?? "";
  const length = [...input.value].length;
  $("count").textContent = length ? `${length.toLocaleString("en")} character${length > 1 ? "s" : ""}` : "";
  $("clear").disabled = !length;
  $("copy").disabled = !output.hasChildNodes();
  const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
  $("curl").textContent = [
    `curl ${quoted(url("/translate"))}`,
    "-H 'Content-Type: application/json'",
    ...(hasKey() ? ['-H "Authorization: Bearer $KEY"'] : []),
    `-d ${quoted(JSON.stringify([item(input.value || "Hello.")]))}`,
  ].join(" \\\n  ");
}

function cancel() {
  clearTimeout(timer);
  running?.abort();
  current = false;
}

export async function translate() {
  cancel();
  const { signal } = (running = new AbortController());
  if (offered) remember("choice", JSON.stringify(choice()));
  if (source.value !== "auto" || !input.value.trim()) detected = null;
  $("error").textContent = $("status").textContent = "";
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
  const response = await call("/translate/stream", { method: "POST", body, signal });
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
      current = true;
      return;
    }
  }
  throw new Error("The connection ended before the translation did. Try again.");
}

function warning({ code, message }) {
  const [line, title] = [document.createElement("li"), document.createElement("strong")];
  line.className = "notice warning";
  title.textContent = code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
  line.append(title, message);
  return line;
}

function copies(button, element) {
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
  if (current) input.value = output.textContent;
  offerLanguages(target.value, actualSource());
  translate();
};
$("clear").onclick = () => {
  input.value = "";
  input.focus();
  translate();
};
copies($("copy"), output);
copies($("copy-curl"), $("curl"));
