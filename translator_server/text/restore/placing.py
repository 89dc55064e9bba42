"""Decides where each tag goes in a translation, by the alignment of its words.

Every tag comes back once, and elements nest as they did, whatever the model wrote. A target word
is known by its number, and gap k is the place just before word k.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from translator_server.text.prose import ATOM, CLOSE, OPEN, POINT, WRAP, Span
from translator_server.text.restore.alignment import Alignment, Words
from translator_server.text.restore.masking import Anchor

# These weights are rules of thumb, in units of one word's whole alignment.
# `benchmarks/quality.py` measures their effect on the tagged terms of the `glossary` set.
# A word goes inside an element only if its share inside exceeds its share outside by this much.
_INSIDE_MARGIN = 0.15
# A short word, such as the `de` of `política de privacidade`, often translates nothing and attends
# anywhere. It costs at most this much inside an element, so that it does not cut a phrase in two.
_SHORT_WORD_LETTERS = 3
_SHORT_WORD_COST = 0.3
# Punctuation pays this to go inside an element that had none.
_PUNCTUATION_PENALTY = 0.5
# An element is reported as misplaced if even its best words belong elsewhere by this much.
_HOPELESS_GAIN = -0.9 - _INSIDE_MARGIN
# A point that touches a source word is drawn this strongly to that word's translation.
_TOUCH_BONUS = 10
# A marker that needs a space is drawn this strongly to a gap that has one.
_SPACE_BONUS = 3

# An anchor, with the gap of the translation where it goes.
Placed = tuple[int, Anchor]
_Mask = NDArray[np.bool_]


def place_anchors(
    anchors: Sequence[Anchor], source: Words, target: Words, alignment: Alignment
) -> tuple[list[Placed], int]:
    """Return the anchors in their new order, and how many elements found no words to go around."""
    nodes = _tree(anchors)
    placer = _Placer(source, target, alignment)
    placer.place(nodes, slice(0, len(source)), 0, len(target))
    gaps = groupby(_flattened(nodes), key=itemgetter(0))
    return [each for _, in_gap in gaps for each in _wraps_outside(list(in_gap))], placer.misplaced


def _wraps_outside(in_gap: list[Placed]) -> list[Placed]:
    """A wrap stands for a space, which goes outside its word's tags: `<b>red</b>⏎car`."""
    if not any(anchor.marker in (OPEN, CLOSE) for _, anchor in in_gap):
        return in_gap
    wraps = [each for each in in_gap if each[1].marker == WRAP]
    others = [each for each in in_gap if each[1].marker != WRAP]
    # The wraps go before the run of OPENs that ends the gap, and after all else.
    cut = len(others)
    while cut and others[cut - 1][1].marker == OPEN:
        cut -= 1
    return others[:cut] + wraps + others[cut:]


@dataclass
class _Node:
    """An element with its children or, if it has no `closing`, a single marker."""

    anchor: Anchor
    closing: Anchor | None = None
    children: list["_Node"] = field(default_factory=list)
    # An element goes from gap `start` to gap `end`. For a single marker, the two are equal.
    start: int = 0
    end: int = 0


def _tree(anchors: Sequence[Anchor]) -> list[_Node]:
    """Nest the anchors. A tag whose mate is in another sentence, or is misnested, stays single."""
    nodes: list[_Node] = []
    # This stack holds the indices in `nodes` of the OPENs that wait for their CLOSE.
    opened: list[int] = []
    for anchor in anchors:
        if anchor.marker == CLOSE and opened and nodes[opened[-1]].anchor.pair == anchor.pair:
            first = opened.pop()
            nodes[first].closing = anchor
            nodes[first].children = nodes[first + 1 :]
            del nodes[first + 1 :]
            continue
        if anchor.marker == CLOSE:
            # No element may form around a stray CLOSE, since moving it would change the nesting.
            opened.clear()
        elif anchor.marker == OPEN:
            opened.append(len(nodes))
        nodes.append(_Node(anchor))
    return nodes


def _flattened(nodes: Sequence[_Node]) -> Iterator[Placed]:
    for node in nodes:
        yield node.start, node.anchor
        if node.closing:
            yield from _flattened(node.children)
            yield node.end, node.closing


class _Placer:
    def __init__(self, source: Words, target: Words, alignment: Alignment) -> None:
        self._source = source
        self._target = target
        self._alignment = alignment
        # Column k holds each target word's share on the first k source words.
        self._cumulative = np.zeros((len(target), len(source) + 1))
        alignment.cumsum(axis=1, out=self._cumulative[:, 1:])
        # This tells for each gap whether it holds a space. The last gap never does.
        spaces = [target.text[start - 1 : start] == " " for start, _ in target.spans]
        self._has_space = np.array([*spaces, False])
        self.misplaced = 0

    def place(self, nodes: list[_Node], parent_words: slice, low: int, high: int) -> None:
        """Place sibling nodes between the gaps `low` and `high`, and sort them by their places.

        `parent_words` are the source words of the element, or the sentence, that holds them.
        """
        if not nodes:
            return
        # A word is free until an element takes it. A gap is allowed unless it is inside an element.
        free = np.zeros(len(self._target), dtype=bool)
        free[low:high] = True
        allowed_gaps = np.zeros(len(self._target) + 1, dtype=bool)
        allowed_gaps[low : high + 1] = True

        elements = [
            (node, self._source.touching(node.anchor.start, node.closing.start))
            for node in nodes
            if node.closing
        ]
        # The element that is surest of a word chooses first.
        if len(elements) > 1:
            elements.sort(key=lambda element: self._gain(element[1]).max(initial=-1), reverse=True)
        for node, words in elements:
            has_words = words.start < words.stop
            if words == parent_words and free[low:high].all():
                node.start, node.end = low, high
            elif has_words and free.any():
                node.start, node.end = self._best_range(words, free)
            else:
                node.start = node.end = high
                if has_words:
                    self.misplaced += 1
            free[node.start : node.end] = False
            allowed_gaps[node.start + 1 : node.end] = False
            self.place(node.children, words, node.start, node.end)

        for node in nodes:
            if node.closing:
                continue
            node.start = node.end = self._best_gap(node.anchor, allowed_gaps)
            # Single markers keep their order, because they may be the halves of an element.
            allowed_gaps[: node.start] = False
            # A wrap uses up the space that it replaces.
            if node.anchor.marker == WRAP:
                self._has_space[node.start] = False
        nodes.sort(key=lambda node: (node.start, node.end))

    def _gain(self, words: slice) -> NDArray[np.float64]:
        """Return how much more each target word belongs to these source words than to the rest."""
        inside = self._cumulative[:, words.stop] - self._cumulative[:, words.start]
        total = self._cumulative[:, -1]
        gain: NDArray[np.float64] = 2 * inside - total - _INSIDE_MARGIN
        return gain

    def _best_range(self, words: slice, free: _Mask) -> Span:
        """Return the run of free target words that best stands for these source words."""
        gain = self._gain(words)
        if all(word[0].isalnum() for word in self._source.casefolded[words]):
            is_punctuation = [not word[0].isalnum() for word in self._target.casefolded]
            gain[is_punctuation] -= _PUNCTUATION_PENALTY
        span, total = _maximum_subarray(gain, free)
        if total > 0:
            target = self._target.casefolded
            is_short = [word.isalpha() and len(word) <= _SHORT_WORD_LETTERS for word in target]
            gain[is_short] = np.maximum(gain[is_short], -_SHORT_WORD_COST)
            span, _ = _maximum_subarray(gain, free)
        if total < _HOPELESS_GAIN:
            self.misplaced += 1
        return self._with_edge_punctuation(span, words, free)

    def _with_edge_punctuation(self, span: Span, words: slice, free: _Mask) -> Span:
        """Widen a range over the punctuation that it touches, where the source has some there.

        Attention is weak on punctuation, so `<b>"red"</b>` would otherwise lose its quotes.
        """
        start, end = span
        source, target = self._source.casefolded[words], self._target.casefolded
        if not source[0].isalnum() and target[start].isalnum():
            touches = start > 0 and not self._has_space[start]
            if touches and free[start - 1] and not target[start - 1].isalnum():
                start -= 1
        if not source[-1].isalnum() and target[end - 1].isalnum():
            touches = end < len(target) and not self._has_space[end]
            if touches and free[end] and not target[end].isalnum():
                end += 1
        return start, end

    def _best_gap(self, anchor: Anchor, allowed_gaps: _Mask) -> int:
        """Return the gap that best parts the target words as the anchor parts the source's."""
        # The anchor has this many source words before it.
        split = self._source.touching(anchor.start, anchor.start).stop
        before = self._cumulative[:, split]
        after = self._cumulative[:, -1] - before
        # A gap gains by each word on its left that comes from before the anchor, and loses by each
        # that comes from after it.
        score = np.zeros(len(before) + 1)
        (before - after).cumsum(out=score[1:])

        # A point that touches one word, as a footnote does, follows that word wherever it went.
        if anchor.marker == POINT and anchor.space_before != anchor.space_after:
            if anchor.space_after and split > 0:
                score[1:] += _TOUCH_BONUS * self._alignment[:, split - 1]
            elif split < len(self._source):
                score[:-1] += _TOUCH_BONUS * self._alignment[:, split]
        if anchor.marker == WRAP or (anchor.space_before and anchor.space_after):
            score[self._has_space] += _SPACE_BONUS
        elif anchor.marker == ATOM:
            # A lost atom should not split a word, but it may stand before the final punctuation.
            inner = score[1:-1]
            inner[~self._has_space[1:-1]] -= _SPACE_BONUS
            score[-2:-1] += _SPACE_BONUS
        return int(np.where(allowed_gaps, score, -np.inf).argmax())


def _maximum_subarray(gain: NDArray[np.float64], free: _Mask) -> tuple[Span, float]:
    """Return the run of free words with the highest sum, and that sum (Kadane's algorithm)."""
    best_span, best_total = (0, 0), -np.inf
    start, total = 0, 0.0
    for index, (word_gain, is_free) in enumerate(zip(gain.tolist(), free.tolist(), strict=True)):
        if not is_free:
            total = 0.0
            continue
        if total <= 0:
            start, total = index, 0.0
        total += word_gain
        if total > best_total:
            best_span, best_total = (start, index + 1), total
    return best_span, best_total
