// Switches between the views, and keeps both up to date with the server's models.

import { $, askForKey, call, setText, url } from "./api.js";
import { showModels } from "./models.js";
import { offerModels, translate } from "./translate.js";

const REFRESH_MS = 1000;
const RETRY_MS = 5000;
let timer;
// Refreshes may overlap. Each has a number, and only the latest one shows its reply.
let latest = 0;

async function refresh(ask = false) {
  latest += 1;
  const number = latest;
  clearTimeout(timer);
  let problem = "";
  try {
    const models = await (await call(url("/models"), { ask })).json();
    if (number !== latest) return;
    showModels(models, refresh);
    await offerModels(models);
    if (!models.length) problem = "This server has no models. Add one to its config.";
  } catch (error) {
    problem = error.message;
  }
  if (number !== latest) return;
  setText($("server-error"), problem);
  if (document.hidden) return;
  if (!$("models-view").hidden) timer = setTimeout(refresh, REFRESH_MS);
  else if (problem) timer = setTimeout(refresh, RETRY_MS);
}

function showView() {
  const view = location.hash === "#models" ? "#models" : "#translate";
  $("translate-view").hidden = view !== "#translate";
  $("models-view").hidden = view !== "#models";
  for (const link of document.querySelectorAll("nav a")) {
    if (link.hash === view) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  refresh(true);
}

$("set-key").onclick = async () => {
  if (await askForKey("An API key translates. An admin key also manages models.")) {
    await refresh(true);
    translate();
  }
};
addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
showView();
