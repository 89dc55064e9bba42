"""Puts a sentence's atoms and tags into its translation: each once, and nested as they were."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from translator_server.text.alignment import Alignment, Words
from translator_server.text.capitals import CAPITALS
from translator_server.text.masking import Anchor, Masked
from translator_server.text.prose import ATOM, CLOSE, OPEN, WRAP, Span, find_words

# A word goes inside a tag only if clearly more of its weight is inside than outside.
_DOUBT = 0.15
_SYMBOL = re.compile(r".|&#?\w+;")
_ENDS_PHRASE = tuple(".,;:!?)]。，")


@dataclass
class _Node:
    """An element with its children or, with no `closing`, a point."""

    anchor: Anchor
    closing: Anchor | None = None
    children: list["_Node"] = field(default_factory=list)
    # The target words that it goes around, or twice the word that it goes before.
    start: int = 0
    end: int = 0


def restore(
    masked: Masked,
    output: str,
    align: Callable[[Words, Words], Alignment],
    spell: Callable[[str], str],
) -> tuple[str, int]:
    """The finished sentence, and how many marks had no words to go by.

    `spell` is applied to the model's own words, and `align` is called only if it is needed.
    """
    found, missing = masked.find_atoms(output)
    target = Words(output, find_words(output, list(found)))
    lost = set(missing)
    nodes = _tree([anchor for anchor in masked.anchors if anchor.marker != ATOM or anchor in lost])
    faults = len(missing) + sum(atom is None for atom in found.values())
    if nodes:
        source = Words(masked.text, find_words(masked.text, [atom[:2] for atom in masked.atoms]))
        weights = align(source, target)
        for span, atom in found.items():
            if atom:
                row, column = target.touching(*span), source.touching(atom.start, atom.end)
                weights[row], weights[:, column] = 0, 0
                weights[row, column] = 2
        placer = _Placer(source, target, weights)
        placer.place(nodes, slice(0, len(source)), 0, len(target))
        faults += placer.misplaced
    placed = list(_flat(nodes))
    edges = [index for index, anchor in placed if anchor.pair == CAPITALS]
    raised = {i for span in zip(edges[::2], edges[1::2], strict=False) for i in range(*span)}
    words = [
        spell(output[start:end].upper() if index in raised else output[start:end])
        for index, (start, end) in enumerate(target.spans)
    ]
    return _write(placed, _with_atoms(words, masked, target, found)), faults


def _tree(anchors: Sequence[Anchor]) -> list[_Node]:
    """A tag whose mate is in another sentence, or out of turn, is a point."""
    level: list[_Node] = []
    opened: list[int] = []
    for anchor in anchors:
        if anchor.marker == CLOSE and opened and level[opened[-1]].anchor.pair == anchor.pair:
            first = opened.pop()
            level[first].closing, level[first].children = anchor, level[first + 1 :]
            del level[first + 1 :]
            continue
        if anchor.marker == CLOSE:
            opened.clear()
        elif anchor.marker == OPEN:
            opened.append(len(level))
        level.append(_Node(anchor))
    return level


class _Placer:
    def __init__(self, source: Words, target: Words, weights: Alignment) -> None:
        self._source, self._target, self._weights = source, target, weights
        # Column k: each target word's weight on the first k source words.
        self._before = np.pad(weights.cumsum(axis=1), ((0, 0), (1, 0)))
        self._spaced = np.array([target.text[s - 1 : s] == " " for s, _ in target.spans] + [False])
        self.misplaced = 0

    def place(self, nodes: list[_Node], parent: slice, low: int, high: int) -> None:
        """Give each node its target words within `low:high`, and sort the nodes by them."""
        elements = [
            (node, self._source.touching(node.anchor.start, node.closing.start))
            for node in nodes
            if node.closing
        ]
        free = np.zeros(len(self._target), dtype=bool)
        free[low:high] = True
        # Between which words a point may stand: not inside its sibling.
        gaps = np.zeros(len(self._target) + 1, dtype=bool)
        gaps[low : high + 1] = True
        for node, words in sorted(elements, key=lambda e: -self._gain(e[1]).max(initial=-1)):
            if words == parent and free[low:high].all():
                node.start, node.end = low, high
            elif words.start < words.stop and free.any():
                node.start, node.end = self._best_range(words, free)
            else:
                node.start = node.end = high
                self.misplaced += words.start < words.stop
            free[node.start : node.end] = False
            gaps[node.start + 1 : node.end] = False
            self.place(node.children, words, node.start, node.end)
        for node in nodes:
            if not node.closing:
                node.start = node.end = self._best_gap(node.anchor, gaps)
                # Points keep their order: they may be the halves of an element.
                gaps[: node.start] = False
                # A wrap uses up the space that it replaces.
                self._spaced[node.start] &= node.anchor.marker != WRAP
        nodes.sort(key=lambda node: (node.start, node.end))

    def _gain(self, words: slice) -> Alignment:
        """How much more each target word belongs to these source words than to others."""
        inside = self._before[:, words.stop] - self._before[:, words.start]
        gain: Alignment = 2 * inside - self._before[:, -1] - _DOUBT
        return gain

    def _best_range(self, words: slice, free: NDArray[np.bool_]) -> Span:
        gain = self._gain(words)
        if all(word[0].isalnum() for word in self._source.casefolded[words]):
            gain[[not word[0].isalnum() for word in self._target.casefolded]] -= 0.5
        best, span, total, start = -np.inf, (0, 0), 0.0, 0
        for index in range(len(gain)):
            if not free[index]:
                total = 0.0
                continue
            if total <= 0:
                total, start = 0.0, index
            total += gain[index]
            if total > best:
                best, span = total, (start, index + 1)
        self.misplaced += bool(best < -0.9 - _DOUBT)
        start, end = span
        # Attention is weak on punctuation, so a quotation mark at the edge is taken as given.
        source, target = self._source.casefolded[words], self._target.casefolded
        if not source[0].isalnum() and start and free[start - 1] and target[start].isalnum():
            start -= not (target[start - 1].isalnum() or self._spaced[start])
        if not source[-1].isalnum() and free[end : end + 1].any() and target[end - 1].isalnum():
            end += not (target[end].isalnum() or self._spaced[end])
        return start, end

    def _best_gap(self, anchor: Anchor, gaps: NDArray[np.bool_]) -> int:
        split = self._source.touching(anchor.start, anchor.start).stop
        before = self._before[:, split]
        after = self._before[:, -1] - before
        score = np.pad((before - after).cumsum(), (1, 0))
        # A point that touches one word goes with that word, wherever the word went.
        if (
            anchor.marker not in (WRAP, ATOM, OPEN, CLOSE)
            and anchor.space_before != anchor.space_after
        ):
            if anchor.space_after and split > 0:
                score[1:] += 10 * self._weights[:, split - 1]
            elif split < len(self._source):
                score[:-1] += 10 * self._weights[:, split]
        if anchor.marker == WRAP or (anchor.space_before and anchor.space_after):
            score += 3 * self._spaced
        elif anchor.marker == ATOM:
            score[1:-1] -= 3 * ~self._spaced[1:-1]
            score[-2:-1] += 3
        return int(np.where(gaps, score, -np.inf).argmax())


def _flat(nodes: Sequence[_Node]) -> Iterator[tuple[int, Anchor]]:
    for node in nodes:
        yield node.start, node.anchor
        if node.closing:
            yield from _flat(node.children)
            yield node.end, node.closing


def _with_atoms(
    spelled: Sequence[str], masked: Masked, target: Words, found: Mapping[Span, Anchor | None]
) -> list[list[str]]:
    """For each target word, the space before it and how it is written."""
    gaps = (target.text[done:start] for (_, done), (start, _) in pairwise([(0, 0), *target.spans]))
    words = [list(pair) for pair in zip(gaps, spelled, strict=True)]
    for span, atom in found.items():
        index = target.touching(*span).start
        if atom is None:
            words[index] = ["", ""]
            continue
        words[index][1] = atom.written
        # A stand-in was set off from a word that its atom touched, as in `{n}px` or `<5`.
        is_symbol = bool(_SYMBOL.fullmatch(atom.written))
        before, after = masked.text[: atom.start].casefold(), masked.text[atom.end :].casefold()
        last = target.casefolded[index - 1] if index else ""
        touched = before.endswith(" " if is_symbol else f"{last} ")
        if last.isalnum() and (atom.space_before or touched):
            words[index][0] = " " * atom.space_before
        following = target.casefolded[index + 1] if index + 1 < len(words) else ""
        touched = after.startswith(" " if is_symbol else f" {following}")
        touched |= index == atom.start == 0 and after.startswith(" ")
        if following.isalnum() and (atom.space_after or touched):
            words[index + 1][0] = " " * atom.space_after
    return words


def _write(anchors: Sequence[tuple[int, Anchor]], words: list[list[str]]) -> str:
    """Closing tags keep to the word before them, and opening tags to the word after."""
    parts: list[str] = []
    # The space that is due before the next word, and whether one has just been written.
    due, spaced = "", True
    written = 0

    def write(text: str, space: str) -> None:
        nonlocal due, spaced
        parts.extend(("" if spaced else space, text))
        due, spaced = "", False

    for index, anchor in (*anchors, (len(words), None)):
        for position in range(written, index):
            write(words[position][1], due)
            due = words[position + 1][0] if position + 1 < len(words) else ""
        written = index
        if anchor is None:
            break
        runs_on = index < len(words) and not words[index][1].startswith(_ENDS_PHRASE)
        if anchor.marker == OPEN:
            was_spaced = spaced or bool(due)
            write(anchor.written, due)
            spaced = was_spaced
        elif anchor.marker == ATOM or (anchor.space_before and anchor.marker != CLOSE):
            write(anchor.written, " ")
            due = " " * (runs_on and (anchor.space_after or anchor.marker == ATOM))
        elif anchor.marker == WRAP:
            write(anchor.written, "")
            due = " " * (runs_on and anchor.space_after)
        else:
            parts.append(anchor.written)
    return "".join(parts)
