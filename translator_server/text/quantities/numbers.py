"""Finds the numbers of a source that its translation has lost."""

import re
import unicodedata
from collections.abc import Iterator

# Matches a number with its separators, such as `1,500.25`. It skips the digit of a stand-in such
# as X1, which has a check of its own.
_NUMBER = re.compile(r"(?<![\dX_])\d+(?:[.,'’:\s]\d+)*")
# Matches one group of a number's digits, such as `500`. A search for `\d+` would be slower.
_DIGITS = re.compile(r"\d\d*")
# Matches what makes the number before it a time of day: `p.m`, `h` or `Uhr`.
_CLOCK_SUFFIX = re.compile(r"\s?(?:[ap]\.?m\b|h\b|uhr)", re.IGNORECASE)
# Matches the hour of a time after noon, such as `6 pm` or `6:30 p.m.`.
_HOUR_AFTER_NOON = re.compile(r"\b([0-9]{1,2})(?:[:.][0-9]{2})?\s?p\.?m\b", re.IGNORECASE)
# A translation may write a number up to this one as a word.
_MAX_SPELLED_OUT = 12


def lost_numbers(source: str, output: str) -> Iterator[str]:
    """Yield the source's numbers that the output lacks.

    A number's separators may change, a small one may be spelled out, and 3 p.m. may become 15.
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
    for number in numbers:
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
        else:
            # A number that was spelled out leaves the output with fewer numbers than the source.
            is_explained = is_small and len(groups) == 1 and len(output_numbers) < len(numbers)
        if not is_explained:
            yield number[0]


def digit_groups(text: str) -> list[str]:
    """Return each run of digits in ASCII, without leading zeros: `06.30` gives `6` and `30`."""
    return [_digits(group) for group in _DIGITS.findall(text)]


def _digits(number: str) -> str:
    """Return a number's digits in ASCII, without leading zeros: `01,500` gives `1500`."""
    return "".join(str(unicodedata.decimal(c)) for c in number if c.isdecimal()).lstrip("0")
