"""Apple's `.strings`, and the plurals of its `.stringsdict`."""

import re
from functools import partial

from translator_server.files.encoding import with_surrogates_joined
from translator_server.files.keyed.entries import Entry, xml_group
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.placeholders import PLACEHOLDER
from translator_server.files.kinds.localisation.plural_keys import plural_entry
from translator_server.files.kinds.localisation.plurals import CATEGORIES
from translator_server.files.kinds.localisation.values import C_COMMENT, Value, take_comments
from translator_server.files.passes import Part
from translator_server.files.xml_elements import Element, escape, read_root

_GAP = r"(?:\s|//[^\r\n]*(?![^\r\n])|/\*(?:[^*]|\*(?!/))*\*/)*"
_STRING = r'"(?:[^"\\]|\\.)*"|[\w$:./-]+'
# Matches the comments before an entry, and the entry if one follows: `"key" = "value"; // note`.
# An entry whose key is its text may be just `"key";`.
_ENTRY = re.compile(
    rf"{_GAP}(?:(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;"
    r"(?:[ \t]*//[^\r\n]*)?)?",
    re.DOTALL,
)
# Matches an escape, such as `\U00e9`, `\351` or `\n`.
_ESCAPE = re.compile(r"\\(?:[Uu]([0-9a-fA-F]{4})|([0-7]{1,3})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r"}
_TO_ESCAPE = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\t": r"\t", "\r": r"\r"})
# The values of these keys in a `.stringsdict` are no text.
_TYPE_KEYS = ("NSStringFormatSpecTypeKey", "NSStringFormatValueTypeKey")


def strings_like(part: Part, text: str) -> StringTranslator:
    """Apple formats only a string that has arguments. In any other, `%` is just a sign."""
    is_printf = any(found.startswith("%") for found in PLACEHOLDER.findall(text))
    return StringTranslator(part, has_positions=True, is_printf=is_printf)


def read_strings(part: Part, _: Entry | None) -> Entry:
    root = Entry(0, len(part.text), group="strings", separator=part.newline)
    root.content_start = len(part.text.rstrip())
    position = 0
    while (found := _ENTRY.match(part.text, position)) and found["key"]:
        text = _unquoted(found["value"] or found["key"])
        start, end = found.span("value") if found["value"] else (found.end("key"),) * 2
        write = partial(_quoted, before="" if found["value"] else " = ")
        value = Value(strings_like(part, text), start, end, text, write)
        entry = value.entry(found.start("key"), found.end(), _unquoted(found["key"]))
        entry.value = entry.value if found["value"] else None
        take_comments(part, entry, position, C_COMMENT)
        root.entries.append(entry)
        position = found.end()
    if found and found.end() < len(part.text):
        raise part.file.damaged(f'line {part.line_at(found.end())} is not like "key" = "value";')
    return root


def _unquoted(string: str) -> str:
    def character(escape: re.Match[str]) -> str:
        hexadecimal, octal, letter = escape.groups()
        if letter:
            return _ESCAPED.get(letter, letter)
        return chr(int(hexadecimal, 16) if hexadecimal else int(octal, 8))

    text = string[1:-1] if string.startswith('"') else string
    return with_surrogates_joined(_ESCAPE.sub(character, text))


def _quoted(text: str, before: str) -> str:
    return f'{before}"{text.translate(_TO_ESCAPE)}"'


def read_stringsdict(part: Part, _: Entry | None) -> Entry:
    dictionaries = read_root(part, "plist").elements("dict")
    if len(dictionaries) != 1:
        raise part.file.damaged("its <plist> does not hold one <dict>")
    return xml_group(part, dictionaries[0], _members(part, dictionaries[0]))


def _members(part: Part, dictionary: Element) -> list[Entry]:
    """Return an entry for each key. One for a dictionary stands for all the strings inside it."""
    elements = [each for each in dictionary.elements() if not each.name.startswith("#")]
    if len(elements) % 2 or any(key.name != "key" for key in elements[::2]):
        line = part.line_at(dictionary.start)
        raise part.file.damaged(f"the <dict> on line {line} lacks a key or a value")
    entries = []
    for key, value in zip(elements[::2], elements[1::2], strict=True):
        entry = Entry(key.start, value.end, key.text(), text=value.text())
        entry.is_partial = value.name == "string" and not entry.text
        if value.name == "dict":
            inner = _with_plural(part, _members(part, value))
            entry.text = "\n".join(each.text for each in inner if each.translate)
            entry.translate = partial(_translate_all, inner)
            entry.is_partial = any(each.is_partial for each in inner)
        elif value.name == "string" and entry.text and entry.key not in _TYPE_KEYS:
            place = value.content_start, value.content_end
            entry.translate = Value(strings_like(part, entry.text), *place, entry.text, escape)
        entry.value = value.start, value.end
        entries.append(entry)
    return entries


def _with_plural(part: Part, members: list[Entry]) -> list[Entry]:
    """Return a rule's plural in the place of its forms. A rule by device has an `other` too."""
    forms = {each.key: each for each in members if each.key in CATEGORIES}
    if forms and any(each.text == "NSStringPluralRuleType" for each in members):
        plural = plural_entry(forms, part.space_before(members[-1].start))
        return [plural] if plural else members
    return members


def _translate_all(entries: list[Entry]) -> None:
    for entry in entries:
        if entry.translate:
            entry.translate()
