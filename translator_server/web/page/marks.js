// Lists a translation's warnings, and marks each sentence that they are about.
// A textarea cannot mark a part of its text, so the marks are in a copy that lies behind it.

import { $, create, warningLine } from "./dom.js";

const MAX_QUOTATIONS = 3;
const input = $("input");
const backdrop = $("marks");

// With no reading, this clears the warnings.
export function showWarnings(reading) {
  const warnings = reading ? placedWarnings(reading) : [];
  const alike = new Map(warnings.map(({ message }) => [message, []]));
  for (const warning of warnings) alike.get(warning.message).push(warning);
  $("warnings").replaceChildren(...[...alike.values()].map(lineFor));
  const parts = document.createDocumentFragment();
  let done = 0;
  for (const { start, end } of warnings.toSorted((one, other) => one.start - other.start)) {
    if (end <= done || start === end) continue;
    const from = Math.max(start, done);
    parts.append(input.value.slice(done, from), create("mark", {}, input.value.slice(from, end)));
    done = end;
  }
  // A textarea shows an empty last line, and other elements do not.
  if (done) parts.append(`${input.value.slice(done)}\n`);
  backdrop.replaceChildren(parts);
  backdrop.scrollTop = input.scrollTop;
}

// Gives the warnings of all sentences, each with its `start` and `end` in the input.
function placedWarnings({ gaps, sentences, table }) {
  let next = 0;
  return sentences.flatMap((sentence, index) => {
    const first = next + gaps[index].length;
    next = first + sentence.length;
    // The server counts code points, and JavaScript counts an emoji as two.
    const offset = (count) => first + [...sentence].slice(0, count).join("").length;
    const warnings = table.get(sentence)?.warnings ?? [];
    return warnings.map((each) => ({ ...each, start: offset(each.start), end: offset(each.end) }));
  });
}

function lineFor(warnings) {
  const placed = warnings.filter(({ start, end }) => start < end);
  const line = warningLine(warnings[0], ...placed.slice(0, MAX_QUOTATIONS).map(quotation));
  if (placed.length > MAX_QUOTATIONS) line.append(`And ${placed.length - MAX_QUOTATIONS} more, which are marked in the text.`);
  return line;
}

// Gives a button with the sentence, which selects that in the input.
function quotation({ start, end }) {
  const button = create("button", { type: "button", className: "quotation", dir: "auto" }, input.value.slice(start, end));
  button.onclick = () => {
    input.setSelectionRange(start, end);
    input.focus();
  };
  return button;
}

input.onscroll = () => {
  backdrop.scrollTop = input.scrollTop;
};
