// The glossaries view, which uses DeepL's routes. Each of a glossary's pairs has a dictionary.

import { $, counted, fromTemplate, setFields } from "./dom.js";
import { editGlossary, newGlossary } from "./glossary-form.js";
import { pairName } from "./languages.js";
import { LibraryView } from "./library.js";

export const glossariesView = new LibraryView("glossaries", (card, glossary) => {
  card.querySelector("ul").append(...glossary.dictionaries.map((each) => dictionaryLine(glossary, each)));
});

function dictionaryLine(glossary, dictionary) {
  const element = fromTemplate("library-line");
  const pair = pairName(dictionary.source_lang, dictionary.target_lang);
  setFields(element, { pair, count: counted(dictionary.entry_count, "term"), action: "Edit" });
  element.querySelector("button").onclick = () => glossariesView.act(() => editGlossary(glossary.address, dictionary));
  return element;
}

$("new-glossary").onclick = () => glossariesView.act(newGlossary);
