"""Adds the missing strings to a translation that already exists, and leaves the rest alone.

Files of keys and strings are merged here. PO and XLIFF hold their sources too, so their filters
bring those up to date first, and then fill the result like any other file.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from translator_server.errors import UnsupportedFileError
from translator_server.files.encoding import decode
from translator_server.files.passes import FilePass, Part
from translator_server.languages.detection import other_language


@dataclass(slots=True)
class Entry:
    """A string, or a group of entries such as a JSON object. Its range includes its key."""

    start: int
    end: int
    # This translates the entry in its part. A group has None.
    translate: Callable[[], None] | None = None
    # Whether the entry holds nothing that would be lost if it were replaced.
    is_empty: bool = False
    entries: dict[Hashable, "Entry"] = field(default_factory=dict)
    # This is the kind of group that the entry is, such as "{" or "[". A string has none.
    group: str = ""
    # A group's first entry can be inserted here.
    content_start: int = 0
    # The entry is added only if the one with this key is, as a description goes with its string.
    goes_with: Hashable = None
    # A string has its text here.
    text: str = ""
    # A file's root has the language that the file says it is in.
    language: str | None = None


class MergeError(UnsupportedFileError):
    """The existing output cannot be merged into. It can only be overwritten."""


def read_existing(file: FilePass) -> Part | None:
    """Return the existing output, if there is one with any text."""
    if file.existing is None:
        return None
    # A pass of its own, so that errors name the output and are `MergeError`s.
    name = f"The existing translation of {file.name}"
    other = FilePass(name, file.target, refusal=MergeError)
    text = decode(other, file.existing, name)
    return Part(other, text) if text.strip() else None


def check_language(file: FilePass, declared: str | None, translations: Iterable[str]) -> None:
    """Refuse an existing output in another language. With no target given, take its language."""
    _refuse_if_foreign(file, declared)
    if not declared and not file.is_writing:
        file.existing_texts = list(translations)
    file.declared_target = declared or file.declared_target


def check_detected_language(reading: FilePass) -> None:
    """This follows the reading pass, because the detector is too large for the child process."""
    if reading.target:
        _refuse_if_foreign(reading, other_language(reading.existing_texts, reading.target))


def _refuse_if_foreign(file: FilePass, language: str | None) -> None:
    if file.is_foreign(language):
        raise MergeError(
            f"The existing translation of {file.name} is in '{str(language)[:40]}', not in "
            f"'{file.target}'. Check --target and -o."
        )


def other_shape(existing: Part) -> MergeError:
    return MergeError(f"{existing.file.name} has another shape. Check -o.")


def translate_entries(part: Part, read: Callable[[Part], Entry], separator: str = "") -> Part:
    """Translate a file of keys and strings. Return the part that is to be written.

    That is the existing output, if there is one, with the entries that it lacked.
    """
    source = read(part)
    if into := read_existing(part.file):
        existing = read(into)
        if not existing.is_empty:
            if existing.group != source.group:
                raise other_shape(into)
            _merge(part, source, into, existing, separator)
            # The detector is slow to load, and is not needed if nothing is to be added.
            translations = _texts(existing) - _texts(source) if part.file.units else ()
            check_language(part.file, existing.language, translations)
            return into
    _translate_whole(part, source)
    return part


def _texts(entry: Entry) -> set[str]:
    return {entry.text}.union(*map(_texts, entry.entries.values()))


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
                text = part.copy(entry.start, entry.end)
                into.replace(present.start, present.end, text.replace(part.newline, into.newline))
            elif present.group and present.group == entry.group:
                _merge(part, entry, into, present, separator)
