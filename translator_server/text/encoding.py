"""From the bytes of a file that a person has saved to its text."""

import re

_NOT_ASCII = re.compile(rb"[\x80-\xff]")
# Matches a legacy charset in a PO header, other than Latin-1, which often stands for Windows-1252.
_PO_CHARSET = re.compile(
    rb"(?i)Content-Type: text/plain; charset=(iso-8859-(?:[2-9]|1[3-6])|(?:cp|windows-)125[0-8])\b"
)
_BLOCK_BYTES = 4096


def decode(data: bytes) -> str:
    """Return the text, or raise a ValueError whose message can follow the file's name."""
    import chardet

    # chardet scores only the first 16 KiB, whatever `max_bytes` is, and they may be all ASCII.
    # So it gets the head, where HTML and XML declare an encoding, and the first other letters.
    first = _NOT_ASCII.search(data)
    start = max(1, first.start() // _BLOCK_BYTES if first else 0) * _BLOCK_BYTES
    sample = data[:_BLOCK_BYTES] + data[start : start + chardet.DEFAULT_MAX_BYTES]
    # It does not read a PO file's declaration.
    declared = _PO_CHARSET.search(data, 0, _BLOCK_BYTES)
    encoding = chardet.detect(
        sample,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO,
        include_encodings=("utf-8", "utf-8-sig", declared[1].decode()) if declared else None,
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if first and encoding and not encoding.lower().startswith("utf") and _is_mostly_utf8(data):
        encoding = "utf-8"
    try:
        text = data.decode(encoding) if encoding else "\0"
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"is {str(encoding).upper()}, but line {line} has a byte that is not. Retype that "
            "character, and save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise ValueError("is not text, or is in an unknown encoding. Save it as UTF-8.")
    return text


def _is_mostly_utf8(data: bytes) -> bool:
    """One stray byte makes chardet take UTF-8 for a legacy encoding, which garbles all of it."""
    text = data.decode(errors="replace")
    return 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore"))
