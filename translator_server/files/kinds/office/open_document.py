"""OpenDocument texts, presentations and spreadsheets, which all write paragraphs in one way."""

import re
from collections.abc import Iterator

from translator_server.files.direction import new_direction
from translator_server.files.inline import (
    PLAIN,
    Code,
    Role,
    Span,
    translate_attributes,
    translate_label,
    translate_plain,
    write_spans,
)
from translator_server.files.kinds.office import open_document_styles
from translator_server.files.kinds.office.code import HEADING, Paragraph, Style, Styles, Translator
from translator_server.files.kinds.office.formulas import KeptTexts
from translator_server.files.kinds.office.open_document_rows import SPREADSHEET, CellFinder
from translator_server.files.kinds.office.rows import Rows
from translator_server.files.package import Package, encrypted
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    ENTITY,
    Element,
    escape,
    find,
    set_attributes,
    set_content,
    tag_name,
    tags,
)

_PREFIXES = {
    f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0": f"{name}:"
    for name in ("text", "office", "style", "table", "drawing", "presentation")
} | {"urn:oasis:names:tc:opendocument:xmlns:svg-compatible:1.0": "svg:"}
_MANIFEST = "META-INF/manifest.xml"
# Headers and footers are in `styles.xml`. An embedded chart has a `content.xml` of its own.
# The named styles come first, since the content refers to them.
_TEXT_MEMBERS = ("styles.xml", "content.xml")
_PARAGRAPHS = {"text:p", "text:h", "presentation:header-decl", "presentation:footer-decl"}
_STYLES = {"style:style", "style:default-style"}
_ALTERNATIVE_TEXTS = {"svg:title", "svg:desc"}
# These fields repeat text from elsewhere in the document.
_REFERENCES = {"text:bookmark-ref", "text:reference-ref", "text:sequence-ref", "text:chapter"}
# These elements have text in these attributes, such as the `Chapter` of a heading's number.
_NUMBERING = dict.fromkeys(("num-prefix", "num-suffix", "num-list-format"))
_DESCRIBED: dict[str, dict[str, int | None]] = {
    "text:outline-level-style": _NUMBERING,
    "text:list-level-style-number": _NUMBERING,
    "table:help-message": {"title": None},
    "table:error-message": {"title": None},
}
# These elements start and end a range. They are paired by their names.
_RANGE_EDGE = re.compile(r"(text:bookmark|text:reference-mark|office:annotation)(-start|-end)?")
# These elements hold text that is part of the sentence around them.
_CONTAINERS = ("text:a", "text:meta")
_ROLES: dict[str, Role] = {
    "text:line-break": "line_break",
    "text:tab": "break",
    # An indent or several spaces. One space among words is read as text.
    "text:s": "break",
    "text:number": "break",
    "text:note": "point",
    "office:annotation": "edge",
    ENTITY: "word",
}
# Properties whose names start so record editing sessions and languages, and do not show.
_UNSEEN = ("rsid", "paragraph-rsid", "language", "country", "script", "rfc-language-tag")
# Each of these elements has a formula, a filter or a name in this attribute.
_FORMULA_ATTRIBUTES = {
    "table:table-cell": "formula",
    "table:content-validation": "condition",
    "style:map": "condition",
    # This is LibreOffice's conditional format.
    "condition": "value",
    "table:named-expression": "expression",
    "table:filter-condition": "value",
    "table:named-range": "name",
}
# Matches white space that OpenDocument reads as one space, such as a line end and an indent.
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")
# Matches a space that would be lost if it were written as one, as the second in `a  b`.
_EXTRA_SPACE = re.compile("(?<= ) ")


def translate(package: Package) -> None:
    package.require("content.xml")
    # The manifest is only searched, because LibreOffice itself ships some that are not well formed.
    if _MANIFEST in package.names and "encryption-data" in package.read(_MANIFEST).text:
        raise encrypted(package.file.name)
    members = [
        name for last in _TEXT_MEMBERS for name in package.names if name.rpartition("/")[2] == last
    ]
    media_type = package.read("mimetype").text if "mimetype" in package.names else ""
    styles, kept = Styles(), KeptTexts(package.file)
    sheets = None
    if "spreadsheet" in media_type or package.file.name.lower().endswith(".ods"):
        members.remove("content.xml")
        sheets = Rows(package, "content.xml", SPREADSHEET, CellFinder(kept).survey)
        _add_formulas(sheets.part, kept)
    for part in package.edit(members):
        _translate_member(part, styles, kept, is_slides="presentation" in media_type)
    if sheets:
        _translate_member(sheets.part, styles, kept, is_slides=False)
        sheets.keep_edits()


def _table_of(element: Element) -> Element | None:
    """A row need not be its table's child, since rows may be grouped."""
    return next((each for each in element.ancestors() if each.name == "table:table"), None)


def _add_formulas(part: Part, kept: KeptTexts) -> None:
    for element in find(part, _FORMULA_ATTRIBUTES, _PREFIXES):
        value = element.get(_FORMULA_ATTRIBUTES[element.name]) or ""
        if element.name == "table:filter-condition":
            kept.add(value, "{}" if element.get("operator") in ("=", "!=") else "*{}*")
        elif element.name == "table:named-range":
            kept.add_name(value)
        else:
            kept.add_formula(value)


def _translate_member(part: Part, styles: Styles, kept: KeptTexts, is_slides: bool) -> None:
    reader = _ParagraphReader(part, styles)
    rows = find(part, {"table:table-row"}, _PREFIXES)
    cells = ((_table_of(row), [cell.text() for cell in row.elements()]) for row in rows)
    translator = Translator(part, map(reader.read, find(part, _PARAGRAPHS, _PREFIXES)), cells)
    direction = new_direction(part.file)
    wanted = {*_STYLES, *_PARAGRAPHS, *_ALTERNATIVE_TEXTS, *_REFERENCES, *_DESCRIBED}
    for element in find(part, wanted | open_document_styles.PROPERTIES, _PREFIXES):
        if element.name in _STYLES:
            reader.add_style(element)
        elif element.name in open_document_styles.PROPERTIES:
            open_document_styles.adapt(part, element, direction, is_slides)
        elif element.name in _DESCRIBED:
            translate_attributes(part, element, _DESCRIBED[element.name])
        elif element.name in _ALTERNATIVE_TEXTS:
            # In a chart's table of values, a group's description is the address of its cells.
            if [e.name for e in element.ancestors()][:2] != ["drawing:g", "table:table-cell"]:
                translate_plain(part, element)
        elif element.name in _REFERENCES:
            spans = [Span(element.text())]
            if (label := translate_label(part, spans)) is not spans:
                set_content(part, element, write_spans(label))
        elif _is_prose(element, part, kept):
            _translate_paragraph(translator, element, reader.read(element))


def _is_prose(paragraph: Element, part: Part, kept: KeptTexts) -> bool:
    """Leave out deleted text, a template's prompts, and cells that a machine fills or reads."""
    for each in paragraph.ancestors():
        if each.name.endswith(":tracked-changes") or each.get("placeholder") == "true":
            return False
    cell = paragraph.parent
    if not (cell and cell.name.endswith("table-cell")):
        return True
    is_text = not cell.get("formula") and cell.get("value-type") in (None, "string")
    return is_text and not kept.keeps(part, paragraph.text())


def _translate_paragraph(translator: Translator, element: Element, paragraph: Paragraph) -> None:
    part, cell = translator.part, element.parent
    prefix = tag_name(part, element).rpartition(":")[0]
    space = f"<{prefix}:s/>" if element.name.startswith("text:") and prefix else " "

    def write_text(text: str) -> str:
        return _EXTRA_SPACE.sub(space, escape(text))

    if translated := translator.translate(paragraph, write_text):
        set_content(part, element, write_spans(translated, write_text))
        if cell and cell.get("string-value") is not None:
            # A spreadsheet would show this attribute instead of the cell's paragraphs.
            set_attributes(part, cell, {"office:string-value": None})


class _ParagraphReader:
    def __init__(self, part: Part, styles: Styles) -> None:
        self._part = part
        self._styles = styles
        # Each automatic style has a value here, which is equal for styles that look the same.
        self._looks: dict[str | None, tuple[tuple[str, str], ...]] = {}
        self._roles: dict[str | None, Role] = {}
        # OpenDocument drops a space at a paragraph's start, and one that follows another.
        self._after_space = True
        self._has_text = False

    def add_style(self, style: Element) -> None:
        text = style.child("style:text-properties")
        name, font = style.get("name"), text.get("font-name") if text else None
        parent = style.get("parent-style-name")
        if name:
            self._styles[name] = Style(style.get("display-name") or name, parent, font)
        elif font and style.get("family") == "paragraph":
            self._styles.default_font = font
        if style.get("family") != "text":
            return
        look = {**text.attributes} if text else {}
        # The position is a word or a height, as in `super 58%` and `-33% 58%`.
        position = (text and text.get("text-position")) or "0"
        if not position.startswith("0"):
            self._roles[name] = "subscript" if position.startswith(("sub", "-")) else "superscript"
        if parent:
            look["parent"] = parent
        if style.parent and style.parent.name == "office:automatic-styles":
            seen = (e for e in look.items() if not e[0].rpartition(" ")[2].startswith(_UNSEEN))
            self._looks[name] = tuple(sorted(seen))

    def read(self, element: Element) -> Paragraph:
        self._after_space = True
        self._has_text = False
        marks = self._styles.paragraph_marks(element.get("style-name"))
        if any(each.get("class") in ("title", "subtitle") for each in element.ancestors()):
            marks.add(HEADING)
        return Paragraph(list(self._read(element, (), PLAIN)), marks, bool(_table_of(element)))

    def _read(self, element: Element, within: tuple[Code, ...], style: Code) -> Iterator[Span]:
        for child in element.children:
            if isinstance(child, str):
                text = _WHITE_SPACE.sub(" ", child)
                if self._after_space:
                    text = text.removeprefix(" ")
                if text:
                    self._after_space = text.endswith(" ")
                    self._has_text = True
                    yield Span(text, within, style)
            elif child.name == "text:span":
                yield from self._read(child, within, self._inner_style(child, style))
            elif child.name in _CONTAINERS and child.children:
                pair = Code("pair", *tags(self._part, child))
                yield from self._read(child, (*within, pair), style)
            else:
                yield self._single(child, within, style)

    def _single(self, element: Element, within: tuple[Code, ...], style: Code) -> Span:
        role = _role(element)
        if role != "edge":
            self._after_space = False
        if element.name == "text:s" and element.get("c") in (None, "1") and self._has_text:
            return Span(" ", within, style)
        written = style.opening + self._part.copy(element.start, element.end) + style.closing
        if edge := _RANGE_EDGE.fullmatch(element.name):
            key = edge[1], element.get("name")
            opens, closes = (None, key) if edge[2] == "-end" else (key, None)
            return Span(Code(role, written, opens=opens, closes=closes), within)
        return Span(Code(role, written), within)

    def _inner_style(self, span: Element, outer: Code) -> Code:
        """Nested spans make one style."""
        name = span.get("style-name")
        look = self._looks.get(name, tuple(span.attributes.items()))
        if not look:
            return outer
        opening, closing = tags(self._part, span)
        role = self._roles.get(name, outer.role)
        turned_on = {each for each in look if each[1] not in ("normal", "none")}
        return Code(
            role,
            outer.opening + opening,
            closing + outer.closing,
            key=(outer.key, look),
            properties=outer.properties | turned_on | self._styles.marks(name),
        )


def _role(element: Element) -> Role:
    if element.name in _ROLES:
        return _ROLES[element.name]
    if element.name.startswith("drawing:"):
        return "object" if element.get("anchor-type") == "as-char" else "point"
    # A field has text, and a bookmark or the mark of a change has none.
    return "word" if element.children else "edge"
