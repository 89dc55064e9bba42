"""Translates the lines of subtitles by whole sentences.

Lines that share a sentence form a passage. Its translation is shared out over the same cues and
lines, in proportion to the lengths that they had.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from translator_server.files.inline import Code, Span, translate_spans, write_spans
from translator_server.files.passes import Part
from translator_server.text.prose import UNSPACED

# These figures are rules of thumb. A sentence does not go on after a longer pause.
_MAX_PAUSE_SECONDS = 3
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
# Matches the end of a sentence or of a sound, such as `?"` or `]`, but not the title `Mr.`
_STOP = re.compile(r"(?:(?<!\b[MD]r)(?<!\bMrs)\.|[!?…。！？؟।:\])♪♫—-])[\"'”’»」]?\Z")
# Matches a word, such as `we`.
_WORD = re.compile(r"[^\W\d_]+")
# These match a word after a stop, as in `. We`, and one after another word of its line.
_AFTER_STOP = re.compile(rf"(?<=[.!?]\s)(?<!\b[MD]r\.\s)(?<!\bMrs\.\s){_WORD.pattern}")
_AFTER_WORD = re.compile(rf"(?<=[\w,] ){_WORD.pattern}")
# Matches a character of a script without spaces, such as `你`.
_UNSPACED = re.compile(f"[{UNSPACED}]")
# Matches a place where a line may be cut: the space in `a b`, or the middle of `你好`. Neither
# leaves punctuation at the start of a line.
_CUT = re.compile(rf"(?<=[^\s«]) (?=[^\s!?:;»,.])|(?<=[{UNSPACED}])(?=\w)(?=[{UNSPACED}])")
# In a passage's text, this stands for a code.
_CODE = "\ufffc"

_Range = tuple[int, int]


@dataclass(frozen=True, slots=True, eq=False)
class Cue:
    start_time: float
    end_time: float


@dataclass(frozen=True, slots=True)
class Line:
    """A line of a cue. Its range holds its words, without the tags and dashes around them."""

    cue: Cue
    start: int
    end: int
    spans: Sequence[Span]
    # This is the whole line as a viewer sees it.
    shown: str
    voice: str | None

    @property
    def ends_sentence(self) -> bool:
        return _STOP.search(self.shown) is not None

    @property
    def has_single_codes(self) -> bool:
        """Such a code, like the time of a word, has to stay in its own cue."""
        return any(isinstance(span.content, Code) for span in self.spans)


def translate_lines(part: Part, lines: Sequence[Line], write_text: Callable[[str], str]) -> None:
    for passage in _passages(lines):
        part.position = passage[0].start
        spans = list(passage[0].spans)
        for before, line in pairwise(passage):
            is_unspaced = _UNSPACED.match(before.shown[-1:]) and _UNSPACED.match(line.shown)
            spans += Span("" if is_unspaced else " "), *line.spans
        if translated := translate_spans(part, spans):
            _share_out(part, passage, translated, write_text)


def _passages(lines: Sequence[Line]) -> Iterator[list[Line]]:
    common_words = _common_words(lines)
    passage: list[Line] = []
    for index, line in enumerate(lines):
        if passage and not _goes_on(
            passage, lines[index : index + _MAX_LINES_TO_STOP], common_words
        ):
            yield passage
            passage = []
        passage.append(line)
    if passage:
        yield passage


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
    if line.cue.start_time - last.cue.end_time > _MAX_PAUSE_SECONDS:
        return False
    if len(passage) >= _MAX_PASSAGE_LINES or any(e.has_single_codes for e in (*passage, line)):
        return False
    first_word = next(iter(_WORD.findall(line.shown)), "")
    if last.shown.endswith(",") or first_word[:1].islower():
        return True
    return first_word.lower() not in common_words and any(each.ends_sentence for each in coming)


def _share_out(
    part: Part, passage: Sequence[Line], spans: Sequence[Span], write_text: Callable[[str], str]
) -> None:
    text = "".join(span.content if isinstance(span.content, str) else _CODE for span in spans)
    cues = [list(lines) for _, lines in groupby(passage, lambda line: line.cue)]
    shares = _divide(text, (0, len(text)), [sum(len(line.shown) for line in cue) for cue in cues])
    for index, cue in enumerate(cues):
        # With fewer words than cues, the last words stay on the screen.
        share = shares[min(index, len(shares) - 1)]
        ranges = _divide(text, share, [len(line.shown) for line in cue])
        for line, (start, end) in zip(cue, ranges, strict=False):
            part.replace(line.start, line.end, write_spans(_slice(spans, start, end), write_text))
        # A line that gets no words joins the one before, since a blank line would end the cue.
        for before, line in pairwise(cue[len(ranges) - 1 :]):
            between = part.text[before.end : line.start]
            part.replace(before.end, line.end, between.replace("\r", "").replace("\n", ""))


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
        if isinstance(span.content, Code):
            if start <= position < end:
                yield span
            position += 1
            continue
        if inside := span.content[max(0, start - position) : max(0, end - position)]:
            yield span._replace(content=inside)
        position += len(span.content)
