"""Searches a text of any length in short steps.

One call of `re` holds the GIL until it finds a match, which in megabytes of text may take seconds.
Meanwhile no other request is served, and this one cannot be stopped. So every search over a whole
item goes through `scan`. A search within one sentence need not.
"""

import re
from collections.abc import Iterator

from translator_server.text import budget

# A step looks for the matches that start within this many characters.
WINDOW = 8192
# It sees this many more. A pattern must be able to succeed within them, though its match may be
# longer: `a+` and `<!--.*?(?:-->|\Z)` are found at any length, but `<!--.*?-->` would not be.
REACH = 4096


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
        budget.current().poll()
        yield text[start : start + WINDOW]


def _in_steps(pattern: re.Pattern[str], text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    poll = budget.current().poll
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
