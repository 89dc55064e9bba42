"""Protects the characters that a model would lose: emoji, symbols and letters that it lacks."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import regex

from translator_server.text.bounds import WINDOW, scan, windows
from translator_server.text.prose import (
    ATOM,
    BREAK,
    DIVIDER,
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

_ENDLESS_WORD_CHARACTERS = 100
# So few lost letters among readable text may be a name, which is meant to stay.
_NAME_LETTERS = 5
_FIXED_SPACES = "\u00a0\u2007\u2009\u202f"

# Matches the start of an emoji, such as `🎉`. Signs that are common in prose, such as ©, are not.
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}--[©®™‼⁉↔-↪]]"
# Matches what goes on from one, such as a skin tone, or a joiner with another picture.
_EMOJI_SUFFIX = r"(?:\u200d\p{Extended_Pictographic}|[\p{Grapheme_Extend}\p{Emoji_Modifier}\u200d])"
# Matches what is protected as a whole: a run of emoji (`🎉🎉`), a word (`Żółć`), or one other
# character with its combining marks (`→`).
_CLUSTER = regex.compile(
    rf"(?V1)(?P<emoji>(?:(?:{_EMOJI}|[#*0-9]\ufe0f?\u20e3){_EMOJI_SUFFIX}{{0,30}}+){{1,1000}}+)"
    rf"|(?P<word>[[\p{{L}}\p{{M}}\p{{Nd}}\u200c\u200d]--[{UNSPACED}]]+)|[^\s{MARKERS}]\p{{M}}*"
)
# Matches a run of characters with no white space in it, such as `(São)`.
_UNBROKEN_RUN = re.compile(r"\S+")
# Matches a no-break or thin space inside a phrase, such as one between 5 and km.
_FIXED_SPACE = re.compile(
    rf"[{_FIXED_SPACES}](?<=[\w.{ATOM}].)[{_FIXED_SPACES}]{{0,20}}(?=[\w€$£%{ATOM}])"
)
# Matches 100 or more characters without a space, such as a line of Base64.
_ENDLESS_WORD = re.compile(
    rf"(?<![^\s{UNSPACED}{MARKERS}])[^\s{UNSPACED}{MARKERS}]{{{_ENDLESS_WORD_CHARACTERS},}}"
)
# Matches one character that starts an emoji, such as `😀`.
_PICTURE = regex.compile(f"(?V1){_EMOJI}")
# Matches a number with an ordinal's ending in raised letters, such as `2ⁿᵈ` or `1ᵉʳ`.
_RAISED_ORDINAL = re.compile(r"\d{1,4}(?:ˢᵗ|ⁿᵈ|ʳᵈ|ᵗʰ|ᵉʳ?|ʳᵉ|[ºᵒᵃ]ˢ?)")
# Matches the ending of `1º`, `2.ª`, `nº` and `25º C`.
_ORDINAL_INDICATOR = re.compile(r"(?<=[\dnN])\.?[ºª]")
# Matches the text up to the next stop or line end, such as `你好。` in `Hi. 你好。`.
_ROUGH_SENTENCE = re.compile(
    rf"[^\s.!?。！？।{BREAK}][^\n.!?。！？।{BREAK}]{{0,1000}}[.!?。！？।]?"
)
# Matches up to the next letter, past spaces and tags: in ` Now`, group 1 is the N.
_NEXT_LETTER = re.compile(rf"[ {TAG_MARKERS}]{{0,8}}(\w)")

# These are the soft hyphen, the zero-width spaces and the signs of writing direction.
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
# These only tell where a word may be divided, which is of no use for another word.
_DIVIDERS = "\u00ad\u200b\u2060"
# Tokenizers drop these, or give them a meaning of their own.
_ALWAYS_LOST = _INVISIBLE + "⁇▁\ufffd\ufe0f"
# A tokenizer replaces a character with one of these decompositions: 10² would become 102.
_FLATTENED = ("<super>", "<sub>", "<fraction>", "<circle>", "<font>", "<square>")
# A common word takes one token, and one more for each this many letters.
_LETTERS_FOR_EACH_TOKEN = 5
# A quotation mark stays in the sentence even if it was escaped, since the model needs to see it.
_QUOTES = "'\"‘’‚“”„«»"
_NO_SYMBOLS = f" {_QUOTES}{MARKERS}"
_MAX_REMEMBERED_CHARACTERS = 20_000
# No script puts more marks on one letter (Unicode's stream-safe format). The time to normalize a
# longer run grows with its square, so such a run never reaches the model.
_MAX_MARKS = 30
# Matches a letter under more marks than that.
_HEAPED_MARKS = regex.compile(rf"[^\p{{M}}\s{MARKERS}]?\p{{M}}{{{_MAX_MARKS + 1},}}+")


@dataclass
class Alphabet:
    """What is known of one model's characters, so that each is looked up only once."""

    # By default, the model reads any character, and each word as one token.
    knows: Knows = lambda character: True
    encode: Callable[[str], list[str]] = str.split
    # The model keeps these. Combining marks are not among them, as their runs must be checked.
    plain: set[str] = field(default_factory=set)
    marks: set[str] = field(default_factory=set)


def protect_endless_words(prose: Prose) -> Prose:
    text = prose.text
    if len(text) < _ENDLESS_WORD_CHARACTERS:
        return prose
    # Fast path: if every block has a space, no word is overlong.
    half = _ENDLESS_WORD_CHARACTERS // 2
    starts = range(0, len(text) - half + 1, half)
    if len(text) <= WINDOW and all(" " in text[start : start + half] for start in starts):
        return prose
    return prose.folded(Fold(*word.span(), ATOM) for word in scan(_ENDLESS_WORD, text))


def protect_characters(
    prose: Prose, alphabet: Alphabet, escaped: bool
) -> tuple[Prose, Span | None]:
    """Fold each word with a character that the model would lose, and each escaped symbol.

    `escaped` tells that the result is markup, in which a bare `&`, `<` or `>` must stay as it is.
    Also return the first range of the prose's source that the model cannot read, if there is one.
    """
    lost, has_marks = _look_up(prose.text, alphabet)
    original = prose
    if ("º" in prose.text or "ª" in prose.text) and alphabet.knows("°"):
        prose = prose.folded(_indicator_folds(prose.text))
    if has_marks:
        prose = prose.folded(Fold(*run.span(), ATOM) for run in scan(_HEAPED_MARKS, prose.text))
    if lost or escaped or prose.cells:
        folds = _character_folds(prose, lost, alphabet, "&<>" if escaped else "")
        prose = prose.folded(_touching_atoms_joined(folds))
    if any(map(prose.text.__contains__, _FIXED_SPACES)):
        prose = prose.folded(Fold(*gap.span(), WRAP) for gap in scan(_FIXED_SPACE, prose.text))
    return prose, _unreadable(original, prose, lost) if lost else None


def _indicator_folds(text: str) -> Iterator[Fold]:
    """A tokenizer would turn `nº` into the word `no`. Models know `n°`, which people also type."""
    for found in scan(_ORDINAL_INDICATOR, text):
        yield Fold(*found.span(), found[0][-1].replace("º", "°"))


def _look_up(text: str, alphabet: Alphabet) -> tuple[set[str], bool]:
    """Return the characters that the model would lose, and whether the text has marks."""
    lost: set[str] = set()
    has_marks = False
    for window in windows(text):
        if alphabet.plain.issuperset(window):
            continue
        for character in set(window) - alphabet.plain - lost:
            is_mark = unicodedata.category(character).startswith("M")
            has_marks = has_marks or is_mark
            if character not in alphabet.marks and _is_lost(character, alphabet.knows):
                lost.add(character)
            elif is_mark:
                alphabet.marks.add(character)
            elif len(alphabet.plain) < _MAX_REMEMBERED_CHARACTERS:
                alphabet.plain.add(character)
    return lost, has_marks


def _unreadable(before: Prose, after: Prose, lost: set[str]) -> Span | None:
    """Find where most letters are lost: in the whole text, or else in one sentence of it."""
    letters = _count_letters(before.text)
    if letters > 3 and _count_letters(after.text) < letters / 4:
        return 0, before.width(0, len(before.text))
    lost_letters = set(filter(str.isalpha, lost))
    if not lost_letters:
        return None
    for found in scan(_ROUGH_SENTENCE, before.text):
        count = sum(map(lost_letters.__contains__, found[0]))
        if count > _NAME_LETTERS and count > _count_letters(found[0]) * 3 / 4:
            return before.width(0, found.start()), before.width(0, found.end())
    return None


def _count_letters(text: str) -> int:
    return sum(sum(map(str.isalpha, window)) for window in windows(text))


def _is_lost(character: str, knows: Knows) -> bool:
    if character.isspace() or character in MARKERS:
        return False
    # The two categories are control characters and lone surrogates.
    if unicodedata.category(character) in ("Cc", "Cs") or character in _ALWAYS_LOST:
        return True
    # Even a model that has a token for an emoji is likely to drop it.
    if _PICTURE.match(character):
        return True
    # The `ª` of `2ª` is flattened too, but `2a` means the same.
    decomposition = unicodedata.decomposition(character)
    is_flattened = decomposition.startswith(_FLATTENED) and character != "ª"
    # A numeral such as `Ⅻ` would become letters, whose loss no check notices.
    is_numeral = bool(decomposition) and unicodedata.category(character) in ("Nl", "No")
    return is_flattened or is_numeral or not knows(character)


def _character_folds(
    prose: Prose, lost: set[str], alphabet: Alphabet, syntax: str
) -> Iterator[Fold]:
    text = prose.text
    # These are the positions of symbols that the source wrote as entities, such as `&amp;`.
    symbols = {
        position
        for position in prose.cells
        if text[position] not in _NO_SYMBOLS and not text[position].isalnum()
        if not prose.cells[position].written.endswith("º")
    }
    suspects = lost | set(syntax) | {text[position] for position in symbols}
    if all(map(suspects.isdisjoint, windows(text))):
        return
    for run in scan(_UNBROKEN_RUN, text):
        # The search for clusters is slow, so it looks only at runs that hold a suspect.
        if len(run[0]) <= WINDOW and suspects.isdisjoint(run[0]):
            continue
        for found in scan(_CLUSTER, text, *run.span()):
            start, end = found.span()
            cluster = found[0]
            if lost.isdisjoint(cluster):
                if start in symbols or cluster in syntax:
                    yield Fold(start, end, ATOM, hint=cluster)
            elif found["emoji"]:
                yield Fold(start, end, _emoji_marker(text, start, end))
            elif cluster[0] in _INVISIBLE:
                is_in_word = text[start - 1 : start].isalpha() and text[end : end + 1].isalpha()
                is_divider = is_in_word and cluster in _DIVIDERS
                yield Fold(start, end, POINT, pair=DIVIDER if is_divider else -1)
            elif not _is_readable_another_way(cluster, alphabet):
                yield Fold(start, end, ATOM, hint=_plain_spelling(cluster, alphabet.knows))


def _touching_atoms_joined(folds: Iterator[Fold]) -> Iterator[Fold]:
    """A line of Chinese becomes one atom for a model that cannot read it, and not one a letter."""
    held: Fold | None = None
    for fold in folds:
        is_plain_atom = fold.character == ATOM and not fold.hint
        if held and is_plain_atom and held.end == fold.start:
            held = Fold(held.start, fold.end, ATOM)
            continue
        if held:
            yield held
        held = fold if is_plain_atom else None
        if not is_plain_atom:
            yield fold
    if held:
        yield held


def _is_readable_another_way(word: str, alphabet: Alphabet) -> bool:
    """Tell whether a word with a lost character reaches the model in a form that it knows."""

    def is_readable(form: str) -> bool:
        return not any(_is_lost(character, alphabet.knows) for character in form)

    # Masking composes `u` and a combining diaeresis into `ü`.
    composed = unicodedata.normalize("NFC", word)
    if is_readable(composed) or _RAISED_ORDINAL.fullmatch(word):
        return True
    # It also lowers a capital that the model lacks. That suits `Ótimo`, but not a name like `Özil`.
    lower = composed.lower()
    if not is_readable(lower):
        return False
    tokens = [token for token in alphabet.encode(lower) if token != "▁"]
    return len(tokens) <= 1 + len(lower) // _LETTERS_FOR_EACH_TOKEN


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
