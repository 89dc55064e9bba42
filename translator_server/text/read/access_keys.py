"""Takes the access key out of a menu's label, as in `Sear&ch`, and puts it into the translation.

The sign and its letter are folded into that letter, so the model reads the plain word.
"""

import re
from collections.abc import Iterator

from translator_server.text.bounds import scan
from translator_server.text.prose import ACCESS_KEY, BREAK, CLOSE, OPEN, UNSPACED, Fold, Prose

# Matches a whole line or block that may be a label: a few words and one sign, as in `Save &As…`.
# Windows and Qt use the ampersand, and GTK the underscore.
_LABEL = re.compile(
    rf"(?<![^\n{BREAK}])[ \t{OPEN}]{{0,40}}(?P<label>(?:(?:[^\s&_{BREAK}]{{1,40}}|&&) ){{0,7}}"
    r"(?P<before>[^\W\d_]{0,30})(?P<sign>[&_])(?P<after>[^\W\d_]{1,30})(?=[\s.…:?!,'’-]|\\t|"
    rf"[{BREAK}{CLOSE}]|\Z)(?:[^\n&_{BREAK}]|&&){{0,60}})(?![^\n{BREAK}])"
)
# In these, the ampersand means "and".
_IDIOMS = frozenset(
    "drag&drop cut&paste copy&paste plug&play point&click rock&roll black&white fish&chips "  # noqa: SIM905
    "bed&breakfast terms&conditions find&replace search&replace pick&mix park&ride".split()
)
# Matches a letter that can be a key, such as `a`. Group 1 skips an entity, such as `&amp;`.
_KEY_LETTER = re.compile(rf"(&#?\w{{1,40}};)|[^\W\d_{UNSPACED}\uac00-\ud7af]")
# Matches the punctuation that ends a label, such as `…`.
_ENDING = re.compile(r"[.…:：]{0,3}\Z")


def fold_access_keys(prose: Prose) -> Prose:
    return prose.folded(_key_folds(prose.text))


def _key_folds(text: str) -> Iterator[Fold]:
    for label in scan(_LABEL, text):
        if _is_key(label):
            start = label.start("sign")
            yield Fold(start, start + 2, text[start + 1], pair=ACCESS_KEY)


def _is_key(found: re.Match[str]) -> bool:
    """Tell a key from "AT&T", "r&b", "Drag&drop", `max_length` and `_private`."""
    label, before, sign, after = found.group("label", "before", "sign", "after")
    if not before:
        is_sentence = label.endswith(".") and not label.endswith("...")
        starts_with_capital = label.lstrip("_")[0].isupper()
        return sign == "&" or (starts_with_capital and not after.isupper() and not is_sentence)
    is_word = len(before + after) > 2 and after.islower()
    if not (is_word and label[0].isupper()) or f"{before}&{after}".lower() in _IDIOMS:
        return False
    return sign == "&" or (before.istitle() and not label.endswith("."))


def key_position(words: str, key: str) -> int | None:
    """Return where the sign of a `key` such as `&c` goes: before its letter, or else the first."""
    letters = [found for found in _KEY_LETTER.finditer(words) if not found[1]]
    same = [found.start() for found in letters if found[0].lower() == key[-1].lower()]
    initials = [start for start in same if not words[start - 1 : start].isalpha()]
    return next(iter(initials or same or [found.start() for found in letters]), None)


def with_key(words: str, key: str) -> str:
    """Put a key into words. Where none has a letter for it, it is added, as in `ファイル(&F)`."""
    position = key_position(words, key)
    if position is not None:
        return words[:position] + key[:-1] + words[position:]
    return _ENDING.sub(lambda ending: f"({key[:-1]}{key[-1].upper()}){ending[0]}", words, count=1)
