"""Finds the languages that an English instruction names, as in "Translate German to French"."""

import re
from functools import cache

from translator_server.languages.codes import is_one_language, language_name, normalise

# A system message may hold a whole glossary, but it states its task first.
_SCANNED_CHARACTERS = 2000
# `language_name` calls these languages otherwise.
_OTHER_NAMES = {
    "zh": ("Chinese", "Simplified Chinese", "Mandarin"),
    "zh-Hant": ("Traditional Chinese", "Chinese (Traditional)"),
    "pt-BR": ("Brazilian Portuguese", "Portuguese (Brazil)"),
    "pt-PT": ("European Portuguese", "Portuguese (Portugal)"),
    "en-US": ("American English", "US English"),
    "en-GB": ("British English", "UK English"),
    "es-419": ("Latin American Spanish",),
    "fa": ("Farsi",),
    "fil": ("Tagalog",),
    "pa": ("Punjabi",),
    "ky": ("Kyrgyz",),
    "sl": ("Slovene",),
    "ug": ("Uyghur",),
    "yue": ("Cantonese",),
}
# Matches what would mislead: a clause that says what not to do, the verb "polish", and a style
# before a language, as in "into fluent, natural French".
_NOISE = re.compile(
    r"\b(?:do not|don't|never)\b[^.,;!]*|\bpolish (?:the|this|its?)\b"
    r"|\b(?:(?:in)?formal|casual|fluent|natural|idiomatic|plain|simple|standard),? (?:and )?"
)
# Matches a request with codes for names, such as "translate from en to zh-cn".
_WITH_CODES = re.compile(r"translate (?:from (\S+) )?(?:in)?to ([a-z]{2}(?:-\w+)?)(?:[.,:]|$)")
# In these patterns, `{}` stands for a language's name. The first one that matches decides.
_TARGET_PATTERNS = (
    r"\btranslat[^.!?]*?\b(?:in)?to\b\W*{}",
    # Other words may come first, as in "into Canadian French", if the name ends its clause.
    r"\btranslat[^.,!?]*?\b(?:in)?to (?:(?!in |from )[\w-]+,? ){1,3}{}(?: language|[.,:;!]|$)",
    r"(?:\btarget(?: language)?(?: is)?|\b(?:in)?to\b|->|→)\W*{}",
    r"\b(?:answer|reply|respond|write|output)[^.!?]*?\bin {}",
    r"{} (?:native )?translat",
)
_SOURCE_PATTERNS = (
    r"\b(?:from|source(?: language)?(?: is)?)\W*{}",
    r"{}(?:-|\W*(?:to|into|->|→)\W*(?:\w+ )?){}",
)


def named_languages(instruction: str) -> tuple[str | None, str | None]:
    """Return the source and the target. Each is None if it is not named."""
    text = _NOISE.sub("", " ".join(instruction[:_SCANNED_CHARACTERS].lower().split()))
    if (codes := _WITH_CODES.search(text)) and is_one_language(codes[2]):
        return codes[1] and _tags_by_name().get(codes[1], codes[1]), normalise(codes[2])
    source, target = _first_named(_SOURCE_PATTERNS, text), _first_named(_TARGET_PATTERNS, text)
    # With the target as its source, a text would come back untranslated.
    return None if source == target else source, target


def _first_named(patterns: tuple[str, ...], text: str) -> str | None:
    tags = _tags_by_name()
    # The longest name comes first, so that "chinese (traditional)" is not read as "chinese".
    names = sorted((name for name in tags if name in text), key=len, reverse=True)
    if not names:
        return None
    any_name = rf"\b({'|'.join(map(re.escape, names))})(?!\w)"
    for pattern in patterns:
        if found := re.search(pattern.replace("{}", any_name), text):
            return tags[found[1]]
    return None


@cache
def _tags_by_name() -> dict[str, str]:
    """Only the languages of ISO 639-2 count: rarer ones have names such as "Even"."""
    from iso639 import iter_langs

    codes = [language.pt2t for language in iter_langs() if language.pt2t]
    # Of two languages with one name, that with a two-letter code comes last, and so wins.
    tags = sorted(map(normalise, filter(is_one_language, codes)), key=len, reverse=True)
    usual = {language_name(tag).lower(): tag for tag in tags}
    return usual | {name.lower(): tag for tag, names in _OTHER_NAMES.items() for name in names}
