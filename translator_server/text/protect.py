"""Finds what must come out byte for byte: placeholders, addresses and unknown characters."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import cycle

import regex

from translator_server.text.prose import (
    ATOM,
    BREAK,
    MARKERS,
    POINT,
    TAG_MARKERS,
    UNSPACED,
    WRAP,
    Fold,
    Prose,
)

_WORD = "A-Za-z0-9_"
_IN_BRACES = rf"[^{{}}\n{MARKERS}]"
_IN_URL = rf"[^\s<>\"`()\[\]“”„«»\u3000-\u303f\uff00-\uff65{MARKERS}]"
# Every pattern is bounded, or starts only at the start of a run, so that a search is linear.
_PLACEHOLDERS = (
    rf"(?<![{_WORD}+.-])(?:[a-zA-Z][a-zA-Z0-9+]{{1,15}}://|www\.|mailto:)"
    rf"(?:{_IN_URL}|\({_IN_URL}{{0,200}}\)|\[{_IN_URL}{{0,200}}\])+(?<![.,;:!?'’*])",
    rf"(?<![\w.+%@-])@?[\w.+%-]{{1,64}}(?:'\w{{1,30}})?@[\w-]{{1,63}}(?:\.[{_WORD}-]{{1,63}})+",
    rf"[$%#]?\{{\{{\{{?{_IN_BRACES}{{0,200}}\}}\}}\}}?",
    rf"\{{%{_IN_BRACES}{{0,200}}%\}}|[$%#]\{{{_IN_BRACES}{{0,200}}\}}|<%[^<>{MARKERS}]{{0,200}}%>",
    # Four plain words or more in braces are prose.
    rf"\{{(?!(?:[^\W\d_]{{1,30}} ){{3}}){_IN_BRACES}{{0,200}}\}}",
    rf"`[^`\n{MARKERS}]{{1,500}}`",
    # A tag that was escaped, or is not quite one.
    rf"</?[\w!?][^\s<>{MARKERS}]{{0,80}}"
    rf"(?: /| [a-z]{{1,20}}| [\w-]{{1,40}}=[^<>\n{MARKERS}]{{0,200}})?>",
    r"%%\w{1,60}%%|@@\w{1,60}@@|##\w{1,60}##|\*\|[\w:]{1,60}\|\*"
    rf"|<<[^<>\s{MARKERS}]{{1,60}}>>",
    r"%#@\w{1,60}@|%[A-Za-z_]\w{1,60}%(?!\w)|%%|%<\w{1,60}>[a-z]?",
    r"%(?:\d{1,2}\$|\([\w.]{1,60}\))[-+0#,]{0,3}\d{0,3}(?:\.\d{1,3})?(?:ll|[lhz])?[A-Za-z@]",
    r"(?:(?<!\d)|(?=%[sd](?![a-z])))%[-+0#]{0,3}\d{0,3}(?:\.[\d*]{1,3})?(?:ll|[lhz])?"
    r"[sdifuxXoeEgGcpr@]",
    r"(?<!\d)%L?\d{1,2}(?!\d)",
    rf"\[X\d{{1,6}}X\]|\[\[[^\[\]\n{MARKERS}]{{1,100}}\]\]|\[/?[A-Z][A-Z_0-9]{{1,40}}\]",
    r"(?<!\w)\$(?:t?\([\w.:]{1,60}\)|[A-Za-z_]\w{0,60}\$?)",
    r"(?<!\w)\$[1-9](?![\w-]|[.,]\d|\s(?:[mb]|tr)illion)|\[![\w-]{1,40}\]",
    r"(?<![\w:/]):[a-z_][a-z0-9_+]{1,40}:?",
    rf"(?<![\w\\])(?:[A-Za-z]:|\\)\\[^\s<>\"{MARKERS}]+(?<![.,;:!?)])",
    r"(?<![\w/.~)])(?:~|\.{1,2})?(?:/[\w.-]+){2,}/?(?<!\.)",
    rf"(?<![{_WORD}-])(?=[a-f-]{{0,40}}\d)(?=[\d-]{{0,40}}[a-f])[0-9a-f-]{{12,}}(?![{_WORD}])",
)
# The model can read these, and they tell it more than a stand-in would.
_NAMES = (
    r"(?<![\w@#&])[@#][^\W\d][\w]{1,60}",
    r"(?<![\w-])--[a-z][\w-]{0,60}",
    rf"(?<![\w.])[{_WORD}.]{{1,80}}\(\)",
    rf"(?<![\w.-])[{_WORD}.-]{{1,80}}\.(?:com|org|net|edu|gov|io|dev|eu|uk|de|fr|txt|pdf|json"
    r"|ya?ml|toml|xml|html?|css|js|py|sh|md|csv|png|jpe?g|zip|exe|docx?|xlsx?|log|conf|ini)"
    rf"(?!\w)(?:/{_IN_URL}*(?<![.,;:!?']))?",
    rf"(?<![{_WORD}])(?=[A-Za-z0-9]{{0,60}}_)[{_WORD}]{{2,}}(?:\.[{_WORD}]+)*",
)
# A template's conditions and loops must keep their order, and the words between them.
_CONTROL = (
    rf"\{{\{{~? ?(?:[#/^]|else\b){_IN_BRACES}{{0,200}}\}}\}}"
    rf"|\{{%-? ?(?:if|unless|for|el|end|case|when|block){_IN_BRACES}{{0,200}}%\}}"
)
_PROTECTED = re.compile(
    rf"(?P<control>{_CONTROL})|{'|'.join(_PLACEHOLDERS)}|(?P<name>{'|'.join(_NAMES)})"
    r"|(?P<escape>(?:\\[nrt])+)"
    # A terminal's colour, or Markdown's mark of a footnote.
    r"|(?P<point>\x1b\[[\d;]{0,30}m|\[\^[\w-]{1,40}\])"
)
# What every match above contains. Most sentences have none of it.
_SIGN = re.compile(r"[{<`%\[$@#\\/_|]|:\w|\.[a-z]|--|\(\)|[0-9a-f-]{12}")
_COUNT = re.compile(
    r"%[^@{]{0,70}[diu]|[$%]?[{(]+ ?(?:\w{0,30}(?:[_.]count|Count)|count|n|num\w*|total) ?[})]+s?"
)
_ENDLESS = re.compile(rf"(?<![^\s{UNSPACED}{MARKERS}])[^\s{UNSPACED}{MARKERS}]{{100,}}")

_ICU_START = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_ICU_BRANCH = re.compile(r"\s*(=?[\w.-]+)\s*\{")
_ICU_END = re.compile(r"\s*\}")
_ICU_SIGN = re.compile(r"[{}#]")

_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}--[©®™‼⁉↔-↪]]"
_CLUSTER = regex.compile(
    rf"(?V1)(?P<emoji>(?:(?={_EMOJI}|[#*0-9]\ufe0f?\u20e3)\X)+)"
    rf"|(?P<word>[[\p{{L}}\p{{M}}\p{{Nd}}\u200c\u200d]--[{UNSPACED}]]+)|[^\s{MARKERS}]\p{{M}}*"
)
_RUN = re.compile(r"\S+")
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
# A tokenizer turns these into other characters: 10² would become 102.
_FLATTENED = ("<super>", "<sub>", "<fraction>", "<circle>", "<font>", "<square>")
_REMEMBERED = 20_000
_QUOTES = "'\"‘’‚“”„«»"
_FIXED_SPACE = re.compile(rf"(?<=[\w.{ATOM}])[\u00a0\u2007\u2009\u202f]+(?=[\w€$£%{ATOM}])")
_ATOM_RUN = re.compile(rf"{ATOM}(?: ?{ATOM})+")
_HAS_LETTER = re.compile(r"[^\W\d_]")
_NEXT_LETTER = re.compile(rf"[ {TAG_MARKERS}]{{0,8}}(\w)")


def protect_placeholders(prose: Prose) -> Prose:
    if _SIGN.search(prose.text):
        if _ICU_START.search(prose.text):
            prose = prose.folded(_icu_syntax(prose.text))
        prose = prose.folded(_placeholders(prose.text))
    return prose.folded(Fold(*word.span(), ATOM) for word in _ENDLESS.finditer(prose.text))


def protect_characters(
    prose: Prose, knows: Callable[[str], bool], safe: set[str], escaped: bool
) -> Prose:
    """Protect each word with a character that the model would lose, and each symbol's entity.

    `safe` gathers the characters that the model keeps, so that it is asked about each only once.
    """
    unasked = set(prose.text) - safe
    unknown = {character for character in unasked if _is_lost(character, knows)}
    if len(safe) < _REMEMBERED:
        safe.update(unasked - unknown)
    if unknown or escaped or prose.cells:
        prose = prose.folded(_characters(prose, unknown, knows, "&<>" if escaped else ""))
    if not prose.text.isascii():
        prose = prose.folded(Fold(*gap.span(), WRAP) for gap in _FIXED_SPACE.finditer(prose.text))
    return prose.folded(_joined_atoms(prose)) if prose.cells else prose


def _placeholders(text: str) -> Iterator[Fold]:
    # A model inflects around a number as it would around the count that will stand there.
    numbers = cycle(range(23, 100, 2))
    for found in _PROTECTED.finditer(text):
        start, end = found.span()
        if found["control"]:
            yield Fold(start, end, BREAK)
        elif found["escape"]:
            yield Fold(start, end, WRAP if text[end : end + 1].islower() else BREAK)
        elif found["point"]:
            yield Fold(start, end, POINT)
        elif found["name"] and end - start <= 30 and _HAS_LETTER.search(found[0]):
            yield Fold(start, end, ATOM, found[0])
        else:
            yield Fold(start, end, ATOM, str(next(numbers)) if _COUNT.fullmatch(found[0]) else "")


def _icu_syntax(text: str) -> Iterator[Fold]:
    """A plural's or select's syntax breaks the text, so that each branch is translated alone."""
    # For each open brace: a number that suits its branch, "" in a select, None if it is no branch.
    branches: list[str | None] = []
    kinds: list[str] = []
    position = 0
    while sign := _ICU_SIGN.search(text, position):
        start, position = sign.span()
        number = branches[-1] if branches else None
        if sign[0] == "#":
            if number:
                yield Fold(start, position, ATOM, number)
            continue
        if sign[0] == "{":
            head = _ICU_START.match(text, start)
            if not (head and _ICU_BRANCH.match(text, head.end())):
                branches.append(None)
                continue
            kinds.append(head[1])
            position = head.end()
        elif not branches or branches.pop() is None:
            continue
        if branch := _ICU_BRANCH.match(text, position):
            outer = branches[-1] if branches else None
            sample = "1" if branch[1] in ("one", "=1") else "7"
            branches.append(outer or "" if kinds[-1] == "select" else sample)
            position = branch.end()
        else:
            kinds.pop()
            position = end.end() if (end := _ICU_END.match(text, position)) else position
        yield Fold(start, position, BREAK)


def _is_lost(character: str, knows: Callable[[str], bool]) -> bool:
    if character.isspace() or character in MARKERS:
        return False
    category = unicodedata.category(character)
    if category in ("Cc", "Cs") or character in _INVISIBLE + "⁇▁\ufffd\ufe0f":
        return True
    return unicodedata.decomposition(character).startswith(_FLATTENED) or not knows(character)


def _characters(
    prose: Prose, unknown: set[str], knows: Callable[[str], bool], syntax: str
) -> Iterator[Fold]:
    text = prose.text
    symbols = {
        position
        for position in prose.cells
        if not (text[position].isalnum() or text[position] in f" {_QUOTES}{MARKERS}")
    }
    suspects = unknown | set(syntax) | {text[position] for position in symbols}
    for run in _RUN.finditer(text) if suspects else ():
        if suspects.isdisjoint(run[0]):
            continue
        for found in _CLUSTER.finditer(text, *run.span()):
            start, end = found.span()
            cluster = found[0]
            if unknown.isdisjoint(cluster):
                if start in symbols or cluster in syntax:
                    yield Fold(start, end, ATOM, cluster)
            elif found["emoji"]:
                yield Fold(start, end, _emoji_marker(text, start, end))
            elif cluster[0] in _INVISIBLE:
                yield Fold(start, end, POINT)
            elif (composed := unicodedata.normalize("NFC", cluster)) == cluster or any(
                _is_lost(character, knows) for character in composed
            ):
                yield Fold(start, end, ATOM, _plain_spelling(cluster, knows))


def _emoji_marker(text: str, start: int, end: int) -> str:
    """People end sentences with emoji."""
    following = _NEXT_LETTER.match(text, end)
    if following and following[1].isupper():
        return BREAK
    return WRAP if text[start - 1 : start].isalnum() and text[end : end + 1].isalnum() else POINT


def _plain_spelling(word: str, knows: Callable[[str], bool]) -> str:
    """`Sao` for `São`, where the model can read that."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    return plain if len(plain) > 1 and plain.isalnum() and all(map(knows, plain)) else ""


def _joined_atoms(prose: Prose) -> Iterator[Fold]:
    """Neighbours travel as one, since a model loses fewer stand-ins when there are few."""
    for run in _ATOM_RUN.finditer(prose.text):
        glued = [atoms.span() for atoms in _RUN.finditer(prose.text, *run.span())]
        # An atom with a natural stand-in stays alone, unless there are too many to keep apart.
        alone = {s for s, e in glued if e - s == 1 and prose.cells[s].hint and len(glued) < 6}
        start = None
        for (first, end), following in zip(glued, [*glued[1:], None], strict=True):
            if first not in alone:
                start = first if start is None else start
                if following is None or following[0] in alone:
                    yield Fold(start, end, ATOM)
                    start = None
