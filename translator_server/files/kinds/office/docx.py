"""Word documents: the body, headers, footers, notes, comments, text boxes and charts."""

import re
from dataclasses import dataclass, replace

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
    "w:br": "line_break",
    "w:cr": "line_break",
    "w:tab": "break",
    "w:ptab": "break",
    "w:footnoteRef": "break",
    "w:endnoteRef": "break",
    "w:annotationRef": "break",
    "w:fldChar": "break",
    "w:instrText": "break",
    "m:oMathPara": "break",
    "m:oMath": "word",
    "w:fldSimple": "word",
    "w:sdt": "word",
    "w:pgNum": "word",
    "w:ruby": "word",
    "w:sym": "object",
    "w:object": "object",
    "w:footnoteReference": "point",
    "w:endnoteReference": "point",
    "w:drawing": "point",
    "w:pict": "point",
    "AlternateContent": "point",
    "w:del": "point",
    "w:moveFrom": "point",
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
    style_members = [_STYLES] if _STYLES in package.names else []
    styles = Styles()
    for part in map(package.read, style_members):
        for style in ooxml.find(part, {"w:style"}):
            styles[style.get("styleId")] = Style(
                value_of(style, "w:name") or "",
                value_of(style, "w:basedOn"),
                value_of(style, "w:rPr", "w:rFonts", attribute="ascii"),
            )
    for part in package.edit(members):
        _translate_member(part, styles)
    for part in package.edit(members if package.file.is_writing else []):
        update_references(part)
    set_language(package, members + style_members)
    xlsx.translate_embedded(package)


def _translate_member(part: Part, styles: Styles) -> None:
    reader = _ParagraphReader(part, styles)
    # Word keeps a drop cap in a paragraph of its own. These are that paragraph's texts.
    drop_cap: list[Element] = []
    for element in ooxml.find(part, {"w:p", *ooxml.SHARED_TEXTS}):
        if element.name != "w:p":
            ooxml.translate_shared(part, element)
        elif value_of(element, "w:pPr", "w:framePr", attribute="dropCap") in ("drop", "margin"):
            drop_cap = [each for each in element.descendants() if each.name == "w:t"]
        elif not any(each.name in ("w:del", "w:moveFrom") for each in element.ancestors()):
            content = [child for child in element.elements() if child.name != "w:pPr"]
            spans = reader.spans(content)
            if drop_cap and (first := _first_text(spans)) is not None:
                whole = "".join(each.text() for each in drop_cap) + str(spans[first].content)
                spans[first] = spans[first]._replace(content=whole)
            marks = styles.marks(value_of(element, "w:pPr", "w:pStyle"))
            if translated := ooxml.translate_runs(part, element, spans, marks):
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

    # These are the indices in the paragraph's spans of its beginning and of its result.
    # `first` is None once the field has run on into another paragraph.
    first: int | None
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
        self._spans: list[Span] = []
        self.fields: list[_Field] = []

    def spans(self, content: list[Element]) -> list[Span]:
        self._spans = []
        for field in self.fields:
            field.first = None
        self._read(content, ())
        return self._spans

    def _read(self, elements: list[Element], within: tuple[Code, ...]) -> None:
        copy = self._part.copy
        for element in elements:
            if element.name == "w:r":
                self._read_run(element, within)
            elif inner := _prose_inside(element):
                pair = Code(
                    "pair", copy(element.start, inner[0].start), copy(inner[-1].end, element.end)
                )
                first = len(self._spans)
                self._read(inner, (*within, pair))
                if _is_one_of(_REFERENCES, element.get("instr")):
                    self._fold_reference(first, within)
            elif element.name not in _DROPPED:
                code = Code(_role(element), copy(element.start, element.end))
                if edge := _RANGE_EDGE.fullmatch(element.name):
                    key = edge[1], element.get("id")
                    code = (
                        replace(code, opens=key)
                        if edge[2] == "Start"
                        else replace(code, closes=key)
                    )
                self._spans.append(Span(code, within))

    def _read_run(self, run: Element, within: tuple[Code, ...]) -> None:
        part = self._part
        properties = run.child("w:rPr")
        is_hidden = properties is not None and _is_on(properties.child("w:vanish"))
        start_tag, end_tag = tags(part, run)
        look = part.text[properties.start : properties.end] if properties else ""
        style = None
        for child in run.elements():
            if child.name in _DROPPED:
                continue
            is_prose = not is_hidden and all(field.shows_prose for field in self.fields)
            if is_prose and child.name == "w:t":
                style = style or ooxml.run_style(part, run, child, self._styles)
                self._spans.append(Span(child.text(), within, style))
                continue
            # Anything else becomes a run of its own, so that it can move by itself.
            written = start_tag + look + part.copy(child.start, child.end) + end_tag
            if is_prose and child.name == "w:noBreakHyphen":
                self._add_hyphen(Code("point", written), within)
                continue
            self._spans.append(Span(Code(_role(child), written), within))
            if child.name == "w:instrText" and self.fields:
                self.fields[-1].instruction += child.text()
            elif child.name == "w:fldChar":
                self._follow_field(child.get("fldCharType"))

    def _add_hyphen(self, as_code: Code, within: tuple[Code, ...]) -> None:
        """The model has to see the hyphen of `e-mail`, and may well drop it."""
        if self._spans and isinstance(self._spans[-1].content, str):
            self._spans.append(self._spans[-1]._replace(content="-"))
        else:
            self._spans.append(Span(as_code, within))

    def _follow_field(self, step: str | None) -> None:
        if step == "begin":
            self.fields.append(_Field(first=len(self._spans) - 1))
        elif step == "separate" and self.fields:
            self.fields[-1].result = len(self._spans)
        elif step == "end" and self.fields:
            self._fold(self.fields.pop())

    def _fold(self, field: _Field) -> None:
        """Make a field that has just ended one code, or a pair around its prose.

        A field that crosses a paragraph's or a link's edge stays in pieces, which cannot move.
        """
        spans = self._spans
        within = spans[-1].within
        if field.first is None or spans[field.first].within != within:
            return
        inside = [span._replace(within=span.within[len(within) :]) for span in spans[field.first :]]
        if field.shows_prose and field.result is not None and field.result < len(spans) - 1:
            result = field.result - field.first
            pair = Code("pair", write_spans(inside[:result]), write_spans(inside[-1:]))
            folded = [s._replace(within=(*within, pair, *s.within)) for s in inside[result:-1]]
        else:
            # A field with no result, such as an entry for the index, does not show.
            role: Role = "point" if field.result is None else "word"
            folded = [Span(Code(role, write_spans(inside)), within)]
        spans[field.first :] = folded
        if _is_one_of(_REFERENCES, field.instruction) and field.result is not None:
            self._fold_reference(field.first, within)

    def _fold_reference(self, first: int, within: tuple[Code, ...]) -> None:
        """Translate the spans from `first` on by themselves, and make them one word."""
        inside = [span._replace(within=span.within[len(within) :]) for span in self._spans[first:]]
        # The field's own pair goes around all that the model makes of its text.
        pair = inside[0].within[:1] if inside else ()
        label = translate_label(
            self._part, [s._replace(within=s.within[len(pair) :]) for s in inside]
        )
        written = write_spans(span._replace(within=pair + span.within) for span in label)
        self._spans[first:] = [Span(Code("word", written), within)]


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


def _is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get("val") not in ("0", "false", "off")
