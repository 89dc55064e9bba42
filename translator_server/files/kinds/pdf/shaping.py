"""Turns translated spans into pieces that can be measured and drawn.

A piece has one style, one font and one direction, and no line can end inside it. Directions
follow Unicode's bidirectional algorithm, without its explicit controls: a level is odd for text
that runs from right to left, and is 2 for a number or a Latin phrase inside such text.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any, NamedTuple

import regex
import uharfbuzz as hb

from translator_server.files.inline import PLAIN, Code, Span
from translator_server.files.kinds.pdf.fonts import Face, Fonts
from translator_server.files.kinds.pdf.source_fonts import Look
from translator_server.files.kinds.pdf.spans import KEPT, RIGHT_TO_LEFT, Kept, Style
from translator_server.languages.codes import is_right_to_left
from translator_server.text.prose import UNSPACED

_LETTER = rf"[\p{{Bidi_Class=L}}{KEPT}]"
_BACKWARD_RUN = regex.compile(
    rf"[{RIGHT_TO_LEFT}](?:(?:(?!{_LETTER}).)*[{RIGHT_TO_LEFT}])?\p{{M}}*"
)
_INSIDE = rf"[^{RIGHT_TO_LEFT}()]"
# Matches a phrase such as `Acme (UK) 2`, or a number such as `$1,200.50` or `12:30`.
_FORWARD_RUN = regex.compile(
    rf"{_LETTER}(?:{_INSIDE}*?(?:{_LETTER}|\d%?|\({_INSIDE}*\)))*+\p{{M}}*"
    r"|\p{Sc}?\d+(?:[-+.,:/٫٬]\d+)*[%\p{Sc}]?"
)
# Matches where a line may end: around a space, after a hyphen or a slash within a word, and
# between Chinese or Japanese characters, but not so that a bracket or a stop would be cut off.
_BREAK = regex.compile(
    r"(?<= )(?![!?:;»%] |[!?:;»%]$)(?<!« )|(?<=\p{L}{2}[-/–—])(?=\p{L}{2})"
    rf"|(?:(?<=[{UNSPACED}。、，：；！？）」])|(?=[{UNSPACED}（「]))(?<![\p{{Ps}}\p{{Pi}}])"
    r"(?![\p{Pe}\p{Pf}\p{Po}\p{M}ーっゃゅょッャュョ ])"
)
_SPACES = regex.compile(r"[^\S\xa0]+")
# Matches a character that is not drawn, such as a soft hyphen. Joiners shape Persian, so they stay.
_UNSEEN = regex.compile(r"(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Variation_Selector}]")


class Shaped(NamedTuple):
    """One glyph, measured in ems."""

    glyph: int
    text: str
    advance: float
    x: float
    y: float


class Piece(NamedTuple):
    # In points, before any shrinking.
    width: float
    level: int
    # The links, highlights and patterns that follow it to its new place.
    anchors: tuple[Any, ...]
    content: Kept | tuple[Style, Face, tuple[Shaped, ...]]
    is_space: bool = False


# A line may end after any word. A word's last piece may be a space.
Word = list[Piece]


class Shaper:
    def __init__(self, fonts: Fonts) -> None:
        self.is_right_to_left = is_right_to_left(fonts.language or "en")
        self._shaped = lru_cache(maxsize=5000)(partial(_shaped, fonts))

    def words(self, spans: Sequence[Span]) -> list[Word]:
        text = ""
        # Each character has its span here.
        owners: list[Span] = []
        style = next((span.style for span in spans if span.style != PLAIN), PLAIN)
        for span in spans:
            own = KEPT if isinstance(span.content, Code) else _cleaned(span.content)
            own = own.lstrip(" ") if text[-1:] in ("", " ") else own
            text += own
            # A space that the model has not seen has no style of its own.
            owners += [span._replace(style=style) if span.style == PLAIN else span] * len(own)
        levels = _levels(text, self.is_right_to_left)
        words: list[Word] = []
        start = 0
        for word in filter(None, _BREAK.split(text)):
            words.append([])
            places = range(start, start + len(word))
            for _, run in groupby(places, lambda at: (id(owners[at]), levels[at], text[at] == " ")):
                end = start + len(list(run))
                words[-1] += self._pieces(text[start:end], owners[start], levels[start])
                start = end
        return list(filter(None, words))

    def _pieces(self, text: str, span: Span, level: int) -> Iterator[Piece]:
        anchors = tuple(code.key for code in span.within)
        if isinstance(span.content, Code) and isinstance(kept := span.content.key, Kept):
            width = max(glyph.right for glyph in kept.glyphs) - kept.glyphs[0].left
            yield Piece(width, level, anchors, kept)
        elif isinstance(style := span.style.key, Style):
            anchors += (style.paint.pattern,) if style.paint.pattern else ()
            for face, glyphs in self._shaped(text, style.look, level % 2 == 1):
                width = sum(glyph.advance for glyph in glyphs) * style.size
                yield Piece(width, level, anchors, (style, face, glyphs), text == " ")


def _cleaned(text: str) -> str:
    text = _UNSEEN.sub("", _SPACES.sub(" ", text))
    return unicodedata.normalize("NFC", text.replace(KEPT, ""))


def _levels(text: str, is_backward: bool) -> list[int]:
    levels = [0] * len(text)
    runs = [(0, len(text))] if is_backward else [m.span() for m in _BACKWARD_RUN.finditer(text)]
    for start, end in runs:
        levels[start:end] = [1] * (end - start)
        for run in _FORWARD_RUN.finditer(text, start, end):
            levels[run.start() : run.end()] = [2] * len(run[0])
    return levels


def _shaped(
    fonts: Fonts, text: str, look: Look, is_backward: bool
) -> list[tuple[Face, tuple[Shaped, ...]]]:
    runs = []
    while text:
        face = fonts.face_for(text, look)
        end = next((at for at, each in enumerate(text) if not face.has(each)), len(text))
        buffer = hb.Buffer()
        buffer.add_codepoints(list(map(ord, text[:end])))
        buffer.direction = "rtl" if is_backward else "ltr"
        buffer.language = fonts.language or "und"
        buffer.cluster_level = hb.BufferClusterLevel.MONOTONE_CHARACTERS
        buffer.guess_segment_properties()
        # Not every reader takes a ligature apart again when it searches.
        hb.shape(face.font, buffer, {"liga": False})
        starts = sorted({info.cluster for info in buffer.glyph_infos})
        texts = {a: text[a:b] for a, b in zip(starts, [*starts[1:], end], strict=True)}
        placed = list(zip(buffer.glyph_infos, buffer.glyph_positions, strict=True))
        # Of the glyphs for one character, the widest stands for it.
        widest = {info.cluster: info for info, _ in sorted(placed, key=lambda p: p[1].x_advance)}
        glyphs = tuple(
            Shaped(
                info.codepoint,
                texts[info.cluster] if widest[info.cluster] is info else "",
                *(units / face.units for units in (at.x_advance, at.x_offset, at.y_offset)),
            )
            for info, at in placed
        )
        runs.append((face, glyphs))
        text = text[end:]
    return runs


def in_visual_order(pieces: Sequence[Piece]) -> list[Piece]:
    ordered = list(pieces)
    for level in (2, 1):
        runs = [(key, list(run)) for key, run in groupby(ordered, lambda each: each.level >= level)]  # noqa: B023
        ordered = [piece for is_turned, run in runs for piece in (run[::-1] if is_turned else run)]
    return ordered
