"""What can be seen to be wrong with a sentence's translation, and the repairs that are safe."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from translator_server.text.prose import UNSPACED

# Takes the place of the model's unknown token.
UNKNOWN = "\ufffd"

# Letters that vocabularies lack, where spelling leaves one choice: t5-small has no Ä, À or ï.
_LOST_LETTERS = {
    "de": [(r"(?<!\w)\ufffd(?=[a-zäöüß])|(?<=[A-Z]{2})\ufffd|(?<=[A-Z])\ufffd(?=[A-Z])", "Ä")],
    "fr": [
        (r"(?<!\S)\ufffd(?= [\w«])", "À"),
        (r"(?<!\w)\ufffd(?=a\b)", "Ç"),
        (r"(?<!\w)\ufffd(?=t(?:re|es)\b)", "Ê"),
        (r"(?<=[a-zA-Z][aou])\ufffd(?=[a-km-z])", "ï"),
        (r"(?<=[a-zA-Z][ao])\ufffd(?=l)", "ë"),
    ],
}
_LOOP = re.compile(r"(\S.{0,119}?)(?:[ ,;.]{0,2}\1)+", re.IGNORECASE)
_DOUBLED = re.compile(r"(\w.+?)(?:[ ,;.]{1,2}\1)+(\W*)", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,'’:\s]\d+)*")
_DIGITS = re.compile(r"\d+")
_CLOCK = re.compile(r"\s?(?:[ap]\.?m\b|h\b|uhr)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_DENSE = re.compile(f"[{UNSPACED}\uac00-\ud7af]")
_WIDE_STOPS = "。！？｡，、；："
_SPELLED_OUT = 12


def fill_unknown(output: str, language: str) -> str:
    for pattern, letter in _LOST_LETTERS.get(language, ()):
        output = re.sub(pattern, letter, output)
    return output


def cut_repetition(source: str, output: str, tokens: Sequence[str]) -> str:
    """The output with each loop shortened to as many turns as the source has."""
    if len(source) < 40 and (doubled := _DOUBLED.fullmatch(output)):
        words = _WORD.findall(source.casefold())
        if 0 < len(set(words)) == len(words):
            return doubled[1] + doubled[2]
    if len(tokens) - len(set(pairwise(tokens))) < 2:
        return output
    allowed = max(map(_turns, _LOOP.finditer(source)), default=1)

    def shortened(loop: re.Match[str]) -> str:
        turns = _turns(loop)
        if turns < max(allowed * 2, allowed + 2) or (turns < 4 and len(loop[0]) < 12):
            return loop[0]
        return loop[0][
            : (len(loop[0]) - len(loop[1])) // (turns - 1) * (allowed - 1) + len(loop[1])
        ]

    return _LOOP.sub(shortened, output)


def _turns(loop: re.Match[str]) -> int:
    """Doubled letters and the zeros of a number are no loop."""
    turns = loop[0].lower().count(loop[1].lower())
    return 1 if turns < 12 and (len(loop[1]) < 2 or loop[1].isdigit()) else turns


def match_ending(source: str, output: str) -> str:
    """A model ends a heading or a clause with a full stop, which the source did not have."""
    if output.endswith((".", "。")) and not output.endswith(".."):
        if source[-1] in ",;:":
            return output[:-1] + source[-1]
        if source[-1].isalnum() and not output[-2:-1].isdigit() and output[-3:-2] != ".":
            return output[:-1]
    return output


def joint(source: str, output: str, gap: str) -> str:
    """What stands after a sentence: Chinese and Japanese put no space there, and others do."""
    was_wide, is_wide = (
        text.rstrip("\"'”’」』）)")[-1:] in _WIDE_STOPS for text in (source, output)
    )
    if is_wide and not was_wide:
        return "" if gap == " " else gap
    if was_wide and not is_wide and not any(map(str.isspace, gap)):
        return " " + gap
    return gap


def is_untranslated(source: str, output: str) -> bool:
    """Names are meant to stay, so only words in lower case count."""
    words = [word for word in _WORD.findall(source) if not word[0].isupper()]
    if len(words) < 3:
        return source == output and len(_DENSE.findall(source)) > 5
    kept = set(_WORD.findall(output))
    return sum(word in kept for word in words) > 0.8 * len(words)


def is_cut_short(source: str, output: str) -> bool:
    if not any(map(str.isalnum, output)):
        return True
    dense = _DENSE.search(output) and not _DENSE.search(source)
    return len(source) > 40 and len(output) < len(source) * (0.12 if dense else 0.5)


def changes_number(source: str, output: str) -> bool:
    """Separators may change, a small number may be spelled out, and 3 p.m. may become 15."""
    numbers = list(_NUMBER.finditer(source))
    if not numbers:
        return False
    whole = [_digits(number) for number in _NUMBER.findall(output)]
    groups = {_digits(group) for group in _DIGITS.findall(output)}
    for number in numbers:
        parts = [_digits(group) for group in _DIGITS.findall(number[0])]
        if _digits(number[0]) in whole or groups.issuperset(parts):
            continue
        small = len(parts[0]) < 3 and int(parts[0] or 0) <= _SPELLED_OUT
        if small and _CLOCK.match(source, number.end()):
            if groups.isdisjoint((parts[0], str(int(parts[0] or 0) + 12))):
                return True
        elif not (small and len(parts) == 1 and len(whole) < len(numbers)):
            return True
    return False


def _digits(number: str) -> str:
    return "".join(str(unicodedata.decimal(c)) for c in number if c.isdecimal()).lstrip("0")
