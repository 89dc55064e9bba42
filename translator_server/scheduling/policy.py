"""Which waiting sentences go next. These functions are pure: they know no lock, thread or clock.

`choose` serves two goals. Batches should be full, because that sets the rate. And nobody should
wait behind another's work: not a line behind a document, and not one caller behind another.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from translator_server.engines.base import Sentence
from translator_server.messages import Decoding

# A request is small up to this cost: a paragraph, or a long sentence at a beam of 4.
LARGEST_SMALL_COST = 512

Size = Literal["small", "large"]


class Waiting(NamedTuple):
    """The next sentences of one request, in the order in which they should go."""

    sentences: Sequence[Sentence]
    size: Size
    caller: str = ""


class Workers(NamedTuple):
    """What an engine has, and what it is doing now."""

    total: int
    # See `Engine.spare_workers`. With none, the two sizes of request share the running batches.
    spare: int
    # How many batches of each size have begun and not ended.
    batches: Mapping[Size, int]
    # The sizes that have a request waiting.
    waiting: frozenset[Size]


class NewBatch(NamedTuple):
    """A free worker's room: see `Engine.batch_tokens` and `Engine.batch_rows`."""

    tokens: int
    rows: int


class RunningBatch(NamedTuple):
    """The room of a batch that takes more sentences in."""

    size: Size
    # How many running batches of its size began before it.
    rank: int
    lanes: int


def cost_of(sentence: Sentence) -> int:
    """Estimate a sentence's work, as the tokens that all its beams will write."""
    return sentence.options.lanes * max(len(sentence.tokens), sentence.options.min_length)


def size_of(cost: int) -> Size:
    return "small" if cost <= LARGEST_SMALL_COST else "large"


def share(size: Size, workers: Workers) -> int:
    """How many batches of this size may run: all that the other size leaves, and at least half."""
    if not workers.spare:
        return workers.total
    other: Size = "large" if size == "small" else "small"
    wanted = workers.batches[other] + (1 if other in workers.waiting else 0)
    return max(1, workers.total - min(wanted, workers.total // 2))


def choose(queues: Sequence[Waiting], workers: Workers, room: NewBatch | RunningBatch) -> list[int]:
    """Return how many sentences each request gives to a batch.

    The requests come in the order of their turns. Callers give a sentence each in turn, and so do
    the requests of one caller.
    """
    allowed = [index for index, queue in enumerate(queues) if _may_enter(queue.size, workers, room)]
    counts = [0] * len(queues)
    if not allowed:
        return counts
    if isinstance(room, NewBatch):
        chosen = _first_rows(queues, allowed, workers, room)
    else:
        chosen = _added_rows(queues, allowed, room.lanes)
    for index in chosen:
        counts[index] += 1
    return counts


def queue_order(sentences: Sequence[Sentence]) -> list[int]:
    """Sort one request's sentences by their options, then longest first. Return their positions."""
    groups: dict[Decoding, int] = {}

    def key(position: int) -> tuple[int, int]:
        sentence = sentences[position]
        return groups.setdefault(sentence.options, len(groups)), -len(sentence.tokens)

    return sorted(range(len(sentences)), key=key)


def _free_workers(size: Size, workers: Workers) -> int:
    """How many more batches of this size may begin now."""
    idle = workers.total + workers.spare - sum(workers.batches.values())
    return min(idle, share(size, workers) - workers.batches[size])


def _may_enter(size: Size, workers: Workers, room: NewBatch | RunningBatch) -> bool:
    has_free_worker = _free_workers(size, workers) > 0
    if isinstance(room, NewBatch):
        return has_free_worker
    if has_free_worker:
        return False
    # A batch that is past its size's share gets no more, so that it ends.
    return not workers.spare or (size == room.size and room.rank < share(size, workers))


def _added_rows(queues: Sequence[Waiting], allowed: Sequence[int], lanes: int) -> Iterator[int]:
    """Fill a batch's free lanes. The last sentence may overfill them, so that wide beams enter."""
    for index, sentence in _in_turns(queues, allowed):
        if lanes <= 0:
            return
        lanes -= sentence.options.lanes
        yield index


def _first_rows(
    queues: Sequence[Waiting], allowed: Sequence[int], workers: Workers, room: NewBatch
) -> Iterator[int]:
    """The first request leads. Those of its size and options join, the nearest in length first."""
    size = queues[allowed[0]].size
    lead = queues[allowed[0]].sentences[0]
    companions = sorted(
        (index for index in allowed if queues[index].size == size),
        key=lambda index: abs(len(queues[index].sentences[0].tokens) - len(lead.tokens)),
    )
    free_workers = _free_workers(size, workers)
    turns = _in_turns(queues, companions, lead.options)
    offered = list(itertools.islice(turns, room.rows * free_workers))
    # The other free workers get their share, so that a lone request uses every core.
    own_share = offered[: math.ceil(len(offered) / free_workers)]
    # Half of a row's memory is its source, which its beams share. The other half is per beam.
    cost_per_token = (1 + lead.options.lanes) / 2
    longest = 0
    for rows, (index, sentence) in enumerate(own_share, start=1):
        longest = max(longest, len(sentence.tokens))
        if rows > 1 and rows * longest * cost_per_token > room.tokens:
            return
        yield index


_Turn = tuple[int, Sentence]


def _in_turns(
    queues: Sequence[Waiting], order: Iterable[int], options: Decoding | None = None
) -> Iterator[_Turn]:
    """Yield (queue index, sentence). With `options`, a queue stops at a sentence with others."""

    def turns_of(index: int) -> Iterator[_Turn]:
        for sentence in queues[index].sentences:
            # Most sentences share one object, and comparing identities is far quicker.
            if options and sentence.options is not options and sentence.options != options:
                return
            yield index, sentence

    by_caller: dict[str, list[Iterator[_Turn]]] = {}
    for index in order:
        by_caller.setdefault(queues[index].caller, []).append(turns_of(index))
    return _round_robin([_round_robin(requests) for requests in by_caller.values()])


def _round_robin(sources: list[Iterator[_Turn]]) -> Iterator[_Turn]:
    """Take one from each source in turn: a b c and x give a x b c."""
    while sources:
        unfinished = []
        for source in sources:
            if turn := next(source, None):
                unfinished.append(source)
                yield turn
        sources = unfinished
