// The models view. Each model has a card, which is updated in place so that it keeps the focus.

import { call } from "./api.js";
import { $, confirmDeletion, counted, fromTemplate, setFields, setText, showDialog, url } from "./dom.js";
import { downloadText } from "./downloads.js";
import { languageName } from "./languages.js";
import { modelName, onListing, refresh } from "./listing.js";

const RATE_WINDOW_MS = 5000;
const REFUSAL_MS = 10000;
// The catalogue may offer a thousand models.
const MAX_CARDS = 48;

const admin = (method, path, json) => call(url(path), { method, json, admin: "required", ask: true });
const ACTIONS = {
  load: ({ model_id: id }) => admin("POST", `/load_model/${id}`),
  unload: ({ model_id: id }) => admin("POST", `/unload_model/${id}`),
  gpu: ({ model_id: id }) => admin("POST", `/to_gpu/${id}`),
  cpu: ({ model_id: id }) => admin("POST", `/to_cpu/${id}?stay=true`),
  clone,
  delete: async (model) => {
    if (await confirmDeletion(modelName(model))) await admin("DELETE", `/models/${model.model_id}`);
  },
};
const cards = new Map();
let models = [];
let listedAt = 0;
// Whether `models` is what the server says now, and not only what it said last.
let isCurrent = false;

async function clone(model) {
  const form = $("clone-form");
  form.reset();
  $("clone-title").textContent = `Clone ${modelName(model)}`;
  if (!(await showDialog($("clone-dialog")))) return;
  const number = (name) => (form[name].value === "" ? undefined : form[name].valueAsNumber);
  const opt = { beam_size: number("beam_size"), n_best: number("n_best") };
  await admin("POST", `/clone_model/${model.model_id}`, { opt, timeout: number("timeout") });
}

onListing((list) => {
  isCurrent = list !== null;
  if (list) [models, listedAt] = [list, performance.now()];
  showCards();
});

export function showCards() {
  if ($("models-view").hidden) return;
  const matching = matchingModels();
  // If not all of them fit, those in use come first.
  const inUse = matching.filter((model) => model.state !== "unloaded" || model.clone);
  const chosen = new Set([...new Set([...inUse, ...matching])].slice(0, MAX_CARDS));
  const shown = matching.filter((model) => chosen.has(model));
  for (const [id, card] of cards) {
    if (!shown.some((model) => model.model_id === id)) {
      card.element.remove();
      cards.delete(id);
    }
  }
  shown.forEach((model, index) => {
    if (!cards.has(model.model_id)) {
      cards.set(model.model_id, newCard(model.model_id));
      $("model-list").insertBefore(cards.get(model.model_id).element, $("model-list").children[index]);
    }
    fill(cards.get(model.model_id), model);
  });
  const some = shown.length < models.length ? `${shown.length} of ` : "";
  setText($("model-count"), some + counted(models.length, "model"));
}

function matchingModels() {
  const words = $("model-search").value.toLowerCase().split(" ");
  return models.filter((model) => {
    const text = `${modelName(model)} ${model.state} ${languageSummary(model.languages)}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function newCard(id) {
  const element = fromTemplate("model-card");
  const card = { element, samples: [], isBusy: false, refusal: null };
  element.dataset.id = id;
  for (const button of element.querySelectorAll("button")) {
    button.onclick = async () => {
      if (button.getAttribute("aria-disabled") === "true") return;
      card.refusal = null;
      card.isBusy = true;
      fill(card, card.model);
      try {
        await ACTIONS[button.dataset.action](card.model);
      } catch (error) {
        // An outage has a notice of its own, which goes when the server is back.
        if (!error.isOutage) card.refusal = { message: error.forOperator, code: error.code, until: performance.now() + REFUSAL_MS };
      }
      await refresh();
      card.isBusy = false;
      fill(card, card.model);
    };
  }
  return card;
}

function fill(card, model) {
  // Where the server has several keys, only an admin key gets the counts.
  const hasCounts = model.translated !== null;
  if (hasCounts) card.samples.push([listedAt, model.translated]);
  card.model = model;
  const state = isCurrent ? model.state : "unknown";
  if (card.refusal?.code === "load_failed" && model.state === "loading") card.refusal = null;
  const isRefused = card.refusal && performance.now() < card.refusal.until;
  card.element.dataset.state = state;
  setFields(card.element, {
    name: modelName(model),
    state: isCurrent && model.download ? downloadText(model.download) : state,
    about: about(model),
    device: model.replicas === undefined ? model.device : `${model.device} × ${model.replicas}`,
    engine: model.engine ?? "–",
    beam: String(model.opt.beam_size ?? "default"),
    queued: isCurrent && hasCounts ? model.queued.toLocaleString("en") : "–",
    rate: isCurrent && hasCounts ? rate(card.samples) : "–",
    translated: hasCounts ? model.translated.toLocaleString("en") : "–",
    error: isRefused ? card.refusal.message : (isCurrent && model.error) || "",
  });
  const isOnCpu = model.device === "cpu";
  const hidden = { gpu: !isOnCpu, cpu: isOnCpu, delete: !model.clone };
  const pointless = { load: model.state === "ready", unload: model.state === "unloaded" };
  for (const button of card.element.querySelectorAll("button")) {
    button.hidden = Boolean(hidden[button.dataset.action]);
    // `disabled` would take the keyboard's focus off the button that was just pressed.
    button.setAttribute("aria-disabled", card.isBusy || !isCurrent || Boolean(pointless[button.dataset.action]));
  }
}

function about(model) {
  const parent = model.clone && models.find((each) => each.model_id === model.parent);
  const parts = [
    `id ${model.model_id}`,
    parent && `clone of ${modelName(parent)}`,
    languageSummary(model.languages),
    model.opt.n_best > 1 && `${model.opt.n_best} best`,
    model.timeout > 0 && `idle timeout ${model.timeout} s`,
    model.licence,
  ];
  return parts.filter(Boolean).join(" · ");
}

// Gives the sentences translated per second. A sample is a time and the model's count at that time.
function rate(samples) {
  const [now, count] = samples.at(-1);
  while (samples[0][0] < now - RATE_WINDOW_MS) samples.shift();
  const [then, before] = samples[0];
  return now > then ? (Math.max(0, count - before) / ((now - then) / 1000)).toFixed(1) : "–";
}

function languageSummary({ sources, targets }) {
  const some = (tags) =>
    tags.length > 4 ? `${tags.length} languages` : tags.map((tag) => languageName(tag)).join(", ") || "any";
  return targets.length ? `${some(sources)} → ${some(targets)}` : "languages not set";
}

$("model-search").oninput = showCards;
