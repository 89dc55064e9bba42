"""Detects which language a text is in."""

import html
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from heapq import nlargest
from typing import Any

from translator_server.languages.codes import best_match, best_source, closeness, kin, normalise

# The start of a text is searched for words, and the detector reads a sample of those.
_SCANNED_CHARACTERS = 200_000
_SAMPLE_CHARACTERS = 1000
_MAX_GUESSES = 5
# These factors say how likely a language is before the text is read. They decide short texts, and
# clear ones overrule them. They were fitted on the interface strings of GTK, GLib and PackageKit
# in 30 languages. The first applies to a candidate, and the last to all but `_COMMON` languages.
_CANDIDATE_ODDS = 30.0
_ENGLISH_ODDS = 3.0
_UNCOMMON_ODDS = 0.03
_COMMON = """ar bg bn ca cs da de el en es et fa fi fr he hi hr hu id it ja ko lt lv ms nl no pl pt
ro ru sk sl sr sv th tr uk ur vi zh"""
# A language's odds grow by this factor times its share of the request, as its first texts show it.
# On the same strings, in requests of five, this gains 11 points for one language and costs 1 for
# a mixture.
_REQUEST_ODDS = 10.0
_SURVEYED_TEXTS = 32
# It takes this many texts, each of this length, to tell that a file is in another language.
_MIN_TELLING_TEXTS = 5
_MIN_TELLING_CHARACTERS = 20
# An expected language that is less likely than this is ruled out. The second holds for a text of
# so many bytes. They were fitted on GTK's strings.
_RULED_OUT = 0.02
_RULED_OUT_IF_LONG = 0.3
_LONG_BYTES = 25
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
    r"|(?<!\S)\S*(?:://|@|www\.)\S*"
    # Matches a reference that is too long for any character, and that `html.unescape` may refuse.
    r"|&#\d{9,};?",
    re.IGNORECASE | re.DOTALL,
)
# Matches a Cyrillic letter, such as `ж`.
_CYRILLIC = re.compile("[а-я]", re.IGNORECASE)
# Without this lock, each of several first requests would load the detector.
_loading = threading.Lock()


def detect(
    text: str, candidates: Sequence[str], shares: Mapping[str, float] | None = None
) -> list[tuple[str, float]]:
    """Return up to five languages with their probabilities, the likeliest first.

    The candidates are favoured, and keep their tags: with `pt-BR` among them, Portuguese is
    reported as that. Text with no words gets the first candidate, or English, with probability 0.
    `shares` is what `language_shares` has found for the text's request.
    """
    sample = _sample(text)
    if not sample:
        return [(candidates[0] if candidates else "en", 0.0)]
    with _loading:
        detector = _detector()
    priors = _priors(tuple(candidates))
    odds: dict[str, float] = defaultdict(float)
    for label, probability in detector.rank(sample):
        if label != _NO_LANGUAGE:
            tag, prior = priors[_with_script(label, sample)]
            odds[tag] += probability * prior
    for tag, share in (shares or {}).items():
        odds[tag] *= 1 + _REQUEST_ODDS * share
    total = sum(odds.values()) or 1
    likeliest = sorted(odds, key=odds.__getitem__, reverse=True)[:_MAX_GUESSES]
    return [(tag, odds[tag] / total) for tag in likeliest]


def language_shares(texts: Sequence[tuple[str, Sequence[str]]]) -> dict[str, float]:
    """Say how much of a request is in each language, which helps to detect its short texts.

    Each text comes with its candidates. It counts by its length, and by how sure its language is.
    """
    if len(texts) < 2:
        return {}
    characters: dict[str, float] = defaultdict(float)
    total = 0
    for text, candidates in texts[:_SURVEYED_TEXTS]:
        length = min(len(text), _SAMPLE_CHARACTERS)
        tag, probability = detect(text, candidates)[0]
        characters[tag] += length * probability
        total += length
    return {tag: count / total for tag, count in characters.items() if count}


def other_language(texts: Iterable[str], expected: str) -> str | None:
    """Return the language of most of these texts, if none at all is in the expected one.

    English does not count, as it often stands in for what has not been translated yet.
    """
    longest = nlargest(_SURVEYED_TEXTS, sorted(texts), key=len)
    telling = [text for text in longest if len(_sample(text)) >= _MIN_TELLING_CHARACTERS]
    if len(telling) < _MIN_TELLING_TEXTS:
        return None
    votes = Counter(detect(text, [expected])[0][0] for text in telling)
    ((winner, count),) = votes.most_common(1)
    is_clear = _is_known(expected) and expected not in votes and count > len(telling) / 2
    return winner if is_clear and winner != "en" else None


def is_in_other_language(text: str, expected: str) -> bool:
    """Tell whether one text is clearly not in a language. In doubt, it is taken to be."""
    sample = _sample(text)
    if not sample or not _is_known(expected):
        return False
    if kin(expected) == "zh":
        surplus = _traditional_surplus(sample)
        in_other_script = -surplus if closeness(expected, "zh-Hant") else surplus
        if in_other_script > 1:
            return True
    odds = sum(odds for tag, odds in detect(sample, [expected]) if kin(tag) == kin(expected))
    return odds < (_RULED_OUT if len(sample.encode()) < _LONG_BYTES else _RULED_OUT_IF_LONG)


def _is_known(language: str) -> bool:
    return any(tag == language for tag, _ in _priors((language,)).values())


@lru_cache(maxsize=256)
def _priors(candidates: tuple[str, ...]) -> dict[str, tuple[str, float]]:
    """For each of the detector's labels, give the tag to report, and its odds before any text."""
    labels = (*_detector().labels, "zh-Hant", "sr-Latn")
    uncommon = {label for label in labels if label.partition("-")[0] not in _COMMON.split()}
    favoured = {label for label in labels if best_source(label, candidates)}
    # A server with a few uncommon languages was set up for them. One with a hundred was not.
    uncommon_candidate_odds = max(_UNCOMMON_ODDS, 1 / max(1, len(uncommon & favoured)))
    priors = {}
    for label in labels:
        odds = _ENGLISH_ODDS if label == "en" else 1.0
        if label in favoured:
            odds *= _CANDIDATE_ODDS
        if label in uncommon:
            odds *= uncommon_candidate_odds if label in favoured else _UNCOMMON_ODDS
        priors[label] = best_match(label, candidates) or normalise(label), odds
    return priors


def _sample(text: str) -> str:
    prose = html.unescape(_NOT_PROSE.sub(" ", text[:_SCANNED_CHARACTERS]))
    words = (word for word in prose.split() if any(map(str.isalpha, word)))
    return " ".join(words)[:_SAMPLE_CHARACTERS]


@cache
def _detector() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _with_script(label: str, sample: str) -> str:
    """Add a script that is not the usual one, as the detector has one label for a language."""
    if label == "zh" and _traditional_surplus(sample) > 0:
        return "zh-Hant"
    if label == "sr" and not _CYRILLIC.search(sample):
        return "sr-Latn"
    return label


def _traditional_surplus(chinese: str) -> int:
    """Big5 encodes traditional characters and GB 2312 simplified ones, in two bytes each."""
    return (len(chinese.encode("big5", "ignore")) - len(chinese.encode("gb2312", "ignore"))) // 2
