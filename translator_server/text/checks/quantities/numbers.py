"""Finds the numbers of a source that its translation has lost or repeated."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from translator_server.text.checks.quantities.names import Names

# Matches a number with its separators, such as `1,500.25`. It skips the digit of a stand-in such
# as X1, which has a check of its own.
_NUMBER = re.compile(r"(?<![\dX_])\d+(?:[.,'’:\s]\d+)*")
# Matches one group of a number's digits, such as `500`. A search for `\d+` would be slower.
_DIGITS = re.compile(r"\d\d*")
# Matches four numbers in a row, such as `4, 8, 15, 16`.
_LIST = re.compile(r"\d(?:[,;、，\s]{1,2}[\d.]+){3}")
# Matches the dash of a range or a score, such as `6-7`.
_DASH_BETWEEN_DIGITS = re.compile(r"(?<=\d)[-–](?=\d)")
# Matches what makes the number before it a time of day: `p.m`, `h` or `Uhr`.
_CLOCK_SUFFIX = re.compile(r"\s?(?:[ap]\.?m\b|h\b|uhr)", re.IGNORECASE)
# Matches the hour of a time after noon, such as `6 pm` or `6:30 p.m.`.
_HOUR_AFTER_NOON = re.compile(r"\b([0-9]{1,2})(?:[:.][0-9]{2})?\s?p\.?m\b", re.IGNORECASE)
# Matches a Roman numeral up to 39, as for a century or a king: `XIX`.
_ROMAN = re.compile(r"\b(?=[IVX]{2}|[VX]\b)(X{0,3})(IX|IV|V?I{0,3})(?=(?:e|ème)?\b)")
_ROMAN_ONES = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
# A word such as "million" ends within this many characters after its number.
_SCALE_CHARACTERS = 30
# A translation may write a number up to this one as a word.
_MAX_SPELLED_OUT = 12
_LABEL_CHARACTERS = 40


def lost_numbers(source: str, output: str, source_names: Names, names: Names) -> Iterator[str]:
    """Yield the source's numbers that the output lacks.

    A number's separators may change, a small one may be spelled out, 19 may become XIX, 350,000 may
    become 350 thousand, and 3 p.m. may become 15.
    """
    # Most numbers come back as they were written.
    if _DIGITS.findall(source) == _DIGITS.findall(output):
        return
    numbers = list(_NUMBER.finditer(source))
    output_numbers = [_digits(number) for number in _NUMBER.findall(output)]
    output_groups = set(digit_groups(output))
    # "18:00" may become "6 pm", which has neither the 18 nor the zeros.
    for hour in _HOUR_AFTER_NOON.findall(output):
        output_groups |= {str(int(hour) + 12), ""}
    for tens, ones in _ROMAN.findall(output):
        output_groups.add(str(10 * len(tens) + _ROMAN_ONES.index(ones)))
    amounts = {_amount(number, names) for number in _NUMBER.finditer(output)}
    dashes = {dash.start() for dash in _DASH_BETWEEN_DIGITS.finditer(source)}
    for number in numbers:
        if _amount(number, source_names) in amounts:
            continue
        groups = digit_groups(number[0])
        if _digits(number[0]) in output_numbers or output_groups.issuperset(groups):
            continue
        first = groups[0]
        # The length is tested first because `int` refuses a very long number.
        is_small = len(first) < 3 and int(first or 0) <= _MAX_SPELLED_OUT
        if is_small and _CLOCK_SUFFIX.match(source, number.end()):
            hour = int(first or 0)
            # Midnight may become 0, 24 or a word.
            is_explained = hour == 12 or first in output_groups or str(hour + 12) in output_groups
        elif number.start() - 1 in dashes or number.end() in dashes:
            # A range or a score stays in digits.
            is_explained = False
        else:
            # A number that was spelled out leaves the output with fewer numbers than the source.
            is_explained = is_small and len(groups) == 1 and len(output_numbers) < len(numbers)
            # If a label keeps one small number, another was lost, not spelled out. 1 may be "a".
            if len(source) <= _LABEL_CHARACTERS and first != "1":
                is_explained = is_explained and not any(len(kept) == 1 for kept in output_numbers)
        if not is_explained:
            yield number[0]


def repeated_numbers(source: str, output: str) -> list[str]:
    """Return the source's numbers that the output has too often, if the source has a list.

    That is where a model loses its place. Elsewhere a word may rightly become a number that the
    source has too, as `May 5` becomes `5月5日`.
    """
    if not _LIST.search(source):
        return []
    given = Counter(digit_groups(source))
    # A group of zeros is empty. It may stand for a word such as "thousand".
    return [group for group in Counter(digit_groups(output)) - given if group and group in given]


def _amount(number: re.Match[str], names: Names) -> Decimal:
    """Return what a number amounts to with the word after it: `1,5 mil` is 1500."""
    following = number.string[number.end() : number.end() + _SCALE_CHARACTERS]
    power = names.power_at_start(following.lstrip().lower())
    # A last group of three digits follows a separator of thousands, and any other a decimal one.
    _, *later_groups = _DIGITS.findall(number[0])
    decimals = len(later_groups[-1]) if later_groups and len(later_groups[-1]) != 3 else 0
    return Decimal(f"{_digits(number[0]) or 0}e{power - decimals}")


def digit_groups(text: str) -> list[str]:
    """Return each run of digits in ASCII, without leading zeros: `06.30` gives `6` and `30`."""
    return [_digits(group) for group in _DIGITS.findall(text)]


def _digits(number: str) -> str:
    """Return a number's digits in ASCII, without leading zeros: `01,500` gives `1500`."""
    return "".join(str(unicodedata.decimal(c)) for c in number if c.isdecimal()).lstrip("0")
