"""From a text file's bytes to its text, and from markup to UTF-8 that declares itself so."""

import re

from translator_server.files.passes import FilePass
from translator_server.text import encoding

# Matches `<meta charset="Shift_JIS` and `<?xml version="1.0" encoding="Shift_JIS`.
_ENCODING_DECLARATION = re.compile(
    rb"""<(?:\?xml[^>]{0,200}?encoding|meta[^>]{0,200}?charset)\s*=\s*["']?"""
    rb"(?P<encoding>[\w-]+)",
    re.IGNORECASE,
)


def decode(file: FilePass, data: bytes, name: str) -> str:
    try:
        return encoding.decode(data)
    except ValueError as fault:
        raise file.refusal(f"{name} {fault}") from None


def is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def with_surrogates_joined(text: str) -> str:
    """Some formats escape an emoji as the two halves of a UTF-16 surrogate pair."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def declaring_utf8(markup: bytes) -> bytes:
    """Correct the declared encoding of HTML or XML that has been encoded as UTF-8."""
    declared = _ENCODING_DECLARATION.search(markup)
    if declared is None or declared["encoding"].lower() == b"utf-8":
        return markup
    return markup[: declared.start("encoding")] + b"utf-8" + markup[declared.end() :]
