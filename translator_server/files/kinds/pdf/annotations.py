"""Links and highlights, which follow their words, and what other annotations draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pypdf import PageObject, PdfWriter

from translator_server.files.kinds.pdf.geometry import Bands, Box, around, union
from translator_server.files.kinds.pdf.marks import Glyph
from translator_server.files.kinds.pdf.objects import add_object, entry, to_pdf

_OVER_TEXT = ("/Link", "/Highlight", "/Underline", "/StrikeOut", "/Squiggly")


@dataclass(eq=False)
class Anchor:
    """A highlight, or a link with the others that continue it on the next lines."""

    annotations: list[Any] = field(default_factory=list)


def annotations_of(page: PageObject) -> list[Any]:
    found = (each.get_object() for each in entry(page, "/Annots", default=[]))
    return [each for each in found if isinstance(each, dict)]


def field_entry(annotation: Any, key: str) -> Any:
    return entry(annotation, key) or entry(annotation, "/Parent", key, default="")


def appearances(page: PageObject) -> list[Any]:
    """Refer to the drawings of stamps, comments and buttons. Other fields show their values."""
    drawn = (each for each in annotations_of(page) if field_entry(each, "/FT") in ("", "/Btn"))
    looks = [entry(each, "/AP", look, default={}) for each in drawn for look in ("/N", "/R", "/D")]
    # A look is a stream, or else has one for each state.
    states = [each.get_object() for look in looks for each in look.values()]
    return [each.indirect_reference for each in looks + states if entry(each, "/BBox")]


def box_of(annotation: Any) -> Box:
    corners = entry(annotation, "/Rect", default=[0] * 4)
    return around([corners[:2], corners[2:4]])


def find_anchors(page: PageObject, glyphs: Sequence[Glyph]) -> None:
    """Set each glyph's `anchors` to the links and highlights over it."""
    anchor, last_target = Anchor(), None
    over_text = [each for each in annotations_of(page) if entry(each, "/Subtype") in _OVER_TEXT]
    bands = Bands(glyphs if over_text else (), lambda glyph: Box(*glyph.middle, *glyph.middle))
    for annotation in over_text:
        numbers = entry(annotation, "/QuadPoints", default=[])
        points = list(zip(numbers[::2], numbers[1::2], strict=False))
        boxes = [around(points[at : at + 4]) for at in range(0, len(points), 4)]
        under = [
            glyph
            for box in boxes or [box_of(annotation)]
            for glyph in bands.level_with(box)
            # A much larger box is a button or a picture, which stays where it is.
            if box.holds(*glyph.middle) and min(box.width, box.height) < 2.5 * glyph.size
        ]
        target = entry(annotation, "/A") or entry(annotation, "/Dest")
        if under:
            if target is None or target != last_target:
                anchor, last_target = Anchor(), target
            anchor.annotations.append(annotation)
            for glyph in under:
                glyph.anchors += (anchor,) * (anchor not in glyph.anchors)


def move_anchors(
    pdf: PdfWriter, page: PageObject, glyphs: Sequence[Glyph], places: dict[Anchor, list[Box]]
) -> None:
    """`places` has a box for each line of an anchor's new words. `glyphs` are the old ones."""
    annotations = list(entry(page, "/Annots", default=[]))
    staying = (glyph for glyph in glyphs if not glyph.is_erased and glyph.text != " ")
    still_used = {anchor for glyph in staying for anchor in glyph.anchors}
    gone: set[int] = set()
    for anchor in dict.fromkeys([*places, *(each for glyph in glyphs for each in glyph.anchors)]):
        boxes, first = places.get(anchor, []), anchor.annotations[0]
        # Words that stay, such as a page's number in the contents, keep their link.
        stays = anchor in still_used
        if first["/Subtype"] == "/Link":
            old = [box_of(each).grown(1, 3) for each in anchor.annotations if stays]
            gone |= {id(each) for each in anchor.annotations if not stays}
            # Not every reader knows links with several boxes.
            entries = {key: each for key, each in first.items() if key not in ("/QuadPoints", "/P")}
            annotations += (
                add_object(pdf, entries | {"/Rect": list(box)})
                for box in boxes
                if not any(box.clipped(each) == box for each in old)
            )
        elif boxes and not stays:
            corners: list[float] = []
            for left, low, right, top in boxes:
                corners += left, top, right, top, left, low, right, low
            first.update(to_pdf({"/Rect": list(union(boxes)), "/QuadPoints": corners}))
            # Readers draw it anew.
            first.pop("/AP", None)
    if "/Annots" in page or annotations:
        kept = [each for each in annotations if id(each.get_object()) not in gone]
        page.update(to_pdf({"/Annots": kept}))
