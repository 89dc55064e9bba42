"""Gives a translated Office document its target's proofing language and direction.

This runs over the members once their text has been replaced.
"""

from collections.abc import Mapping
from functools import partial

import regex

from translator_server.files.direction import RIGHT_TO_LEFT_LETTER, Direction, new_direction
from translator_server.files.kinds.office import ooxml
from translator_server.files.kinds.office.code import may_be_code
from translator_server.files.package import Package
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    Element,
    escape,
    set_attributes,
    tag_name,
    tags,
    with_attributes,
    with_child,
)
from translator_server.languages.codes import Locale, locale_of

_WITH_LANGUAGE = {"w:lang", "w:rPrDefault", "a:rPr", "a:endParaRPr", "a:defRPr"}
_LEVELS = {f"a:lvl{level}pPr" for level in range(1, 10)}
_MIRRORED: Mapping[str | None, str] = {"l": "r", "r": "l"}
# Each of Word's properties has this switch for right to left, which must stand before these others.
_SWITCHES = {
    "pPr": (
        "bidi",
        "adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc "
        "textDirection textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr "
        "pPrChange",
    ),
    "rPr": ("rtl", "cs em lang eastAsianLayout specVanish oMath rPrChange"),
    "tblPr": (
        "bidiVisual",
        "tblStyleRowBandSize tblStyleColBandSize tblW jc tblCellSpacing tblInd tblBorders shd "
        "tblLayout tblCellMar tblLook tblCaption tblDescription tblPrChange",
    ),
    "sectPr": ("bidi", "rtlGutter docGrid printerSettings sectPrChange"),
}
_AFTER_LANGUAGE = ("w:eastAsianLayout", "w:specVanish", "w:oMath")
_TURNED: Mapping[Direction | None, set[str]] = {
    None: set(),
    "ltr": {"a:p", "a:tblPr", *_LEVELS, "w:bidi", "w:rtl", "w:bidiVisual"},
    "rtl": {"a:p", "a:tblPr", *_LEVELS, "w:p", "w:rPr", "w:tblPr", "w:sectPr"},
}
# Matches words that run from left to right, such as `Windows 11`.
_LEFT_TO_RIGHT_WORDS = regex.compile(r"(\p{bc=L}(?:[^\p{bc=R}\p{bc=AL}]*[\p{bc=L}\d])?)")


def set_language(package: Package, members: list[str]) -> None:
    file = package.file
    if not (file.target and file.changes_text):
        return
    locale, direction = locale_of(file.target), new_direction(file)
    # Without a master, a shape's text has no alignment to inherit.
    inherits = any("slideMasters/" in name for name in members)
    for part in package.edit(members):
        if not (direction or "lang" in part.text or "rPrDefault" in part.text):
            continue
        for element in ooxml.find(part, _WITH_LANGUAGE | _TURNED[direction]):
            if element.name in _WITH_LANGUAGE:
                _set_proofing(part, element, locale)
            elif element.name.startswith("a:"):
                _turn_drawing(part, element, direction == "rtl", inherits)
            elif direction == "rtl":
                _turn_word(part, element)
            else:
                part.replace(element.start, element.end, "")


def _set_proofing(part: Part, element: Element, locale: Locale) -> None:
    prefix = _prefix(part, element)
    # Word has a language for each of three kinds of script.
    names = ("val", {"western": "val", "asian": "eastAsia", "complex": "bidi"}[locale.script_kind])
    values = {prefix + name: locale.tag for name in names}
    if element.name == "w:lang":
        set_attributes(part, element, values)
    elif element.get("lang"):
        set_attributes(part, element, {"lang": locale.tag})
    elif (defaults := element.child("w:rPr")) and not defaults.child("w:lang"):
        language = with_attributes(f"<{prefix}lang/>", values)
        written = with_child(part, defaults, language, _AFTER_LANGUAGE, ())
        part.replace(defaults.start, defaults.end, written)


def _turn_drawing(part: Part, element: Element, is_right_to_left: bool, inherits: bool) -> None:
    """Unlike Word's, the alignment of a drawing's paragraph does not turn with its direction."""
    properties = element.child("a:pPr") if element.name == "a:p" else element
    values = {"rtl": str(int(is_right_to_left))}
    alignment = properties.get("algn") if properties else None
    if not (alignment or inherits) and element.parent and element.parent.name == "txBody":
        alignment = "l"
    if element.name == "a:p" and _is_code(element):
        values = {"rtl": "0", "algn": alignment or "l"}
    elif alignment in _MIRRORED:
        values["algn"] = _MIRRORED[alignment]
    if properties:
        set_attributes(part, properties, values)
    elif element.children:
        written = with_attributes(f"<{_prefix(part, element)}pPr/>", values)
        part.replace(element.content_start, element.content_start, written)


def _turn_word(part: Part, element: Element) -> None:
    switched_on = partial(_switched_on, part, _prefix(part, element))
    if element.name == "w:rPr":
        # Right-to-left text takes its weight, slant and size from these properties' twins.
        for each in element.elements("w:b", "w:i", "w:sz"):
            if not element.child(f"{each.name}Cs"):
                name, written = tag_name(part, each), part.text[each.start : each.end]
                part.replace(each.start, each.end, written + written.replace(name, f"{name}Cs"))
    elif element.name != "w:p":
        if element.parent and element.parent.name in ("w:tbl", "w:body", "w:pPr"):
            part.replace(element.start, element.end, switched_on(element.name[2:], element))
    elif element.children and not _is_code(element):
        old = element.child("w:pPr")
        start, end = (old.start, old.end) if old else (element.content_start,) * 2
        part.replace(start, end, switched_on("pPr", old))
        if RIGHT_TO_LEFT_LETTER.search(element.text()):
            for run in ooxml.own_runs(element):
                _turn_run(part, run, switched_on("rPr", run.child("w:rPr")))


def _turn_run(part: Part, run: Element, turned: str) -> None:
    """Word would reverse the order of Latin words in a right-to-left run, so they get their own."""
    old = run.child("w:rPr")
    content = [child for child in run.elements() if child is not old]
    if [child.name for child in content] != ["w:t"]:
        return
    kept = part.copy(old.start, old.end) if old else ""
    (start_tag, end_tag), name = tags(part, run), tag_name(part, content[0])
    runs = (
        f'{start_tag}{kept if index % 2 else turned}<{name} xml:space="preserve">{escape(text)}'
        f"</{name}>{end_tag}"
        for index, text in enumerate(_LEFT_TO_RIGHT_WORDS.split(content[0].text()))
        if text
    )
    part.replace(run.start, run.end, "".join(runs))


def _switched_on(part: Part, prefix: str, name: str, properties: Element | None) -> str:
    """Write a `pPr` or the like, with its switch for right to left."""
    switch, later = _SWITCHES[name]
    if properties is None:
        return f"<{prefix}{name}><{prefix}{switch}/></{prefix}{name}>"
    before = [f"w:{each}" for each in later.split()]
    return with_child(part, properties, f"<{prefix}{switch}/>", before, [f"w:{switch}"])


def _is_code(paragraph: Element) -> bool:
    text = paragraph.text()
    style = ooxml.value_of(paragraph, "w:pPr", "w:pStyle")
    properties = (e for run in ooxml.own_runs(paragraph) for e in run.elements("w:rPr", "a:rPr"))
    font = ooxml.font_of(next(properties, None))
    return not RIGHT_TO_LEFT_LETTER.search(text) and may_be_code(text, style, font)


def _prefix(part: Part, element: Element) -> str:
    prefix, colon, _ = tag_name(part, element).rpartition(":")
    return prefix + colon
