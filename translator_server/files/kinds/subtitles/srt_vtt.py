"""SubRip and WebVTT subtitles. Only the words of cues change."""

import html
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from translator_server.errors import UnsupportedFileError
from translator_server.files.kinds.subtitles.lines import Cue, Line, read_line, seconds
from translator_server.files.kinds.subtitles.passages import translate_subtitles
from translator_server.files.passes import Part

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,:]\d{1,3})?"
# Matches the start of a cue's timing line, such as `00:01:02,500 --> 00:01:04,000`.
_TIMING = re.compile(rf"[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})")
# Matches a line and its end, such as `Hello.\r\n`. Group 1 is the line.
_LINE = re.compile(r"([^\r\n]*)(?:\r{0,2}\n|\r|\Z)")


def translate_srt(part: Part) -> Part:
    if "-->" not in part.text and part.text.strip():
        raise UnsupportedFileError(
            f"{part.file.name} has no line such as 00:00:01,000 --> 00:00:02,000, so it is not "
            "SubRip. Convert it to SubRip or WebVTT."
        )
    # SubRip has no escapes.
    return translate_subtitles(part, partial(_lines, is_vtt=False), write_text=str)


def translate_vtt(part: Part) -> Part:
    if not part.text.lstrip().startswith("WEBVTT"):
        raise part.file.damaged("it does not start with WEBVTT")
    write_text = partial(html.escape, quote=False)
    return translate_subtitles(part, partial(_lines, is_vtt=True), write_text)


def _lines(part: Part, is_vtt: bool) -> Iterator[Line]:
    """Yield the lines of the cues' text."""
    cue = None
    follows_blank = False
    # The last match is an empty one, at the text's end.
    for found, following in pairwise(_LINE.finditer(part.text)):
        line = found[1]
        is_id = _TIMING.match(following[1]) and (follows_blank or line.strip().isdigit())
        if timing := _TIMING.match(line):
            cue = Cue(seconds(timing[1]), seconds(timing[2]))
        elif not line and is_vtt:
            # A note or a style may follow. SubRip has neither, and its text may have blank lines.
            cue = None
        elif cue and not is_id:
            yield from read_line(line, found.start(), cue, html.unescape if is_vtt else str)
        follows_blank = not line.strip()
