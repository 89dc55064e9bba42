"""What can be seen to be wrong with a sentence's translation, and the repairs that are safe."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from translator_server.messages import WarningCode
from translator_server.text.prose import UNSPACED

# Takes the place of the model's unknown token.
UNKNOWN = "\ufffd"

# Letters that vocabularies lack, where spelling leaves one choice: t5-small has no Ä, Ö, À or œ.
_LOST_LETTERS = {
    "de": [
        (r"(?<!\w)\ufffd(?=ff|l(?![t])|k[ou]|st(?!h)|rt|fe|de|se|l\b|[A-Z]{1,3}\b)", "Ö"),
        (r"(?<!\w)\ufffd(?=[a-zäöüß])", "Ä"),
    ],
    "fr": [
        (r"(?<!\S)\ufffd(?= [\w«])", "À"),
        (r"(?<!\w)\ufffd(?=a\b)", "Ç"),
        (r"(?<!\w)\ufffd(?=t(?:re|es)\b)", "Ê"),
        (r"\ufffd(?=il|u[frvdx])", "œ"),
        (r"(?<=[a-zA-Z][aou])\ufffd(?=[a-km-z])", "ï"),
        (r"(?<=[a-zA-Z][ao])\ufffd(?=l)", "ë"),
    ],
    "ro": [
        (r"(?<!\w)\ufffd(?=ar[aăi]|ăr|in[eutţț])", "Ț"),
        (r"(?<!\w)\ufffd(?=i\b|t|[ceo][^\W\d]|a[nps])", "Ș"),
    ],
}
_LOOP = re.compile(r"(\S.{0,119}?)(?:[ ,;.]{0,2}\1)+", re.IGNORECASE)
_DOUBLED = re.compile(r"(\w.+?)(?:[ ,;.]{1,2}\1)+(\W*)", re.IGNORECASE)
# Not the digit of a stand-in, which has a check of its own.
_NUMBER = re.compile(r"(?<![\dX_])\d+(?:[.,'’:\s]\d+)*")
_DIGITS = re.compile(r"\d+")
_CLOCK = re.compile(r"\s?(?:[ap]\.?m\b|h\b|uhr)", re.IGNORECASE)
_WORD = re.compile(r"[^\W\d_]+")
_DENSE = re.compile(f"[{UNSPACED}\uac00-\ud7af]")
_WIDE_STOPS = frozenset("。！？｡，、；：")
_SPELLED_OUT = 12
# Losing a whole clause counts as this many lesser faults.
_GRAVE = 3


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
    # The search below is slow, and three turns of a loop show in the tokens.
    triples = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    if len(set(triples)) == len(triples) and not any(a == b == c for a, b, c in triples):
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
        is_ordinal = output.rsplit(" ", 1)[-1][:-1].isdigit() and not source[-1].isdigit()
        is_abbreviation = is_ordinal or output[-3:-2] == "."
        if source[-1] in ",;:" or (source[-1].isalnum() and not is_abbreviation):
            output = output[:-1]
    return output + source[-1] if source[-1] in ",;:" and output[-1:].isalnum() else output


def gap_after(source: str, output: str, gap: str) -> str:
    """What stands after a sentence: Chinese and Japanese put no space there, and others do."""
    was_wide, is_wide = (
        text.rstrip("\"'”’」』）)")[-1:] in _WIDE_STOPS for text in (source, output)
    )
    if is_wide and not was_wide:
        return "" if gap == " " else gap
    if was_wide and not is_wide and not any(map(str.isspace, gap)):
        return " " + gap
    return gap


def find_faults(source: str, output: str) -> list[WarningCode]:
    """A code for each fault, so that a longer list is a worse translation."""
    if _is_untranslated(source, output):
        return ["untranslated"] * _GRAVE
    faults: list[WarningCode] = ["truncated"] * _GRAVE if _is_cut_short(source, output) else []
    faults += ("number_changed" for _ in _lost_numbers(source, output))
    return faults


def _is_untranslated(source: str, output: str) -> bool:
    """Names are meant to stay, so only words in lower case count."""
    if not output:
        return True
    words = [word for word in _WORD.findall(source) if not word[0].isupper()]
    if len(words) > 2:
        kept = set(_WORD.findall(output))
        return sum(word in kept for word in words) > 0.8 * len(words)
    if source != output:
        return False
    return len(_DENSE.findall(source)) > 5 or (source.count(" ") > 1 and any(w[1:] for w in words))


def _is_cut_short(source: str, output: str) -> bool:
    if len(source) <= 40:
        return not any(map(str.isalnum, output))
    if _DENSE.search(output):
        return len(output) < len(source) * (0.3 if _DENSE.search(source) else 0.12)
    stops_midway = len(source) > 200 and source[-1] in ".!?" and output[-1].isalnum()
    return stops_midway or len(output) < len(source) / 2


def _lost_numbers(source: str, output: str) -> Iterator[str]:
    """Separators may change, a small number may be spelled out, and 3 p.m. may become 15."""
    numbers = list(_NUMBER.finditer(source))
    if not numbers:
        return
    whole = [_digits(number) for number in _NUMBER.findall(output)]
    groups = {_digits(group) for group in _DIGITS.findall(output)}
    for number in numbers:
        parts = [_digits(group) for group in _DIGITS.findall(number[0])]
        if _digits(number[0]) in whole or groups.issuperset(parts):
            continue
        small = len(parts[0]) < 3 and int(parts[0] or 0) <= _SPELLED_OUT
        if small and _CLOCK.match(source, number.end()):
            if groups.isdisjoint((parts[0], str(int(parts[0] or 0) + 12))):
                yield number[0]
        elif not (small and len(parts) == 1 and len(whole) < len(numbers)):
            yield number[0]


def _digits(number: str) -> str:
    return "".join(str(unicodedata.decimal(c)) for c in number if c.isdecimal()).lstrip("0")
