// What all views share. Text reaches the page only as text nodes, never as markup.

import { inPlainWords } from "./wording.js";

const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_PIXELS = 24;

export const $ = (id) => document.getElementById(id);
// The address of a route under the server's URL root. Other protocols' routes are beside the page.
export const url = (path) => new URL(document.documentElement.dataset.root + path, location).href;
export const fromTemplate = (id) => $(id).content.firstElementChild.cloneNode(true);

export function create(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Writes only a changed text, so that a refresh neither drops a selection nor repeats an alert.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Writes each text into the descendant whose `data-field` has that name.
export function setFields(element, texts) {
  for (const [name, text] of Object.entries(texts)) {
    setText(element.querySelector(`[data-field=${name}]`), text);
  }
}

// Sets a select's options, and selects `wanted` or else the first. An unchanged list stays open.
export function fillSelect(select, options, wanted) {
  const shown = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(shown) !== JSON.stringify(options)) {
    select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  }
  select.selectedIndex = Math.max(0, options.findIndex(([value]) => value === wanted));
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function sleep(ms, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = () => reject(signal.reason);
    signal?.addEventListener("abort", abort);
    setTimeout(() => {
      signal?.removeEventListener("abort", abort);
      resolve();
    }, ms);
  });
}

// Opens a dialog, and resolves to whether the user submitted its form.
export function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "save");
  });
}

export function confirmDeletion(name) {
  $("confirm-title").textContent = `Delete ${name}?`;
  return showDialog($("confirm-dialog"));
}

// The second half of a double click or tap lands on the dialog that the first has opened.
let lastClick = null;
function ignoreSecondClick(event) {
  if (!event.detail) return;
  const isNear = lastClick && Math.hypot(event.x - lastClick.x, event.y - lastClick.y) < DOUBLE_CLICK_PIXELS;
  const isDouble = isNear && event.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS;
  if (isDouble && event.target.closest("dialog") && !lastClick.target.closest("dialog")) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    lastClick = event;
  }
}
addEventListener("click", ignoreSecondClick, { capture: true });

const leavingWarnings = new AbortController();
export const stopWarningOnLeaving = () => leavingWarnings.abort();
// The browser asks before it leaves the page, whenever `hasUnsaved` says that there is work to lose.
export function warnOnLeaving(hasUnsaved) {
  addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault(), { signal: leavingWarnings.signal });
}

// These two keep values for this tab. A browser throws if it blocks storage, or if that is full.
export function remembered(name) {
  try {
    return sessionStorage.getItem(name);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    // If the new value does not fit, an older one must not come back in its place.
    sessionStorage.removeItem(name);
    sessionStorage.setItem(name, value);
  } catch {
    // The value then lasts only until the page is left.
  }
}

// Gives a list item for a warning, with the words that it is about.
export function warningLine({ code, message }, ...quotations) {
  const title = code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
  return create("li", { className: "notice warning" }, create("strong", {}, title), inPlainWords(message), ...quotations);
}
