"""Makes Word's cross-references show the very words that their bookmarks have been given.

A reference has been translated by itself, but a model may choose other words for a whole caption.
"""

import re

from translator_server.files.kinds.office import ooxml
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element

# Matches a field that shows a bookmark's text, and not its number or place. Group 1 is its name.
_REFERENCE = re.compile(r"(?i)\s*REF\s+(\S+)(?:\s+\\h|\s+\\\* *MERGEFORMAT)*\s*")


def update_references(part: Part) -> None:
    if "REF " not in part.text:
        return
    bookmarks: dict[str | None, str] = {}
    references: list[tuple[str, list[Element]]] = []
    for paragraph in ooxml.find(part, {"w:p"}):
        texts: list[Element] = []
        # Each bookmark and field starts at an index in `texts`.
        starts = {}
        instruction, field_start = "", 0
        for element in paragraph.descendants():
            step = element.get("fldCharType") or element.name
            if step == "w:t":
                texts.append(element)
            elif step == "w:bookmarkStart":
                starts[element.get("id")] = element.get("name"), len(texts)
            elif step == "w:bookmarkEnd" and element.get("id") in starts:
                name, first = starts[element.get("id")]
                bookmarks[name] = "".join(each.text() for each in texts[first:]).strip()
            elif step == "w:fldSimple":
                shown = [each for each in element.descendants() if each.name == "w:t"]
                references.append((element.get("instr") or "", shown))
            elif step == "w:instrText":
                instruction += element.text()
            elif step in ("begin", "end"):
                if step == "end":
                    references.append((instruction, texts[field_start:]))
                instruction, field_start = "", len(texts)
    for instruction, texts in references:
        found = _REFERENCE.fullmatch(instruction)
        if found and (words := bookmarks.get(found[1])):
            ooxml.set_texts(part, texts, words)
