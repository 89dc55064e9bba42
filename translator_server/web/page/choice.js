// The model and the languages that the user has chosen.
//
// What the user wanted is kept apart from what the pickers show. So a choice that the server has
// stopped offering is reported, and comes back when it is offered again.

import { callForJson } from "./api.js";
import { $, fillSelect, remember, remembered, setText } from "./dom.js";
import { languageName } from "./languages.js";
import { modelName, onListing } from "./listing.js";
import { Picker } from "./picker.js";

const source = new Picker($("source"), "Source");
const target = new Picker($("target"), "Target");
const model = $("model");

let models = [];
// The server's targets for each source, for when it chooses the model.
let servedTargets = new Map();
// The models' ids, names and languages as JSON: those in the pickers, and those last heard of.
let shownSignature = "";
let latestSignature = "";
let detected = null;
// The route that translates a file with progress takes languages, and no model.
let isForFiles = false;
// Files share the text's languages. They get their own where a change would relabel a typed text.
const wanted = { model: null, text: null, files: null, ...JSON.parse(remembered("wanted") ?? "{}") };
const listeners = [];

export const onChoice = (listener) => listeners.push(listener);
export const choice = () => ({ model: isForFiles ? "" : model.value, source: source.value, target: target.value });
export const servedLanguages = () => [...new Set([...servedTargets].flat(2))];
export const actualSource = () => (source.value === "auto" ? detected : source.value);
export const hasModels = () => shownSignature !== "";

// Whether a model that follows a tone and a context serves the chosen languages.
export function isSteerable() {
  const reads = ({ sources }) => source.value === "auto" || sources.includes(source.value);
  return chosenModels().some((each) => each.steerable && reads(each.languages) && each.languages.targets.includes(target.value));
}

export function setDetected(tag, isDoubtful = false) {
  detected = source.value === "auto" ? tag : null;
  source.label(detected && `${languageName(detected)} (${isDoubtful ? "a guess" : "detected"})`);
  const from = actualSource();
  const canSwap = from && source.has(target.value) && targetsFrom(target.value).includes(from);
  $("swap").disabled = !canSwap;
  $("swap").title = canSwap ? "Swap languages" : "No model translates the other way";
}

export function chooseForFiles(isShown) {
  if (isShown === isForFiles) return;
  isForFiles = isShown;
  detected = null;
  offer();
}

export function chooseLanguages(from, into) {
  const pair = { source: from, target: into };
  Object.assign(wanted, isForFiles && $("input").value ? { files: pair } : { text: pair, files: null });
  offer();
}

// Ids may change at a restart, so a model is known by its name, or else by its files and its pair.
const identity = (each) => each.name ?? JSON.stringify([each.models, each.clone, each.languages.source, each.languages.target]);
const wantedPair = () => (isForFiles && wanted.files) || wanted.text || {};

onListing(async (list) => {
  if (!list) return;
  const signature = JSON.stringify(list.map((each) => [each.model_id, each.name, each.models, each.languages]));
  latestSignature = signature;
  if (signature === shownSignature) return;
  // LibreTranslate's list has every served pair, pivots included.
  const languages = await callForJson("languages");
  if (signature !== latestSignature || signature === shownSignature) return;
  // Once a text has been typed, the languages that were only defaults are the user's choice too.
  if (hasModels() && target.value && $("input").value && !isForFiles) wanted.text ??= choice();
  models = list;
  servedTargets = new Map(languages.map(({ code, targets }) => [code, targets]));
  shownSignature = signature;
  offer();
});

// Fills the pickers, as close to what is wanted as the server allows.
function offer() {
  if (!hasModels()) return;
  const notes = [offerModels(), ...offerLanguages()];
  setText($("choice-note"), notes.filter(Boolean).join(" "));
  setDetected(detected);
  remember("wanted", JSON.stringify(wanted));
  for (const listener of listeners) listener();
}

function offerModels() {
  const options = models.map((each) => [String(each.model_id), modelName(each)]);
  if (models.some((each) => each.languages.targets.length)) options.unshift(["", "By language"]);
  const alike = models.filter((each) => identity(each) === wanted.model?.identity);
  const found = alike.find((each) => each.model_id === wanted.model.id) ?? alike[0];
  fillSelect(model, options, found && String(found.model_id));
  const isGone = wanted.model && !found && options.length && !isForFiles;
  return isGone && `${wanted.model.name} is gone, so “${options[0][1]}” is now chosen.`;
}

function offerLanguages() {
  const { source: from, target: into } = wantedPair();
  const known = chosenModels().map((each) => each.languages).filter(({ targets }) => targets.length);
  // Model 0 is the server's default. Without it, the first model may be just the first by alphabet.
  const hasDefault = models.some((each) => each.model_id === 0);
  const usual = known.find((each) => hasDefault || each.source === "en") ?? known[0];
  const sources = known.flatMap((each) => each.sources);
  source.offer(known.length ? ["auto", ...sources] : [], from, usual?.source);
  target.offer(targetsFrom(source.value), into, usual?.target, usual?.source, "en");
  const note = (tag, picker, side) =>
    tag && picker.value && tag !== picker.value &&
    `${languageName(tag)} is not on offer as the ${side} here, so ${languageName(picker.value)} is now chosen.`;
  return [note(from, source, "source"), note(into, target, "target")];
}

// Gives the chosen model or, under "By language", every model.
function chosenModels() {
  const { model: id } = choice();
  return models.filter((each) => id === "" || String(each.model_id) === id);
}

// Gives those of the chosen models' targets that the server serves from a language.
function targetsFrom(tag) {
  const targets = chosenModels().flatMap((each) => each.languages.targets);
  if (tag === "auto") return targets;
  const served = new Set(servedTargets.get(tag));
  return targets.filter((each) => served.has(each));
}

model.onchange = () => {
  const found = models.find((each) => String(each.model_id) === model.value);
  wanted.model = found ? { id: found.model_id, identity: identity(found), name: modelName(found) } : null;
  if (target.value) chooseLanguages(source.value, target.value);
  else offer();
};
source.onchange = (previous) => {
  const former = previous === "auto" ? detected : previous;
  const isSwap = source.value === target.value && targetsFrom(source.value).includes(former);
  chooseLanguages(source.value, isSwap ? former : target.value);
};
target.onchange = () => chooseLanguages(source.value, target.value);
