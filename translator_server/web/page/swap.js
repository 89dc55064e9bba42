// Swaps the languages. The translation becomes the text, and the text that it replaces is set aside.

import { actualSource, choice, chooseLanguages } from "./choice.js";
import { $, remember, remembered } from "./dom.js";
import { translateAnew, wholeTranslation } from "./translate.js";

const MAX_ASIDE = 20;
const input = $("input");

// A state is a text with its languages. `swapped` is the one that the last swap made.
let { aside = [], swapped = null } = JSON.parse(remembered("swaps") ?? "{}");

const now = () => ({ text: input.value, source: choice().source, target: choice().target });
const isJustSwapped = () => aside.length > 0 && JSON.stringify(now()) === JSON.stringify(swapped);

function show(state, isSwap) {
  input.value = state.text;
  chooseLanguages(state.source, state.target);
  translateAnew();
  swapped = isSwap ? now() : null;
  remember("swaps", JSON.stringify({ aside, swapped }));
  offerEarlierText();
}

function offerEarlierText() {
  $("restore").hidden = aside.every(({ text }) => text === input.value);
}

// What was typed since the swap goes to the other end of the list, so each text comes round again.
function goBack() {
  if (input.value && !isJustSwapped()) aside.unshift(now());
  show(aside.pop(), false);
}

$("swap").onclick = () => {
  const reversed = { source: choice().target, target: actualSource() };
  if ($("text-panes").hidden || !input.value) return chooseLanguages(reversed.source, reversed.target);
  // A second swap brings back what was typed, and not a translation of its translation.
  if (isJustSwapped()) return goBack();
  aside = [...aside.filter(({ text }) => text !== input.value), now()].slice(-MAX_ASIDE);
  show({ text: wholeTranslation() ?? input.value, ...reversed }, true);
};
$("restore").onclick = goBack;
addEventListener("keydown", (event) => {
  const isUndo = event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey;
  const isElsewhere = $("text-panes").hidden || event.target.closest("input, dialog, [contenteditable]");
  if (!isUndo || isElsewhere || !isJustSwapped()) return;
  event.preventDefault();
  goBack();
});
offerEarlierText();
