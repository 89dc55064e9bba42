"""What Word, PowerPoint and Excel share: the package, runs of text, drawings and charts."""

import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from translator_server.files import xml_elements
from translator_server.files.inline import (
    Code,
    Role,
    Span,
    translate_attributes,
    translate_plain,
    write_spans,
)
from translator_server.files.kinds.office.code import HEADING, Paragraph, Styles, Translator
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, tag_name

_VOCABULARIES = {
    "w:": ("wordprocessingml", "main"),
    "a:": ("drawingml", "main"),
    "c:": ("drawingml", "chart"),
    "m:": ("officeDocument", "math"),
}
# Each has a transitional and a strict namespace. Elements of others are known by their local names.
_NAMESPACES = ("http://schemas.openxmlformats.org/{}/2006/{}", "http://purl.oclc.org/ooxml/{}/{}")
_PREFIXES = {form.format(*v): prefix for prefix, v in _VOCABULARIES.items() for form in _NAMESPACES}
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
_RUNS = ("w:r", "a:r")
_CELLS = ("w:tc", "a:tc")
OFF = ("0", "false", "off", "none")
_TITLES = ("title", "ctrTitle", "subTitle")
# Matches the name of a member that holds no text that a reader sees.
_WITHOUT_TEXT = re.compile("customXml/|/theme/|/styles|/externalLinks/|calcChain|CacheRecords")
# Only Word has styles with names.
NO_STYLES = Styles()


def text_members(package: Package, folder: str) -> list[str]:
    """List the members that may hold text, for a package whose main part is in this folder."""
    package.require("[Content_Types].xml")
    names = [name for name in package.names if name.startswith(folder) and name.endswith(".xml")]
    if not names:
        raise package.file.damaged(f"it has no folder {folder}, so its suffix may be wrong")
    return [name for name in names if not _WITHOUT_TEXT.search(name)]


def find(part: Part, names: Collection[str]) -> Iterator[Element]:
    if xml_elements.has_dtd(part):
        raise part.file.damaged(f"{part.member} has a DTD, which Office does not allow")
    return xml_elements.find(part, names, _PREFIXES)


def run_style(part: Part, run: Element, text: Element, styles: Styles = NO_STYLES) -> Code:
    """Return the style of a run such as `<w:r><w:rPr>…</w:rPr><w:t>text</w:t></w:r>`."""
    run_name, text_name = tag_name(part, run), tag_name(part, text)
    # DrawingML keeps spaces by itself, and does not allow the attribute.
    text_tag = f"<{text_name}>" if run.name == "a:r" else f'<{text_name} xml:space="preserve">'
    closing = f"</{text_name}></{run_name}>"
    properties = next(iter(run.elements("w:rPr", "a:rPr", "rPr")), None)
    if not properties:
        return Code("pair", f"<{run_name}>{text_tag}", closing, key=())
    marks = styles.marks(value_of(properties, "w:rStyle"), font_of(properties))
    return Code(
        _role(properties),
        f"<{run_name}>{part.copy(properties.start, properties.end)}{text_tag}",
        closing,
        key=_look(properties),
        # Some programs write `b="0"` or `<w:b w:val="0"/>` for all plain text.
        properties=frozenset({*_look(properties, without=OFF), *marks}),
    )


def font_of(properties: Element | None) -> str | None:
    """A theme's font, which wins in Word, has a name such as `minorHAnsi`."""
    places = ("w:rFonts", "asciiTheme"), ("w:rFonts", "ascii"), ("a:latin", "typeface")
    fonts = (value_of(properties, name, attribute=attribute) for name, attribute in places)
    return next(filter(None, fonts), None)


def value_of(element: Element | None, *path: str, attribute: str = "val") -> str | None:
    """Follow a path of children, and return an attribute of the last."""
    last = _follow(element, *path)
    return last.get(attribute) if last else None


def _follow(element: Element | None, *path: str) -> Element | None:
    for name in path:
        element = element and element.child(name)
    return element


def _look(properties: Element, without: Collection[str] = ()) -> tuple[Hashable, ...]:
    """Return a value that is equal for properties that look the same. Leave out these values."""
    attributes = [
        (key, value)
        for key, value in properties.attributes.items()
        if key.rpartition(" ")[2] not in _UNSEEN and value not in without
    ]
    children = [
        (child.name, _look(child))
        for child in properties.elements()
        if child.name not in _UNSEEN and child.get("val") not in without
    ]
    # A `w:rFonts` may hold nothing but a hint.
    return (*sorted(attributes), *(each for each in children if each != ("w:rFonts", ())))


def _role(properties: Element) -> Role:
    alignment = value_of(properties, "w:vertAlign") or value_of(properties, "vertAlign")
    baseline = properties.get("baseline") or "0"
    if alignment == "subscript" or baseline.startswith("-"):
        return "subscript"
    return "superscript" if alignment == "superscript" or baseline not in ("0", "0%") else "pair"


def translator_for(part: Part, styles: Styles = NO_STYLES) -> Translator:
    paragraphs = (
        as_paragraph(each, [_span(part, run, styles) for run in own_runs(each)], styles)
        for each in find(part, {"w:p", "a:p"})
    )
    rows = find(part, {"w:tr", "a:tr"})
    cells = ((row.parent, [cell.text() for cell in row.elements(*_CELLS)]) for row in rows)
    return Translator(part, paragraphs, cells)


def as_paragraph(element: Element, spans: Sequence[Span], styles: Styles) -> Paragraph:
    marks = styles.paragraph_marks(value_of(element, "w:pPr", "w:pStyle"))
    if value_of(placeholder(element), attribute="type") in _TITLES:
        marks.add(HEADING)
    return Paragraph(spans, marks, any(each.name in _CELLS for each in element.ancestors()))


def translate_shared(translator: Translator, element: Element) -> None:
    """Translate one of the `SHARED_TEXTS`."""
    part = translator.part
    if element.name == "a:p":
        content = [e for e in element.elements() if e.name not in ("a:pPr", "a:endParaRPr")]
        spans = [_span(part, each, NO_STYLES) for each in content]
        if translated := translator.translate(as_paragraph(element, spans, NO_STYLES)):
            part.replace(content[0].start, content[-1].end, write_spans(translated))
    elif element.name in _DESCRIBED:
        translate_attributes(part, element, _DESCRIBED[element.name])
    elif any(each.name in ("c:tx", "c:strRef", "c:multiLvlStrRef") for each in element.ancestors()):
        translate_plain(part, element)


def _span(part: Part, element: Element, styles: Styles) -> Span:
    """Anything but a run of text is a line break, a field or a formula."""
    if element.name in _RUNS and (text := element.child("w:t") or element.child("a:t")):
        return Span(text.text(), style=run_style(part, element, text, styles))
    role: Role = "line_break" if element.name == "a:br" else "word"
    return Span(Code(role, part.copy(element.start, element.end)))


def placeholder(element: Element) -> Element | None:
    """Return what makes a slide's shape a placeholder, given the shape or an element in it."""
    shape = next((each for each in (element, *element.ancestors()) if each.name == "sp"), None)
    return _follow(shape, "nvSpPr", "nvPr", "ph")


def own_runs(element: Element) -> Iterator[Element]:
    """Yield a paragraph's runs, also inside its links, but not those of a text box in one."""
    for child in element.elements():
        yield from [child] if child.name in _RUNS else own_runs(child)


def set_texts(part: Part, texts: Sequence[Element], words: str) -> None:
    """Put the words into the first of these `w:t`, and empty the others."""
    for index, element in enumerate(each for each in texts if each.children):
        xml_elements.set_content(part, element, "" if index else escape(words))
