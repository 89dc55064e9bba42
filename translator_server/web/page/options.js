// The glossary, the memory, the tone and the context, each offered only where it has an effect.

import { choice, isSteerable, onChoice } from "./choice.js";
import { $, fillSelect, remember, remembered, setText } from "./dom.js";
import { library, onLibrary } from "./library.js";

const listeners = [];
let announced = "";

// The listener is called when the model, the languages or any of these options have changed.
export const onOptions = (listener) => listeners.push(listener);

const covers = (general, tag) => tag === "auto" || `${tag.toLowerCase()}-`.startsWith(`${general.toLowerCase()}-`);

function hasTermsFor(glossary, source) {
  return glossary.dictionaries.some((each) => covers(each.source_lang, source) && covers(each.target_lang, choice().target));
}

const chosenGlossary = () => library.glossaries.find((each) => each.id === $("glossary").value);
export const glossaryRevision = () => chosenGlossary()?.revision;
export const glossaryLacks = (source) => Boolean(chosenGlossary()) && !hasTermsFor(chosenGlossary(), source);

// Gives the options as the keys of an item. One that is not set is undefined.
export function options() {
  const ifShown = (id) => ($(id).parentElement.hidden ? undefined : $(id).value.trim() || undefined);
  return { glossary_id: ifShown("glossary"), memory_id: ifShown("memory"), formality: ifShown("tone"), context: ifShown("context") };
}

export function chooseMemory(id) {
  remember("memory", id);
  offer();
}

function offerList(name, all, fitting) {
  const select = $(name);
  const { value: previous, text: label } = select.selectedOptions[0] ?? {};
  fillSelect(select, [["", "None"], ...fitting.map((each) => [each.id, each.name])], remembered(name) ?? previous);
  select.parentElement.hidden = fitting.length === 0;
  if (!previous || select.value) return;
  const cause = all.some((each) => each.id === previous) ? "is not for these languages" : "is no longer available";
  setText($("option-note"), `The ${name} “${label}” ${cause}, so none is used.`);
}

function offer() {
  const { glossaries, memories } = library;
  offerList("glossary", glossaries, glossaries.filter((each) => hasTermsFor(each, choice().source)));
  offerList("memory", memories, choice().target ? memories : []);
  $("tone").parentElement.hidden = $("context").parentElement.hidden = !isSteerable();
  const signature = JSON.stringify([choice(), options(), glossaryRevision()]);
  if (signature === announced) return;
  announced = signature;
  for (const listener of listeners) listener();
}

for (const name of ["glossary", "memory", "tone", "context"]) {
  $(name).value = remembered(name) ?? "";
  $(name).onchange = () => {
    remember(name, $(name).value);
    setText($("option-note"), "");
    offer();
  };
}
// A context counts once it is finished, but a reload must not lose half of one.
$("context").oninput = () => remember("context", $("context").value);
onChoice(() => {
  setText($("option-note"), "");
  offer();
});
onLibrary(offer);
