// The glossaries view, which uses DeepL's routes. Each of a glossary's pairs has a dictionary.

import { $, counted } from "./dom.js";
import { editGlossary, newGlossary } from "./glossary-form.js";
import { pairName } from "./languages.js";
import { LibraryView, addLine } from "./library.js";

export const glossariesView = new LibraryView("glossaries", (card, glossary) => {
  for (const dictionary of glossary.dictionaries) {
    const pair = pairName(dictionary.source_lang, [dictionary.target_lang]);
    const edit = () => glossariesView.act(() => editGlossary(glossary.address, dictionary));
    addLine(card, { pair, count: counted(dictionary.entry_count, "term"), action: "Edit" }, edit);
  }
});

$("new-glossary").onclick = () => glossariesView.act(newGlossary);
