"""Writes each language's names of units, currencies, large numbers and times, from Unicode's CLDR.

    pip install babel
    python -m tools.cldr_names

Babel holds the same data, but would add 36 MB to the install.
"""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import reduce
from pathlib import Path
from typing import Any

import babel
from babel import Locale, localedata

from translator_server.text.checks.quantities.names import DATA_FILE, PLURAL_SAMPLES, UNITS, spaced

# A currency is called by the word that its name shares with these others, such as "dollar".
_NAMESAKES = {
    "GBP": ("EGP", "SDG"),
    "USD": ("CAD", "AUD"),
    "INR": ("PKR", "NPR"),
    "RUB": ("BYN",),
    "CHF": ("DJF", "RWF"),
    "SEK": ("DKK", "NOK"),
    "MXN": ("ARS", "CLP"),
}
# These have no namesake, so the word for their country is dropped instead.
_COUNTRIES = {"JPY": "JP", "CNY": "CN"}
# These locales write a language in its second script.
_VARIANTS = ("zh_Hant", "sr_Latn")
# Matches what parts the words of a name, such as the hyphen of `US-Dollar`.
_SEPARATOR = re.compile(r"[\s\-()]+")


def _without_number(pattern: str) -> str:
    return " ".join(pattern.replace("{0}", " ").split())


def _unit(locale: Locale, unit: str) -> dict[str, list[str]]:
    patterns = locale._data["unit_patterns"].get(unit, {})
    # The form "per" is that of "per mile".
    long = {form: text for form, text in patterns.get("long", {}).items() if form != "per"}
    short = {form: text for form, text in patterns.get("short", {}).items() if form != "per"}
    # A locale that has no name of its own inherits the symbol of all.
    inherited = _without_number(localedata.load("root")["unit_patterns"][unit]["short"]["other"])
    names = {_without_number(pattern).lower() for pattern in long.values()} - {inherited.lower()}
    symbols = {_without_number(pattern).lower() for pattern in short.values()} - names
    forms = [long.get(locale.plural_form(n), long.get("other", "")) for n in PLURAL_SAMPLES]
    return {
        "names": sorted(names),
        "symbols": sorted(symbols.difference(UNITS[unit])),
        "forms": list(map(_without_number, forms)) if names and all(forms) else [],
    }


def _currency_names(locale: Locale, code: str) -> dict[str, str]:
    """Return the currency's name in each plural form, and its name in lists under ""."""
    names = dict(locale._data["currency_names_plural"].get(code, {}))
    if code in locale.currencies:
        names[""] = locale.currencies[code]
    return {form: name.lower() for form, name in names.items() if name != code}


def _common_part(one: str, other: str) -> str:
    if _SEPARATOR.search(one):
        shared = set(_SEPARATOR.split(one)) & set(_SEPARATOR.split(other))
        return max(sorted(shared), key=len, default="")
    return _common_run(one, other)


def _common_run(one: str, other: str) -> str:
    match = SequenceMatcher(None, one, other).find_longest_match()
    return one[match.a : match.a + match.size]


def _currency(locale: Locale, code: str) -> dict[str, list[str]]:
    names = set()
    for form, name in _currency_names(locale, code).items():
        short = ""
        if code in _NAMESAKES:
            others = [_currency_names(locale, other).get(form) for other in _NAMESAKES[code]]
            short = reduce(_common_part, filter(None, others), name)
        elif code in _COUNTRIES:
            country = locale.territories.get(_COUNTRIES[code], "").lower()
            words = [word for word in _SEPARATOR.split(name) if len(_common_run(word, country)) < 3]
            short = min((word for word in words if len(word) > 2), key=len, default="")
        names.add(short if len(short.encode()) > 3 or short == "yen" else name)
    return {"names": sorted(names)}


def _periods(locale: Locale) -> Iterator[tuple[str, set[str]]]:
    """Yield each name of a part of the day, with the halves of the day that it touches."""
    halves = {"am": {"am"}, "pm": {"pm"}, "midnight": {"am"}, "noon": {"pm"}}
    for period, rules in locale.day_period_rules.get(None, {}).items():
        for rule in rules:
            if "from" in rule:
                first, last = rule["from"] // 3600, (rule["before"] // 3600 - 1) % 24
                halves[period] = {"am" if hour < 12 else "pm" for hour in (first, last)}
                if period.startswith("night"):
                    halves[period] = {"am", "pm"}
    for widths in locale.day_periods.values():
        for width in ("wide", "abbreviated"):
            for period, name in widths.get(width, {}).items():
                if period in halves and len(name.encode()) > 3 and not name.endswith("."):
                    yield name.lower(), halves[period]


def _scales(locale: Locale) -> dict[str, int]:
    """Return the words for large numbers with their powers of ten, such as "million" with 6."""
    scales = {}
    for width in ("short", "long"):
        for patterns in locale.compact_decimal_formats.get(width, {}).values():
            for number, pattern in patterns.items():
                word = pattern.pattern.split(";")[0].replace("0", "").strip(" \xa0'.").lower()
                if word and "0" in pattern.pattern:
                    scales[spaced(word)] = len(number) - pattern.pattern.split(";")[0].count("0")
    return dict(sorted(scales.items()))


def _language(*locales: Locale) -> dict[str, Any]:
    units: dict[str, dict[str, list[str]]] = {}
    for locale in locales:
        for unit in UNITS:
            found = _currency(locale, unit) if unit.isupper() else _unit(locale, unit)
            entry = units.setdefault(unit, found)
            entry["names"] = sorted({*entry["names"], *found["names"]})
    # French calls the small hours "matin" too, which must not make that word one for both halves.
    periods = dict(sorted(_periods(locales[0]), key=lambda period: -len(period[1])))
    halves = {half: sorted(n for n in periods if half in periods[n]) for half in ("am", "pm")}
    kept = {unit: {k: v for k, v in entry.items() if v} for unit, entry in units.items()}
    known = {unit: entry for unit, entry in kept.items() if entry}
    return {"units": known, **halves, "scales": _scales(locales[0])}


def main() -> None:
    licence = Path(babel.__file__).parent / "locale-data" / "LICENSE.unicode"
    lines = [f"From CLDR {babel.core.get_cldr_version()}, by tools/cldr_names.py. Do not edit.", ""]
    lines = [f"# {line}".rstrip() for line in lines + licence.read_text("utf-8").splitlines()]
    for code in sorted(localedata.locale_identifiers()):
        if "_" in code and code not in _VARIANTS:
            continue
        locales = [Locale.parse(code), *([Locale.parse("en_GB")] if code == "en" else [])]
        language = _language(*locales)
        # Without its own word for a mile, a language gains nothing over the symbols of all.
        if "forms" in language["units"].get("length-mile", {}):
            data = json.dumps(language, ensure_ascii=False, separators=(",", ":"))
            lines.append(f"{code.replace('_', '-')}\t{data}")
    DATA_FILE.write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
