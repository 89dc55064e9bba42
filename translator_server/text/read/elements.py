"""Finds the tags of HTML or XML and pairs them up, however sloppy the markup is.

A parser would rewrite what it reads, and might expand entities. This scanner only notes positions.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce
from typing import Literal

import regex

from translator_server.errors import BadRequestError
from translator_server.messages import TextFormat
from translator_server.text import bounds
from translator_server.text.bounds import scan, search
from translator_server.text.prose import Span

MAX_DEPTH = 200


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


# These HTML elements have no content and no closing tag.
_VOID = names("area base br col embed hr img input link meta param source track wbr")
# HTML lets the next element of the same name end one of these, as in `<li>one<li>two`.
_END_OPTIONAL = names("p li dd dt tr td th option rt rp")
_CONTAINERS = ("ul", "ol", "dl", "table")
# The content of these elements holds no tags. Each pattern matches its end, such as `</script>`.
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}\s*>", re.IGNORECASE) for name in ("script", "style", "textarea")
}
# Matches what may start a tag, such as `<b`.
_TAG_START = re.compile(r"<[^\s<]|\]\]>")
# Matches an attribute, such as `translate="no"`. The value is in one of the last three groups.
_ATTRIBUTE = re.compile(
    r"""(?<![^\s"'])([\w:-]{1,100})\s{0,100}=\s{0,100}(?:"([^"]*)"?|'([^']*)'?|([^\s>]*))"""
)
# Matches JSX's code in braces, such as `{{color: a > b}}`, to a depth of eight.
JAVASCRIPT = reduce(lambda inner, _: rf"\{{(?:[^{{}}]++|{inner})*+\}}", range(8), "(?!)")
# Every repeat below is possessive or bounded, so that a tag which never ends costs little.
_TAG_IN_MARKUP = regex.compile(
    r"""
    # A tag, such as </p> or <a href='>'>.
      <(?P<slash>/?)(?P<name>[^\W\d][\w:.-]*+)
        (?:[^<>=]*+=\s*+(?:"[^"]*+"|'[^']*+'|JAVASCRIPT)?+){0,100}+[^<>]*+>
    # A comment or a processing instruction, such as <!-- note --> or <?php x ?>.
    | (?P<comment><!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z))
    # Either end of a CDATA section.
    | <!\[CDATA\[ | \]\]>
    # A declaration, such as <!DOCTYPE html>, with any definitions in square brackets.
    | <!(?:[^<>\["]++|"[^"]*+"){1,100}+(?:\[.*?(?:\]\s*+>|\Z)|>)
    """.replace("JAVASCRIPT", JAVASCRIPT),
    regex.VERBOSE | regex.DOTALL,
)
# Plain text needs a stricter pattern: `a<b and c>d` has no tag, and `<<name>>` is a placeholder.
_TAG_IN_TEXT = regex.compile(
    r"""
    # A tag, such as <br /> or <a href="x">. If it has attributes, one of them must have a value.
      <(?!(?<=<<)\w++>>)(?P<slash>/?)(?P<name>[A-Za-z0-9][\w:.-]*+)
        # Games give the tag itself a value, as in <color=#BB0000>.
        (?:=(?:"[^"<>]*+"|[^\s<>]++))?+
        (?:(?=\s[^<>=]*+=)
          (?:\s++[\w:.@-]++(?:=(?:"[^"]*+"|'[^']*+'|JAVASCRIPT(?=[\s/>])|[^\s<>]++))?+){1,100}+
        )?\s*+/?>
    # A comment that is closed, such as <!-- note -->.
    | (?P<comment><!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->)
    """.replace("JAVASCRIPT", JAVASCRIPT),
    regex.VERBOSE,
)


@dataclass(slots=True)
class Tag:
    start: int
    end: int
    # A processing instruction counts as a comment, and either end of CDATA as a declaration.
    kind: Literal["open", "close", "empty", "comment", "declaration"]
    # The name is in lower case.
    name: str = ""
    # This is the opening tag of the enclosing element.
    parent: "Tag | None" = None
    # An opening tag and its closing tag are each other's mate.
    mate: "Tag | None" = None
    # An opening tag's element ends here, whether it was closed or not.
    element_end: int = 0
    # An opening tag's element is mixed if text stands directly in it, outside its children.
    mixed: bool = False


def find_attributes(text: str, tag: Tag) -> dict[str, Span]:
    """Map each name, in lower case, to its value's range without the quotes."""
    attributes: dict[str, Span] = {}
    for found in bounds.counted(scan(_ATTRIBUTE, text, tag.start, tag.end)):
        # As in a browser, the first of two with one name counts.
        attributes.setdefault(found[1].lower(), found.span(found.lastindex or 0))
    return attributes


def find_tags(text: str, text_format: TextFormat) -> list[Tag]:
    """Return the tags in order. Markup, but not plain text, is refused past `MAX_DEPTH`."""
    root = Tag(0, 0, "open")
    # The stack holds the open elements. The counter tells without a search whether a name is open.
    stack = [root]
    open_names = Counter[str]()
    tags: list[Tag] = []
    end_optional = () if text_format == "xml" else _END_OPTIONAL

    def end_element(position: int) -> Tag:
        element = stack.pop()
        element.element_end = position
        open_names[element.name] -= 1
        return element

    def end_previous_item(tag: Tag) -> None:
        """`<li>` ends the item before it and all that it left open, unless a new list has begun."""
        for depth in range(len(stack) - 1, 0, -1):
            if stack[depth].name in _CONTAINERS:
                return
            if stack[depth].name == tag.name:
                while len(stack) > depth:
                    end_element(tag.start)
                return

    request = bounds.current()
    done = 0
    for tag in _scan(text, text_format):
        request.check_markers(len(tags))
        if text[done : tag.start].strip():
            stack[-1].mixed = True
        done = tag.end
        if tag.kind == "close" and open_names[tag.name]:
            # In `<p><i>one</p>`, the `</p>` also ends the `<i>`, which gets no mate.
            while stack[-1].name != tag.name:
                end_element(tag.start)
            tag.mate = end_element(tag.end)
            tag.mate.mate = tag
        elif tag.kind == "open" and tag.name in end_optional and open_names[tag.name]:
            end_previous_item(tag)
        tag.parent = stack[-1]
        if tag.kind == "open" and len(stack) <= MAX_DEPTH:
            stack.append(tag)
            open_names[tag.name] += 1
        elif tag.kind == "open" and text_format != "text":
            raise BadRequestError(
                f"The markup nests more than {MAX_DEPTH} elements deep. "
                "Close the elements that are left open, or send it in parts."
            )
        tags.append(tag)
    if text[done:].strip():
        stack[-1].mixed = True
    while stack:
        end_element(len(text))
    return tags


def _scan(text: str, text_format: TextFormat) -> Iterator[Tag]:
    """Yield the tags in order, not yet related to each other."""
    pattern = _TAG_IN_TEXT if text_format == "text" else _TAG_IN_MARKUP
    poll = bounds.current().poll
    # Plain text has its own vocabularies, in which `<link>` may well be closed.
    is_closed = cache(lambda name: text_format == "text" and f"</{name}>" in text)
    position = 0
    while candidate := search(_TAG_START, text, position):
        found = pattern.match(text, candidate.start())
        if not found:
            poll()
            position = candidate.start() + 1
            continue
        start, position = found.span()
        name = (found["name"] or "").lower()
        if not name:
            yield Tag(start, position, "comment" if found["comment"] else "declaration")
        elif found["slash"]:
            yield Tag(start, position, "close", name)
        elif text[position - 2] == "/" or (
            text_format != "xml" and name in _VOID and not is_closed(name)
        ):
            yield Tag(start, position, "empty", name)
        else:
            yield Tag(start, position, "open", name)
            if text_format == "html" and name in _RAW_TEXT_END:
                end = search(_RAW_TEXT_END[name], text, position)
                position = end.start() if end else len(text)
