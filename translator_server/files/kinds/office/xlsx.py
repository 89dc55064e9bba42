"""Excel workbooks: text cells, comments, headers, footers, text boxes and charts.

Only the text of a string is replaced. Its cell keeps its type, so it cannot become a formula.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

from translator_server.files.direction import Direction, new_direction
from translator_server.files.encoding import with_surrogates_joined
from translator_server.files.inline import Code, Span, translate_plain, translate_spans, write_spans
from translator_server.files.kinds.office import ooxml
from translator_server.files.kinds.office.formulas import SIGNS, KeptTexts, without_tags
from translator_server.files.kinds.office.ooxml_language import set_language
from translator_server.files.kinds.office.rows import PREFIX, Layout, Rows
from translator_server.files.package import Package
from translator_server.files.passes import FilePass, Part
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
# A formula can refer to these by their names.
_NAMED = {"sheet", "definedName", "table"}
# These hold a shared string and a cell's own string.
_CELL_TEXTS = {"si", "is"}
_MARGINS = {side + edge for side in ("odd", "even", "first") for edge in ("Header", "Footer")}

# Matches a character that is written as its number, such as `_x000D_`. Group 1 is the number.
_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
# Matches what has to be written so: a control character, or the `_` of a literal `_x000D_`.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f]|_(?=x[0-9A-Fa-f]{4}_)")
# Matches the path of a chart's workbook, such as `embeddings/Sheet1.xlsx`.
_EMBEDDED = re.compile(r"embeddings/[\w.-]+\.xlsx")
# Matches a code in a header: a field such as `&P`, or a switch such as `&L` or `&"Arial"`.
_MARGIN_CODE = re.compile(r'(&(?:"[^"]*"|K[\w+-]{6}|\d+|[A-Z&]))')
_MARGIN_FIELDS = {f"&{letter}" for letter in "PNDTFAZG&"}

# Of a sheet's rows, only the cells' own strings and the formulas that depend on text are parsed.
_SHEET = Layout(
    start=re.compile(rf"<{PREFIX}row\b"),
    whole_rows=re.compile(rf"(?s).*</{PREFIX}row>"),
    fragment=re.compile(
        rf"(?s)<{PREFIX}(?:is(?:\s[^>]*)?(?<!/)>.*?</{PREFIX}is>"
        rf"|f(?:\s[^>]*)?(?<!/)>(?=[^<]*?(?:{SIGNS}))[^<]*</{PREFIX}f>)"
    ),
)
# Matches the rest of a cell that holds a string or a formula's text, from its type on.
_TEXT_CELL = re.compile(
    rf"""(?s)t=["'](?P<type>s|str|inlineStr)["'][^<>]*(?<!/)>(?P<content>.*?)</{PREFIX}c>"""
)
# Matches a cell's address, such as `r="B12"`.
_ADDRESS = re.compile(r"""\br=["']([A-Z]{1,3})(\d{1,7})""")
# Matches the first element that follows a sheet's views. Group 1 is its prefix.
_AFTER_VIEWS = re.compile(rf"<({PREFIX})(?:sheetFormatPr|cols|sheetData)\b")


def translate(package: Package) -> None:
    members = ooxml.text_members(package, "xl/")
    others = [name for name in members if not name.startswith("xl/worksheets/")]
    workbook = _Workbook(package.file)
    for name in others:
        workbook.survey(package.read(name))
    sheets = [
        Rows(package, name, _SHEET, partial(workbook.survey_rows, name))
        for name in members
        if name not in others
    ]
    for sheet in sheets:
        workbook.survey(sheet.part)
    workbook.name_columns()
    for part in chain(package.edit(others), (sheet.part for sheet in sheets)):
        workbook.translate(part)
    direction = new_direction(package.file)
    for sheet in sheets:
        if direction:
            _turn(sheet.part, direction)
        sheet.keep_edits()
    set_language(package, [name for name in others if "sharedStrings" not in name])


class _Workbook:
    """Survey all members and name the tables' columns before any member is translated."""

    def __init__(self, file: FilePass) -> None:
        self._kept = KeptTexts(file)
        # A table repeats these texts of its cells. `_in_tables` has their translations.
        self._headings: dict[str, Part] = {}
        self._totals_labels: dict[str, Part] = {}
        self._in_tables: dict[str, str] = {}
        self._has_text_results = False
        self._shared_strings: dict[str, str] = {}

    def survey(self, part: Part) -> None:
        wanted = {"si", "tableColumn", *_NAMED, *_FORMULAS, *_NAMING_ATTRIBUTES}
        for element in ooxml.find(part, wanted):
            if element.name in _NAMED:
                self._kept.add_name(element.get("displayName") or element.get("name") or "")
            if element.name == "si":
                texts = (each.text() for each in element.elements("t", "r"))
                self._shared_strings[str(len(self._shared_strings))] = _unescaped("".join(texts))
            elif element.name == "tableColumn":
                self._headings[_unescaped(element.get("name") or "")] = part
                self._totals_labels[_unescaped(element.get("totalsRowLabel") or "")] = part
            elif element.name in _FORMULAS:
                self._kept.add_formula(element.text(), element.get("t") == "shared")
            elif element.name in _NAMING_ATTRIBUTES:
                self._kept.add(element.get(_NAMING_ATTRIBUTES[element.name]) or "")

    def survey_rows(self, sheet: str, rows: str) -> None:
        for cell in _TEXT_CELL.finditer(rows):
            if cell["type"] == "str":
                self._has_text_results = True
                continue
            text = without_tags(cell["content"])
            if cell["type"] == "s":
                text = self._shared_strings.get(text.strip(), "")
            tag_start = rows.rfind("<", 0, cell.start())
            if address := _ADDRESS.search(rows, tag_start, cell.start("content")):
                self._kept.add_cell(sheet, address[1], int(address[2]), text)

    def name_columns(self) -> None:
        """Excel calls a workbook damaged unless each name is unique and equal to its heading."""
        taken = {heading.casefold() for heading in self._headings}
        for heading, part in self._headings.items():
            self._in_tables[heading] = heading
            name = self._cell_translation(part, heading)
            if name and name.casefold() not in taken:
                taken.add(name.casefold())
                self._in_tables[heading] = name
            elif name and name.casefold() != heading.casefold():
                message = "Another column has this one's translation, so it keeps its name."
                part.warn("untranslated", message, heading)
        for label, part in self._totals_labels.items():
            self._in_tables.setdefault(label, self._cell_translation(part, label))

    def _cell_translation(self, part: Part, text: str) -> str:
        translated = None if self._kept.keeps(part, text) else translate_spans(part, [Span(text)])
        return write_spans(translated, str) if translated else text

    def translate(self, part: Part) -> None:
        translator = ooxml.translator_for(part)
        wanted = {"tableColumn", "calcPr", "text", *_CELL_TEXTS, *_MARGINS, *ooxml.SHARED_TEXTS}
        for element in ooxml.find(part, wanted):
            if element.name == "tableColumn":
                self._rename_column(part, element)
            elif element.name == "calcPr":
                # Else Excel would show the stored results, which are in the source's language.
                if self._has_text_results and part.file.changes_text:
                    set_attributes(part, element, {"fullCalcOnLoad": "1"})
            elif element.name in _MARGINS:
                _translate_margin(part, element)
            elif element.name in ooxml.SHARED_TEXTS:
                if element.text() not in self._kept:
                    ooxml.translate_shared(translator, element)
            elif element.elements("t", "r"):
                self._translate_string(part, element)
            else:
                # This is the text of a threaded comment.
                translate_plain(part, element)

    def _rename_column(self, part: Part, column: Element) -> None:
        values = {}
        for name in ("name", "totalsRowLabel"):
            text = _unescaped(column.get(name) or "")
            if self._in_tables[text] != text:
                values[name] = _escaped(self._in_tables[text]).replace("\n", "_x000a_")
        set_attributes(part, column, values)

    def _translate_string(self, part: Part, string: Element) -> None:
        """Translate a cell's or a comment's text, which is one `t` or several runs."""
        spans = list(_string_spans(part, string))
        text = "".join(str(span.content) for span in spans)
        if string.name in _CELL_TEXTS and text in self._in_tables:
            name = self._in_tables[text]
            translated = [spans[0]._replace(content=name)] if name != text else None
        elif string.name in _CELL_TEXTS and self._kept.keeps(part, text):
            return
        else:
            translated = translate_spans(part, spans)
        if translated:
            # This also drops the phonetic guides, which point into the source's text.
            set_content(part, string, write_spans(translated, lambda text: escape(_escaped(text))))


def _turn(sheet: Part, direction: Direction) -> None:
    views = list(ooxml.find(sheet, {"sheetView"}))
    for view in views:
        set_attributes(sheet, view, {"rightToLeft": "1" if direction == "rtl" else None})
    if not views and direction == "rtl" and (after := _AFTER_VIEWS.search(sheet.text)):
        view_tag = f'<{after[1]}sheetView rightToLeft="1" workbookViewId="0"/>'
        written = f"<{after[1]}sheetViews>{view_tag}</{after[1]}sheetViews>"
        sheet.replace(after.start(), after.start(), written)


def translate_embedded(package: Package) -> None:
    """Translate the workbooks behind charts, from which Office takes the labels at each edit."""
    links = (package.read(name).text for name in package.names if "/charts/_rels/" in name)
    linked = {name for text in links for name in _EMBEDDED.findall(text)}
    for name in package.names:
        if name.partition("/")[2] in linked:
            package.edit_embedded(name, translate)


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


def _translate_margin(part: Part, margin: Element) -> None:
    pieces = _MARGIN_CODE.split(margin.text())
    spans = [Span(text) for text in pieces]
    spans[1::2] = (Span(Code("word" if c in _MARGIN_FIELDS else "break", c)) for c in pieces[1::2])
    if translated := translate_spans(part, spans):
        written = write_spans(translated, lambda text: text.replace("&", "&&"))
        set_content(part, margin, escape(written))


def _unescaped(text: str) -> str:
    return with_surrogates_joined(_ESCAPE.sub(lambda found: chr(int(found[1], 16)), text))


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
