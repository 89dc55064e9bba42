"""Writes new words, from the model or a glossary, so that they cannot be read as markup."""

import re
from collections.abc import Iterable
from html import escape

from translator_server.messages import TextFormat

# Matches a character that XML cannot hold in any spelling, such as U+0001.
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Matches a character that may start or end Markdown's inline syntax, such as `*`.
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<|~]")
# In an ICU message, the apostrophe of `l'{name}` would turn the placeholder into text. Any string
# may be such a message, and a typographic apostrophe is right in all of them.
_QUOTED_BY_ICU = {"text": ("{", "#", "<"), "xml": ("{", "#", "&lt;"), "html": ("{", "#")}


def escaped(words: str, text_format: TextFormat, source: str = "") -> str:
    """Escape the words. In Markdown, a sign that was plain text in their `source` stays so."""
    if text_format == "text":
        return words
    if text_format == "markdown":
        return _MARKDOWN_SIGN.sub(
            lambda sign: sign[0] if sign[0] in source else "\\" + sign[0], words
        )
    return escape(NOT_IN_XML.sub("", words), quote=False)


def escaped_term(translation: str, text_format: TextFormat) -> str:
    """Escape a term's translation, which may come to stand before any of the source's text."""
    written = escaped(translation, text_format)
    if text_format == "xml" and written.endswith("]"):
        # XML allows a bare `>` everywhere but in `]]>`.
        return written[:-1] + "&#93;"
    return written


def joined_safely(parts: Iterable[str], text_format: TextFormat) -> str:
    """Join a translation's words, tags and atoms, so that no two neighbours form new syntax."""
    joined = [""]
    for part in filter(None, parts):
        is_elision = joined[-1] == "'" and joined[-2][-1:].isalpha()
        if is_elision and part.startswith(_QUOTED_BY_ICU.get(text_format, ())):
            joined[-1] = "’"
        elif text_format == "xml" and part[0] == ">" and joined[-1].endswith("]"):
            part = "&gt;" + part[1:]
        joined.append(part)
    return "".join(joined)


def safe_before(following: str, translation: str, source: str) -> str:
    """In an ICU message, the apostrophe that ends `un po'` would quote a brace that follows."""
    is_new = translation.endswith("'") and not translation.endswith("''") and source[-1:] != "'"
    return translation[:-1] + "’" if is_new and following.startswith(("{", "}")) else translation
