// The stored glossaries and memories: their lists, and what their two views have in common.

import { call, callForJson } from "./api.js";
import { $, confirmDeletion, fromTemplate, setFields, setText, url } from "./dom.js";
import { hasAdminKey } from "./keys.js";

const KINDS = {
  glossaries: { address: "v3/glossaries", list: "glossaries", id: "glossary_id" },
  memories: { address: "v3/translation_memories", list: "translation_memories", id: "translation_memory_id" },
};
const listeners = [];
// Refreshes may overlap. Each has a number, and only the latest one counts.
let latest = 0;

// These are what the API key may translate with. An admin key sees more, but only in the views.
export const library = { glossaries: [], memories: [] };
export const onLibrary = (listener) => listeners.push(listener);

async function listOf(kind, admin) {
  const { address, list, id } = KINDS[kind];
  const found = (await callForJson(address, { admin }))[list];
  return found.map((each) => ({ ...each, id: each[id], address: `${address}/${each[id]}` }));
}

export async function refreshLibrary() {
  latest += 1;
  const number = latest;
  // During an outage, a chosen glossary must not be dropped.
  const fresh = (kind) => listOf(kind, false).catch((error) => (error.isOutage ? library[kind] : []));
  const [glossaries, memories] = await Promise.all([fresh("glossaries"), fresh("memories")]);
  if (number !== latest || JSON.stringify({ glossaries, memories }) === JSON.stringify(library)) return;
  Object.assign(library, { glossaries, memories });
  for (const listener of listeners) listener();
}

export function addLine(card, texts, onclick) {
  const line = fromTemplate("library-line");
  setFields(line, texts);
  line.querySelector("button").onclick = onclick;
  card.querySelector("ul").append(line);
}

// The view of one kind, with a card for each entry. `fill` adds what is particular to the kind.
export class LibraryView {
  #shown = "";

  constructor(kind, fill) {
    this.kind = kind;
    this.fill = fill;
  }

  async show() {
    const { kind } = this;
    let problem = "";
    const entries = await listOf(kind, true).catch((error) => {
      problem = error.message;
      return [];
    });
    setText($(`${kind}-problem`), problem);
    $(`no-${kind}`).hidden = entries.length > 0 || problem !== "";
    // To draw unchanged cards again would drop the keyboard's focus.
    if (JSON.stringify(entries) === this.#shown) return;
    this.#shown = JSON.stringify(entries);
    $(`${kind}-list`).replaceChildren(...entries.map((entry) => this.card(entry)));
  }

  // Runs what a button does, and shows its error or the lists as they are afterwards.
  async act(action) {
    setText($(`${this.kind}-error`), "");
    try {
      await action();
    } catch (error) {
      setText($(`${this.kind}-error`), error.message);
    }
    await Promise.all([this.show(), refreshLibrary()]);
  }

  card(entry) {
    const element = fromTemplate("library-card");
    const owner = entry.owner !== undefined && (entry.owner ? `Owned by ${entry.owner}` : "Made without a key");
    setFields(element, { name: entry.name, about: [owner, entry.shared && "Shared with all keys"].filter(Boolean).join(" · ") });
    const [share, remove] = element.querySelectorAll("button");
    share.hidden = !hasAdminKey();
    share.textContent = entry.shared ? "Stop sharing" : "Share";
    const method = entry.shared ? "DELETE" : "POST";
    share.onclick = () => this.act(() => call(url(`/share/${entry.id}`), { method, admin: "required", ask: true }));
    remove.onclick = () =>
      this.act(async () => {
        if (await confirmDeletion(entry.name)) await call(entry.address, { method: "DELETE", admin: true, ask: true });
      });
    this.fill(element, entry);
    return element;
  }
}
