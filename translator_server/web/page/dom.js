// What all views share. Text reaches the page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);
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

// Replaces a select's options, and keeps `wanted` selected if it is among them.
export function fillSelect(select, options, wanted) {
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value)));
  if (options.some(([value]) => value === wanted)) select.value = wanted;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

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

// The second click of a double click may land on the button of the dialog that the first opened.
$("confirm").onclick = (event) => {
  if (event.detail > 1) event.preventDefault();
};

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
export function warningLine({ code, message }, quotation) {
  const title = code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
  return create("li", { className: "notice warning" }, create("strong", {}, title), message, quotation ?? "");
}
