"""From a text file's bytes to its text, and from markup to UTF-8 that declares itself so."""

import json
import re

from charset_normalizer import from_bytes
from charset_normalizer.utils import any_specified_encoding

from translator_server.files.passes import FilePass
from translator_server.messages import FileWarning

# Matches `<meta charset="Shift_JIS` and `<?xml version="1.0" encoding="Shift_JIS`.
_ENCODING_DECLARATION = re.compile(
    rb"""<(?:\?xml[^>]{0,200}?encoding|meta[^>]{0,200}?charset)\s*=\s*["']?"""
    rb"(?P<encoding>[\w-]+)",
    re.IGNORECASE,
)
# ISO-2022 starts Japanese or Korean text with this escape. Its bytes are also valid UTF-8.
_ISO_2022_ESCAPE = "\x1b$"


def decode(file: FilePass, data: bytes, name: str) -> str:
    """Return a file's text, and warn if nothing in the file confirms its encoding."""
    # charset-normalizer tries only the encodings in `cp_isolation`, even if a file declares
    # another. With more than these two, it reads a short "für" as Big5 or as UTF-16.
    unicode_encoding = json.detect_encoding(data).removesuffix("-sig")
    declared = any_specified_encoding(data)
    # A file that was saved again as Windows-1252 still declares UTF-8. Pages that declare Latin-1
    # hold Windows' quotation marks, and browsers show them.
    is_guess = declared in (None, "utf_8")
    legacy_encoding = "cp1252" if is_guess or declared == "latin_1" else str(declared)
    match = from_bytes(
        data,
        cp_isolation=[unicode_encoding, legacy_encoding],
        # Unicode goes first, because a file that is saved again as UTF-8 keeps its declaration.
        preemptive_behaviour=False,
        # With no sample to score, the first encoding that fits wins. The scores would take some
        # valid UTF-8, such as Markdown with many symbols, for Windows-1252.
        steps=1,
        chunk_size=0,
    ).best()
    if match is None or _ISO_2022_ESCAPE in str(match):
        raise file.refusal(f"{name} is in an encoding that cannot be read. Save it as UTF-8.")
    if "\0" in str(match):
        raise file.refusal(
            f"{name} has zero bytes, so it is not text, or it is UTF-16 or UTF-32 without a byte "
            "order mark. Save it as UTF-8."
        )
    if match.encoding == "cp1252" and is_guess:
        message = (
            f"{name} is not valid UTF-8, so it was read as Windows-1252 (Western European). "
            "If it is in another encoding, save it as UTF-8."
        )
        file.warnings.append(FileWarning("encoding_guessed", message))
    return str(match)


def with_surrogates_joined(text: str) -> str:
    """Some formats escape an emoji as the two halves of a UTF-16 surrogate pair."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def declaring_utf8(markup: bytes) -> bytes:
    """Correct the declared encoding of HTML or XML that has been encoded as UTF-8."""
    declared = _ENCODING_DECLARATION.search(markup)
    if declared is None or declared["encoding"].lower() == b"utf-8":
        return markup
    return markup[: declared.start("encoding")] + b"utf-8" + markup[declared.end() :]
