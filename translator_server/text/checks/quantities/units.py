"""Finds a unit or a currency that the translation has swapped for another, and protects it."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from translator_server.text.checks.quantities.names import CURRENCY_SIGNS, Names, spaced
from translator_server.text.prose import ATOM, TAG_MARKERS, Fold, lowercased

# Matches the number at the end of the searched range, as in `30 ` and `30-`.
_NUMBER_BEFORE = re.compile(rf"(\d[\d.,]{{0,20}})[\s{TAG_MARKERS}-]{{0,3}}\Z")
# Matches the amount after a currency's sign, such as `1,500.25` or ` 5bn`.
_AMOUNT_AFTER = re.compile(r" ?\d(?:[\d.,]{0,20}\d)?(?:k|m|bn)?(?!\w)")
# Matches the last digit of a number, up to what may be its unit: `0 ` in `30 km`.
_END_OF_NUMBER = re.compile(r"\d(?!\d)[\s-]?")
# Matches what stands between a unit and that of its conversion, such as ` (72 `.
_BRACKET_AND_NUMBER = re.compile(r" ?[(\[]\d[\d.,]{0,20}[\s-]?")
# A number stands within this many characters before its unit.
_NUMBER_CHARACTERS = 24


class Mention(NamedTuple):
    start: int
    end: int
    # This is the name in lower case, and these are the units that it may stand for.
    name: str
    units: frozenset[str]


class Change(NamedTuple):
    # The source has this name, which here stands for this unit.
    name: str
    unit: str


def may_have_unit(text: str, names: Names, has_digit: bool) -> bool:
    """This is several times as fast as the search for names, which few sentences need."""
    lower = text.lower()
    if not names.words.isdisjoint(lower.split()):
        return True
    if not has_digit:
        return False
    ends = (number.end() for number in _END_OF_NUMBER.finditer(lower))
    has_sign = any(map(lower.__contains__, CURRENCY_SIGNS))
    return has_sign or any(names.pattern.match(lower, end) for end in ends)


def find_changes(source: str, output: str, source_names: Names, names: Names) -> list[Change]:
    """Return the source's units that the output lacks, if it has another of their kind instead."""
    mentions = list(_mentions(source, source_names))
    if not mentions:
        return []
    written = list(_mentions(output, names))
    missing, surplus = _unmatched(mentions, written), _unmatched(written, mentions)
    other_kinds = {_kind(unit) for mention in surplus for unit in mention.units}
    has_currency = any(unit.isupper() for mention in written for unit in mention.units)
    changes = []
    for mention in missing:
        swapped = sorted(unit for unit in mention.units if _kind(unit) in other_kinds)
        # A word such as "feet" may rightly vanish, but an amount needs its currency.
        is_dropped = mention.name in CURRENCY_SIGNS and names.is_known and not has_currency
        if swapped or is_dropped:
            changes.append(Change(mention.name, (swapped or sorted(mention.units))[0]))
    return changes


def without_conversions(source: str, output: str, source_names: Names, names: Names) -> str:
    """Of `45 miles (72 km)`, a translation needs only one half. Take the other's number out."""
    mentions = list(_mentions(source, source_names))
    missing = _unmatched(mentions, list(_mentions(output, names)))
    # Going backwards keeps the positions of the earlier mentions true.
    for one, other in reversed(list(pairwise(mentions))):
        is_same_kind = {*map(_kind, one.units)} & {*map(_kind, other.units)}
        is_conversion = is_same_kind and _BRACKET_AND_NUMBER.fullmatch(source, one.end, other.start)
        if is_conversion and (one in missing) != (other in missing):
            end = one.start if one in missing else other.start
            if number := _NUMBER_BEFORE.search(source, max(0, end - _NUMBER_CHARACTERS), end):
                source = source[: number.start()] + source[end:]
    return source


def count_units(text: str, names: Names) -> int:
    return len(list(_mentions(text, names)))


def protecting_folds(
    text: str, changes: list[Change], source_names: Names, names: Names
) -> Iterator[Fold]:
    """Make atoms of the changed units. A unit's word is written in the target language."""
    unit_by_name = dict(changes)
    for start, end, name, _ in _mentions(text, source_names):
        if name not in unit_by_name:
            continue
        number = _NUMBER_BEFORE.search(text, max(0, start - _NUMBER_CHARACTERS), start)
        if amount := name in CURRENCY_SIGNS and not number and _AMOUNT_AFTER.match(text, end):
            yield Fold(start, amount.end(), ATOM)
        elif name in source_names.symbols or unit_by_name[name] not in names.forms:
            yield Fold(start, end, ATOM)
        else:
            word = _plural_form(names.forms[unit_by_name[name]], number[1] if number else "", name)
            yield Fold(start, end, ATOM, hint=word, written=word)


def _plural_form(forms: list[str], number: str, name: str) -> str:
    """Choose among the forms for 1, 3 and 30. That is right for most numbers in most languages."""
    one, few, many = forms
    if number == "1" or (not number and not name.endswith(("s", "feet"))):
        return one
    return few if number in ("2", "3", "4") else many


def _mentions(text: str, names: Names) -> Iterator[Mention]:
    lower = lowercased(text)
    for found in names.pattern.finditer(lower):
        start, end = found.span()
        name = spaced(found[0])
        if name in names.symbols and name not in CURRENCY_SIGNS:
            after_number = _NUMBER_BEFORE.search(lower, max(0, start - _NUMBER_CHARACTERS), start)
            # A currency's code, such as USD, may stand before its number. A long symbol, such as
            # "celsius", is a unit anywhere.
            is_code = text[start:end].isupper() and len(name) == 3
            if not (after_number or is_code or len(name) > 4):
                continue
        # The mention includes the name's ending.
        while end < len(lower) and lower[end].isalpha() and lower[end].isascii():
            end += 1
        yield Mention(start, end, name, names.units_by_name[name])


def _unmatched(mentions: list[Mention], others: list[Mention]) -> list[Mention]:
    """Pair each mention with one of the others that may mean the same. Return those left over."""
    waiting = list(others)
    unmatched = []
    for mention in mentions:
        match = next((other for other in waiting if other.units & mention.units), None)
        if match:
            waiting.remove(match)
        else:
            unmatched.append(mention)
    return unmatched


def _kind(unit: str) -> str:
    """A model takes a unit only for another of its kind. It mixes lengths and areas too."""
    return "currency" if unit.isupper() else unit.partition("-")[0].replace("area", "length")
