"""Bounds the memory that a text may take, and stops its reading when the request has ended.

The pipeline reads each text inside `with budget.for_text()`. Every pass then finds the budget
through `current()`, which spares each function a parameter that it would only hand on.
"""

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
