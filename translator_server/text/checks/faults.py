"""Finds the faults of a translation that show without reading its meaning.

The thresholds are rules of thumb. `benchmarks/quality.py` counts how often they fire on news.
"""

import re
from collections.abc import Iterable
from typing import Literal

from translator_server.messages import WarningCode
from translator_server.text.prose import LETTERS, UNSPACED

# A doubt is reason enough to ask the model again, but not to warn. The output is one word twice,
# or seems to say more than its source.
Doubt = Literal["doubled", "padded"]
Fault = WarningCode | Doubt

# This character takes the place of the model's unknown token.
UNKNOWN = "\ufffd"

# Matches a character of a script that can say much in few characters, such as `你` or `한`.
_DENSE = re.compile(f"[{UNSPACED}\uac00-\ud7af]")
# Matches a character that stands for a syllable or a word, such as `你`, `か` or `한`.
_SYLLABLE = re.compile("[\u3040-\u9fff\uac00-\ud7af]")
# Matches a letter of a script that leaves most vowels out, such as `ב` or `ب`.
_ABJAD = re.compile("[\u05d0-\u06ff]")
# Matches an abbreviation in capitals, such as `FAQ`.
_ABBREVIATION = re.compile(r"\b[A-Z]{2,6}(?![A-Z])")
# Matches a number's last digit with its unit or sign, such as `0 x` and `5 cm` in `60 x 75 cm`.
_UNIT = re.compile(r"\d ?[a-z]{1,3}\b")
# Matches the end of a sentence that another follows, as in `gut. Das`.
_INNER_STOP = re.compile(r"[a-zäöüéа-я]{3}[.!?] \w|[。！？].")
# Matches punctuation at which a translation may well start a new sentence, as in `one; two`.
_INNER_PAUSE = re.compile(r"[.!?:;,–—。，、].")
# Matches words in brackets, such as `[the old one]`.
_ASIDE = re.compile(r"[(\[][^\W\d_]{2,30} [^()\[\]]{3,300}[)\]]")
# Matches what may set off an aside, such as `(`.
_BRACKET_OR_DASH = re.compile("[(\\[（【「–—]")
# Matches the sign of a caption, a remark or a heading's number, as in `Um comentário: Olá`,
# `Zigzag (em inglês)` and `2.1 Batterie`.
_PADDING = re.compile(r": |\([^()]{4}|\d[.,]\d")

# A lost or untranslated clause counts as this many lesser faults.
GRAVE_FAULT_COUNT = 3
# A source of about this many characters or fewer is a label or a phrase, not a sentence.
PHRASE_CHARACTERS = 40
# A sentence is untranslated if more than this share of its lower-case words came back.
_UNTRANSLATED_SHARE = 0.8
# An unchanged sentence in a dense script is untranslated if it has more characters than this.
_DENSE_NAME_CHARACTERS = 5
# An output is cut short if it has less than this share of its source's characters.
_MIN_LENGTH_SHARE = 0.5
_MIN_LENGTH_SHARE_BOTH_DENSE = 0.3
_MIN_LENGTH_SHARE_INTO_DENSE = 0.12
# A source longer than this is also cut short if its output lacks the final stop.
_LONG_SENTENCE_CHARACTERS = 200
# An output has added text if it is this many times as long as its source, and the margin more.
_TOO_LONG_SHARE = 2
_TOO_LONG_MARGIN = 12
# If the output also has one sentence more, this share is enough.
_LONG_SHARE_WITH_NEW_SENTENCE = 1.4
# An output that is this long, and has more words, is only doubted.
_LONG_SHARE = 1.6
_LONG_MARGIN = 8
# A character that stands for a syllable says as much as this many letters. Each weight errs on
# the side of finding no fault.
_DENSE_SOURCE_WEIGHT = 4
_DENSE_OUTPUT_WEIGHT = 2
# Each letter of an abbreviation may become this many more, and each of Arabic or Hebrew this many.
_ABBREVIATION_WEIGHT = 3
_UNWRITTEN_VOWELS = 0.5
# A language without articles rightly drops these.
_ARTICLES = frozenset(
    ("the", "der", "die", "das", "ein", "eine", "les", "une", "los", "las", "una")
)


def find_faults(source: str, output: str) -> list[Fault]:
    """Return a code for each fault, and several for a grave one: a longer list is worse."""
    if _is_untranslated(source, output):
        return ["untranslated"] * GRAVE_FAULT_COUNT
    faults: list[Fault] = []
    if _is_cut_short(source, output):
        faults += ["truncated"] * GRAVE_FAULT_COUNT
    elif _lost_aside(source, output):
        faults.append("truncated")
    elif added := _added_text(source, output):
        faults += [added] * (1 if added == "padded" else GRAVE_FAULT_COUNT)
    elif _has_padding(source, output):
        faults.append("padded")
    return faults


def _is_untranslated(source: str, output: str) -> bool:
    if not output:
        return True
    if _replaces_many_words(source, output):
        return False
    # Units and names are meant to stay, so they and the words with a capital do not count.
    words = [word for word in LETTERS.findall(_UNIT.sub(" ", source)) if not word[0].isupper()]
    if len(words) > 2:
        output_words = set(LETTERS.findall(output))
        kept = [word for word in words if word in output_words]
        return len(kept) > _UNTRANSLATED_SHARE * len(words)
    # With so few words, only an exact copy of something longer than a name is a fault.
    if source != output:
        return False
    if len(_DENSE.findall(source)) > _DENSE_NAME_CHARACTERS:
        return True
    return source.count(" ") > 1 and any(len(word) > 2 for word in words)


def _replaces_many_words(source: str, output: str) -> bool:
    """Tell whether a third of the source's words are gone, which is quick to see in most pairs."""
    words = source.split()
    wanted = len(words) // 3 + 1
    for word in words:
        if word.islower() and word not in output and word.isalpha():
            wanted -= 1
            if not wanted:
                return True
    return False


def _is_cut_short(source: str, output: str) -> bool:
    if len(source) <= PHRASE_CHARACTERS:
        return not any(map(str.isalnum, output))
    if not output.isascii() and _DENSE.search(output):
        both_dense = _DENSE.search(source)
        share = _MIN_LENGTH_SHARE_BOTH_DENSE if both_dense else _MIN_LENGTH_SHARE_INTO_DENSE
        return len(output) < len(source) * share
    if len(source) > _LONG_SENTENCE_CHARACTERS and source[-1] in ".!?" and output[-1].isalnum():
        return True
    return len(output) < len(source) * _MIN_LENGTH_SHARE


def _lost_aside(source: str, output: str) -> bool:
    """Models like to skip what stands in brackets."""
    if "[" not in source and "(" not in source:
        return False
    aside = _ASIDE.search(source)
    if not aside or _BRACKET_OR_DASH.search(output):
        return False
    # The words may be there without their brackets, which the length tells.
    return _size(output, _DENSE_OUTPUT_WEIGHT) < len(source) - len(aside[0]) / 2


def lost_all_words(source: str, output: str, stand_ins: Iterable[str]) -> bool:
    """Tell whether only the stand-ins came back, as `X1` for `View X1`."""
    for stand_in in stand_ins:
        source, output = source.replace(stand_in, " "), output.replace(stand_in, " ")
    # The model may also have made up a stand-in, such as `X2`.
    if any(word != "X" for word in LETTERS.findall(output)):
        return False
    return any(len(word) > 2 and word.lower() not in _ARTICLES for word in LETTERS.findall(source))


def _has_padding(source: str, output: str) -> bool:
    """Tell whether a label has gained what a web page puts around one, or a stray bracket."""
    unclosed = output.count("(") - output.count(")")
    unclosed_in_source = source.count("(") - source.count(")")
    if not unclosed_in_source <= unclosed <= max(unclosed_in_source, 0):
        return True
    if len(source) > PHRASE_CHARACTERS:
        return False
    return len(_PADDING.findall(output)) > len(_PADDING.findall(source))


def _added_text(source: str, output: str) -> Fault | None:
    """A model that cannot translate a text often writes one that it knows, which is longer."""
    written = _size(output, _DENSE_OUTPUT_WEIGHT)
    if written < len(source) * _LONG_SHARE_WITH_NEW_SENTENCE:
        return None
    # A translation may spell out an abbreviation.
    capitals = sum(map(len, _ABBREVIATION.findall(source)))
    given = _size(source, _DENSE_SOURCE_WEIGHT) + capitals * _ABBREVIATION_WEIGHT
    given += len(_ABJAD.findall(source)) * _UNWRITTEN_VOWELS
    if written > given * _TOO_LONG_SHARE + _TOO_LONG_MARGIN:
        return "text_added"
    has_new_sentence = _INNER_STOP.search(output) and not _INNER_PAUSE.search(source)
    if has_new_sentence and written > given * _LONG_SHARE_WITH_NEW_SENTENCE + _TOO_LONG_MARGIN:
        return "text_added"
    has_more_words = output.count(" ") > source.count(" ")
    return "padded" if has_more_words and written > given * _LONG_SHARE + _LONG_MARGIN else None


def _size(text: str, dense_weight: int) -> float:
    """Estimate how many Latin letters would say as much as the text does."""
    if text.isascii():
        return len(text)
    return len(text) + (dense_weight - 1) * len(_SYLLABLE.findall(text))
