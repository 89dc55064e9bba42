"""Reads the output that is to be updated, and refuses one that is not a translation of the file."""

import re

from translator_server.errors import UnsupportedFileError
from translator_server.files.encoding import decode
from translator_server.files.passes import FilePass, Part
from translator_server.languages.detection import other_language

# Matches git's mark of a conflict, which is valid text in a table or in Java's properties.
_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)


class MergeError(UnsupportedFileError):
    """The existing output cannot be merged into. It can only be overwritten."""


def read_existing(file: FilePass) -> Part | None:
    """Return the existing output, if there is one with any text."""
    if file.existing is None:
        return None
    # A pass of its own, so that errors name the output and are `MergeError`s.
    name = f"The existing translation of {file.name}"
    other = FilePass(name, file.target, refusal=MergeError, record=file.record)
    text = decode(other, file.existing, name)
    part = Part(other, text)
    if conflict := _CONFLICT.search(text):
        raise other.damaged(f"line {part.line_at(conflict.start())} starts a merge conflict")
    return part if text.strip() else None


def check_detected_language(reading: FilePass) -> None:
    """This follows the reading pass, because the detector is too large for the child process."""
    if reading.target:
        refuse_if_foreign(reading, other_language(reading.existing_texts, reading.target))


def refuse_if_foreign(file: FilePass, language: str | None) -> None:
    if file.is_foreign(language):
        raise MergeError(
            f"The existing translation of {file.name} is in '{str(language)[:40]}', not in "
            f"'{file.target}'. Check --target and -o."
        )
