"""Language codes: one spelling for each language, and the nearest of those on offer."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# Codes that a model family or a client made up, or gave an arbitrary region.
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
}
# Those of NLLB's languages for which CLDR has no likeliest script.
_LIKELY_SCRIPTS = dict.fromkeys(("acm", "acq", "ajp", "azb"), "Arab")
# Clients ask for these languages' regions by name, so even the likeliest one is kept.
_REGIONAL = ("en", "pt")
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
_CODE = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-[a-z0-9]+)*)")


class _Parts(NamedTuple):
    tag: str
    language: str
    # Given, or else the likeliest.
    script: str = ""
    # The region and any variant, where they say something.
    detail: str = ""


def normalise(code: str) -> str:
    """The shortest BCP 47 tag for a code: `deu_Latn` and `de_DE` give `de`, `zt` `zh-Hant`."""
    return _parse(code).tag


def base_language(code: str) -> str:
    return _parse(code).language


def closeness(code: str, other: str) -> int:
    """0 for another language or script, then more the better that `other` stands for `code`."""
    wanted, offered = _parse(code), _parse(other)
    if wanted.script != offered.script:
        return 0
    if wanted.language != offered.language:
        return int({wanted.language, offered.language} == {"no", "nb"})
    if wanted.detail == offered.detail:
        return 4
    return 2 if offered.detail else 3


def best_match(code: str, offered: Iterable[str]) -> str | None:
    """The most specific of `offered` that is the same language in the same script."""
    return _best_match(code[:64], tuple(offered))


def language_name(tag: str) -> str:
    """The English name, or the tag itself for a language that has none."""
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
    best = max(offered, key=lambda tag: (closeness(code, tag), tag == code), default=None)
    return best if best is not None and closeness(code, best) else None


def _parse(code: str) -> _Parts:
    # No real code is longer, and the cache must not hold what a client makes up.
    return _parse_folded(code[:64].strip().lower().replace("_", "-"))


@lru_cache(maxsize=4096)
def _parse_folded(code: str) -> _Parts:
    from langcodes.data_dicts import (
        LANGUAGE_REPLACEMENTS,
        LIKELY_SUBTAGS,
        NORMALIZED_MACROLANGUAGES,
    )

    head, dash, tail = _ALIASES.get(code, code).partition("-")
    # Twi and Akan are separate targets of NLLB, though CLDR merges them.
    if head in ("tw", "twi"):
        head = "tw"
    else:
        head = LANGUAGE_REPLACEMENTS.get(head, head).lower()
        head = _ALIASES.get(head) or NORMALIZED_MACROLANGUAGES.get(head, head)
    found = _CODE.fullmatch(head + dash + tail) or _CODE.fullmatch(head)
    if not found:
        return _Parts(code, code)
    language, script, region, variants = found.groups("")
    region = "" if region == "xx" else region.upper()

    def likely(*subtags: str) -> list[str]:
        tag = LIKELY_SUBTAGS.get("-".join((language, *subtags))) or LIKELY_SUBTAGS.get(language)
        return tag.split("-") if tag else [language, _LIKELY_SCRIPTS.get(language, "Latn"), ""]

    script = "Kore" if script == "hang" else script.title() or likely(region)[1]
    if region == likely(script)[2] and language not in _REGIONAL:
        region = ""
    shown = (language, "" if script == likely()[1] else script, region)
    return _Parts("-".join(filter(None, shown)) + variants, language, script, region + variants)
