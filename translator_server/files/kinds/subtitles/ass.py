"""ASS and SSA subtitles. Only the last field of each `Dialogue` line changes."""

import re
from collections.abc import Iterator

from translator_server.files.kinds.subtitles.lines import Cue, Line, read_line, seconds
from translator_server.files.kinds.subtitles.passages import translate_subtitles
from translator_server.files.passes import Part

# These are the fields of ASS, for a file that does not list its own.
_FIELDS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"
# Matches an event, or the list of its fields, such as `Format: Layer, Start, End, Text`.
_EVENT = re.compile(
    r"(?<![^\r\n])(?:Format:(?P<fields>[^\r\n]*Text)|Dialogue:(?P<values>[^\r\n]*))"
)
# Matches the tag after which a line's letters are the commands of a drawing.
_DRAWING = re.compile(r"\\p[1-9]")
# Matches the tag that gives a sign a place of its own, and so parts it from what is said.
_PLACE = re.compile(r"\\(?:pos|move)\([^()]*\)")
_TIME = re.compile(r"\d{1,4}:\d\d?:\d\d?(?:\.\d{1,3})?")
_LINE_BREAK = r"\N"


def translate(part: Part) -> Part:
    if "[events]" not in part.text.lower():
        raise part.file.damaged("it has no section [Events]")
    return translate_subtitles(part, _lines, write_text=str)


def _lines(part: Part) -> Iterator[Line]:
    fields = _FIELDS
    for event in _EVENT.finditer(part.text):
        if event["fields"]:
            fields = event["fields"]
            continue
        names = [name.strip().lower() for name in fields.split(",")]
        # The text comes last, and may have commas.
        values = dict(zip(names, event["values"].split(",", len(names) - 1), strict=False))
        times = [values.get(name, "").strip() for name in ("start", "end")]
        if "text" not in values or not all(map(_TIME.fullmatch, times)):
            raise part.file.damaged(f"line {part.line_at(event.start())} lacks a time or a field")
        if _DRAWING.search(values["text"]):
            continue
        cue = Cue(*map(seconds, times))
        voice = f"{values.get('style')},{values.get('name')},{_PLACE.findall(values['text'])}"
        start = event.end() - len(values["text"])
        for line in values["text"].split(_LINE_BREAK):
            yield from read_line(line, start, cue, voice=voice)
            start += len(line) + len(_LINE_BREAK)
