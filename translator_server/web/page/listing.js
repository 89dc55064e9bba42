// Keeps the server's list of models up to date, for the views that show it.

import { callForJson } from "./api.js";
import { $, setText, url } from "./dom.js";

const POLL_MS = 1000;
const RETRY_MS = 3000;

const listeners = [];
// The list is polled for as long as this has a member, during a download, and while there is a problem.
const watchers = new Set();
let isDownloading = false;
let timer = null;
// Refreshes may overlap. Each has a number, and only the latest one shows its reply.
let latest = 0;

// The listener gets each new list, or null if that could not be read.
export const onListing = (listener) => listeners.push(listener);

export const modelName = (model) => model.name ?? `Model ${model.model_id}`;

// Polls until the function that this returns is called.
export function watch() {
  const watcher = {};
  watchers.add(watcher);
  timer ??= setTimeout(poll, POLL_MS);
  return () => watchers.delete(watcher);
}

function poll() {
  timer = null;
  if (watchers.size || isDownloading) refresh();
}

export async function refresh(options) {
  latest += 1;
  const number = latest;
  clearTimeout(timer);
  let problem = "";
  try {
    // Where the server has several keys, only an admin key gets the counts that the cards show.
    const models = await callForJson(url("/models"), { admin: !$("models-view").hidden, ...options });
    if (number !== latest) return;
    isDownloading = models.some((model) => model.download);
    await Promise.all(listeners.map((listener) => listener(models)));
    if (!models.length) problem = "This server has no models. Add one to its config.";
  } catch (error) {
    if (number !== latest) return;
    problem = error.message;
    for (const listener of listeners) listener(null);
  }
  if (number !== latest) return;
  setText($("server-error"), problem);
  if (document.hidden) return;
  timer = problem ? setTimeout(refresh, RETRY_MS) : setTimeout(poll, POLL_MS);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refresh();
});
