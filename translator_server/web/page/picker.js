// A language picker: a button that opens a list with a search field. All pickers share the list.

import { $, create } from "./dom.js";
import { languageName } from "./languages.js";

const dialog = $("language-dialog");
const search = $("language-search");
const list = $("language-list");
const STEPS = { ArrowDown: 1, ArrowUp: -1 };
let openPicker = null;

export class Picker {
  options = [];

  // `placeholder` shows while the picker has no options.
  constructor(button, placeholder) {
    this.button = button;
    this.placeholder = placeholder;
    this.offer([]);
    button.onclick = () => this.open("");
    button.onkeydown = (event) => {
      const isLetter = /^\p{L}$/u.test(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey;
      if (!isLetter && !(event.key in STEPS)) return;
      event.preventDefault();
      this.open(isLetter ? event.key : "");
    };
  }

  get value() {
    return this.button.value;
  }

  has(tag) {
    return this.options.some((option) => option.tag === tag);
  }

  // Sets the languages, and selects the first of `wanted` that is among them. "auto" is listed first.
  offer(tags, ...wanted) {
    this.options = [...new Set(tags)].map(describe);
    this.options.sort((one, other) => one.sortKey.localeCompare(other.sortKey));
    this.button.disabled = this.options.length === 0;
    this.select(wanted.find((tag) => this.has(tag)) ?? this.options[0]?.tag ?? "");
  }

  select(tag) {
    this.button.value = tag;
    this.label();
  }

  // The button shows `text`, or else the selected language.
  label(text) {
    const selected = this.options.find((option) => option.tag === this.value);
    this.button.textContent = text || (selected?.name ?? this.placeholder);
    this.button.ariaLabel = `${this.placeholder} language: ${this.button.textContent}`;
  }

  open(query) {
    openPicker = this;
    search.value = query;
    dialog.ariaLabel = `${this.placeholder} language`;
    dialog.showModal();
    showMatches();
  }
}

// Folds case and accents, so that "espanol" finds "español".
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

function describe(tag) {
  if (tag === "auto") return { tag, name: "Detect language", ownName: "", sortKey: "" };
  const name = languageName(tag);
  const ownName = languageName(tag, tag);
  return { tag, name, ownName: ownName === name ? "" : ownName, sortKey: name };
}

// Lists a language whose code is the query, then those that begin with it, then those that have it.
function showMatches() {
  const query = folded(search.value.trim());
  const names = (option) => [option.name, option.ownName].map(folded);
  const matches = new Set([
    ...openPicker.options.filter((option) => folded(option.tag) === query),
    ...openPicker.options.filter((option) => folded(option.name).startsWith(query)),
    ...openPicker.options.filter((option) => names(option).some((name) => name.includes(query))),
  ]);
  list.replaceChildren(...[...matches].map(listItem));
  $("language-none").hidden = matches.size > 0;
  const selected = [...list.children].find((item) => item.dataset.tag === openPicker.value);
  highlight(query ? list.firstElementChild : selected);
}

function listItem({ tag, name, ownName }, index) {
  const item = create("li", { id: `language-${index}`, role: "option" }, name, create("bdi", {}, ownName));
  item.dataset.tag = tag;
  item.onclick = () => choose(item);
  return item;
}

const highlighted = () => list.querySelector("[aria-selected=true]");

function highlight(item) {
  highlighted()?.removeAttribute("aria-selected");
  item?.setAttribute("aria-selected", true);
  item?.scrollIntoView({ block: "nearest" });
  search.setAttribute("aria-activedescendant", item?.id ?? "");
}

function choose(item) {
  dialog.close();
  const previous = openPicker.value;
  openPicker.select(item.dataset.tag);
  openPicker.onchange(previous);
}

search.oninput = showMatches;
search.onkeydown = (event) => {
  if (event.isComposing || !highlighted()) return;
  if (event.key === "Enter") {
    // The focus returns to the picker's button, which the same key would press again.
    event.preventDefault();
    choose(highlighted());
  } else if (event.key in STEPS) {
    event.preventDefault();
    const items = [...list.children];
    highlight(items.at((items.indexOf(highlighted()) + STEPS[event.key]) % items.length));
  }
};
// A click on the backdrop has the dialog itself as its target.
dialog.onclick = (event) => {
  if (event.target === dialog) dialog.close();
};
