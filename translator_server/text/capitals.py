"""Few models can read capitals, so they get lower case, and the translation is raised again."""

import re
from collections.abc import Callable

from translator_server.text.prose import ATOM, CLOSE, OPEN, Fold, Prose

# The `pair` of the tags around a run of capitals. They write nothing.
CAPITALS = -2

_UPPER = "A-ZÀ-ÖØ-ÞΑ-ΩЁА-Я"
_RUN = re.compile(rf"(?<!\w)[{_UPPER}]{{2,}}(?:(?:,? |['’])[{_UPPER}]+)+(?!\w)")


def is_all_capitals(text: str) -> bool:
    """Two capitals, as in `EU`, are likelier an abbreviation."""
    return text.isupper() and sum(map(str.isupper, text)) > 2


def tag_capitals(sentence: Prose, is_common: Callable[[str], bool]) -> Prose:
    """Put tags around each run of ordinary words in capitals: `DO NOT OPEN`, not `REST API`."""
    folds = []
    for run in () if sentence.text.isupper() else _RUN.finditer(sentence.text):
        words = re.findall(r"\w+", run[0].lower())
        if len(run[0]) > 7 and sum(map(is_common, words)) * 3 >= len(words) * 2:
            folds += [
                Fold(at, at, tag, pair=CAPITALS)
                for at, tag in zip(run.span(), (OPEN, CLOSE), strict=True)
            ]
    return sentence.folded(folds)


def lowered(sentence: Prose) -> str:
    """The text with its shouting in lower case, but for a first letter. No position moves."""
    text, cells = sentence.text, sentence.cells
    edges = [position for position, cell in cells.items() if cell.pair == CAPITALS]
    if is_all_capitals(text):
        edges = [0, len(text)]
    if not edges:
        return text
    first = next(i for i, character in enumerate(text) if character.isalnum() or character == ATOM)
    letters = list(text)
    for start, end in zip(edges[::2], edges[1::2], strict=False):
        letters[start:end] = (letter.lower()[0] for letter in text[start:end])
    letters[first] = text[first]
    return re.sub(r"\bi\b", "I", "".join(letters))
