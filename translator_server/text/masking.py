"""A sentence as the model reads it: without tags, and with stand-ins for its atoms."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from translator_server.text.capitals import is_all_capitals, lowered
from translator_server.text.prose import (
    ATOM,
    CLOSE,
    MARKERS,
    OPEN,
    POINT,
    UNSPACED,
    WRAP,
    Prose,
    Span,
)

_PIECE = re.compile(rf"[{MARKERS}]|\s+|[^\s{MARKERS}]+")
_STAND_IN = re.compile(r"\bX\d+|__ ?\d+ ?__")
_IS_LETTER = re.compile(rf"[^\W_{UNSPACED}]").match


class MaskStyle(NamedTuple):
    """How atoms are spelled. A model that loses one spelling often keeps another."""

    pattern: str = "X{}"
    hints: bool = True
    # Ends a fragment with a full stop, which steadies a model that was trained on sentences.
    full_stop: bool = False


class Anchor(NamedTuple):
    """A marker, at its range of the model's text. Only an atom's range is not empty."""

    start: int
    end: int
    marker: str
    written: str
    pair: int
    space_before: bool
    space_after: bool


@dataclass(frozen=True, slots=True)
class Masked:
    text: str
    anchors: tuple[Anchor, ...] = ()
    # The whole sentence was in capitals.
    all_capitals: bool = False
    # For each character that came as an entity, the entity.
    spellings: Mapping[str, str] = field(default_factory=dict)
    # A full stop was added.
    stopped: bool = False

    @property
    def atoms(self) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.marker == ATOM]

    @property
    def has_tags(self) -> bool:
        return any(anchor.marker != ATOM for anchor in self.anchors)

    def phrases(self) -> list[Span]:
        """The ranges that stand between two tags."""
        starts = {anchor.pair: anchor.start for anchor in self.anchors if anchor.marker == OPEN}
        closes = (
            anchor for anchor in self.anchors if anchor.marker == CLOSE and anchor.pair in starts
        )
        return list(dict.fromkeys((starts[anchor.pair], anchor.start) for anchor in closes))

    def find_atoms(self, output: str) -> tuple[dict[Span, Anchor | None], list[Anchor]]:
        """Where the output has each atom (None for a copy too many), and the atoms it lacks."""
        waiting: dict[str, list[Anchor]] = {}
        for atom in reversed(self.atoms):
            waiting.setdefault(_lowercased(self.text[atom.start : atom.end]), []).append(atom)
        if not waiting:
            return {}, []
        lowercased = _lowercased(output)
        matches = [(span, name) for name in waiting for span in _occurrences(name, lowercased)]
        invented = (found for found in _STAND_IN.finditer(output) if found[0] not in self.text)
        matches += ((found.span(), "") for found in invented)
        found: dict[Span, Anchor | None] = {}
        done = 0
        for span, name in sorted(matches, key=lambda match: (match[0][0], -match[0][1])):
            if span[0] >= done:
                found[span] = waiting[name].pop() if waiting.get(name) else None
                done = span[1]
        return found, [atom for queue in waiting.values() for atom in queue]


def mask(sentence: Prose, style: MaskStyle) -> Masked:
    text, cells, all_capitals = lowered(sentence), sentence.cells, is_all_capitals(sentence.text)
    stop = "." if style.full_stop and (text[-1].isalnum() or text[-1] in MARKERS) else ""
    if not cells:
        return Masked(_composed(" ".join(text.split())) + stop, (), all_capitals, {}, bool(stop))

    lowercased = _lowercased(text)
    spelled = (style.pattern.format(number) for number in count(1))
    stand_ins = (name for name in spelled if name.lower() not in lowercased)
    out, anchors = "", []
    for start, piece in _pieces(text):
        if piece.isspace() or piece == WRAP:
            out += " " * (out[-1:] not in ("", " "))
        if piece in MARKERS:
            cell, name = cells[start], ""
            before, after = text[start - 1 : start], text[start + 1 : start + 2]
            if piece == ATOM:
                name = _composed(" ".join(cell.hint.split())) if style.hints else ""
                if not name or any(_occurrences(_lowercased(name), lowercased)):
                    name = next(stand_ins)
                before, after = out[-1:], text[start + 1 :].lstrip(OPEN + CLOSE + POINT)[:1]
                out += " " * bool(_IS_LETTER(before) and _IS_LETTER(name))
            spaces = before.isspace(), after.isspace() or (after == WRAP and piece == ATOM)
            anchors.append(
                Anchor(len(out), len(out + name), piece, cell.written, cell.pair, *spaces)
            )
            out += name + " " * bool(_IS_LETTER(name[-1:]) and _IS_LETTER(after))
        elif not piece.isspace():
            out += _composed(piece)
    spellings = {
        sentence.text[i]: cell.written
        for i, cell in cells.items()
        if text[i] not in MARKERS and not text[i].isspace()
    }
    if '"' in spellings:
        spellings = dict.fromkeys("“”„", spellings['"']) | spellings
    return Masked(out.rstrip() + stop, tuple(anchors), all_capitals, spellings, bool(stop))


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    return ((piece.start(), piece[0]) for piece in _PIECE.finditer(text))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _lowercased(text: str) -> str:
    """In lower case, with every position unchanged."""
    return text.replace("İ", "i").lower()


def _occurrences(name: str, text: str) -> Iterator[Span]:
    """A word or a number must not be part of a longer one. Anything else is unmistakable."""
    is_word = name.replace(" ", "").isalpha()
    start = text.find(name)
    while start >= 0:
        end = start + len(name)
        edges = (name[0], text[start - 1 : start]), (name[-1], text[end : end + 1])
        if not any(
            (is_word and _IS_LETTER(own) and _IS_LETTER(other))
            or (own.isdigit() and other.isdigit())
            for own, other in edges
        ):
            yield start, end
        start = text.find(name, start + 1)
