"""Reads a spreadsheet's member without its numbers, so that the cost follows its text.

The member is a head, a body of rows, and a tail. The body is only streamed through regular
expressions. A filter gets a small part to parse and edit: the head, each different fragment of the
body that may hold text, and the tail. Writing streams the body again, and swaps those fragments.
"""

import re
from collections.abc import Callable, Iterator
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
        # Each fragment has its position in the part.
        self._starts: dict[str, int] = {}
        head = tail = ""
        self._head_end = self._tail_start = 0
        for place, text in self._pieces():
            if place == "head":
                head = text
                self._head_end = self._tail_start = len(text)
            elif place == "tail":
                tail = text
            else:
                survey(text)
                for fragment in layout.fragment.findall(text):
                    if fragment not in self._starts:
                        self._starts[fragment] = self._tail_start
                        self._tail_start += len(fragment)
        self.part = Part(package.file, head + "".join(self._starts) + tail, name)

    def keep_edits(self) -> None:
        if self.part.is_changed:
            self._package.replace(self._name, self._written())

    def _written(self) -> Iterator[str]:
        part = self.part
        new = {old: part.copy(start, start + len(old)) for old, start in self._starts.items()}
        for place, text in self._pieces():
            if place == "head":
                yield part.copy(0, self._head_end)
            elif place == "tail":
                yield part.copy(self._tail_start, len(part.text))
            else:
                yield self._layout.fragment.sub(lambda old: new[old[0]], text) if new else text

    def _pieces(self) -> Iterator[tuple[str, str]]:
        """A member with no rows is all tail."""
        pending = ""
        is_in_body = False
        for chunk in self._package.stream(self._name):
            pending += chunk
            if not is_in_body and (start := self._layout.start.search(pending)):
                is_in_body = True
                yield "head", pending[: start.start()]
                pending = pending[start.start() :]
            if is_in_body and (rows := self._layout.whole_rows.match(pending)):
                yield "rows", rows[0]
                pending = pending[rows.end() :]
        yield "tail", pending
