"""Writes a sentence as the model will read it: without tags, and with stand-ins for its atoms.

`Ask <b>{name}</b> now` is masked as `Ask X1 now`. Three anchors record where the markers were.
"""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import count
from types import MappingProxyType
from typing import NamedTuple

from translator_server.text.prose import (
    ACCESS_KEY,
    ATOM,
    CLOSE,
    DIVIDER,
    MARKERS,
    OPEN,
    POINT,
    UNSPACED,
    WRAP,
    Prose,
    Span,
    lowercased,
    single_spaced,
)
from translator_server.text.read.wraps import as_wrap
from translator_server.text.restore.capitals import is_all_capitals, lowered

# Matches one marker, a run of white space, or a run of anything else, such as `now,`.
_CHUNK = re.compile(rf"[{MARKERS}]|\s+|[^\s{MARKERS}]+")
# Matches an artificial stand-in as a model may write it: `X1`, `__1__` or `__ 1 __`.
_STAND_IN = re.compile(r"\bX\d+|__ ?\d+ ?__")
# Matches a letter or a digit of a script that puts spaces between words, such as `a` or `7`.
_SPACED_LETTER = re.compile(rf"[^\W_{UNSPACED}]")
# Matches the ending of a title such as `Sr.ª`, which models know as `Sra.`.
_RAISED_FEMININE = re.compile(r"(?<=[A-Za-z]{2})\.?ª(s?)\.?")
QUOTATION_MARKS = frozenset('"“”„«»「」')
_NO_SPELLINGS: Mapping[str, str] = MappingProxyType({})


class MaskStyle(NamedTuple):
    """One way to mask a sentence. A model that loses one kind of stand-in often keeps another."""

    # The artificial stand-ins are made by putting 1, 2, 3 and so on into this.
    template: str = "X{}"
    # An atom that has a hint uses that as its stand-in.
    hints: bool = True
    # A fragment gains a capital, a full stop or quotation marks. Each of them steadies a model
    # that was trained on whole sentences.
    capital: bool = False
    full_stop: bool = False
    quoted: bool = False
    # Square brackets become round ones, in which models are more used to finding an aside.
    round_brackets: bool = False


PLAIN_STYLE = MaskStyle()


class Anchor(NamedTuple):
    """A marker's place in the masked text. An atom's range is its stand-in; a tag's is empty."""

    start: int
    end: int
    marker: str
    # These two come from the marker's `Cell`.
    written: str
    pair: int
    # These tell whether the source had white space beside the marker.
    space_before: bool
    space_after: bool


class Masked(NamedTuple):
    """The text for the model, with all that is needed to finish its translation."""

    text: str
    anchors: tuple[Anchor, ...] = ()
    # The whole sentence was in capitals, and has been lowered.
    all_capitals: bool = False
    # This maps each character that the source spelled another way to that spelling: é to &eacute;.
    spellings: Mapping[str, str] = _NO_SPELLINGS
    # These are the style's full stop and quotation marks, if `text` has gained them.
    added_stop: bool = False
    added_quotes: bool = False
    # The sentence is a label with this access key, such as `&F`.
    access_key: str = ""

    @property
    def source(self) -> str:
        """The text without what the style has added to its ends."""
        if self.added_quotes:
            return self.text[1:-1]
        return self.text[:-1] if self.added_stop else self.text

    @property
    def atoms(self) -> list[Anchor]:
        return [anchor for anchor in self.anchors if anchor.marker == ATOM]

    @property
    def has_tags(self) -> bool:
        return any(anchor.marker != ATOM for anchor in self.anchors)

    def phrases(self) -> list[Span]:
        """Return each distinct range that stands between an OPEN and its CLOSE."""
        starts = {anchor.pair: anchor.start for anchor in self.anchors if anchor.marker == OPEN}
        spans = (
            (starts[anchor.pair], anchor.start)
            for anchor in self.anchors
            if anchor.marker == CLOSE and anchor.pair in starts
        )
        return list(dict.fromkeys(spans))

    def find_atoms(self, output: str) -> tuple[dict[Span, Anchor | None], list[Anchor]]:
        """Return the stand-ins in the model's output with their atoms, and the atoms it lacks.

        A stand-in that the model repeated or invented has None for its atom.
        """
        # Atoms may share a stand-in, so each stand-in has a stack, with its first atom on top.
        waiting: dict[str, list[Anchor]] = {}
        for atom in reversed(self.atoms):
            waiting.setdefault(lowercased(self.text[atom.start : atom.end]), []).append(atom)
        if not waiting:
            return {}, []
        lower = lowercased(output)
        matches = [
            (start, end, stand_in)
            for stand_in in waiting
            for start, end in _occurrences(stand_in, lower)
        ]
        for written in _STAND_IN.finditer(output):
            if written[0] not in self.text:
                matches.append((written.start(), written.end(), ""))

        found: dict[Span, Anchor | None] = {}
        done = 0
        # Where matches overlap, the earliest wins, and of those the longest.
        for start, end, stand_in in sorted(matches, key=lambda match: (match[0], -match[1])):
            if start >= done:
                found[start, end] = waiting[stand_in].pop() if waiting.get(stand_in) else None
                done = end
        return found, [atom for stack in waiting.values() for atom in stack]


def mask(sentence: Prose, style: MaskStyle = PLAIN_STYLE, language: str = "en") -> Masked:
    text = lowered(sentence, language)
    anchors: tuple[Anchor, ...] = ()
    spellings = _NO_SPELLINGS
    access_key = ""
    if sentence.cells:
        masked, anchors = _without_markers(text, sentence, style)
        spellings = _spellings(sentence) or _NO_SPELLINGS
        keys = (cell.written for cell in sentence.cells.values() if cell.pair == ACCESS_KEY)
        access_key = next(keys, "")
    else:
        masked = _composed(single_spaced(text))
    if style.round_brackets and "[" in masked and "(" not in masked:
        masked = masked.replace("[", "(").replace("]", ")")
        spellings = {**spellings, "(": "[", ")": "]"}
    if style.capital and len(capital := masked[:1].upper()) == 1:
        masked = capital + masked[1:]
    # An opening quote would shift the anchors.
    adds_quotes = style.quoted and not anchors and QUOTATION_MARKS.isdisjoint(masked)
    adds_stop = style.full_stop and not adds_quotes and (text[-1].isalnum() or text[-1] in MARKERS)
    if adds_quotes:
        masked = f'"{masked}"'
    elif adds_stop:
        masked += "."
    all_capitals = is_all_capitals(sentence.text)
    return Masked(masked, anchors, all_capitals, spellings, adds_stop, adds_quotes, access_key)


def _without_markers(
    text: str, sentence: Prose, style: MaskStyle
) -> tuple[str, tuple[Anchor, ...]]:
    """Replace the atoms of the lowered `text`, drop its tags, and collapse its white space."""
    # A stand-in must not be in the sentence already, or it could not be told from that word.
    lower = lowercased(text)
    numbered = (style.template.format(number) for number in count(1))
    artificial = (stand_in for stand_in in numbered if stand_in.lower() not in lower)

    def stand_in_for(hint: str) -> str:
        natural = _composed(" ".join(hint.split())) if style.hints else ""
        if natural and not any(_occurrences(lowercased(natural), lower)):
            return natural
        return next(artificial)

    masked = ""
    anchors = []
    for match in _CHUNK.finditer(text):
        chunk, position = match[0], match.start()
        is_space = chunk.isspace()
        if (is_space or chunk == WRAP) and masked and not masked.endswith(" "):
            masked += " "
        if is_space:
            continue
        if chunk not in MARKERS:
            masked += _composed(chunk)
            continue
        marker, cell = as_wrap(chunk, sentence.cells[position])
        if marker == ATOM:
            stand_in = stand_in_for(cell.hint)
            # An atom's neighbours are those that the model will see, so tags are skipped.
            before = masked[-1:]
            after = text[position + 1 :].lstrip(OPEN + CLOSE + POINT)[:1]
            spaces = before.isspace(), after.isspace() or after == WRAP
            # A stand-in is set off from the letters that its atom touches: `{w}px` gives `X1 px`.
            if _would_merge(before, stand_in[0]):
                masked += " "
            start = len(masked)
            masked += stand_in
            anchors.append(Anchor(start, len(masked), ATOM, cell.written, cell.pair, *spaces))
            if _would_merge(stand_in[-1], after):
                masked += " "
        elif cell.pair != DIVIDER:
            before, after = text[position - 1 : position], text[position + 1 : position + 2]
            spaces = before.isspace(), after.isspace()
            start = len(masked)
            anchors.append(Anchor(start, start, marker, cell.written, cell.pair, *spaces))
    return masked.rstrip(), tuple(anchors)


def _spellings(sentence: Prose) -> dict[str, str]:
    text = sentence.text
    spellings = {
        text[position]: cell.written
        for position, cell in sentence.cells.items()
        if text[position] not in MARKERS and not text[position].isspace()
        if cell.pair != ACCESS_KEY
    }
    # The model may turn `&quot;` into typographic quotes, which are then spelled the same way.
    if '"' in spellings:
        return dict.fromkeys("“”„", spellings['"']) | spellings
    return spellings


def _would_merge(left: str, right: str) -> bool:
    """Tell whether two characters read as part of one word when they stand side by side."""
    return bool(_SPACED_LETTER.match(left) and _SPACED_LETTER.match(right))


def _composed(text: str) -> str:
    if "ª" in text:
        text = _RAISED_FEMININE.sub(r"a\1.", text)
    return unicodedata.normalize("NFC", text)


def _occurrences(stand_in: str, text: str) -> Iterator[Span]:
    """Yield each place of a stand-in, unless it is part of a longer word or number there.

    `sao` is not found in `saola`, nor `x1` in `x12`. But `x1` is found in `x1s`.
    """
    is_word = stand_in.replace(" ", "").isalpha()

    def runs_on(edge: str, neighbour: str) -> bool:
        if edge.isdigit() and neighbour.isdigit():
            return True
        return is_word and _would_merge(edge, neighbour)

    start = text.find(stand_in)
    while start >= 0:
        end = start + len(stand_in)
        # A model miscounts the underscores of `__1__`.
        while stand_in.endswith("__") and text[end : end + 2].rstrip(" .,:;!?") == "_":
            end += 1
        before, after = text[start - 1 : start], text[end : end + 1]
        if not (runs_on(stand_in[0], before) or runs_on(stand_in[-1], after)):
            yield start, end
        start = text.find(stand_in, start + 1)
