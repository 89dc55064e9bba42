// The model, the languages and the glossary that the user has chosen, for text and for files.

import { callForJson } from "./api.js";
import { $, fillSelect, remember, remembered, setText } from "./dom.js";
import { languageName } from "./languages.js";
import { modelName, onListing } from "./listing.js";
import { Picker } from "./picker.js";

const source = new Picker($("source"), "Source");
const target = new Picker($("target"), "Target");
const model = $("model");
const glossary = $("glossary");
const swap = $("swap");

let models = [];
// The server's targets for each source, for when it chooses the model.
let servedTargets = new Map();
// The models' ids, names and languages as JSON: those in the pickers, and those last heard of.
let shownSignature = "";
let latestSignature = "";
let detected = null;
let glossaries = [];
// The route that translates a file with progress takes languages, and no model.
let isByLanguageOnly = false;
const listeners = [];

// The listener is told whether the languages have just been swapped.
export const onChoice = (listener) => listeners.push(listener);

export const choice = () => ({ model: model.value, source: source.value, target: target.value, glossary: glossary.value });
export const servedLanguages = () => [...new Set([...servedTargets].flat(2))];
export const actualSource = () => (source.value === "auto" ? detected : source.value);

export function setDetected(tag) {
  detected = source.value === "auto" ? tag : null;
  source.label(detected && `${languageName(detected)} (detected)`);
  const from = actualSource();
  swap.disabled = !(from && source.has(target.value) && targetsFrom(target.value).includes(from));
  swap.title = swap.disabled ? "No model translates the other way" : "Swap languages";
}

export function chooseByLanguageOnly(isOnly) {
  isByLanguageOnly = isOnly;
  offerLanguages(source.value, target.value);
}

export function offerGlossaries(list) {
  const previous = glossary.value;
  glossaries = list;
  offerFittingGlossaries();
  // The chosen glossary's terms may have changed, too.
  if (previous || glossary.value) announce();
}

// Offers the glossaries that have terms for the chosen languages.
function offerFittingGlossaries() {
  const covers = (general, tag) => tag === "auto" || `${tag.toLowerCase()}-`.startsWith(`${general.toLowerCase()}-`);
  const fits = (each) => covers(each.source_lang, source.value) && covers(each.target_lang, target.value);
  const fitting = glossaries.filter((each) => each.dictionaries.some(fits));
  const options = fitting.map((each) => [each.glossary_id, each.name]);
  fillSelect(glossary, [["", "None"], ...options], remembered("glossary") ?? glossary.value);
  glossary.parentElement.hidden = fitting.length === 0;
}

function announce(isSwap = false) {
  setDetected(detected);
  remember("choice", JSON.stringify(choice()));
  for (const listener of listeners) listener(isSwap);
}

// Fills the pickers again if the models have changed, and keeps the user's choices if it can.
onListing(async (list) => {
  if (!list) return;
  const signature = JSON.stringify(list.map((each) => [each.model_id, each.name, each.languages]));
  latestSignature = signature;
  if (signature === shownSignature) return;
  // LibreTranslate's list has every served pair, pivots included.
  const languages = await callForJson("languages");
  if (signature !== latestSignature || signature === shownSignature) return;

  const isFirst = shownSignature === "";
  const previous = isFirst ? JSON.parse(remembered("choice") ?? "{}") : choice();
  models = list;
  servedTargets = new Map(languages.map(({ code, targets }) => [code, targets]));
  shownSignature = signature;
  offerModels(previous.model);
  offerLanguages(previous.source, previous.target);
  if (isFirst || JSON.stringify(previous) !== JSON.stringify(choice())) announce();
});

function offerModels(wanted) {
  const options = models.map((each) => [String(each.model_id), modelName(each)]);
  if (models.some((each) => each.languages.targets.length)) options.unshift(["", "By language"]);
  fillSelect(model, options, wanted);
  if (wanted && options.length && model.value !== wanted) {
    setText($("choice-note"), `Model ${wanted} is gone, so “${options[0][1]}” is now chosen.`);
  }
}

// Gives the languages of the chosen model or, under "By language", those of every model.
function chosenLanguages() {
  const isAny = isByLanguageOnly || model.value === "";
  const chosen = models.filter((each) => isAny || String(each.model_id) === model.value);
  return chosen.map((each) => each.languages).filter(({ targets }) => targets.length);
}

// Gives those of the chosen models' targets that the server serves from a language.
function targetsFrom(tag) {
  const targets = chosenLanguages().flatMap((each) => each.targets);
  if (tag === "auto") return targets;
  const served = new Set(servedTargets.get(tag));
  return targets.filter((each) => served.has(each));
}

function offerLanguages(from, into) {
  const known = chosenLanguages();
  // Model 0 is the server's default. Without it, the first model may be just the first by alphabet.
  const hasDefault = models.some((each) => each.model_id === 0);
  const usual = known.find((each) => hasDefault || each.source === "en") ?? known[0];
  const sources = known.flatMap((each) => each.sources);
  source.offer(known.length ? ["auto", ...sources] : [], from, usual?.source);
  target.offer(targetsFrom(source.value), into, usual?.target, usual?.source);
  offerFittingGlossaries();
  setDetected(detected);
}

model.onchange = source.onchange = target.onchange = () => {
  setText($("choice-note"), "");
  offerLanguages(source.value, target.value);
  announce();
};
glossary.onchange = () => {
  remember("glossary", glossary.value);
  announce();
};
swap.onclick = () => {
  offerLanguages(target.value, actualSource());
  announce(true);
};
