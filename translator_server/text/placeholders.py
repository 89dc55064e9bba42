"""Finds the spans that must come out byte for byte: placeholders, addresses and names from code."""

import re
from collections.abc import Iterator
from itertools import cycle

from translator_server.text.icu import fold_icu_syntax
from translator_server.text.prose import ATOM, BREAK, MARKERS, POINT, UNSPACED, WRAP, Fold, Prose

# These are the characters that may stand in an identifier, between braces, and in a URL.
_ASCII_WORD = "A-Za-z0-9_"
_IN_BRACES = rf"[^{{}}\n{MARKERS}]"
_IN_URL = rf"[^\s<>\"`()\[\]“”„«»\u3000-\u303f\uff00-\uff65{MARKERS}]"

# The patterns below are joined into one, so of two that match at a place, the earlier wins. Each
# is bounded, or starts only at the start of a run, which keeps the search linear.

# A template's conditions and loops must keep their order, and the words between them.
_TEMPLATE_BLOCKS = {
    # `{{#each items}}`, `{{else}}`, `{{/each}}`
    "Handlebars": rf"\{{\{{~? ?(?:[#/^]|else\b){_IN_BRACES}{{0,200}}\}}\}}",
    # `{% if user %}`, `{% endfor %}`
    "Jinja and Liquid": (
        rf"\{{%-? ?(?:if|unless|for|el|end|case|when|block){_IN_BRACES}{{0,200}}%\}}"
    ),
}
_PLACEHOLDERS = {
    # `https://example.org/a_(b)`, `www.example.org`, `mailto:me@example.org`
    "URL": (
        rf"(?<![{_ASCII_WORD}+.-])(?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}://|www\.|mailto:)"
        rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\])+(?<![.,;:!?'’*])"
    ),
    # `o'neil@example.org`
    "e-mail address": (
        r"(?<![\w.+%@-])@?[\w.+%-]{1,64}(?:'\w{1,30})?"
        rf"@[\w-]{{1,63}}(?:\.[{_ASCII_WORD}-]{{1,63}})+"
    ),
    # `{{a.b}}`, `{{{html}}}`, `${{ secrets.key }}`
    "double braces": rf"[$%#]?\{{\{{\{{?{_IN_BRACES}{{0,200}}\}}\}}\}}?",
    # `{% now x %}`
    "template tag": rf"\{{%{_IN_BRACES}{{0,200}}%\}}",
    # `${x}`, `%{x}`, `#{x}`
    "interpolation": rf"[$%#]\{{{_IN_BRACES}{{0,200}}\}}",
    # `<%= name %>`
    "ERB tag": rf"<%[^<>{MARKERS}]{{0,200}}%>",
    # `{name}`, `{d, date, short}`. Four or more plain words in braces are prose.
    "braces": rf"\{{(?!(?:[^\W\d_]{{1,30}} ){{3}}){_IN_BRACES}{{0,200}}\}}",
    # `make test`, with its backticks
    "inline code": rf"`[^`\n{MARKERS}]{{1,500}}`",
    # `</s>`, `<your name>`: a tag that was escaped, or that the tag scanner did not accept
    "angle brackets": (
        rf"</?[\w!?][^\s<>{MARKERS}]{{0,80}}"
        rf"(?: /| [a-z]{{1,20}}| [\w-]{{1,40}}=[^<>\n{MARKERS}]{{0,200}})?>"
    ),
    # `%%name%%`, `@@name@@`, `##name##`, `*|NAME|*`, `<<name>>`
    "mail merge field": (
        r"%%\w{1,60}%%|@@\w{1,60}@@|##\w{1,60}##|\*\|[\w:]{1,60}\|\*"
        rf"|<<[^<>\s{MARKERS}]{{1,60}}>>"
    ),
    # `%#@files@`, `%USER%`, `%%`, `%<name>s`
    "percent and a name": r"%#@\w{1,60}@|%[A-Za-z_]\w{1,60}%(?!\w)|%%|%<\w{1,60}>[a-z]?",
    # `%1$s`, `%(count)d`
    "printf with a position or a key": (
        r"%(?:\d{1,2}\$|\([\w.]{1,60}\))[-+0#,]{0,3}\d{0,3}(?:\.\d{1,3})?(?:ll|[lhz])?[A-Za-z@]"
    ),
    # `%s`, `%.2f`, `%@`. After a digit only %s and %d count, so that "50%off" is prose.
    "printf": (
        r"(?:(?<!\d)|(?=%[sd](?![a-z])))%[-+0#]{0,3}\d{0,3}(?:\.[\d*]{1,3})?(?:ll|[lhz])?"
        r"[sdifuxXoeEgGcpr@]"
    ),
    # `%1`, `%L2`
    "Qt argument": r"(?<!\d)%L?\d{1,2}(?!\d)",
    # `[X12X]`, `[[page]]`, `[USER_NAME]`
    "square brackets": (
        rf"\[X\d{{1,6}}X\]|\[\[[^\[\]\n{MARKERS}]{{1,100}}\]\]|\[/?[A-Z][A-Z_0-9]{{1,40}}\]"
    ),
    # `$HOME`, `$name$`, `$t(a.b)`
    "dollar and a name": r"(?<!\w)\$(?:t?\([\w.:]{1,60}\)|[A-Za-z_]\w{0,60}\$?)",
    # `$1`, but not a price such as "$1.50" or "$2 million"
    "dollar and a digit": r"(?<!\w)\$[1-9](?![\w-]|[.,]\d|\s(?:[mb]|tr)illion)",
    # `[!NOTE]`
    "Markdown alert": r"\[![\w-]{1,40}\]",
    # `:smile:`, `:name`
    "colon and a name": r"(?<![\w:/]):[a-z_][a-z0-9_+]{1,40}:?",
    # `C:\temp\a.txt`, `\\server\share`
    "Windows path": rf"(?<![\w\\])(?:[A-Za-z]:|\\)\\[^\s<>\"{MARKERS}]+(?<![.,;:!?)])",
    # `/usr/bin`, `~/notes/a.txt`
    "Unix path": r"(?<![\w/.~)])(?:~|\.{1,2})?(?:/[\w.-]+){2,}/?(?<!\.)",
    # `123e4567-e89b-12d3-a456-426614174000`, `5be8a54c0ffee`
    "UUID or hash": (
        rf"(?<![{_ASCII_WORD}-])(?=[a-f-]{{0,40}}\d)(?=[\d-]{{0,40}}[a-f])[0-9a-f-]{{12,}}"
        rf"(?![{_ASCII_WORD}])"
    ),
}
# The model can read a name, and learns more from it than from `X1`. So a name is its own hint.
_NAMES = {
    # `@bob`, `#news`
    "mention or hashtag": r"(?<![\w@#&])[@#][^\W\d][\w]{1,60}",
    # `--force`
    "flag": r"(?<![\w-])--[a-z][\w-]{0,60}",
    # `server.run()`
    "call": rf"(?<![\w.])[{_ASCII_WORD}.]{{1,80}}\(\)",
    # `example.org/about`, `conf.json`
    "domain or file name": (
        rf"(?<![\w.-])[{_ASCII_WORD}.-]{{1,80}}\.(?:com|org|net|edu|gov|io|dev|eu|uk|de|fr|txt|pdf"
        r"|json|ya?ml|toml|xml|html?|css|js|py|sh|md|csv|png|jpe?g|zip|exe|docx?|xlsx?|log|conf"
        rf"|ini)(?!\w)(?:/{_IN_URL}*(?<![.,;:!?']))?"
    ),
    # `max_length`, `__init__`
    "identifier with an underscore": (
        rf"(?<![{_ASCII_WORD}])(?=[A-Za-z0-9]{{0,60}}_)[{_ASCII_WORD}]{{2,}}"
        rf"(?:\.[{_ASCII_WORD}]+)*"
    ),
}
# Matches line ends and tabs that are written with a backslash, such as `\r\n`.
_ESCAPES = r"(?:\\[nrt])+"
_POINTS = {
    # The escape character, and then [32m
    "terminal colour": r"\x1b\[[\d;]{0,30}m",
    # `[^1]`
    "Markdown footnote": r"\[\^[\w-]{1,40}\]",
}
# Matches any of the examples above. A match in no named group is a placeholder.
_PROTECTED = re.compile(
    f"(?P<block>{'|'.join(_TEMPLATE_BLOCKS.values())})"
    f"|{'|'.join(_PLACEHOLDERS.values())}"
    f"|(?P<name>{'|'.join(_NAMES.values())})"
    f"|(?P<escape>{_ESCAPES})"
    f"|(?P<point>{'|'.join(_POINTS.values())})"
)
# Matches something that every match above contains, such as `{` or `.org`. Most sentences have
# none of it, and skip the slow search. A new pattern above may need a new sign here.
_SIGN = re.compile(r"[{<`%\[$@#\\/_|]|:\w|\.[a-z]|--|\(\)|[0-9a-f-]{12}")

# Matches a placeholder that will be filled with a number, such as `%d`, `{count}` or `%(total)s`.
_COUNT = re.compile(
    r"%[^@{]{0,70}[diu]|[$%]?[{(]+ ?(?:\w{0,30}(?:[_.]count|Count)|count|n|num\w*|total) ?[})]+s?"
)
# Matches 100 or more characters without a space, such as a line of Base64.
_ENDLESS_WORD = re.compile(rf"(?<![^\s{UNSPACED}{MARKERS}])[^\s{UNSPACED}{MARKERS}]{{100,}}")
# Matches a letter, such as `a`.
_LETTER = re.compile(r"[^\W\d_]")
# A longer name gets an artificial stand-in, since the model is less likely to copy it exactly.
_MAX_HINT_CHARACTERS = 30
# A count's stand-in is one of these, so that the model inflects the words around it for a plural.
_COUNT_HINTS = range(23, 100, 2)


def protect_placeholders(prose: Prose) -> Prose:
    if _SIGN.search(prose.text):
        prose = fold_icu_syntax(prose)
        prose = prose.folded(_placeholder_folds(prose.text))
    if len(prose.text) < 100 or max(map(len, prose.text.split()), default=0) < 100:
        return prose
    return prose.folded(Fold(*word.span(), ATOM) for word in _ENDLESS_WORD.finditer(prose.text))


def _placeholder_folds(text: str) -> Iterator[Fold]:
    count_hints = cycle(_COUNT_HINTS)
    for found in _PROTECTED.finditer(text):
        start, end = found.span()
        if found["block"]:
            yield Fold(start, end, BREAK)
        elif found["escape"]:
            sentence_goes_on = text[end : end + 1].islower()
            yield Fold(start, end, WRAP if sentence_goes_on else BREAK)
        elif found["point"]:
            yield Fold(start, end, POINT)
        elif found["name"] and end - start <= _MAX_HINT_CHARACTERS and _LETTER.search(found[0]):
            yield Fold(start, end, ATOM, hint=found[0])
        elif _COUNT.fullmatch(found[0]):
            yield Fold(start, end, ATOM, hint=str(next(count_hints)))
        else:
            yield Fold(start, end, ATOM)
