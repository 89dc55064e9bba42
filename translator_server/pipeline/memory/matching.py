"""Decides whether a memory's entry translates a text, and gives it that text's tags and atoms.

The entry is read as prose, as the text was. They match if their words are the same, and their atoms
stand in the same places. White space, tags and what the atoms hold may differ:

    text      Ask <i>%s</i> now          →  Frag jetzt <i>%s</i>
    entry     Ask <b>{name}</b> now      →  Frag jetzt <b>{name}</b>

Each marker of the entry's translation has a twin in its source, and the text's marker in the twin's
place is written for it. If the tags stand elsewhere, the text's are placed by alignment instead.
The translation gets the text's line ends, and not the entry's.
"""

import hashlib
import html
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from translator_server.messages import Decoding, Item, MemoryEntry, TextFormat
from translator_server.pipeline.read import fold_notation
from translator_server.pipeline.segments import Task
from translator_server.text.escaping import escaped, joined_safely
from translator_server.text.prose import (
    ATOM,
    BREAK,
    CLOSE,
    OPEN,
    POINT,
    TAG_MARKERS,
    WRAP,
    Fold,
    Passage,
    Prose,
    Span,
    as_prose,
    new_pair,
    single_spaced,
)
from translator_server.text.restore.alignment import align_without_attention
from translator_server.text.restore.masking import mask
from translator_server.text.restore.restoring import restore

# A memory holds no longer text, so none is looked up.
MAX_CHARACTERS = 20_000

_NO_OPTIONS = Task(Item(""), Decoding())
_TAGS = TAG_MARKERS + BREAK
# This value of `Cell.pair` marks the wraps that are line ends. The others count as tags.
_LINE_WRAP = new_pair()
# While tags are placed, this stands for an atom. It is Unicode's object replacement character.
_OBJECT = "\ufffc"
# Matches the marker of a tag that does not separate words, such as `<b>`.
_HIDDEN_TAG = re.compile(f"[{OPEN}{CLOSE}{POINT}]")
# Matches a placeholder that is filled in by its order, such as `%s` or `{}`.
_UNNUMBERED = re.compile(r"%[^$({%]*[a-zA-Z@]|\{(?::[^}]*)?\}")
# Matches white space with a line end in it.
_LINE_END = re.compile(r"\s*[\r\n]\s*")
# Matches a run of white space, or a wrap.
_SPACE = re.compile(rf"\s+|{WRAP}")


class Match(NamedTuple):
    text: str
    # The entry did not show which words a pair of tags goes around.
    has_guessed_tags: bool = False


def read_stored(text: str) -> Prose:
    return fold_notation(Passage(0, len(text), as_prose(text), "text"), _NO_OPTIONS)


def key_of(prose: Prose) -> int:
    digest = hashlib.blake2b(_words(prose).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)


def _words(prose: Prose) -> str:
    text = prose.text
    if prose.cells:
        text = _HIDDEN_TAG.sub("", text).replace(WRAP, " ").replace(BREAK, f" {BREAK} ")
    return unicodedata.normalize("NFC", single_spaced(text).strip(f" {BREAK}"))


def stripped(prose: Prose, start: int, end: int) -> Span:
    """Drop the white space and the tags at a range's edges, but for those with a mate inside."""
    text, cells = prose.text, prose.cells
    first, last = start, end
    while first < last and (text[first].isspace() or text[first] in _TAGS):
        first += 1
    while first < last and (text[last - 1].isspace() or text[last - 1] in _TAGS):
        last -= 1
    inside = {cells[i].pair for i in prose.positions(first, last) if text[i] in (OPEN, CLOSE)}
    kept = [
        position
        for position in prose.positions(start, end)
        if text[position] in (OPEN, CLOSE) and cells[position].pair in inside
    ]
    return min([first, *kept]), max([last - 1, *kept]) + 1


def best_match(
    prose: Prose, entries: Sequence[MemoryEntry], text_format: TextFormat
) -> Match | None:
    written = prose.written()
    atoms = [prose.cells[position].written for position in _positions(prose, ATOM)]

    def rank(entry: MemoryEntry) -> tuple[bool, bool, str, bool]:
        """`By {date}` and `By {author}` match each other, but each keeps its own translation."""
        has_atoms = all(atom in entry.source for atom in atoms)
        return entry.is_for_region, has_atoms, entry.changed, entry.source == written

    for entry in sorted(entries, key=rank, reverse=True):
        translation = entry.target.strip()
        if entry.source.strip() == written and text_format == "text" and not entry.has_codes:
            # A TMX file's own line ends would break a heading, a cell or a subtitle.
            if "\n" not in written:
                translation = _LINE_END.sub(" ", translation)
            return Match(joined_safely(translation, text_format))
        source = _with_wraps(read_stored(entry.source))
        source = source.part(*stripped(source, 0, len(source.text)))
        target = _without_outer_breaks(_with_wraps(read_stored(translation)))
        if match := _carry_over(_with_wraps(prose), source, target, text_format):
            return match
    return None


def _without_outer_breaks(prose: Prose) -> Prose:
    rest = prose.text.lstrip(f" {BREAK}")
    start = len(prose.text) - len(rest)
    return prose.part(start, start + len(rest.rstrip(f" {BREAK}")))


def _with_wraps(prose: Prose) -> Prose:
    """Make a wrap of each line end, and a plain space of a wrap such as `&nbsp;`."""
    folds = []
    for space in _SPACE.finditer(prose.text):
        written = html.unescape(prose.written(*space.span()))
        # In HTML, the reader has taken a line end for a space.
        if _LINE_END.search(written) and space[0] != " ":
            folds.append(Fold(*space.span(), WRAP, pair=_LINE_WRAP))
        elif written.isspace() and space[0] != written:
            folds.append(Fold(*space.span(), written[0]))
    return prose.folded(folds)


def _line_ends(text: Prose, target: Prose) -> dict[int, str] | None:
    """Return what to write for the target's spaces, so that it has the text's line ends.

    Each goes to the space nearest to its own place. Return None if a blank line would have to.
    """
    own, theirs = _line_wraps(text), _line_wraps(target)
    written = [text.cells[position].written for position in own]
    if len(own) == len(theirs):
        return dict(zip(theirs, written, strict=True))
    if any(each.count("\n") > 1 for each in written):
        return None
    line_ends = dict.fromkeys(theirs, " ")
    spaces = [i for i, character in enumerate(target.text) if character == " "] + theirs
    for position, line_end in zip(own[: len(spaces)], written, strict=False):
        wanted = position * len(target.text) / len(text.text)
        _, nearest = min((abs(space - wanted), space) for space in spaces)
        spaces.remove(nearest)
        line_ends[nearest] = line_end
    return line_ends


def _line_wraps(prose: Prose) -> list[int]:
    return [position for position, cell in prose.cells.items() if cell.pair == _LINE_WRAP]


def _carry_over(text: Prose, source: Prose, target: Prose, text_format: TextFormat) -> Match | None:
    if _words(text) != _words(source):
        return None
    atoms, line_ends = _atoms(text, source, target, text_format), _line_ends(text, target)
    if atoms is None or line_ends is None:
        return None
    # To `mask`, the atoms are plain characters, so its anchors are the tags alone.
    masked = mask(Prose(text.text.replace(ATOM, _OBJECT), text.cells))
    spellings = {key: value for key, value in masked.spellings.items() if key != _OBJECT}

    def spell(words: str) -> str:
        return "".join(spellings.get(c) or escaped(c, text_format, masked.text) for c in words)

    tags = _tags(text, source, target, text_format)
    if tags is not None and not masked.access_key:
        written = atoms | tags | line_ends
        parts = (written.get(i, spell(character)) for i, character in enumerate(target.text))
        return Match(joined_safely(parts, text_format).strip())
    if BREAK in text.text + target.text or _OBJECT in text.written() + target.text:
        return None
    words = _HIDDEN_TAG.sub("", target.text).replace(WRAP, " ").replace(ATOM, _OBJECT).strip()
    if not words:
        return None
    restored, _ = restore(masked, words, align_without_attention, spell, text_format)
    in_order = iter(atoms.values())
    # `joined_safely` has to see an apostrophe as a part of its own.
    pieces = re.split(f"(['{_OBJECT}])", restored)
    filled = (next(in_order) if piece == _OBJECT else piece for piece in pieces)
    return Match(joined_safely(filled, text_format), OPEN in text.text)


def _atoms(
    text: Prose, source: Prose, target: Prose, text_format: TextFormat
) -> dict[int, str] | None:
    """Return what to write for each of the target's atoms, or None if one would be wrong."""
    own = [text.cells[position].written for position in _positions(text, ATOM)]
    stored = [source.cells[position].written for position in _positions(source, ATOM)]
    twins = dict(_twins(source, target, ATOM))
    # An atom that the translation changes, such as a link, must be the same as in the entry.
    rewritten = set(range(len(own))) - set(twins.values())
    for index in rewritten:
        # A file's filter numbers its `%s`, as a translation that reorders them has to.
        if own[index] not in (stored[index], stored[index].replace("%", f"%{index + 1}$", 1)):
            return None
    # To swap `%s` and `%d` would swap the program's arguments.
    unnumbered = [index for index in twins.values() if _UNNUMBERED.fullmatch(own[index])]
    if unnumbered != sorted(set(unnumbered)):
        return None
    atoms = {}
    for position in _positions(target, ATOM):
        written = target.cells[position].written
        if position in twins:
            atoms[position] = own[twins[position]]
        elif written.startswith("<"):
            return None
        else:
            atoms[position] = escaped(written, text_format, written)
    return atoms


def _tags(
    text: Prose, source: Prose, target: Prose, text_format: TextFormat
) -> dict[int, str] | None:
    """Return what to write for the target's tags, or None if the entry does not place them all."""
    own, twins = _positions(text, _TAGS), dict(_twins(source, target, _TAGS))
    # A tag with no twin is dropped. Other notation, such as the stars of `2*3*4`, stays as text.
    theirs = {position: target.cells[position].written for position in _positions(target, _TAGS)}
    tags = {
        position: "" if position in twins or "<" in written else escaped(written, text_format)
        for position, written in theirs.items()
    }
    if not own and not _positions(target, BREAK + WRAP):
        return tags
    if _outline(text) != _outline(source) or sorted(twins.values()) != list(range(len(own))):
        return None
    if _unpaired(text, [own[index] for index in twins.values()]) != _unpaired(text, own):
        return None
    if any(position not in twins for position in _positions(target, BREAK + WRAP)):
        return None
    return tags | {position: text.cells[own[index]].written for position, index in twins.items()}


def _positions(prose: Prose, markers: str) -> list[int]:
    cells = prose.cells.items()
    return [i for i, cell in cells if prose.text[i] in markers and cell.pair != _LINE_WRAP]


def _twins(source: Prose, target: Prose, markers: str) -> Iterator[tuple[int, int]]:
    """Yield each marker's position in the target, with its number among those of the source."""
    numbers = defaultdict(list)
    for number, (_, name) in enumerate(_named(source, markers)):
        numbers[name].append(number)
    for position, name in _named(target, markers):
        # Markers with one name keep their order, and the last of them may repeat.
        if waiting := numbers[name]:
            yield position, waiting.pop(0) if len(waiting) > 1 else waiting[0]


def _named(prose: Prose, markers: str) -> Iterator[tuple[int, tuple[str, str]]]:
    """A closing tag is named after its opening too, as any `</g>` looks the same."""
    openings = {prose.cells[i].pair: prose.cells[i].written for i in _positions(prose, OPEN)}
    for position in _positions(prose, markers):
        cell = prose.cells[position]
        opening = openings.get(cell.pair, "") if prose.text[position] == CLOSE else ""
        yield position, (opening, cell.written)


def _outline(prose: Prose) -> str:
    """Return the text with a point for each tag, and no white space."""
    return _SPACE.sub("", _HIDDEN_TAG.sub(POINT, prose.text))


def _unpaired(prose: Prose, positions: Iterable[int]) -> list[tuple[str, int]]:
    """Return the tags that are left, in this order, once those that nest well are taken out."""
    stack: list[tuple[str, int]] = []
    for position in positions:
        marker, pair = prose.text[position], prose.cells[position].pair
        if marker == CLOSE and stack[-1:] == [(OPEN, pair)]:
            stack.pop()
        elif marker in (OPEN, CLOSE):
            stack.append((marker, pair))
        elif marker == BREAK:
            stack.append((marker, position))
    return stack
