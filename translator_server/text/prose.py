"""Prose: text in which everything but the words has been folded into marker characters.

For example, `Ask <b>{name}</b>` becomes `Ask ` and the three markers OPEN, ATOM and CLOSE. Each
marker has a cell, which remembers the text that it replaced. The later stages can therefore search
a plain string, and none of them can damage a tag or a placeholder.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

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

# These ranges, for use in a character class, hold the scripts that put no space between words:
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff00-\uffef\U00020000-\U0003ffff"
)
# Matches a run of letters (`house`), a run of digits (`12`), or one other character (`?`, `你`).
_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+|\S\p{{M}}*")

# The start and the end of a range, as in a slice.
Span = tuple[int, int]


def find_words(text: str, whole: Sequence[Span] = ()) -> list[Span]:
    """Return the range of each word: `Hi X1!` has the words `Hi`, `X`, `1` and `!`.

    Each of the sorted ranges in `whole` counts as one word, whatever it holds.
    """
    spans: list[Span] = []
    done = 0
    for start, end in whole:
        spans += (word.span() for word in _WORD.finditer(text, done, start))
        spans.append((start, end))
        done = end
    spans += (word.span() for word in _WORD.finditer(text, done))
    return spans


class Cell(NamedTuple):
    """What one character of the prose stands for."""

    # This text replaces the character in the result.
    written: str
    # An atom may have a natural stand-in, such as `23` for `%d`. It is tried before `X1`.
    hint: str = ""
    # An OPEN and its CLOSE have the same number here.
    pair: int = -1


class Fold(NamedTuple):
    """An instruction to replace a range by one character, which is usually a marker.

    An empty range inserts the character. The last three fields become the character's `Cell`.
    """

    start: int
    end: int
    character: str
    hint: str = ""
    pair: int = -1
    # With None, the range is written back as it stood.
    written: str | None = None


@dataclass(frozen=True, slots=True)
class Prose:
    text: str
    # Each marker has a cell, and so has each character that the source spelled another way, such
    # as `é` for `&eacute;`. The keys are positions in `text`, in ascending order.
    cells: Mapping[int, Cell] = field(default_factory=dict)

    def written(self, start: int = 0, end: int | None = None) -> str:
        """Return a range as it is written in the result, with every fold undone."""
        text, cells = self.text[start:end], self.cells
        if not cells:
            return text
        return "".join([cells[i].written if i in cells else c for i, c in enumerate(text, start)])

    def part(self, start: int, end: int) -> "Prose":
        """Return a range as prose of its own."""
        if end - start == len(self.text):
            return self
        cells = self.cells
        kept = {i - start: cells[i] for i in range(start, end) if i in cells} if cells else {}
        return Prose(self.text[start:end], kept)

    def folded(self, folds: Iterable[Fold]) -> "Prose":
        """Return the prose with the folds applied. They must be in order and must not overlap."""
        parts: list[str] = []
        cells: dict[int, Cell] = {}
        # This stack holds the positions of the old cells that are still to come, the next on top.
        waiting = list(self.cells)[::-1]
        done = 0
        # The folds so far have moved the text at `done` this far to the left.
        shift = 0
        for start, end, character, hint, pair, written in folds:
            while waiting and waiting[-1] < end:
                position = waiting.pop()
                # An old cell inside the fold lives on in the new cell's `written`.
                if position < start:
                    cells[position - shift] = self.cells[position]
            if written is None:
                written = self.written(start, end)
            cells[start - shift] = Cell(written, hint, pair)
            parts += self.text[done:start], character
            done = end
            shift += end - start - 1
        if not parts:
            return self
        cells.update((position - shift, self.cells[position]) for position in reversed(waiting))
        return Prose("".join(parts) + self.text[done:], cells)
