"""Joins the translated sentences of a document with all that lay between them, into its result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from translator_server.messages import Decoding, Notice, Piece, Result, Translation, WarningCode
from translator_server.pipeline.nmt.drafting import Draft, combined_score
from translator_server.text.checks.faults import Fault
from translator_server.text.prose import Finish, Span
from translator_server.text.restore.form import gap_after

_MAX_LISTED_SENTENCES = 10
_MESSAGES: dict[WarningCode, str] = {
    "truncated": "Part of the translation is missing. Shorten the sentence or raise max_length.",
    "repetition": "The model repeated itself, and the loop was cut. Check the sentence.",
    "untranslated": "Text came back untranslated. Check the source language.",
    "placeholder_moved": "The model lost or repeated a placeholder, tag or term. Check its place.",
    "number_changed": "A number of the source is not in the translation. Check the numbers.",
    "unit_changed": "A unit, a currency or a time of day has changed. Check the quantities.",
    "text_added": "The translation says more than its source. Check it, or send a whole sentence.",
    "unknown_token": "The model could not write a character. Check the spelling.",
}


@dataclass(slots=True)
class Section:
    """A passage, split up. `<p>Hi. Go.</p>` has two sentences and the gaps `<p>`, ` ` and `</p>`.

    What lies between two passages is a section with one gap and no sentence.
    """

    gaps: list[str]
    # Each sentence has this range in the item's source.
    places: list[Span] = field(default_factory=list)
    # This is the passage's own `finish`.
    finish: Finish | None = None


@dataclass(slots=True)
class Document:
    sections: list[Section] = field(default_factory=list)
    sentence_count: int = 0
    # The item's glossaries have put these in.
    terms: tuple[str, ...] = ()
    # In this range of the source, most words have letters that the model lacks.
    unreadable: Span | None = None


def joined(
    index: int, document: Document, options: Decoding, final_drafts: Iterator[Sequence[Draft]]
) -> Iterator[Piece]:
    """Take a document's sentences from `final_drafts`, and yield its pieces.

    A piece ends with a sentence, or with a section that has to be finished as a whole.
    """
    ranks = [_Rank() for _ in range(options.n_best)]
    best = ranks[0]
    # This becomes `Result.sentences`.
    sentences: list[tuple[int, int, int]] = []
    # For each code, this has the numbers of the sentences that it is about, from 1.
    numbers_by_code: dict[WarningCode, list[int]] = {}
    for section in document.sections:
        first_part, first_number = len(best.parts), len(sentences) + 1
        for rank in ranks:
            rank.add(section.gaps[0])
        for count, place in enumerate(section.places, 1):
            drafts = next(final_drafts)
            # Past the last rank that the engine found, its last draft repeats.
            chosen = list(zip(ranks, chain(drafts, repeat(drafts[-1])), strict=False))
            for rank, draft in chosen:
                rank.add_sentence(draft)
            sentences.append((*place, best.length))
            for fault in drafts[0].faults:
                _note(numbers_by_code, fault, len(sentences))
            if not section.finish and len(sentences) < document.sentence_count:
                yield Piece(index, best.unsent())
            gap, is_inner = section.gaps[count], count < len(section.places)
            for rank, draft in chosen:
                rank.add(gap_after(draft.source, draft.output, gap) if is_inner else gap)
        if section.finish:
            is_intact, *_ = [rank.finish(first_part, section.finish) for rank in ranks]
        if section.finish and section.places:
            sentences[-1] = (*section.places[-1], best.length)
            if not is_intact:
                _note(numbers_by_code, "placeholder_moved", first_number)
            if len(sentences) < document.sentence_count:
                yield Piece(index, best.unsent())
    result = Result(
        tuple([rank.translation(options) for rank in ranks]),
        _warnings(numbers_by_code, sentences, document.unreadable),
        best.source_tokens,
        best.target_tokens,
        document.terms,
        tuple(sentences),
    )
    yield Piece(index, best.unsent(), result)


class _Rank:
    """One translation of a document's n-best list, as it grows. It keeps no draft alive."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self.source_tokens = 0
        self.target_tokens = 0
        self._scores: list[tuple[float, int]] = []
        self._alignments: list[tuple[str, str]] = []
        self._parts_sent = 0

    def add(self, text: str) -> None:
        self.parts.append(text)
        self.length += len(text)

    def add_sentence(self, draft: Draft) -> None:
        self.add(draft.text)
        self.source_tokens += draft.source_tokens
        self.target_tokens += draft.target_tokens
        self._scores.append((draft.score, draft.target_tokens))
        self._alignments += draft.alignments

    def finish(self, first_part: int, finish: Finish) -> bool:
        """Pass the parts from `first_part` on through `finish`. Tell whether they are intact."""
        unfinished = "".join(self.parts[first_part:])
        del self.parts[first_part:]
        self.length -= len(unfinished)
        finished, is_intact = finish(unfinished)
        self.add(finished)
        return is_intact

    def unsent(self) -> str:
        """Return what the translation has gained since the last call."""
        text = "".join(self.parts[self._parts_sent :])
        self._parts_sent = len(self.parts)
        return text

    def translation(self, options: Decoding) -> Translation:
        score = combined_score(self._scores, options)
        return Translation("".join(self.parts), score, tuple(self._alignments))


def _note(numbers_by_code: dict[WarningCode, list[int]], fault: Fault, number: int) -> None:
    if fault != "doubled" and fault != "padded":
        numbers = numbers_by_code.setdefault(fault, [])
        if not numbers or numbers[-1] < number:
            numbers.append(number)


def _warnings(
    numbers_by_code: dict[WarningCode, list[int]],
    sentences: Sequence[tuple[int, int, int]],
    unreadable: Span | None,
) -> tuple[Notice, ...]:
    """Return one warning for each code. It names sentences by number, and never quotes the text."""
    notices = []
    if unreadable and "untranslated" not in numbers_by_code:
        notices.append(Notice("untranslated", _MESSAGES["untranslated"], *unreadable))
    for code, numbers in numbers_by_code.items():
        where = f"Sentence {_listed(numbers)}: " if len(sentences) > 1 else ""
        start, end, _ = sentences[numbers[0] - 1]
        notices.append(Notice(code, where + _MESSAGES[code], start, end))
    return tuple(notices)


def _listed(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MAX_LISTED_SENTENCES]))
    unlisted = len(numbers) - _MAX_LISTED_SENTENCES
    return f"{listed} and {unlisted} more" if unlisted > 0 else listed
