"""Word documents: the body, headers, footers, notes, comments, text boxes and charts."""

import re
from dataclasses import dataclass

from translator_server.files.inline import Code, Role, Span, translate_label, write_spans
from translator_server.files.kinds.office import ooxml, xlsx
from translator_server.files.kinds.office.code import Style, Styles
from translator_server.files.kinds.office.docx_references import update_references
from translator_server.files.kinds.office.ooxml import value_of
from translator_server.files.kinds.office.ooxml_language import set_language
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, tags

# These elements hold runs whose text is part of the sentence around them.
_CONTAINERS = ("w:hyperlink", "w:ins", "w:moveTo", "w:smartTag", "w:customXml", "w:dir", "w:bdo")
_CONTAINER_PROPERTIES = ("w:smartTagPr", "w:customXmlPr")
# Word recomputes these when it opens a document. A soft hyphen fits only the source's word.
_DROPPED = ("w:proofErr", "w:lastRenderedPageBreak", "w:softHyphen", "w:rPr")
# Anything else in a paragraph, such as a bookmark's start, is an edge.
_ROLES: dict[str, Role] = {
    **dict.fromkeys(("w:br", "w:cr"), "line_break"),
    **dict.fromkeys(("w:tab", "w:ptab", "w:fldChar", "w:instrText", "m:oMathPara"), "break"),
    **dict.fromkeys(("w:footnoteRef", "w:endnoteRef", "w:annotationRef"), "break"),
    **dict.fromkeys(("m:oMath", "w:fldSimple", "w:sdt", "w:pgNum", "w:ruby"), "word"),
    **dict.fromkeys(("w:sym", "w:object"), "object"),
    **dict.fromkeys(("w:footnoteReference", "w:endnoteReference", "w:noBreakHyphen"), "point"),
    **dict.fromkeys(("w:drawing", "w:pict", "AlternateContent", "w:del", "w:moveFrom"), "point"),
}
# These elements start and end a range. They are paired by their ids.
_RANGE_EDGE = re.compile(r"(w:bookmark|w:commentRange|w:perm)(Start|End)")
# These fields repeat text from elsewhere in the document.
_REFERENCES = ("REF ", "STYLEREF ")
# What these fields show is the document's own prose. Any other field's result is computed.
_PROSE_FIELDS = ("HYPERLINK", "TOC", *_REFERENCES)
# A content control with one of these shows a value that is stored elsewhere.
_BOUND_CONTROLS = ("w:dataBinding", "w:dropDownList", "w:comboBox", "w:date", "checkbox")
_STYLES = "word/styles.xml"
# Matches what a drop cap holds, such as `“Y`.
_FIRST_LETTER = re.compile(r"\W*\w?")


def translate(package: Package) -> None:
    members = ooxml.text_members(package, "word/")
    has_styles = _STYLES in package.names
    styles = _read_styles(package.read(_STYLES)) if has_styles else Styles()
    for part in package.edit(members):
        _translate_member(part, styles)
    for part in package.edit(members if package.file.changes_text else []):
        update_references(part)
    set_language(package, [*members, _STYLES] if has_styles else members)
    xlsx.translate_embedded(package)


def _read_styles(part: Part) -> Styles:
    styles = Styles()
    for style in ooxml.find(part, {"w:rPrDefault", "w:style"}):
        font = ooxml.font_of(style.child("w:rPr"))
        if style.name == "w:style":
            name = value_of(style, "w:name") or ""
            styles[style.get("styleId")] = Style(name, value_of(style, "w:basedOn"), font)
        is_normal = style.get("type") == "paragraph" and style.get("default") == "1"
        if is_normal or style.name == "w:rPrDefault":
            styles.default_font = font or styles.default_font
    return styles


def _translate_member(part: Part, styles: Styles) -> None:
    translator, reader = ooxml.translator_for(part, styles), _ParagraphReader(part, styles)
    # Word keeps a drop cap in a paragraph of its own. These are that paragraph's texts.
    drop_cap: list[Element] = []
    for element in ooxml.find(part, {"w:p", *ooxml.SHARED_TEXTS}):
        if element.name != "w:p":
            ooxml.translate_shared(translator, element)
        elif value_of(element, "w:pPr", "w:framePr", attribute="dropCap") in ("drop", "margin"):
            drop_cap = [each for each in element.descendants() if each.name == "w:t"]
        elif not any(each.name in ("w:del", "w:moveFrom") for each in element.ancestors()):
            content = [child for child in element.elements() if child.name != "w:pPr"]
            spans = reader.spans(content)
            if drop_cap and (first := _first_text(spans)) is not None:
                whole = "".join(each.text() for each in drop_cap) + str(spans[first].content)
                spans[first] = spans[first]._replace(content=whole)
            if translated := translator.translate(ooxml.as_paragraph(element, spans, styles)):
                _fill_drop_cap(part, drop_cap, translated)
                part.replace(content[0].start, content[-1].end, write_spans(translated))
            drop_cap = []
    if any(not field.shows_prose for field in reader.fields):
        part.warn("untranslated", "A field never ends, so the text after it stays. Remove it.")


def _first_text(spans: list[Span]) -> int | None:
    texts = (i for i, span in enumerate(spans) if isinstance(span.content, str) and span.content)
    return next(texts, None)


def _fill_drop_cap(part: Part, texts: list[Element], spans: list[Span]) -> None:
    """Move the translation's first letter from its spans into the drop cap."""
    if texts and (first := _first_text(spans)) is not None:
        text = str(spans[first].content)
        letter = _FIRST_LETTER.findall(text)[0]
        spans[first] = spans[first]._replace(content=text.removeprefix(letter))
        ooxml.set_texts(part, texts, letter)


@dataclass
class _Field:
    """A field that has begun: `begin`, its instruction, `separate`, its result, and `end`."""

    # It began in these spans, of a paragraph or a link. `first` and `result` are indices in them.
    # If its result starts in other spans, this becomes empty, so that the field stays in pieces.
    spans: list[Span]
    first: int
    result: int | None = None
    instruction: str = ""

    @property
    def shows_prose(self) -> bool:
        return self.result is not None and _is_one_of(_PROSE_FIELDS, self.instruction)


def _is_one_of(fields: tuple[str, ...], instruction: str | None) -> bool:
    return (instruction or "").lstrip().upper().startswith(fields)


class _ParagraphReader:
    """Reads a member's paragraphs in order. It follows fields, which may span several."""

    def __init__(self, part: Part, styles: Styles) -> None:
        self._part = part
        self._styles = styles
        self.fields: list[_Field] = []

    def spans(self, content: list[Element]) -> list[Span]:
        copy = self._part.copy
        spans: list[Span] = []
        for element in content:
            if element.name == "w:r":
                self._read_run(element, spans)
            elif inner := _prose_inside(element):
                edges = copy(element.start, inner[0].start), copy(inner[-1].end, element.end)
                spans += self._enclosed(self.spans(inner), *edges, element.get("instr"))
            elif edge := _RANGE_EDGE.fullmatch(element.name):
                key = edge[1], element.get("id")
                opens, closes = (key, None) if edge[2] == "Start" else (None, key)
                written = copy(element.start, element.end)
                spans.append(Span(Code("edge", written, opens=opens, closes=closes)))
            elif element.name not in _DROPPED:
                spans.append(Span(Code(_role(element), copy(element.start, element.end))))
        return spans

    def _read_run(self, run: Element, spans: list[Span]) -> None:
        part = self._part
        properties = run.child("w:rPr")
        hiding = properties and properties.child("w:vanish")
        is_hidden = hiding and hiding.get("val") not in ooxml.OFF
        start_tag, end_tag = tags(part, run)
        look = part.text[properties.start : properties.end] if properties else ""
        for child in run.elements():
            is_prose = not is_hidden and all(field.shows_prose for field in self.fields)
            follows_text = spans and isinstance(spans[-1].content, str)
            if is_prose and child.name == "w:t":
                style = ooxml.run_style(part, run, child, self._styles)
                spans.append(Span(child.text(), style=style))
            elif is_prose and child.name == "w:noBreakHyphen" and follows_text:
                # The model has to see the hyphen of `e-mail`, and may well drop it.
                spans.append(spans[-1]._replace(content="-"))
            elif child.name not in _DROPPED:
                # Anything else becomes a run of its own, so that it can move by itself.
                written = start_tag + look + part.copy(child.start, child.end) + end_tag
                spans.append(Span(Code(_role(child), written)))
                self._follow_field(child, spans)

    def _follow_field(self, element: Element, spans: list[Span]) -> None:
        step = element.get("fldCharType") or element.name
        if step == "begin":
            self.fields.append(_Field(spans, first=len(spans) - 1))
        elif step == "w:instrText" and self.fields:
            self.fields[-1].instruction += element.text()
        elif step == "separate" and self.fields:
            field = self.fields[-1]
            field.result = len(spans)
            if field.spans is not spans:
                field.spans = []
        elif step == "end" and self.fields:
            field = self.fields.pop()
            # One that crosses a paragraph's or a link's edge stays in pieces, which cannot move.
            if field.spans is spans:
                spans[field.first :] = self._folded(field)

    def _folded(self, field: _Field) -> list[Span]:
        """Make a field that has just ended one code, or a pair around its prose."""
        spans = field.spans
        if field.shows_prose and (result := spans[field.result : -1]):
            edges = write_spans(spans[field.first : field.result]), write_spans(spans[-1:])
            return self._enclosed(result, *edges, field.instruction)
        # A field with no result, such as an entry for the index, does not show.
        role: Role = "point" if field.result is None else "word"
        return [Span(Code(role, write_spans(spans[field.first :])))]

    def _enclosed(
        self, spans: list[Span], opening: str, closing: str, instruction: str | None
    ) -> list[Span]:
        """Put a pair around the spans. A reference is translated by itself, and is one word."""
        if _is_one_of(_REFERENCES, instruction):
            label = write_spans(translate_label(self._part, spans))
            return [Span(Code("word", opening + label + closing))]
        pair = Code("pair", opening, closing)
        return [span._replace(within=(pair, *span.within)) for span in spans]


def _prose_inside(element: Element) -> list[Element]:
    """Return the children of an element that wraps part of a sentence, such as a link's runs."""
    if element.name == "w:sdt":
        settings, content = element.child("w:sdtPr"), element.child("w:sdtContent")
        is_bound = settings is not None and bool(settings.elements(*_BOUND_CONTROLS))
        return content.elements() if content and not is_bound else []
    is_link = element.name == "w:fldSimple" and _is_one_of(_PROSE_FIELDS, element.get("instr"))
    if is_link or element.name in _CONTAINERS:
        return [child for child in element.elements() if child.name not in _CONTAINER_PROPERTIES]
    return []


def _role(element: Element) -> Role:
    if element.name == "w:drawing" and element.child("inline"):
        return "object"
    return _ROLES.get(element.name, "edge")
