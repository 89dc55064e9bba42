"""Brings an existing PO file up to date with its source, and removes nothing from it."""

import re

from translator_server.files.kinds.bilingual.po_entries import (
    PoEntry,
    declared_language,
    find_header,
    mark_fuzzy,
    quoted,
    read_entries,
)
from translator_server.files.merging import check_language
from translator_server.files.passes import Part

# Matches the mark that starts each line of an obsolete entry, as in `#~ msgid` and `#~| msgid`.
_OBSOLETE = re.compile(r"(?<![^\r\n])[ \t]*#~(?P<previous>\|)? ?")
# Matches `#, fuzzy` as a whole line, or else that flag among others, with what comes before it.
_FUZZY = re.compile(r"#,\s*fuzzy[ \t]*[\r\n]+|(?P<before>#(?:,[^\r\n]*?)?), *fuzzy\b")
# Matches the start of each line.
_LINE_START = re.compile(r"(?<![^\r\n])(?=[^\r\n])")


def merged(source: Part, originals: list[PoEntry], into: Part, has_own_translations: bool) -> Part:
    """Return the existing file with every entry of the source. New ones are not filled yet."""
    into = _with_obsolete_revived(into, {entry.key for entry in originals})
    entries = list(read_entries(into))
    translations = (entry.targets()[0].text for entry in entries if not entry.is_header)
    check_language(source.file, declared_language(entries), translations)
    by_key = {entry.key: entry for entry in entries}
    header = find_header(entries)
    # A new entry goes after the one that it follows in the source.
    position = header.end if header else 0
    gap = source.newline * 2
    for original in originals:
        if present := by_key.get(original.key):
            position = present.end
            if not original.is_header:
                _update(source, original, into, present, has_own_translations)
        elif not original.is_header:
            text = source.copy(original.start, original.end)
            text = gap + text if position else text + gap
            into.replace(position, position, text.replace(source.newline, into.newline))
    return into.reopened(source.file)


def _with_obsolete_revived(part: Part, wanted: set[tuple[str | None, str | None]]) -> Part:
    """Revive obsolete entries that the source has again, as gettext refuses duplicates."""
    missing = wanted - {entry.key for entry in read_entries(part)}
    if not missing or "#~" not in part.text:
        return part
    # With its marks blanked out, an obsolete entry reads like a live one, at the same positions.
    blanked = _OBSOLETE.sub(lambda mark: _unmarked(mark).ljust(len(mark[0])), part.text)
    for entry in read_entries(Part(part.file, blanked)):
        if entry.key in missing:
            missing.remove(entry.key)
            start = part.text.rfind(part.newline[-1], 0, entry.start) + 1
            part.replace(start, entry.end, _OBSOLETE.sub(_unmarked, part.text[start : entry.end]))
    return part.reopened(part.file)


def _unmarked(mark: re.Match[str]) -> str:
    return "#| " if mark["previous"] else ""


def _update(
    source: Part, original: PoEntry, into: Part, present: PoEntry, has_own_translations: bool
) -> None:
    """Follow a change to an entry's plural, or a translation that the source has gained."""
    old_plural, new_plural = present.text("msgid_plural"), original.text("msgid_plural")
    is_better = has_own_translations and _standing(original) > _standing(present)
    is_other = [each.text for each in original.targets()] != [e.text for e in present.targets()]
    if (is_better and is_other) or (old_plural is None) != (new_plural is None):
        _renew(source, original, into, present)
    elif old_plural != new_plural:
        plural = present.values["msgid_plural"]
        into.replace(plural.start, plural.end, quoted(new_plural or "", into.newline))
        mark_fuzzy(into, present)


def _renew(source: Part, original: PoEntry, into: Part, present: PoEntry) -> None:
    """Give an entry the source's strings, and keep its old translation as a comment."""
    start = present.values["msgid"].end
    if present.has_translation:
        old = _LINE_START.sub("# ", into.text[start : present.end].lstrip())
        into.replace(present.start, present.start, old + into.newline)
    new = source.copy(original.values["msgid"].end, original.end)
    into.replace(start, present.end, new.replace(source.newline, into.newline))
    if "fuzzy" in original.flags:
        mark_fuzzy(into, present)
    elif flag := _FUZZY.search(into.text, present.start, present.comments_end or 0):
        into.replace(*flag.span(), flag["before"] or "")


def _standing(entry: PoEntry) -> int:
    """A finished translation outranks a fuzzy one, and that outranks none."""
    if not entry.has_translation:
        return 0
    return 1 if "fuzzy" in entry.flags else 2
