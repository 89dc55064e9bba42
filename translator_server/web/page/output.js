// Shows a reading's translation, with an element for each sentence.

import { $, create, setText } from "./dom.js";

// Matches the end of a Chinese or Japanese sentence, after which no space comes.
const WIDE_STOP = /[。！？｡，、；：]["'”’」』）)]*$/;
const output = $("output");

// The rows of `{ sentence, element, gap, gapNode }` on show, and the same rows by their sentence.
let rows = [];
let rowsOf = new Map();

export const shownSentences = () => rows;

// A sentence that waits shows an earlier translation, greyed, so that the output keeps its height.
export function showReading({ gaps, sentences, table }) {
  const translated = new Set(sentences.filter((sentence) => table.has(sentence)));
  const earlier = rows.filter((row) => !translated.has(row.sentence)).map((row) => row.element.textContent).reverse();
  const nodes = document.createDocumentFragment();
  nodes.append(gaps[0]);
  rowsOf = new Map(sentences.map((sentence) => [sentence, []]));
  rows = sentences.map((sentence, index) => {
    const stale = translated.has(sentence) ? "" : (earlier.pop() ?? "…");
    const element = create("span", { className: "sentence" }, create("span", { className: "stale" }, stale));
    const row = { sentence, element, gap: gaps[index + 1], gapNode: new Text(gaps[index + 1]), stale };
    nodes.append(element, row.gapNode);
    rowsOf.get(sentence).push(row);
    return row;
  });
  for (const sentence of translated) showText(sentence, table.get(sentence).text, table);
  output.replaceChildren(nodes);
}

// Shows a sentence's translation as far as it has come.
export function showText(sentence, text, table) {
  const result = table.get(sentence);
  for (const row of rowsOf.get(sentence) ?? []) {
    row.element.replaceChildren(text);
    if (!result) row.element.append(create("span", { className: "stale" }, row.stale.slice(text.length)));
    row.element.classList.toggle("remembered", Boolean(result?.isFromMemory));
    row.element.title = result?.isFromMemory ? "From the memory" : "";
    if (row !== rows.at(-1)) setText(row.gapNode, gapAfter(sentence, text, row.gap));
  }
}

function gapAfter(sentence, translation, gap) {
  const [wasWide, isWide] = [sentence, translation].map((text) => WIDE_STOP.test(text.slice(-10)));
  if (isWide && !wasWide && gap === " ") return "";
  return wasWide && !isWide && !/\s/.test(gap) ? ` ${gap}` : gap;
}

export const clearOutput = () => showReading({ gaps: [""], sentences: [], table: new Map() });

// After a failure, only what belongs to the current text stays. Tells whether there is any.
export function dropStale() {
  for (const stale of output.querySelectorAll(".stale")) stale.remove();
  const hasText = rows.some((row) => row.element.textContent);
  if (!hasText) clearOutput();
  return hasText;
}
