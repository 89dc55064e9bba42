"""Folds the Markdown that plain text may hold: its code, its emphasis and its links."""

import re

from translator_server.text.prose import ATOM, BREAK, CLOSE, MARKERS, OPEN, Fold, Prose

# Matches a quick sign that a text may hold Markdown, such as `](` or `*`. Most texts have none.
_SIGN = re.compile(r"\][(\[:]|[*_`]|~~|\A---")
# The named groups are blocks, which end a sentence.
_CODE = re.compile(
    # Matches fenced code, from a line of ``` or ~~~ to the next such line or the text's end.
    r"(?P<fenced>^[ \t]{0,8}(?P<fence>```|~~~)[^`\n]*\n(?s:.*?)(?:^[ \t]{0,8}(?P=fence)|\Z))"
    # Matches front matter: lines such as "title: Hi" between two lines of ---, at the very start.
    r"|(?P<front_matter>\A---\r?\n(?=[\w-]+:)(?:(?:[\w-]+:|[ #-]).*\n|\r?\n){1,200}?---\r?$)"
    # Matches the label of a link's definition, as in `[the-id]: guide.md`.
    r"|(?P<definition>^ {0,3}\[[^\[\]\n]{1,100}\]:(?= +\S*[/.#]\S+(?: +[\"'(]|\s*$)))"
    # Matches inline code between double or single backticks, such as `make test`.
    r"|``[^`\n](?:[^`\n]|`(?!`)){0,500}``|`[^`\n]{1,500}`",
    re.MULTILINE,
)

# In each of these four, group 1 opens and group 2 closes.
# Matches a link to a definition, such as `[the guide][the-id]`.
_REFERENCE_LINK = re.compile(r"(?<![\w\]])(!?\[)(?!X\d)[^\[\]\n]{1,300}(\]\[[^\[\]\n]{0,100}\])")
# Matches a link or an image, such as `[the guide](guide.md)`.
_INLINE_LINK = re.compile(r"(!?\[)[^\[\]\n]{1,300}(\]\((?:[^()\n]|\([^()\n]{0,80}\)){1,2000}\))")
# Matches `*this*`, `**this**` and `~~this~~`.
_STAR_EMPHASIS = re.compile(
    r"(?<![\w*~])(\*{1,3}|~~)[^\s*~|](?:[^*~\n]{0,300}[^\s*~])?(\1)(?![\w*])"
)
# Matches `_this_` and `__far too__`, but not a name such as __init__ or _TOTAL_, or part of a URL.
_UNDERSCORE_EMPHASIS = re.compile(
    rf"(?<![^\s(\"“{MARKERS}])(_(?=[^_\n]{{0,300}}[a-z])|__(?=[^_\n]{{1,300}} ))"
    r"[^\s_](?:[^_\n]{0,300}[^\s_])?(\1)(?![\w/@]|\.\w)"
)
_PAIRED = (_REFERENCE_LINK, _INLINE_LINK, _STAR_EMPHASIS, _UNDERSCORE_EMPHASIS)


def may_be_markdown(text: str) -> bool:
    return _SIGN.search(text) is not None


def fold_code(prose: Prose) -> Prose:
    """Fold each block of code into a break, and inline code into an atom."""
    found = _CODE.finditer(prose.text)
    return prose.folded(Fold(*code.span(), BREAK if code.lastgroup else ATOM) for code in found)


def fold_emphasis_and_links(prose: Prose, source_length: int) -> Prose:
    """Fold the signs around emphasis and a link's text into OPEN and CLOSE, like HTML tags.

    A pair is numbered by its position. Each pattern adds another `source_length` to that, so
    that its numbers differ from the other patterns' and from those of the HTML tags.
    """
    for number, pattern in enumerate(_PAIRED, 1):
        folds = []
        for found in pattern.finditer(prose.text):
            pair = number * source_length + found.start()
            folds.append(Fold(*found.span(1), OPEN, pair=pair))
            folds.append(Fold(*found.span(2), CLOSE, pair=pair))
        prose = prose.folded(folds)
    return prose
