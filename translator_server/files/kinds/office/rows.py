"""Reads a spreadsheet's member without its numbers, so that the cost follows its text.

The member is a head, a body of rows, and a tail. The body is only streamed through regular
expressions. A filter gets a small part to parse and edit: the head, each different fragment of the
body that may hold text, and the tail. Writing streams the body again, and swaps those fragments.
"""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from translator_server.files.package import Package
from translator_server.files.passes import Part

# In a pattern, this matches the prefix of an element's name, if it has one.
PREFIX = r"(?:\w+:)?"


class Layout(NamedTuple):
    # The body starts at the first match of this.
    start: re.Pattern[str]
    # This matches a text up to the end of its last whole row.
    whole_rows: re.Pattern[str]
    # This matches an element that the filter has to see.
    fragment: re.Pattern[str]


class Rows:
    def __init__(
        self, package: Package, name: str, layout: Layout, survey: Callable[[str], None]
    ) -> None:
        """`survey` is called with each block of whole rows, in order."""
        self._package = package
        self._name = name
        self._layout = layout
        # The keys are the head, each different fragment, and the tail.
        self._texts: dict[str, None] = {}
        for is_rows, text in self._pieces():
            if is_rows:
                survey(text)
            self._texts |= dict.fromkeys(layout.fragment.findall(text) if is_rows else [text])
        self.part = Part(package.file, "".join(self._texts), name)

    def keep_edits(self) -> None:
        if self.part.is_changed:
            self._package.replace(self._name, self._written())

    def _written(self) -> Iterator[str]:
        ends = zip(self._texts, accumulate(map(len, self._texts)), strict=True)
        new = {old: self.part.copy(end - len(old), end) for old, end in ends}
        for is_rows, text in self._pieces():
            yield self._layout.fragment.sub(lambda old: new[old[0]], text) if is_rows else new[text]

    def _pieces(self) -> Iterator[tuple[bool, str]]:
        """Yield the head, blocks of rows, and the tail. Each says whether it is rows."""
        pending = ""
        is_in_body = False
        for chunk in self._package.stream(self._name):
            pending += chunk
            if not is_in_body and (start := self._layout.start.search(pending)):
                is_in_body = True
                yield False, pending[: start.start()]
                pending = pending[start.start() :]
            if is_in_body and (rows := self._layout.whole_rows.match(pending)):
                yield True, rows[0]
                pending = pending[rows.end() :]
        yield False, pending
