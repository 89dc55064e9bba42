// Switches between the views, and keeps the one on show up to date.

import { chooseForFiles } from "./choice.js";
import { onCorrected } from "./corrections.js";
import { $, stopWarningOnLeaving } from "./dom.js";
import "./downloads.js";
import { removeFiles, showFileKinds } from "./files.js";
import { glossariesView } from "./glossaries.js";
import { onKeyChange, showOwner } from "./keys.js";
import { refreshLibrary } from "./library.js";
import { refresh, watch } from "./listing.js";
import { memoriesView } from "./memories.js";
import { showCards } from "./models.js";
import "./swap.js";
import { translate } from "./translate.js";
import { showUsage } from "./usage.js";

const REFRESH_MS = 5000;
// What brings each view up to date, as others may change what it shows. The first is the default.
const VIEWS = {
  "#translate": refreshLibrary,
  "#files": () => Promise.all([showFileKinds(), refreshLibrary()]),
  "#glossaries": () => glossariesView.show(),
  "#memories": () => memoriesView.show(),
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
  chooseForFiles(view === "#files");
  stopWatching?.();
  stopWatching = view === "#models" ? watch() : null;
}

// The options come before the languages, since those start the translation.
async function refreshAll(listingOptions) {
  await Promise.all([showOwner(), VIEWS[currentView()]()]);
  await refresh(listingOptions);
  translate({ isTyping: true });
}

// Only a reload drops all that the scripts and the fields' undo lists hold.
$("sign-out").onclick = async () => {
  stopWarningOnLeaving();
  // The page stores its text as it is left, and this listener runs after that.
  addEventListener("pagehide", () => sessionStorage.clear());
  await removeFiles();
  location.reload();
};
onKeyChange(refreshAll);
onCorrected(translate);
addEventListener("hashchange", () => {
  showView();
  refreshAll();
});
setInterval(() => document.hidden || VIEWS[currentView()](), REFRESH_MS);

showView();
$("input").focus();
await refreshLibrary();
await refreshAll({ ask: true });
