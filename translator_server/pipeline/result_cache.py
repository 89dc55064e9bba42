"""Remembers the results of short items, such as a page's labels, which clients send many times.

The sentence cache spares such an item the model. This one also spares it the passes over its text.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence

from translator_server.messages import Piece, Result
from translator_server.pipeline.framing import Task
from translator_server.telemetry.meter import Meter
from translator_server.text import budget

# An item and its translation may each have this many characters, in this many sentences. That keeps
# an entry under 8 KiB.
MAX_CHARACTERS = 500
_MAX_SENTENCES = 4


class ResultCache:
    """A least-recently-used cache of `size` results of the document mode."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._results: OrderedDict[Hashable, Result] = OrderedDict()
        self._lock = threading.Lock()

    def translate(
        self,
        tasks: Sequence[Task],
        translate: Callable[[Sequence[Task]], Iterator[Piece]],
        meter: Meter,
    ) -> Iterator[Piece]:
        """Act as `translate`, but pass on only the tasks whose results are not known."""
        if not self._size:
            yield from translate(tasks)
            return
        keys = [_key(task) for task in tasks]
        known = [self._get(key) if key else None for key in keys]
        hits = sum(len(result.sentences) for result in known if result)
        others = [task for task, result in zip(tasks, known, strict=True) if not result]
        if hits + sum(len(task.item.src) for task in others) > budget.MAX_SENTENCES:
            # Whether a request has too many sentences must not depend on what is remembered.
            known, others = [None] * len(tasks), list(tasks)
        elif hits:
            meter.record("cache_hits", hits)
            meter.record("sentences", hits)
        pieces = translate(others) if others else iter(())
        for index, (key, result) in enumerate(zip(keys, known, strict=True)):
            if result:
                yield Piece(index, result.translations[0].text, result)
                continue
            for piece in pieces:
                if key and piece.result:
                    self._put(key, piece.result)
                yield piece if piece.index == index else Piece(index, piece.text, piece.result)
                if piece.result:
                    break

    def _get(self, key: Hashable) -> Result | None:
        with self._lock:
            result = self._results.get(key)
            if result:
                self._results.move_to_end(key)
            return result

    def _put(self, key: Hashable, result: Result) -> None:
        is_long = len(result.translations[0].text) > MAX_CHARACTERS
        if is_long or len(result.sentences) > _MAX_SENTENCES:
            return
        with self._lock:
            self._results[key] = result
            if len(self._results) > self._size:
                self._results.popitem(last=False)


def _key(task: Task) -> Hashable | None:
    """Return all that the task's result depends on, or None if it is not to be remembered."""
    item, options = task.item, task.options
    # A stream has a piece for each sentence, and a sampled translation should differ each time.
    if task.streaming or options.samples:
        return None
    if len(item.src) > MAX_CHARACTERS or options.n_best > 1 or options.report_align:
        return None
    # Each of these may be of any size.
    has_tag_names = item.ignore_tags or item.splitting_tags or item.non_splitting_tags
    if item.ref or item.glossary or item.glossaries or has_tag_names:
        return None
    reading = item.format, item.split, item.translate_attributes
    return item.src, item.source, item.target, reading, options
