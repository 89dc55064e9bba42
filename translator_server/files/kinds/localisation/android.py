"""Android's string resources: strings, arrays and plurals, with the escapes that aapt2 needs."""

import re
from collections.abc import Iterator
from functools import partial

from translator_server.files.encoding import with_surrogates_joined
from translator_server.files.inline import Code, Span, translate_spans, write_spans
from translator_server.files.keyed.entries import Entry, xml_group
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form, named_forms
from translator_server.files.passes import Part
from translator_server.files.xml_elements import (
    COMMENT,
    Element,
    escape,
    read_root,
    set_attributes,
    set_content,
    tags,
    with_attributes,
)
from translator_server.text.identifiers import codes_in

_RESOURCES = ("string", "string-array", "plurals")
_PLAIN_ATTRIBUTES = {"name", "type", "product", "formatted"}
# These tags of a styled string end a sentence. Any other pair, such as `<b>`, is inside one.
_BLOCKS = ("p", "div", "ul", "li")
# Matches a reference to another resource, such as `@string/title` or `?attr/title`.
_REFERENCE = re.compile(r"\s*[@?]")
# Matches an escape such as `\'` or `\u00e9`, a quotation mark, or a run of white space.
_SYNTAX = re.compile(r'\\(?:u(?P<number>[0-9a-fA-F]{4})|(?P<character>.))|"|[ \t\r\n]+', re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t"}
_TO_ESCAPE = str.maketrans({"\\": r"\\", "'": r"\'", '"': r"\"", "\n": r"\n", "\t": r"\t"})
# Matches a space that Android would merge with the one before it, as the second in `a  b`, or a
# control character, which XML cannot hold.
_AS_NUMBER = re.compile(r"(?<= ) |[\x00-\x1f]")
# Matches a space at a string's very start or end, which Android would trim, as in ` km`.
_OUTER_SPACE = re.compile(r"\A | \Z")
# Matches a placeholder, such as `%1$d`.
_PLACEHOLDER = re.compile(r"%[\d$.,]{0,8}[sdf]")


def read(part: Part, source: Entry | None) -> Entry:
    root = read_root(part, "resources")
    resources = [each for each in root.elements() if _kind(each) in _RESOURCES]
    return xml_group(part, root, [_resource(part, each, source is None) for each in resources])


def _kind(resource: Element) -> str | None:
    return resource.get("type") if resource.name == "item" else resource.name


def _resource(part: Part, element: Element, is_source: bool) -> Entry:
    kind = _kind(element)
    if kind == "string-array":
        items = [_string(part, item) for item in element.elements("item")]
        entry = xml_group(part, element, items)
        entry.is_list = True
    else:
        entry = _string(part, element)
    entry.key = element.get("name") or ""
    variants = kind if kind != "string" else "", element.get("product")
    entry.variant = " ".join(filter(None, variants))
    codes = codes_in((item.text for item in entry.entries), entry.key) if is_source else ()
    for item in entry.entries:
        if item.text in codes:
            item.keep()
    if element.get("translatable") == "false":
        # An existing output must not gain it. So it goes with its own key, which is never added.
        entry.goes_with = entry.key
        entry.keep()
    return entry


def _string(part: Part, element: Element) -> Entry:
    translate = _translate_plurals if element.name == "plurals" else _translate_string
    entry = Entry(element.start, element.end, translate=partial(translate, part, element))
    forms = element.elements("item") if element.name == "plurals" else [element]
    contents = [part.text[form.content_start : form.content_end] for form in forms]
    entry.is_partial = not all(contents)
    entry.text = "\n".join(" ".join(content.split()) for content in contents).strip()
    # An attribute such as `tools:ignore` shows that a string was left empty by choice.
    entry.is_final = not entry.text and not set(element.attributes) <= _PLAIN_ATTRIBUTES
    if entry.text:
        entry.value = element.content_start, element.content_end
    return entry


def _translate_string(part: Part, string: Element) -> None:
    if content := _translated(part, string, None):
        set_content(part, string, content)
        if content.count("%") > 1 and "%" not in string.text() and string.get("name"):
            # aapt2 would take the percent signs that the model wrote for placeholders.
            set_attributes(part, string, {"formatted": "false"})


def _translate_plurals(part: Part, plurals: Element) -> None:
    """Write an item for each of the target's categories."""
    items = plurals.elements("item")
    if not items:
        return
    # Android takes `zero` only in the languages that have such a form.
    sources = {"other": items[-1]} | {
        quantity: item for item in items if (quantity := item.get("quantity")) in ("one", "other")
    }
    texts = {quantity: _plain_text(part, item) for quantity, item in sources.items()}
    written = []
    is_changed = False
    for category, form in named_forms(part, texts).items():
        source = sources[form.source]
        content = _translated(part, source, form)
        is_changed = is_changed or content is not None
        opening, closing = tags(part, source)
        content = content or part.text[source.content_start : source.content_end]
        written.append(with_attributes(opening, {"quantity": category}) + content + closing)
    if is_changed:
        space = part.space_before(items[0].start)
        comments = [each for each in plurals.elements(COMMENT) if each.start > items[0].start]
        written += (part.text[c.start : c.end] for c in comments if c.start < items[-1].end)
        part.replace(items[0].start, items[-1].end, space.join(written))


def _translated(part: Part, string: Element, form: Form | None) -> str | None:
    """Return the content of a string's translation, or None if the string stays as it is."""
    if _REFERENCE.match(string.text()):
        return None
    is_printf = string.get("formatted") != "false" and "%" in string.text()
    if string.elements():
        spans = _StringReader(part).read(string)
        strings = StringTranslator(part, "xml", has_positions=True, is_printf=is_printf)
        translated = translate_spans(part, spans, partial(strings.translate, form=form))
        content = write_spans(translated, lambda text: escape(_escaped(text))) if translated else ""
        return _with_safe_ends(content) or None

    text = _plain_text(part, string)
    strings = StringTranslator(part, has_positions=True, is_printf=is_printf)
    translation = strings.translate(text, form)
    if translation == text:
        return None
    content = _with_safe_ends(_escaped(translation))
    if "<![CDATA[" in part.text[string.start : string.end] and "]]>" not in content:
        return f"<![CDATA[{content}]]>"
    return escape(content)


def _plain_text(part: Part, string: Element) -> str:
    spans = _StringReader(part).read(string)
    return "".join(span.content for span in spans if isinstance(span.content, str))


def _escaped(text: str) -> str:
    return _AS_NUMBER.sub(lambda found: f"\\u{ord(found[0]):04X}", text.translate(_TO_ESCAPE))


def _with_safe_ends(content: str) -> str:
    """Keep a space at either end, and keep a leading `@` or `?` from making a reference."""
    content = _OUTER_SPACE.sub(r"\\u0020", content)
    return f"\\{content}" if content.startswith(("@", "?")) else content


class _StringReader:
    """Reads a string as Android does: outside quotation marks, white space is one space."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._is_quoted = False

    def read(self, string: Element) -> list[Span]:
        children = list(string.children)
        if children and isinstance(children[0], str):
            children[0] = children[0].lstrip(" \t\r\n")
        if children and isinstance(children[-1], str) and not children[-1].endswith("\\ "):
            children[-1] = children[-1].rstrip(" \t\r\n")
        return list(self._spans(children, ()))

    def _spans(self, children: list[Element | str], within: tuple[Code, ...]) -> Iterator[Span]:
        for child in children:
            if isinstance(child, str):
                yield Span(with_surrogates_joined(_SYNTAX.sub(self._meaning, child)), within)
                continue
            written = self._part.text[child.start : child.end]
            # `<xliff:g>` marks what must not change. The pipeline keeps a placeholder anyway, and
            # as text it can be numbered or shown as a count.
            is_kept = child.name == "g" and not _PLACEHOLDER.fullmatch(child.text())
            if is_kept or not child.children:
                roles = {"br": Code("line_break", written), COMMENT: Code("point", written)}
                yield Span(roles.get(child.name) or Code("word", written), within)
            elif child.name in _BLOCKS:
                opening, closing = tags(self._part, child)
                yield Span(Code("break", opening), within)
                yield from self._spans(child.children, within)
                yield Span(Code("break", closing), within)
            else:
                pair = Code("pair", *tags(self._part, child))
                yield from self._spans(child.children, (*within, pair))

    def _meaning(self, syntax: re.Match[str]) -> str:
        if syntax["number"]:
            return chr(int(syntax["number"], 16))
        if syntax["character"]:
            return _ESCAPED.get(syntax["character"], syntax["character"])
        if syntax[0] == '"':
            self._is_quoted = not self._is_quoted
            return ""
        return syntax[0] if self._is_quoted else " "
