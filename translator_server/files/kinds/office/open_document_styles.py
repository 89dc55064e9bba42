"""Gives a translated OpenDocument file's styles the target's language, direction and fit."""

from translator_server.files.direction import Direction
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, change_attributes, tag_name
from translator_server.languages.codes import locale_of

_WITH_DIRECTION = tuple(
    f"style:{name}-properties" for name in ("paragraph", "table", "page-layout", "section")
)
PROPERTIES = {"style:text-properties", "style:graphic-properties", *_WITH_DIRECTION}
# LibreOffice takes the start for the left, in either direction.
_MIRRORED = {"start": "right", "left": "right", "end": "left", "right": "left"}
_FORMATTING = "urn:oasis:names:tc:opendocument:xmlns:xsl-fo-compatible:1.0"


def adapt(part: Part, properties: Element, direction: Direction | None, is_slides: bool) -> None:
    """Edit one of the `PROPERTIES`."""
    if not (part.file.target and part.file.changes_text):
        return
    style = tag_name(part, properties).partition(":")[0]
    changed: dict[str, str | None] = {}
    added: dict[str, str] = {}
    if properties.name == "style:text-properties":
        locale = locale_of(part.file.target)
        # Each of three kinds of script has a language. `zxx` turns the spelling checker off.
        for kind in ("", f"-{locale.script_kind}"):
            if properties.get(f"language{kind}") not in (None, "zxx"):
                changed |= {f"language{kind}": locale.language, f"country{kind}": locale.region}
                changed |= {f"script{kind}": None, f"rfc-language-tag{kind}": None}
    elif properties.name == "style:graphic-properties":
        # LibreOffice works the scale out itself, and leaves a text that fits as it is.
        if properties.get("auto-grow-height") == "false" and is_slides:
            added[f"{style}:shrink-to-fit"] = "true"
    elif direction and not (properties.get("writing-mode") or "").startswith(("tb", "bt")):
        added[f"{style}:writing-mode"] = "rl-tb" if direction == "rtl" else "lr-tb"
        if (alignment := properties.get("text-align") or "") in _MIRRORED:
            changed["text-align"] = _MIRRORED[alignment]
        elif not alignment and direction == "rtl" and _sets_defaults(properties):
            added |= {"xmlns:fo": _FORMATTING, "fo:text-align": "right"}
    change_attributes(part, properties, changed, added)


def _sets_defaults(properties: Element) -> bool:
    """Tell whether these are a paragraph's properties in a named style that inherits from none."""
    style = properties.parent
    if not (style and style.parent and properties.name == "style:paragraph-properties"):
        return False
    # A cell is aligned by its value.
    is_root = not style.get("parent-style-name") and style.get("family") != "table-cell"
    return is_root and style.parent.name == "office:styles"
