"""Reads HTML, XML, or the tags and Markdown in plain text, into prose."""

import html
import re
from collections.abc import Collection, Iterator
from html.entities import html5

from translator_server.messages import TextFormat
from translator_server.text.elements import Tag, find_tags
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


_BLOCKS = _names(
    "address article aside blockquote body button caption col colgroup dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li "
    "link main menu meta nav noscript ol optgroup option p pre rt script section select style "
    "summary table tbody td template textarea tfoot th thead title tr ul"
)
# HTML's, then XLIFF's. Any other element is inline where text stands beside it.
_INLINE = _names(
    "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr g x bx ex ph bpt ept mrk pc sc ec"
)
_KEPT = _names("code pre script style kbd samp var textarea svg math bpt ept ph xliff:g")
_ATTRIBUTE = re.compile(r"""(?<![^\s"'])([\w:-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")
_KEEPING_VALUES = {
    "translate": "no",
    "its:translate": "no",
    "translatable": "false",
    "mtype": "protected",
    "class": "notranslate",
}
_ANY_TAG = re.compile(r"<[^<>]*>")
_ADDRESS = re.compile(r"(?:https?://|www\.|[@#])\S+")
_RUNS_ON = re.compile(r"\s{0,80}(?:<[^<>]{0,200}>){0,4}(\w)")
_NEXT_LINK = re.compile(r"\s{0,80}<a[\s>]", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][\w.-]{0,40});")
# Browsers read these without their semicolon too.
_HTML_ENTITY = re.compile(rf"{_ENTITY.pattern}|&nbsp|&(?:amp|lt|gt|quot|copy|reg)(?![\w=])")
# A menu's label with its access key, as in `&File` and `E&xit`, but not `AT&T` or `Drag&drop`.
_ACCESS_KEY = re.compile(
    r"(?:[\w'-]+ ){0,5}(?:[A-Z][a-z]?(?=&[a-z]))?(&)([^\W\d_]+)(?: [\w'-]+){0,5}[.…:?]{0,3}"
)
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)\\(['"])""")
_OWN_MARKER = re.compile(f"[{MARKERS}]+")
_CODE = re.compile(
    r"(?P<fenced>^[ \t]{0,8}(?P<fence>```|~~~)[^`\n]*\n(?s:.*?)(?:^[ \t]{0,8}(?P=fence)|\Z))"
    r"|(?P<front_matter>\A---\r?\n(?=[\w-]+:)(?:(?:[\w-]+:|[ #-]).*\n|\r?\n){1,200}?---\r?$)"
    r"|(?P<definition>^ {0,3}\[[^\[\]\n]{1,100}\]:(?= +\S*[/.#]\S+(?: +[\"'(]|\s*$)))"
    r"|``[^`\n](?:[^`\n]|`(?!`)){0,500}``|`[^`\n]{1,500}`",
    re.MULTILINE,
)
_MARKDOWN_SIGN = re.compile(r"\][(\[:]|[*_`]|~~|\A---")
_MARKDOWN = (
    re.compile(r"(?<![\w\]])(!?\[)(?!X\d)[^\[\]\n]{1,300}(\]\[[^\[\]\n]{0,100}\])"),
    re.compile(r"(!?\[)[^\[\]\n]{1,300}(\]\((?:[^()\n]|\([^()\n]{0,80}\)){1,2000}\))"),
    re.compile(r"(?<![\w*~])(\*{1,3}|~~)[^\s*~|](?:[^*~\n]{0,300}[^\s*~])?(\1)(?![\w*])"),
    # Not `__init__`, `_TOTAL_` or a part of an address, which are names.
    re.compile(
        rf"(?<![^\s(\"“{MARKERS}])(_(?=[^_\n]{{0,300}}[a-z])|__(?=[^_\n]{{1,300}} ))"
        r"[^\s_](?:[^_\n]{0,300}[^\s_])?(\1)(?![\w/@]|\.\w)"
    ),
)
_HTML_SPACE = re.compile(r"[ \t\r\n\f]{2,}|[\t\r\n\f]")


def read_markup(text: str, text_format: TextFormat, ignore_tags: Collection[str] = ()) -> Prose:
    prose = Prose(text).folded(Fold(*own.span(), ATOM) for own in _OWN_MARKER.finditer(text))
    markdown = text_format == "text" and _MARKDOWN_SIGN.search(text)
    if markdown:
        code = _CODE.finditer(prose.text)
        prose = prose.folded(Fold(*c.span(), BREAK if c.lastgroup else ATOM) for c in code)
    if "<" in text:
        kept = _KEPT | {name.lower() for name in ignore_tags}
        prose = prose.folded(_tags(prose.text, text_format, kept))
    if "&" in text:
        entities = (_HTML_ENTITY if text_format == "html" else _ENTITY).finditer(prose.text)
        prose = prose.folded(Fold(*entity.span(), _meaning(entity[0])) for entity in entities)
        if text_format == "text" and (label := _ACCESS_KEY.fullmatch(prose.text)):
            # As a tag around its word, the sign goes to the start of that word's translation.
            opening = Fold(*label.span(1), OPEN, pair=label.start(1))
            closing = Fold(label.end(2), label.end(2), CLOSE, pair=label.start(1))
            prose = prose.folded((opening, closing))
    if "\\" in text:
        quotes = _ESCAPED_QUOTE.finditer(prose.text)
        prose = prose.folded(Fold(*quote.span(), quote[1]) for quote in quotes)
    if text_format == "html":
        prose = prose.folded(Fold(*run.span(), " ") for run in _HTML_SPACE.finditer(prose.text))
    elif markdown:
        for number, pattern in enumerate(_MARKDOWN, 1):
            prose = prose.folded(
                Fold(*found.span(group), marker, pair=number * len(text) + found.start())
                for found in pattern.finditer(prose.text)
                for group, marker in ((1, OPEN), (2, CLOSE))
            )
    return prose


def _meaning(entity: str) -> str:
    """The character of a standard entity. One that a document defines is never looked up."""
    character = html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], "")
    if character in ("\u00a0", "\u2002", "\u2003", "\u2009", "\u202f"):
        return WRAP
    return character if len(character) == 1 and character not in MARKERS else ATOM


def _tags(text: str, text_format: TextFormat, kept: Collection[str]) -> Iterator[Fold]:
    done = 0
    for tag in find_tags(text, text_format):
        if tag.start >= done:
            fold = _fold(tag, text, text_format, kept)
            done = fold.end
            yield fold


def _fold(tag: Tag, text: str, text_format: TextFormat, kept: Collection[str]) -> Fold:
    start, end = tag.start, tag.end
    if tag.kind in ("comment", "declaration"):
        return Fold(start, end, POINT if tag.kind == "comment" else BREAK)
    if tag.name == "br":
        return Fold(start, end, WRAP if _runs_on(text, start, end) else BREAK)
    if tag.name == "wbr":
        return Fold(start, end, POINT)
    inline = _is_inline(tag.mate if tag.kind == "close" and tag.mate else tag, text_format)
    if text_format == "text" and not tag.mate:
        # As in "wrap it in <p> tags", where the tag is a word.
        marker = _wordless(text, start, end)
        is_word = marker == ATOM and text[start - 1 : start] == " "
        return Fold(start, end, marker if inline or is_word else BREAK)
    if tag.kind == "open" and (tag.name in kept or _asks_to_be_kept(text[start:end])):
        # An element that was left open may not move.
        if not (inline and tag.mate):
            return Fold(start, tag.element_end, BREAK)
        empty = tag.name in ("bpt", "ept") or (tag.mate and tag.mate.start == end)
        return Fold(
            start, tag.element_end, _wordless(text, start, tag.element_end) if empty else ATOM
        )
    if not inline:
        return Fold(start, end, BREAK)
    if tag.kind == "empty":
        return Fold(start, end, POINT if tag.name in ("bx", "ex") else _wordless(text, start, end))
    if tag.mate is None:
        return Fold(start, end, POINT)
    if tag.kind == "close":
        apart = _stands_apart(tag, text)
        return Fold(start, end, BREAK if apart else CLOSE, pair=tag.mate.start)
    if tag.name in ("a", "sup") and tag.mate.start - end < 1000:
        content = _ANY_TAG.sub("", text[end : tag.mate.start])
        if tag.name == "sup" and not any(map(str.isalpha, content)):
            return Fold(start, tag.element_end, POINT)
        if _ADDRESS.fullmatch(content):
            return Fold(start, tag.element_end, ATOM)
    if tag.mate.start == end:
        marker = _wordless(text, start, tag.element_end)
        # An empty element is an icon or an anchor in HTML, and a placeholder elsewhere.
        return Fold(start, tag.element_end, POINT if text_format == "html" else marker)
    return Fold(start, end, OPEN, pair=start)


def _asks_to_be_kept(tag: str) -> bool:
    return "=" in tag and any(
        _KEEPING_VALUES.get(name) in value.strip("\"'").split()
        for name, value in _ATTRIBUTE.findall(tag.lower())
    )


def _is_inline(tag: Tag, text_format: TextFormat) -> bool:
    if tag.name in _BLOCKS and (text_format != "xml" or tag.name in ("p", "li", "div")):
        return False
    return tag.name in _INLINE or bool(tag.parent and tag.parent.mixed)


def _wordless(text: str, start: int, end: int) -> str:
    """Something with no text of its own stands for a word, unless it touches one."""
    before, after = text[start - 1 : start].isalnum(), text[end : end + 1].isalnum()
    if before and after:
        return WRAP
    return POINT if before or after or text[start - 1 : start] in tuple(".,;)") else ATOM


def _runs_on(text: str, start: int, end: int) -> bool:
    """Whether a sentence goes on past a line break."""
    following = _RUNS_ON.match(text, end)
    last = text[max(0, start - 80) : start].rstrip()[-1:]
    return bool(following and following[1].islower() and last not in ".!?:")


def _stands_apart(closing: Tag, text: str) -> bool:
    """Whether the element is one of a row, such as a menu's links, and no part of a sentence."""
    if closing.name == "a" and closing.parent and not closing.parent.mixed:
        return bool(_NEXT_LINK.match(text, closing.end))
    following = _RUNS_ON.match(text, closing.end)
    return bool(
        following
        and text[closing.end] == "<"
        and following[1].isupper()
        and text[closing.start - 1].islower()
    )
