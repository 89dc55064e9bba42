"""Adds the missing strings to a translation that already exists, and leaves the rest alone."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from translator_server.errors import UnsupportedFileError
from translator_server.files.encoding import decode
from translator_server.files.passes import FilePass, Part


@dataclass(slots=True)
class Entry:
    """A string, or a group of entries such as a JSON object. Its range includes its key."""

    start: int
    end: int
    # This translates the entry in its part. A group has None.
    translate: Callable[[], None] | None = None
    is_empty: bool = False
    entries: dict[Hashable, "Entry"] = field(default_factory=dict)
    # This is the kind of group that the entry is, such as "{" or "[". A string has none.
    group: str = ""
    # A group's first entry can be inserted here.
    content_start: int = 0
    # The entry is added only if the one with this key is, as a description goes with its string.
    goes_with: Hashable = None


def translate_entries(part: Part, read: Callable[[Part], Entry], separator: str = "") -> Part:
    """Translate a file of keys and strings. Return the part that is to be written.

    That is the existing output, if there is one, with the entries that it lacked.
    """
    source = read(part)
    file = part.file
    if file.existing and file.existing.strip():
        # This pass gives errors the right name. It has no units.
        name = f"The existing translation of {file.name}"
        other = FilePass(name, file.target, file.check, file.hold, warnings=file.warnings)
        into = Part(other, decode(other, file.existing, name))
        existing = read(into)
        if existing.entries and existing.group != source.group:
            raise UnsupportedFileError(f"{name} has another shape. Write to a new file.")
        if existing.entries:
            _merge(part, source, into, existing, separator)
            return into
    _translate_whole(part, source)
    return part


def _translate_whole(part: Part, entry: Entry) -> None:
    if entry.translate:
        part.position = entry.start
        entry.translate()
    for inner in entry.entries.values():
        _translate_whole(part, inner)


def _merge(part: Part, source: Entry, into: Part, existing: Entry, separator: str) -> None:
    """Insert each missing entry after the one that it follows in the source."""
    position = existing.content_start
    added: set[Hashable] = set()
    for key, entry in source.entries.items():
        present = existing.entries.get(key)
        if present is None and (entry.goes_with is None or entry.goes_with in added):
            _translate_whole(part, entry)
            text = part.space_before(entry.start) + part.copy(entry.start, entry.end)
            # A separator stands between two entries, and never before the first or after the last.
            if position > existing.content_start or (added and not existing.entries):
                text = separator + text
            elif existing.entries:
                text += separator
            into.replace(position, position, text.replace(part.newline, into.newline))
            added.add(key)
        elif present is not None:
            position = present.end
            if present.is_empty and not entry.is_empty:
                _translate_whole(part, entry)
                into.replace(present.start, present.end, part.copy(entry.start, entry.end))
            elif present.group and present.group == entry.group:
                _merge(part, entry, into, present, separator)
