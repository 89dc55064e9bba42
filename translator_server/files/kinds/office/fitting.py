"""Shrinks a slide's text that has outgrown its box.

PowerPoint shows the scale that a file stores, and works out its own only when someone edits the
text. So the scale is estimated here, from rough widths of letters. Text may take the room of its
box, or the room that its source took by the same estimate.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain

from translator_server.files.kinds.office import ooxml
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, tag_name, with_child

_UNITS_A_POINT = 12700
_DEFAULT_SIZE = "1800"
_DEFAULT_INSETS = {"lIns": 91440, "rIns": 91440, "tIns": 45720, "bIns": 45720}
_LINE_HEIGHT = 1.2
# These are the percentages that are tried.
_SCALES = range(100, 45, -5)
_FITS = ("a:noAutofit", "a:normAutofit", "a:spAutoFit")
_AFTER_FIT = ("a:scene3d", "a:sp3d", "a:flatTx", "a:extLst")
# Matches a link to a slide's layout, or to a layout's master.
_TEMPLATE_LINK = re.compile(r"slide(?:Layout|Master)s/[\w.-]+\.xml")
# Matches a tag. Group 1 is there for a line break.
_TAG = re.compile(r"<(\w+:br\b)?[^>]*>")
# Matches what is not divided between lines, such as `word ` or `你`.
_WORD = re.compile(r"[^\s\u2e80-\ud7ff-]+-? *|.")

# A paragraph's lines before wrapping, and their size in points.
_Paragraph = tuple[list[str], float]


class Fitter:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._templates: dict[str, list[Element]] = {}

    def fit(self, part: Part, shape: Element) -> None:
        """Call this once the shape's paragraphs have been replaced."""
        body = shape.child("txBody")
        settings = body and body.child("a:bodyPr")
        if not (body and settings and part.is_changed):
            return
        # What the shape does not say, its templates do.
        facts = [each for owner in self._lineage(part, shape) for each in owner.descendants()]

        def fact(name: str, attribute: str) -> str | None:
            return next(filter(None, (e.get(attribute) for e in facts if e.name == name)), None)

        left, right, top, bottom = (
            _number(fact("a:bodyPr", name) or inset) for name, inset in _DEFAULT_INSETS.items()
        )
        width = (_number(fact("a:ext", "cx")) - left - right) / _UNITS_A_POINT
        height = (_number(fact("a:ext", "cy")) - top - bottom) / _UNITS_A_POINT
        sizes = {each: _size(each, facts) for each in body.elements("a:p")}
        old = [(_lines(part.text[each.start : each.end]), size) for each, size in sizes.items()]
        new = [(_lines(part.copy(each.start, each.end)), size) for each, size in sizes.items()]
        if new == old or width <= 0 or fact("a:bodyPr", "wrap") == "none":
            return
        old_scale = _number(fact("a:normAutofit", "fontScale")) / 1000 or 100
        room = max(height, _height(old, width, old_scale))
        if _height(new, width, old_scale) > room:
            scale = next((s for s in _SCALES if _height(new, width, s) <= room), _SCALES[-1])
            _set_scale(part, settings, min(scale, old_scale))

    def _lineage(self, part: Part, shape: Element) -> Iterator[Element]:
        """Yield the shape, its placeholders in the layout and master, and the master's style."""
        yield shape
        if not (own := ooxml.placeholder(shape)):
            return
        layout = self._linked(str(part.member), "Layouts")
        for each in self._elements(layout):
            if (other := ooxml.placeholder(each)) and other.get("idx") == own.get("idx"):
                yield each
        kind = "title" if own.get("type") in ("title", "ctrTitle") else "body"
        for each in self._elements(self._linked(layout, "Masters")):
            other = ooxml.placeholder(each)
            if each.name == f"{kind}Style" or (other and other.get("type") == kind):
                yield each

    def _linked(self, member: str, folder: str) -> str:
        links = "{}/_rels/{}.rels".format(*member.rpartition("/")[::2])
        text = self._package.read(links).text if links in self._package.names else ""
        return next((f"ppt/{each}" for each in _TEMPLATE_LINK.findall(text) if folder in each), "")

    def _elements(self, member: str) -> list[Element]:
        if member not in self._templates and member in self._package.names:
            wanted = {"sp", "titleStyle", "bodyStyle"}
            self._templates[member] = list(ooxml.find(self._package.read(member), wanted))
        return self._templates.get(member, [])


def _number(value: str | int | None) -> int:
    return int(value) if value and re.fullmatch(r"\d{1,12}", str(value)) else 0


def _size(paragraph: Element, facts: Sequence[Element]) -> float:
    level = f"a:lvl{_number(ooxml.value_of(paragraph, 'a:pPr', attribute='lvl')) + 1}pPr"
    inherited = (child for each in facts if each.name == level for child in each.elements())
    sizes = (each.get("sz") for each in chain(paragraph.descendants(), inherited))
    return _number(next(filter(None, sizes), _DEFAULT_SIZE)) / 100


def _lines(xml: str) -> list[str]:
    text = _TAG.sub(lambda tag: "\v" if tag[1] else "", xml)
    return [" ".join(line.split()) for line in html.unescape(text).split("\v")]


def _height(paragraphs: Sequence[_Paragraph], width: float, percent: float) -> float:
    height = 0.0
    for lines, full_size in paragraphs:
        size = full_size * percent / 100
        for line in lines:
            count, used = 1.0, 0.0
            for word in _WORD.findall(line):
                length = size * sum(map(_width, word.rstrip()))
                if used and used + length > width:
                    count, used = count + 1, 0
                count += length // width
                used += size * sum(map(_width, word)) % width
            height += count * size * _LINE_HEIGHT
    return height


def _width(character: str) -> float:
    """Return a character's width in a common sans-serif font, as a share of the font's size."""
    if character in " .,:;!'()-fijlrtI":
        return 0.28
    if unicodedata.east_asian_width(character) in "WF":
        return 1
    return 0.75 if character.isupper() or character in "mw" else 0.55


def _set_scale(part: Part, settings: Element, percent: float) -> None:
    name = tag_name(part, settings).replace("bodyPr", "normAutofit")
    fit = f'<{name} fontScale="{percent * 1000:.0f}"/>'
    part.replace(settings.start, settings.end, with_child(part, settings, fit, _AFTER_FIT, _FITS))
