"""A cue's line, as all kinds of subtitles have it: its words, and the tags among them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from translator_server.files.inline import Code, Span

# These set the direction of a line: LRM, RLM, LRE, RLE and PDF.
DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c"
_TRAILING = f" \t♪♫{DIRECTION_MARKS}"
# Matches a tag, such as `<i>`, `<v Anna>` or `<00:01.500>`, or a block of ASS, such as `{\i1}`
# or `{a note}`, which is never shown. A ruby's reading counts as one too.
_TAG = re.compile(
    r"<rt>[^<>]{0,200}</rt>|<(?P<slash>/?)(?P<name>\w{1,20})[^<>]{0,200}>"
    r"|\{(?:\\(?P<style>[ibus])(?:1|(?P<off>0))|[^{}]{0,2000})\}"
)
# Matches what stands before a line's words and is no part of its sentence, such as `<i>- `.
_LEAD_IN = re.compile(
    rf"(?:[\s♪♫{DIRECTION_MARKS}]|[-–—](?!\d)|>>|&(?:gt|nbsp|lrm|rlm);|{_TAG.pattern})*"
)
# Matches the tags that start a line, such as `{\an8}`, which some players read only there.
_FIRST_TAGS = re.compile(r"(?:\{[^{}]*\}|<v[ .][^<>]*>)*")
# Matches the tag that names a speaker, such as `<v.loud Anna>`. Group 1 is the name.
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
# Matches the end of a sentence or of a sound, such as `?"` or `]`, but not the title `Mr.`
_STOP = re.compile(r"(?:(?<!\b[MD]r)(?<!\bMrs)\.|[!?…。！？؟।:\])♪♫—-])[\"'”’»」]?\Z")


@dataclass(frozen=True, slots=True, eq=False)
class Cue:
    start_time: float
    end_time: float


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    """A line of a cue. Its range holds its words, without the tags and dashes around them."""

    cue: Cue
    start: int
    end: int
    spans: Sequence[Span]
    # This is the whole line as a viewer sees it.
    shown: str
    voice: str | None
    # This range has the dashes too, but not the tags that place the line.
    whole: tuple[int, int]

    @property
    def ends_sentence(self) -> bool:
        return _STOP.search(self.shown) is not None

    @property
    def has_single_codes(self) -> bool:
        """Such a code, like the time of a word, has to stay in its own cue."""
        return any(isinstance(span.content, Code) for span in self.spans)


def seconds(time: str) -> float:
    whole, _, fraction = time.replace(",", ".").partition(".")
    seconds = 0
    for number in whole.split(":")[:3]:
        seconds = seconds * 60 + int(number)
    return seconds + float(f"0.{fraction}0")


def read_line(
    line: str,
    offset: int,
    cue: Cue,
    read_text: Callable[[str], str] = str,
    voice: str | None = None,
) -> Iterator[Line]:
    """Yield the line if it has words. Tags that enclose all of them stay, and others move."""
    tags = list(_TAG.finditer(line))
    closings = _closings(tags)
    lead_in = _LEAD_IN.match(line)
    words_start = lead_in.end() if lead_in else 0
    words_end = len(line.rstrip(_TRAILING))
    for tag in reversed(tags):
        if tag.end() == words_end:
            words_end = len(line[: tag.start()].rstrip(_TRAILING))
    if words_start >= words_end:
        return
    start, end = words_start, words_end
    for opening, closing in closings.items():
        if opening.start() < words_start < closing.end() <= words_end:
            start = min(start, opening.start())
        if words_start <= opening.start() < words_end <= closing.start():
            end = max(end, closing.end())

    spans = []
    within: tuple[Code, ...] = ()
    paired = set(closings.values())
    done = start
    for tag in tags:
        if start <= tag.start() < end:
            spans.append(Span(read_text(line[done : tag.start()]), within))
            done = tag.end()
            if tag in closings:
                within = (*within, Code("pair", tag[0], closings[tag][0]))
            elif tag in paired:
                within = within[:-1]
            else:
                spans.append(Span(Code("edge", tag[0]), within))
    spans.append(Span(read_text(line[done:end]), within))
    if speaker := _VOICE.search(line):
        voice = speaker[1]
    shown = read_text(_TAG.sub("", line)).strip().strip(DIRECTION_MARKS)
    first_tags = _FIRST_TAGS.match(line)
    whole = offset + (first_tags.end() if first_tags else 0), offset + len(line)
    yield Line(cue, offset + start, offset + end, spans, shown, voice, whole)


def _closings(tags: list[re.Match[str]]) -> dict[re.Match[str], re.Match[str]]:
    """Pair the tags of one line that nest properly."""
    closings = {}
    opened: list[tuple[str, re.Match[str]]] = []
    for tag in tags:
        name = (tag["name"] or tag["style"] or "").lower()
        is_closing = tag["slash"] or tag["off"]
        if is_closing and opened and opened[-1][0] == name:
            closings[opened.pop()[1]] = tag
        elif is_closing:
            opened.clear()
        elif name.isalpha():
            opened.append((name, tag))
    return closings
