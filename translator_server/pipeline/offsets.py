"""Keeps a warning's offsets true to the caller's `src`, where a model was given another text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter

from translator_server.messages import Notice, Result

# A hook's segment is looked for up to this many characters past the segment before it.
_MAX_SKIPPED_CHARACTERS = 10_000


def shifted(notice: Notice, distance: int) -> Notice:
    return replace(notice, start=notice.start + distance, end=notice.end + distance)


def distinct(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """Of the warnings that differ only in their place, keep the first."""
    first: dict[tuple[str, str], Notice] = {}
    for notice in notices:
        first.setdefault((notice.code, notice.message), notice)
    return tuple(first.values())


def segment_warnings(
    src: str, segments: Sequence[str], results: Sequence[Result]
) -> Iterator[Notice]:
    """Yield the warnings of the segments that hooks made of `src`, with their places in that.

    Where a hook has rewritten a sentence, its warning covers all of `src`.
    """
    if not any(result.warnings for result in results):
        return
    done = 0
    for segment, result in zip(segments, results, strict=True):
        limit = done + len(segment) + _MAX_SKIPPED_CHARACTERS
        start = src.find(segment, done, limit)
        for notice in result.warnings:
            sentence = segment[notice.start : notice.end]
            found = start + notice.start if start >= 0 else src.find(sentence, done, limit)
            if found >= 0:
                yield shifted(notice, found - notice.start)
            else:
                yield replace(notice, start=0, end=len(src))
        if start >= 0:
            done = start + len(segment)


def through_pivot(notice: Notice, first_leg: Result, src: str) -> Notice:
    """Move a warning about the first leg's translation to the sentences that this came from."""
    sentences = first_leg.sentences
    if not sentences:
        return replace(notice, start=0, end=len(src))
    translation_end = itemgetter(2)
    first = bisect_right(sentences, notice.start, key=translation_end)
    last = bisect_left(sentences, notice.end, key=translation_end)
    start, _, _ = sentences[min(first, len(sentences) - 1)]
    _, end, _ = sentences[min(max(first, last), len(sentences) - 1)]
    return replace(notice, start=start, end=end)
