"""Hides capital letters from the model, since few models can translate them.

`Please DO NOT OPEN it` reaches the model as `Please do not open it`. A pair of tags around the
three words finds their translation, which is then put in capitals again.
"""

import re
from collections.abc import Callable

from translator_server.text.letter_case import in_small_letters
from translator_server.text.prose import ATOM, CAPITALS, CLOSE, OPEN, Fold, Prose, lowercased

_UPPER = "A-ZÀ-ÖØ-ÞΑ-ΩЁА-Я"
# Matches two or more words in capitals, such as `DO NOT OPEN` and `STOP, DON'T`.
_RUN_OF_CAPITALS = re.compile(
    # A search skips quickly to the first letter only if the pattern starts with it.
    rf"[{_UPPER}](?<!\w.)[{_UPPER}]+(?:(?:,? |['’])[{_UPPER}]+)+(?!\w)"
)
# Matches a word, such as `open`.
_WORD = re.compile(r"\w+")
# Matches the English pronoun after it was lowered, as in `may i go`.
_LOWERED_I = re.compile(r"\bi\b")
# A run of fewer characters, such as `US GDP`, is more likely made of abbreviations.
_MIN_RUN_CHARACTERS = 8


def is_all_capitals(text: str) -> bool:
    """Tell whether a text is written in capitals. Two, as in `EU`, count as an abbreviation."""
    return text.isupper() and sum(map(str.isupper, text)) > 2


def tag_capitals(sentence: Prose, is_common: Callable[[str], bool]) -> Prose:
    """Put tags around each run of ordinary words in capitals: `DO NOT OPEN`, but not `REST API`.

    A run counts as ordinary if `is_common` holds for two thirds of its words.
    """
    if sentence.text.isupper():
        # The whole translation will be put in capitals, which needs no tags.
        return sentence
    folds = []
    for run in _RUN_OF_CAPITALS.finditer(sentence.text):
        if len(run[0]) < _MIN_RUN_CHARACTERS:
            continue
        words = _WORD.findall(run[0].lower())
        common = [word for word in words if is_common(word)]
        if len(common) * 3 >= len(words) * 2:
            folds.append(Fold(run.start(), run.start(), OPEN, pair=CAPITALS))
            folds.append(Fold(run.end(), run.end(), CLOSE, pair=CAPITALS))
    return sentence.folded(folds) if folds else sentence


def with_known_capitals(text: str, knows: Callable[[str], bool]) -> str:
    """Lower each word that has a capital which the model lacks: `Às 14h` gives `às 14h`."""

    def readable(word: re.Match[str]) -> str:
        return word[0] if all(map(knows, filter(str.isupper, word[0]))) else lowercased(word[0])

    return text if text.isascii() else _WORD.sub(readable, text)


def lowered(sentence: Prose, language: str) -> str:
    """Return the text with its capitals lowered: `THE DOOR` gives `The door`.

    Every character keeps its position, so the sentence's cells still apply.
    """
    text = sentence.text
    if is_all_capitals(text):
        edges = [0, len(text)]
    elif not sentence.cells:
        return text
    else:
        edges = [position for position, cell in sentence.cells.items() if cell.pair == CAPITALS]
    if not edges:
        return text
    letters = list(text)
    for start, end in zip(edges[::2], edges[1::2], strict=False):
        letters[start:end] = in_small_letters(text[start:end], language)
    first = next(i for i, character in enumerate(text) if character.isalnum() or character == ATOM)
    letters[first] = text[first]
    result = "".join(letters)
    return _LOWERED_I.sub("I", result) if language == "en" else result
