"""EPUB 2 and 3 books: the chapters, the contents, the title, the language and the direction."""

import posixpath
import re
from contextlib import suppress
from urllib.parse import unquote

from translator_server.errors import UnsupportedFileError
from translator_server.files.direction import new_direction
from translator_server.files.inline import Code, Span, translate_spans, write_spans
from translator_server.files.package import Package, encrypted
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, find, set_attributes, set_content
from translator_server.languages.codes import base_language, is_right_to_left

_PREFIXES = {"http://purl.org/dc/elements/1.1/": "dc:"}
_CONTAINER = "META-INF/container.xml"
_ENCRYPTION = "META-INF/encryption.xml"
# Only these languages are set in columns, whose pages turn from right to left.
_VERTICAL_LANGUAGES = ("ja", "zh")
# These match a value in a style sheet, as in `writing-mode: vertical-rl` and `direction: rtl`.
_VERTICAL = re.compile(r"writing-mode\s*:\s*(vertical-rl|tb-rl)")
_DIRECTION = re.compile(r"(?<![\w-])direction\s*:\s*(ltr|rtl)")


def translate(package: Package) -> None:
    roots = find(package.read(_CONTAINER), {"rootfile"})
    names = dict.fromkeys(root.get("full-path") or "" for root in roots)
    # A book may list other renditions of itself, such as a PDF.
    package_documents = [name for name in names if name.endswith(".opf")] or list(names)[:1]
    if not package_documents:
        raise package.file.damaged(f"its {_CONTAINER} names no book")
    media_types: dict[str, str | None] = {}
    for part in package.edit(package_documents):
        media_types |= _translate_metadata(part)

    def members(*types: str) -> list[str]:
        return [name for name in package.names if media_types.get(name) in types]

    chapters = members("application/xhtml+xml", "text/html")
    if _ENCRYPTION in package.names:
        # A book without DRM may still list its fonts here.
        locked = find(package.read(_ENCRYPTION), {"CipherReference"})
        if {unquote(each.get("URI") or "") for each in locked}.intersection(chapters):
            raise encrypted(package.file.name)
    for part in package.edit(chapters):
        part.replace(0, len(part.text), part.translate(part.text, "html"))
    # EPUB 2 has its contents in a file of this type. In EPUB 3 they are a chapter.
    for part in package.edit(members("application/x-dtbncx+xml")):
        for element in find(part, {"text"}):
            if element.parent and element.parent.name in ("navLabel", "docTitle"):
                _translate_text(part, element)
    if package.file.target and package.file.changes_text:
        _set_direction(package, package_documents, members("text/css"))


def _set_direction(package: Package, package_documents: list[str], sheets: list[str]) -> None:
    target, direction = str(package.file.target), new_direction(package.file)
    if base_language(target) in _VERTICAL_LANGUAGES and not direction:
        return
    for part in package.edit(package_documents):
        for spine in find(part, {"spine"}):
            turning = "rtl" if is_right_to_left(target) else None
            set_attributes(part, spine, {"page-progression-direction": turning})
    # A style sheet that cannot be read is no reason to refuse the book.
    with suppress(UnsupportedFileError):
        for part in package.edit(sheets):
            for mode in _VERTICAL.finditer(part.text):
                part.replace(*mode.span(1), "horizontal-tb")
            for old in _DIRECTION.finditer(part.text):
                part.replace(*old.span(1), direction or old[1])


def _translate_metadata(part: Part) -> dict[str, str | None]:
    """Translate a package document. Return the media type of each member that it lists."""
    folder = posixpath.dirname(str(part.member))
    media_types = {}
    has_language = False
    for element in find(part, {"item", "dc:title", "dc:description", "dc:language"}, _PREFIXES):
        if element.name == "item":
            path = posixpath.join(folder, unquote(element.get("href") or ""))
            media_types[posixpath.normpath(path)] = element.get("media-type")
        elif element.name != "dc:language":
            _translate_text(part, element)
        # The first language is the book's own.
        elif part.file.target and element.children and not has_language:
            has_language = True
            set_content(part, element, escape(part.file.target))
            _set_language(part, element)
    return media_types


def _translate_text(part: Part, element: Element) -> None:
    # A child that is not text is an entity or a comment.
    spans = [
        Span(each if isinstance(each, str) else Code("object", part.text[each.start : each.end]))
        for each in element.children
    ]
    if translated := translate_spans(part, spans):
        set_content(part, element, write_spans(translated))
        _set_language(part, element)


def _set_language(part: Part, element: Element) -> None:
    for each in (element, *element.ancestors()):
        if each.get("lang") and part.file.target:
            set_attributes(part, each, {"xml:lang": part.file.target})
