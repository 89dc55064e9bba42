"""Each language's names of units, currencies, large numbers and times, from Unicode's CLDR."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from translator_server.languages.codes import base_language, closeness
from translator_server.text.prose import UNSPACED

# Each line has a language's tag and its names as JSON. `tools/cldr_names.py` writes it.
DATA_FILE = Path(__file__).with_name("cldr_names.tsv")
# The data has a unit's name as it stands after each of these numbers.
PLURAL_SAMPLES = (1, 3, 30)

# For each of CLDR's units and currencies, these are the symbols that any language may use.
UNITS = {
    "length-mile": ("mi", "mph"),
    "length-kilometer": ("km", "kph", "kmh"),
    "length-meter": ("m",),
    "length-centimeter": ("cm",),
    "length-millimeter": ("mm",),
    "length-yard": ("yd", "yds"),
    "length-foot": ("ft",),
    "length-inch": (),
    "area-square-mile": ("sq mi", "sq miles"),
    "area-square-kilometer": ("km²", "km2", "sq km"),
    "area-square-meter": ("m²", "m2", "sq m", "sqm", "qm"),
    "area-square-foot": ("ft²", "sq ft", "sq. ft", "sqft"),
    "area-acre": (),
    "area-hectare": ("ha",),
    "mass-tonne": (),
    "mass-kilogram": ("kg", "kilo", "kilos"),
    "mass-gram": ("g",),
    "mass-milligram": ("mg",),
    "mass-stone": (),
    "mass-pound": ("lb", "lbs"),
    "mass-ounce": ("oz",),
    "volume-liter": ("l",),
    "volume-milliliter": ("ml",),
    "volume-gallon": ("gal", "gallon", "gallons"),
    "volume-pint": (),
    "volume-fluid-ounce": ("fl oz",),
    "temperature-celsius": ("°c", "° c", "celsius"),
    "temperature-fahrenheit": ("°f", "° f", "f", "fahrenheit"),
    "GBP": ("£", "gbp"),
    "USD": ("$", "usd"),
    "EUR": ("€", "eur"),
    "JPY": ("¥", "jpy"),
    "CNY": ("¥", "cny", "rmb"),
    "INR": ("₹", "inr"),
    "RUB": ("₽", "rub"),
    "CHF": ("chf",),
    "SEK": ("sek", "dkk", "nok"),
    "MXN": ("mxn",),
}
CURRENCY_SIGNS = "£$€¥₹₽"
# CLDR has these symbols, which more often mean something else: "5 in the box", "the 21st".
_AMBIGUOUS_SYMBOLS = ("in", "st", "pt", "t", "ac", "″", "′", '"', "'")
# A name of this many letters or more may take an ending, as in "Kilometern".
_INFLECTED_LETTERS = 5
# A name need not stand apart in these scripts, as with `里` or `일`. A class with such ranges takes
# milliseconds to compile, so the edges below stand once in a pattern, and not once for each name.
_RUNS_ON = f"{UNSPACED}\uac00-\ud7af"
_LETTER = rf"[^\W\d_{UNSPACED}]"
# A name's first letter follows no letter, and no letter follows its last letter or digit.
_START = rf"(?:(?<!{_LETTER})|(?![^\W\d_{_RUNS_ON}]))"
_END = rf"(?:(?<![^\W_{_RUNS_ON}])|(?!{_LETTER}|²))"
_INFLECTED_END = rf"(?:(?<![^\W_{_RUNS_ON}])|(?=[^\W\d_]{{0,3}}(?!{_LETTER}|²)))"


@dataclass(frozen=True)
class Names:
    """One language's names, in lower case. English ones count too, as models may copy them."""

    # A name has all the units that it may stand for: "pound" is a mass and a currency.
    units_by_name: dict[str, frozenset[str]]
    # These names are units only beside a number: "m", "ha".
    symbols: frozenset[str]
    # For each unit, this has its name after each of `PLURAL_SAMPLES`.
    forms: dict[str, list[str]]
    # These words name a time before noon, and after noon. "Night" is among both.
    am: tuple[str, ...]
    pm: tuple[str, ...]
    # Each word for a large number has its power of ten: "million" has 6.
    scales: dict[str, int]
    # This is false if the data lacks the language.
    is_known: bool
    is_english: bool

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Matches a name in lower-case text, without any ending that it has."""
        names = sorted(self.units_by_name, key=len, reverse=True)
        inflected = _any_of(name for name in names if len(name) >= _INFLECTED_LETTERS)
        short = _any_of(name for name in names if len(name) < _INFLECTED_LETTERS)
        return re.compile(rf"{_START}(?:{inflected}{_INFLECTED_END}|{short}{_END})")

    @cached_property
    def words(self) -> frozenset[str]:
        """The last words of units' names, and currency codes, to find units with no digit."""
        codes = {unit.lower() for unit in UNITS if unit.isupper()}
        last_words = {name.split()[-1] for name in self.units_by_name.keys() - self.symbols} | codes
        return frozenset(word + stop for word in last_words for stop in ("", *".,?!)"))

    def power_at_start(self, text: str) -> int:
        """Return the power of ten of the word for a large number that starts a lower-case text."""
        found = self._scale_pattern.match(text) if self.scales else None
        return self.scales.get(spaced(found[0]), 0) if found else 0

    @cached_property
    def _scale_pattern(self) -> re.Pattern[str]:
        return re.compile(_any_of(sorted(self.scales, key=len, reverse=True)) + _END)


def _any_of(names: Iterable[str]) -> str:
    """Match any of the names. Grouping them by their first character makes a search faster."""
    rests: dict[str, list[str]] = {}
    for name in names:
        rests.setdefault(name[0], []).append(re.escape(name[1:]).replace(r"\ ", r"[\s-]"))
    groups = (f"{re.escape(first)}(?:{'|'.join(each)})" for first, each in rests.items())
    return f"(?:{'|'.join(groups)})"


def spaced(name: str) -> str:
    """Give a name single spaces, also for its hyphens: `square-foot` gives `square foot`."""
    return " ".join(name.replace("-", " ").split())


@lru_cache(maxsize=256)
def names_of(language: str) -> Names:
    own = _data(language)
    units_by_name: dict[str, set[str]] = {}
    symbols: set[str] = set()
    for unit, common_symbols in UNITS.items():
        entries = [data.get("units", {}).get(unit, {}) for data in (own, _data("en"))]
        its_symbols = {*common_symbols, *entries[0].get("symbols", ())} - {*_AMBIGUOUS_SYMBOLS}
        symbols.update(map(spaced, its_symbols))
        for name in its_symbols.union(*(entry.get("names", ()) for entry in entries)):
            units_by_name.setdefault(spaced(name), set()).add(unit)
    return Names(
        {name: frozenset(units) for name, units in units_by_name.items() if name},
        frozenset(symbols),
        {unit: entry["forms"] for unit, entry in own.get("units", {}).items() if "forms" in entry},
        tuple(own.get("am", ())),
        tuple(own.get("pm", ())),
        own.get("scales", {}),
        is_known=bool(own),
        is_english=base_language(language) == "en",
    )


@lru_cache(maxsize=2)
def _data(language: str) -> dict[str, Any]:
    base = base_language(language)
    with DATA_FILE.open(encoding="utf-8") as lines:
        for line in lines:
            tag, _, data = line.partition("\t")
            if tag.partition("-")[0] == base and closeness(language, tag):
                return dict(json.loads(data))
    return {}
