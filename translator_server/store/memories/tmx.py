"""Reads and writes TMX, a unit at a time, so that a file of any size takes little memory.

A text is kept as the XML inside its `<seg>`, with its codes. Notes and properties are left out.
"""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from html import escape
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder, fromstring
from xml.parsers import expat

from translator_server.errors import UnsupportedFileError
from translator_server.languages.codes import best_match
from translator_server.pipeline.memory.matching import MAX_CHARACTERS
from translator_server.text.prose import ATOM, Prose
from translator_server.text.read.syntax.spans import SPANS

ANY_SOURCE = "*all*"
# An export has its units between these two. The first takes the source language.
HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<tmx version="1.4">
<header creationtool="translator-server" creationtoolversion="1" segtype="sentence"
  o-tmf="translator-server" adminlang="en" srclang="{}" datatype="unknown"/>
<body>
"""
TAIL = "</body>\n</tmx>\n"
_CHUNK_CHARACTERS = 2**16
_MAX_UNIT_CHARACTERS = 4 * 2**20
_MAX_DEPTH = 50
_MAX_TEXTS_A_UNIT = 200
# These elements hold the markup of the original document, and no words.
_CODES = ("bpt", "ept", "it", "ut", "ph")
# Matches `<?xml version="1.0" encoding="Shift_JIS`.
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")
# Matches a language's code in lower case, such as `pt-br`.
_LANGUAGE = re.compile(r"[a-z]{2,3}(?:-[a-z0-9]{1,8}){0,4}")
# Matches a date as TMX writes it, such as `20261231T235959Z`.
_DATE = re.compile(r"\d{8}T\d{6}Z")

# A byte that cannot be decoded becomes a character that XML forbids, so the parser names its line.
codecs.register_error("not_xml", lambda error: ("\uffff", error.end))


class Variant(NamedTuple):
    """A unit's text in one language."""

    language: str
    xml: str
    is_source: bool
    # This starts with a date as TMX writes it, or is empty.
    changed: str = ""


# A unit has a text and its translations, the source first. Under `*all*`, each is a source.
Unit = list[Variant]


def read_tmx(path: Path, name: str) -> Iterator[Unit]:
    """A unit that lacks a source or a translation is yielded empty."""
    reader = _Reader(name)
    try:
        with path.open(encoding=_encoding(path), errors="not_xml") as file:
            for chunk in iter(partial(file.read, _CHUNK_CHARACTERS), ""):
                yield from reader.feed(chunk)
        yield from reader.feed("")
    except OSError as error:
        raise UnsupportedFileError(f"{name} cannot be read: {error.strerror}.") from None
    except LookupError:
        raise UnsupportedFileError(f"{name} has an unknown encoding. Save it as UTF-8.") from None


def _encoding(path: Path) -> str:
    """A file that was saved again keeps its old declaration, so its bytes count for more."""
    with path.open("rb") as file:
        head = file.read(200)
    detected, declared = json.detect_encoding(head), _DECLARED_ENCODING.match(head)
    if detected != "utf-8" or not declared or declared[1].lower().startswith(b"utf"):
        return detected
    try:
        with path.open(encoding="utf-8") as file:
            while file.read(_CHUNK_CHARACTERS):
                pass
    except UnicodeDecodeError:
        legacy = codecs.lookup(declared[1].decode()).name
        # Files that declare Latin-1 hold Windows' quotation marks.
        return "cp1252" if legacy == "iso8859-1" else legacy
    return detected


class _Reader:
    def __init__(self, name: str) -> None:
        self._name = name
        # expat fetches nothing by itself, and these handlers stop it before any expansion.
        self._parser = parser = expat.ParserCreate()
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.specified_attributes = parser.buffer_text = True
        parser.StartElementHandler = self._start_root
        parser.EndElementHandler = self._end
        self._source_language = ""
        self._builder = TreeBuilder()
        # This counts the open elements of a unit, and is 0 between units.
        self._depth = 0
        self._units: list[Unit] = []
        self._characters_since_unit = 0

    def feed(self, chunk: str) -> list[Unit]:
        """Return the units that the chunk completes. An empty one ends the file."""
        self._characters_since_unit += len(chunk)
        if self._characters_since_unit > _MAX_UNIT_CHARACTERS:
            self._refuse(f"no unit ends within {_MAX_UNIT_CHARACTERS} characters")
        try:
            self._parser.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            self._refuse(expat.ErrorString(error.code))
        units, self._units = self._units, []
        return units

    def _refuse(self, cause: str) -> NoReturn:
        raise UnsupportedFileError(
            f"{self._name} cannot be read at line {self._parser.CurrentLineNumber}: {cause}. "
            "Repair it, or export it again as TMX in UTF-8."
        )

    def _refuse_entity(self, name: str, *_: object) -> None:
        self._refuse(f"it has the entity '{name[:40]}', and entities are never expanded")

    def _start_root(self, name: str, attributes: dict[str, str]) -> None:
        if name != "tmx":
            self._refuse("its root is not <tmx>")
        self._parser.StartElementHandler = self._start

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if not self._depth:
            if name == "header":
                self._source_language = attributes.get("srclang", "")
            if name != "tu":
                return
            # Each unit has a tree of its own, which is dropped when the next begins.
            self._builder = TreeBuilder()
            self._parser.CharacterDataHandler = self._builder.data
        elif self._depth == _MAX_DEPTH:
            self._refuse("its elements nest too deeply")
        self._depth += 1
        self._builder.start(name, attributes)

    def _end(self, name: str) -> None:
        if self._depth:
            self._depth -= 1
            element = self._builder.end(name)
            if not self._depth:
                self._units.append(_unit(element, element.get("srclang") or self._source_language))
                self._characters_since_unit = 0


def _unit(tu: Element, source_language: str) -> Unit:
    texts = []
    for tuv in tu.findall("tuv"):
        # Before TMX 1.3, the attribute was `lang`.
        language = (tuv.get("xml:lang") or tuv.get("lang", "")).strip().lower().replace("_", "-")
        seg = tuv.find("seg")
        xml = "" if seg is None else _inner_xml(seg)
        if xml.strip() and len(xml) <= MAX_CHARACTERS and _LANGUAGE.fullmatch(language):
            dates = (
                each.get(name) for name in ("changedate", "creationdate") for each in (tuv, tu)
            )
            date = next(filter(None, dates), "")
            texts.append((language, xml, date if _DATE.fullmatch(date) else ""))
    languages = [language for language, _, _ in texts]
    if len(set(languages)) < 2 or len(texts) > _MAX_TEXTS_A_UNIT:
        return []
    is_for_any = source_language.lower() == ANY_SOURCE
    source = best_match(source_language.lower() or languages[0], languages)
    if not source and not is_for_any:
        return []
    unit = [Variant(tag, xml, is_for_any or tag == source, date) for tag, xml, date in texts]
    return sorted(unit, key=lambda variant: not variant.is_source)


def as_xml(text: str) -> str:
    return escape(text, quote=False).replace("\r", "&#13;")


def _inner_xml(element: Element) -> str:
    """Namespaces are not kept, so neither is anything that would name one."""
    xml = as_xml(element.text or "")
    for child in element:
        name = child.tag.replace(":", "_")
        kept = ((key, value) for key, value in child.items() if ":" not in key and key != "xmlns")
        attributes = "".join(f' {key}="{escape(value)}"' for key, value in kept)
        xml += f"<{name}{attributes}>{_inner_xml(child)}</{name}>{as_xml(child.tail or '')}"
    return xml


def as_tu(unit: Unit) -> str:
    is_for_any = all(variant.is_source for variant in unit)
    lines = [f'<tu srclang="{ANY_SOURCE if is_for_any else unit[0].language}">']
    for language, xml, _, changed in unit:
        date = f' changedate="{found[0]}"' if (found := _DATE.match(changed)) else ""
        lines.append(f'  <tuv xml:lang="{language}"{date}><seg>{xml}</seg></tuv>')
    return "\n".join(lines) + "\n</tu>\n"


def plain_text(xml: str) -> str:
    """Return a text as a person would read it: with its placeholders, and no other codes."""
    return _words(fromstring(f"<seg>{xml}</seg>")) if "<" in xml or "&" in xml else xml


def _words(element: Element) -> str:
    text = element.text or ""
    for child in element:
        text += _placeholder(child) if child.tag in _CODES else _words(child)
        text += child.tail or ""
    return text


def tagged_text(xml: str) -> str:
    """Return a text with its codes as tags that the pipeline reads.

    A code has the same tag in a source and in its translation.
    """
    if "<" not in xml and "&" not in xml:
        return xml
    seg = fromstring(f"<seg>{xml}</seg>")
    counts = Counter(map(_markup, seg.iter()))
    numbers = [code.get("x", "") for code in seg.iter("ph")]
    return _tagged(seg, counts, is_reordered=numbers != sorted(numbers))


def _markup(code: Element) -> str:
    return f"{code.tag} {code.get('type')} {code.text if code.tag in _CODES else ''}"


def _tagged(element: Element, counts: Counter[str], is_reordered: bool) -> str:
    text = element.text or ""
    for code in element:
        # `x` pairs the codes of two languages. Without it their markup does, and last their `i`,
        # which some tools count anew in each language.
        repeats = counts[_markup(code)] > 1
        name = code.get("x") or _markup(code) + (code.get("i", "") if repeats else "")
        name = name.encode().hex()
        if code.tag == "bpt":
            text += f'<g id="{name}">'
        elif code.tag == "ept":
            text += "</g>"
        elif code.tag in ("it", "ut"):
            text += f"<!--{name}-->"
        elif code.tag == "ph" or not (code.text or len(code)):
            # Two `%s` that have changed places can be told apart only as tags.
            placeholder = "" if repeats and is_reordered else _placeholder(code)
            text += placeholder or f'<x id="{name}"/>'
        else:
            text += f'<g id="{name}">{_tagged(code, counts, is_reordered)}</g>'
        text += code.tail or ""
    return text


def _placeholder(code: Element) -> str:
    """Return a code's content if the pipeline knows it as a placeholder, as it does `{name}`."""
    content = code.text or ""
    is_known = code.tag == "ph" and "<" not in content and SPANS.fold(Prose(content)).text == ATOM
    return content if is_known else ""
