"""Protects the characters that a model would lose: emoji, symbols and letters that it lacks."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby

import regex

from translator_server.text.prose import (
    ATOM,
    BREAK,
    MARKERS,
    POINT,
    TAG_MARKERS,
    UNSPACED,
    WRAP,
    Fold,
    Prose,
    Span,
)

# Tells whether the model's vocabulary can spell a character.
Knows = Callable[[str], bool]

# Matches the start of an emoji, such as `🎉`. Signs that are common in prose, such as ©, are not.
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}--[©®™‼⁉↔-↪]]"
# Matches what is protected as a whole: a run of emoji (`🎉🎉`), a word (`Żółć`), or one other
# character with its combining marks (`→`).
_CLUSTER = regex.compile(
    rf"(?V1)(?P<emoji>(?:(?={_EMOJI}|[#*0-9]\ufe0f?\u20e3)\X)+)"
    rf"|(?P<word>[[\p{{L}}\p{{M}}\p{{Nd}}\u200c\u200d]--[{UNSPACED}]]+)|[^\s{MARKERS}]\p{{M}}*"
)
# Matches a run of characters with no white space in it, such as `(São)`.
_UNBROKEN_RUN = re.compile(r"\S+")
# Matches a no-break or thin space inside a phrase, such as one between 5 and km.
_FIXED_SPACE = re.compile(rf"(?<=[\w.{ATOM}])[\u00a0\u2007\u2009\u202f]+(?=[\w€$£%{ATOM}])")
# Matches atoms with at most a space between them, such as those of "{first} {last}".
_ATOM_RUN = re.compile(rf"{ATOM}(?: ?{ATOM})+")
# Matches up to the next letter, past spaces and tags: in ` Now`, group 1 is the N.
_NEXT_LETTER = re.compile(rf"[ {TAG_MARKERS}]{{0,8}}(\w)")

# These are the soft hyphen, the zero-width spaces and the signs of writing direction.
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
# Tokenizers drop these, or give them a meaning of their own.
_ALWAYS_LOST = _INVISIBLE + "⁇▁\ufffd\ufe0f"
# A tokenizer replaces a character with one of these decompositions: 10² would become 102.
_FLATTENED = ("<super>", "<sub>", "<fraction>", "<circle>", "<font>", "<square>")
# A quotation mark stays in the sentence even if it was escaped, since the model needs to see it.
_QUOTES = "'\"‘’‚“”„«»"
_MAX_SAFE_CHARACTERS = 20_000
# In a longer run of atoms, even those with a hint are merged.
_MAX_SEPARATE_ATOMS = 5


def protect_characters(prose: Prose, knows: Knows, safe: set[str], escaped: bool) -> Prose:
    """Fold each word with a character that the model would lose, and each escaped symbol.

    `safe` collects the characters that the model keeps, so that each is looked up only once.
    `escaped` tells that the result is markup, in which a bare `&`, `<` or `>` must stay as it is.
    """
    unasked = set(prose.text) - safe
    lost = {character for character in unasked if _is_lost(character, knows)}
    if len(safe) < _MAX_SAFE_CHARACTERS:
        safe.update(unasked - lost)
    if lost or escaped or prose.cells:
        prose = prose.folded(_character_folds(prose, lost, knows, "&<>" if escaped else ""))
    if not prose.text.isascii():
        prose = prose.folded(Fold(*gap.span(), WRAP) for gap in _FIXED_SPACE.finditer(prose.text))
    if prose.cells:
        prose = prose.folded(_merged_atoms(prose))
    return prose


def _is_lost(character: str, knows: Knows) -> bool:
    if character.isspace() or character in MARKERS:
        return False
    # The two categories are control characters and lone surrogates.
    if unicodedata.category(character) in ("Cc", "Cs") or character in _ALWAYS_LOST:
        return True
    return unicodedata.decomposition(character).startswith(_FLATTENED) or not knows(character)


def _character_folds(prose: Prose, lost: set[str], knows: Knows, syntax: str) -> Iterator[Fold]:
    text = prose.text
    # These are the positions of symbols that the source wrote as entities, such as `&amp;`.
    symbols = {
        position
        for position in prose.cells
        if not (text[position].isalnum() or text[position] in f" {_QUOTES}{MARKERS}")
    }
    suspects = lost | set(syntax) | {text[position] for position in symbols}
    if not suspects:
        return
    for run in _UNBROKEN_RUN.finditer(text):
        # The search for clusters is slow, so it looks only at runs that hold a suspect.
        if suspects.isdisjoint(run[0]):
            continue
        for found in _CLUSTER.finditer(text, *run.span()):
            start, end = found.span()
            cluster = found[0]
            if lost.isdisjoint(cluster):
                if start in symbols or cluster in syntax:
                    yield Fold(start, end, ATOM, hint=cluster)
            elif found["emoji"]:
                yield Fold(start, end, _emoji_marker(text, start, end))
            elif cluster[0] in _INVISIBLE:
                yield Fold(start, end, POINT)
            elif not _is_readable_once_composed(cluster, knows):
                yield Fold(start, end, ATOM, hint=_plain_spelling(cluster, knows))


def _is_readable_once_composed(word: str, knows: Knows) -> bool:
    """Masking composes `u` and a combining diaeresis into `ü`, which the model may know."""
    composed = unicodedata.normalize("NFC", word)
    return composed != word and not any(_is_lost(character, knows) for character in composed)


def _emoji_marker(text: str, start: int, end: int) -> str:
    """Emoji may end a sentence, as in `We won 🎉 Now we rest`, or part two words like a space."""
    following = _NEXT_LETTER.match(text, end)
    if following and following[1].isupper():
        return BREAK
    if text[start - 1 : start].isalnum() and text[end : end + 1].isalnum():
        return WRAP
    return POINT


def _plain_spelling(word: str, knows: Knows) -> str:
    """Return `Sao` for `São`, or nothing if the model cannot read the plain word either."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    return plain if len(plain) > 1 and plain.isalnum() and all(map(knows, plain)) else ""


def _merged_atoms(prose: Prose) -> Iterator[Fold]:
    """Merge neighbouring atoms into one, since a model loses fewer stand-ins when there are few."""

    def has_own_hint(group: Span) -> bool:
        start, end = group
        return end - start == 1 and bool(prose.cells[start].hint)

    for run in _ATOM_RUN.finditer(prose.text):
        # A group is made of atoms that touch each other.
        groups = [group.span() for group in _UNBROKEN_RUN.finditer(prose.text, *run.span())]
        if len(groups) > _MAX_SEPARATE_ATOMS:
            yield Fold(*run.span(), ATOM)
            continue
        # An atom with a hint stays by itself, because the hint tells the model something.
        for stays_alone, neighbours in groupby(groups, has_own_hint):
            if not stays_alone:
                merged = list(neighbours)
                yield Fold(merged[0][0], merged[-1][1], ATOM)
