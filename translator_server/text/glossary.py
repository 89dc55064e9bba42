"""Finds a glossary's terms in prose. Terms match whole words, and the longest match wins."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape

from translator_server.text.prose import ATOM, OPEN, TAG_MARKERS, WRAP, Fold, Prose, find_words

# The index is keyed by a term's first word, its length, and its lower-case spelling. The entry
# "Red wine" is found at index["red"][8]["red wine"], which is {"Red wine": "Rotwein"}.
_Index = dict[str, dict[int, dict[str, dict[str, str]]]]
# A match is the start and the end of a term, and its translation.
_Match = tuple[int, int, str]

# Matches what may stand inside a term without being part of it: a tag, as in `red <b>wine`, or a
# second space, as in `red  wine`.
_IGNORED = re.compile(rf"(?<=[ {WRAP}])[{TAG_MARKERS}]{{0,8}} (?! )|(?!{WRAP})[{TAG_MARKERS}]")
# Matches the ending of `Don't`, in which the term "Don" must not be found.
_CONTRACTION = re.compile(r"(?<=n)['’]t\b", re.IGNORECASE)


def apply_glossary(prose: Prose, glossary: Mapping[str, str], escaped: bool) -> Prose:
    """Fold each term into an atom that is written as its translation, `escaped` for markup."""
    if not glossary:
        return prose
    matches = _terms_in_prose(prose, _index(tuple(glossary.items())))
    # A term such as `example.com` is already an atom by now, but the glossary overrides that.
    matches += (
        (position, position + 1, glossary[cell.written])
        for position, cell in prose.cells.items()
        if prose.text[position] == ATOM and cell.written in glossary
    )
    longest_first = sorted(matches, key=lambda match: match[1] - match[0], reverse=True)
    # A byte is set for each character that belongs to a term.
    taken = bytearray(len(prose.text))
    terms = []
    for start, end, translation in longest_first:
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            written = escape(translation, quote=False) if escaped else translation
            terms.append(Fold(start, end, ATOM, hint=translation, written=written))
    return prose.folded(fold for term in sorted(terms) for fold in _with_tags(term, prose))


def _terms_in_prose(prose: Prose, index: _Index) -> list[_Match]:
    """Search the prose as if its tags were not there, but report positions that count them."""
    plain = _IGNORED.sub("", prose.text).replace(WRAP, " ")
    ignored = {i for found in _IGNORED.finditer(prose.text) for i in range(*found.span())}
    # Character i of `plain` is character positions[i] of the prose.
    positions: Sequence[int] = range(len(prose.text))
    if ignored:
        positions = [i for i in positions if i not in ignored]
    return [
        (positions[start], positions[end - 1] + 1, translation)
        for start, end, translation in _terms_in_text(plain, index)
    ]


def _with_tags(term: Fold, prose: Prose) -> Iterator[Fold]:
    """Move the tags inside a term to its edges: `red <b>wine</b>` gives `<b>Rotwein</b>`.

    The tags keep their order. Leading OPENs go before the term, and the rest go after it.
    """
    text = prose.text
    start, end = term.start, term.end
    inner = [(text[i], prose.cells[i]) for i in range(start, end) if text[i] in TAG_MARKERS]
    while inner and inner[0][0] == OPEN:
        marker, cell = inner.pop(0)
        yield Fold(start, start, marker, pair=cell.pair, written=cell.written)
    # A line end that moves behind the term replaces the space there.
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
    for given, translation in entries:
        term = " ".join(given.split())
        if not term:
            continue
        _, first_word_end = find_words(term)[0]
        by_length = index.setdefault(_key(term[:first_word_end]), {})
        by_spelling = by_length.setdefault(len(term), {})
        by_spelling.setdefault(_key(term), {})[term] = translation
    return index


def _terms_in_text(text: str, index: _Index) -> Iterator[_Match]:
    """Yield every match, including those that overlap."""
    words = find_words(text)
    word_ends = {end for _, end in words}
    for start, first_word_end in words:
        for length, by_spelling in index.get(_key(text[start:first_word_end]), {}).items():
            end = start + length
            if end in word_ends and not _CONTRACTION.match(text, end):
                found = text[start:end]
                translation = _translation(found, by_spelling.get(_key(found), {}))
                if translation is not None:
                    yield start, end, translation


def _translation(found: str, entries: Mapping[str, str]) -> str | None:
    """Choose among the entries that differ from `found` only in case.

    The text may add capitals to a term, and the translation then gains them too: "cart" matches
    `Cart` and `CART`. The text may not drop any: "IT" does not match `it`.
    """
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
