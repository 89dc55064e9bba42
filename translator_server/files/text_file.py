"""Plain text, HTML and XML files: from their bytes to text, and from a translation to bytes."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePath

from translator_server.errors import BadRequestError
from translator_server.files.unsupported import refuse_structured_data, refuse_unsupported_format
from translator_server.messages import TextFormat

# A file's kind shows within this many characters of its start.
_HEAD_LENGTH = 4096
_FORMAT_BY_SUFFIX: dict[str, TextFormat] = {
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".xml": "xml",
}
# Matches `<!DOCTYPE html>` and `<?xml version="1.0"?> <html>`.
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+)?html\b", re.IGNORECASE)
# Matches `<meta charset="Shift_JIS` and `<?xml version="1.0" encoding="Shift_JIS`.
_ENCODING_DECLARATION = re.compile(
    r"""(?P<start><(?:\?xml[^>]{0,200}?encoding|meta[^>]{0,200}?charset)\s*=\s*["']?)"""
    r"(?P<encoding>[\w-]+)",
    re.IGNORECASE,
)
# ISO-2022 starts Japanese or Korean text with this escape. Its bytes are also valid UTF-8.
_ISO_2022_ESCAPE = "\x1b$"


@dataclass(frozen=True)
class TextFile:
    text: str
    format: TextFormat
    # What the user should know about the way that the file was read.
    warning: str | None = None


def read(name: str, data: bytes, text_format: TextFormat | None = None) -> TextFile:
    """Read a file, or raise a `BadRequestError` that says why it cannot be translated.

    Without `text_format`, the format comes from the name's suffix, or else from the content.
    """
    suffix = PurePath(name).suffix.lower()
    # Binary formats are recognised before decoding, and text formats again after it.
    # Latin-1 keeps each byte as one character.
    refuse_unsupported_format(name, suffix, data[:_HEAD_LENGTH].decode("latin-1"))
    if text_format is None:
        refuse_structured_data(name, suffix)
    text, warning = _decode(name, data)
    head = text[:_HEAD_LENGTH]
    refuse_unsupported_format(name, suffix, head)
    return TextFile(text, text_format or _FORMAT_BY_SUFFIX.get(suffix) or _format_of(head), warning)


def to_bytes(translation: str, text_format: TextFormat) -> bytes:
    """Encode a translation as UTF-8, and make its markup declare that."""
    if text_format != "text":
        translation = _ENCODING_DECLARATION.sub(_declare_utf8, translation, count=1)
    return translation.encode()


def _decode(name: str, data: bytes) -> tuple[str, str | None]:
    """Return a file's text, and a warning if nothing in the file confirms its encoding."""
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import any_specified_encoding

    # charset-normalizer tries only the encodings in `cp_isolation`, even if a file declares
    # another. With more than these two, it reads a short "für" as Big5 or as UTF-16.
    unicode_encoding = json.detect_encoding(data).removesuffix("-sig")
    declared = any_specified_encoding(data)
    # Pages that declare Latin-1 hold Windows' quotation marks, and browsers show them.
    legacy_encoding = "cp1252" if declared in (None, "latin_1") else declared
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
        raise BadRequestError(f"{name} is in an encoding that cannot be read. Save it as UTF-8.")
    if "\0" in str(match):
        raise BadRequestError(
            f"{name} has zero bytes, so it is not text, or it is UTF-16 or UTF-32 without a byte "
            "order mark. Save it as UTF-8."
        )
    if match.encoding == "cp1252" and declared is None:
        return str(match), (
            f"{name} is not valid UTF-8, so it was read as Windows-1252 (Western European). "
            "If it is in another encoding, save it as UTF-8."
        )
    return str(match), None


def _format_of(head: str) -> TextFormat:
    if _HTML_START.match(head):
        return "html"
    return "xml" if head.lstrip().startswith("<?xml") else "text"


def _declare_utf8(declaration: re.Match[str]) -> str:
    if declaration["encoding"].lower() == "utf-8":
        return declaration[0]
    return f"{declaration['start']}utf-8"
