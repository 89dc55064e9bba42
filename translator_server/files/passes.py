"""What a filter works with: one pass over a file, and the file's parts.

A filter calls `part.translate` for each text unit, and `part.replace` with what it makes of the
answer. The same code serves both passes, so a reader and its writer cannot disagree.
"""

import io
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import unescape
from typing import NamedTuple

from translator_server.errors import TooLargeError, UnsupportedFileError
from translator_server.files.records import Change, Update
from translator_server.languages.codes import closeness, is_one_language
from translator_server.messages import FileWarning, FileWarningCode, Notice, TextFormat

# The server holds a file's units while it translates them. A 300-page book has about 5,000.
MAX_UNITS = 200_000
# When a full heap has no room for a traceback, CPython loses the MemoryError and raises the other.
OUT_OF_MEMORY = (MemoryError, SystemError)

_EXCERPT_CHARACTERS = 60
# Matches a tag, such as `<g id="1">`, or the start of one that an excerpt's end has cut.
_TAG = re.compile(r"<[^<>]*(?:>|\Z)")
_LINE_END = re.compile(r"\r\n?|\n")


class Unit(NamedTuple):
    """A text that is translated by itself, such as a paragraph. It becomes an item."""

    text: str
    format: TextFormat
    # What the file says of the text, for a chat model.
    hint: str = ""


class TranslatedUnit(NamedTuple):
    text: str
    warnings: tuple[Notice, ...]
    from_memory: bool = False


@dataclass
class FilePass(Update):
    """One run of a filter over a file. It is pickled, to reach the child process and come back."""

    name: str
    # This is the target language's tag, if it is known.
    target: str | None
    # An earlier translation, for the kinds of file that are merged into one.
    existing: bytes | None = None
    # The writing pass has every unit's result. The reading pass has None.
    results: Mapping[Unit, TranslatedUnit] | None = None
    # A file that cannot be read is refused with this class of error.
    refusal: type[UnsupportedFileError] = UnsupportedFileError
    # A PDF's fonts come from this folder, ahead of the system's.
    fonts_dir: str | None = None

    # The filter's work fills in the remaining fields. The keys of `units` are an ordered set.
    units: dict[Unit, None] = field(default_factory=dict)
    warnings: list[FileWarning] = field(default_factory=list)
    # The language that the file says it is to be translated into, as PO and XLIFF can.
    declared_target: str | None = None
    # The existing output's translations, if it declares no language.
    existing_texts: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    # Those of `only` and `skip` that match a key.
    matched_patterns: set[str] = field(default_factory=set)
    # The texts and messages that have had their warning, so that a repeat adds none.
    warned: set[str] = field(default_factory=set)

    @property
    def is_writing(self) -> bool:
        return self.results is not None

    @cached_property
    def changes_text(self) -> bool:
        """Whether any unit's translation differs from its text."""
        results = (self.results or {}).items()
        return any(result.text != unit.text for unit, result in results)

    def is_for_target(self, language: str | None) -> bool:
        """Tell whether this language is the target. While the target is unknown, any is."""
        if not language:
            return False
        return self.target is None or closeness(self.target, language) > 0

    def is_foreign(self, language: str | None) -> bool:
        """Tell whether the file names a real language, and one that is not the target's."""
        return bool(language and not self.is_for_target(language) and is_one_language(language))

    def result(self, unit: Unit) -> TranslatedUnit | None:
        """The writing pass returns a unit's translation. The reading pass collects the unit."""
        if self.results is not None:
            return self.results[unit]
        self.units[unit] = None
        self.check_units(len(self.units))
        return None

    def check_units(self, count: int) -> None:
        if count > MAX_UNITS:
            raise TooLargeError(f"{self.name} has more than {MAX_UNITS} texts. Split it.")

    def damaged(self, cause: str) -> UnsupportedFileError:
        return self.refusal(
            f"{self.name} is damaged: {cause}. Repair it, or save it again from its program."
        )


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


class Part:
    """A text file, or one member of a zip, with the edits that its filter has made so far."""

    def __init__(self, file: FilePass, text: str, member: str | None = None) -> None:
        self.file = file
        self.text = text
        self.member = member
        # A filter keeps this at the start of what it is working on. Warnings point to it.
        self.position = 0
        # In a merged file, warnings name this line of the source instead.
        self.source_line: int | None = None
        # This goes with each unit, as `Item.hint`.
        self.hint = ""
        self._is_reopened = False
        # The edits are in order, and do not overlap.
        self._edits: list[_Edit] = []
        # `line_at` counts from its last answer, so that many calls still take linear time.
        self._counted_position = 0
        self._counted_line = 1
        first_line_end = _LINE_END.search(text)
        self.newline = first_line_end[0] if first_line_end else "\n"

    def translate(self, text: str, text_format: TextFormat) -> str:
        """Return a unit's translation, and note its warnings. Reading gives the text itself."""
        unit = Unit(text, text_format, self.hint)
        result = self.file.result(unit)
        if result is None:
            return text
        if result.warnings and text not in self.file.warned:
            self.file.warned.add(text)
            for notice in result.warnings:
                start, end = notice.start, notice.end or None
                # A unit has the part's offsets only if it stands there as it is.
                offset = start if self.text.startswith(text, self.position) else 0
                self.warn(notice.code, notice.message, text[start:end], offset)
        return result.text

    def attempt(self, text: str, text_format: TextFormat) -> str | None:
        """Return a unit's translation only if it has no warning.

        The reading pass gets None, so the caller's fallback runs, and its units are collected too.
        """
        result = self.file.result(Unit(text, text_format, self.hint))
        return None if result is None or result.warnings else result.text

    def approved(self, text: str, text_format: TextFormat) -> str | None:
        """Return a unit's translation only if it is a memory's."""
        result = self.file.result(Unit(text, text_format, self.hint))
        return self.translate(text, text_format) if result and result.from_memory else None

    def warn(self, code: FileWarningCode, message: str, about: str = "", offset: int = 0) -> None:
        """Add a warning about a text that stands `offset` characters after `position`."""
        # Office programs write a whole member on one line.
        line = None if self.member else self.source_line or self.line_at(self.position + offset)
        words = unescape(_TAG.sub("", about[: _EXCERPT_CHARACTERS * 20])).split()
        excerpt = " ".join(words)[:_EXCERPT_CHARACTERS]
        self.file.warnings.append(FileWarning(code, message, self.member, line, excerpt or None))

    def line_at(self, position: int) -> int:
        low, high = sorted((position, self._counted_position))
        between = self.text.count(self.newline[-1], low, high)
        self._counted_line += between if position == high else -between
        self._counted_position = position
        return self._counted_line

    def space_before(self, position: int) -> str:
        """Return the line end and the indentation before a position, to lay out an insertion."""
        start = position
        while start > 0 and self.text[start - 1] in " \t":
            start -= 1
        starts_line = self.text[start - 1 : start] in ("\r", "\n")
        return (self.newline if starts_line else "") + self.text[start:position]

    @property
    def is_changed(self) -> bool:
        return bool(self._edits) or self._is_reopened

    def reopened(self, file: FilePass) -> "Part":
        """Return a part of `file` whose text has these edits, so that a filter can read them."""
        part = Part(file, self.encoded().decode(), self.member)
        part._is_reopened = self.is_changed
        return part

    def replace(self, start: int, end: int, text: str) -> None:
        """Replace a range of the original text, and any earlier edits inside that range.

        An empty range inserts the text, after what has been inserted there before.
        """
        if text != self.text[start:end]:
            first, last = self._edits_within(start, end)
            self._edits[first:last] = [_Edit(start, end, text)]

    def copy(self, start: int, end: int) -> str:
        """Return a range with the edits inside it, such as a text box that is translated."""
        return "".join(self._pieces(start, end, *self._edits_within(start, end)))

    def encoded(self) -> bytes:
        """Return the whole part with its edits, as UTF-8. Piece by piece takes far less memory."""
        output = io.BytesIO()
        output.writelines(map(str.encode, self._pieces(0, len(self.text), 0, len(self._edits))))
        return output.getvalue()

    def _edits_within(self, start: int, end: int) -> tuple[int, int]:
        """Return the slice of `_edits` for a range. Insertions at its very edges are outside it."""
        first = bisect_left(self._edits, (start, start + 1))
        return first, max(first, bisect_left(self._edits, (end, end)))

    def _pieces(self, start: int, end: int, first: int, last: int) -> Iterator[str]:
        for edit in self._edits[first:last]:
            yield self.text[start : edit.start]
            yield edit.text
            start = edit.end
        yield self.text[start:end]
