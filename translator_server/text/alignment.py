"""Which words of a translation stand for which words of its source."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from numpy.typing import NDArray

from translator_server.text.prose import Span

Alignment = NDArray[np.float64]

# How tokenizers mark the start of a word, or that it goes on.
_TOKEN_AFFIX = re.compile(r"[▁￭Ġ]|@@$|^##|｟mrk_.*｠")


class Words:
    """A text and the ranges of its words."""

    def __init__(self, text: str, spans: Sequence[Span]) -> None:
        self.text, self.spans = text, spans
        self.casefolded = [text[start:end].casefold() for start, end in spans]
        self._starts, self._ends = [s for s, _ in spans], [e for _, e in spans]

    def __len__(self) -> int:
        return len(self.spans)

    def touching(self, start: int, end: int) -> slice:
        """The words that overlap a range of characters."""
        return slice(bisect_right(self._ends, start), bisect_left(self._starts, end))

    def of_tokens(self, tokens: Sequence[str]) -> Alignment:
        """A row for each word, with a 1 for each token that spells part of it."""
        table = np.zeros((len(self), len(tokens)))
        position = 0
        for column, token in enumerate(tokens):
            letters = _TOKEN_AFFIX.sub("", token)
            start = self.text.find(letters, position, position + len(letters) + 4)
            if start >= 0 and letters:
                position = start + len(letters)
                table[self.touching(start, position), column] = 1
            else:
                # A lone space mark, or a character that the tokenizer has changed.
                table[self.touching(position, position + 2), column][:1] = 1
        return table


def align_by_attention(
    source: Words,
    target: Words,
    tokens: tuple[Sequence[str], Sequence[str]],
    attention: NDArray[Any],
) -> Alignment:
    """A row for each target word: its share of attention on each source word."""
    rows, columns = target.of_tokens(tokens[1]), source.of_tokens(tokens[0])
    rows /= np.maximum(rows.sum(axis=1, keepdims=True), 1)
    columns /= np.maximum(columns.sum(axis=0, keepdims=True), 1)
    weights: Alignment = rows @ attention @ columns.T
    # A name or a number that stands once on each side needs no guessing.
    counts = Counter(source.casefolded), Counter(target.casefolded)
    for row, word in enumerate(target.casefolded):
        if counts[0][word] == counts[1][word] == 1 and (len(word) > 3 or word.isdigit()):
            weights[row, source.casefolded.index(word)] += 0.5
    # Some words draw attention from everywhere, so each source word gets the same say.
    weights /= weights.sum(axis=0, keepdims=True) + 1e-3
    weights /= weights.sum(axis=1, keepdims=True) + 1e-3
    return weights


def align_without_attention(
    source: Words, target: Words, phrases: Sequence[tuple[Span, str]]
) -> Alignment:
    """For a model with no attention: by position, spelling, and phrases translated alone."""
    across = (np.arange(len(target)) + 0.5)[:, None] / max(len(target), 1)
    along = (np.arange(len(source)) + 0.5)[None, :] / max(len(source), 1)
    near = np.exp(-np.abs(across - along) * 6)
    alike = np.zeros_like(near)
    for column, word in enumerate(source.casefolded):
        alike[:, column] = [_likeness(word, other) for other in target.casefolded]
    for span, translation in phrases:
        columns = source.touching(*span)
        for word in re.findall(r"\w+", translation.casefold()):
            found = np.array([_likeness(word, other) for other in target.casefolded])[:, None]
            alike[:, columns] = np.maximum(alike[:, columns], found)
    weights = 0.02 * near**3 + alike * (0.3 + 0.7 * near)
    # Each source word has one translation, so the best of equal candidates takes it.
    weights *= (weights / np.maximum(weights.max(axis=0, keepdims=True, initial=0), 1e-9)) ** 4
    shares: Alignment = weights / (weights.sum(axis=1, keepdims=True) + 0.02)
    return shares


def _likeness(word: str, other: str) -> float:
    if word == other:
        return 1.0
    if min(len(word), len(other)) < 4 or not (word[:3] in other or other[:3] in word):
        return 0.0
    shared = SequenceMatcher(None, word, other).find_longest_match().size
    return (shared / min(len(word), len(other))) ** 2 * 0.8
