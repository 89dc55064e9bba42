"""Finds the titles and the description in a page's front matter, which is YAML or TOML.

A parser would not tell where a value stands, and writing its result back would lose the comments.
"""

import json
import re
from functools import partial

from translator_server.text.bounds import scan, search
from translator_server.text.prose import LONE_CR, Passage, as_prose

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


def read_front_matter(source: str) -> tuple[list[Passage], int]:
    """Return the passages of the front matter, and where it ends. Without any, that is at 0."""
    page = LONE_CR.sub("\n", source)
    opening = _OPENING.match(page)
    closing = search(_CLOSING[opening[1]], page, opening.end()) if opening else None
    if not (opening and closing):
        return [], 0
    passages = []
    for setting in scan(_SETTING, page, opening.end() - 1, closing.start()):
        style = setting.lastgroup or ""
        start, end = setting.span(style)
        value = source[start:end].rstrip()
        finish = partial(finish_setting, style, value, is_toml=opening[1] == "+++")
        passages.append(Passage(start, start + len(value), as_prose(value), "text", finish))
    return passages, closing.end()


def finish_setting(style: str, old: str, text: str, is_toml: bool = False) -> tuple[str, bool]:
    """Make a translation fit where the value `old` stood, in one of `_SETTING`'s styles."""
    if text == old:
        return old, True
    if style in ("double", "block_in_quotes"):
        text = re.sub(r'(?<!\\)"', r'\\"', text)
    elif style == "single":
        # TOML has no way to write an apostrophe between apostrophes.
        text = re.sub("''?", "’" if is_toml else "''", text)
    elif style == "plain" and _NEEDS_QUOTES.search(text):
        text = json.dumps(" ".join(text.split()), ensure_ascii=False)
    return text, True
