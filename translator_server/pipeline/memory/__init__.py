"""Takes what a memory has out of an item, before any model sees it, and puts its translation in.

This runs on the front, around the models, so it serves any model, Ray and a pivot alike. An item is
read as a model would read it. A whole passage is looked up first, then each of its paragraphs, then
their sentences. Each match is overwritten with a blank of its own length, which every reader takes
for a boundary between sentences:

    Hello. It rains.   →   ██████ It rains.   →   ██████ Es regnet.   →   Guten Tag. Es regnet.

So a model finds the rest in its markup, and its warnings keep their offsets. An item with no
sentence left goes to no model.
"""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

from translator_server.deadline import Deadline
from translator_server.errors import BadRequestError, HookError
from translator_server.languages.codes import base_language
from translator_server.messages import Call, Item, Notice, Piece, Result, Translation, copy_with
from translator_server.pipeline import CHUNK_SENTENCES, chunks
from translator_server.pipeline.attributes import translate_with_attributes
from translator_server.pipeline.memory.matching import (
    MAX_CHARACTERS,
    Match,
    best_match,
    key_of,
    stripped,
)
from translator_server.pipeline.read import fold_notation, passages, with_wraps
from translator_server.pipeline.segments import Task
from translator_server.text.bounds import Budget, scan
from translator_server.text.escaping import safe_before
from translator_server.text.prose import BLANK, BLANK_FILL, BLANK_START, BREAK, Passage, Span
from translator_server.text.read.characters import Alphabet
from translator_server.text.read.sentences import find_sentences
from translator_server.text.restore.form import gap_after

# Matches a paragraph: all up to a line end or a break.
_PARAGRAPH = re.compile(f"[^\r\n{BREAK}]+")
_GUESSED_TAGS = "The memory's entry has other tags, so these were placed by guess. Check them."
_ANY_LETTERS = Alphabet()

Pieces = Generator[Piece, None, None]
# This yields each item's pieces, in the order of the items.
ByModels = Callable[[Sequence[Item]], Pieces]


def translate_with_memory(tasks: Sequence[Task], by_models: ByModels, call: Call) -> Pieces:
    """The tasks have one memory and one pair of languages."""

    def translate(tasks: Sequence[Task]) -> Iterator[Piece]:
        budget = Budget(Deadline(call, stall=None).check)
        texts: list[_Text] = []
        for some_tasks in chunks(tasks, lambda task: task.item.src, (CHUNK_SENTENCES,)):
            texts += _look_up(some_tasks, budget)
        with closing(by_models([text.item for text in texts if text.needs_model])) as pieces:
            for index, text in enumerate(texts):
                for piece in pieces if text.needs_model else [text.without_model()]:
                    yield text.filled(index, piece)
                    if piece.result:
                        break
            # A model that is run to its end does not take the request for cancelled.
            next(pieces, None)

    # An attribute's value is looked up too, and a page that needs no model still gets its `lang`.
    yield from translate_with_attributes(tasks, translate, call)


def find_matches(task: Task, budget: Budget) -> list[tuple[Span, str]]:
    """Return the ranges of an item's source that its memory translates, with their translations."""
    (text,) = _look_up([task], budget)
    return text.matches


def _look_up(tasks: Sequence[Task], budget: Budget) -> Iterator["_Text"]:
    read = []
    for task in tasks:
        with budget.for_text():
            budget.check_markers(task.item.src.count("\n"))
            read.append([_Passage(passage, task, budget) for passage in passages(task.item)])
    keys = {key for some in read for passage in some for key in passage.keys.values()}
    memory = tasks[0].item.memory
    assert memory
    entries = memory.find(keys, tasks[0].source, tasks[0].target)
    for task, its_passages in zip(tasks, read, strict=True):
        for passage in its_passages:
            for span, key in passage.keys.items():
                if key in entries and passage.is_free(span):
                    budget.poll()
                    prose = passage.prose.part(*span)
                    if match := best_match(prose, entries[key], passage.format):
                        budget.add_characters(max(0, len(match.text) - 2 * len(prose.text)))
                        passage.take(span, match)
        yield _Text(task.item, its_passages)


class _Passage:
    """A passage with the ranges of its prose that may match, and those that have."""

    def __init__(self, passage: Passage, task: Task, budget: Budget) -> None:
        self._passage = passage
        self.format = passage.format
        self.skipped = passage.skipped
        self.prose = prose = with_wraps(fold_notation(passage, task), passage, task, _ANY_LETTERS)
        budget.add_markers(len(prose.cells))
        language = None if task.item.split == "none" else base_language(task.source or "en")
        self._sentences: list[Span] = []
        for sentence in find_sentences(prose, language, lambda start, end: True):
            budget.add_sentence()
            self._sentences.append(sentence)
        # These are the numbers of the sentences that have not matched.
        self.missing = set(range(len(self._sentences)))
        self._matches: dict[Span, Match] = {}
        whole = [(0, len(prose.text)), *(line.span() for line in scan(_PARAGRAPH, prose.text))]
        larger = [stripped(prose, *span) for span in dict.fromkeys(whole)]
        # The largest ranges come first.
        self.keys = {
            (start, end): key_of(prose.part(start, end))
            for start, end in dict.fromkeys(larger + self._sentences)
            if end - start <= MAX_CHARACTERS and self._within((start, end))
        }

    def _within(self, span: Span) -> range:
        """Return the numbers of the sentences that start in a range."""
        start, end = span
        return range(bisect_left(self._sentences, (start,)), bisect_left(self._sentences, (end,)))

    def is_free(self, span: Span) -> bool:
        return self.missing.issuperset(self._within(span))

    def take(self, span: Span, match: Match) -> None:
        finish = self._passage.finish
        if finish and span == (0, len(self.prose.text)):
            match = match._replace(text=finish(match.text)[0])
        elif finish and self.format != "markdown" and finish(match.text)[0] != match.text:
            # A value of front matter would need quotes, and a part of it cannot have them.
            return
        self._matches[span] = match
        self.missing.difference_update(self._within(span))

    def matches(self) -> Iterator[tuple[int, int, Match]]:
        """Yield each match in order, with its range in the item's source."""
        prose = self.prose
        next_starts = {
            end: start
            for (_, end), (start, _) in pairwise(self._sentences)
            if prose.written(end, start) in ("", " ")
        }
        done, offset = 0, self._passage.start
        for (start, end), match in sorted(self._matches.items()):
            # Chinese and Japanese put no space after a sentence, and others do.
            if following := next_starts.get(end):
                gap = gap_after(prose.text[start:end], match.text, prose.text[end:following])
                match, end = match._replace(text=match.text + gap), following
            source_start = offset + prose.width(done, start)
            done, offset = end, source_start + prose.width(start, end)
            yield source_start, offset, match


class _Text:
    """An item whose matches have been blanked out."""

    def __init__(self, item: Item, its_passages: Sequence[_Passage]) -> None:
        if BLANK_START in item.src or BLANK_FILL in item.src:
            raise BadRequestError("The text holds the noncharacter U+FDD6 or U+FDD7. Remove it.")
        # Only the model's pipeline warns of text that a reader has skipped.
        self.needs_model = any(each.missing or each.skipped for each in its_passages)
        self.matches: list[tuple[Span, str]] = []
        self._warnings: list[Notice] = []
        parts: list[str] = []
        done = 0
        for passage in its_passages:
            for start, end, match in passage.matches():
                parts += item.src[done:start], BLANK_START.ljust(end - start, BLANK_FILL)
                done = end
                following, source = item.src[end : end + 1], item.src[start:end]
                self.matches.append(((start, end), safe_before(following, match.text, source)))
                if match.has_guessed_tags and not self._warnings:
                    self._warnings.append(Notice("placeholder_moved", _GUESSED_TAGS, start, end))
        self._translations = [text for _, text in self.matches]
        self._unsent = deque(self._translations)
        src = "".join(parts) + item.src[done:]
        self.item = copy_with(item, src=src, translate_attributes=False)

    def without_model(self) -> Piece:
        src = self.item.src
        return Piece(0, src, Result((Translation(src, 0.0),), from_memory=bool(self._unsent)))

    def filled(self, index: int, piece: Piece) -> Piece:
        if not self._translations:
            return Piece(index, piece.text, piece.result)
        result = piece.result
        if result:
            blanks = BLANK.findall(self.item.src)
            if any(BLANK.findall(each.text) != blanks for each in result.translations):
                raise HookError("A hook has changed what the memory translated. Send no memory.")
            translations = tuple(
                replace(each, text=_fill(each.text, deque(self._translations)))
                for each in result.translations
            )
            warnings = (*self._warnings, *result.warnings)
            result = copy_with(result, translations=translations, warnings=warnings, sentences=())
        return Piece(index, _fill(piece.text, self._unsent), result)


def _fill(text: str, translations: deque[str]) -> str:
    return BLANK.sub(lambda _: translations.popleft(), text)
