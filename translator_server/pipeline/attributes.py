"""Translates the attributes of HTML, for the items that ask, before it translates their text.

A tag is opaque while its sentence is translated. So the values go first, as items of their own, and
their translations are written into the source.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from translator_server.deadline import Deadline
from translator_server.languages.codes import normalise
from translator_server.messages import Call, Notice, Piece, Result, copy_with
from translator_server.pipeline.offsets import shifted
from translator_server.pipeline.segments import Task, Translate
from translator_server.text.bounds import Budget
from translator_server.text.read.attributes import Edit, as_value, find_edits


def translate_with_attributes(
    tasks: Sequence[Task], translate: Translate, call: Call
) -> Iterator[Piece]:
    budget = Budget(Deadline(call, stall=None).check)
    # The values of all the pages are held at once, so they count as one text.
    with budget.for_text():
        pages = {
            index: _Page(task, budget)
            for index, task in enumerate(tasks)
            if task.item.translate_attributes and task.item.format in ("html", "xml")
        }
    values = [value for page in pages.values() for value in page.values()]
    results = (piece.result for piece in translate(values) if piece.result)
    edited = [pages[i].edited(results) if i in pages else task for i, task in enumerate(tasks)]
    for piece in translate(edited):
        if piece.result and piece.index in pages:
            piece = replace(piece, result=pages[piece.index].result(piece.result))
        yield piece


class _Page:
    """One item with its attributes. Call `values`, then `edited`, and then `result`."""

    def __init__(self, task: Task, budget: Budget) -> None:
        self._task = task
        self._edits: list[Edit] = []
        for edit in find_edits(task.item, task.source, task.target and normalise(task.target)):
            budget.add_sentence()
            self._edits.append(edit)
        self._results: list[Result] = []
        self._warnings: list[Notice] = []
        # From its offset _ends[i] on, the edited source is longer than the original by _shifts[i].
        self._ends = [0]
        self._shifts = [0]

    def values(self) -> Iterator[Task]:
        item = self._task.item
        # Every rank of the page has the best translation of each value.
        options = replace(self._task.options, n_best=1, tgt_prefix=False)
        for start, end, text in self._edits:
            if text is None:
                value = copy_with(item, src=item.src[start:end])
                yield replace(self._task, item=value, options=options)

    def edited(self, results: Iterator[Result]) -> Task:
        """Take the results of `values` from the iterator, and return the task with them in it."""
        src = self._task.item.src
        parts: list[str] = []
        done = 0
        for edit in self._edits:
            text = edit.text
            if text is None:
                self._results.append(result := next(results))
                self._warnings += (shifted(notice, edit.start) for notice in result.warnings)
                text = result.translations[0].text
                if text != src[edit.start : edit.end]:
                    text = as_value(text, src, edit)
            parts += src[done : edit.start], text
            done = edit.end
            self._shifts.append(self._shifts[-1] + len(text) - (edit.end - edit.start))
            self._ends.append(edit.end + self._shifts[-1])
        return replace(self._task, item=copy_with(self._task.item, src="".join(parts) + src[done:]))

    def result(self, body: Result) -> Result:
        """Add what the values cost and warned of, and count offsets in the original source."""
        original = self._original_offset
        warnings = [replace(n, start=original(n.start), end=original(n.end)) for n in body.warnings]
        first_by_code: dict[str, Notice] = {}
        for notice in sorted(warnings + self._warnings, key=attrgetter("start")):
            first_by_code.setdefault(notice.code, notice)
        every = [body, *self._results]
        return replace(
            body,
            warnings=tuple(first_by_code.values()),
            source_tokens=sum(result.source_tokens for result in every),
            target_tokens=sum(result.target_tokens for result in every),
            terms=tuple(dict.fromkeys(term for result in every for term in result.terms)),
            from_memory=all(result.from_memory for result in every),
            sentences=tuple((original(a), original(b), end) for a, b, end in body.sentences),
        )

    def _original_offset(self, offset: int) -> int:
        return offset - self._shifts[bisect_right(self._ends, offset) - 1]
