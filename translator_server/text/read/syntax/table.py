"""Defines a syntax, and folds the syntaxes of a table wherever they stand in prose."""

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import cycle
from operator import attrgetter

from translator_server.text import bounds
from translator_server.text.bounds import scan, search
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    OPEN,
    POINT,
    WRAP,
    Fold,
    Prose,
    Span,
    new_pair,
)


class Role(Enum):
    # The match is kept whole, and acts as a word. The model sees the group `hint`, if there is one.
    WHOLE = auto()
    # The same, for a name. The model sees the name itself, which tells it more than `X1` does.
    NAME = auto()
    # The match is kept whole, and is hidden from the model.
    HIDDEN = auto()
    # The match takes the place of a space inside a sentence.
    SPACE = auto()
    # The match is kept whole, and no sentence crosses it.
    BREAK = auto()
    # The groups `open` and `close` go around the translation of the words between them. A match
    # has either both groups or one. Halves are then paired as brackets are, if their groups `key`
    # are equal, and a half with no mate is left as text. The group `other` opens a bracket that
    # is only text.
    PAIR = auto()
    # The same, but no sentence crosses either half.
    PAIR_OF_BREAKS = auto()


@dataclass(frozen=True)
class Syntax:
    name: str
    # This pattern is found in every text that has the syntax, and spares most texts the search for
    # `pattern`. It is fastest if each of its alternatives starts with a plain character.
    sign: str
    # It must do a bounded amount of work at each place, or start only where a run starts.
    pattern: str
    # The ranges that are folded stand between ⟦ and ⟧. The tests run each example.
    example: str
    role: Role = Role.WHOLE

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.pattern, re.MULTILINE)


_MARKER_BY_ROLE = {Role.HIDDEN: POINT, Role.SPACE: WRAP, Role.BREAK: BREAK}
_PAIRED_ROLES = (Role.PAIR, Role.PAIR_OF_BREAKS)
# A table of one-line syntaxes looks for its signs in sections of about this many characters.
_SECTION_CHARACTERS = 500
# Matches the end of a line or of a block, such as `\n`.
_LINE_END = re.compile(f"[\n{BREAK}]")
# Matches a placeholder that will be filled with a number, such as `%d`, `{count}` or `%(total)s`.
_COUNT = re.compile(
    r"%[^@{%]{0,70}[diu]"
    r"|[$%\\]?[{(]{1,3} ?(?:\w{0,30}(?:[_.]count|Count)|count|n|num\w{0,30}|total) ?[})]{1,3}s?"
)
# A count's stand-in is one of these, so that the model inflects the words around it for a plural.
_COUNT_HINTS = range(23, 100, 2)
# A longer name gets an artificial stand-in, since the model is less likely to copy it exactly.
_MAX_NAME_CHARACTERS = 30


class Table:
    """Of matches that overlap, the first in the text wins, and then the first in the table."""

    def __init__(self, *syntaxes: Syntax, within_lines: bool = False) -> None:
        """`within_lines` tells that no match crosses a line end, which makes the search faster."""
        self.syntaxes = syntaxes
        self._within_lines = within_lines
        self._signs = {syntax.sign: re.compile(syntax.sign) for syntax in syntaxes}
        self._any_sign = re.compile("|".join(self._signs))

    def fold(self, prose: Prose) -> Prose:
        if not search(self._any_sign, prose.text):
            return prose
        return prose.folded(self._folds(prose.text))

    def _folds(self, text: str) -> Iterator[Fold]:
        count_hints = cycle(_COUNT_HINTS)
        done = 0
        for section in self._sections(text):
            present = {sign for sign, quick in self._signs.items() if search(quick, text, *section)}
            each = [
                _find(syntax, text, section) for syntax in self.syntaxes if syntax.sign in present
            ]
            for fold in heapq.merge(*each, key=attrgetter("start")):
                if fold.start < done:
                    continue
                done = fold.end
                if fold.character == ATOM and _COUNT.fullmatch(text, fold.start, fold.end):
                    fold = fold._replace(hint=str(next(count_hints)))
                yield fold

    def _sections(self, text: str) -> Iterator[Span]:
        """Yield ranges of whole lines, and skip those that have no sign."""
        if not self._within_lines:
            yield 0, len(text)
            return
        poll = bounds.current().poll
        start = 0
        while start < len(text):
            poll()
            line_end = search(_LINE_END, text, start + _SECTION_CHARACTERS)
            end = line_end.end() if line_end else len(text)
            if search(self._any_sign, text, start, end):
                yield start, end
            start = end


def _find(syntax: Syntax, text: str, section: Span) -> Iterator[Fold]:
    matches = scan(syntax.compiled, text, *section)
    if syntax.role in _PAIRED_ROLES:
        return iter(_pairs(matches, syntax.role))
    if marker := _MARKER_BY_ROLE.get(syntax.role):
        return (Fold(*found.span(), marker) for found in matches)
    return (Fold(*found.span(), ATOM, _hint(found, syntax.role)) for found in matches)


def _hint(found: re.Match[str], role: Role) -> str:
    if role is Role.WHOLE:
        return found.groupdict().get("hint") or ""
    name = found[0]
    return name if len(name) <= _MAX_NAME_CHARACTERS and any(map(str.isalpha, name)) else ""


def _pairs(matches: Iterator[re.Match[str]], role: Role) -> list[Fold]:
    opening, closing = (OPEN, CLOSE) if role is Role.PAIR else (BREAK, BREAK)
    folds: list[Fold] = []
    # For each key, a stack holds the openings that wait for a mate. None stands for `other`.
    waiting: dict[str, list[Span | None]] = {}
    for found in bounds.counted(matches):
        groups = found.groupdict()
        stack = waiting.setdefault((groups.get("key") or "").lower(), [])
        if groups.get("other"):
            stack.append(None)
        elif groups["open"]:
            stack.append(found.span("open"))
        if groups["close"] and stack and (start := stack.pop()):
            pair = new_pair()
            folds += (
                Fold(*start, opening, pair=pair),
                Fold(*found.span("close"), closing, pair=pair),
            )
    return sorted(folds, key=attrgetter("start"))
