"""YAML files of strings, such as Rails'. libyaml's events give each value's place in the text."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import yaml

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plural_keys import join_plurals
from translator_server.files.kinds.localisation.values import Value, keep_codes, take_comments
from translator_server.files.passes import Part
from translator_server.languages.codes import is_one_language

_COMMENT = re.compile(r"#[^\r\n]*")
# Matches the comment after a value on its line, or nothing.
_LAST_COMMENT = re.compile(rf"(?:[ \t]+{_COMMENT.pattern})?")
# Matches a value's anchor and tag, such as `&title !!str `, or nothing.
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
# Matches all that leads up to the dash of a list's next item.
_TO_DASH = re.compile(r"(?:[\s:]|#[^\r\n]*|[&!]\S*|---(?=\s))*")
# Matches the shape of a locale, such as `en`, `pt-BR` or Ruby's `:en`. `nav` is no locale.
_LOCALE = re.compile(r":?((?:[a-z]{2}|fil|ckb)(?:[-_][A-Za-z\d]{2,4}){0,2})")
# Matches a symbol of Ruby's, such as `:day`.
_SYMBOL = re.compile(r":\S")
# Matches a character that JSON writes as it is, and that YAML refuses or takes for a line end.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff]")
# YAML 1.1 takes these for booleans, but people mean the words.
_WORDS = ("Yes", "No", "On", "Off", "YES", "NO", "ON", "OFF")
_NULLS = ("~", "null")
_FLOW_SEPARATOR = ", "
# The values of these keys of Rails' are no words.
_RAILS_SETTINGS = (("date", "order"), ("format", "round_mode"), ("time", "am"), ("time", "pm"))
_RAILS_LOCALES = {"zh": "zh-CN", "zh-Hant": "zh-TW"}
_resolve: Callable[..., str] = yaml.resolver.Resolver().resolve


def read(part: Part, source: Entry | None) -> Entry:
    reader = _Reader(part)
    try:
        documents = list(reader.documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise part.file.damaged(f"line {line} is not valid YAML ({error.problem})") from None
    except yaml.reader.ReaderError:
        raise part.file.damaged("it has a control character, which YAML forbids") from None
    if len(documents) == 1:
        root = _under_locale(part, documents[0], reader.root_key, source is None)
    else:
        root = Entry(0, len(part.text), group="---", entries=documents, is_list=True)
        root.separator = f"{part.newline}---{part.newline}"
    join_plurals(part, root, source)
    if source is None:
        keep_codes(root)
    return root


def _under_locale(part: Part, document: Entry, key: tuple[int, int], is_source: bool) -> Entry:
    """Rails keeps all strings under their language. Return that group, or else the document."""
    locales = [
        found[1]
        for entry in document.entries
        if not (entry.is_list or entry.text)
        and (found := _LOCALE.fullmatch(entry.key))
        and is_one_language(found[1])
    ]
    if not locales or len(locales) < len(document.entries):
        return document
    if len(locales) > 1:
        raise part.file.refusal(
            f"{part.file.name} has several languages at its root. Give each a file of its own."
        )
    root, target = document.entries[0], part.file.target
    if target and (is_source or not part.file.is_for_target(locales[0])):
        name = root.key.replace(locales[0], _RAILS_LOCALES.get(target, target))
        # Norwegian's `no` needs quotes.
        written = name if name.startswith(":") else _scalar("", is_in_flow=False, text=name)
        root.translate = partial(part.replace, *key, written) if name != root.key else None
    root.key, root.language = "", locales[0]
    if not root.entries:
        # A new language's file may be just `de:` or `de: {}`.
        root.group = "mapping"
    return root


class _Reader:
    def __init__(self, part: Part) -> None:
        self._part = part
        self._strings = StringTranslator(part)
        self._events: Iterator[Any] = yaml.parse(part.text, yaml.CSafeLoader)
        self._anchors: set[str | None] = set()
        # This is the range of the file's first key.
        self.root_key = 0, 0

    def documents(self) -> Iterator[Entry]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent) and event.end_mark:
                yield self._node(next(self._events), event.end_mark.index, is_in_flow=False)

    def _node(self, event: Any, gap_start: int, is_in_flow: bool) -> Entry:
        """Read the value that starts with this event, and follows `gap_start`."""
        if isinstance(event, yaml.AliasEvent) and event.anchor not in self._anchors:
            raise self._part.file.damaged(f"the alias *{event.anchor} has no anchor")
        self._anchors.add(event.anchor)
        if isinstance(event, yaml.CollectionStartEvent):
            return self._group(event, gap_start)
        text = self._part.text
        start = event.start_mark.index
        # A block of lines ends after its blank lines.
        end = start + len(text[start : event.end_mark.index].rstrip())
        if isinstance(event, yaml.ScalarEvent) and (not event.value or text[start:end] in _NULLS):
            return Entry(start, end)
        if not _is_string(event):
            return Entry(start, end, text=text[start:end], value=(start, end))
        value_start = _matched_end(_PROPERTIES, text, start)
        write = partial(_scalar, text[value_start : event.end_mark.index], is_in_flow)
        value = Value(self._strings, value_start, end, event.value, write)
        entry = value.entry(start, end)
        entry.value = start, end
        if event.anchor:
            # An anchor must not be repeated, so this is no `Value` that a plural could copy.
            entry.translate, entry.is_movable = value.__call__, False
        return entry

    def _group(self, opening: Any, gap_start: int) -> Entry:
        part, is_flow = self._part, opening.flow_style
        group = Entry(opening.start_mark.index, 0)
        group.is_list = isinstance(opening, yaml.SequenceStartEvent)
        group.group = "list" if group.is_list else "mapping"
        group.separator = _FLOW_SEPARATOR
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if group.is_list:
                entry = self._item(event, gap_start, is_flow)
            else:
                entry = self._pair(event, is_flow)
            if not is_flow:
                indent = " " * _column(part, entry.start)
                group.separator = part.newline + indent
                take_comments(part, entry, gap_start, _COMMENT)
                entry.end = _matched_end(_LAST_COMMENT, part.text, entry.end)
            group.entries.append(entry)
            gap_start = entry.end
        group.end = event.end_mark.index if is_flow and event.end_mark else gap_start
        group.start = min([group.start, *(entry.start for entry in group.entries[:1])])
        group.adopt = partial(_adopted, group.separator)
        return group

    def _item(self, event: Any, gap_start: int, is_in_flow: bool) -> Entry:
        if is_in_flow:
            return self._node(event, event.start_mark.index, is_in_flow)
        dash = _matched_end(_TO_DASH, self._part.text, gap_start)
        entry = self._node(event, dash + 1, is_in_flow)
        entry.start = dash
        return entry

    def _pair(self, event: Any, is_in_flow: bool) -> Entry:
        key = self._node(event, event.start_mark.index, is_in_flow)
        if self.root_key == (0, 0):
            self.root_key = key.start, key.end
        entry = self._node(next(self._events), key.end, is_in_flow)
        entry.start, entry.key = key.start, getattr(event, "value", key.text)
        for inner in entry.entries:
            if (entry.key, inner.key) in _RAILS_SETTINGS:
                inner.keep()
        return entry


def _adopted(separator: str, text: str, origin: Entry, is_value: bool) -> str:
    """Respell an entry or a value of `origin` for a group that has this separator."""
    was_flow, is_flow = origin.separator == _FLOW_SEPARATOR, separator == _FLOW_SEPARATOR
    old_indent, indent = origin.separator.lstrip("\r\n"), separator.lstrip("\r\n")
    if was_flow and (is_flow or is_value):
        return text
    if was_flow:
        document = f"[{text} ]" if origin.is_list else f"{{{text} }}"
        return _restyled(document, is_flow).replace("\n", separator)
    if is_flow:
        return _restyled(f"{old_indent}{'- ' if is_value else ''}{text}\n", is_flow)[1:-1]
    return text.replace(f"\n{old_indent}", f"\n{indent}")


def _restyled(document: str, is_flow: bool) -> str:
    """Write a list or a mapping in flow style or in block style, with each string on one line."""
    events: list[Any] = list(yaml.parse(document, yaml.CSafeLoader))
    # The stream and the document start first.
    events[2].flow_style = is_flow
    for event in filter(_is_string, events):
        # A plain string may now need quotes, and must not get a tag with them.
        event.implicit = event.implicit[0], not event.tag
        event.style = '"' if "\n" in event.value else event.style
    return str(yaml.emit(events, allow_unicode=True, width=sys.maxsize)).rstrip()


def _matched_end(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    assert found, "the pattern also matches nothing"
    return found.end()


def _column(part: Part, position: int) -> int:
    return position - part.text.rfind(part.newline[-1], 0, position) - 1


def _is_string(event: Any) -> bool:
    if not isinstance(event, yaml.ScalarEvent):
        return False
    if event.tag:
        return event.tag in ("!", "tag:yaml.org,2002:str")
    return bool(event.style) or event.value in _WORDS or _needs_no_quotes(event.value)


def _needs_no_quotes(text: str) -> bool:
    """Tell whether a plain value is a string, and no number, date, boolean or symbol."""
    tag = _resolve(yaml.ScalarNode, text, (True, False))
    return tag.endswith(":str") and not _SYMBOL.match(text)


def _scalar(original: str, is_in_flow: bool, text: str) -> str:
    """Write a text in the original's style if it then reads the same, and else in double quotes."""
    styled, blank_lines = text, original[len(original.rstrip()) :]
    if original.startswith(("|", ">")):
        styled = _block(original, text)
    elif original.startswith("'"):
        styled = "'" + text.replace("'", "''") + "'"
    keeps_style = not original.startswith('"') and (styled != text or _needs_no_quotes(text))
    document = f"[{styled}]" if is_in_flow else f"- {styled}{blank_lines}"
    if keeps_style and _read_back(document) == [text]:
        return styled
    quoted = json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _block(original: str, text: str) -> str:
    """Write lines under the original's `|` or `>`. After `>`, a line end takes a blank line."""
    header, *lines = original.splitlines(keepends=True)
    newline = header[len(header.rstrip("\r\n")) :]
    first = next((line for line in lines if line.strip()), "")
    indent = first[: len(first) - len(first.lstrip())]
    text = text.rstrip("\n")
    if header.startswith(">"):
        text = re.sub("\n+", "\\g<0>\n", text)
    return header + newline.join(line and indent + line for line in text.split("\n"))


def _read_back(document: str) -> list[str] | None:
    try:
        events = list(yaml.parse(document, yaml.CSafeLoader))
    except yaml.YAMLError:
        return None
    # These are inside the stream, the document and the list.
    return [getattr(event, "value", "") for event in events[3:-3]]
