"""Translates the lines of subtitles by whole sentences.

Lines that share a sentence form a passage. Its translation is shared out over the same cues and
lines, in proportion to the lengths that they had. In rolling captions, a cue repeats the last line
of the one before. Such a line is translated once.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise

from translator_server.files.direction import new_direction
from translator_server.files.inline import Span, translate_spans, write_spans
from translator_server.files.kinds.subtitles.lines import DIRECTION_MARKS, Line
from translator_server.files.passes import Part
from translator_server.text.prose import UNSPACED

# These figures are rules of thumb. A sentence does not go on after a longer pause.
_MAX_PAUSE_SECONDS = 3
_MAX_ROLLING_PAUSE_SECONDS = 0.5
# Automatic captions have no stops, so a passage ends at the first cue after this many lines.
_MAX_PASSAGE_LINES = 12
# A cue that starts with a capital may go on with a sentence, if that ends within this many lines.
_MAX_LINES_TO_STOP = 4
# The common words are taken from this much of the text, which is more than a film has.
_SAMPLE_CHARACTERS = 200_000
# A cut moves by up to this many characters to stand after punctuation.
_PUNCTUATION_PULL = 8

# Matches a sign that someone else speaks: a dash, a name such as `MAN:`, a sound or a song.
_NEW_TURN = re.compile(r"[-–—](?!\d)|[\[(♪♫]|>>|[A-Z][A-Z .]{1,30}:")
_WORD = re.compile(r"[^\W\d_]+")
# These match a word after a stop, as in `. We`, and one after another word of its line.
_AFTER_STOP = re.compile(rf"(?<=[.!?]\s)(?<!\b[MD]r\.\s)(?<!\bMrs\.\s){_WORD.pattern}")
_AFTER_WORD = re.compile(rf"(?<=[\w,] ){_WORD.pattern}")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Matches a place where a line may be cut: the space in `a b`, or the middle of `你好`. Neither
# leaves punctuation at the start of a line.
_CUT = re.compile(rf"(?<=[^\s«]) (?=[^\s!?:;»,.])|(?<=[{UNSPACED}])(?=\w)(?=[{UNSPACED}])")
# Matches the break between two lines of a cue.
_LINE_BREAK = re.compile(r"[\r\n]|\\N")
# Matches a header's language, such as `Language: en`. Group 1 is its code.
_LANGUAGE = re.compile(r"(?<=[\r\n])Language: *([\w-]+)")
_DIRECTION_MARK = re.compile(f"[{DIRECTION_MARKS}]|&(?:lrm|rlm);")
# In a passage's text, this stands for a code.
_CODE = "\ufffc"

_Range = tuple[int, int]


def translate_subtitles(
    part: Part, read: Callable[[Part], Iterable[Line]], write_text: Callable[[str], str]
) -> Part:
    lines = list(read(part))
    originals = _rolled_up(lines)
    translations = dict(_translations(part, [line for line in lines if line not in originals]))
    for line, original in originals.items():
        if original in translations:
            # The times of single words belong to the cue in which they are spoken.
            words = translations[original]
            translations[line] = [span for span in words if isinstance(span.content, str)]
    for before, line in zip([None, *lines], lines, strict=False):
        if line not in translations:
            continue
        if translations[line] or not before or before.cue is not line.cue:
            part.replace(line.start, line.end, write_spans(translations[line], write_text) or "…")
        else:
            # A line that gets no words joins the one before, since a blank line would end the cue.
            between = part.text[before.end : line.start]
            part.replace(before.end, line.end, _LINE_BREAK.sub("", between))
    language = _LANGUAGE.search(part.text, 0, lines[0].whole[0]) if lines else None
    if language and part.file.target and part.is_changed:
        part.replace(*language.span(1), part.file.target)
    return _in_direction(part, read)


def _in_direction(part: Part, read: Callable[[Part], Iterable[Line]]) -> Part:
    """Players take a line for left to right, and would put a Hebrew line's stop at its start."""
    direction = new_direction(part.file)
    if direction is None:
        return part
    part = part.reopened(part.file)
    for line in read(part):
        start, end = line.whole
        text = _DIRECTION_MARK.sub("", part.text[start:end])
        part.replace(start, end, f"\u202b{text}\u202c" if direction == "rtl" else text)
    return part


def _rolled_up(lines: Sequence[Line]) -> dict[Line, Line]:
    """Map each line that repeats one of the cue before to the line's first occurrence."""
    originals: dict[Line, Line] = {}
    cues = (list(cue) for _, cue in groupby(lines, lambda line: line.cue))
    for before, cue in pairwise(cues):
        if cue[0].cue.start_time - before[0].cue.end_time > _MAX_ROLLING_PAUSE_SECONDS:
            continue
        for count in range(min(len(before), len(cue), _MAX_PASSAGE_LINES), 0, -1):
            pairs = list(zip(before[-count:], cue, strict=False))
            if all(old.shown == new.shown and not new.has_single_codes for old, new in pairs):
                originals |= {new: originals.get(old, old) for old, new in pairs}
                break
    return originals


def _translations(part: Part, lines: Sequence[Line]) -> Iterator[tuple[Line, list[Span]]]:
    """Yield each line that changes, with its new spans. A cue's later lines may get none."""
    for passage in _passages(lines):
        part.position = passage[0].start
        spans = list(passage[0].spans)
        for before, line in pairwise(passage):
            is_unspaced = _UNSPACED.match(before.shown[-1:]) and _UNSPACED.match(line.shown)
            spans += Span("" if is_unspaced else " "), *line.spans
        if translated := translate_spans(part, spans):
            yield from _share_out(passage, translated)


def _passages(lines: Sequence[Line]) -> list[list[Line]]:
    common_words = _common_words(lines)
    passages: list[list[Line]] = []
    for index, line in enumerate(lines):
        coming = lines[index : index + _MAX_LINES_TO_STOP]
        if not (passages and _goes_on(passages[-1], coming, common_words)):
            passages.append([])
        passages[-1].append(line)
    return passages


def _common_words(lines: Sequence[Line]) -> set[str]:
    """Return words that are no names: those seen in lower case, or only at a sentence's start."""
    sample = "\n".join(line.shown for line in lines)[:_SAMPLE_CHARACTERS]
    openers = set(_AFTER_STOP.findall(sample)) - set(_AFTER_WORD.findall(sample))
    return {word.lower() for word in _WORD.findall(sample) if word.islower() or word in openers}


def _goes_on(passage: Sequence[Line], coming: Sequence[Line], common_words: set[str]) -> bool:
    """Tell whether the first of the coming lines goes on with the passage's last sentence."""
    last, line = passage[-1], coming[0]
    if last.ends_sentence or _NEW_TURN.match(line.shown):
        return False
    if line.voice not in (None, passage[0].voice) or len(passage) > 2 * _MAX_PASSAGE_LINES:
        return False
    if line.cue is last.cue:
        return True
    # The events of ASS need not be in order.
    if not last.cue.start_time <= line.cue.start_time <= last.cue.end_time + _MAX_PAUSE_SECONDS:
        return False
    if len(passage) >= _MAX_PASSAGE_LINES or any(e.has_single_codes for e in (*passage, line)):
        return False
    first_word = next(iter(_WORD.findall(line.shown)), "")
    if last.shown.endswith(",") or first_word[:1].islower():
        return True
    return first_word.lower() not in common_words and any(each.ends_sentence for each in coming)


def _share_out(passage: Sequence[Line], spans: Sequence[Span]) -> Iterator[tuple[Line, list[Span]]]:
    text = "".join(span.content if isinstance(span.content, str) else _CODE for span in spans)
    cues = [list(lines) for _, lines in groupby(passage, lambda line: line.cue)]
    shares = _divide(text, (0, len(text)), [sum(len(line.shown) for line in cue) for cue in cues])
    for index, cue in enumerate(cues):
        # With fewer words than cues, the last words stay on the screen.
        share = shares[min(index, len(shares) - 1)]
        ranges = _divide(text, share, [len(line.shown) for line in cue])
        ranges += [(0, 0)] * (len(cue) - len(ranges))
        for line, (start, end) in zip(cue, ranges, strict=True):
            yield line, list(_slice(spans, start, end))


def _divide(text: str, whole: _Range, weights: Sequence[int]) -> list[_Range]:
    """Cut a range into one part for each weight, or into fewer if it has too few words."""
    start, end = whole
    # Never cut off a leading or trailing code alone, as its line would look blank.
    words_start = end - len(text[start:end].lstrip(f" {_CODE}"))
    words_end = start + len(text[start:end].rstrip(f" {_CODE}"))
    cuts = [cut.span() for cut in _CUT.finditer(text, words_start, words_end)]
    count = min(len(weights) - 1, len(cuts))
    total = sum(weights) or 1
    ranges = []
    done, first = start, 0
    for index, weight in enumerate(accumulate(weights[:count])):
        ideal = start + (end - start) * weight / total
        # Each later part needs a cut of its own.
        candidates = range(first, len(cuts) - (count - index - 1))
        best = min(candidates, key=lambda each: _distance(text, cuts[each][0], ideal))
        ranges.append((done, cuts[best][0]))
        done, first = cuts[best][1], best + 1
    return [*ranges, (done, end)]


def _distance(text: str, cut: int, ideal: float) -> float:
    follows_punctuation = text[cut - 1] in ".,;:!?。，、！？"
    return abs(cut - ideal) - (_PUNCTUATION_PULL if follows_punctuation else 0)


def _slice(spans: Sequence[Span], start: int, end: int) -> Iterator[Span]:
    """Yield the spans of a range of the passage's text, in which a code is one character."""
    position = 0
    for span in spans:
        text = span.content if isinstance(span.content, str) else _CODE
        if inside := text[max(0, start - position) : max(0, end - position)]:
            yield span._replace(content=inside) if isinstance(span.content, str) else span
        position += len(text)
