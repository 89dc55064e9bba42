"""Reads gettext's PO files into entries that know their place in the text."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from translator_server.files.passes import Part

# Matches a comment, a keyword, or a string without escaped quotes, and any white space after it.
# Examples are `#, fuzzy`, `msgstr[0]` and `"Hello"`.
_TOKEN = re.compile(
    r"(?:(?P<comment>#[^\r\n]*)"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}\])?|domain)(?=\s*\")"
    r'|(?P<string>"[^"\r\n]*"))\s*'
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


class _Statement(NamedTuple):
    """A comment, or else a keyword with its value."""

    start: int
    comment: str
    keyword: str
    value: Value | None


@dataclass(slots=True)
class PoEntry:
    # The entry starts here, with its first comment.
    start: int
    values: dict[str, Value] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    # `fuzzy` is inserted here, after `#,`, if the entry has a line of flags.
    flags_start: int | None = None
    # Else a line of flags is inserted here.
    comments_end: int | None = None

    def targets(self) -> list[Value]:
        return [value for keyword, value in self.values.items() if keyword.startswith("msgstr")]

    def text(self, keyword: str) -> str | None:
        return self.values[keyword].text if keyword in self.values else None

    @property
    def key(self) -> PoKey:
        return self.text("msgctxt"), self.text("msgid")

    @property
    def is_header(self) -> bool:
        return self.key == (None, "")

    @property
    def has_translation(self) -> bool:
        return any(target.text for target in self.targets())

    @property
    def end(self) -> int:
        return self.targets()[-1].end


def read_entries(part: Part) -> Iterator[PoEntry]:
    """Yield each entry. Obsolete ones are comments, and their flags belong to no live entry."""
    entry = None
    for start, comment, keyword, value in _statements(part):
        if entry and entry.targets() and not keyword.startswith("msgstr"):
            yield entry
            entry = None
        if comment.startswith("#~") or keyword == "domain":
            entry = None
            continue
        entry = entry or PoEntry(start)
        if comment.startswith("#,"):
            entry.flags.update(flag.strip() for flag in comment[2:].split(","))
            entry.flags_start = start + 2
        elif entry.comments_end is None and (keyword or comment.startswith("#|")):
            entry.comments_end = start
        if value:
            follows_msgid = keyword not in ("msgctxt", "msgid")
            if keyword in entry.values or follows_msgid != ("msgid" in entry.values):
                line = part.line_at(start)
                raise part.file.damaged(f"the {keyword} on line {line} is out of place")
            entry.values[keyword] = value
    if entry and entry.targets():
        yield entry
    elif entry and entry.values:
        raise part.file.damaged("its last msgid has no msgstr")


def _statements(part: Part) -> Iterator[_Statement]:
    # Tokens are found in a copy that has the same positions, and no quote inside a string.
    masked = part.text.replace("\\\\", "__").replace('\\"', "__")
    position = len(masked) - len(masked.lstrip())
    while position < len(masked):
        token = _TOKEN.match(masked, position)
        if token is None or token["string"]:
            line = part.line_at(position)
            raise part.file.damaged(f"line {line} is neither a comment nor a keyword with a string")
        if token["comment"]:
            yield _Statement(position, token["comment"], "", None)
            position = token.end()
            continue
        lines = []
        end = position = token.end()
        while (string := _TOKEN.match(masked, position)) and string["string"]:
            end, position = string.end("string"), string.end()
            lines.append(part.text[string.start() + 1 : end - 1])
        value = Value(_ESCAPE.sub(_unescaped, "".join(lines)), token.start(), token.end(), end)
        yield _Statement(token.start(), "", token["keyword"], value)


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


def find_header(entries: Iterable[PoEntry]) -> PoEntry | None:
    return next((entry for entry in entries if entry.is_header), None)


def header_fields(entries: Iterable[PoEntry]) -> dict[str, str]:
    header = find_header(entries)
    lines = header.targets()[0].text.split("\n") if header else []
    return {name.strip(): value.strip() for name, _, value in (e.partition(":") for e in lines)}


def declared_language(entries: Iterable[PoEntry]) -> str | None:
    """Return the header's language as a code: `de_DE.UTF-8` gives `de_DE`."""
    locale = header_fields(entries).get("Language", "")
    if locale.endswith("@latin"):
        return re.split("[_.@]", locale)[0] + "-Latn"
    return re.split("[.@]", locale)[0] or None


def mark_fuzzy(part: Part, entry: PoEntry) -> None:
    if "fuzzy" in entry.flags:
        return
    if entry.flags_start is not None:
        part.replace(entry.flags_start, entry.flags_start, " fuzzy,")
    elif entry.comments_end is not None:
        part.replace(entry.comments_end, entry.comments_end, f"#, fuzzy{part.newline}")
