"""Finds the sentences that a model should see. All that lies between them is layout, and stays."""

import re
from collections.abc import Callable, Iterator

from sentencex import get_sentence_boundaries

from translator_server.text import bounds
from translator_server.text.bounds import scan, search
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    OPEN,
    POINT,
    TAG_MARKERS,
    UNSPACED,
    WRAP,
    Prose,
    Span,
)

# Tells whether the model can take a range of the prose as one sentence.
Fits = Callable[[int, int], bool]

# A longer range is cut without asking `fits`, so that no character is tokenized many times.
_MAX_MEASURED_CHARACTERS = 2000
# The splitter is given this many characters at a time, which keeps its cost linear.
_SPLITTER_WINDOW = 4000

_LINE_ENDS = "\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
# Matches layout that no sentence crosses: a break, a line end, a tab, three spaces, a row of dots,
# or a lone bar, as in `Price | Size`.
_LAYOUT = re.compile(rf"[{BREAK}{_LINE_ENDS}\t]+| {{3,}}|\.{{5,}}|(?<!\S)\|(?!\S)")
# Matches a character of that layout, other than a space or dot. It is found several times as fast.
_LAYOUT_SIGN = re.compile(rf"[{BREAK}{_LINE_ENDS}\t|]")
# Matches an angle quote that stands by itself, as in `Shop now »`.
_POINTER = re.compile(rf"[«‹»›](?<![^\s{TAG_MARKERS}].)(?![^\s{TAG_MARKERS}])")
# These match the two sides of a quotation, such as `«` and `»`.
_ANGLE_QUOTES = re.compile("[«‹]"), re.compile("[»›]")
# Matches the bullet of a list item, a quotation or a heading: `- `, `> `, `## `, `[x] `, `1.2. `,
# `a) `, `(iv) `, or the number in `(1)The`.
BULLET = re.compile(
    r"(?:[-–—*+•◦▪‣·>]{1,100}|#{1,6}|\[[ xX]\]"
    r"|\(?(?:\d{1,3}(?:\.\d{1,3}){0,5}|[a-z]|[ivx]{1,5})[.)]"
    rf"|\(?[A-Z]\))(?=[\s{TAG_MARKERS}])|\(\d{{1,3}}\)(?=[A-Z])"
)
# Matches the white space, tags and bullets before a sentence, such as `  > 1. `.
_LEAD_IN = re.compile(rf"(?:[\s{TAG_MARKERS}]|{BULLET.pattern}){{0,1000}}")
# Matches a sign that there are words to translate: two letters in a row (`go`), one letter of an
# unspaced script (`你`), or the start of `I'm`.
_HAS_WORDS = re.compile(
    rf"[^\W\d_][{TAG_MARKERS}]?[^\s\d!-@\[-`{{-~{ATOM}{TAG_MARKERS}]|(?=\w)[{UNSPACED}]|I['’]"
)
# Matches a character that can end a sentence in some script, such as `.` or `。`, unless at most a
# closing quote follows it.
_INNER_STOP = re.compile(r"[.!?…。！？｡।॥؟۔։።။។](?![\"”’]?\Z)")
# Matches the apostrophe of `it's`, which is no quotation mark.
_APOSTROPHE = re.compile(r"['’](?<=\w.)(?=\w)")
# Matches the closing quotes, brackets and tags that belong to the stop before them, such as `")`.
_CLOSERS = re.compile(rf"(?:[\"'’”“»«›)\]」』）》{CLOSE}{POINT}]|\s[»”](?!\w)){{0,200}}")
# Matches up to the next visible character, if there is one: in ` he`, group 1 is the h.
_NEXT_CHARACTER = re.compile(rf"[\s{TAG_MARKERS}]{{0,1000}}(.?)", re.DOTALL)
# Matches an initial at the end of the searched range, as in `Voici M.`.
_INITIAL = re.compile(r"(?<![^\s.(])[A-Z]\.$")
# Matches a title that ends the searched range, as in `a St.`. English ones stand in names in any
# language.
_TITLE = re.compile(r"\b(?:St|Mt|Mrs?|Ms|Dr|Prof|Rev)\.$")
# Matches the end of a time of day and what commonly follows it, as in `p.m. ET` or `a.m. Monday`.
_TIME_GOES_ON = re.compile(
    r"(?<=[ap]\.m\.) (?:[A-Z]{1,3}T|UTC|Eastern|Central|Mountain|Pacific|[A-Z][a-z]{2,5}day)\b"
)
# Matches a label in capitals, which is a sentence of its own, as in `WARNING: The floor is wet`.
_CAPITAL_LABEL = re.compile(rf"[A-Z]{{4}}[A-Z ]{{0,40}}:{CLOSE}?(?= )")

# Matches a label such as `Save as...`. Shown its dots, a model makes up the rest of a sentence.
_LABEL_WITH_DOTS = re.compile(r"((?:[^\s.…]{1,30} ){0,3}[^\s.…]{1,30}) ?(?:\.\.\.|…)")

# Matches the end of a main clause, as in `one; two`, `one: two` and `one – two`.
_CLAUSE_END = re.compile(r"[;:](?=\s)|\s[–—-](?=\s)|[；：]")
# Matches a comma, as in `one, two`.
_COMMA = re.compile(r",(?=\s)|[，、،]")
# Matches the empty place before a space, as in `one two`.
_WORD_END = re.compile(rf"(?=[\s{WRAP}])")
# A long sentence is cut at the first of these that matches near its middle.
_CUTS = (_CLAUSE_END, _COMMA, _WORD_END)

# Matches a quote, a bracket or a tag. The splitter never splits inside quotes or brackets, so it is
# shown spaces instead of them.
_HIDDEN_FROM_SPLITTER = re.compile(rf"[\"'‘’‚“”„«»‹›()\[\]{{}}「」『』（）《》{TAG_MARKERS}]")


def find_sentences(prose: Prose, language: str | None, fits: Fits) -> Iterator[Span]:
    """Yield the range of each sentence that has words, cut into clauses until each `fits`.

    With no language, a stop does not end a sentence, and only layout does.
    """
    text = prose.text
    for start, end in _lines(text):
        if not search(_HAS_WORDS, text, start, end):
            continue
        # A bullet such as `1.` must be gone before the splitter takes it for a sentence.
        if language:
            first_word = _match(_LEAD_IN, text, start, end).end()
            for sentence_end in _sentence_ends(text, first_word, end, language):
                yield from _clauses(prose, start, sentence_end, fits)
                start = sentence_end
        yield from _clauses(prose, start, end, fits)


def _lines(text: str) -> Iterator[Span]:
    """Yield the ranges between the text's layout."""
    start = 0
    if "   " in text or "....." in text or search(_LAYOUT_SIGN, text):
        for layout in scan(_LAYOUT, text):
            yield from _between_pointers(text, start, layout.start())
            start = layout.end()
    yield from _between_pointers(text, start, len(text))


def _between_pointers(text: str, start: int, end: int) -> Iterator[Span]:
    """In a line with no mate for it, `»` is an arrow, which a model would turn into `"`."""
    if not text.isascii() and not all(search(side, text, start, end) for side in _ANGLE_QUOTES):
        for pointer in scan(_POINTER, text, start, end):
            yield start, pointer.start()
            start = pointer.end()
    yield start, end


def _sentence_ends(text: str, start: int, end: int, language: str) -> Iterator[int]:
    """Yield the end of each sentence in a range, except that of the last."""
    if label := _CAPITAL_LABEL.match(text, start, end):
        start = label.end()
        yield start
    if not search(_INNER_STOP, text, start, end):
        return
    previous_end = start
    for stop in _splitter_ends(text, start, end, language):
        sentence_end = _match(_CLOSERS, text, stop, end).end()
        following = _match(_NEXT_CHARACTER, text, sentence_end, end)[1]
        # The sentence goes on in `"Why?" he asked`, and where punctuation or nothing follows.
        after_closer = text[sentence_end - 1] in "\"'”’)…"
        goes_on = following in ",;:" or (following.islower() and after_closer)
        # The splitter recognises an initial, as in `M. Dupont`, only in English.
        is_initial = language != "en" and _INITIAL.search(text, max(0, stop - 2), stop)
        is_abbreviation = _TITLE.search(text, max(0, stop - 5), stop) or _TIME_GOES_ON.match(
            text, stop
        )
        if sentence_end > previous_end and not (goes_on or is_initial or is_abbreviation):
            yield sentence_end
            previous_end = sentence_end


def _splitter_ends(text: str, start: int, end: int, language: str) -> Iterator[int]:
    poll = bounds.current().poll
    while start < end:
        poll()
        window = text[start : min(start + _SPLITTER_WINDOW, end)]
        # These replacements keep every position. An atom may start a sentence, as a capital does.
        window = _HIDDEN_FROM_SPLITTER.sub(" ", _APOSTROPHE.sub("x", window)).replace(ATOM, "Ω")
        # The window may have cut its last sentence short.
        sentences = get_sentence_boundaries(language, window)[:-1]
        for sentence in sentences:
            yield start + sentence["start_index"] + len(sentence["text"].rstrip())
        if start + len(window) == end:
            return
        # The next window starts after the last whole sentence, but at least half a window on.
        start += max(_SPLITTER_WINDOW // 2, sentences[-1]["end_index"] if sentences else 0)


def _clauses(prose: Prose, start: int, end: int, fits: Fits) -> Iterator[Span]:
    """Yield the trimmed range if it fits. Else cut it in two, and treat each half likewise."""
    if end - start <= _MAX_MEASURED_CHARACTERS:
        if not _HAS_WORDS.search(prose.text, start, end):
            return
        start, end = _trimmed(prose, start, end)
        if start == end:
            return
        if end - start < 2 or fits(start, end):
            yield start, end
            return
    bounds.current().poll()
    cut = _best_cut(prose.text, start, end)
    yield from _clauses(prose, start, cut, fits)
    yield from _clauses(prose, cut, end, fits)


def _best_cut(text: str, start: int, end: int) -> int:
    """Return the strongest boundary in the middle half of a range, or else its very middle."""
    middle = (start + end) // 2
    radius = min(end - start, _MAX_MEASURED_CHARACTERS) // 4
    for pattern in _CUTS:
        cuts = [found.end() for found in pattern.finditer(text, middle - radius, middle + radius)]
        if cuts:
            return min(cuts, key=lambda cut: abs(cut - middle))
    return middle


def _trimmed(prose: Prose, start: int, end: int) -> Span:
    """Drop the white space, bullets and tags at a range's edges, and a label's dots.

    A tag stays if its mate is among the words, because a new word order may move the two. So
    `<i>Go home</i>` loses its tags, and `<i>Go</i> home` keeps them.
    """
    text, cells = prose.text, prose.cells
    first = _match(_LEAD_IN, text, start, end).end()
    last = end
    while last > first and (text[last - 1].isspace() or text[last - 1] in TAG_MARKERS):
        last -= 1
    if label := _LABEL_WITH_DOTS.fullmatch(text, first, last):
        # Even a tag whose mate is among the words stays behind the dots.
        last = end = label.end(1)
    if not cells or (first, last) == (start, end):
        return first, last
    inside = {cells[i].pair for i in prose.positions(first, last) if text[i] in (OPEN, CLOSE)}
    opening = (i for i in range(start, first) if text[i] == OPEN and cells[i].pair in inside)
    closing = (i for i in range(last, end) if text[i] == CLOSE and cells[i].pair in inside)
    return min(opening, default=first), max(closing, default=last - 1) + 1


def _match(pattern: re.Pattern[str], text: str, start: int, end: int) -> re.Match[str]:
    found = pattern.match(text, start, end)
    assert found, "the pattern matches the empty string"
    return found
