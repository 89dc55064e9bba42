"""Java's `.properties`, whose values may be patterns for `MessageFormat`."""

import re
from dataclasses import dataclass

import javaproperties

from translator_server.files.encoding import is_utf8
from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.kinds.localisation.values import Value, take_comments
from translator_server.files.passes import Part

_COMMENT = re.compile(r"[#!][^\r\n]*")
_SPACE = r"(?:[ \t\f]|\\(?:\r\n?|\n))*"
# Matches a logical line, such as `a\ b : c`, whose value may go on in further lines.
_LINE = re.compile(
    rf"[ \t\f]*(?P<key>(?:\\(?:\r\n?|\n)[ \t\f]*|\\.|[^ \t\f\r\n=:\\])*){_SPACE}[=:]?{_SPACE}"
    r"(?P<value>.*?)(?:\r\n?|\n)?\Z",
    re.DOTALL,
)
# Matches what a value has to escape: a leading space or separator, and signs such as `\`.
_TO_ESCAPE = re.compile(r"\A[ =:]|[\\\x00-\x1f]")
# Matches a sign that a text goes through `MessageFormat`: an argument, or a doubled apostrophe.
_IS_PATTERN = re.compile(r"\{\d+[,}]|''")
_LONE_APOSTROPHE = re.compile("(?<!')'(?!')")
# Matches a choice, such as `{0,choice,0#no files|1<{0} files}`, as its head and its branches.
_CHOICE = re.compile(r"(\{\d+ ?, ?choice ?,)((?:[^{}]|\{[^{}]*\})*)\}")
# Matches a branch of a choice, such as `1<{0} files`, as its limit and its text.
_BRANCH = re.compile(r"([^#<≤|]*[#<≤])([^|]*)")
_CHOICE_SYNTAX = re.compile("[#<≤|]")


def encoded(original: bytes, result: bytes) -> bytes:
    """Java may read the file as Latin-1 or as UTF-8. Escapes are right in both."""
    if is_utf8(original) and not original.isascii():
        return result
    return result.decode().encode("ascii", "javapropertiesreplace")


def read(part: Part, _: Entry | None) -> Entry:
    root = Entry(0, len(part.text), group="properties", separator=part.newline)
    root.content_start = len(part.text.rstrip())
    messages = _Messages(part, has_positions=True)
    position = gap_start = 0
    try:
        for line in javaproperties.parse(part.text):
            end = position + len(line.source)
            if isinstance(line, javaproperties.KeyValue):
                found = _LINE.match(part.text, position, end)
                assert found, "every text matches"
                value = Value(messages, *found.span("value"), line.value, _escaped)
                entry = value.entry(found.start("key"), value.end, line.key)
                entry.value = entry.value if found.end("key") < value.start else None
                take_comments(part, entry, gap_start, _COMMENT)
                root.entries.append(entry)
                gap_start = end
            position = end
    except javaproperties.InvalidUEscapeError:
        cause = f"line {part.line_at(position)} has a \\u without four hexadecimal digits"
        raise part.file.damaged(cause) from None
    return root


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: javaproperties.escape(found[0]), text)


@dataclass(frozen=True)
class _Messages(StringTranslator):
    """Adds what is particular to `MessageFormat`: its choices and its apostrophes."""

    def translate(self, text: str, form: Form | None = None) -> str:
        if _IS_PATTERN.search(text) and not _LONE_APOSTROPHE.search(text):
            return self._with_choices(text.replace("''", "'")).replace("'", "''")
        return self._with_choices(text)

    def _with_choices(self, text: str) -> str:
        """Text around a lone choice moves into its branches, so that each is a whole sentence."""
        before, *choices = _CHOICE.split(text)
        if not choices:
            return super().translate(text)
        if len(choices) == 3 and not _CHOICE_SYNTAX.search(before + choices[2]):
            head, branches, after = choices
            untranslated = _BRANCH.sub(lambda each: each[1] + before + each[2] + after, branches)
            translation = self._branches(untranslated)
            return text if translation == untranslated else head + translation + "}"

        translated: dict[str, str] = {}

        def as_placeholder(choice: re.Match[str]) -> str:
            placeholder = f"{{choice{len(translated)}}}"
            translated[placeholder] = choice[1] + self._branches(choice[2]) + "}"
            return placeholder

        outer = super().translate(_CHOICE.sub(as_placeholder, text))
        return re.sub(r"\{choice\d+\}", lambda found: translated.get(found[0], found[0]), outer)

    def _branches(self, branches: str) -> str:
        """A branch with an argument is formatted twice, so no straight apostrophe is safe in it."""
        translate = super().translate
        translation = _BRANCH.sub(lambda each: each[1] + translate(each[2]), branches)
        return branches if translation == branches else re.sub("'+", "’", translation)
