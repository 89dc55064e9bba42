"""SubRip and WebVTT subtitles. Only the words of cues change."""

import html
import re
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

from translator_server.errors import UnsupportedFileError
from translator_server.files.inline import Code, Span
from translator_server.files.kinds.subtitles.passages import Cue, Line, translate_lines
from translator_server.files.passes import Part

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,:]\d{1,3})?"
# Matches the start of a cue's timing line, such as `00:01:02,500 --> 00:01:04,000`.
_TIMING = re.compile(rf"[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})")
# Matches a line and its end, such as `Hello.\r\n`. Group 1 is the line.
_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")
# Matches a tag, such as `<i>`, `<v Anna>` or `<00:01.500>`, or a position such as `{\an8}`.
_TAG = re.compile(r"<(?P<slash>/?)(?P<name>\w{1,20})[^<>]{0,200}>|\{\\[^{}]{0,200}\}")
# Matches what stands before a line's words and is no part of its sentence, such as `<i>- `.
_LEAD_IN = re.compile(rf"(?:[\s♪♫]|[-–—](?!\d)|>>|&(?:gt|nbsp|lrm|rlm);|{_TAG.pattern})*")
# Matches the tag that names a speaker, such as `<v.loud Anna>`. Group 1 is the name.
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")


def translate_srt(part: Part) -> Part:
    lines = list(_lines(part, is_vtt=False))
    if not lines and "-->" not in part.text and part.text.strip():
        raise UnsupportedFileError(
            f"{part.file.name} has no line such as 00:00:01,000 --> 00:00:02,000, so it is not "
            "SubRip. Convert it to SubRip or WebVTT."
        )
    # SubRip has no escapes.
    translate_lines(part, lines, write_text=str)
    return part


def translate_vtt(part: Part) -> Part:
    if not part.text.lstrip().startswith("WEBVTT"):
        raise part.file.damaged("it does not start with WEBVTT")
    lines = list(_lines(part, is_vtt=True))
    translate_lines(part, lines, write_text=lambda text: html.escape(text, quote=False))
    return part


def _lines(part: Part, is_vtt: bool) -> Iterator[Line]:
    """Yield the lines of the cues' text."""
    cue = None
    follows_blank = False
    for found, following in pairwise(chain(_LINE.finditer(part.text), [None])):
        assert found, "only the last line has none after it"
        line = found[1]
        starts_cue = following is not None and _TIMING.match(following[1])
        is_id = starts_cue and (follows_blank or line.strip().isdigit())
        if timing := _TIMING.match(line):
            cue = Cue(_seconds(timing[1]), _seconds(timing[2]))
        elif not line and is_vtt:
            # A note or a style may follow. SubRip has neither, and its text may have blank lines.
            cue = None
        elif cue and not is_id:
            yield from _read_line(line, found.start(), cue, html.unescape if is_vtt else str)
        follows_blank = not line.strip()


def _seconds(time: str) -> float:
    whole, _, fraction = time.replace(",", ".").partition(".")
    seconds = 0
    for number in whole.split(":")[:3]:
        seconds = seconds * 60 + int(number)
    return seconds + float(f"0.{fraction}0")


def _read_line(line: str, offset: int, cue: Cue, read_text: Callable[[str], str]) -> Iterator[Line]:
    """Yield the line if it has words. Tags that enclose all of them stay, and others move."""
    tags = list(_TAG.finditer(line))
    closings = _closings(tags)
    lead_in = _LEAD_IN.match(line)
    words_start = lead_in.end() if lead_in else 0
    words_end = len(line.rstrip(" \t♪♫"))
    for tag in reversed(tags):
        if tag.end() == words_end:
            words_end = len(line[: tag.start()].rstrip(" \t♪♫"))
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
    voice = _VOICE.search(line)
    shown = read_text(_TAG.sub("", line)).strip()
    yield Line(cue, offset + start, offset + end, spans, shown, voice[1] if voice else None)


def _closings(tags: list[re.Match[str]]) -> dict[re.Match[str], re.Match[str]]:
    """Pair the tags of one line that nest properly."""
    closings = {}
    opened: list[re.Match[str]] = []
    for tag in tags:
        name = (tag["name"] or "").lower()
        if tag["slash"] and opened and opened[-1]["name"].lower() == name:
            closings[opened.pop()] = tag
        elif tag["slash"]:
            opened.clear()
        elif name.isalpha():
            opened.append(tag)
    return closings
