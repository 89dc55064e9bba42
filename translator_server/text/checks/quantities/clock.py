"""Finds a time of day that the translation has moved by twelve hours, and protects it."""

import re
from collections.abc import Iterator

from translator_server.text.checks.quantities.names import Names
from translator_server.text.checks.quantities.numbers import digit_groups
from translator_server.text.prose import ATOM, WRAP, Fold

# Matches a time on the twelve-hour clock, such as `6 am` or `10:30 p.m.`. It leaves a stop that
# ends the sentence.
_TIME = re.compile(
    rf"(?P<hour>[0-9](?<![\w:.,].)[0-9]?)(?:[:.](?P<minute>[0-5][0-9]))?[\s{WRAP}]?"
    r"(?P<half>[apAP])(?P<dot>\. ?)?[mM]\b(?(dot)(?:\.(?!\Z))?)"
)


def has_changed_time(source: str, output: str, source_names: Names, names: Names) -> bool:
    """`6 pm` may become 18, or stay 6 with a word such as "evening". `6 am` must not become 18."""
    times = list(_times(source, source_names))
    if not times:
        return False
    numbers = digit_groups(output)
    lower = output.lower()
    copied = {(int(time["hour"]), _half(time)) for time in _TIME.finditer(output)}
    says_am = any(word in lower for word in names.am)
    says_pm = any(word in lower for word in names.pm)
    source_says_pm = any(word in source.lower() for word in source_names.pm) or any(
        _half(time) == "pm" for time in times
    )
    for time in times:
        hour, half = int(time["hour"]), _half(time)
        if (hour, half) in copied:
            continue
        is_kept = str(hour) in numbers
        if half == "pm":
            is_wrong = hour < 12 and is_kept and str(hour + 12) not in numbers and not says_pm
            is_wrong = is_wrong and names.is_known
        elif hour == 12:
            # Another 12 of the source, as in "on 12 May", explains one of the output.
            is_wrong = numbers.count("12") >= digit_groups(source).count("12") and not says_am
        elif is_kept:
            is_wrong = says_pm and not (says_am or source_says_pm)
        else:
            is_wrong = str(hour + 12) in numbers
        if is_wrong:
            return True
    return False


def protecting_folds(text: str, source_names: Names) -> Iterator[Fold]:
    """Make an atom of each time, which is written on the 24-hour clock: `10 pm` gives `22:00`."""
    for time in _times(text, source_names):
        hour = int(time["hour"]) % 12 + (12 if _half(time) == "pm" else 0)
        if WRAP not in time[0]:
            written = f"{hour}:{time['minute'] or '00'}"
            yield Fold(*time.span(), ATOM, hint=written, written=written)


def _times(text: str, names: Names) -> Iterator[re.Match[str]]:
    for time in _TIME.finditer(text):
        # In other languages, a bare "am" may be a word: "um 6 am Montag".
        if 1 <= int(time["hour"]) <= 12 and (
            time["dot"] or names.is_english or _half(time) == "pm"
        ):
            yield time


def _half(time: re.Match[str]) -> str:
    return time["half"].lower() + "m"
