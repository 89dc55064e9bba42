"""Finds glossaries' terms in prose. Terms match whole words, and the longest match wins."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from translator_server.errors import TooLargeError
from translator_server.glossary import Glossary
from translator_server.messages import TextFormat
from translator_server.text import bounds
from translator_server.text.bounds import scan, search
from translator_server.text.escaping import escaped_term
from translator_server.text.letter_case import in_capitals, with_capital
from translator_server.text.prose import (
    ACCESS_KEY,
    ATOM,
    OPEN,
    TAG_MARKERS,
    WRAP,
    Cell,
    Fold,
    Prose,
    lowercased,
    word_pattern,
)
from translator_server.text.read.access_keys import with_key
from translator_server.text.read.wraps import as_wrap

# Matches what may stand inside a term without being part of it: a tag, as in `red <b>wine`, or a
# second space, as in `red  wine`.
_IGNORED = re.compile(rf"(?<=[ {WRAP}])[{TAG_MARKERS}]{{0,8}} (?! )|(?!{WRAP})[{TAG_MARKERS}]")
# Matches the ending of `Don't`, in which the term "Don" must not be found.
_CONTRACTION = re.compile(r"(?<=n)['’]t\b", re.IGNORECASE)
# The model sees a term's translation in its place, unless that is longer than this.
_MAX_HINT_CHARACTERS = 200
# Terms that start alike, such as "a a a … a b", make the search compare the same text many times.
# It may compare this many characters for each one of the text. A real glossary needs about two.
MAX_COMPARISONS_PER_CHARACTER = 100
_SPARE_COMPARISONS = 10_000
# A request that waits for another to build an index checks its deadline this often.
_INDEX_WAIT_SECONDS = 0.1


class _Match(NamedTuple):
    start: int
    end: int
    # The glossary has this place in the list of glossaries.
    glossary: int
    # The text has this spelling, which may have more capitals than the term.
    found: str
    term: str
    translation: str


class _Index:
    """A glossary's terms by their keys, which are in lower case."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        poll = bounds.current().poll
        # "Red wine" is found at entries["red wine"], which is {"Red wine": "Rotwein"}.
        self.entries: dict[str, dict[str, str]] = {}
        self.first_words: set[str] = set()
        for given, translation in terms.items():
            poll()
            spaced = " ".join(given.split())
            # A glossary saved on macOS may have "é" as two characters, where the text has one.
            for term in dict.fromkeys((spaced, unicodedata.normalize("NFC", spaced))):
                key = _key(term)
                if first_word := search(word_pattern(key), key):
                    self.first_words.add(first_word[0])
                    self.entries.setdefault(key, {})[term] = translation
        self._keys = sorted(self.entries)

    def has_key_that_starts_with(self, start: str) -> bool:
        place = bisect_left(self._keys, start)
        return place < len(self._keys) and self._keys[place].startswith(start)


_INDEXES: WeakKeyDictionary[Glossary, _Index] = WeakKeyDictionary()


def apply_glossaries(
    prose: Prose, glossaries: Sequence[Glossary], text_format: TextFormat, target: str, ranks: int
) -> tuple[Prose, list[tuple[Glossary, str]]]:
    """Fold each term into an atom that is written as its translation, in each of `ranks` results.

    For the same words, the earlier glossary wins. Also return the translations that were put in.
    """
    matches = _terms_in_prose(prose, glossaries)
    # A term such as `example.com` is already an atom by now, but a glossary overrides that.
    for position, cell in prose.cells.items():
        for number, glossary in enumerate(glossaries):
            if prose.text[position] == ATOM and cell.written in glossary.terms:
                term, translation = cell.written, glossary.terms[cell.written]
                matches.append(_Match(position, position + 1, number, term, term, translation))
    matches.sort(key=lambda match: (match.start - match.end, match.glossary))

    request = bounds.current()
    # A byte is set for each character that belongs to a term.
    taken = bytearray(len(prose.text))
    terms = []
    used = []
    for match in bounds.counted(matches):
        start, end = match.start, match.end
        if 1 not in taken[start:end]:
            taken[start:end] = b"\1" * (end - start)
            translation = _with_capitals(match, target)
            written = escaped_term(translation, text_format)
            request.add_characters(ranks * max(0, len(written) - len(match.found)))
            hint = _hint(match, translation)
            terms.append(Fold(start, end, ATOM, hint, written=written, term=match.found))
            used.append((glossaries[match.glossary], translation))
    return prose.folded(fold for term in sorted(terms) for fold in _with_tags(term, prose)), used


def _hint(match: _Match, translation: str) -> str:
    """Return what the model should see in a term's place, or "" for an artificial stand-in.

    Shown a name that has to stay, such as `Silver Fox`, a model often translates its words, and
    the sentence has to be asked for again.
    """
    words = translation.split()
    is_name = len(words) > 1 and all(word[0].isupper() for word in words)
    if len(translation) > _MAX_HINT_CHARACTERS or (is_name and match.term == match.translation):
        return ""
    return translation


def _terms_in_prose(prose: Prose, glossaries: Sequence[Glossary]) -> list[_Match]:
    """Search the prose as if its tags were not there, but report positions that count them."""
    parts = []
    # From position starts[i] of the plain text on, the prose is longer by shifts[i].
    starts, shifts = [0], [0]
    done = 0
    if prose.cells or "  " in prose.text:
        for ignored in bounds.counted(scan(_IGNORED, prose.text)):
            parts.append(prose.text[done : ignored.start()])
            starts.append(ignored.start() - shifts[-1])
            shifts.append(shifts[-1] + len(ignored[0]))
            done = ignored.end()
    plain = ("".join(parts) + prose.text[done:]).replace(WRAP, " ")

    def in_prose(position: int) -> int:
        return position + shifts[bisect_right(starts, position) - 1]

    return [
        match._replace(start=in_prose(match.start), end=in_prose(match.end - 1) + 1)
        for match in bounds.counted(_terms_in_text(plain, list(map(_index, glossaries))))
    ]


def _index(glossary: Glossary) -> _Index:
    while (index := _INDEXES.get(glossary)) is None:
        if not glossary.indexing.acquire(timeout=_INDEX_WAIT_SECONDS):
            bounds.current().poll()
            continue
        try:
            if glossary not in _INDEXES:
                _INDEXES[glossary] = _Index(glossary.terms)
        finally:
            glossary.indexing.release()
    return index


def _key(text: str) -> str:
    """Every character keeps its position."""
    return lowercased(text).replace("’", "'").replace("\u00a0", " ")


def _terms_in_text(text: str, indexes: Sequence[_Index]) -> Iterator[_Match]:
    """Yield every match, including those that overlap."""
    keys = _key(text)
    words = word_pattern(keys)
    allowance = MAX_COMPARISONS_PER_CHARACTER * len(text) + _SPARE_COMPARISONS
    for first_word in scan(words, keys):
        for number, index in enumerate(indexes):
            if first_word[0] not in index.first_words:
                continue
            start = first_word.start()
            # The candidate grows word by word, for as long as some term starts with it.
            for last_word in words.finditer(keys, start):
                end = last_word.end()
                key = keys[start:end]
                entries = index.entries.get(key, {})
                allowance -= len(key) * (1 + len(entries))
                if allowance < 0:
                    raise TooLargeError(
                        "The glossary's terms overlap too often in this text. "
                        "Remove the terms that repeat one word many times."
                    )
                if entries and not _CONTRACTION.match(text, end):
                    found = text[start:end]
                    if term := _term_for(found, entries):
                        yield _Match(start, end, number, found, term, entries[term])
                if not index.has_key_that_starts_with(key):
                    break


def _term_for(found: str, entries: Mapping[str, str]) -> str | None:
    """Choose among the terms that differ from `found` only in case.

    The text may add capitals to a term, but may not drop any: "IT" does not match `it`.
    """
    if found in entries:
        return found
    for term in entries:
        if not any(a.isupper() and not b.isupper() for a, b in zip(term, found, strict=False)):
            return term
    return None


def _with_capitals(match: _Match, language: str) -> str:
    """Give the translation the capitals that the text added, as in `Cart` and `CART`."""
    translation = match.translation
    if match.found.isupper() and not match.term.isupper():
        return in_capitals(translation, language)
    if match.found[:1].isupper() and match.term[0].islower():
        return with_capital(translation, language)
    return translation


def _with_tags(term: Fold, prose: Prose) -> Iterator[Fold]:
    """Move the tags inside a term to its edges: `red <b>wine</b>` gives `<b>Rotwein</b>`.

    The tags keep their order. Leading OPENs go before the term, and the rest go after it.
    """
    text = prose.text
    start, end = term.start, term.end
    after: list[tuple[str, Cell]] = []
    for position in prose.positions(start, end):
        marker, cell = as_wrap(text[position], prose.cells[position])
        if cell.pair == ACCESS_KEY:
            term = term._replace(written=with_key(term.written or "", cell.written))
        elif marker == OPEN and not after:
            yield Fold(start, start, marker, pair=cell.pair, written=cell.written)
        elif marker in TAG_MARKERS:
            after.append((marker, cell))
    # A line end that moves behind the term replaces the space there.
    if after and after[-1][0] == WRAP and text[end : end + 1] == " ":
        end += 1
    yield term._replace(end=end)
    for marker, cell in after:
        yield Fold(end, end, marker, pair=cell.pair, written=cell.written)
