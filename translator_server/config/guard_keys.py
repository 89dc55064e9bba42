"""Refuses a config in which a key that guards the server would have no effect.

Other unknown or repeated keys only get a warning, as they do no harm and old configs have them.
"""

import difflib
import os
import re
from collections.abc import Iterator
from typing import Any

# For each key: where it belongs, and a pattern of its common other names, in letters only.
_GUARD_KEYS = {
    "api_keys": ("at the top level", r"(auth|access)?keys|apitokens?"),
    "admin_keys": ("at the top level", r"admin(tokens?|password|apikeys?)"),
    "allowed_hosts": ("at the top level", r"trustedhosts"),
    "requests_per_minute": (
        "in 'limits' or a key's object",
        r"rpm|rate(limits?)?|(max)?requestsper(?!replica).*",
    ),
    "characters_per_month": ("in a key's object", r"(monthly)?quota|char(acter)?s?(limit|per.*)"),
}
# Matches what other servers call their section on access, such as "auth" and "basic_auth".
_ACCESS_SECTION = re.compile(r"(api|basic|bearer)?auth(entication|ori[sz]ation)?|security")
# This is difflib's ratio. "apikye" and "apikeys" have 0.77, which counts as a misspelling.
# "allowedorigins" and "allowedhosts" have 0.69, which does not.
_MIN_LIKENESS = 0.76
_PREFIX = "TRANSLATOR_"
# Each of these variables adds its values to the list of that key.
VARIABLES = {key: _PREFIX + key.upper() for key in ("api_keys", "admin_keys", "allowed_hosts")}


def refuse_if_meant_to_guard(key: str, value: object, where: str) -> None:
    """Raise if an unknown key resembles a guard key, or is a section that contains one."""
    meant = _resembled(key) or next(_guard_keys_in(value), None)
    # In a model's entry, such a section may well be a hook's own.
    if meant is None and not where and _has_access_section({key: value}):
        meant = "api_keys"
    if meant:
        raise ValueError(
            f"unknown key {where + key!r} would leave the server unguarded. Did you mean "
            f"'{meant}'? It belongs {_GUARD_KEYS[meant][0]}."
        )


def refuse_overwritten(pairs: list[tuple[str, Any]]) -> None:
    """Raise if a JSON object repeats a key, and the value that is dropped guards the server."""
    last = {key.strip().lower(): value for key, value in pairs}
    for key, value in pairs:
        name = key.strip().lower()
        is_lost = value not in (None, last[name])
        if is_lost and (name in _GUARD_KEYS or any(_guard_keys_in(value))):
            raise ValueError(f"{name!r} stands twice in one object. Join the two.")


def refuse_variables_without_effect(key: str) -> None:
    """Given an empty list of keys, raise if its environment variable is empty or misspelt."""
    variable = VARIABLES[key]
    if variable in os.environ:
        raise ValueError(f"{variable} is set, but empty. Give it a value, or unset it.")
    for other in os.environ:
        if other.upper().startswith(_PREFIX) and _resembled(other) == key:
            raise ValueError(
                f"the variable {other} would leave the server unguarded. Did you mean {variable}? "
                "If not, unset it."
            )


def _resembled(name: str) -> str | None:
    letters = _letters(name.upper().removeprefix(_PREFIX))
    for key, (_, other_names) in _GUARD_KEYS.items():
        if re.fullmatch(other_names, letters):
            return key
    keys = {_letters(key): key for key in _GUARD_KEYS}
    nearest = difflib.get_close_matches(letters, keys, n=1, cutoff=_MIN_LIKENESS)
    return keys[nearest[0]] if nearest else None


def _has_access_section(value: object) -> bool:
    return isinstance(value, dict) and any(
        (inner and _ACCESS_SECTION.fullmatch(_letters(key))) or _has_access_section(inner)
        for key, inner in value.items()
    )


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name.lower()))


def _guard_keys_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (key for key in _GUARD_KEYS if _letters(key) in map(_letters, value))
        for inner in value.values():
            yield from _guard_keys_in(inner)
