"""Tells whether a translation changes the direction in which a file is read."""

from itertools import islice
from typing import Literal

import regex

from translator_server.files.passes import FilePass
from translator_server.languages.codes import is_right_to_left

Direction = Literal["ltr", "rtl"]

_SAMPLE_UNITS = 500
_SAMPLE_CHARACTERS = 20_000
# Matches what is no prose, such as a tag or a style sheet.
_MARKUP = regex.compile(r"(?s)<(style|script)\b.*?(?:</\1|\Z)|<[^<>]*>|&\w+;")
RIGHT_TO_LEFT_LETTER = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")


def new_direction(file: FilePass) -> Direction | None:
    """Return the target's direction, if most of the source has the other. Reading gets None."""
    if not (file.target and file.changes_text):
        return None
    units = islice(file.results or (), _SAMPLE_UNITS)
    sample = "".join(_MARKUP.sub("", unit.text[:_SAMPLE_CHARACTERS]) for unit in units)
    letters = sum(map(str.isalpha, sample))
    was_right_to_left = 2 * len(RIGHT_TO_LEFT_LETTER.findall(sample)) > letters
    if is_right_to_left(file.target) == was_right_to_left:
        return None
    return "ltr" if was_right_to_left else "rtl"
