"""The `translate` command: one file, or standard input, in this process."""

import codecs
import os
import re
import sys
from pathlib import Path

from tqdm import tqdm

from translator_server.errors import BadRequestError
from translator_server.messages import Call, Item, TextFormat
from translator_server.registry.server import TranslationServer
from translator_server.text.encoding import decode_text

# Formats that translating as prose would damage: their suffixes, and how their content starts.
_REFUSED = {
    "PO": (".po .pot", r'(?m:^msgid ".*\s+(?:".*\s+)*msg(?:str|id_plural))'),
    "XLIFF": (".xlf .xliff .sdlxliff .mqxliff", r"\A\s*(?:<[?!][^>]*>\s*)*<xliff\b"),
    "TMX": (".tmx", r"\A\s*(?:<[?!][^>]*>\s*)*<tmx\b"),
    "SRT": (".srt", r"\A\s*\d+\s+\d+:\d\d:\d\d[,.]\d+ -->"),
    "WebVTT": (".vtt", r"\AWEBVTT"),
    "RTF": (".rtf", r"\A\{\\rtf"),
    "PDF": (".pdf", r"\A%PDF-"),
    "docx": (".docx", r"(?s:\APK\x03\x04.*word/)"),
    "an office or archive format": (
        ".doc .odt .xls .xlsx .ods .ppt .pptx .odp .epub .zip .gz",
        r"\A(?:PK\x03\x04|\xd0\xcf\x11\xe0|\x1f\x8b)",
    ),
}
# Text whose keys and separators would be translated too. `--format` says that this is wanted.
_STRUCTURED = (".json", ".yaml", ".yml", ".toml", ".ini", ".properties", ".strings", ".csv")
_FORMATS: dict[str, TextFormat] = {".html": "html", ".htm": "html", ".xhtml": "html", ".xml": "xml"}
_DECLARED_ENCODING = re.compile(
    r"""(<(?:\?xml[^>]{0,200}?encoding|meta[^>]{0,200}?charset)\s*=\s*["']?)([\w-]+)""",
    re.IGNORECASE,
)
_HEAD = 4096


def translate_file(
    server: TranslationServer,
    file: str | None,
    source: str | None,
    target: str | None,
    text_format: TextFormat | None,
    output: str | None,
) -> None:
    """Writes UTF-8 with the input's line ends, and only once all of it is translated."""
    path = None if file in (None, "-") else Path(str(file))
    destination = None if output in (None, "-") else Path(str(output))
    if destination:
        _check_writable(destination)
    text, text_format = _read(path, text_format)
    item = Item(text, source=source, target=target, format=text_format)
    call = Call(stall_timeout=server.config.limits.request_timeout)
    parts = []
    # The bar counts characters, taking the translation to be as long as its source.
    with tqdm(total=len(text), unit="char", unit_scale=True, disable=None, leave=False) as bar:
        for piece in server.stream([item], call):
            parts.append(piece.text)
            bar.update(min(len(piece.text), len(text) - bar.n))
            for notice in piece.result.warnings if piece.result else ():
                bar.write(f"warning ({notice.code}): {notice.message}", file=sys.stderr)
    translation = "".join(parts)
    if text_format != "text":
        translation = _DECLARED_ENCODING.sub(_as_utf8, translation, count=1)
    try:
        if destination:
            destination.write_bytes(translation.encode())
        else:
            sys.stdout.buffer.write(translation.encode())
            sys.stdout.buffer.flush()
    except OSError as error:
        raise BadRequestError(f"Cannot write {output or 'the output'}: {error.strerror}.") from None


def _as_utf8(declaration: re.Match[str]) -> str:
    return declaration[0] if declaration[2].lower() == "utf-8" else f"{declaration[1]}utf-8"


def _check_writable(path: Path) -> None:
    """Before the work, which may take hours."""
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BadRequestError(
            f"Cannot write {path}. Name a file in a folder that you may write to."
        )


def _read(path: Path | None, text_format: TextFormat | None) -> tuple[str, TextFormat]:
    name, suffix = (str(path), path.suffix.lower()) if path else ("standard input", "")
    try:
        data = path.read_bytes() if path else sys.stdin.buffer.read()
    except OSError as error:
        raise BadRequestError(f"Cannot read {name}: {error.strerror}.") from None
    head = data[:_HEAD].decode("latin-1")
    _refuse_known_formats(name, suffix, head)
    if suffix in _STRUCTURED and text_format is None:
        raise BadRequestError(
            f"{name} is {suffix[1:].upper()}, and its keys or separators would be translated too. "
            "Send its strings to the server one by one, or pass --format text."
        )
    try:
        text = decode_text(data)
    except ValueError as error:
        declared = _DECLARED_ENCODING.search(head)
        try:
            encoding = codecs.lookup(declared[2] if declared else "utf-8").name
            # Pages that declare Latin-1 hold Windows' quotation marks, and browsers show them.
            text = data.decode("cp1252" if encoding == "iso8859-1" else encoding)
        except (ValueError, LookupError):
            raise BadRequestError(f"Cannot read {name}: {error}") from None
    if "\0" in text:
        raise BadRequestError(f"{name} has zero bytes, so it is not text. Save it as UTF-8.")
    _refuse_known_formats(name, suffix, text[:_HEAD])
    return text, text_format or _FORMATS.get(suffix) or _sniffed(text[:_HEAD])


def _refuse_known_formats(name: str, suffix: str, head: str) -> None:
    for label, (suffixes, signature) in _REFUSED.items():
        if suffix in suffixes.split() or re.search(signature, head):
            raise BadRequestError(
                f"{name} is {label}, which this command would damage. "
                "Export it as text or HTML, or point a tool for that format at the server."
            )


def _sniffed(head: str) -> TextFormat:
    if re.match(r"\s*(?:<\?xml[^>]*>\s*)?<(?:!doctype\s+)?html\b", head, re.IGNORECASE):
        return "html"
    return "xml" if head.lstrip().startswith("<?xml") else "text"
