"""Parses ICU plurals and selects, and folds their syntax so that each branch is translated alone.

Of `{n, plural, one {# file} other {# files}}`, the model sees `1 file` and `7 files`. Localisation
files go further, and rewrite a message's `only_plural` with the target's forms.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from translator_server.text import bounds
from translator_server.text.bounds import search
from translator_server.text.prose import ATOM, BREAK, MARKERS, Fold, Prose

# Matches the head of a plural or a select, such as `{n, plural, offset:1`.
_HEAD = re.compile(
    r"\{\s*(?P<argument>[\w.]+)\s*,\s*(?P<kind>plural|selectordinal|select)\s*,"
    r"(?P<offset>\s*offset:\s*\d+)?"
)
# Matches the start of a branch, such as ` one {` or ` =0 {`.
_BRANCH = re.compile(r"\s{0,200}(?P<selector>=?[\w.-]{1,100})\s{0,200}\{")
# Matches a plural's selector that is a category or a whole number, such as `few` or `=0`.
_PLURAL_SELECTOR = re.compile(r"[a-z]+|=\d+")
# Matches the brace after the last branch, such as ` }`.
_END = re.compile(r"\s{0,200}\}")
# Matches a character that has a meaning inside a branch, `{`, `}` or `#`, or such characters that
# apostrophes turn into text, as in `'{'`.
_SIGN = re.compile(rf"[{{}}#]|'[{{}}#]{{1,9}}'|'(?<![\w']')[{{}}#][^'\n{MARKERS}]{{0,100}}'")
# The model sees one of these in the place of `#`.
_SINGULAR_HINT = "1"
_PLURAL_HINT = "7"


class Plural(NamedTuple):
    """A message that reads `before`, `head`, its branches, `end` and `after`."""

    before: str
    head: str
    argument: str
    is_ordinal: bool
    # Each selector has its branch's start, such as ` one {`, and its text.
    branches: dict[str, tuple[str, str]]
    end: str
    after: str


def only_plural(text: str) -> Plural | None:
    """Return a message's plural, unless it has an offset, a select or a second plural."""
    heads = list(_HEAD.finditer(text))
    if len(heads) != 1 or heads[0]["kind"] == "select" or heads[0]["offset"]:
        return None
    (head,) = heads
    # Each branch's text lies between two breaks. All but the first start with a closing brace.
    breaks = [fold for fold in _syntax_folds(text) if fold.character == BREAK]
    if len(breaks) < 2 or not (end := _END.match(text, breaks[-1].start + 1)):
        return None
    branches = {}
    for opening, closing in pairwise(breaks):
        branch = _BRANCH.match(text, max(head.end(), opening.start + 1))
        if not branch or not _PLURAL_SELECTOR.fullmatch(branch["selector"]):
            return None
        branches[branch["selector"]] = branch[0], text[opening.end : closing.start]
    before, after = text[: head.start()], text[end.end() :]
    is_ordinal = head["kind"] == "selectordinal"
    return Plural(before, head[0], head["argument"], is_ordinal, branches, end[0], after)


def fold_icu_syntax(prose: Prose) -> Prose:
    if "{" not in prose.text or not search(_HEAD, prose.text):
        return prose
    return prose.folded(_syntax_folds(prose.text))


def _syntax_folds(text: str) -> Iterator[Fold]:
    # This stack has an entry for each brace that is open: the hint for `#` inside it. The entry is
    # "" for a branch in which `#` is only text, and None for a brace that is no branch.
    hints: list[str | None] = []
    # This stack has the kind of each plural or select that is open.
    kinds: list[str] = []
    poll = bounds.current().poll
    position = 0
    while sign := search(_SIGN, text, position):
        poll()
        start, position = sign.span()
        if sign[0][0] == "'":
            yield Fold(start, position, ATOM)
            continue
        if sign[0] == "#":
            if hints and hints[-1]:
                yield Fold(start, position, ATOM, hint=hints[-1])
            continue
        if sign[0] == "{":
            head = _HEAD.match(text, start)
            if not (head and _BRANCH.match(text, head.end())):
                hints.append(None)
                continue
            kinds.append(head["kind"])
            position = head.end()
        else:
            closed = hints.pop() if hints else None
            if closed is None:
                continue

        # A head or a branch has just ended. Either another branch follows, or the final brace.
        if branch := _BRANCH.match(text, position):
            hints.append(_hint(kinds[-1], branch["selector"], outer=hints[-1] if hints else None))
            position = branch.end()
        else:
            kinds.pop()
            if end := _END.match(text, position):
                position = end.end()
        yield Fold(start, position, BREAK)


def _hint(kind: str, selector: str, outer: str | None) -> str:
    if kind == "select":
        # In a select, `#` still means the number of the plural around it, if there is one.
        return outer or ""
    return _SINGULAR_HINT if selector in ("one", "=1") else _PLURAL_HINT
