"""Tells a file's kind by its suffix and its first bytes, and refuses kinds that have no filter."""

import json
import re
from pathlib import PurePath

from translator_server.errors import UnsupportedFileError
from translator_server.files.kinds import BY_NAME, BY_SUFFIX, KINDS, Kind
from translator_server.files.package import encrypted
from translator_server.files.xml_elements import root_start
from translator_server.messages import TextFormat

STANDARD_INPUT = "standard input"
# A stream has no name that could be mended, and is taken for text. DeepL's client calls one "file".
_STREAMS = (STANDARD_INPUT, "file")
# A file's kind shows within this many bytes of its start.
_HEAD_BYTES = 2**16
_ZIP = "PK\x03\x04"
# The signature of Office's old formats, and of new ones that have a password.
_COMPOUND_FILE = "\xd0\xcf\x11\xe0"
_PASSWORD_STREAM = "EncryptedPackage".encode("utf-16-le")
# Each refused kind has its suffixes, what it starts with whatever its suffix, and a remedy.
_REFUSED = {
    "RTF": (".rtf", "{\\rtf", "Save it as docx"),
    "TMX": (".tmx", "<tmx", "Export it as XLIFF"),
    "an e-mail": (".eml .msg", None, "Save its text as html or txt"),
    "in an old Office format": (".doc .xls .ppt", _COMPOUND_FILE, "Save it as docx, xlsx or pptx"),
    "a picture": (".png .jpg .jpeg .gif .webp .tif .tiff", "\x89PNG", "Get its text by OCR"),
    "a gzip archive": (".gz", "\x1f\x8b", "Unpack it"),
    "a zip archive": (".zip", None, "Unpack it"),
}
# A zip that comes without a known suffix has one of these in it. An OpenDocument file and an epub
# start with their media type.
_MEMBER_NAMES = {"docx": b"word/document", "pptx": b"ppt/presentation", "xlsx": b"xl/workbook.xml"}
# Matches the start of a web page, such as `<!DOCTYPE html>` or `<?xml version="1.0"?> <html>`.
_HTML_START = re.compile(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+)?html\b", re.IGNORECASE)


def identify(name: str, data: bytes, text_format: TextFormat | None = None) -> Kind:
    """Return a file's kind, or raise an `UnsupportedFileError` that says why it has none.

    With `text_format`, any file that can be taken as plain text or markup is taken as that.
    """
    suffix = PurePath(name).suffix.lower()
    head = _head(data)
    start = head[root_start(head) :]
    if head.startswith(_COMPOUND_FILE) and _PASSWORD_STREAM in data:
        raise encrypted(name)
    for what, (suffixes, signature, _) in _REFUSED.items():
        if suffix in suffixes.split() or (signature and start.startswith(signature)):
            raise _refused(name, what)
    kind = BY_SUFFIX.get(suffix)
    if kind and not kind.may_be_plain:
        return kind
    if head.startswith(_ZIP):
        return _zipped_kind(name, data)

    by_content = next(
        (each for each in KINDS if each.signature and re.match(each.signature, start)), None
    )
    if by_content and not by_content.may_be_plain:
        return by_content
    if text_format:
        return BY_NAME[text_format]
    # Content goes before the suffix only for `.xml`, which may be Android's, and for `.txt`.
    if kind and kind.name not in ("xml", "text"):
        return kind
    if by_content:
        return by_content
    if suffix in ("", ".txt") and _HTML_START.match(head):
        return BY_NAME["html"]
    if kind is None and name not in _STREAMS:
        raise _unknown(name)
    return BY_NAME["xml" if suffix == ".xml" or head.lstrip().startswith("<?xml") else "text"]


def _head(data: bytes) -> str:
    """Decode a file's start well enough to find a signature. Latin-1 keeps each byte as it is."""
    encoding = json.detect_encoding(data)
    return data[:_HEAD_BYTES].decode("latin-1" if encoding == "utf-8" else encoding, "replace")


def _zipped_kind(name: str, data: bytes) -> Kind:
    for kind in KINDS:
        if b"mimetype" + kind.media_type.encode() in data[:200]:
            return kind
    for kind_name, member in _MEMBER_NAMES.items():
        if member in data:
            return BY_NAME[kind_name]
    raise _unknown(name) if PurePath(name).suffix else _refused(name, "a zip archive")


def _refused(name: str, what: str) -> UnsupportedFileError:
    *_, remedy = _REFUSED[what]
    return UnsupportedFileError(f"{name} is {what}, which cannot be translated. {remedy}.")


def _unknown(name: str) -> UnsupportedFileError:
    suffix = PurePath(name).suffix[:20]
    cause = f"is a {suffix} file, which cannot be translated" if suffix else "has no suffix"
    return UnsupportedFileError(
        f"{name} {cause}. Save it as one of: {' '.join(sorted(BY_SUFFIX))}. If all of it is prose, "
        "name it .txt, or pass --format text to the translate command."
    )
