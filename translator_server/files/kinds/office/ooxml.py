"""What Word, PowerPoint and Excel share: the package, runs of text, drawings and charts."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache

from translator_server.files import xml_elements
from translator_server.files.inline import (
    Code,
    Role,
    Span,
    translate_attributes,
    translate_plain,
    translate_spans,
    write_spans,
)
from translator_server.files.kinds.office.code import Marks, Styles, with_code_kept
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, tag_name
from translator_server.text.identifiers import codes_in_tables

_TRANSITIONAL = "http://schemas.openxmlformats.org"
_STRICT = "http://purl.oclc.org/ooxml"
# Elements of the other namespaces, such as SpreadsheetML's, are known by their local names.
_PREFIXES = {
    f"{_TRANSITIONAL}/wordprocessingml/2006/main": "w:",
    f"{_STRICT}/wordprocessingml/main": "w:",
    f"{_TRANSITIONAL}/drawingml/2006/main": "a:",
    f"{_STRICT}/drawingml/main": "a:",
    f"{_TRANSITIONAL}/drawingml/2006/chart": "c:",
    f"{_STRICT}/drawingml/chart": "c:",
    f"{_TRANSITIONAL}/officeDocument/2006/math": "m:",
    f"{_STRICT}/officeDocument/math": "m:",
}
# These elements have text in these attributes, such as a picture's alternative text.
_DESCRIBED: Mapping[str, Mapping[str, int | None]] = {
    "docPr": {"title": None, "descr": None},
    "cNvPr": {"title": None, "descr": None},
    "a:hlinkClick": {"tooltip": None},
    "w:hyperlink": {"tooltip": 255},
    "w:lvlText": {"val": None},
    "hyperlink": {"tooltip": 255},
    # Excel calls a workbook damaged if one of these is longer.
    "dataValidation": {"promptTitle": 32, "prompt": 255, "errorTitle": 32, "error": 255},
}
# `translate_shared` takes those, a paragraph of a shape or a table, and a chart's cached value.
SHARED_TEXTS = frozenset({"a:p", "c:v", *_DESCRIBED})

# These properties and attributes split runs, and do not show. Most are the spelling checker's.
_UNSEEN = {"w:lang", "w:noProof", "lang", "altLang", "dirty", "err", "noProof", "smtClean", "hint"}
# Word sets this font for the text around each equation.
_UNSEEN |= {"eastAsiaTheme"}
_CELLS = ("w:tc", "a:tc")
_OFF = ("0", "false", "off", "none")
_SCRIPT_ROLES: dict[str | None, Role] = {"superscript": "superscript", "subscript": "subscript"}
# Members with these words in their names hold no text that a reader sees.
_WITHOUT_TEXT = (
    "customXml/",
    "docProps/",
    "/theme/",
    "/styles",
    "/externalLinks/",
    "calcChain",
    "CacheRecords",
)


def text_members(package: Package, folder: str) -> list[str]:
    """List the members that may hold text, for a package whose main part is in this folder."""
    package.require("[Content_Types].xml")
    names = [name for name in package.names if name.startswith(folder) and name.endswith(".xml")]
    if not names:
        raise package.file.damaged(f"it has no folder {folder}, so its suffix may be wrong")
    return [name for name in names if not any(word in name for word in _WITHOUT_TEXT)]


def find(part: Part, names: Collection[str]) -> Iterator[Element]:
    if xml_elements.has_dtd(part):
        raise part.file.damaged(f"{part.member} has a DTD, which Office does not allow")
    return xml_elements.find(part, names, _PREFIXES)


def run_style(part: Part, run: Element, text: Element, styles: Styles | None = None) -> Code:
    """Return the style of a run such as `<w:r><w:rPr>…</w:rPr><w:t>text</w:t></w:r>`."""
    run_name, text_name = tag_name(part, run), tag_name(part, text)
    properties = next(iter(run.elements("w:rPr", "a:rPr", "rPr")), None)
    written = part.copy(properties.start, properties.end) if properties else ""
    # DrawingML keeps spaces by itself, and does not allow the attribute.
    space = "" if run.name == "a:r" else ' xml:space="preserve"'
    font = value_of(properties, "w:rFonts", attribute="ascii")
    font = font or value_of(properties, "a:latin", attribute="typeface")
    marks = (styles or Styles()).marks(value_of(properties, "w:rStyle"), font)
    return Code(
        _role(properties) if properties else "pair",
        f"<{run_name}>{written}<{text_name}{space}>",
        f"</{text_name}></{run_name}>",
        key=_look(properties) if properties else (),
        properties=frozenset({*_turned_on(properties), *marks} if properties else ()),
    )


def value_of(element: Element | None, *path: str, attribute: str = "val") -> str | None:
    """Follow a path of children, and return an attribute of the last."""
    for name in path:
        element = element and element.child(name)
    return element.get(attribute) if element else None


def _turned_on(properties: Element) -> Iterator[Hashable]:
    """Leave out `b="0"` and `<w:b w:val="0"/>`, which some programs write for all plain text."""
    for key, value in properties.attributes.items():
        if key.rpartition(" ")[2] not in _UNSEEN and value not in _OFF:
            yield key, value
    for child in properties.elements():
        if child.name not in _UNSEEN and child.get("val") not in _OFF:
            yield child.name, _look(child)


def _look(properties: Element) -> tuple[Hashable, ...]:
    """Return a value that is equal for properties that look the same."""
    attributes = [
        (key, value)
        for key, value in properties.attributes.items()
        if key.rpartition(" ")[2] not in _UNSEEN
    ]
    children = [(child.name, _look(child)) for child in properties.elements()]
    # A `w:rFonts` may hold nothing but a hint.
    seen = [each for each in children if each[0] not in _UNSEEN and each != ("w:rFonts", ())]
    return (*sorted(attributes), *seen)


def _role(properties: Element) -> Role:
    for alignment in properties.elements("w:vertAlign", "vertAlign"):
        return _SCRIPT_ROLES.get(alignment.get("val"), "pair")
    baseline = properties.get("baseline") or "0"
    if baseline in ("0", "0%"):
        return "pair"
    return "subscript" if baseline.startswith("-") else "superscript"


def translate_runs(
    part: Part, paragraph: Element, spans: Sequence[Span], marks: Marks = frozenset()
) -> list[Span] | None:
    """Return the translation of a paragraph's spans, or None if a machine reads them."""
    in_table = any(each.name in _CELLS for each in paragraph.ancestors())
    text = "".join(span.content if isinstance(span.content, str) else " " for span in spans)
    if in_table and text.strip() in _codes_in_tables(part):
        return None
    return translate_spans(part, with_code_kept(spans, escape, marks))


@lru_cache(maxsize=1)
def _codes_in_tables(part: Part) -> set[str]:
    rows = find(part, {"w:tr", "a:tr"})
    return codes_in_tables(
        (row.parent, [cell.text() for cell in row.elements(*_CELLS)]) for row in rows
    )


def set_texts(part: Part, texts: Sequence[Element], words: str) -> None:
    """Put the words into the first of these `w:t`, and empty the others."""
    for index, element in enumerate(each for each in texts if each.children):
        xml_elements.set_content(part, element, "" if index else escape(words))


def translate_shared(part: Part, element: Element) -> None:
    """Translate one of the `SHARED_TEXTS`."""
    if element.name == "a:p":
        outside = ("a:pPr", "a:endParaRPr")
        content = [child for child in element.elements() if child.name not in outside]
        if translated := translate_runs(part, element, list(_drawing_spans(part, content))):
            part.replace(content[0].start, content[-1].end, write_spans(translated))
    elif element.name in _DESCRIBED:
        translate_attributes(part, element, _DESCRIBED[element.name])
    elif any(each.name in ("c:tx", "c:strRef", "c:multiLvlStrRef") for each in element.ancestors()):
        translate_plain(part, element)


def _drawing_spans(part: Part, content: Sequence[Element]) -> Iterator[Span]:
    roles: Mapping[str, Role] = {"a:br": "line_break"}
    for child in content:
        if child.name == "a:r" and (text := child.child("a:t")):
            yield Span(text.text(), style=run_style(part, child, text))
        else:
            # This is a field, such as the slide's number, or a formula.
            yield Span(Code(roles.get(child.name, "word"), part.copy(child.start, child.end)))
