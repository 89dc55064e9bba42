"""Finds the faults of a translation that show without reading its meaning, and makes safe repairs.

The thresholds are rules of thumb. `benchmarks/quality.py` counts how often they fire on news.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from operator import eq

from translator_server.messages import WarningCode
from translator_server.text.prose import UNSPACED

# This character takes the place of the model's unknown token.
UNKNOWN = "\ufffd"

# Some vocabularies lack letters: t5-small has no Ä, Ö, À or œ. Each rule names a letter, and the
# places where the language's spelling leaves no other choice. The first rule that matches wins.
_LOST_LETTERS = {
    "de": [
        # As in `Öffnung`, `Ökonomie` and `Österreich`.
        ("Ö", r"(?<!\w)\ufffd(?=ff|l(?![t])|k[ou]|st(?!h)|rt|fe|de|se|l\b|[A-Z]{1,3}\b)"),
        # As in `Änderung`.
        ("Ä", r"(?<!\w)\ufffd(?=[a-zäöüß])"),
    ],
    "fr": [
        # As in `À Paris`.
        ("À", r"(?<!\S)\ufffd(?= [\w«])"),
        # As in `Ça`.
        ("Ç", r"(?<!\w)\ufffd(?=a\b)"),
        # As in `Être`.
        ("Ê", r"(?<!\w)\ufffd(?=t(?:re|es)\b)"),
        # As in `œil` and `cœur`.
        ("œ", r"\ufffd(?=il|u[frvdx])"),
        # As in `naïf`.
        ("ï", r"(?<=[a-zA-Z][aou])\ufffd(?=[a-km-z])"),
        # As in `Noël`.
        ("ë", r"(?<=[a-zA-Z][ao])\ufffd(?=l)"),
    ],
    "ro": [
        # As in `Țara`.
        ("Ț", r"(?<!\w)\ufffd(?=ar[aăi]|ăr|in[eutţț])"),
        # As in `Și` and `Școala`.
        ("Ș", r"(?<!\w)\ufffd(?=i\b|t|[ceo][^\W\d]|a[nps])"),
    ],
}
# Matches a unit and its immediate repeats, such as `sehr sehr sehr`. Group 1 is the unit.
_LOOP = re.compile(r"(\S.{0,119}?)(?:[ ,;.]{0,2}\1)+", re.IGNORECASE)
# Matches an output that only repeats itself, such as `selten, selten.` Group 2 is its ending.
_DOUBLED = re.compile(r"(\w.{1,119}?)(?:[ ,;.]{1,2}\1)+(\W*)", re.IGNORECASE)
# Matches a number with its separators, such as `1,500.25`. It skips the digit of a stand-in such
# as X1, which has a check of its own.
_NUMBER = re.compile(r"(?<![\dX_])\d+(?:[.,'’:\s]\d+)*")
# Matches one group of a number's digits, such as `500`.
_DIGITS = re.compile(r"\d+")
# Matches a digit of any script, such as `5`.
_DIGIT = re.compile(r"\d")
# Matches what makes the number before it a time of day: `p.m`, `h` or `Uhr`.
_CLOCK_SUFFIX = re.compile(r"\s?(?:[ap]\.?m\b|h\b|uhr)", re.IGNORECASE)
# Matches a run of letters, such as `house`.
_WORD = re.compile(r"[^\W\d_]+")
# Matches a character of a script that can say much in few characters, such as `你` or `한`.
_DENSE = re.compile(f"[{UNSPACED}\uac00-\ud7af]")
_WIDE_STOPS = frozenset("。！？｡，、；：")
_CLOSING_PUNCTUATION = "\"'”’」』）)"

# A lost or untranslated clause counts as this many lesser faults.
_GRAVE_FAULT_COUNT = 3
# A source of about this many characters or fewer is a label or a phrase, not a sentence.
_PHRASE_CHARACTERS = 40
# A loop that has fewer repeats and fewer characters than these, such as `ha ha ha`, is kept.
_SMALL_LOOP_REPEATS = 4
_SMALL_LOOP_CHARACTERS = 12
# The repeats of a loop may differ in this many tokens, as by a capital or a separator.
_LOOP_SLACK_TOKENS = 3
# One character, or a group of digits, counts as a loop only once it stands this often in a row.
_CHARACTER_LOOP_REPEATS = 12
# A sentence is untranslated if more than this share of its lower-case words came back.
_UNTRANSLATED_SHARE = 0.8
# An unchanged sentence in a dense script is untranslated if it has more characters than this.
_DENSE_NAME_CHARACTERS = 5
# An output is cut short if it has less than this share of its source's characters.
_MIN_LENGTH_SHARE = 0.5
_MIN_LENGTH_SHARE_BOTH_DENSE = 0.3
_MIN_LENGTH_SHARE_INTO_DENSE = 0.12
# A source longer than this is also cut short if its output lacks the final stop.
_LONG_SENTENCE_CHARACTERS = 200
# A translation may write a number up to this one as a word.
_MAX_SPELLED_OUT = 12


def fill_unknown(output: str, language: str) -> str:
    """Replace each `UNKNOWN` for which the language's spelling leaves only one letter."""
    for letter, pattern in _LOST_LETTERS.get(language, ()):
        output = re.sub(pattern, letter, output)
    return output


def cut_repetition(source: str, output: str, tokens: Sequence[str]) -> str:
    """Shorten each loop of the output to as many repeats as the source's longest loop has.

    For the source `It is good`, the output `Es ist sehr sehr sehr` becomes `Es ist sehr`.
    """
    if len(source) < _PHRASE_CHARACTERS and (doubled := _DOUBLED.fullmatch(output)):
        words = _WORD.findall(source.casefold())
        if words and len(set(words)) == len(words):
            return doubled[1] + doubled[2]
    # The search with `_LOOP` is slow, and the tokens can rule a loop out more cheaply.
    if not _may_loop(tokens):
        return output
    allowed = max(map(_repeats, _LOOP.finditer(source)), default=1)

    def shortened(loop: re.Match[str]) -> str:
        whole, unit = loop[0], loop[1]
        repeats = _repeats(loop)
        is_excessive = repeats >= max(allowed * 2, allowed + 2)
        is_small = repeats < _SMALL_LOOP_REPEATS and len(whole) < _SMALL_LOOP_CHARACTERS
        if is_small or not is_excessive:
            return whole
        # Each repeat after the first brings a separator with it.
        repeat_length = (len(whole) - len(unit)) // (repeats - 1)
        return whole[: len(unit) + repeat_length * (allowed - 1)]

    return _LOOP.sub(shortened, output)


def _may_loop(tokens: Sequence[str]) -> bool:
    """Tell whether some run of tokens is repeated at once, as a loop's later repeats are.

    Such a run holds a repeated triple of tokens, or it fills one, as in `a a a`.
    """
    triples = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    if len(set(triples)) == len(triples):
        return any(map(eq, tokens, tokens[1:])) and any(a == b == c for a, b, c in triples)
    last_places: dict[tuple[str, str, str], int] = {}
    # For each distance, this counts the triples that also stood that many tokens earlier.
    echoes: dict[int, int] = {}
    for place, triple in enumerate(triples):
        if triple in last_places:
            period = place - last_places[triple]
            echoes[period] = echoes.get(period, 0) + 1
            if echoes[period] + _LOOP_SLACK_TOKENS >= period:
                return True
        elif triple[0] == triple[1] == triple[2]:
            return True
        last_places[triple] = place
    return False


def _repeats(loop: re.Match[str]) -> int:
    """Count how often a loop's unit stands. Doubled letters and a number's zeros count as once."""
    unit = loop[1]
    repeats = loop[0].lower().count(unit.lower())
    if repeats < _CHARACTER_LOOP_REPEATS and (len(unit) < 2 or unit.isdigit()):
        return 1
    return repeats


def match_ending(source: str, output: str) -> str:
    """Give the output the source's ending, since models end a heading or a clause with a stop.

    For the source `Good morning,` the output `Guten Morgen.` becomes `Guten Morgen,`.
    """
    ending = source[-1]
    is_clause = ending in ",;:"
    if output.endswith((".", "。")) and not output.endswith(".."):
        # The stop belongs to the last word in `am 3.` and in `z.B.`.
        is_ordinal = output.rsplit(" ", 1)[-1][:-1].isdigit() and not ending.isdigit()
        is_abbreviation = is_ordinal or output[-3:-2] == "."
        if is_clause or (ending.isalnum() and not is_abbreviation):
            output = output[:-1]
    if is_clause and output[-1:].isalnum():
        output += ending
    return output


def gap_after(source: str, output: str, gap: str) -> str:
    """Adapt the gap after a sentence: Chinese and Japanese put no space there, and others do."""
    was_wide, is_wide = _ends_in_wide_stop(source), _ends_in_wide_stop(output)
    if is_wide and not was_wide:
        return "" if gap == " " else gap
    if was_wide and not is_wide and not any(map(str.isspace, gap)):
        return " " + gap
    return gap


def _ends_in_wide_stop(text: str) -> bool:
    return text.rstrip(_CLOSING_PUNCTUATION)[-1:] in _WIDE_STOPS


def find_faults(source: str, output: str) -> list[WarningCode]:
    """Return a code for each fault, and several for a grave one: a longer list is worse."""
    if _is_untranslated(source, output):
        return ["untranslated"] * _GRAVE_FAULT_COUNT
    faults: list[WarningCode] = []
    if _is_cut_short(source, output):
        faults += ["truncated"] * _GRAVE_FAULT_COUNT
    faults += ("number_changed" for _ in _lost_numbers(source, output))
    return faults


def _is_untranslated(source: str, output: str) -> bool:
    if not output:
        return True
    # Splitting at spaces is quick, and shows that nearly every real translation has new words.
    lower_case = list(filter(str.islower, source.split()))
    new = set(filter(str.isalpha, lower_case)).difference(output.split())
    if len(new) * 2 > len(lower_case):
        return False
    # Names are meant to stay, so the words that start with a capital do not count.
    words = [word for word in _WORD.findall(source) if not word[0].isupper()]
    if len(words) > 2:
        output_words = set(_WORD.findall(output))
        kept = [word for word in words if word in output_words]
        return len(kept) > _UNTRANSLATED_SHARE * len(words)
    # With so few words, only an exact copy of something longer than a name is a fault.
    if source != output:
        return False
    if len(_DENSE.findall(source)) > _DENSE_NAME_CHARACTERS:
        return True
    return source.count(" ") > 1 and any(len(word) > 1 for word in words)


def _is_cut_short(source: str, output: str) -> bool:
    if len(source) <= _PHRASE_CHARACTERS:
        return not any(map(str.isalnum, output))
    if not output.isascii() and _DENSE.search(output):
        both_dense = _DENSE.search(source)
        share = _MIN_LENGTH_SHARE_BOTH_DENSE if both_dense else _MIN_LENGTH_SHARE_INTO_DENSE
        return len(output) < len(source) * share
    if len(source) > _LONG_SENTENCE_CHARACTERS and source[-1] in ".!?" and output[-1].isalnum():
        return True
    return len(output) < len(source) * _MIN_LENGTH_SHARE


def _lost_numbers(source: str, output: str) -> Iterator[str]:
    """Yield the source's numbers that the output lacks.

    A number's separators may change, a small one may be spelled out, and 3 p.m. may become 15.
    """
    # Most numbers come back as they were written.
    if not _DIGIT.search(source) or _DIGITS.findall(source) == _DIGITS.findall(output):
        return
    numbers = list(_NUMBER.finditer(source))
    output_numbers = [_digits(number) for number in _NUMBER.findall(output)]
    output_groups = {_digits(group) for group in _DIGITS.findall(output)}
    for number in numbers:
        groups = [_digits(group) for group in _DIGITS.findall(number[0])]
        if _digits(number[0]) in output_numbers or output_groups.issuperset(groups):
            continue
        first = groups[0]
        # The length is tested first because `int` refuses a very long number.
        is_small = len(first) < 3 and int(first or 0) <= _MAX_SPELLED_OUT
        if is_small and _CLOCK_SUFFIX.match(source, number.end()):
            afternoon = str(int(first or 0) + 12)
            is_explained = first in output_groups or afternoon in output_groups
        else:
            # A number that was spelled out leaves the output with fewer numbers than the source.
            is_explained = is_small and len(groups) == 1 and len(output_numbers) < len(numbers)
        if not is_explained:
            yield number[0]


def _digits(number: str) -> str:
    """Return a number's digits in ASCII, without leading zeros: `01,500` gives `1500`."""
    return "".join(str(unicodedata.decimal(c)) for c in number if c.isdecimal()).lstrip("0")
