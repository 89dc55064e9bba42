// Lists a translation's warnings, and marks the sentence that each is about.
// A textarea cannot mark a part of its text, so the marks are in a copy that lies behind it.

import { $, create, warningLine } from "./dom.js";

const input = $("input");
const backdrop = $("marks");

export function showWarnings(warnings) {
  const places = warnings.length ? placesOf(warnings) : [];
  $("warnings").replaceChildren(...warnings.map((each, index) => warningLine(each, quotation(places[index]))));
  const parts = [];
  let done = 0;
  for (const { start, end } of places.toSorted((one, other) => one.start - other.start)) {
    if (end <= done) continue;
    const from = Math.max(start, done);
    parts.push(input.value.slice(done, from), create("mark", {}, input.value.slice(from, end)));
    done = end;
  }
  // A textarea shows an empty last line, and other elements do not.
  backdrop.replaceChildren(...(parts.length ? [...parts, `${input.value.slice(done)}\n`] : []));
  backdrop.scrollTop = input.scrollTop;
}

// The server counts code points, and JavaScript counts an emoji as two.
function placesOf(warnings) {
  const characters = [...input.value];
  const offset = (count) => characters.slice(0, count).join("").length;
  return warnings.map(({ start, end }) => ({ start: offset(start), end: offset(end) }));
}

// Gives a button with the sentence, which selects that in the input.
function quotation({ start, end }) {
  if (start === end) return null;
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
