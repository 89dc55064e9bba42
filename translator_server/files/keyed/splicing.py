"""Gives an existing output the entries that the plan asks for. New ones are not translated yet."""

from itertools import pairwise
from typing import NamedTuple

from translator_server.files.keyed.entries import Entry
from translator_server.files.keyed.matching import Match
from translator_server.files.passes import Part


class Splicer(NamedTuple):
    source: Part
    output: Part

    def splice(self, root: Match) -> None:
        for match in root.leaves():
            if match.moved_from:
                self._move(match.moved_from, match)
            elif match.output and match.output.is_shared and not match.is_present:
                match.output.clear()
                # An entry that other languages share stays.
                match.is_present = True
        assert root.output
        self.output.replace(root.output.start, root.output.end, self._text(root))

    def _move(self, donor: Match, taker: Match) -> None:
        """Write a translation into the source's entry, with which it is then copied."""
        old, new = donor.output, taker.entry
        if old and old.forms and new.take_forms:
            new.take_forms(old.forms)
            return
        assert old and old.value and new.value and donor.parent and taker.parent
        text = self.output.text[slice(*old.value)].replace(self.output.newline, self.source.newline)
        text = _adopted(text, donor.parent.output, taker.parent.source, is_value=True)
        self.source.replace(*new.value, text)

    def _text(self, match: Match) -> str:
        """Return an entry's text in the new output."""
        new, old = match.source, match.output
        if old and new and match.copies == "value" and old.value and new.value:
            before = self.output.text[old.start : old.value[0]]
            after = self.output.text[old.value[1] : old.end]
            return before + self._from_source(match, new.value) + after
        if old is None or match.copies:
            return self._from_source(match)
        if not match.inner:
            return self.output.copy(old.start, old.end)
        if old.entries:
            start, end = old.entries[0].start, old.entries[-1].end
        elif match.present():
            assert old.content_start is not None
            start = end = old.content_start
        else:
            start = end = old.end
        content = self._content(match, old)
        return self.output.text[old.start : start] + content + self.output.text[end : old.end]

    def _content(self, match: Match, group: Entry) -> str:
        """Join a group's entries. What stood before an entry, such as a blank line, stays there."""
        text = self.output.text
        gaps: dict[Entry | None, str] = {
            second: text[first.end : second.start] for first, second in pairwise(group.entries)
        }
        separator = group.separator
        pieces = []
        if not group.entries:
            separator = match.entry.separator.replace(self.source.newline, self.output.newline)
            # The first entry starts a line as the others do, unless it starts the file.
            if group.content_start and match.present():
                pieces.append(separator[len(separator.rstrip()) :])
        is_first = True
        for inner in match.inner:
            gap = gaps.get(inner.output, separator)
            if is_first:
                gap = gap.lstrip(separator + " \t\r\n")
            if inner.is_present:
                pieces += gap, self._text(inner)
                is_first = False
            elif comments := gap.rstrip(separator + " \t\r\n"):
                pieces.append(gap if is_first else comments)
        return "".join(pieces)

    def _from_source(self, match: Match, value: tuple[int, int] | None = None) -> str:
        text = self.source.copy(*value or (match.entry.start, match.entry.end))
        if self.source.newline != self.output.newline:
            text = text.replace(self.source.newline, self.output.newline)
        parent = match.parent
        return _adopted(text, parent.source, parent.output, bool(value)) if parent else text


def _adopted(text: str, origin: Entry | None, group: Entry | None, is_value: bool) -> str:
    return group.adopt(text, origin, is_value) if origin and group and group.adopt else text
