"""Plain text, Markdown, HTML and XML. The pipeline reads these itself, so a file is one unit.

Only a long plain text is cut into several, since an item has a limit on its sentences.
"""

import re
from collections.abc import Iterator

from translator_server.files.encoding import declaring_utf8, decode
from translator_server.files.passes import FilePass, Part
from translator_server.messages import TextFormat

_UNIT_CHARACTERS = 100_000
# A unit ends at the first of these that is near: a blank line, a sentence's end, or a line's.
_CUTS = tuple(map(re.compile, (r"\n\r?\n", r"[.!?]\s+(?=[^\sa-z])|[。！？]", r"\r?\n|\r")))


def translate(text_format: TextFormat, file: FilePass, data: bytes) -> bytes:
    part = Part(file, decode(file, data, file.name))
    for start, end in _units(part.text) if text_format == "text" else [(0, len(part.text))]:
        part.position = start
        part.replace(start, end, part.translate(part.text[start:end], text_format))
    return declaring_utf8(part.encoded()) if text_format in ("html", "xml") else part.encoded()


def _units(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for near in range(_UNIT_CHARACTERS, len(text), _UNIT_CHARACTERS):
        cuts = (pattern.search(text, near, near + _UNIT_CHARACTERS // 2) for pattern in _CUTS)
        if cut := next(filter(None, cuts), None):
            yield start, cut.end()
            start = cut.end()
    yield start, len(text)
