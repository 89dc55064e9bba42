// Switches between the views.

import { askForKey } from "./api.js";
import { chooseByLanguageOnly } from "./choice.js";
import { $ } from "./dom.js";
import { showFileKinds } from "./files.js";
import { showGlossaries } from "./glossaries.js";
import { refresh, watch } from "./listing.js";
import { showCards } from "./models.js";
import { translate } from "./translate.js";
import { showUsage } from "./usage.js";

// What each view does when it is shown, or when the key changes. The first is the default.
const VIEWS = {
  "#translate": translate,
  "#files": showFileKinds,
  "#glossaries": showGlossaries,
  "#models": showCards,
  "#usage": showUsage,
};
let stopWatching = null;

const currentView = () => (location.hash in VIEWS ? location.hash : "#translate");

function showView() {
  const view = currentView();
  for (const element of document.querySelectorAll("[data-views]")) {
    element.hidden = !element.dataset.views.split(" ").includes(view);
  }
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === view ? "page" : null;
  }
  chooseByLanguageOnly(view === "#files");
  stopWatching?.();
  stopWatching = view === "#models" ? watch() : null;
}

$("set-key").onclick = async () => {
  const newKey = await askForKey("An API key translates. An admin key also manages models.");
  if (newKey === null) return;
  await refresh({ ask: true, newKey });
  // Each key has its own glossaries.
  await showGlossaries();
  VIEWS[currentView()]();
};
addEventListener("hashchange", () => {
  showView();
  VIEWS[currentView()]();
  refresh();
});

showView();
$("input").focus();
await refresh({ ask: true });
await showGlossaries();
// The text is translated as soon as the pickers are filled.
if (currentView() !== "#translate") VIEWS[currentView()]();
