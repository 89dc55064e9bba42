"""Folds the characters that a text spells another way, such as `&eacute;`, into what they mean."""

import html
import re
from html.entities import html5

from translator_server.messages import TextFormat
from translator_server.text.bounds import scan
from translator_server.text.prose import ATOM, MARKERS, WRAP, Fold, Prose

_SPACE_ENTITIES = ("\u00a0", "\u2002", "\u2003", "\u2009", "\u202f")
# Matches an entity, such as `&eacute;`, `&#233;` or `&#xE9;`.
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][\w.-]{0,40});")
# Also matches the entities that browsers read without a semicolon, such as `&nbsp` and `&amp`.
_HTML_ENTITY = re.compile(rf"{_ENTITY.pattern}|&nbsp|&(?:amp|lt|gt|quot|copy|reg)(?![\w=])")
# Matches a quote behind a backslash, as in `it\'s`, or ICU's doubled apostrophe, as in `it''s`.
_ESCAPED_QUOTE = re.compile(r"""\\(?<!\\\\)['"]|''(?:(?<=\w'')(?=[\w<#])|(?<=\}'')|(?=\{))""")
# Matches white space that a browser shows as one space, such as a line end and its indentation.
_HTML_SPACE = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")


def fold_spellings(prose: Prose, text_format: TextFormat) -> Prose:
    """Fold entities and escaped quotes. Plain text may hold both."""
    entities = scan(_HTML_ENTITY if text_format == "html" else _ENTITY, prose.text)
    prose = prose.folded(Fold(*entity.span(), _meaning(entity[0])) for entity in entities)
    quotes = scan(_ESCAPED_QUOTE, prose.text)
    return prose.folded(Fold(*quote.span(), quote[0][-1]) for quote in quotes)


def fold_html_space(prose: Prose) -> Prose:
    return prose.folded(Fold(*run.span(), " ") for run in scan(_HTML_SPACE, prose.text))


def _meaning(entity: str) -> str:
    """Return the character or marker for an entity. One that a document defines is an atom."""
    character = html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], "")
    if character in _SPACE_ENTITIES:
        return WRAP
    return character if len(character) == 1 and character not in MARKERS else ATOM
