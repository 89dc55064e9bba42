"""Reads HTML, XML or plain text into prose, by folding its tags, entities and Markdown."""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from translator_server.messages import Item, TextFormat
from translator_server.text.elements import Tag, find_tags
from translator_server.text.markdown import fold_code, fold_emphasis_and_links, may_be_markdown
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    MARKERS,
    OPEN,
    POINT,
    WRAP,
    Fold,
    Prose,
)


def _names(names: str) -> frozenset[str]:
    return frozenset(names.split())


# These elements end a sentence.
_BLOCKS = _names(
    "address article aside blockquote body button caption col colgroup dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li "
    "link main menu meta nav noscript ol optgroup option p pre rt script section select style "
    "summary table tbody td template textarea tfoot th thead title tr ul"
)
# An XML vocabulary may use HTML's other names for anything, so only these are trusted there.
_XML_BLOCKS = _names("p li div")
# These elements of HTML, and from `g` on of XLIFF, are part of a sentence.
_INLINE = _names(
    "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr g x bx ex ph bpt ept mrk pc sc ec"
)
# These elements are kept as they are, with their content.
_KEPT = _names("code pre script style kbd samp var textarea svg math bpt ept ph xliff:g")
# An element is also kept if one of these attributes holds its value.
_KEEPING_VALUES = {
    "translate": "no",
    "its:translate": "no",
    "translatable": "false",
    "mtype": "protected",
    "class": "notranslate",
}
# A link or a superscript that is this long is taken for prose without a look at its content.
_MAX_INSPECTED_CHARACTERS = 1000
_SPACE_ENTITIES = ("\u00a0", "\u2002", "\u2003", "\u2009", "\u202f")

# Matches an attribute, such as `translate="no"`. The groups are its name and its value.
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([\w:-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")
# Matches a tag loosely, such as `<b>`.
_ANY_TAG = re.compile(r"<[^<>]*>")
# Matches a link's text that is itself an address, such as `www.example.org` or `@bob`.
_ADDRESS = re.compile(r"(?:https?://|www\.|[@#])\S+")
# Matches up to the next letter, past white space and a few tags: in ` <b>that`, group 1 is the t.
_NEXT_LETTER = re.compile(r"\s{0,80}(?:<[^<>]{0,200}>){0,4}(\w)")
# Matches the start of a link that follows at once, such as ` <a href`.
_NEXT_LINK = re.compile(r"\s{0,80}<a[\s>]", re.IGNORECASE)
# Matches an entity, such as `&eacute;`, `&#233;` or `&#xE9;`.
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][\w.-]{0,40});")
# Also matches the entities that browsers read without a semicolon, such as `&nbsp` and `&amp`.
_HTML_ENTITY = re.compile(rf"{_ENTITY.pattern}|&nbsp|&(?:amp|lt|gt|quot|copy|reg)(?![\w=])")
# Matches a whole menu label with an access key, such as `Save &As` or `E&xit`, but not "AT&T" or
# "Drag&drop". Group 1 is the ampersand, and group 2 is the rest of its word.
_ACCESS_KEY_LABEL = re.compile(
    r"(?:[\w'-]+ ){0,5}(?:[A-Z][a-z]?(?=&[a-z]))?(&)([^\W\d_]+)(?: [\w'-]+){0,5}[.…:?]{0,3}"
)
# Matches a quote behind a backslash, as in `it\'s`.
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)\\(['"])""")
# Matches our own marker characters, such as U+FDD0, where the user's text happens to hold them.
_LITERAL_MARKERS = re.compile(f"[{MARKERS}]+")
# Matches white space that a browser shows as one space, such as a line end and its indentation.
_HTML_SPACE = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")


def read_markup(item: Item) -> Prose:
    """Fold a text's markup. Plain text may hold tags, entities and Markdown too."""
    text, text_format = item.src, item.format
    prose = Prose(text)
    if not text.isascii():
        literals = _LITERAL_MARKERS.finditer(text)
        prose = prose.folded(Fold(*literal.span(), ATOM) for literal in literals)
    is_markdown = text_format == "text" and may_be_markdown(text)
    # Code goes first, because a tag or an entity inside it is not markup.
    if is_markdown:
        prose = fold_code(prose)
    if "<" in text:
        prose = prose.folded(_tag_folds(prose.text, item))
    if "&" in text:
        entities = (_HTML_ENTITY if text_format == "html" else _ENTITY).finditer(prose.text)
        prose = prose.folded(Fold(*entity.span(), _meaning(entity[0])) for entity in entities)
        if text_format == "text":
            prose = _fold_access_key(prose)
    if "\\" in text:
        quotes = _ESCAPED_QUOTE.finditer(prose.text)
        prose = prose.folded(Fold(*quote.span(), quote[1]) for quote in quotes)
    if text_format == "html":
        prose = prose.folded(Fold(*run.span(), " ") for run in _HTML_SPACE.finditer(prose.text))
    elif is_markdown:
        prose = fold_emphasis_and_links(prose, len(text))
    return prose


def _meaning(entity: str) -> str:
    """Return the character or marker for an entity. One that a document defines is an atom."""
    character = html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], "")
    if character in _SPACE_ENTITIES:
        return WRAP
    return character if len(character) == 1 and character not in MARKERS else ATOM


def _fold_access_key(prose: Prose) -> Prose:
    """Make the `&` of `&File` an opening tag, so that it goes before its word's translation."""
    label = _ACCESS_KEY_LABEL.fullmatch(prose.text)
    if not label:
        return prose
    opening = Fold(*label.span(1), OPEN, pair=label.start(1))
    closing = Fold(label.end(2), label.end(2), CLOSE, pair=label.start(1))
    return prose.folded((opening, closing))


def _tag_folds(text: str, item: Item) -> Iterator[Fold]:
    done = 0
    for tag in find_tags(text, item.format):
        # A fold may cover a whole element, and the tags inside that are skipped.
        if tag.start >= done:
            fold = _tag_fold(tag, text, item)
            done = fold.end
            yield fold


def _tag_fold(tag: Tag, text: str, item: Item) -> Fold:
    """Decide which marker stands for a tag, or for the whole element that it opens."""
    start, end = tag.start, tag.end
    text_format = item.format
    if tag.kind == "declaration":
        return Fold(start, end, BREAK)
    if tag.kind == "comment" or tag.name == "wbr":
        return Fold(start, end, POINT)
    never_splits = tag.name in item.non_splitting_tags
    if tag.name == "br" and tag.name not in item.splitting_tags:
        goes_on = never_splits or _sentence_goes_on(text, start, end)
        return Fold(start, end, WRAP if goes_on else BREAK)
    is_inline = _is_inline(tag.mate if tag.kind == "close" and tag.mate else tag, item)
    if text_format == "text" and not tag.mate:
        # A lone tag in plain text may be a word, as in "wrap it in <p> tags".
        marker = _wordless_marker(text, start, end)
        is_word = marker == ATOM and text[start - 1 : start] == " "
        return Fold(start, end, marker if is_inline or is_word else BREAK)
    is_kept = tag.name in _KEPT or tag.name in item.ignore_tags
    if tag.kind == "open" and (is_kept or _asks_to_be_kept(text[start:end])):
        return _kept_element_fold(tag, text, is_inline)
    if not is_inline:
        return Fold(start, end, BREAK)
    if tag.kind == "empty":
        # XLIFF's `<bx/>` and `<ex/>` are the halves of a pair, and never a word.
        marker = POINT if tag.name in ("bx", "ex") else _wordless_marker(text, start, end)
        return Fold(start, end, marker)
    if tag.mate is None:
        return Fold(start, end, POINT)
    if tag.kind == "close":
        splits = not never_splits and _stands_apart(tag, text)
        return Fold(start, end, BREAK if splits else CLOSE, pair=tag.mate.start)
    return _inline_element_fold(tag, tag.mate, text, text_format)


def _kept_element_fold(opening: Tag, text: str, is_inline: bool) -> Fold:
    start, end = opening.start, opening.element_end
    # An element that was left open must not move, or it would swallow other words.
    if not (is_inline and opening.mate):
        return Fold(start, end, BREAK)
    # XLIFF's `<bpt>` and `<ept>` hold the original document's tags, and no words.
    is_wordless = opening.name in ("bpt", "ept") or opening.mate.start == opening.end
    return Fold(start, end, _wordless_marker(text, start, end) if is_wordless else ATOM)


def _inline_element_fold(opening: Tag, closing: Tag, text: str, text_format: TextFormat) -> Fold:
    """Fold the whole element if it has nothing to translate, and else only its opening tag."""
    start, end = opening.start, opening.element_end
    content_length = closing.start - opening.end
    if opening.name in ("a", "sup") and content_length < _MAX_INSPECTED_CHARACTERS:
        content = _ANY_TAG.sub("", text[opening.end : closing.start])
        # A superscript without letters is a footnote's number or an exponent.
        if opening.name == "sup" and not any(map(str.isalpha, content)):
            return Fold(start, end, POINT)
        if _ADDRESS.fullmatch(content):
            return Fold(start, end, ATOM)
    if content_length == 0:
        # An empty element is an icon or a link's target in HTML, and a placeholder elsewhere.
        marker = POINT if text_format == "html" else _wordless_marker(text, start, end)
        return Fold(start, end, marker)
    return Fold(start, opening.end, OPEN, pair=start)


def _asks_to_be_kept(tag: str) -> bool:
    return "=" in tag and any(
        _KEEPING_VALUES.get(name) in value.strip("\"'").split()
        for name, value in _ATTRIBUTE.findall(tag.lower())
    )


def _is_inline(tag: Tag, item: Item) -> bool:
    """An element with an unknown name is inline if text stands beside it."""
    if tag.name in item.non_splitting_tags:
        return True
    blocks = _XML_BLOCKS if item.format == "xml" else _BLOCKS
    if tag.name in blocks or tag.name in item.splitting_tags:
        return False
    return tag.name in _INLINE or bool(tag.parent and tag.parent.mixed)


def _wordless_marker(text: str, start: int, end: int) -> str:
    """Choose the marker for something with no text of its own, by what it touches.

    It is a word in `see <x/> now`, a point in `see<x/> now`, and a space in `see<x/>now`.
    """
    before, after = text[start - 1 : start], text[end : end + 1]
    if before.isalnum() and after.isalnum():
        return WRAP
    if before.isalnum() or after.isalnum() or before in (".", ",", ";", ")"):
        return POINT
    return ATOM


def _sentence_goes_on(text: str, start: int, end: int) -> bool:
    """Tell whether a sentence goes on past a `<br>`, as in `I never said<br>that`."""
    following = _NEXT_LETTER.match(text, end)
    last = text[max(0, start - 80) : start].rstrip()[-1:]
    return bool(following and following[1].islower() and last not in ".!?:")


def _stands_apart(closing: Tag, text: str) -> bool:
    """Tell whether an inline element is an entry in a row, and so no part of a sentence.

    A menu such as `<a>Home</a> <a>About</a>` is a row, and so is `<b>Home</b><b>About</b>`.
    """
    if closing.name == "a" and closing.parent and not closing.parent.mixed:
        return bool(_NEXT_LINK.match(text, closing.end))
    following = _NEXT_LETTER.match(text, closing.end)
    return bool(
        following
        and text[closing.end] == "<"
        and following[1].isupper()
        and text[closing.start - 1].islower()
    )
