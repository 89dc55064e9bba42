"""Bounds what the text of one request may cost, and stops the work when the request has ended.

The pipeline reads a request inside `with budget.active()`. Every pass over the text then finds the
budget through `current()`, which spares each function a parameter that it would only hand on.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from translator_server.errors import TooLargeError
from translator_server.messages import Share

# docs/configuration.md states these limits. 5 MiB of news has 40,000 sentences.
MAX_SENTENCES = 100_000
# 5 MiB of HTML has some 250,000 tags and runs of white space.
MAX_MARKERS = 500_000
# Toward the memory of all requests together, this many markers count as one sentence.
_MARKERS_AS_A_SENTENCE = 5
MAX_ADDED_CHARACTERS = 8_000_000
# With `n_best`, each further translation of a sentence counts as this many. The web layer bounds
# the ranks of whole texts, but cannot know how many sentences they have.
CHARACTERS_PER_TRANSLATION = 100


class Budget:
    def __init__(self, poll: Callable[[], object], share: Share | None = None) -> None:
        """`poll` raises once the request should stop, as when its deadline has passed."""
        self.poll = poll
        self._share = share or Share()
        self._sentences = 0
        self._markers = 0
        self._added_characters = 0

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def add_sentence(self) -> None:
        self.poll()
        self._sentences += 1
        if self._sentences > MAX_SENTENCES:
            raise TooLargeError(
                f"A request takes {MAX_SENTENCES} sentences at most. Send the text in parts."
            )
        self._share.hold(self._sentences)

    def check_markers(self, count: int) -> None:
        """Raise unless there is room for this many more markers. A pass asks as its list grows."""
        self.poll()
        if self._markers + count > MAX_MARKERS:
            raise TooLargeError(
                f"A request takes {MAX_MARKERS} tags, protected spans or lines at most. "
                "Send the text in parts."
            )
        self._share.hold((self._markers + count) // _MARKERS_AS_A_SENTENCE)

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
