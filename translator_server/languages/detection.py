"""Detects which language a text is in."""

import html
import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from translator_server.languages.codes import best_match, normalise

# The start of a text is searched for words, and the detector reads a sample of those.
_SCANNED_CHARACTERS = 200_000
_SAMPLE_CHARACTERS = 1000
_MAX_GUESSES = 5
# A candidate is taken to be this many times as likely as another language, before the text is
# read. The factor is a rule of thumb: it decides short texts, and clear ones overrule it.
_CANDIDATE_ODDS = 30.0
# The detector gives this label to text that is in no language.
_NO_LANGUAGE = "zxx"

_NOT_PROSE = re.compile(
    # Matches an element of code with its content, such as `<pre>x = 1</pre>`.
    r"<(script|style|code|pre)\b.*?(?:</\1\s*>|\Z)"
    # Matches a comment or a tag, such as `<!-- note -->` or `<a href="x">`.
    r"|<!--.*?(?:-->|\Z)|<[a-z/!?][^<>]*>"
    # Matches inline code or a placeholder, such as `{name}`, `[X12X]` or `%1$s`.
    r"|`[^`]*`|\{[^{}]*\}|\[X\d+X\]|%(?:\d+\$|\(\w+\))?[a-z@]"
    # Matches an address, such as `https://example.org` or `me@example.org`.
    r"|(?<!\S)\S*(?:://|@|www\.)\S*",
    re.IGNORECASE | re.DOTALL,
)
# Matches a Cyrillic letter, such as `ж`.
_CYRILLIC = re.compile("[а-я]", re.IGNORECASE)
# Without this lock, each of several first requests would load the detector.
_loading = threading.Lock()


def detect(text: str, candidates: Sequence[str]) -> list[tuple[str, float]]:
    """Return up to five languages with their probabilities, the likeliest first.

    The candidates are favoured, and keep their tags: with `pt-BR` among them, Portuguese is
    reported as that. Text with no words gets the first candidate, or English, with probability 0.
    """
    sample = _sample(text)
    if not sample:
        return [(candidates[0] if candidates else "en", 0.0)]
    with _loading:
        detector = _detector()
    offered = tuple(candidates)
    odds: dict[str, float] = {}
    for label, probability in detector.rank(sample):
        if label == _NO_LANGUAGE:
            continue
        tag = _with_script(label, sample)
        if candidate := best_match(tag, offered):
            odds[candidate] = odds.get(candidate, 0) + probability * _CANDIDATE_ODDS
        else:
            odds[tag] = odds.get(tag, 0) + probability
    total = sum(odds.values()) or 1
    likeliest = sorted(odds, key=lambda tag: odds[tag], reverse=True)[:_MAX_GUESSES]
    return [(tag, odds[tag] / total) for tag in likeliest]


def _sample(text: str) -> str:
    prose = html.unescape(_NOT_PROSE.sub(" ", text[:_SCANNED_CHARACTERS]))
    words = (word for word in prose.split() if any(map(str.isalpha, word)))
    return " ".join(words)[:_SAMPLE_CHARACTERS]


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _with_script(label: str, sample: str) -> str:
    """Return a label's tag. The detector has one label for a language, whatever its script."""
    if label == "zh" and _is_traditional(sample):
        return "zh-Hant"
    if label == "sr" and not _CYRILLIC.search(sample):
        return "sr-Latn"
    return normalise(label)


def _is_traditional(chinese: str) -> bool:
    """Big5 encodes traditional characters and GB 2312 simplified ones, so see which keeps more."""
    return len(chinese.encode("big5", "ignore")) > len(chinese.encode("gb2312", "ignore"))
