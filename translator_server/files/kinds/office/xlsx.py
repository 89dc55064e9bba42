"""Excel workbooks: text cells, comments, headers, footers, text boxes and charts.

Only the text of a string is replaced. Its cell keeps its type, so it cannot become a formula.
"""

import re
from collections.abc import Iterator, Mapping

from translator_server.files.encoding import with_surrogates_joined
from translator_server.files.inline import Code, Span, translate_plain, translate_spans, write_spans
from translator_server.files.kinds.office import ooxml
from translator_server.files.kinds.office.formulas import NamedTexts
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    Element,
    escape,
    set_attributes,
    set_content,
    tag_name,
)

_FORMULAS = {"f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula"}
# Each of these elements names a cell's text in this attribute: for a filter, or a pivot table.
_NAMING_ATTRIBUTES = {"filter": "val", "customFilter": "val", "cacheField": "name"}
# These hold a shared string and a cell's own string.
_CELL_TEXTS = {"si", "is"}
_MARGINS = {side + edge for side in ("odd", "even", "first") for edge in ("Header", "Footer")}

# Matches a character that is written as its number, such as `_x000D_`. Group 1 is the number.
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
# Matches what has to be written so: a control character, or the `_` of a literal `_x000D_`.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")
# Matches the path of a chart's workbook, such as `embeddings/Sheet1.xlsx`.
_EMBEDDED = re.compile(r"embeddings/[\w.-]+\.xlsx")
# Matches a code in a header: a field such as `&P`, or else a switch such as `&L` or `&"Arial"`.
_MARGIN_CODE = re.compile(r'(?P<field>&[PNDTFAZG&])|&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z])')


def translate(package: Package) -> None:
    members = ooxml.text_members(package, "xl/")
    named = NamedTexts()
    headings: dict[str, Part] = {}
    has_text_results = False
    wanted = {"tableColumn", *_FORMULAS, *_NAMING_ATTRIBUTES}
    for part in map(package.read, members):
        for element in ooxml.find(part, wanted):
            if element.name == "tableColumn":
                headings[_unescaped(element.get("name") or "")] = part
            elif element.name in _FORMULAS:
                named.add_formula(element.text())
                has_text_results |= bool(element.parent and element.parent.get("t") == "str")
            else:
                named.add(element.get(_NAMING_ATTRIBUTES[element.name]) or "")
    columns = _column_names(headings, named)

    wanted = {"tableColumn", "text", *_CELL_TEXTS, *_MARGINS, *ooxml.DRAWING_TEXTS}
    if has_text_results:
        wanted.add("calcPr")
    for part in package.edit(members):
        for element in ooxml.find(part, wanted):
            _translate_element(part, element, named, columns)


def translate_embedded(package: Package) -> None:
    """Translate the workbooks behind charts, from which Office takes the labels at each edit."""
    links = (package.read(name).text for name in package.names if "/charts/_rels/" in name)
    linked = {name for text in links for name in _EMBEDDED.findall(text)}
    for name in package.names:
        if name.partition("/")[2] in linked:
            package.edit_embedded(name, translate)


def _column_names(headings: Mapping[str, Part], named: NamedTexts) -> dict[str, str]:
    """Translate the names of tables' columns.

    Excel calls a workbook damaged unless each name is unique and equal to its heading cell's text.
    """
    columns = {}
    taken = {heading.casefold() for heading in headings}
    for heading, part in headings.items():
        columns[heading] = heading
        translated = None if heading in named else translate_spans(part, [Span(heading)])
        name = write_spans(translated or (), str)
        if name and name.casefold() not in taken:
            taken.add(name.casefold())
            columns[heading] = name
        elif name and name.casefold() != heading.casefold():
            message = "Another column of a table has this one's translation, so it keeps its name."
            part.warn("untranslated", message, heading)
    return columns


def _translate_element(
    part: Part, element: Element, named: NamedTexts, columns: Mapping[str, str]
) -> None:
    if element.name == "tableColumn":
        heading = _unescaped(element.get("name") or "")
        if columns[heading] != heading:
            name = _escaped(columns[heading]).replace("\n", "_x000a_")
            set_attributes(part, element, {"name": name})
    elif element.name == "calcPr":
        # Else Excel would show each formula's stored result, which is in the source's language.
        if part.file.changes_text:
            set_attributes(part, element, {"fullCalcOnLoad": "1"})
    elif element.name in _MARGINS:
        if translated := translate_spans(part, list(_margin_spans(element.text()))):
            header = write_spans(translated, lambda text: text.replace("&", "&&"))
            set_content(part, element, escape(header))
    elif element.name in ooxml.DRAWING_TEXTS:
        if element.text() not in named:
            ooxml.translate_drawing(part, element)
    elif element.elements("t", "r"):
        _translate_string(part, element, named, columns)
    else:
        # This is the text of a threaded comment.
        translate_plain(part, element)


def _translate_string(
    part: Part, string: Element, named: NamedTexts, columns: Mapping[str, str]
) -> None:
    """Translate a cell's or a comment's text, which is one `t` or several runs."""
    spans = list(_string_spans(part, string))
    text = "".join(str(span.content) for span in spans)
    if string.name in _CELL_TEXTS and named.keeps(part, text):
        return
    if string.name in _CELL_TEXTS and text in columns and spans:
        is_renamed = columns[text] != text
        translated = [spans[0]._replace(content=columns[text])] if is_renamed else None
    else:
        translated = translate_spans(part, spans)
    if translated:
        # This also drops the phonetic guides, which point into the source's text.
        written = write_spans(translated, lambda text: escape(_escaped(text)))
        set_content(part, string, written)


def _string_spans(part: Part, string: Element) -> Iterator[Span]:
    runs = string.elements("r")
    if text := string.child("t"):
        name = tag_name(part, text)
        opening, closing = f'<{name} xml:space="preserve">', f"</{name}>"
        if runs:
            # Text may stand before the runs, but not between them.
            run_name = tag_name(part, runs[0])
            opening, closing = f"<{run_name}>{opening}", f"{closing}</{run_name}>"
        yield Span(_unescaped(text.text()), style=Code("pair", opening, closing))
    for run in runs:
        if text := run.child("t"):
            yield Span(_unescaped(text.text()), style=ooxml.run_style(part, run, text))


def _margin_spans(header: str) -> Iterator[Span]:
    done = 0
    for code in _MARGIN_CODE.finditer(header):
        yield Span(header[done : code.start()])
        yield Span(Code("word" if code["field"] else "break", code[0]))
        done = code.end()
    yield Span(header[done:])


def _unescaped(text: str) -> str:
    return with_surrogates_joined(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text))


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
