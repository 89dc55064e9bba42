"""The last step: joins the drafts of an item's sentences with all that lay between them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, repeat

from translator_server.messages import Decoding, Notice, Piece, Result, Translation, WarningCode
from translator_server.pipeline.drafts import combined_score
from translator_server.pipeline.read import Section, Text
from translator_server.pipeline.segments import Draft
from translator_server.text.escaping import safe_before
from translator_server.text.prose import Finish
from translator_server.text.restore.form import gap_after

_MAX_LISTED_SENTENCES = 10
_MESSAGES: dict[WarningCode, str] = {
    "truncated": "Part of the translation is missing. Shorten the sentence or raise max_length.",
    "repetition": "The model repeated itself, and the loop was cut. Check the sentence.",
    "untranslated": "Text came back untranslated. Check the source language.",
    "placeholder_moved": "The model lost or repeated a placeholder, tag or term. Check its place.",
    "number_changed": "A number of the source is missing or repeated. Check the numbers.",
    "unit_changed": "A unit, a currency or a time of day has changed. Check the quantities.",
    "text_added": "The translation says more than its source. Check it, or send a whole sentence.",
    "unknown_token": "The model could not write a character. Check the spelling.",
}


class Joiner:
    """Takes a request's texts and their drafts in order, and gives each piece once it is whole."""

    def __init__(self) -> None:
        self._indices = count()
        self._unfinished: deque[_Output] = deque()

    def add_texts(self, texts: Iterable[Text]) -> Iterator[Piece]:
        self._unfinished += (_Output(next(self._indices), text) for text in texts)
        return self._finished()

    def add_drafts(self, drafts_by_segment: Iterable[Sequence[Draft]]) -> Iterator[Piece]:
        for drafts in drafts_by_segment:
            if piece := self._unfinished[0].add(drafts):
                yield piece
            yield from self._finished()

    def _finished(self) -> Iterator[Piece]:
        while self._unfinished and self._unfinished[0].has_all_drafts:
            yield self._unfinished.popleft().last_piece()


class _Output:
    """One item's result, as it grows.

    A piece ends with a sentence, or with a section that has to be finished as a whole.
    """

    def __init__(self, index: int, text: Text) -> None:
        self._index = index
        self._text = text
        self._ranks = [_Rank() for _ in range(text.task.options.n_best)]
        self._best = self._ranks[0]
        # This becomes `Result.sentences`.
        self._sentences: list[tuple[int, int, int]] = []
        # Each warning has the numbers of the sentences that it is about, from 1.
        self._warnings: dict[tuple[WarningCode, str], list[int]] = {}
        self._sections = iter(text.sections)
        # The section is open while it has fewer drafts than sentences.
        self._section = Section([])
        self._section_drafts = 0

    @property
    def has_all_drafts(self) -> bool:
        return len(self._sentences) == len(self._text.segments)

    def add(self, drafts: Sequence[Draft]) -> Piece | None:
        if self._section_drafts == len(self._section.places):
            self._open_next_section()
        section = self._section
        place = section.places[self._section_drafts]
        self._section_drafts += 1
        gap = section.gaps[self._section_drafts]
        # Past the last rank that the model found, its last draft repeats.
        chosen = list(zip(self._ranks, chain(drafts, repeat(drafts[-1])), strict=False))
        for rank, draft in chosen:
            rank.add_sentence(draft, gap)
        self._sentences.append((*place, self._best.length))
        self._warn(_warnings_of(drafts[0]), len(self._sentences))
        piece = None if section.finish else self._piece()

        is_inner = self._section_drafts < len(section.places)
        for rank, draft in chosen:
            rank.add(gap_after(draft.source, draft.output, gap) if is_inner else gap)
        if section.finish and not is_inner:
            if not self._finish(section.finish):
                first = len(self._sentences) - len(section.places) + 1
                self._warn([("placeholder_moved", _MESSAGES["placeholder_moved"])], first)
            self._sentences[-1] = (*place, self._best.length)
            piece = self._piece()
        return piece

    def last_piece(self) -> Piece:
        self._open_next_section()
        result = Result(
            tuple(rank.translation(self._text.task.options) for rank in self._ranks),
            tuple(self._notices()),
            self._best.source_tokens,
            self._best.target_tokens,
            tuple(self._text.terms),
            tuple(self._sentences),
        )
        return Piece(self._index, self._best.unsent(), result)

    def _piece(self) -> Piece | None:
        """The last sentence goes with the result."""
        return None if self.has_all_drafts else Piece(self._index, self._best.unsent())

    def _open_next_section(self) -> None:
        """Write all that stands before the next sentence."""
        for section in self._sections:
            self._section, self._section_drafts = section, 0
            for rank in self._ranks:
                rank.open_section(section.gaps[0])
            if section.places:
                return
            if section.finish:
                self._finish(section.finish)

    def _finish(self, finish: Finish) -> bool:
        """Finish the section at each rank. Tell whether the best one is intact."""
        is_intact, *_ = [rank.finish_section(finish) for rank in self._ranks]
        return is_intact

    def _warn(self, warnings: Iterable[tuple[WarningCode, str]], number: int) -> None:
        for warning in warnings:
            numbers = self._warnings.setdefault(warning, [])
            if not numbers or numbers[-1] < number:
                numbers.append(number)

    def _notices(self) -> Iterator[Notice]:
        """A warning names sentences by number, and never quotes the text."""
        untranslated = _MESSAGES["untranslated"]
        if self._text.unreadable and ("untranslated", untranslated) not in self._warnings:
            yield Notice("untranslated", untranslated, *self._text.unreadable)
        for span in self._text.skipped:
            yield Notice("untranslated", "This block may hold prose, but was left as it is.", *span)
        for (code, message), numbers in self._warnings.items():
            where = f"Sentence {_listed(numbers)}: " if len(self._sentences) > 1 else ""
            start, end, _ = self._sentences[numbers[0] - 1]
            yield Notice(code, where + message, start, end)


class _Rank:
    """One translation of an item's n-best list, as it grows. It keeps no draft alive."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.length = 0
        self.source_tokens = 0
        self.target_tokens = 0
        self._scores: list[tuple[float, int]] = []
        self._alignments: list[tuple[str, str]] = []
        self._parts_sent = 0
        self._section_start = 0

    def add(self, text: str) -> None:
        self.parts.append(text)
        self.length += len(text)

    def add_sentence(self, draft: Draft, following: str) -> None:
        self.add(safe_before(following, draft.text, draft.source))
        self.source_tokens += draft.source_tokens
        self.target_tokens += draft.target_tokens
        self._scores.append((draft.score, draft.target_tokens))
        self._alignments += draft.alignments

    def open_section(self, gap: str) -> None:
        self._section_start = len(self.parts)
        self.add(gap)

    def finish_section(self, finish: Finish) -> bool:
        unfinished = "".join(self.parts[self._section_start :])
        del self.parts[self._section_start :]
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


def _warnings_of(draft: Draft) -> Iterator[tuple[WarningCode, str]]:
    for fault in draft.faults:
        # These two are doubts, and no reason to warn.
        if fault != "doubled" and fault != "padded":
            yield fault, _MESSAGES[fault]
    yield from draft.warnings


def _listed(numbers: Sequence[int]) -> str:
    listed = ", ".join(map(str, numbers[:_MAX_LISTED_SENTENCES]))
    unlisted = len(numbers) - _MAX_LISTED_SENTENCES
    return f"{listed} and {unlisted} more" if unlisted > 0 else listed
