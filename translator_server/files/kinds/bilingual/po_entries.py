"""Reads gettext's PO files into entries that know their place in the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from translator_server.files.passes import Part

# Matches a string, such as `"Say \"yes\""`. The group is its content.
_STRING = re.compile(r'"([^"\\\r\n]*(?:\\[^\r\n][^"\\\r\n]*)*)"')
# Matches a comment, such as `#, fuzzy`, or a keyword with its strings, such as `msgstr[0] "Hallo"`.
_STATEMENT = re.compile(
    r"(?P<comment>#[^\r\n]*)\s*"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}\])?|domain)\s*"
    rf"(?P<strings>{_STRING.pattern}(?:\s*{_STRING.pattern})*)\s*"
)
# Matches one byte's escape, such as `\033` or `\x1b`. One group has its digits.
_BYTE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2}))")
# Matches a run of bytes, such as `\303\251`, or another escape, such as `\n`.
_ESCAPE = re.compile(rf"(?:{_BYTE.pattern})+|\\(?P<letter>.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_TO_ESCAPE = str.maketrans(
    {character: f"\\{letter}" for letter, character in _ESCAPED.items()}
    | {'"': '\\"', "\\": "\\\\"}
)
# Matches the line of a text with its line end, such as `one\n`.
_TEXT_LINE = re.compile(r"[^\n]*\n|[^\n]+")

# An entry is known by its `msgctxt` and its `msgid`.
PoKey = tuple[str | None, str | None]


class Value(NamedTuple):
    """The strings after a keyword."""

    text: str
    # The keyword starts at `keyword_start`, and its strings reach from `start` to `end`.
    keyword_start: int
    start: int
    end: int


@dataclass(slots=True)
class PoEntry:
    # The entry starts here, with its first comment.
    start: int
    values: dict[str, Value] = field(default_factory=dict)
    # These are the values of `msgstr`, or of its plural forms.
    targets: list[Value] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    # A new flag goes here: after `#,`, or else where a line of flags belongs.
    flags_start: int = -1

    def text(self, keyword: str) -> str | None:
        return self.values[keyword].text if keyword in self.values else None

    @property
    def key(self) -> PoKey:
        return self.text("msgctxt"), self.text("msgid")

    @property
    def end(self) -> int:
        return self.targets[-1].end


def read_entries(part: Part) -> Iterator[PoEntry]:
    """Yield each entry. Obsolete ones are comments, and their flags belong to no live entry."""
    entry = None
    for statement in _statements(part):
        start = statement.start()
        comment, keyword = statement["comment"] or "", statement["keyword"] or ""
        if entry and entry.targets and not keyword.startswith("msgstr"):
            yield entry
            entry = None
        if comment.startswith("#~") or keyword == "domain":
            entry = None
            continue
        entry = entry or PoEntry(start)
        if comment.startswith("#,"):
            entry.flags.update(flag.strip() for flag in comment[2:].split(","))
            entry.flags_start = start + 2
        elif entry.flags_start < 0 and (keyword or comment.startswith("#|")):
            entry.flags_start = start
        if comment:
            continue
        follows_msgid = keyword not in ("msgctxt", "msgid")
        if keyword in entry.values or follows_msgid != ("msgid" in entry.values):
            raise part.file.damaged(f"the {keyword} on line {part.line_at(start)} is out of place")
        text = _ESCAPE.sub(_unescaped, "".join(_STRING.findall(statement["strings"])))
        entry.values[keyword] = Value(text, start, *statement.span("strings"))
        if keyword.startswith("msgstr"):
            entry.targets.append(entry.values[keyword])
    if entry and entry.targets:
        yield entry
    elif entry and entry.values:
        raise part.file.damaged("its last msgid has no msgstr")


def _statements(part: Part) -> Iterator[re.Match[str]]:
    position = len(part.text) - len(part.text.lstrip())
    while statement := _STATEMENT.match(part.text, position):
        yield statement
        position = statement.end()
    if position < len(part.text):
        line = part.line_at(position)
        raise part.file.damaged(f"line {line} is neither a comment nor a keyword with a string")


def _unescaped(escape: re.Match[str]) -> str:
    if escape["letter"]:
        return _ESCAPED.get(escape["letter"], escape["letter"])
    numbers = _BYTE.findall(escape[0])
    data = bytes(int(octal, 8) % 256 if octal else int(digits, 16) for octal, digits in numbers)
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def quoted(text: str, newline: str) -> str:
    """Write a text of several lines as gettext does, with an empty string before them."""
    lines = [f'"{line.translate(_TO_ESCAPE)}"' for line in _TEXT_LINE.findall(text)]
    return lines[0] if len(lines) == 1 else newline.join(['""', *lines])
