"""Which language a text is in."""

import html
import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from translator_server.languages.codes import best_match, normalise

_SAMPLE = 1000
_SCANNED = 200_000
_NOISE = re.compile(
    r"<(script|style|code|pre)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|<[a-z/!?][^<>]*>"
    r"|`[^`]*`|\{[^{}]*\}|\[X\d+X\]|%(?:\d+\$|\(\w+\))?[a-z@]|(?<!\S)\S*(?:://|@|www\.)\S*",
    re.IGNORECASE | re.DOTALL,
)
# How much likelier a candidate is taken to be than another language, before the text is read.
_CANDIDATE_ODDS = 30.0
_loading = threading.Lock()


def detect(text: str, candidates: Sequence[str]) -> list[tuple[str, float]]:
    """Up to five languages with their probabilities, best first; a candidate under its own tag.

    Text with no words gets the first candidate, or English, with probability 0.
    """
    prose = html.unescape(_NOISE.sub(" ", text[:_SCANNED]))
    sample = " ".join(word for word in prose.split() if any(map(str.isalpha, word)))[:_SAMPLE]
    if not sample:
        return [(candidates[0] if candidates else "en", 0.0)]
    with _loading:
        identifier = _identifier()
    offered = tuple(candidates)
    weights: dict[str, float] = {}
    for label, probability in identifier.rank(sample):
        if label != "zxx":
            tag = _with_script(label, sample)
            candidate = best_match(tag, offered)
            weight = probability * (_CANDIDATE_ODDS if candidate else 1)
            weights[candidate or tag] = weights.get(candidate or tag, 0) + weight
    total = sum(weights.values()) or 1
    ranked = sorted(weights.items(), key=lambda entry: -entry[1])[:5]
    return [(tag, weight / total) for tag, weight in ranked]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def _with_script(label: str, sample: str) -> str:
    """The detector has one label for a language, whichever script it is written in."""
    if label == "zh" and len(sample.encode("big5", "ignore")) > len(
        sample.encode("gb2312", "ignore")
    ):
        return "zh-Hant"
    if label == "sr" and not re.search("[а-я]", sample, re.IGNORECASE):
        return "sr-Latn"
    return normalise(label)
