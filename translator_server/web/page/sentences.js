// Translates a text sentence by sentence, and keeps the results, so that none is paid for twice.
//
// The server reads the text first, at no charge: it finds the languages, and cuts the text into
// gaps and sentences. Only the sentences with no translation for the current options are then sent.

import { CallError, call, callForJson, events } from "./api.js";
import { choice } from "./choice.js";
import { $, remember, remembered, url } from "./dom.js";
import { glossaryLacks, glossaryRevision, options } from "./options.js";

const MAX_SENTENCES_A_REQUEST = 1000;
const MAX_TABLES = 8;
// A table keeps this many sentences that have left the text, as an undo may bring them back.
const SPARE_SENTENCES = 200;
const NEIGHBOURS = 2;

// For each set of options, as JSON, a table from a sentence to its `{ text, warnings, isFromMemory, approved }`.
// `approved` is what the memory held for the sentence then. A result stands only while that does.
const tables = new Map(JSON.parse(remembered("tables") ?? "[]").map(([key, rows]) => [key, new Map(rows)]));

export function item(text) {
  const { model, source, target } = choice();
  return {
    // Half of a surrogate pair, as a cut paste may leave, is not valid in a request.
    src: text.toWellFormed?.() ?? text,
    id: model === "" ? undefined : Number(model),
    source: source || undefined,
    target: target || undefined,
    format: $("format").value === "text" ? undefined : $("format").value,
    ...options(),
  };
}

// The server's `edition` changes when it starts or reloads, as its models may then translate otherwise.
function tableFor(settings, edition) {
  const key = JSON.stringify([settings, edition, glossaryRevision()]);
  const table = tables.get(key) ?? new Map();
  // The table that was used last comes last.
  tables.delete(key);
  tables.set(key, table);
  if (tables.size > MAX_TABLES) tables.delete(tables.keys().next().value);
  return table;
}

export const rememberTranslations = () => remember("tables", JSON.stringify([...tables].slice(-2).map(([key, table]) => [key, [...table]])));

// A text as the server has read it.
export class Reading {
  static async of(text, callOptions) {
    const json = item(text);
    return new Reading(json, await callForJson("page/sentences", { method: "POST", json, ...callOptions }));
  }

  constructor({ src, ...chosen }, found) {
    this.found = found;
    this.gaps = found.parts.filter((_, index) => index % 2 === 0);
    this.sentences = found.parts.filter((_, index) => index % 2 === 1);
    // A sentence alone could read as another language than its text does.
    this.settings = { ...chosen, source: found.source ?? chosen.source };
    this.lacksTerms = Boolean(found.source) && glossaryLacks(found.source);
    if (this.lacksTerms) this.settings.glossary_id = undefined;
    this.table = tableFor(this.settings, found.edition);
    this.approved = new Map(this.sentences.map((sentence, index) => [sentence, found.approved[index]]));
    for (const [sentence, approved] of this.approved) {
      if (this.table.get(sentence)?.approved !== approved) this.table.delete(sentence);
    }
    const former = [...this.table.keys()].filter((sentence) => !this.approved.has(sentence));
    for (const sentence of former.slice(0, -SPARE_SENTENCES)) this.table.delete(sentence);
  }

  get missing() {
    return [...new Set(this.sentences)].filter((sentence) => !this.table.has(sentence));
  }

  // The last sentence, if no stop and no line end shows that it is finished.
  get unfinished() {
    const last = this.sentences.at(-1) ?? "";
    return /\p{Sentence_Terminal}[\p{P}\s]*$|\n\s*$/u.test(last + this.gaps.at(-1)) ? null : last;
  }

  // Puts corrections into the table for a memory that now has them. A new one changes nothing else.
  applyCorrections(corrections, memoryId, isNewMemory) {
    const table = tableFor({ ...this.settings, memory_id: memoryId }, this.found.edition);
    if (isNewMemory) for (const [sentence, result] of this.table) table.set(sentence, result);
    for (const { src, tgt, source, target } of corrections) {
      const fits = source === this.found.source && target === this.found.target;
      if (fits) table.set(src, { text: tgt, warnings: [], isFromMemory: true, approved: tgt });
    }
  }

  // Sends the first of these sentences. `onText` gets a sentence and its translation so far.
  async translate(sentences, { onAccepted, onText, ...callOptions }) {
    const sent = sentences.slice(0, MAX_SENTENCES_A_REQUEST);
    const json = sent.map((src) => ({ src, ...this.settings, context: this.#contextOf(src) }));
    const response = await call(url("/translate/stream"), { method: "POST", json, ...callOptions });
    onAccepted(sent);
    // If a model ignores only the neighbours, the user has asked for nothing in vain.
    const isSteered = this.settings.context || this.settings.formality;
    const texts = sent.map(() => "");
    let left = sent.length;
    for await (const event of events(response)) {
      if (event.status === "error") throw new CallError(event.error, event.code);
      const text = (texts[event.index] += event.tgt);
      if (event.finished) {
        const warnings = (event.warnings ?? []).filter(({ code }) => code !== "option_ignored" || isSteered);
        const approved = this.approved.get(sent[event.index]);
        this.table.set(sent[event.index], { text, warnings, isFromMemory: event.from_memory, approved });
        left -= 1;
      }
      onText(sent[event.index], text);
    }
    if (left) throw new CallError("The connection ended before the translation did.", "broken_stream");
  }

  // A chat model would have read the sentences before this one, had the text been sent whole.
  #contextOf(sentence) {
    if (!this.found.is_chat) return this.settings.context;
    const place = this.sentences.indexOf(sentence);
    const before = this.sentences.slice(Math.max(0, place - NEIGHBOURS), place).join(" ").slice(-500);
    return [this.settings.context, before.toWellFormed?.() ?? before].filter(Boolean).join("\n") || undefined;
  }
}
