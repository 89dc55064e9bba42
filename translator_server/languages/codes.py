"""Gives each language one spelling, and finds the nearest language among those on offer.

A code is whatever a client or a model calls a language: `deu_Latn`, `DE`, `de_DE`. A tag is the
shortest BCP 47 form of that, `de`. The facts about languages are CLDR's, through langcodes.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

# A pair with no model of its own is translated by way of this language.
PIVOT = "en"

# A model family or a client made these codes up, or gave them an arbitrary region.
_ALIASES = {
    "pob": "pt-br",
    "pb": "pt-br",
    "zt": "zh-hant",
    "ns": "nso",
    "ar-ar": "ar",
    "bn-in": "bn",
    "sw-ke": "sw",
    "prs-arab": "fa-af",
    "pbt": "ps",
    "quy": "qu",
    "fuv": "ff",
    "jap": "ja",
}
# A model of Serbo-Croatian, `sh` or `hbs`, reads all of these. The first is that code's own tag.
_SERBO_CROATIAN = ("sr-Latn", "sr", "hr", "bs")
# NLLB has these languages, but CLDR gives them no likeliest script.
_LIKELY_SCRIPTS = dict.fromkeys(("acm", "acq", "ajp", "azb"), "Arab")
_RIGHT_TO_LEFT_SCRIPTS = ("Arab", "Hebr", "Thaa", "Syrc", "Nkoo", "Adlm", "Rohg")
# Clients ask for these languages' regions by name, so even the likeliest one is kept.
_REGIONAL = ("en", "pt")
# These names replace ISO 639's, or supply one that it lacks.
_NAMES = {
    "pt-BR": "Portuguese (Brazil)",
    "pt-PT": "Portuguese (Portugal)",
    "en-US": "English (American)",
    "en-GB": "English (British)",
    "zh": "Chinese (Simplified)",
    "zh-Hant": "Chinese (Traditional)",
    "fa-AF": "Dari",
    "ajp": "South Levantine Arabic",
    "el": "Greek",
    "ps": "Pashto",
}
_SCRIPT_NAMES = {
    "Latn": "Latin",
    "Cyrl": "Cyrillic",
    "Arab": "Arabic",
    "Deva": "Devanagari",
    "Beng": "Bengali",
    "Tfng": "Tifinagh",
    "Hant": "Traditional",
}
# No real code is longer. Codes are cut to this, so that the caches cannot hold a client's junk.
_MAX_CODE_CHARACTERS = 64
# Matches a lower-case code, such as `sr-latn-rs` or `ca-es-valencia`. The groups are its language,
# its script, its region and its variants.
_CODE = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-[a-z0-9]+)*)")


class _Parts(NamedTuple):
    tag: str
    language: str
    # If the code names no script, this is the language's likeliest.
    script: str = ""
    # This holds the region, unless that goes without saying, and any variants.
    detail: str = ""


def normalise(code: str) -> str:
    """Return a code's tag: `deu_Latn` and `de_DE` give `de`, and `zt` gives `zh-Hant`."""
    return _parse(code).tag


def base_language(code: str) -> str:
    """Return the language without its script or region: `pt-BR` gives `pt`."""
    return _parse(code).language


def is_right_to_left(code: str) -> bool:
    return _parse(code).script in _RIGHT_TO_LEFT_SCRIPTS


class Locale(NamedTuple):
    """A language as office programs name it, always with a region."""

    tag: str
    language: str
    region: str
    script_kind: Literal["western", "asian", "complex"]


def locale_of(code: str) -> Locale:
    """`de` gives `de-DE`, and `zh-Hant` gives `zh-TW`."""
    _, language, script, detail = _parse(code)
    region = detail.partition("-")[0] or _likeliest(language, script).region
    named_script = "" if script == _likeliest(language, region).script else script
    tag = "-".join(filter(None, (language, named_script, region)))
    if script in ("Hans", "Hant", "Jpan", "Kore"):
        return Locale(tag, language, region, "asian")
    is_western = script in ("Latn", "Cyrl", "Grek", "Armn", "Geor")
    return Locale(tag, language, region, "western" if is_western else "complex")


def kin(code: str) -> str:
    """Return a key that two codes share whenever they have any `closeness`."""
    language = base_language(code)
    return "no" if language == "nb" else language


def closeness(code: str, other: str) -> int:
    """Rate how well `other` can stand for `code`, from 0 (not at all) to 4 (they are the same).

    For `pt-BR`, the code `pt` rates 3, `pt-PT` rates 2, and `es` rates 0.
    """
    wanted, offered = _parse(code), _parse(other)
    if wanted.script != offered.script:
        return 0
    if wanted.language != offered.language:
        # Norwegian is usually written as Bokmål.
        return 1 if {wanted.language, offered.language} == {"no", "nb"} else 0
    if wanted.detail == offered.detail:
        return 4
    return 2 if offered.detail else 3


def best_match(code: str, offered: Iterable[str]) -> str | None:
    """Return the closest of `offered`, or None if none has the same language and script."""
    return _best_match(code[:_MAX_CODE_CHARACTERS], tuple(offered))


def best_source(code: str, offered: Iterable[str]) -> str | None:
    """Return the closest of the languages that a model reads, or else its last resort."""
    sources = tuple(offered)
    substitute = last_resort_source(code)
    return best_match(code, sources) or (best_match(substitute, sources) if substitute else None)


def last_resort_source(code: str) -> str | None:
    """Models of Chinese write the simplified script, but most read the traditional one too."""
    return "zh" if closeness(code, "zh-Hant") else None


def varieties(code: str) -> tuple[str, ...]:
    """Return the codes that a model reads if this is its source. Most stand only for themselves."""
    return _SERBO_CROATIAN if code.lower() in ("sh", "hbs") else (code,)


def is_one_language(code: str) -> bool:
    """Tell a language's code from a group's, such as `roa` or `mul`, and from a made-up one."""
    from iso639 import Lang, is_language

    language = base_language(code)
    return bool(is_language(language, ("pt1", "pt3")) and Lang(language).scope() != "Special")


def language_name(tag: str) -> str:
    """Return the English name, such as `Serbian (Latin)`, or the tag itself if it has none."""
    from iso639 import Lang, is_language

    parts = _parse(tag)
    if parts.tag in _NAMES:
        return _NAMES[parts.tag]
    if not is_language(parts.language):
        return parts.tag
    name = Lang(parts.language).name.partition(" (")[0]
    details = [_SCRIPT_NAMES.get(subtag, subtag) for subtag in parts.tag.split("-")[1:]]
    return f"{name} ({', '.join(details)})" if details else name


@lru_cache(maxsize=1024)
def _best_match(code: str, offered: tuple[str, ...]) -> str | None:
    # Of equally close ones, the one that is spelled exactly like the code wins.
    best = max(offered, key=lambda tag: (closeness(code, tag), tag == code), default=None)
    return best if best is not None and closeness(code, best) else None


def _parse(code: str) -> _Parts:
    return _parse_lowercased(code[:_MAX_CODE_CHARACTERS].strip().lower().replace("_", "-"))


@lru_cache(maxsize=4096)
def _parse_lowercased(code: str) -> _Parts:
    first, dash, rest = _ALIASES.get(code, code).partition("-")
    # The first subtag may stand for several, as `sh` does for `sr-latn`.
    start = _canonical_start(first)
    found = _CODE.fullmatch(start + dash + rest) or _CODE.fullmatch(start)
    if not found:
        return _Parts(tag=code, language=code)
    language, script, region, variants = found.groups("")
    # mBART writes XX where it means no region.
    region = "" if region == "xx" else region.upper()
    script = script.title() or _likeliest(language, region).script
    # NLLB calls Korean's script Hangul, and CLDR calls it Korean.
    if script == "Hang":
        script = "Kore"
    if region == _likeliest(language, script).region and language not in _REGIONAL:
        region = ""

    subtags = [language]
    if script != _likeliest(language).script:
        subtags.append(script)
    if region:
        subtags.append(region)
    return _Parts("-".join(subtags) + variants, language, script, detail=region + variants)


def _canonical_start(subtag: str) -> str:
    """Replace a three-letter, outdated or overly specific language: `deu`, `iw` or `cmn`."""
    from langcodes.data_dicts import LANGUAGE_REPLACEMENTS, NORMALIZED_MACROLANGUAGES

    # Twi and Akan are separate targets of NLLB, though CLDR merges them.
    if subtag in ("tw", "twi"):
        return "tw"
    current = LANGUAGE_REPLACEMENTS.get(subtag, subtag).lower()
    return str(_ALIASES.get(current) or NORMALIZED_MACROLANGUAGES.get(current, current))


class _Likeliest(NamedTuple):
    script: str
    region: str


def _likeliest(language: str, *subtags: str) -> _Likeliest:
    """Fill in what a code leaves open: `zh` is likeliest Hans in CN, but `zh`, `TW` is Hant."""
    from langcodes.data_dicts import LIKELY_SUBTAGS

    full = LIKELY_SUBTAGS.get("-".join((language, *subtags))) or LIKELY_SUBTAGS.get(language)
    if not full:
        return _Likeliest(_LIKELY_SCRIPTS.get(language, "Latn"), "")
    _, script, region = full.split("-")
    return _Likeliest(script, region)
