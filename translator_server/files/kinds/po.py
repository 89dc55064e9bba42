"""gettext's PO and POT files. Each empty `msgstr` is filled, and its entry is marked as fuzzy."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from translator_server.files.app_strings import StringTranslator
from translator_server.files.passes import Part
from translator_server.files.plurals import form_examples, plural_rule

# No language has more plural forms than this.
_MAX_FORMS = 10
_MAX_FLAGS = 100
# In these formats, `%` is syntax.
_PRINTF_FORMATS = {"c", "objc", "python", "php", "perl", "javascript", "java-printf", "ruby", "go"}
# These formats can number their arguments.
_FORMATS_WITH_POSITIONS = _PRINTF_FORMATS - {"python", "go"} | {"python-brace"}

# Matches a comment, a keyword, or a string without escaped quotes, and any white space after it.
# Examples are `#, fuzzy`, `msgstr[0]` and `"Hello"`.
_TOKEN = re.compile(
    r"(?:(?P<comment>#[^\r\n]*)"
    r"|(?P<keyword>msgctxt|msgid_plural|msgid|msgstr(?:\[\d{1,2}\])?|domain)(?=\s*\")"
    r'|(?P<string>"[^"\r\n]*"))\s*'
)
# Matches an escape, such as `\n`, `\"` or `\033`. Group 1 is what follows the backslash.
_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_TO_ESCAPE = str.maketrans(
    {character: f"\\{letter}" for letter, character in _ESCAPED.items()}
    | {'"': '\\"', "\\": "\\\\"}
)
# Matches a header's plural forms, such as `nplurals=2; plural=(n != 1);`.
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(?P<forms>\d{1,2})\s*;\s*plural\s*=(?P<rule>[^;]*)")
# Matches the line of a text with its line end, such as `one\n`.
_TEXT_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class _Value(NamedTuple):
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
    value: _Value | None


@dataclass(slots=True)
class _Entry:
    values: dict[str, _Value] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    # `fuzzy` can be added at the first of these, after `#,`. Else a line for it goes at the second.
    flags_start: int | None = None
    comments_end: int | None = None

    def targets(self) -> list[_Value]:
        return [value for keyword, value in self.values.items() if keyword.startswith("msgstr")]

    @property
    def is_header(self) -> bool:
        return not self.values["msgid"].text and "msgctxt" not in self.values


def translate(part: Part) -> Part:
    entries = list(_entries(part))
    header = next((entry for entry in entries if entry.is_header), None)
    messages = [entry for entry in entries if entry.values["msgid"].text]
    fields = _header_fields(header)
    language = fields.get("Language", "").partition("@")[0]
    part.file.declared_target = language or None
    if all(target.text for entry in messages for target in entry.targets()):
        return part

    # A file without translations may still be a template for another language.
    has_translations = any(target.text for entry in messages for target in entry.targets())
    changes = {"Content-Type": "text/plain; charset=UTF-8"}
    examples = None
    if has_translations or part.file.is_for_target(language):
        part.warn_of_mixed_languages(language)
        examples = _declared_examples(fields.get("Plural-Forms", ""))
    elif part.file.target:
        changes["Language"] = _locale_name(part.file.target)
    has_plurals = "Plural-Forms" in fields or any("msgid_plural" in e.values for e in messages)
    if examples is None and has_plurals:
        rule = plural_rule(part)
        examples = form_examples(rule.expression, len(rule.categories.split()))
        changes["Plural-Forms"] = f"nplurals={len(examples)}; plural=({rule.expression});"

    _write_header(part, header, changes)
    for entry in messages:
        if not all(target.text for target in entry.targets()):
            part.position = entry.values["msgid"].keyword_start
            _fill(part, entry, examples or ())
    return part


def _entries(part: Part) -> Iterator[_Entry]:
    """Yield each entry. Obsolete ones are comments, and their flags belong to no live entry."""
    entry = _Entry()
    count = 0
    for start, comment, keyword, value in _statements(part):
        if entry.targets() and not keyword.startswith("msgstr"):
            yield entry
            entry = _Entry()
            count += 1
            part.file.limit_units(count)
        if comment.startswith("#~") or keyword == "domain":
            entry = _Entry()
        elif comment.startswith("#,"):
            entry.flags.update(flag.strip() for flag in comment[2:].split(",", _MAX_FLAGS))
            entry.flags_start = start + 2
        elif entry.comments_end is None and (keyword or comment.startswith("#|")):
            entry.comments_end = start
        if value and keyword != "domain":
            follows_msgid = keyword not in ("msgctxt", "msgid")
            if keyword in entry.values or follows_msgid != ("msgid" in entry.values):
                line = part.line_at(start)
                raise part.file.damaged(f"the {keyword} on line {line} is out of place")
            entry.values[keyword] = value
    if entry.targets():
        yield entry
    elif entry.values:
        raise part.file.damaged("its last msgid has no msgstr")


def _statements(part: Part) -> Iterator[_Statement]:
    # Tokens are found in a copy that has the same positions, and no quote inside a string.
    masked = part.text.replace("\\\\", "__").replace('\\"', "__")
    position = len(masked) - len(masked.lstrip())
    while position < len(masked):
        part.file.check()
        token = _TOKEN.match(masked, position)
        if token is None or token["string"]:
            line = part.line_at(position)
            raise part.file.damaged(f"line {line} is neither a comment nor a keyword with a string")
        if token["comment"]:
            yield _Statement(position, token["comment"], "", None)
            position = token.end()
            continue
        text = io.StringIO()
        end = position = token.end()
        while (string := _TOKEN.match(masked, position)) and string["string"]:
            end, position = string.end("string"), string.end()
            part.file.limit_string(end - token.end())
            text.write(_ESCAPE.sub(_character, part.text[string.start() + 1 : end - 1]))
        value = _Value(text.getvalue(), token.start(), token.end(), end)
        yield _Statement(token.start(), "", token["keyword"], value)


def _character(escape: re.Match[str]) -> str:
    if escape[1][0] in "01234567":
        return chr(int(escape[1], 8))
    if len(escape[1]) > 1:
        return chr(int(escape[1][1:], 16))
    return _ESCAPED.get(escape[1], escape[1])


def _quoted(text: str, newline: str) -> str:
    """Write a text of several lines as gettext does, with an empty string before them."""
    lines = [f'"{line.translate(_TO_ESCAPE)}"' for line in _TEXT_LINE.findall(text)]
    return lines[0] if len(lines) == 1 else newline.join(['""', *lines])


def _header_fields(header: _Entry | None) -> dict[str, str]:
    lines = header.targets()[0].text.split("\n") if header else []
    return {name.strip(): value.strip() for name, _, value in (e.partition(":") for e in lines)}


def _declared_examples(plural_forms: str) -> tuple[int, ...] | None:
    """Return a number for each form that a header declares, or None if they are not valid."""
    declared = _PLURAL_FORMS.search(plural_forms)
    if declared is None or not 0 < int(declared["forms"]) <= _MAX_FORMS:
        return None
    try:
        return form_examples(declared["rule"], int(declared["forms"]))
    except (ValueError, ZeroDivisionError, SyntaxError):
        return None


def _locale_name(tag: str) -> str:
    """gettext writes `pt_BR`, and names Chinese scripts by a region."""
    return {"zh": "zh_CN", "zh-Hant": "zh_TW", "sr-Latn": "sr@latin"}.get(
        tag, tag.replace("-", "_")
    )


def _write_header(part: Part, header: _Entry | None, changes: dict[str, str]) -> None:
    old = header.targets()[0] if header else None
    lines = [line for line in old.text.split("\n") if line] if old else []
    names = [line.partition(":")[0].strip() for line in lines]
    unchanged = list(lines)
    for name, value in changes.items():
        if name not in names:
            lines.append(f"{name}: {value}")
        elif lines[names.index(name)].lower() != f"{name}: {value}".lower():
            lines[names.index(name)] = f"{name}: {value}"
    strings = _quoted("".join(f"{line}\n" for line in lines), part.newline)
    if old is None:
        part.replace(0, 0, part.newline.join(['msgid ""', f"msgstr {strings}", "", ""]))
    elif lines != unchanged:
        part.replace(old.start, old.end, strings)


def _fill(part: Part, entry: _Entry, examples: tuple[int, ...]) -> None:
    formats = {flag.removesuffix("-format") for flag in entry.flags}
    strings = StringTranslator(
        part,
        has_positions=bool(formats & _FORMATS_WITH_POSITIONS),
        is_printf=bool(formats & _PRINTF_FORMATS),
    )
    singular, targets = entry.values["msgid"].text, entry.targets()
    if "msgid_plural" not in entry.values:
        translation = strings.translate(singular)
        part.replace(targets[0].start, targets[0].end, _quoted(translation, part.newline))
    else:
        is_partial = any(target.text for target in targets)
        forms = []
        for index in range(max(len(examples), len(targets) if is_partial else 0)):
            if index < len(targets) and targets[index].text:
                forms.append(part.text[targets[index].keyword_start : targets[index].end])
                continue
            number = examples[min(index, len(examples) - 1)]
            source = singular if number == 1 else entry.values["msgid_plural"].text
            translation = strings.translate(source, number)
            forms.append(f"msgstr[{index}] {_quoted(translation, part.newline)}")
        part.replace(targets[0].keyword_start, targets[-1].end, part.newline.join(forms))
    _mark_fuzzy(part, entry)


def _mark_fuzzy(part: Part, entry: _Entry) -> None:
    if "fuzzy" in entry.flags:
        return
    if entry.flags_start is not None:
        part.replace(entry.flags_start, entry.flags_start, " fuzzy,")
    elif entry.comments_end is not None:
        part.replace(entry.comments_end, entry.comments_end, f"#, fuzzy{part.newline}")
