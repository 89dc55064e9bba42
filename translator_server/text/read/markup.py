"""Folds the tags of HTML, XML or plain text into markers."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from translator_server.messages import Item, TextFormat
from translator_server.text.identifiers import codes_in_tables
from translator_server.text.prose import ATOM, BREAK, CLOSE, OPEN, POINT, WRAP, Fold, Prose
from translator_server.text.read.elements import Tag, find_attributes, find_tags, names

# These elements end a sentence.
_BLOCKS = names(
    "address article aside blockquote body button caption col colgroup dd details dialog div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hgroup hr html legend li "
    "link main menu meta nav noscript ol optgroup option p pre rt script section select style "
    "summary table tbody td template textarea tfoot th thead title tr ul"
)
# An XML vocabulary may use HTML's other names for anything, so only these are trusted there.
_XML_BLOCKS = names("p li div")
# These names mean a block in any vocabulary. The other blocks may be part of a sentence in plain
# text, as in "Press <button>Save</button> now".
_SURE_BLOCKS = _XML_BLOCKS | names("h1 h2 h3 h4 h5 h6 ul ol table tr td th pre script style")
# These elements of HTML, and from `g` on of XLIFF, are part of a sentence.
_INLINE = names(
    "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr ruby rb g x bx ex ph bpt ept mrk pc sc ec"
)
# These elements are kept as they are, with their content.
_KEPT = names("code pre script style kbd samp var textarea svg math bpt ept ph xliff:g")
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

# Matches a tag loosely, such as `<b>`.
_ANY_TAG = re.compile(r"<[^<>]*>")
# Matches a link's text that is itself an address, such as `www.example.org` or `@bob`.
_ADDRESS = re.compile(r"(?:https?://|www\.|[@#])\S+")
# Matches up to the next letter, past white space and a few tags: in ` <b>that`, group 1 is the t.
_NEXT_LETTER = re.compile(r"\s{0,80}(?:<[^<>]{0,200}>){0,4}(\w)")
# Matches the start of a link that follows at once, such as ` <a href`.
_NEXT_LINK = re.compile(r"\s{0,80}<a[\s>]", re.IGNORECASE)
# Matches the end of words that run on into a tag, as `Press the ` does.
_RUNS_INTO_TAG = re.compile(r"[\w,] \Z")


def fold_tags(prose: Prose, text_format: TextFormat, item: Item) -> Prose:
    """Fold the tags as `text_format` has them. The item names elements that it treats otherwise."""
    return prose.folded(_tag_folds(prose.text, text_format, item))


def _tag_folds(text: str, text_format: TextFormat, item: Item) -> Iterator[Fold]:
    tags = find_tags(text, text_format)
    exceptions = [tag for tag in tags if _asks_to_be_translated(tag, text)]
    # From the closing tag of such an element, its kept ancestor goes on up to this position.
    kept_until: dict[int, int] = {}
    codes = _cells_of_codes(tags, text)
    done = 0
    for tag in tags:
        # A fold may cover a whole element, and the tags inside that are skipped.
        if tag.start < done:
            continue
        if tag.start in kept_until:
            fold = Fold(tag.start, kept_until[tag.start], BREAK)
        elif tag.start in codes:
            fold = Fold(tag.start, tag.element_end, BREAK)
        else:
            fold = _tag_fold(tag, text, text_format, item)
        index = bisect_right(exceptions, tag.start, key=attrgetter("start"))
        inner = exceptions[index] if index < len(exceptions) else None
        if inner and inner.mate and inner.start < fold.end:
            kept_until[inner.mate.start] = fold.end
            fold = Fold(tag.start, inner.end, BREAK)
        done = fold.end
        yield fold
    # Mates refer to each other, which would keep every tag alive until the next full collection.
    for tag in tags:
        tag.mate = None


def _cells_of_codes(tags: list[Tag], text: str) -> set[int]:
    """Return the starts of the tables' cells that hold a code, such as `RED-XL`."""
    contents: dict[int, str] = {}
    # The keys are the starts of a table and of its row.
    rows = defaultdict[tuple[int, int], list[str]](list)
    for cell in tags:
        row = cell.parent
        if cell.kind != "open" or cell.name not in ("td", "th") or not (row and row.parent):
            continue
        table = row.parent
        if table.name in ("thead", "tbody") and table.parent:
            table = table.parent
        is_short = cell.element_end - cell.end < _MAX_INSPECTED_CHARACTERS
        content = _ANY_TAG.sub(" ", text[cell.end : cell.element_end]) if is_short else ""
        contents[cell.start] = content.strip()
        rows[table.start, row.start].append(content)
    codes = codes_in_tables((table, cells) for (table, _), cells in rows.items())
    return {start for start, content in contents.items() if content in codes}


def _tag_fold(tag: Tag, text: str, text_format: TextFormat, item: Item) -> Fold:
    """Decide which marker stands for a tag, or for the whole element that it opens."""
    start, end = tag.start, tag.end
    if tag.kind == "declaration":
        return Fold(start, end, BREAK)
    if tag.kind == "comment" or tag.name == "wbr":
        return Fold(start, end, POINT)
    never_splits = tag.name in item.non_splitting_tags
    if tag.name == "br" and tag.name not in item.splitting_tags:
        goes_on = never_splits or _sentence_goes_on(text, start, end)
        return Fold(start, end, WRAP if goes_on else BREAK)
    if tag.kind == "open" and tag.name in ("rt", "rp") and tag.parent and tag.parent.name == "ruby":
        # The annotation tells how to say the source's word, and so is not translated.
        return Fold(start, tag.element_end, POINT)
    opening = tag.mate if tag.kind == "close" and tag.mate else tag
    is_inline = _is_inline(opening, text, text_format, item)
    if text_format == "text" and not tag.mate:
        # A lone tag in plain text may be a word, as in "wrap it in <p> tags".
        marker = _wordless_marker(text, start, end)
        is_word = marker == ATOM and text[start - 1 : start] == " "
        return Fold(start, end, marker if is_inline or is_word else BREAK)
    if tag.kind == "open" and (is_kept_by_name(tag, item) or asks_to_be_kept(tag, text)):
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


def is_kept_by_name(tag: Tag, item: Item) -> bool:
    return tag.name in _KEPT or tag.name in item.ignore_tags


def asks_to_be_kept(tag: Tag, text: str) -> bool:
    if tag.end - tag.start == len(tag.name) + len("<>"):
        return False
    return any(
        _KEEPING_VALUES[name] in text[start:end][:_MAX_INSPECTED_CHARACTERS].lower().split()
        for name, (start, end) in find_attributes(text, tag).items()
        if name in _KEEPING_VALUES
    )


def _asks_to_be_translated(tag: Tag, text: str) -> bool:
    if not (tag.kind == "open" and tag.mate and "yes" in text[tag.start : tag.end]):
        return False
    start, end = find_attributes(text, tag).get("translate", (0, 0))
    return text[start:end] == "yes"


def _is_inline(tag: Tag, text: str, text_format: TextFormat, item: Item) -> bool:
    """An element with an unknown name is inline if text stands beside it."""
    if tag.name in item.non_splitting_tags:
        return True
    if tag.name in item.splitting_tags:
        return False
    blocks = _XML_BLOCKS if text_format == "xml" else _BLOCKS
    if tag.name in blocks:
        may_be_inline = tag.name == "button" or text_format == "text"
        return may_be_inline and tag.name not in _SURE_BLOCKS and _is_amid_words(tag, text)
    if tag.name in _INLINE:
        return True
    # In `see <b><color=red>this</color></b>`, the text stands beside both elements.
    while (parent := tag.parent) and parent.mate and not (parent.mixed or parent.name in blocks):
        if (tag.start, tag.element_end) != (parent.end, parent.mate.start):
            return False
        tag = parent
    return bool(parent and parent.mixed)


def _is_amid_words(opening: Tag, text: str) -> bool:
    """Tell whether a sentence runs into a closed element, or on from it."""
    if not opening.mate:
        return False
    after = text[opening.element_end : opening.element_end + 2]
    runs_on = after[:1] == " " and after[1:].islower()
    return runs_on or bool(_RUNS_INTO_TAG.match(text, max(0, opening.start - 2), opening.start))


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
