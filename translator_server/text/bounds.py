"""Bounds the time and the memory that reading a text may take.

The pipeline reads each text inside `with budget.for_text()`. Every pass then finds the budget
through `current()`, which spares each function a parameter that it would only hand on.

One call of `re` holds the GIL until it finds a match, which in megabytes of text may take seconds.
Meanwhile no other request is served, and this one cannot be stopped. So every search over a whole
item goes through `scan`, which takes short steps. A search within one sentence need not.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from translator_server.errors import TooLargeError

# docs/configuration.md states these limits. 5 MiB of news has 40,000 sentences, and 5 MiB of HTML
# some 250,000 tags and runs of white space.
MAX_SENTENCES = 100_000
MAX_MARKERS = 500_000
# This one holds for all the texts of a request together, as their results are held until its end.
MAX_ADDED_CHARACTERS = 8_000_000
# With `n_best`, each further translation of a sentence counts as this many characters.
CHARACTERS_PER_TRANSLATION = 100
_MARKERS_BETWEEN_CHECKS = 1024

# A step looks for the matches that start within this many characters.
WINDOW = 8192
# It sees this many more. A pattern must be able to succeed within them, though its match may be
# longer: `a+` and `<!--.*?(?:-->|\Z)` are found at any length, but `<!--.*?-->` would not be.
REACH = 4096

T = TypeVar("T")


class Budget:
    def __init__(self, poll: Callable[[], object]) -> None:
        """`poll` raises once the request should stop, as when its deadline has passed."""
        self.poll = poll
        self._sentences = 0
        self._markers = 0
        self._added_characters = 0

    @contextmanager
    def for_text(self) -> Iterator[None]:
        self._sentences = self._markers = 0
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def add_sentence(self) -> None:
        self.poll()
        self._sentences += 1
        if self._sentences > MAX_SENTENCES:
            raise TooLargeError(f"A text takes {MAX_SENTENCES} sentences at most. Split it up.")

    def check_markers(self, count: int) -> None:
        """Raise unless there is room for this many more markers. A pass asks as its list grows."""
        self.poll()
        if self._markers + count > MAX_MARKERS:
            raise TooLargeError(
                f"A text takes {MAX_MARKERS} tags, protected spans or lines at most. Split it up."
            )

    def add_markers(self, count: int) -> None:
        self.check_markers(count)
        self._markers += count

    def add_characters(self, count: int) -> None:
        """Count what a glossary or `n_best` adds to the reply."""
        self._added_characters += count
        if self._added_characters > MAX_ADDED_CHARACTERS:
            raise TooLargeError(
                f"n_best and glossaries may add {MAX_ADDED_CHARACTERS} characters to a reply at "
                "most. Ask for fewer translations, shorten the glossary's, or send less text."
            )


_CURRENT: ContextVar[Budget | None] = ContextVar("budget", default=None)


def current() -> Budget:
    """Return the active budget. Outside a request, return a fresh one that never stops."""
    return _CURRENT.get() or Budget(lambda: None)


def counted(matches: Iterable[T]) -> Iterator[T]:
    """Go through what a pass will make markers of, and raise as soon as there are too many."""
    for count, match in enumerate(matches, 1):
        if count % _MARKERS_BETWEEN_CHECKS == 0:
            current().check_markers(count)
        yield match


def scan(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int | None = None
) -> Iterator[re.Match[str]]:
    """Act as `pattern.finditer`, and poll the request between steps."""
    if end is None:
        end = len(text)
    if end - start <= WINDOW:
        return pattern.finditer(text, start, end)
    return _in_steps(pattern, text, start, end)


def search(
    pattern: re.Pattern[str], text: str, start: int = 0, end: int | None = None
) -> re.Match[str] | None:
    """Act as `pattern.search`, and poll the request between steps."""
    if end is None:
        end = len(text)
    if end - start <= WINDOW:
        return pattern.search(text, start, end)
    return next(_in_steps(pattern, text, start, end), None)


def windows(text: str) -> Iterator[str]:
    """Yield the text in slices, and poll the request between them."""
    yield text[:WINDOW]
    for start in range(WINDOW, len(text), WINDOW):
        current().poll()
        yield text[start : start + WINDOW]


def _in_steps(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    poll = current().poll
    while start < end:
        poll()
        window_end = start + WINDOW
        for found in pattern.finditer(text, start, min(window_end + REACH, end)):
            if found.start() >= window_end:
                break
            if found.end() <= window_end:
                yield found
                continue
            # The end of what the step sees may have cut this match short, or have let it succeed.
            whole = pattern.match(text, found.start(), end)
            if whole:
                yield whole
            window_end = max(whole.end() if whole else 0, found.start() + 1)
            break
        start = window_end
