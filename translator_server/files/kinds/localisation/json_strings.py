"""JSON files of strings, and Flutter's ARB. Keys, order, layout and metadata stay."""

import json
import re
from collections.abc import Hashable, Iterator
from functools import partial

from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plurals import Form
from translator_server.files.merging import Entry, translate_entries
from translator_server.files.passes import Part

# Matches a token of JSON without escaped quotes, such as `"a"`, `{` or `12`. Commas and colons are
# skipped.
_TOKEN = re.compile(r'"[^"]*"?|[\[\]{}]|[^\s\[\]{},:"]+')
# A key that starts with one of these holds metadata, as `@title` and `$schema` do.
_METADATA = ("@", "$schema")
# Browser extensions and FormatJS write each string as an object, with its text under one of these.
_MESSAGE_KEYS = ("message", "defaultMessage")


def translate(part: Part) -> Part:
    return translate_entries(part, _read, separator=",")


def _read(part: Part) -> Entry:
    _check_syntax(part)
    # Tokens are found in a copy that has the same positions, and no quote inside a string.
    masked = part.text.replace("\\\\", "__").replace('\\"', "__")
    tokens = _TOKEN.finditer(masked)
    root = _entry(part, next(tokens), tokens, key=None)
    if locale := root.entries.get("@@locale"):
        root.language = locale.text
    strings = [entry for key, entry in root.entries.items() if not str(key).startswith(_METADATA)]
    if root.group == "{" and all(
        any(key in string.entries for key in _MESSAGE_KEYS) for string in strings
    ):
        for string in strings:
            for key, entry in string.entries.items():
                if key not in _MESSAGE_KEYS:
                    _keep(entry)
    return root


def _check_syntax(part: Part) -> None:
    try:
        json.loads(part.text, parse_int=str)
    except json.JSONDecodeError as error:
        raise part.file.damaged(f"line {error.lineno} is not valid JSON ({error.msg})") from None


def _entry(
    part: Part, token: re.Match[str], tokens: Iterator[re.Match[str]], key: Hashable
) -> Entry:
    """Read the value that starts with this token."""
    entry = Entry(*token.span(), is_empty=token[0] in ('""', "null"))
    if token[0].startswith('"'):
        entry.text = json.loads(part.text[token.start() : token.end()])
        entry.translate = partial(_translate_string, part, *token.span(), entry.text, key)
    elif token[0] in ("[", "{"):
        entry.group = token[0]
        entry.content_start = token.end()
        while (first := next(tokens))[0] not in ("]", "}"):
            if token[0] == "{":
                inner_key = json.loads(part.text[first.start() : first.end()])
                inner = _entry(part, next(tokens), tokens, inner_key)
                inner.start = first.start()
            else:
                inner_key = len(entry.entries)
                inner = _entry(part, first, tokens, inner_key)
            if str(inner_key).startswith(_METADATA) and inner_key != "@@locale":
                _keep(inner)
            if str(inner_key).startswith("@"):
                inner.goes_with = inner_key[1:]
            entry.entries[inner_key] = inner
        entry.end = first.end()
        entry.is_empty = key is None and not entry.entries
    return entry


def _keep(entry: Entry) -> None:
    entry.translate = None
    for inner in entry.entries.values():
        _keep(inner)


def _translate_string(part: Part, start: int, end: int, text: str, key: Hashable) -> None:
    if key == "@@locale":
        # Flutter refuses a file whose locale is not the one in its name.
        is_new = part.file.target and part.file.changes_text
        translation = str(part.file.target).replace("-", "_") if is_new else text
    else:
        # i18next has a key for each plural form.
        form = Form("one", 1) if str(key).endswith("_one") else None
        translation = StringTranslator(part).translate(text, form)
    if translation != text:
        written = json.dumps(translation, ensure_ascii=False)
        # Half of a surrogate pair can only be written as an escape.
        part.replace(start, end, written.encode(errors="backslashreplace").decode())
