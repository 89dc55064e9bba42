"""Text in which all that is not a word has shrunk to one marker character.

`Ask <b>{name}</b>` reads `Ask OPEN ATOM CLOSE`, and a cell remembers what each marker stands
for. So the later stages search plain strings, and none of them can damage a tag.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import regex

# Unicode keeps these noncharacters for a program's internal use.
ATOM = "\ufdd0"  # Stands for a word: the model sees a stand-in.
OPEN = "\ufdd1"  # With CLOSE, goes around the translation of the words between them.
CLOSE = "\ufdd2"
POINT = "\ufdd3"  # Stands between words: the model does not see it.
WRAP = "\ufdd4"  # A point that takes the place of a space.
BREAK = "\ufdd5"  # No sentence crosses it.
TAG_MARKERS = OPEN + CLOSE + POINT + WRAP
MARKERS = ATOM + TAG_MARKERS + BREAK

# For character classes: the scripts that put no space between words.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\uff00-\uffef\U00020000-\U0003ffff"
)
_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+|\d+|\S\p{{M}}*")

Span = tuple[int, int]


def find_words(text: str, whole: Sequence[Span] = ()) -> list[Span]:
    """Each run of letters or of digits, and each other character. `whole` ranges stay whole."""
    spans: list[Span] = []
    done = 0
    for start, end in (*whole, (len(text), len(text))):
        spans += (word.span() for word in _WORD.finditer(text, done, start))
        spans.append((start, done := end))
    return spans[:-1]


class Cell(NamedTuple):
    # What goes into the result.
    written: str
    # A natural stand-in for an atom, tried before an artificial one.
    hint: str = ""
    # Equal for an OPEN and its CLOSE.
    pair: int = -1


class Fold(NamedTuple):
    """Shrinks a range to one character. It is written as it stood, unless `written` is given."""

    start: int
    end: int
    character: str
    hint: str = ""
    pair: int = -1
    written: str | None = None


@dataclass(frozen=True, slots=True)
class Prose:
    text: str
    # By position, in order: for each marker, and each character that was spelled another way.
    cells: Mapping[int, Cell] = field(default_factory=dict)

    def written(self, start: int = 0, end: int | None = None) -> str:
        text, cells = self.text[start:end], self.cells
        if not cells:
            return text
        return "".join([cells[i].written if i in cells else c for i, c in enumerate(text, start)])

    def part(self, start: int, end: int) -> "Prose":
        cells = self.cells
        kept = {i - start: cells[i] for i in range(start, end) if i in cells} if cells else {}
        return Prose(self.text[start:end], kept)

    def folded(self, folds: Iterable[Fold]) -> "Prose":
        """The folds come in order and do not overlap."""
        parts: list[str] = []
        cells: dict[int, Cell] = {}
        waiting = list(self.cells)[::-1]
        done = shrunk = 0
        for start, end, character, hint, pair, written in folds:
            while waiting and waiting[-1] < end:
                if (position := waiting.pop()) < start:
                    cells[position - shrunk] = self.cells[position]
            written = self.written(start, end) if written is None else written
            cells[start - shrunk] = Cell(written, hint, pair)
            parts += self.text[done:start], character
            done, shrunk = end, shrunk + end - start - 1
        if not parts:
            return self
        cells.update((position - shrunk, self.cells[position]) for position in reversed(waiting))
        return Prose("".join(parts) + self.text[done:], cells)
