"""Finds the tags of HTML or XML and pairs them up, however sloppy the markup is.

A parser would rewrite what it reads, and might expand entities. This scanner only notes positions.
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

# These HTML elements have no content and no closing tag.
_VOID = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()  # noqa: SIM905
)
# HTML lets the next element of the same name end one of these, as in `<li>one<li>two`.
_END_OPTIONAL = frozenset("p li dd dt tr td th option rt rp".split())  # noqa: SIM905
_CONTAINERS = ("ul", "ol", "dl", "table")
# The content of these elements holds no tags. Each pattern matches its end, such as `</script>`.
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}\s*>|\Z", re.IGNORECASE) for name in ("script", "style", "textarea")
}
# Every repeat below is possessive or bounded, so that a tag which never ends costs little.
_TAG_IN_MARKUP = regex.compile(
    r"""
    # A tag, such as </p> or <a href='>'>.
      <(?P<slash>/?)(?P<name>[^\W\d][\w:.-]*+)
        (?:[^<>=]*+=\s*+(?:"[^"]*+"|'[^']*+')?+){0,100}+[^<>]*+>
    # A comment or a processing instruction, such as <!-- note --> or <?php x ?>.
    | (?P<comment><!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z))
    # Either end of a CDATA section.
    | <!\[CDATA\[ | \]\]>
    # A declaration, such as <!DOCTYPE html>, with any definitions in square brackets.
    | <!(?:[^<>\["]++|"[^"]*+"){1,100}+(?:\[.*?(?:\]\s*+>|\Z)|>)
    """,
    regex.VERBOSE | regex.DOTALL,
)
# Plain text needs a stricter pattern: `a<b and c>d` has no tag, and `<<name>>` is a placeholder.
_TAG_IN_TEXT = regex.compile(
    r"""
    # A tag, such as <br /> or <a href="x">. If it has attributes, one of them must have a value.
      <(?!(?<=<<)\w++>>)(?P<slash>/?)(?P<name>[A-Za-z0-9][\w:.-]*+)
        (?:(?=\s[^<>=]*+=)(?:\s++[\w:.@-]++(?:=(?:"[^"]*+"|'[^']*+'|[^\s<>]++))?+){1,100}+)?\s*+/?>
    # A comment that is closed, such as <!-- note -->.
    | (?P<comment><!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->)
    """,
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

    done = 0
    for tag in _scan(text, text_format):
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
