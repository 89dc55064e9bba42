"""Undoes the masking: writes a translation with its sentence's atoms and tags in it.

If `Ask <b>{name}</b> now` was masked as `Ask X1 now`, then the model's `Frag jetzt X1` is
restored as `Frag jetzt <b>{name}</b>`.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

from translator_server.messages import TextFormat
from translator_server.text.letter_case import in_capitals
from translator_server.text.prose import ATOM, CAPITALS, CLOSE, OPEN, UNSPACED, Span, find_words
from translator_server.text.read.access_keys import key_position, with_key
from translator_server.text.restore.alignment import Alignment, Words
from translator_server.text.restore.masking import Anchor, Masked
from translator_server.text.restore.ordinals import Ordinal, find_ordinals
from translator_server.text.restore.placing import Placed, place_anchors
from translator_server.text.restore.writing import Word, written

# A stand-in is surely its own translation, so it outweighs a whole ordinary word, which has 1.
_STAND_IN_WEIGHT = 2
# Matches an atom that is one symbol, such as `<` or `&lt;`.
_SYMBOL = re.compile(r".|&#?\w+;")
# Matches up to a sentence's first letter, such as `“Y`, in a script that has words of letters.
_FIRST_LETTER = re.compile(rf"\W{{0,2}}[^\W\d_{UNSPACED}]")
# Matches a word's first letter as it is written, such as `&Eacute;`.
_WRITTEN_LETTER = re.compile(r"&#?\w+;|\w")
_DROP_CAP_NAME = re.compile(r"(?i)class=.*(?:drop|initial|first.?letter)")


def restore(
    masked: Masked,
    output: str,
    align: Callable[[Words, Words], Alignment],
    spell: Callable[[str], str],
    text_format: TextFormat,
    language: str = "",
) -> tuple[str, int]:
    """Return the finished sentence, and how many atoms and elements the model lost or repeated.

    `align` takes the source's and the output's words, and is called only if it is needed.
    `spell` is applied to the model's own words, and never to an atom.
    """
    found, missing = masked.find_atoms(output)
    surplus = [span for span, atom in found.items() if atom is None]
    faults = len(missing) + len(surplus)
    target = Words(output, find_words(output, list(found)))

    # An atom that the model kept has its place. A lost one is placed by alignment, like a tag.
    lost = set(missing)
    unplaced = [anchor for anchor in masked.anchors if anchor.marker != ATOM or anchor in lost]
    ordinals = list(find_ordinals(masked))
    for ordinal in ordinals:
        unplaced.remove(ordinal.opening)
        unplaced.remove(ordinal.closing)
    drop_cap = _drop_cap(masked)
    unplaced = [anchor for anchor in unplaced if anchor not in drop_cap]
    placed: list[Placed] = []
    if unplaced:
        stand_ins = [(atom.start, atom.end) for atom in masked.atoms]
        source = Words(masked.text, find_words(masked.text, stand_ins))
        alignment = align(source, target)
        _pin_stand_ins(alignment, source, target, found)
        placed, misplaced = place_anchors(unplaced, source, target, alignment)
        faults += misplaced

    words = _spelled_words(target, placed, spell, language)
    if masked.access_key:
        own_words = [w for w, span in zip(words, target.spans, strict=True) if span not in found]
        _add_access_key(own_words, masked.access_key)
    _replace_stand_ins(words, masked, target, found)
    for ordinal in ordinals:
        _raise_ending(words, ordinal)
    if drop_cap:
        _enclose_first_letter(words, drop_cap, target, found, placed)
    return written(words, placed, text_format), faults


def _drop_cap(masked: Masked) -> list[Anchor]:
    """Return the tags that go around the sentence's first letter alone, as in `<b>Y</b>es`."""
    letter = _FIRST_LETTER.match(masked.text)
    if not letter:
        return []
    tags = [each for each in masked.anchors if each.marker in (OPEN, CLOSE) and each.written]
    closed = {each.pair for each in tags if each.marker == CLOSE and each.start == letter.end()}
    closed &= {each.pair for each in tags if each.marker == OPEN and each.start < letter.end()}
    around = [each for each in tags if each.pair in closed]
    # In `<b>I</b> was`, only a name tells a drop cap from a stressed word.
    is_in_word = masked.text[letter.end() : letter.end() + 1].isalpha()
    is_named = any(_DROP_CAP_NAME.search(each.written) for each in around)
    return around if is_in_word or is_named else []


def _enclose_first_letter(
    words: Sequence[Word],
    tags: Sequence[Anchor],
    target: Words,
    stand_ins: Collection[Span],
    placed: Sequence[Placed],
) -> None:
    """A quotation mark before the letter goes inside too, unless the source had its own outside."""
    index = next((i for i, word in enumerate(target.casefolded) if word[0].isalnum()), 0)
    word = words[index]
    letter = None if target.spans[index] in stand_ins else _WRITTEN_LETTER.match(word.text)
    end = letter.end() if letter else len(word.text)
    opening, closing = ("".join(t.written for t in tags if t.marker == m) for m in (OPEN, CLOSE))
    word.text = word.text[:end] + closing + word.text[end:]
    # With another tag between the mark and the letter, the two elements would overlap.
    takes_mark = tags[0].start == 0 and index == 1 and all(gap != 1 for gap, _ in placed)
    first = words[0] if takes_mark else word
    first.text = opening + first.text


def _raise_ending(words: Sequence[Word], ordinal: Ordinal) -> None:
    """Put the tags around the letters that touch the number, or else after it, with none in them.

    If the number has become a word, they go to the sentence's end.
    """
    opening, closing = ordinal.opening.written, ordinal.closing.written
    for word, following in pairwise([*words, Word(" ", "")]):
        if word.text == ordinal.number:
            if not following.space and following.text.islower():
                following.text = opening + following.text + closing
            else:
                word.text += opening + closing
            return
    words[-1].text += opening + closing


def _pin_stand_ins(
    alignment: Alignment, source: Words, target: Words, found: Mapping[Span, Anchor | None]
) -> None:
    """Align each stand-in of the output with that of the source, and with nothing else."""
    for span, atom in found.items():
        if atom:
            row, column = target.touching(*span), source.touching(atom.start, atom.end)
            alignment[row] = 0
            alignment[:, column] = 0
            alignment[row, column] = _STAND_IN_WEIGHT


def _spelled_words(
    target: Words, placed: Sequence[Placed], spell: Callable[[str], str], language: str
) -> list[Word]:
    """Spell the output's words, in capitals where they stand for a run of capitals."""
    edges = [gap for gap, anchor in placed if anchor.pair == CAPITALS]
    capitals = {i for span in zip(edges[::2], edges[1::2], strict=False) for i in range(*span)}
    words = []
    done = 0
    for index, (start, end) in enumerate(target.spans):
        text = target.text[start:end]
        if index in capitals:
            text = in_capitals(text, language)
        words.append(Word(target.text[done:start], spell(text)))
        done = end
    return words


def _add_access_key(words: Sequence[Word], key: str) -> None:
    """Give the key to one of the model's own words, or add it after the last of them."""
    position = key_position(" ".join(word.text for word in words), key)
    if position is None:
        words = [word for word in words if word.text.isalnum()][-1:] or words[-1:]
    for word in words:
        if position is None or position < len(word.text):
            word.text = with_key(word.text, key)
            return
        position -= len(word.text) + 1


def _replace_stand_ins(
    words: list[Word], masked: Masked, target: Words, found: Mapping[Span, Anchor | None]
) -> None:
    """Write each atom over its stand-in, and delete the stand-ins that have no atom.

    Masking set the stand-in off from a word that its atom touched, as in `{w}px` or `<5`. That
    space is taken out again if the same word is still beside it, or if the atom is a symbol and
    a word of the same kind is: `£11` never gives `£com`.
    """
    for span, atom in found.items():
        index = target.touching(*span).start
        if atom is None:
            words[index] = Word("", "")
            continue
        words[index].text = atom.written
        is_symbol = _SYMBOL.fullmatch(atom.written) is not None

        previous = target.casefolded[index - 1] if index > 0 else ""
        if previous.isalnum():
            source_before = masked.text[: atom.start].casefold()
            if atom.space_before:
                words[index].space = " "
            elif source_before.endswith(" " if is_symbol else f"{previous} "):
                words[index].space = ""

        following = target.casefolded[index + 1] if index + 1 < len(words) else ""
        if following.isalnum():
            source_after = masked.text[atom.end :].casefold()
            # An atom that starts both sentences, like a subtitle's `{\an8}`, touches any word.
            is_same_kind = following[0].isdigit() == source_after[1:2].isdigit()
            takes_any_word = (is_symbol and is_same_kind) or index == atom.start == 0
            if atom.space_after:
                words[index + 1].space = " "
            elif source_after.startswith(" " if takes_any_word else f" {following}"):
                words[index + 1].space = ""
