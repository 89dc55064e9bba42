"""Estimates which words of a translation stand for which words of its source."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.text.prose import Span, lowercased
from translator_server.text.punctuation import plain_punctuation

# An alignment has a row for each target word and a column for each source word. A row holds the
# shares in which its word comes from the source words, so it sums to about 1 at most.
Alignment = NDArray[np.float64]

# Matches what a tokenizer adds to a token's letters: `▁the`, `Ġthe`, `un￭`, `un@@`, `##ing`,
# and pyonmttok's case markup, `｟mrk_case_modifier_C｠`.
_TOKEN_AFFIX = re.compile(r"[▁￭Ġ]|@@$|^##|｟mrk_.*｠")
# Matches a token that stands for one byte of a character which has no token, such as `<0xE6>`.
_BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
# Matches a word of a translated phrase, such as `rouge`.
_PHRASE_WORD = re.compile(r"\w+")
# A token's letters are looked for up to this many characters past the previous token.
_TOKEN_SLACK = 4

# The weighting of attention was fitted with t5-small, English to German, on the tagged terms of
# the `glossary` set (docs/text.md, "Quality").
# A word that stands once on each side gains this, if it is a number or has this many letters.
_SAME_WORD_BONUS = 0.5
_SAME_WORD_LETTERS = 4
# This is added to each sum that attention is divided by, so that a faint word stays faint.
_ATTENTION_SMOOTHING = 1e-3

# The weights for a model without attention are rules of thumb.
# Nearness is exp(-decay * distance), where a distance of 1 is the whole sentence.
_NEARNESS_DECAY = 6
# Position alone gives a pair of words this weight, times its nearness cubed.
_POSITION_WEIGHT = 0.02
# Like spelling gives the first of these anywhere, and the second in proportion to nearness.
_LIKENESS_ANYWHERE = 0.3
_LIKENESS_NEARBY = 0.7
# A target word that loses a source word to a rival keeps (its weight / the rival's) ** this.
_RIVALRY_POWER = 4
# This is added to the sum of each row, so that position alone never makes a word certain.
_GUESS_SMOOTHING = 0.02
# Two different words are alike only if both are this long, and at most to this degree.
_LIKE_WORD_LETTERS = 4
_MAX_PARTIAL_LIKENESS = 0.8


class Words:
    """A text with the ranges of its words."""

    def __init__(self, text: str, spans: Sequence[Span]) -> None:
        self.text = text
        self.spans = spans
        self.casefolded = [text[start:end].casefold() for start, end in spans]
        self._starts = [start for start, _ in spans]
        self._ends = [end for _, end in spans]

    def __len__(self) -> int:
        return len(self.spans)

    def touching(self, start: int, end: int) -> slice:
        """Return the numbers of the words that overlap a range of characters."""
        return slice(bisect_right(self._ends, start), bisect_left(self._starts, end))

    def token_table(self, tokens: Sequence[Span]) -> NDArray[np.float64]:
        """Return a row for each word, with a 1 for each token's range that overlaps it.

        For `red cars` and the tokens `▁red ▁car s`, the rows are [1, 0, 0] and [0, 1, 1].
        """
        table = np.zeros((len(self), len(tokens)))
        for column, (start, end) in enumerate(tokens):
            words = self.touching(start, end)
            # A token that spells nothing, such as a lone `▁`, goes to the word that comes next.
            table[words if start < end else slice(words.start, words.start + 1), column] = 1
        return table


def token_spans(text: str, tokens: Sequence[str], offsets: Sequence[int] = ()) -> list[Span]:
    """Return the range of the text that each token spells, or an empty one if it is not there.

    If the text is a tokenizer's normalized one, its `offsets` give the ranges of the original.
    """
    text = _comparable(text)
    offsets = offsets or range(len(text))
    spans: list[Span] = []
    position = 0
    span = 0, 0
    for letters in _spellings(tokens):
        if letters is not None:
            start = text.find(letters, position, position + len(letters) + _TOKEN_SLACK)
            if start >= 0 and letters:
                position = start + len(letters)
                span = offsets[start], offsets[position - 1] + 1
            else:
                span = span[1], span[1]
        spans.append(span)
    return spans


def _spellings(tokens: Sequence[str]) -> Iterator[str | None]:
    """Yield each token's letters. A character's first byte spells it, and the others give None."""
    for index, token in enumerate(tokens):
        if not _BYTE_TOKEN.fullmatch(token):
            yield _letters(token)
        elif token[3] in "89AB":
            yield None
        else:
            data = bytes.fromhex("".join(_BYTE_TOKEN.findall("".join(tokens[index : index + 4]))))
            yield _comparable(data.decode(errors="replace")[0])


@lru_cache(maxsize=20_000)
def _letters(token: str) -> str:
    return _comparable(_TOKEN_AFFIX.sub("", token))


def _comparable(text: str) -> str:
    """A token may have `'` for the text's `’`, or a small letter for its capital."""
    return lowercased(plain_punctuation(text))


def align_by_attention(
    source: Words,
    target: Words,
    source_tokens: Sequence[Span],
    target_tokens: Sequence[Span],
    attention: NDArray[Any],
) -> Alignment:
    """Turn the attention between tokens, given by their ranges, into an alignment between words."""
    # A target word takes the mean of its tokens. A source token is shared among its words.
    rows = target.token_table(target_tokens)
    rows /= np.maximum(rows.sum(axis=1, keepdims=True), 1)
    columns = source.token_table(source_tokens)
    columns /= np.maximum(columns.sum(axis=0, keepdims=True), 1)
    alignment: Alignment = rows @ attention @ columns.T

    # A name or a number that stands once on each side is almost surely its own translation.
    in_source, in_target = Counter(source.casefolded), Counter(target.casefolded)
    for row, word in enumerate(target.casefolded):
        stands_once = in_source.get(word) == in_target[word] == 1
        if stands_once and (len(word) >= _SAME_WORD_LETTERS or word.isdigit()):
            alignment[row, source.casefolded.index(word)] += _SAME_WORD_BONUS

    # Some source words draw attention from everywhere, so each is first given the same total.
    alignment /= alignment.sum(axis=0, keepdims=True) + _ATTENTION_SMOOTHING
    alignment /= alignment.sum(axis=1, keepdims=True) + _ATTENTION_SMOOTHING
    return alignment


def align_without_attention(
    source: Words, target: Words, phrases: Sequence[tuple[Span, str]] = ()
) -> Alignment:
    """Align words by their position and their spelling.

    `phrases` pairs ranges of the source with their translations in isolation. If `red` alone gave
    `rouge`, then a target word like `rouge` counts as spelled like `red`.
    """
    distance = np.abs(_relative_positions(target)[:, None] - _relative_positions(source)[None, :])
    nearness = np.exp(-distance * _NEARNESS_DECAY)

    likeness = np.zeros_like(nearness)
    for column, word in enumerate(source.casefolded):
        likeness[:, column] = [_likeness(word, other) for other in target.casefolded]
    for span, translation in phrases:
        columns = source.touching(*span)
        for word in _PHRASE_WORD.findall(translation.casefold()):
            found = np.array([_likeness(word, other) for other in target.casefolded])[:, None]
            likeness[:, columns] = np.maximum(likeness[:, columns], found)

    by_spelling = likeness * (_LIKENESS_ANYWHERE + _LIKENESS_NEARBY * nearness)
    weights = _POSITION_WEIGHT * nearness**3 + by_spelling
    # A source word has one translation, so its best candidate suppresses the others.
    best = np.maximum(weights.max(axis=0, keepdims=True, initial=0), 1e-9)
    weights *= (weights / best) ** _RIVALRY_POWER
    alignment: Alignment = weights / (weights.sum(axis=1, keepdims=True) + _GUESS_SMOOTHING)
    return alignment


def _relative_positions(words: Words) -> NDArray[np.float64]:
    """Return the middle of each word on a scale from 0 to 1: two words are at 0.25 and 0.75."""
    return (np.arange(len(words)) + 0.5) / max(len(words), 1)


def _likeness(word: str, other: str) -> float:
    """Rate two spellings from 0 to 1 by their longest common run: `europe`, `europa` give 0.56."""
    if word == other:
        return 1.0
    shorter = min(len(word), len(other))
    # The matcher is slow, so it runs only if one word contains the start of the other.
    if shorter < _LIKE_WORD_LETTERS or not (word[:3] in other or other[:3] in word):
        return 0.0
    shared = SequenceMatcher(None, word, other).find_longest_match().size
    return (shared / shorter) ** 2 * _MAX_PARTIAL_LIKENESS
