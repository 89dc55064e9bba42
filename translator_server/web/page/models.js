// The models view. Each model has a card, which is updated in place so that it keeps the focus.

import { $, call, languageName, modelName, setText, url } from "./api.js";

const RATE_WINDOW_MS = 5000;
const ACTIONS = {
  load: (id) => ["POST", `/load_model/${id}`],
  unload: (id) => ["POST", `/unload_model/${id}`],
  clone: (id) => ["POST", `/clone_model/${id}`],
  gpu: (id) => ["POST", `/to_gpu/${id}`],
  cpu: (id) => ["POST", `/to_cpu/${id}?stay=true`],
  delete: (id) => ["DELETE", `/models/${id}`],
};
const cards = new Map();

export function showModels(models, refresh) {
  for (const [id, card] of cards) {
    if (!models.some((model) => model.model_id === id)) {
      card.element.remove();
      cards.delete(id);
    }
  }
  for (const model of models) {
    if (!cards.has(model.model_id)) cards.set(model.model_id, newCard(model.model_id, refresh));
    fill(cards.get(model.model_id), model);
  }
}

function newCard(id, refresh) {
  const element = $("model-card").content.firstElementChild.cloneNode(true);
  const card = { element, samples: [], busy: false, refusal: "" };
  element.dataset.id = id;
  for (const button of element.querySelectorAll("button")) {
    button.onclick = async () => {
      if (button.getAttribute("aria-disabled") === "true") return;
      const [method, path] = ACTIONS[button.dataset.action](id);
      card.refusal = "";
      card.busy = true;
      fill(card, card.model);
      try {
        await call(url(path), { method });
      } catch (error) {
        card.refusal = error.message;
      }
      card.busy = false;
      fill(card, card.model);
      refresh();
    };
  }
  $("model-list").append(element);
  return card;
}

function fill(card, model) {
  // A button's press fills the card again from the same reply, which is no new sample.
  if (model !== card.model) card.samples.push([performance.now(), model.translated]);
  card.model = model;
  card.element.dataset.state = model.state;
  const about = [`id ${model.model_id}`, model.clone && "clone", languageSummary(model.languages)];
  const fields = {
    name: modelName(model),
    state: model.state,
    about: about.filter(Boolean).join(" · "),
    device: model.replicas === undefined ? model.device : `${model.device} × ${model.replicas}`,
    engine: model.engine ?? "–",
    queued: model.queued.toLocaleString("en"),
    rate: rate(card.samples),
    translated: model.translated.toLocaleString("en"),
    error: card.refusal || (model.error ?? ""),
  };
  for (const field of card.element.querySelectorAll("[data-field]")) {
    setText(field, fields[field.dataset.field]);
  }
  const onCpu = model.device === "cpu";
  const hidden = { gpu: !onCpu, cpu: onCpu, delete: !model.clone };
  const pointless = { load: model.state === "ready", unload: model.state === "unloaded" };
  for (const button of card.element.querySelectorAll("button")) {
    button.hidden = Boolean(hidden[button.dataset.action]);
    // `disabled` would take the keyboard's focus off the button that was just pressed.
    button.setAttribute("aria-disabled", card.busy || Boolean(pointless[button.dataset.action]));
  }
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
    tags.length > 4 ? `${tags.length} languages` : tags.map(languageName).join(", ") || "any";
  return targets.length ? `${some(sources)} → ${some(targets)}` : "languages not set";
}
