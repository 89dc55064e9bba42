"""Finds the titles and the description in a page's front matter, which is YAML or TOML.

A parser would not tell where a value stands, and writing its result back would lose the comments.
"""

import json
import re
from collections.abc import Callable
from functools import partial

from translator_server.text.bounds import scan, search
from translator_server.text.prose import Passage, as_prose

# Matches the line that opens front matter, `---` or `+++`, if a setting or a comment follows.
_OPENING = re.compile(
    r"\ufeff?(---|\+\+\+)[ \t]{0,80}\r?\n(?=\s{0,80}(?:[#\[]|[\"'\w. -]{1,100}[:=]))"
)
# Matches a line that closes it.
_CLOSING = {
    "---": re.compile(r"\n(?:---|\.\.\.)[ \t]*(?=[\r\n]|\Z)"),
    "+++": re.compile(r"\n\+\+\+[ \t]*(?=[\r\n]|\Z)"),
}
# Matches a setting to translate, such as `title: "The house"`. The one group with a name holds its
# text, and the name tells how that is quoted.
_SETTING = re.compile(
    r"\n(?:title|subtitle|linkTitle|sidebar_label|description) {0,20}[:=] {0,20}(?:"
    r'"""(?P<block_in_quotes>(?:(?!""")[\s\S]){1,3000})"""'
    r'|"(?P<double>(?:[^"\\]|\\[\s\S]){1,3000})"'
    r"|'(?P<single>(?:[^']|''){1,3000})'"
    r"|[>|][-+\d]{0,2}\r?\n {1,40}(?P<block>[^\r\n]+(?:(?:\r?\n){1,5} [^\r\n]+){0,200})"
    r"|(?:\r?\n {1,40}(?![\w-]{1,100}:))?"
    r"(?P<plain>[^\W_](?:[^\r\n#]|(?<! )#|\r?\n (?!\s{0,40}#)){0,3000})"
    r")"
)
# Matches what a plain YAML value cannot hold, such as `: `, or a word that would not be a string.
_NEEDS_QUOTES = re.compile(r":(?:\s|\Z)|\s#|\A\W|\A(?i:yes|no|true|false|on|off|null)\Z")
# Matches a double quote that has no backslash before it.
_BARE_QUOTE = re.compile(r'(?<!\\)"')
# Matches an apostrophe that is not doubled.
_BARE_APOSTROPHE = re.compile(r"''?")


def read_front_matter(source: str) -> tuple[list[Passage], int]:
    """Return the passages of the front matter, and where it ends. Without any, that is at 0."""
    opening = _OPENING.match(source)
    closing = search(_CLOSING[opening[1]], source, opening.end()) if opening else None
    if not (opening and closing):
        return [], 0
    passages = []
    for setting in scan(_SETTING, source, opening.end() - 1, closing.start()):
        style = setting.lastgroup or ""
        value = setting[style].rstrip()
        start = setting.start(style)
        finish = partial(_finish, _quoting(style, is_toml=opening[1] == "+++"), value)
        passages.append(Passage(start, start + len(value), as_prose(value), "text", finish))
    return passages, closing.end()


def _finish(quote: Callable[[str], str], value: str, translation: str) -> tuple[str, bool]:
    return value if translation == value else quote(translation), True


def _quoting(style: str, is_toml: bool) -> Callable[[str], str]:
    """Return the function that makes a translation fit where a value of this style stood."""
    if style in ("double", "block_in_quotes"):
        return partial(_BARE_QUOTE.sub, r'\\"')
    if style == "single":
        # TOML has no way to write an apostrophe between apostrophes.
        return partial(_BARE_APOSTROPHE.sub, "’" if is_toml else "''")
    return _as_plain_value if style == "plain" else str


def _as_plain_value(text: str) -> str:
    if _NEEDS_QUOTES.search(text):
        return json.dumps(" ".join(text.split()), ensure_ascii=False)
    return text
