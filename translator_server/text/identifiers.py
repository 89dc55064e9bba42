"""Tells identifiers from words, among a table's cells and the values of keys.

Some values show by their shape what they are: `RED-XL` is a code, and `Red shirt` is not. Others
may be either: `NO` is Norway beside `SE` and `DK`, and a word beside `YES`. Their column decides.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

# Matches what is never a word, such as `TRUE`, `RED-XL`, `red-shirt-2`, `user.name` or `inStock`.
_IDENTIFIER = re.compile(
    r"\A(?:TRUE|FALSE|NULL|true|false|null|NaN|-?inf|#[A-Z/0]+[!?]?|[-+]?[\d.,]+[eE][-+]?\d+"
    r"|(?!(?:E-MAIL|[A-Z]+-(?:IN|OUT|UP|ON|OFF))\Z)[A-Z\d]+(?:[-_.:][A-Z\d]+)+"
    r"|[A-Za-z]+(?:\d[A-Za-z\d]*|(?:[-.:][a-z]+)*[-.:]\d[\w.-]*)"
    r"|[A-Za-z]{2,}(?:\.[A-Za-z]{2,})+|[a-z]{2,}(?:(?::[a-z]{2,})+|(?:[A-Z][a-z]+)+)"
    r"|[a-z]{2}-[A-Z]{2}|#[\da-fA-F]{3,8})",
    re.ASCII,
)
# Matches what is more often a code than a word, such as `NO` or `red-shirt`.
_LIKELY_CODE = re.compile(r"\A(?:(?!YES)[A-Z]{1,3}|[a-z]{2,}(?:-[a-z]+)+)")
# Matches what passes for a code only among codes, such as `no`, `socks` or `ACTIVE`.
_POSSIBLE_CODE = re.compile(r"[a-z\d_.-]+|[A-Z\d_.-]+")
# Matches the heading of a column of codes, such as `id` or `Product SKU`, or Android's name for a
# list of settings, such as `theme_values`.
HEADING_OF_CODES = re.compile(
    r"\A(?:(?i:(?:.*[ _])?(?:id|key|sku|slug|code|handle))|.+(?:_v|V)alues)"
)
_MAX_CHARACTERS = 100


def is_identifier(value: str) -> bool:
    """Tell whether a value is an identifier wherever it stands."""
    return len(value) <= _MAX_CHARACTERS and bool(_IDENTIFIER.fullmatch(value.strip()))


def codes_in(column: Iterable[str], heading: str = "") -> set[str]:
    """Return the values that must stay as they are."""
    values = {value for value in column if any(map(str.isalpha, value))}
    certain = set(filter(is_identifier, values))
    likely = {value for value in values if _is_likely_code(value.strip(), len(values))}
    if len(certain | likely) * 2 <= len(values) and not HEADING_OF_CODES.fullmatch(heading):
        return certain
    return certain | likely | {value for value in values if _POSSIBLE_CODE.fullmatch(value.strip())}


def codes_in_tables(rows: Iterable[tuple[Hashable, Sequence[str]]]) -> set[str]:
    """Each row comes with its table, and the texts of its cells. The first is the heading."""
    columns = defaultdict[tuple[Hashable, int], list[str]](list)
    for table, cells in rows:
        for place, text in enumerate(cells):
            columns[table, place].append(text.strip())
    codes: set[str] = set()
    for heading, *values in columns.values():
        codes |= codes_in(values, heading)
        if is_identifier(heading):
            codes.add(heading)
    return codes


def _is_likely_code(value: str, different_values: int) -> bool:
    # Alone, `to` is a word. Many such are the codes of languages or units.
    if different_values > 2 and len(value) == 2 and value.isascii() and value.islower():
        return True
    return bool(_LIKELY_CODE.fullmatch(value) or ("_" in value and " " not in value))
