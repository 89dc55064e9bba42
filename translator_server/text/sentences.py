"""Splits prose into the sentences that a model should see. All else is layout, and stays."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from sentencex import get_sentence_boundaries

from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    OPEN,
    POINT,
    TAG_MARKERS,
    UNSPACED,
    WRAP,
    Fold,
    Prose,
    Span,
)

_LINE_ENDS = "\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
_LINE_END = re.compile(r"(?<=\S)[ \t]*(?:\r\n|\n|\r)[ \t]*(?=\S)")
# A line this long, with the next in lower case, was wrapped by an editor.
_WRAPPED_LINE = 40
_GAP = re.compile(rf"[{BREAK}{_LINE_ENDS}\t]+| {{3,}}|(?<!\S)[|•·](?!\S)")
_LIST_MARKER = (
    r"(?:[-–—*+•◦▪‣·>]+|#{1,6}|\[[ xX]\]|\(?(?:\d{1,3}(?:\.\d{1,3}){0,5}|[a-z]|[ivx]{1,5})[.)]"
    rf"|\(?[A-Z]\))(?=[\s{TAG_MARKERS}])|\(\d{{1,3}}\)(?=[A-Z])"
)
_LEAD = re.compile(rf"(?:[\s{TAG_MARKERS}]|{_LIST_MARKER})*")
_LIST_ITEM = re.compile(_LIST_MARKER)
_WORDS = re.compile(
    rf"[^\W\d_][{TAG_MARKERS}]?[^\s\d!-@\[-`{{-~{ATOM}{TAG_MARKERS}]|(?=\w)[{UNSPACED}]|I['’]"
)
_MAY_END = re.compile(r"[.!?…。！？｡।॥؟۔։።။។]")
# The splitter never splits inside these, and would hand the model several sentences at once.
_HIDDEN = str.maketrans(
    dict.fromkeys("\"'‘’‚“”„«»‹›()[]{}「」『』（）《》" + TAG_MARKERS, " ") | {ATOM: "Ω"}
)
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_CLOSERS = re.compile(rf"(?:[\"'’”“»«›)\]」』）》{CLOSE}{POINT}]|\s[»”](?!\w))*")
_NEXT = re.compile(rf"[\s{TAG_MARKERS}]*(.?)", re.DOTALL)
_INITIAL = re.compile(r"(?<![^\s.(])[A-Z]\.$")
_SHOUTED_LABEL = re.compile(rf"[A-Z]{{4,}}[A-Z ]{{0,30}}:{CLOSE}?(?= )")
_CLAUSE_ENDS = tuple(
    re.compile(pattern)
    for pattern in (r"[;:](?=\s)|\s[–—-](?=\s)|[；：]", r",(?=\s)|[，、،]", rf"(?=[\s{WRAP}])")
)
# Longer text is cut unmeasured, so that no character is tokenized more than a few times.
_MEASURED = 2000


def fold_wraps(prose: Prose, always: bool, any_length: bool) -> Prose:
    """Mark the line ends that fall inside a sentence. XML is wrapped at `any_length`."""
    text = prose.text
    if "\n" not in text and "\r" not in text:
        return prose
    folds = []
    line_start, in_sentence = 0, False
    for found in _LINE_END.finditer(text):
        start, end = found.span()
        line = text[line_start:start].rpartition("\n")[2]
        in_sentence = (
            (any_length or len(line) >= _WRAPPED_LINE)
            and (in_sentence or not line.islower())
            and (line[-1].isalnum() or line[-1] in f",{ATOM}{CLOSE}")
            and text[end].islower()
        )
        if (always or in_sentence) and not _LIST_ITEM.match(text, end):
            folds.append(Fold(start, end, WRAP))
        line_start = end
    return prose.folded(folds)


def find_sentences(
    prose: Prose, language: str | None, fits: Callable[[int, int], bool]
) -> Iterator[Span]:
    """The ranges with words, each short enough for `fits`. With no language, only layout splits."""
    text = prose.text
    edges = [0, *(edge for gap in _GAP.finditer(text) for edge in gap.span()), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if not _WORDS.search(text, start, end):
            continue
        start, _ = _trimmed(prose, start, end)
        ends = _sentence_ends(text, start, end, language) if language else ()
        for sentence in pairwise((start, *ends, end)):
            yield from _clauses(prose, *sentence, fits)


def _sentence_ends(text: str, start: int, end: int, language: str) -> Iterator[int]:
    if label := _SHOUTED_LABEL.match(text, start, end):
        yield (start := label.end())
    if not _MAY_END.search(text, start, end - 1):
        return
    plain = _APOSTROPHE.sub("x", text[start:end]).translate(_HIDDEN)
    last = start
    for stop in _stops(plain, language):
        stop += start
        closed = _match(_CLOSERS, text, stop, end).end()
        following = _match(_NEXT, text, closed, end)[1]
        # As in `"Why?" he asked`, and `M. Dupont`, which the splitter knows only in English.
        runs_on = following in ",;:" or (following.islower() and text[closed - 1] in "\"'”’)…")
        initial = language != "en" and _INITIAL.search(text, max(0, stop - 2), stop)
        if closed > last and not (runs_on or initial):
            yield (last := closed)


def _stops(plain: str, language: str) -> Iterator[int]:
    """The splitter's sentence ends. It is given a window at a time, to keep its cost linear."""
    offset = 0
    while offset < len(plain):
        window = plain[offset : offset + 2 * _MEASURED]
        sentences = get_sentence_boundaries(language, window)[:-1]
        for sentence in sentences:
            yield offset + sentence["start_index"] + len(sentence["text"].rstrip())
        if offset + len(window) == len(plain):
            return
        offset += max(_MEASURED, sentences[-1]["end_index"] if sentences else 0)


def _clauses(
    prose: Prose, start: int, end: int, fits: Callable[[int, int], bool]
) -> Iterator[Span]:
    if not _WORDS.search(prose.text, start, end):
        return
    start, end = _trimmed(prose, start, end)
    if end - start < 2 or (end - start <= _MEASURED and fits(start, end)):
        yield start, end
        return
    middle, reach = (start + end) // 2, min((end - start) // 4, _MEASURED // 4)
    for pattern in _CLAUSE_ENDS:
        if cuts := [c.end() for c in pattern.finditer(prose.text, middle - reach, middle + reach)]:
            middle = min(cuts, key=lambda cut: abs(cut - (start + end) // 2))
            break
    yield from _clauses(prose, start, middle, fits)
    yield from _clauses(prose, middle, end, fits)


def _trimmed(prose: Prose, start: int, end: int) -> Span:
    """Without spaces, list markers and the tags that no word order can move."""
    text, cells = prose.text, prose.cells
    first = _match(_LEAD, text, start, end).end()
    last = end
    while last > first and (text[last - 1].isspace() or text[last - 1] in TAG_MARKERS):
        last -= 1
    if not cells:
        return first, last
    inside = {cells[i].pair for i in range(first, last) if text[i] in (OPEN, CLOSE)}
    opening = (i for i in range(start, first) if text[i] == OPEN and cells[i].pair in inside)
    closing = (i for i in range(last, end) if text[i] == CLOSE and cells[i].pair in inside)
    return min(opening, default=first), max(closing, default=last - 1) + 1


def _match(pattern: re.Pattern[str], text: str, start: int, end: int) -> re.Match[str]:
    found = pattern.match(text, start, end)
    assert found, "the pattern matches the empty string"
    return found
