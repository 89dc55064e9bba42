"""Makes Word's cross-references show the very words that their bookmarks have been given.

A reference has been translated by itself, but a model may choose other words for a whole caption.
"""

import re
from collections.abc import Iterator

from translator_server.files.kinds.office import ooxml
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element

# Matches a field that shows a bookmark's text, and not its number or place. Group 1 is its name.
_REFERENCE = re.compile(r"(?i)\s*REF\s+(\S+)(?:\s+\\h|\s+\\\* *MERGEFORMAT)*\s*")


def update_references(part: Part) -> None:
    if not (part.file.changes_text and "REF " in part.text):
        return
    bookmarks: dict[str | None, str] = {}
    references: list[tuple[str, list[Element]]] = []
    for paragraph in ooxml.find(part, {"w:p"}):
        inside = list(paragraph.descendants())
        bookmarks.update(_bookmarks(inside))
        references += _references(inside)
    for instruction, texts in references:
        found = _REFERENCE.fullmatch(instruction)
        if found and (words := bookmarks.get(found[1])):
            ooxml.set_texts(part, texts, words)


def _bookmarks(elements: list[Element]) -> Iterator[tuple[str | None, str]]:
    """Yield the name and the text of each bookmark that starts and ends in a paragraph."""
    texts: list[str] = []
    starts = {}
    for element in elements:
        if element.name == "w:t":
            texts.append(element.text())
        elif element.name == "w:bookmarkStart":
            starts[element.get("id")] = element.get("name"), len(texts)
        elif element.name == "w:bookmarkEnd" and element.get("id") in starts:
            name, first = starts[element.get("id")]
            yield name, "".join(texts[first:]).strip()


def _references(elements: list[Element]) -> Iterator[tuple[str, list[Element]]]:
    """Yield each field's instruction, with the texts that it shows."""
    instruction = ""
    texts: list[Element] = []
    for element in elements:
        if element.name == "w:fldSimple":
            yield element.get("instr") or "", [e for e in element.descendants() if e.name == "w:t"]
        elif element.name == "w:instrText":
            instruction += element.text()
        elif element.name == "w:t" and instruction:
            texts.append(element)
        elif element.name == "w:fldChar" and element.get("fldCharType") != "separate":
            if element.get("fldCharType") == "end":
                yield instruction, texts
            instruction, texts = "", []
