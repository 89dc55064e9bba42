"""The table of the kinds of file.

To add a kind, write a filter as `passes.py` describes, or for keyed strings a reader of
`keyed.entries`. List it in `KINDS`, and give it a sample in `tests/support/sample_files.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from translator_server.files.encoding import declaring_utf8, decode
from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Reader
from translator_server.files.kinds import epub, pdf, plain, tables
from translator_server.files.kinds.bilingual import po, qt, xcstrings, xliff
from translator_server.files.kinds.localisation import (
    android,
    apple_strings,
    json_strings,
    properties,
    resx,
    yaml_strings,
)
from translator_server.files.kinds.office import docx, open_document, pptx, xlsx
from translator_server.files.kinds.subtitles import ass, srt_vtt
from translator_server.files.package import Package
from translator_server.files.passes import FilePass, Part
from translator_server.messages import TextFormat

# A filter returns the file with its translations. What it returns from reading is not used.
Filter = Callable[[FilePass, bytes], bytes]
# This gets the original's bytes, and the result in UTF-8.
_Encoding = Callable[[bytes, bytes], bytes]


@dataclass(frozen=True)
class Kind:
    name: str
    suffixes: tuple[str, ...]
    media_type: str
    filter: Filter
    # A regular expression that finds the kind at a file's start, whatever its suffix. In XML it
    # starts at the root.
    signature: str | None = None
    # Whether the user may ask for such a file to be taken as plain text or markup instead.
    may_be_plain: bool = False
    # Whether the filter adds to an existing translation, instead of replacing it.
    merges: bool = False
    # Whether a file keeps its sources beside its translations, so that it can be filled in place.
    is_bilingual: bool = False
    # Whether one file holds the translations into all languages.
    is_multilingual: bool = False


def _zipped(translate: Callable[[Package], None]) -> Filter:
    def run(file: FilePass, data: bytes) -> bytes:
        package = Package(file, data)
        translate(package)
        if file.is_writing:
            return package.written()
        package.verify()
        return data

    return run


def _text(translate: Callable[[Part], Part], encoded: _Encoding | None = None) -> Filter:
    """A file with nothing to change keeps its bytes. Any other becomes UTF-8.

    `encoded` then fits that to the programs that have been reading the original.
    """

    def run(file: FilePass, data: bytes) -> bytes:
        source = Part(file, decode(file, data, file.name))
        part = translate(source)
        if part.is_changed:
            return encoded(file.existing or data, part.encoded()) if encoded else part.encoded()
        return data if part is source or file.existing is None else file.existing

    return run


def _entries(read: Reader, encoded: _Encoding | None = None) -> Filter:
    return _text(partial(translate_entries, read=read), encoded)


def _xml_entries(read: Reader) -> Filter:
    translate = partial(translate_entries, read=read, is_xml=True)
    return _text(translate, lambda _, result: declaring_utf8(result))


def _plain(text_format: TextFormat, suffixes: tuple[str, ...], media_type: str) -> Kind:
    run = partial(plain.translate, text_format)
    return Kind(text_format, suffixes, media_type, run, may_be_plain=True)


def _table(delimiters: str) -> Filter:
    return _text(partial(tables.translate, delimiters), encoded=tables.encoded)


_keyed = partial(Kind, may_be_plain=True, merges=True)
_bilingual = partial(Kind, merges=True, is_bilingual=True)
_multilingual = partial(_bilingual, is_multilingual=True)
_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN_DOCUMENT = "application/vnd.oasis.opendocument."
_translate_open_document = _zipped(open_document.translate)
# Matches `1`, then `00:00:01,000 -->`.
_SUBRIP = r"\d+\s+\d+:\d\d:\d\d[,.]\d+ -->"
# Matches comments, then `msgid "Hello"`, and then `msgstr "Hallo"`.
_PO = r'(?:(?:#.*|msgctxt ".*|\r?)\n)*msgid ".*\n(?:".*\n)*msg(?:str|id_plural)'
_XLIFF = r"<(?:\w+:)?xliff\b"
_ANDROID = r"<resources\b(?s:.*?)<(?:string|plurals)\b"
# Where two signatures match a file, the earlier kind wins.
KINDS = (
    Kind("docx", (".docx",), f"{_OFFICE}wordprocessingml.document", _zipped(docx.translate)),
    Kind("pptx", (".pptx",), f"{_OFFICE}presentationml.presentation", _zipped(pptx.translate)),
    Kind("xlsx", (".xlsx",), f"{_OFFICE}spreadsheetml.sheet", _zipped(xlsx.translate)),
    Kind("odt", (".odt",), f"{_OPEN_DOCUMENT}text", _translate_open_document),
    Kind("odp", (".odp",), f"{_OPEN_DOCUMENT}presentation", _translate_open_document),
    Kind("ods", (".ods",), f"{_OPEN_DOCUMENT}spreadsheet", _translate_open_document),
    Kind("epub", (".epub",), "application/epub+zip", _zipped(epub.translate)),
    Kind("PDF", (".pdf",), "application/pdf", pdf.translate, "%PDF-"),
    Kind("WebVTT", (".vtt",), "text/vtt", _text(srt_vtt.translate_vtt), "WEBVTT"),
    Kind("SubRip", (".srt",), "application/x-subrip", _text(srt_vtt.translate_srt), _SUBRIP),
    Kind("ASS", (".ass", ".ssa"), "text/x-ssa", _text(ass.translate), r"\[Script Info\]"),
    _bilingual("PO", (".po", ".pot"), "text/x-gettext-translation", _text(po.translate), _PO),
    _bilingual(
        "XLIFF", (".xlf", ".xliff"), "application/xliff+xml", _xml_entries(xliff.read), _XLIFF
    ),
    # Qt shares its suffix with TypeScript.
    _bilingual("Qt", (), "application/x-linguist", _xml_entries(qt.read), r"<TS[\s>]"),
    _multilingual("xcstrings", (".xcstrings",), "application/json", _entries(xcstrings.read)),
    _keyed("JSON", (".json", ".jsonc"), "application/json", _entries(json_strings.read)),
    _keyed("ARB", (".arb",), "application/json", _entries(json_strings.read)),
    _keyed("Android", (), "application/xml", _xml_entries(android.read), _ANDROID),
    _keyed("strings", (".strings",), "text/plain", _entries(apple_strings.read_strings)),
    _keyed(
        "stringsdict",
        (".stringsdict",),
        "application/xml",
        _xml_entries(apple_strings.read_stringsdict),
    ),
    _keyed("YAML", (".yml", ".yaml"), "application/yaml", _entries(yaml_strings.read)),
    _keyed(
        "properties", (".properties",), "text/plain", _entries(properties.read, properties.encoded)
    ),
    _keyed("resx", (".resx", ".resw"), "application/xml", _xml_entries(resx.read)),
    _keyed("CSV", (".csv",), "text/csv", _table(",;\t|")),
    _keyed("TSV", (".tsv",), "text/tab-separated-values", _table("\t")),
    _plain("html", (".html", ".htm", ".xhtml"), "text/html"),
    _plain("xml", (".xml",), "application/xml"),
    _plain("markdown", (".md", ".markdown", ".mdx"), "text/markdown"),
    _plain("text", (".txt",), "text/plain"),
)
BY_NAME = {kind.name: kind for kind in KINDS}
BY_SUFFIX = {suffix: kind for kind in KINDS for suffix in kind.suffixes}


def translated_suffix(suffix: str) -> str:
    """A PO template, once translated, is a PO file."""
    return ".po" if suffix.lower() == ".pot" else suffix
