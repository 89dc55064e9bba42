"""A sentence as the model reads it: without tags, and with stand-ins for its atoms."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from translator_server.text.prose import (
    ATOM,
    CLOSE,
    MARKERS,
    OPEN,
    UNSPACED,
    WRAP,
    Prose,
    Span,
)

_PIECE = re.compile(rf"[{MARKERS}]|\s+|[^\s{MARKERS}]+")
_LETTER = rf"[^\W_{UNSPACED}]"
_IS_LETTER = re.compile(_LETTER).match


class Style(NamedTuple):
    """How atoms are spelled. A model that loses one spelling often keeps another."""

    pattern: str = "X{}"
    hints: bool = True
    # Ends a fragment with a full stop, which steadies a model that was trained on sentences.
    full_stop: bool = False


class Mark(NamedTuple):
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
    marks: tuple[Mark, ...] = ()
    # The sentence was in capitals, which few models can read.
    shouted: bool = False
    # For each character that came as an entity, the entity.
    spellings: Mapping[str, str] = field(default_factory=dict)
    # A full stop was added.
    stopped: bool = False

    @property
    def atoms(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.marker == ATOM]

    @property
    def has_tags(self) -> bool:
        return any(mark.marker != ATOM for mark in self.marks)

    def phrases(self) -> list[Span]:
        """The ranges that stand between two tags."""
        starts = {mark.pair: mark.start for mark in self.marks if mark.marker == OPEN}
        closes = (mark for mark in self.marks if mark.marker == CLOSE and mark.pair in starts)
        return list(dict.fromkeys((starts[mark.pair], mark.start) for mark in closes))

    def find_atoms(self, output: str) -> tuple[dict[Span, Mark | None], list[Mark]]:
        """Where the output has each atom (None for a copy too many), and the atoms it lacks."""
        waiting: dict[str, list[Mark]] = {}
        for atom in reversed(self.atoms):
            waiting.setdefault(self.text[atom.start : atom.end].lower(), []).append(atom)
        if not waiting:
            return {}, []
        names = sorted(waiting, key=len, reverse=True)
        pattern = "|".join(f"({_whole(name)})" for name in names)
        found: dict[Span, Mark | None] = {}
        for match in re.finditer(pattern, output, re.IGNORECASE):
            queue = waiting[names[(match.lastindex or 1) - 1]]
            found[match.span()] = queue.pop() if queue else None
        return found, [atom for queue in waiting.values() for atom in queue]


def mask(sentence: Prose, style: Style) -> Masked:
    text, cells = sentence.text, sentence.cells
    shouted = text.isupper() and sum(map(str.isupper, text)) > 2
    if shouted:
        first = next(i for i, character in enumerate(text) if character.isupper())
        first = -1 if ATOM in text[:first] else first
        text = "".join(c if i == first else c.lower()[0] for i, c in enumerate(text))
    stop = "." if style.full_stop and (text[-1].isalnum() or text[-1] in MARKERS) else ""
    if not cells:
        return Masked(_composed(" ".join(text.split())) + stop, (), shouted, {}, bool(stop))

    folded = text.lower()
    spelled = (style.pattern.format(number) for number in count(1))
    stand_ins = (name for name in spelled if name.lower() not in folded)
    out, marks = "", []
    for start, piece in _pieces(text):
        if piece.isspace() or piece == WRAP:
            out += " " * (out[-1:] not in ("", " "))
        if piece in MARKERS:
            cell, name = cells[start], ""
            if piece == ATOM:
                natural = style.hints and cell.hint.strip() and not _occurs(cell.hint, folded)
                name = _composed(cell.hint.strip()) if natural else next(stand_ins)
                out += " " * bool(_IS_LETTER(out[-1:]) and _IS_LETTER(name))
            spaces = text[start - 1 : start].isspace(), text[start + 1 : start + 2].isspace()
            marks.append(Mark(len(out), len(out + name), piece, cell.written, cell.pair, *spaces))
            out += name
            following = text[start + 1 :].lstrip(OPEN + CLOSE) if name else ""
            out += " " * bool(_IS_LETTER(name[-1:]) and _IS_LETTER(following))
        elif not piece.isspace():
            out += _composed(piece)
    spellings = {
        sentence.text[i]: cell.written
        for i, cell in cells.items()
        if text[i] not in MARKERS and not text[i].isspace()
    }
    return Masked(out.rstrip() + stop, tuple(marks), shouted, spellings, bool(stop))


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    return ((piece.start(), piece[0]) for piece in _PIECE.finditer(text))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _whole(name: str) -> str:
    before = f"(?<!{_LETTER})" if _IS_LETTER(name) else ""
    after = f"(?!{_LETTER})" if _IS_LETTER(name[-1]) else ""
    return before + re.escape(name) + after


def _occurs(hint: str, folded: str) -> bool:
    return hint.lower() in folded and bool(re.search(_whole(hint.lower()), folded))
