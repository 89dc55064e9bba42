"""Prose: text in which everything but the words has been folded into marker characters.

For example, `Ask <b>{name}</b>` becomes `Ask ` and the three markers OPEN, ATOM and CLOSE. Each
marker has a cell, which remembers the text that it replaced. The later stages can therefore search
a plain string, and none of them can damage a tag or a placeholder.
"""

import itertools
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import regex

from translator_server.messages import TextFormat
from translator_server.text import bounds

# The markers are noncharacters, which Unicode reserves for a program's internal use.
# An atom acts as a word but must not change, like `{name}`. The model sees a stand-in for it.
ATOM = "\ufdd0"
# These two go back around the translation of the words between them, like `<b>` and `</b>`.
OPEN = "\ufdd1"
CLOSE = "\ufdd2"
# A point stands between words and is hidden from the model, like `<!-- a comment -->`.
POINT = "\ufdd3"
# A wrap is a point that takes the place of a space, like a line end inside a sentence.
WRAP = "\ufdd4"
# A break is a boundary that no sentence crosses, like `<p>`.
BREAK = "\ufdd5"
# These markers are taken out of a sentence, and put back by word alignment. We call them tags.
TAG_MARKERS = OPEN + CLOSE + POINT + WRAP
MARKERS = ATOM + TAG_MARKERS + BREAK
# A blank stands in an item for text that a memory has translated: see `pipeline.memory`.
BLANK_START, BLANK_FILL = "\ufdd6", "\ufdd7"
# Matches a blank, which is its start and any number of fills.
BLANK = re.compile(f"({BLANK_START}{BLANK_FILL}*)")

# These ranges, for use in a character class, hold the scripts that put no space between words:
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff00-\uffef\U00020000-\U0003ffff"
)
# Matches a run of letters, such as `house`.
LETTERS = re.compile(r"[^\W\d_]+")
# Matches a run of letters (`house`), a run of digits (`12`), or one other character (`?`, `你`).
_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+|\S\p{{M}}*")
# Matches the same in ASCII text, several times as fast.
_ASCII_WORD = re.compile(r"[A-Za-z]+|[0-9]+|\S")
# Matches our own marker characters, such as U+FDD0, where the user's text happens to hold them.
_LITERAL_MARKERS = re.compile(f"[{MARKERS}]+")
# Matches a carriage return that is a line end by itself, as in "one\rtwo".
LONE_CR = re.compile(r"\r(?!\n)")

# These values of `Cell.pair` mark the cells that are written back in a way of their own.
# The tags around a run of capitals, which write nothing: see `capitals`.
CAPITALS = -2
# A point for the hyphen and the line end that divide a word: see `wraps`.
HYPHENATION = -3
# The letter of a menu's access key, with its sign: see `access_keys`.
ACCESS_KEY = -4
# A point for a soft hyphen or the like inside a word, which a translation leaves out.
DIVIDER = -5
_PAIR_NUMBERS = itertools.count(-10, -1)

# The start and the end of a range, as in a slice.
Span = tuple[int, int]


def new_pair() -> int:
    """Return a number for an OPEN and its CLOSE. It is negative, as elements use their position."""
    return next(_PAIR_NUMBERS)


def lowercased(text: str) -> str:
    """Lower the case and keep every position. Only `İ` would grow, into two characters."""
    return text.replace("İ", "i").lower()


def single_spaced(text: str) -> str:
    """Write each run of white space between two words as one space."""
    # Most sentences have single spaces already, and other white space is not printable.
    return text if text.isprintable() and "  " not in text else " ".join(text.split())


def word_pattern(text: str) -> re.Pattern[str]:
    """Return the fastest pattern that finds this text's words."""
    pattern: re.Pattern[str] = _ASCII_WORD if text.isascii() else _WORD
    return pattern


def find_words(text: str, whole: Sequence[Span] = ()) -> list[Span]:
    """Return the range of each word: `Hi X1!` has the words `Hi`, `X`, `1` and `!`.

    Each of the sorted ranges in `whole` counts as one word, whatever it holds.
    """
    pattern = word_pattern(text)
    spans: list[Span] = []
    done = 0
    for start, end in whole:
        spans += (word.span() for word in pattern.finditer(text, done, start))
        spans.append((start, end))
        done = end
    spans += (word.span() for word in pattern.finditer(text, done))
    return spans


class Cell(NamedTuple):
    """What one character of the prose stands for."""

    # This text replaces the character in the result.
    written: str
    # The character stands for this many characters of the source.
    width: int
    # An atom may have a natural stand-in, such as `23` for `%d`. It is tried before `X1`.
    hint: str = ""
    # An OPEN and its CLOSE have the same number here.
    pair: int = -1
    # For a glossary's term, these are the words of the source that `written` translates.
    term: str = ""


class Fold(NamedTuple):
    """An instruction to replace a range by one character, which is usually a marker.

    An empty range inserts the character. The later fields become the character's `Cell`.
    """

    start: int
    end: int
    character: str
    hint: str = ""
    pair: int = -1
    # With None, the range is written back as it stood.
    written: str | None = None
    term: str = ""


_NO_CELLS: Mapping[int, Cell] = MappingProxyType({})


class Prose:
    """It never changes: a fold gives new prose."""

    __slots__ = ("_positions", "cells", "text")

    def __init__(self, text: str, cells: Mapping[int, Cell] = _NO_CELLS) -> None:
        self.text = text
        # Each marker has a cell, and so has each character that the source spelled another way,
        # such as `é` for `&eacute;`. The keys are positions in `text`, in ascending order.
        self.cells = cells
        self._positions: list[int] | None = None

    def positions(self, start: int, end: int) -> Sequence[int]:
        """Return the positions of the cells in a range."""
        if not self.cells:
            return ()
        if self._positions is None:
            self._positions = list(self.cells)
        every = self._positions
        return every[bisect_left(every, start) : bisect_left(every, end)]

    def written(self, start: int = 0, end: int | None = None) -> str:
        """Return a range as it is written in the result, with every fold undone."""
        if not self.cells:
            return self.text[start:end]
        parts: list[str] = []
        for position in self.positions(start, len(self.text) if end is None else end):
            parts += self.text[start:position], self.cells[position].written
            start = position + 1
        return "".join(parts) + self.text[start:end]

    def width(self, start: int, end: int) -> int:
        """Return how many characters of the source a range stands for."""
        width = end - start
        for position in self.positions(start, end):
            width += self.cells[position].width - 1
        return width

    def part(self, start: int, end: int) -> "Prose":
        """Return a range as prose of its own."""
        if end - start == len(self.text):
            return self
        cells = {position - start: self.cells[position] for position in self.positions(start, end)}
        return Prose(self.text[start:end], cells or _NO_CELLS)

    def folded(self, folds: Iterable[Fold]) -> "Prose":
        """Return the prose with the folds applied. They must be in order and must not overlap."""
        text, old_cells = self.text, self.cells
        parts: list[str] = []
        cells: dict[int, Cell] = {}
        # This stack holds the positions of the old cells that are still to come, the next on top.
        waiting = list(old_cells)[::-1]
        done = 0
        # The folds so far have moved the text at `done` this far to the left.
        shift = 0
        for start, end, character, hint, pair, written, term in bounds.counted(folds):
            while waiting and waiting[-1] < start:
                position = waiting.pop()
                cells[position - shift] = old_cells[position]
            if waiting and waiting[-1] < end:
                # The old cells inside the fold live on in the new cell.
                source, width = self.written(start, end), self.width(start, end)
                while waiting and waiting[-1] < end:
                    waiting.pop()
            else:
                source, width = text[start:end], end - start
            written = source if written is None else written
            cells[start - shift] = Cell(written, width, hint, pair, term)
            parts += text[done:start], character
            done = end
            shift += end - start - 1
        if not parts:
            return self
        cells.update((position - shift, old_cells[position]) for position in reversed(waiting))
        return Prose("".join(parts) + text[done:], cells)


def normalized(prose: Prose) -> Prose:
    """This is the first pass. After it, every line ends in LF, and every marker is one of ours."""
    if "\r" in prose.text:
        prose = prose.folded(Fold(*cr.span(), "\n") for cr in bounds.scan(LONE_CR, prose.text))
    if prose.text.isascii():
        return prose
    prose = prose.folded(
        Fold(*found.span(), ATOM) for found in bounds.scan(_LITERAL_MARKERS, prose.text)
    )
    if BLANK_START not in prose.text:
        return prose
    return prose.folded(Fold(*blank.span(), BREAK) for blank in bounds.scan(BLANK, prose.text))


def as_prose(text: str) -> Prose:
    return normalized(Prose(text))


# A `Finish` adapts a passage's whole translation to its place, such as a quoted value. It also
# tells whether the passage's markup still reads as it did.
Finish = Callable[[str], tuple[str, bool]]


class Passage(NamedTuple):
    """A range of an item's source that is read as one prose. Most items are a single passage."""

    start: int
    end: int
    prose: Prose
    # The model's words are escaped as this format needs.
    format: TextFormat
    finish: Finish | None = None
    # This range of the source, before the passage, may have words that could not be read.
    skipped: Span | None = None
