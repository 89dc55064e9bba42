"""Writes a sentence for a chat model, and reads the places of its tags from the answer.

`Ask <b>{name}</b> now` is written as `Ask <g1>X1</g1> now`. The model's tags never reach the
result: they only tell the alignment which words belong to which element.
"""

import re
from collections.abc import Mapping

import numpy as np

from translator_server.pipeline.segments import Segment
from translator_server.text.prose import ATOM, MARKERS, TAG_MARKERS, Fold, Prose, Span, find_words
from translator_server.text.restore.alignment import Alignment, Words, align_without_attention
from translator_server.text.restore.masking import MaskStyle, mask

# Matches what may be a model's special token, such as `<|im_end|>`, `</s>` or `[INST]`. Servers
# read one inside a message too, where it could end the user's turn.
_SPECIAL_TOKEN = re.compile(
    rf"<[^\s<>{TAG_MARKERS}]{{1,60}}>|◁/?\w+▷"
    r"|\[(?:/?(?:INST|SYSTEM_PROMPT|\w*TOOL\w*|THINK)|[gs]?MASK|\|\w+\|)\]"
)
# Matches one of our tags, such as `</g1>`, and captures its slash and its number.
_TAG = re.compile(r"<(/?) ?[gG](\d{1,4}) ?>")
# Matches an artificial stand-in, such as `X1`.
STAND_IN = re.compile(r"X\d+")
_MARKER = re.compile(f"[{MARKERS}]")
# Every pair of words that the tags allow has this much alignment at least.
_LEAST_WEIGHT = 1e-3


def inert(text: str) -> str:
    """Spoil each special token by its first character. The text keeps its length."""
    return _SPECIAL_TOKEN.sub(lambda token: "‹" + token[0][1:], text)


def as_background(sentence: Prose) -> str:
    """Write a sentence with no stand-in or tag, which the model might copy into its answer."""
    return _MARKER.sub(" ", sentence.text.replace(ATOM, "…"))


class Sentence:
    """A masked sentence, with the elements and the glossary terms that the model is shown."""

    def __init__(self, segment: Segment) -> None:
        prose, language = segment.prose, segment.task.source_language
        # As an atom, a special token comes back as it was.
        tokens = _SPECIAL_TOKEN.finditer(prose.text)
        prose = prose.folded(Fold(*token.span(), ATOM) for token in tokens)
        self.masked = mask(prose, language=language)
        if _SPECIAL_TOKEN.search(self.masked.text):
            # The natural stand-ins have formed one, as those of `&lt;` and `&gt;` can.
            self.masked = mask(prose, MaskStyle(hints=False), language)
        text, atoms = self.masked.text, self.masked.atoms
        cells = (cell for position, cell in prose.cells.items() if prose.text[position] == ATOM)
        # These ranges of the masked text hold a term's translation. Each has the term itself.
        self._terms = {
            (atom.start, atom.end): cell.term
            for atom, cell in zip(atoms, cells, strict=True)
            if cell.term and not STAND_IN.fullmatch(text, atom.start, atom.end)
        }
        self.terms = {term: text[start:end] for (start, end), term in self._terms.items()}
        self.stand_ins = [inert(text[atom.start : atom.end]) for atom in atoms]
        self.elements = dict(enumerate(self._element_spans(), 1))
        self.tags = [f"<g{key}></g{key}>" for key in self.elements]

    def written(self, terms_translated: bool) -> str:
        text = inert(self.masked.text)
        # At one position, the closing tags go first, from the innermost, then the opening ones.
        edits = [(end, end, (0, -key), f"</g{key}>") for key, (_, end) in self.elements.items()]
        edits += [(at, at, (1, key), f"<g{key}>") for key, (at, _) in self.elements.items()]
        if not terms_translated:
            edits += [(*span, (2, 0), inert(term)) for span, term in self._terms.items()]
        for start, end, _, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return text

    def align(self, source: Words, target: Words, elements: Mapping[int, Span]) -> Alignment:
        """A word of the answer comes only from words that stand in the same elements as it does."""
        alignment = align_without_attention(source, target) + _LEAST_WEIGHT
        for key in self.elements.keys() & elements.keys():
            rows, columns = np.zeros(len(target), bool), np.zeros(len(source), bool)
            rows[target.touching(*elements[key])] = True
            columns[source.touching(*self.elements[key])] = True
            alignment[rows[:, None] != columns[None, :]] = 0
        alignment /= np.maximum(alignment.sum(axis=1, keepdims=True), _LEAST_WEIGHT)
        return alignment

    def _element_spans(self) -> list[Span]:
        """Widen each element to whole words. One around all the words, or none, needs no tags."""
        masked = self.masked
        words = Words(masked.text, find_words(masked.text, [atom[:2] for atom in masked.atoms]))
        inside = (words.spans[words.touching(*phrase)] for phrase in masked.phrases())
        spans = {(each[0][0], each[-1][1]) for each in inside if 0 < len(each) < len(words)}
        return sorted(spans, key=lambda span: (span[0], -span[1]))


def without_tags(answer: str) -> tuple[str, dict[int, Span]]:
    """Return the answer with single spaces, and the range of each element that it has closed."""
    text = ""
    starts: dict[int, int] = {}
    elements: dict[int, Span] = {}
    pieces = _TAG.split(f"{answer}</g0>")
    for words, slash, number in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        text = re.sub(r"\s+", " ", text + words).lstrip()
        key = int(number)
        if not slash:
            starts.setdefault(key, len(text))
        elif key in starts and text[starts[key] :].strip():
            elements[key] = starts[key], len(text)
    return text.rstrip(), elements
