"""JSON files of strings, and Flutter's ARB. Keys, order, layout and metadata stay."""

import json
import re
from collections.abc import Iterator
from functools import partial

from translator_server.files.keyed import translate_entries
from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.passes import Part

# Matches a token of JSON without escaped quotes, such as `"a"`, `{` or `12`. Commas and colons are
# skipped.
_TOKEN = re.compile(r'"[^"]*"?|[\[\]{}]|[^\s\[\]{},:"]+')
# A key that starts with one of these holds metadata, as `@title` and `$schema` do.
_METADATA = ("@", "$schema")
# Browser extensions and FormatJS write each string as an object, with its text under one of these.
_MESSAGE_KEYS = ("message", "defaultMessage")
# These formats and ARB have the developer's comment under this key.
_COMMENT = "description"


def translate(part: Part) -> Part:
    return translate_entries(part, _read)


def _read(part: Part) -> Entry:
    _check_syntax(part)
    # Tokens are found in a copy that has the same positions, and no quote inside a string.
    masked = part.text.replace("\\\\", "__").replace('\\"', "__")
    tokens = _TOKEN.finditer(masked)
    root = _entry(part, next(tokens), tokens, key="")
    members = {entry.key: entry for entry in root.entries}
    if (locale := members.get("@@locale")) and locale.value:
        root.language = locale.text
        root.translate = partial(_set_locale, part, *locale.value)
    strings = [entry for entry in root.entries if not entry.key.startswith(_METADATA)]
    is_of_messages = root.group == "{" and all(map(_message, strings))
    for string in strings:
        message = _message(string) if is_of_messages else string
        description = members.get(f"@{string.key}", string)
        if message and not message.group:
            message.comment = next((e.text for e in description.entries if e.key == _COMMENT), "")
        for entry in string.entries if is_of_messages else ():
            if entry.key not in _MESSAGE_KEYS:
                _keep(entry)
    return root


def _message(string: Entry) -> Entry | None:
    return next((entry for entry in string.entries if entry.key in _MESSAGE_KEYS), None)


def _check_syntax(part: Part) -> None:
    try:
        json.loads(part.text, parse_int=str)
    except json.JSONDecodeError as error:
        raise part.file.damaged(f"line {error.lineno} is not valid JSON ({error.msg})") from None


def _entry(part: Part, token: re.Match[str], tokens: Iterator[re.Match[str]], key: str) -> Entry:
    """Read the value that starts with this token."""
    entry = Entry(*token.span(), key)
    if token[0] not in ("[", "{"):
        entry.value = token.span()
        entry.text = "" if token[0] == "null" else token[0]
        if token[0].startswith('"'):
            entry.text = json.loads(part.text[token.start() : token.end()])
            entry.translate = partial(_translate_string, part, *token.span(), entry.text, key)
        return entry
    entry.group, entry.is_list = token[0], token[0] == "["
    while (first := next(tokens))[0] not in ("]", "}"):
        if entry.is_list:
            inner = _entry(part, first, tokens, key="")
        else:
            inner_key = json.loads(part.text[first.start() : first.end()])
            inner = _entry(part, next(tokens), tokens, inner_key)
            inner.start = first.start()
        if inner.key.startswith(_METADATA):
            _keep(inner)
        if inner.key.startswith("@"):
            inner.goes_with = inner.key[1:]
        entry.entries.append(inner)
    entry.end = first.end()
    if entry.entries:
        entry.separator = "," + part.space_before(entry.entries[-1].start)
    return entry


def _keep(entry: Entry) -> None:
    for leaf in entry.leaves():
        leaf.translate = None


def _set_locale(part: Part, start: int, end: int) -> None:
    """Flutter refuses a file whose locale is not the one in its name."""
    file, declared = part.file, json.loads(part.text[start:end])
    if file.target and (
        not file.is_for_target(str(declared)) if file.existing else file.changes_text
    ):
        part.replace(start, end, json.dumps(file.target.replace("-", "_")))


def _translate_string(part: Part, start: int, end: int, text: str, key: str) -> None:
    # i18next has a key for each plural form.
    translation = StringTranslator(part).translate(
        text, Form("one", 1) if key.endswith("_one") else None
    )
    if translation != text:
        written = json.dumps(translation, ensure_ascii=False)
        # Half of a surrogate pair can only be written as an escape.
        part.replace(start, end, written.encode(errors="backslashreplace").decode())
