"""Finds the tags of HTML or XML and pairs them up, however sloppy they are.

A parser would rewrite what it reads, and might expand entities. This only notes positions.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import regex

from translator_server.errors import BadRequestError
from translator_server.messages import TextFormat

MAX_DEPTH = 200

_VOID = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()  # noqa: SIM905
)
_END_OPTIONAL = frozenset("p li dd dt tr td th option rt rp".split())  # noqa: SIM905
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}\s*>|\Z", re.IGNORECASE) for name in ("script", "style", "textarea")
}
# Repeats are possessive or bounded, so that a tag which never ends costs little.
_MARKUP = regex.compile(
    r"""<(?P<slash>/?)(?P<name>[^\W\d][\w:.-]*+)
        (?:[^<>=]*+=\s*+(?:"[^"]*+"|'[^']*+')?+){0,100}+[^<>]*+>
    | (?P<comment><!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z))
    | <!\[CDATA\[ | \]\]>
    | <!(?:[^<>\["]++|"[^"]*+"){1,100}+(?:\[.*?(?:\]\s*+>|\Z)|>)""",
    regex.VERBOSE | regex.DOTALL,
)
# Stricter, since `a<b and c>d` is no tag in plain text, and `<<name>>` is a placeholder.
_TAG_IN_TEXT = regex.compile(
    r"""<(?!(?<=<<)\w++>>)(?P<slash>/?)(?P<name>[A-Za-z0-9][\w:.-]*+)
        (?:(?=\s[^<>=]*+=)(?:\s++[\w:.@-]++(?:=(?:"[^"]*+"|'[^']*+'|[^\s<>]++))?+){1,100}+)?\s*+/?>
    | (?P<comment><!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->)""",
    regex.VERBOSE,
)


@dataclass(slots=True)
class Tag:
    start: int
    end: int
    # An aside is a comment or a processing instruction.
    kind: Literal["open", "close", "empty", "comment", "declaration"]
    name: str = ""
    parent: "Tag | None" = None
    mate: "Tag | None" = None
    # For an opening tag: where its element ends, closed or not.
    element_end: int = 0
    # Whether text stands directly in the element.
    mixed: bool = False


def find_tags(text: str, text_format: TextFormat) -> list[Tag]:
    """In order. Raises `BadRequestError` past `MAX_DEPTH`, except in plain text."""
    root = Tag(0, 0, "open")
    stack, open_names = [root], Counter[str]()
    tags: list[Tag] = []
    html = text_format != "xml"

    def pop(element_end: int) -> Tag:
        element = stack.pop()
        element.element_end = element_end
        open_names[element.name] -= 1
        return element

    done = 0
    for tag in _scan(text, text_format):
        stack[-1].mixed |= bool(text[done : tag.start].strip())
        done = tag.end
        if tag.kind == "close" and open_names[tag.name]:
            while stack[-1].name != tag.name:
                pop(tag.start)
            tag.mate = pop(tag.end)
            tag.mate.mate = tag
        elif tag.kind == "open" and html and tag.name in _END_OPTIONAL and open_names[tag.name]:
            # `<li>` ends the item before it, with what that left open, unless a list starts anew.
            for depth in range(len(stack) - 1, 0, -1):
                if stack[depth].name in ("ul", "ol", "dl", "table"):
                    break
                if stack[depth].name == tag.name:
                    while len(stack) > depth:
                        pop(tag.start)
                    break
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
    stack[-1].mixed |= bool(text[done:].strip())
    while stack:
        pop(len(text))
    return tags


def _scan(text: str, text_format: TextFormat) -> Iterator[Tag]:
    pattern = _TAG_IN_TEXT if text_format == "text" else _MARKUP
    position = 0
    while found := pattern.search(text, position):
        start, position = found.span()
        name = (found["name"] or "").lower()
        if not name:
            yield Tag(start, position, "comment" if found["comment"] else "declaration")
        elif found["slash"]:
            yield Tag(start, position, "close", name)
        elif text[position - 2] == "/" or (text_format != "xml" and name in _VOID):
            yield Tag(start, position, "empty", name)
        else:
            yield Tag(start, position, "open", name)
            if text_format == "html" and name in _RAW_TEXT_END:
                end = _RAW_TEXT_END[name].search(text, position)
                position = end.start() if end else position
