"""Folds the spans that match the operator's own patterns, which the config lists as `protect`."""

import re
from collections.abc import Iterator, Sequence
from typing import cast

import regex

from translator_server.errors import BadRequestError
from translator_server.text import bounds
from translator_server.text.bounds import scan
from translator_server.text.prose import ATOM, BREAK, CLOSE, OPEN, POINT, Fold, Prose, Span

# An operator's pattern may backtrack without end, so each step of its search has this long.
STEP_SECONDS = 1.0
# Matches the part of a span between its tags, without the white space around it.
_BETWEEN_TAGS = re.compile(rf"[^\s{OPEN}{CLOSE}{POINT}{BREAK}](?:[^{OPEN}{CLOSE}{POINT}{BREAK}]*)")


class OwnPattern:
    """An operator's pattern. The `regex` module runs it, as that can time out and frees the GIL."""

    def __init__(self, pattern: str) -> None:
        self._compiled = regex.compile(pattern)

    def finditer(self, text: str, start: int, end: int) -> Iterator[re.Match[str]]:
        # The timeout would also count the time between two matches, so they are all found at once.
        return iter(list(self._compiled.finditer(text, start, end, timeout=STEP_SECONDS)))

    def match(self, text: str, start: int, end: int) -> re.Match[str] | None:
        found: re.Match[str] | None = self._compiled.match(text, start, end, timeout=STEP_SECONDS)
        return found


def fold_own_patterns(prose: Prose, source: str, patterns: Sequence[OwnPattern]) -> Prose:
    """Fold each match into an atom. The patterns search the `source` that `prose` was read from.

    The markup has been folded already, and a match never takes part of a tag or an entity. So even
    a pattern such as `\\d+` leaves `<h1>` and `&#233;` whole.
    """
    spans = _in_prose(_matches(source, patterns), prose)
    return prose.folded(
        Fold(part.start(), part.start() + len(part[0].rstrip()), ATOM)
        for span in spans
        for part in _BETWEEN_TAGS.finditer(prose.text, *span)
    )


def _matches(source: str, patterns: Sequence[OwnPattern]) -> list[Span]:
    """Return the matches in order. Those that overlap are joined."""
    spans: list[Span] = []
    for number, pattern in enumerate(patterns, 1):
        try:
            matches = (found for found in scan(cast(re.Pattern[str], pattern), source) if found[0])
            spans += (found.span() for found in bounds.counted(matches))
        except TimeoutError:
            raise BadRequestError(
                f"Pattern {number} of the server's 'protect' takes too long on this text. "
                "Send the text in shorter lines, or have the operator simplify the pattern."
            ) from None
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _in_prose(spans: Sequence[Span], prose: Prose) -> Iterator[Span]:
    """Turn ranges of the source into those of the prose, without any cell that is half inside."""
    # This stack holds the cells that do not end before the current offset, the next on top.
    waiting = list(prose.cells.items())[::-1] if spans else []
    # The source is this much longer than the prose, up to the cell on top.
    shift = 0

    def position(offset: int, is_start: bool) -> int:
        nonlocal shift
        while waiting and waiting[-1][0] + shift + waiting[-1][1].width <= offset:
            shift += waiting.pop()[1].width - 1
        if waiting and waiting[-1][0] + shift < offset:
            return waiting[-1][0] + 1 if is_start else waiting[-1][0]
        return offset - shift

    for start, end in spans:
        yield position(start, is_start=True), position(end, is_start=False)
