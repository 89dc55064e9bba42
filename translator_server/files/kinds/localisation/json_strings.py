"""JSON files of strings, and Flutter's ARB. Keys, order, layout, comments and metadata stay."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from translator_server.files.keyed.entries import Entry
from translator_server.files.kinds.localisation.app_strings import StringTranslator
from translator_server.files.kinds.localisation.plural_keys import join_plurals
from translator_server.files.kinds.localisation.values import (
    C_COMMENT,
    Value,
    keep_codes,
    take_comments,
)
from translator_server.files.passes import Part

# Matches a token of JSON without escaped quotes, such as `"a"`, `{` or `12`. Commas and colons are
# skipped.
_TOKEN = re.compile(r'"[^"]*"?|[\[\]{}]|[^\s\[\]{},:"]+')
# Each of these matches a string without escaped quotes, or as the group what JSONC adds to JSON.
_COMMENTS = re.compile(rf'"[^"]*"?|({C_COMMENT.pattern})', re.DOTALL)
_LAST_COMMAS = re.compile(r'"[^"]*"?|(,)(?=\s*[\]}])')
# A key that starts with one of these holds metadata, as `@title` and `$schema` do.
_METADATA = ("@", "$schema")
# Browser extensions and FormatJS write each string as an object, with its text under one of these.
_MESSAGE_KEYS = ("message", "defaultMessage")
# These formats and ARB have the developer's comment under this key.
_COMMENT = "description"
# This returns the value that starts at a position, and its end.
decode_at = json.JSONDecoder().raw_decode


def check_syntax(part: Part, text: str) -> None:
    """`text` is the part's, or a copy with the same lines."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise part.file.damaged(f"line {error.lineno} is not valid JSON ({error.msg})") from None


def written(value: Any, **layout: Any) -> str:
    """Half of a surrogate pair can only be written as an escape."""
    return (
        json.dumps(value, ensure_ascii=False, **layout).encode(errors="backslashreplace").decode()
    )


def read(part: Part, source: Entry | None) -> Entry:
    # Tokens are found in a copy that has the same positions, and no quote inside a string.
    masked = plain = part.text.replace("\\\\", "__").replace('\\"', "__")
    if "//" in masked or "/*" in masked:
        plain = _COMMENTS.sub(_blanked, masked)
    if plain != masked or part.file.name.endswith(".jsonc"):
        plain = _LAST_COMMAS.sub(_blanked, plain)
    check_syntax(part, plain)
    tokens = _TOKEN.finditer(plain)
    root = _entry(StringTranslator(part), next(tokens), tokens)
    # ARB has ICU's plurals, so a key such as `a_one` is a string like any other.
    is_arb = part.file.name.endswith(".arb")
    if not is_arb:
        join_plurals(part, root, source)
    members = {entry.key: entry for entry in root.entries}
    if (locale := members.get("@@locale")) and locale.value:
        root.language = locale.text
        root.translate = partial(_set_locale, part, locale.text, *locale.value)
    strings = [entry for entry in root.entries if not entry.key.startswith(_METADATA)]
    is_of_messages = root.group == "{" and all(map(_message, strings))
    for string in strings:
        message = _message(string) if is_of_messages else string
        description = members.get(f"@{string.key}", string)
        if message and not message.group:
            comments = (each.text for each in description.entries if each.key == _COMMENT)
            message.comment = next(comments, message.comment)
        for entry in string.entries if is_of_messages else ():
            if entry.key not in _MESSAGE_KEYS:
                entry.keep()
    # These formats hold nothing but an app's texts.
    if source is None and not (is_of_messages or is_arb):
        keep_codes(root)
    return root


def _blanked(found: re.Match[str]) -> str:
    return re.sub(r"\S", " ", found[0]) if found[1] else found[0]


def _message(string: Entry) -> Entry | None:
    return next((entry for entry in string.entries if entry.key in _MESSAGE_KEYS), None)


def _entry(
    strings: StringTranslator, token: re.Match[str], tokens: Iterator[re.Match[str]]
) -> Entry:
    """Read the value that starts with this token."""
    part = strings.part
    if token[0].startswith('"'):
        text, _ = decode_at(part.text, token.start())
        return Value(strings, *token.span(), text, written).entry(*token.span())
    if token[0] not in ("[", "{"):
        return Entry(*token.span(), text="" if token[0] == "null" else token[0], value=token.span())
    group = Entry(*token.span(), group=token[0], is_list=token[0] == "[")
    while (first := next(tokens))[0] not in ("]", "}"):
        inner = _entry(strings, first if group.is_list else next(tokens), tokens)
        inner.start = first.start()
        inner.key = "" if group.is_list else decode_at(part.text, first.start())[0]
        if inner.key.startswith(_METADATA):
            inner.keep()
        if inner.key.startswith("@"):
            inner.goes_with = inner.key[1:]
        take_comments(part, inner, group.end, C_COMMENT)
        group.entries.append(inner)
        group.end = inner.end
    group.end = first.end()
    if group.entries:
        group.separator = "," + part.space_before(group.entries[-1].start)
    return group


def _set_locale(part: Part, declared: str, start: int, end: int) -> None:
    """Flutter refuses a file whose locale is not the one in its name."""
    file = part.file
    is_outdated = not file.is_for_target(declared) if file.existing else file.changes_text
    if file.target and is_outdated:
        part.replace(start, end, json.dumps(file.target.replace("-", "_")))
