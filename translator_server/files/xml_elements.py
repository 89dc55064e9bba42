"""Reads XML into elements that know their place in the text, so that a filter can splice there.

expat checks that the XML is well formed and resolves its namespaces. It is never shown the
document's DTD, so it has no entity to expand and nothing to fetch.
"""

import html
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat

from translator_server.files.passes import Part

# These are the names of the two kinds of node that are not elements. A processing instruction
# counts as a comment.
COMMENT = "#comment"
ENTITY = "#entity"

_CHUNK_BYTES = 2**18
# Matches something that may stand before the root, such as `<?xml … ?>` or `<!DOCTYPE a [ … ]>`.
_PROLOG_STEP = re.compile(r"\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>", re.DOTALL)
# Told of a DTD that it cannot see, expat reports an unknown entity instead of failing on it.
_UNSEEN_DTD = b'<!DOCTYPE unseen SYSTEM "unseen">'
# Matches a start tag that is known to be well formed, such as `<w:t a=">"/>`. Group 1 is its name.
_START_TAG = re.compile(r"""<([^\s/>]+)[^"'>]*(?:(?:"[^"]*"|'[^']*')[^"'>]*)*>""")
# Matches an attribute with the space before it, such as ` xml:lang="en"`. Group 1 is its name.
_ATTRIBUTE = re.compile(r"""(?<!\s)\s+([^\s=]+)\s*=\s*(?:"[^"]*"|'[^']*')""")
# Matches a namespace's declaration, such as `xmlns:xliff="urn:…"`. The groups are its two sides.
_NAMESPACE = re.compile(r"""(xmlns:[\w.-]+)\s*=\s*["']([^"']*)""")
# Matches a character that XML cannot hold, such as U+0007.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# A parser would read a literal line feed or tab in an attribute as a space.
_IN_ATTRIBUTE = str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


@dataclass(slots=True, eq=False)
class Element:
    # This is the local name, after the prefix that the filter has chosen for its namespace.
    name: str
    # An attribute's key is its local name, after its namespace and a space if it has one.
    attributes: Mapping[str, str]
    parent: "Element | None"
    # The element's start tag reaches from `start` to `content_start`.
    start: int
    content_start: int
    # Its end tag reaches from `content_end` to `end`. For `<a/>`, that range is empty.
    content_end: int = 0
    end: int = 0
    # These are its elements and its text, in order.
    children: list["Element | str"] = field(default_factory=list)

    def get(self, local_name: str) -> str | None:
        for key, value in self.attributes.items():
            if key.rpartition(" ")[2] == local_name:
                return value
        return None

    def elements(self, *names: str) -> list["Element"]:
        """Return the child elements, or those with one of these names."""
        children = [child for child in self.children if isinstance(child, Element)]
        return [child for child in children if child.name in names] if names else children

    def child(self, name: str) -> "Element | None":
        return next(iter(self.elements(name)), None)

    def text(self) -> str:
        """Return all the text inside the element, at any depth."""
        return "".join(c if isinstance(c, str) else c.text() for c in self.children)

    def descendants(self) -> Iterator["Element"]:
        for child in self.elements():
            yield child
            yield from child.descendants()

    def ancestors(self) -> Iterator["Element"]:
        """Yield the enclosing elements, the nearest first. They need not have their children."""
        ancestor = self.parent
        while ancestor:
            yield ancestor
            ancestor = ancestor.parent


def find(
    part: Part, names: Collection[str], prefixes: Mapping[str, str] | None = None
) -> Iterator[Element]:
    """Yield each element with one of these names, whole, as soon as it has ended.

    So a paragraph in a text box comes before the paragraph that holds the box, and the rest of the
    document is never held in memory. `prefixes` maps namespaces to prefixes such as "w:".
    """
    for element in _Reader(part, names, prefixes or {}).read():
        part.position = element.start
        yield element


def read_root(part: Part, name: str) -> Element:
    roots = [element for element in find(part, {name}) if element.parent is None]
    if not roots:
        raise part.file.damaged(f"its root is not <{name}>")
    return roots[0]


def root_start(text: str) -> int:
    """Return the position after an XML document's declaration, comments and DTD."""
    position = 0
    while step := _PROLOG_STEP.match(text, position):
        position = step.end()
    return position


def has_dtd(part: Part) -> bool:
    return "<!DOCTYPE" in part.text[: root_start(part.text)]


def escape(text: str) -> str:
    # A parser would read a literal carriage return as a line feed.
    return html.escape(_FORBIDDEN.sub("", text), quote=False).replace("\r", "&#13;")


def tag_name(part: Part, element: Element) -> str:
    """Return an element's name as the file spells it, with the file's own prefix."""
    tag = _START_TAG.match(part.text, element.start)
    assert tag, "expat has accepted this tag"
    return tag[1]


def tags(part: Part, element: Element) -> tuple[str, str]:
    """Return an element's start tag and end tag, even if the file writes it as `<a/>`."""
    start_tag = part.text[element.start : element.content_start]
    if element.content_end < element.end:
        return start_tag, part.text[element.content_end : element.end]
    return start_tag.removesuffix("/>").rstrip() + ">", f"</{tag_name(part, element)}>"


def with_attributes(start_tag: str, values: Mapping[str, str | None]) -> str:
    """Return a start tag with these attributes set. The value None removes one."""
    unset = dict(values)

    def spelled(name: str) -> str:
        value = unset.pop(name)
        return "" if value is None else f' {name}="{escape(value).translate(_IN_ATTRIBUTE)}"'

    tag = _ATTRIBUTE.sub(lambda old: spelled(old[1]) if old[1] in unset else old[0], start_tag)
    ending = "/>" if tag.endswith("/>") else ">"
    return tag.removesuffix(ending) + "".join(map(spelled, list(unset))) + ending


def set_attributes(part: Part, element: Element, values: Mapping[str, str | None]) -> None:
    if not values:
        return
    start_tag = part.text[element.start : element.content_start]
    part.replace(element.start, element.content_start, with_attributes(start_tag, values))


def change_attributes(
    part: Part,
    element: Element,
    changed: Mapping[str, str | None],
    added: Mapping[str, str] | None = None,
) -> None:
    """Change the attributes with these local names, whatever their prefixes, and add others."""
    names = _ATTRIBUTE.findall(part.text, element.start, element.content_start)
    local_names = {name: name.rpartition(":")[2] for name in names}
    values = {name: changed[local] for name, local in local_names.items() if local in changed}
    set_attributes(part, element, {**values, **(added or {})})


def set_content(part: Part, element: Element, content: str) -> None:
    """Replace the content of an element that has some. `content` is XML."""
    part.replace(element.content_start, element.content_end, content)


def with_child(
    part: Part, element: Element, child: str, before: Collection[str], instead_of: Collection[str]
) -> str:
    """Write an element with a new child, which a schema wants ahead of the children `before`."""
    others = [each for each in element.elements() if each.name not in instead_of]
    written = [part.copy(each.start, each.end) for each in others]
    place = next((i for i, each in enumerate(others) if each.name in before), len(others))
    start_tag, end_tag = tags(part, element)
    return "".join([start_tag, *written[:place], child, *written[place:], end_tag])


def copy_declarations(source: Part, into: Part) -> None:
    """Declare the namespaces and entities that elements copied from `source` may use."""
    old, new = (_START_TAG.match(part.text, root_start(part.text)) for part in (source, into))
    assert old and new, "expat has accepted these tags"
    prolog = source.text[: old.start()]
    if has_dtd(source) and not has_dtd(into):
        into.replace(new.start(), new.start(), prolog[prolog.index("<!DOCTYPE") :])
    declared = dict(_NAMESPACE.findall(new[0]))
    missing = {name: uri for name, uri in _NAMESPACE.findall(old[0]) if name not in declared}
    into.replace(*new.span(), with_attributes(new[0], missing))


class _Reader:
    def __init__(self, part: Part, names: Collection[str], prefixes: Mapping[str, str]) -> None:
        self._part = part
        self._text = part.text
        self._wanted = names
        self._prefixes = prefixes
        # This maps each name as expat gives it to the name that the filter knows.
        self._names: dict[str, str] = {}
        self._open: list[Element] = []
        # This is the outermost wanted element that is open. Only inside it are children kept.
        self._held: Element | None = None
        self._ended: list[Element] = []

        # expat counts bytes, and a part counts characters. These two mark the same place.
        self._position = self._root_start = root_start(part.text)
        self._byte = len(part.text[: self._position].encode())
        self._data = part.text.encode()
        self._parser = expat.ParserCreate(namespace_separator=" ")

    def read(self) -> Iterator[Element]:
        parser = self._parser
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._add
        parser.CommentHandler = lambda _: self._add_node(COMMENT, "-->")
        parser.ProcessingInstructionHandler = lambda *_: self._add_node(COMMENT, "?>")
        parser.SkippedEntityHandler = lambda *_: self._add_node(ENTITY, ";")
        # expat gets this in the place of the prolog.
        stand_in = _UNSEEN_DTD if has_dtd(self._part) else b" "
        self._skipped_bytes = self._byte - len(stand_in)
        try:
            parser.Parse(stand_in, self._byte == len(self._data))
            for start in range(self._byte, len(self._data), _CHUNK_BYTES):
                end = start + _CHUNK_BYTES
                parser.Parse(self._data[start:end], end >= len(self._data))
                yield from self._ended
                self._ended.clear()
        except expat.ExpatError as error:
            if expat.ErrorString(error.code) == expat.errors.XML_ERROR_NO_MEMORY:
                raise MemoryError from None
            line = self._part.line_at(self._root_start) + error.lineno - 1
            place = f"line {line} of {self._part.member}" if self._part.member else f"line {line}"
            cause = f"{place} is not well-formed XML ({expat.ErrorString(error.code)})"
            raise self._part.file.damaged(cause) from None
        finally:
            # The parser and this reader refer to each other, and would keep the text in memory.
            del self._parser

    def _here(self) -> int:
        byte = self._parser.CurrentByteIndex + self._skipped_bytes
        self._position += len(self._data[self._byte : byte].decode())
        self._byte = byte
        return self._position

    def _start(self, full_name: str, attributes: dict[str, str]) -> None:
        name = self._names.get(full_name)
        if name is None:
            namespace, _, local_name = full_name.rpartition(" ")
            name = self._names[full_name] = self._prefixes.get(namespace, "") + local_name
        tag = _START_TAG.match(self._text, self._here())
        assert tag, "expat has accepted this tag"
        element = Element(name, attributes, self._open[-1] if self._open else None, *tag.span())
        self._add(element)
        if self._held is None and name in self._wanted:
            self._held = element
        self._open.append(element)

    def _end(self, _: str) -> None:
        element = self._open.pop()
        if self._held is None:
            return
        if self._text[element.content_start - 2] == "/":
            element.content_end = element.end = element.content_start
        else:
            element.content_end = self._here()
            element.end = self._text.index(">", element.content_end) + 1
        if element.name in self._wanted:
            self._ended.append(element)
        if element is self._held:
            self._held = None

    def _add_node(self, name: str, ending: str) -> None:
        if self._held:
            start = self._here()
            end = self._text.index(ending, start) + len(ending)
            self._add(Element(name, {}, self._open[-1], start, end, end, end))

    def _add(self, child: Element | str) -> None:
        if self._held:
            self._open[-1].children.append(child)
