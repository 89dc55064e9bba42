"""The kinds of file that translating as prose would damage. Each is refused by its name."""

import re
from typing import NamedTuple

from translator_server.errors import BadRequestError


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    # A regular expression that finds the format in a file's first characters, under any suffix.
    signature: str


# Matches what may stand before an XML file's root, such as `<?xml version="1.0"?> <!-- a -->`.
_XML_PROLOG = r"\A\s*(?:<[?!][^>]*>\s*)*"
_FORMATS = (
    # `msgid "Hello"`, then `msgstr "Hallo"`.
    _Format("PO", (".po", ".pot"), r'(?m:^msgid ".*\s+(?:".*\s+)*msg(?:str|id_plural))'),
    _Format("XLIFF", (".xlf", ".xliff", ".sdlxliff", ".mqxliff"), rf"{_XML_PROLOG}<xliff\b"),
    _Format("TMX", (".tmx",), rf"{_XML_PROLOG}<tmx\b"),
    # `1`, then `00:00:01,000 -->`.
    _Format("SRT", (".srt",), r"\A\s*\d+\s+\d+:\d\d:\d\d[,.]\d+ -->"),
    _Format("WebVTT", (".vtt",), r"\AWEBVTT"),
    _Format("RTF", (".rtf",), r"\A\{\\rtf"),
    _Format("PDF", (".pdf",), r"\A%PDF-"),
    # A zip archive that holds the folder `word/`.
    _Format("docx", (".docx",), r"(?s:\APK\x03\x04.*word/)"),
    # The first bytes of a zip archive, of an old Office file and of a gzip file.
    _Format(
        "an office or archive format",
        (".doc", ".odt", ".xls", ".xlsx", ".ods", ".ppt", ".pptx", ".odp", ".epub", ".zip", ".gz"),
        r"\A(?:PK\x03\x04|\xd0\xcf\x11\xe0|\x1f\x8b)",
    ),
)
_DATA_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".properties", ".strings", ".csv")


def refuse_unsupported_format(name: str, suffix: str, head: str) -> None:
    """Raise if the suffix, or the file's first characters in `head`, show such a format."""
    for known in _FORMATS:
        if suffix in known.suffixes or re.search(known.signature, head):
            raise BadRequestError(
                f"{name} is {known.name}, which this command would damage. "
                "Export it as text or HTML, or point a tool for that format at the server."
            )


def refuse_structured_data(name: str, suffix: str) -> None:
    """Raise for data that is stored as text. The user may still ask for it with `--format`."""
    if suffix in _DATA_SUFFIXES:
        raise BadRequestError(
            f"{name} is {suffix[1:].upper()}, and its keys or separators would be translated too. "
            "Send its strings to the server one by one, or pass --format text."
        )
