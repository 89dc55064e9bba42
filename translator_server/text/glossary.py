"""Finds a glossary's terms: whole words, the longest match first."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from html import escape

from translator_server.text.prose import ATOM, OPEN, TAG_MARKERS, WRAP, Fold, Prose, find_words

# By a term's first word and then its length, the entries under their lower-case spelling.
_Index = dict[str, dict[int, dict[str, dict[str, str]]]]
# What may stand inside a term without being part of it: tags, and a second space.
_UNSEEN = re.compile(rf"(?<=[ {WRAP}])[{TAG_MARKERS}]{{0,8}} (?! )|(?!{WRAP})[{TAG_MARKERS}]")
_CONTRACTION = re.compile(r"(?<=n)['’]t\b", re.IGNORECASE)


def apply_glossary(prose: Prose, glossary: Mapping[str, str], escaped: bool) -> Prose:
    """Each term becomes an atom that is written as its translation."""
    if not glossary:
        return prose
    taken = bytearray(len(prose.text))
    terms = []
    unseen = {i for found in _UNSEEN.finditer(prose.text) for i in range(*found.span())}
    seen = [i for i in range(len(taken)) if i not in unseen] if unseen else range(len(taken))
    plain = _UNSEEN.sub("", prose.text).replace(WRAP, " ")
    matches = [
        (seen[start], seen[end - 1] + 1, translation)
        for start, end, translation in _matches(plain, _index(tuple(glossary.items())))
    ]
    # A term such as `example.com` has been protected by now, but the glossary overrides that.
    matches += (
        (position, position + 1, glossary[cell.written])
        for position, cell in prose.cells.items()
        if prose.text[position] == ATOM and cell.written in glossary
    )
    for start, end, translation in sorted(matches, key=lambda match: match[0] - match[1]):
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            written = escape(translation, quote=False) if escaped else translation
            terms.append(Fold(start, end, ATOM, translation, written=written))
    return prose.folded(fold for term in sorted(terms) for fold in _with_tags(term, prose))


def _with_tags(term: Fold, prose: Prose) -> Iterator[Fold]:
    """The tags and line ends inside a term move to its edges, in their order."""
    text, start, end = prose.text, term.start, term.end
    inner = [(text[i], prose.cells[i]) for i in range(start, end) if text[i] in TAG_MARKERS]
    while inner and inner[0][0] == OPEN:
        marker, cell = inner.pop(0)
        yield Fold(start, start, marker, pair=cell.pair, written=cell.written)
    if inner and inner[-1][0] == WRAP and text[end : end + 1] == " ":
        end += 1
    yield term._replace(end=end)
    for marker, cell in inner:
        yield Fold(end, end, marker, pair=cell.pair, written=cell.written)


def _key(text: str) -> str:
    return text.lower().replace("’", "'").replace("\u00a0", " ")


@lru_cache(maxsize=8)
def _index(entries: tuple[tuple[str, str], ...]) -> _Index:
    index: _Index = {}
    for term, translation in entries:
        term = " ".join(term.split())
        if term:
            by_length = index.setdefault(_key(term[: find_words(term)[0][1]]), {})
            by_length.setdefault(len(term), {}).setdefault(_key(term), {})[term] = translation
    return index


def _matches(text: str, index: _Index) -> Iterator[tuple[int, int, str]]:
    words = find_words(text)
    ends = {end for _, end in words}
    for start, first_end in words:
        for length, entries in index.get(_key(text[start:first_end]), {}).items():
            if start + length in ends and not _CONTRACTION.match(text, start + length):
                found = text[start : start + length]
                translation = _translation(found, entries.get(_key(found), {}))
                if translation is not None:
                    yield start, start + length, translation


def _translation(found: str, entries: Mapping[str, str]) -> str | None:
    """A term may gain capitals, which its translation then gains too, but it may not lose any."""
    if found in entries:
        return entries[found]
    for term, translation in entries.items():
        if any(a.isupper() and not b.isupper() for a, b in zip(term, found, strict=False)):
            continue
        if found.isupper() and not term.isupper():
            return translation.upper()
        if found[0].isupper() and term[0].islower():
            return translation[:1].upper() + translation[1:]
        return translation
    return None
