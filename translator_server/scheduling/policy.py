"""Which waiting sentences go next. Pure functions: the batcher holds the lock and the threads."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from translator_server.engines.base import Sentence
from translator_server.messages import Decoding

MAX_ROWS = 64
# A stream's sentences are sorted by length only within windows, which double up to this size.
_WINDOW = 64


class Waiting(NamedTuple):
    """The next sentences of one request, in the order in which they should go."""

    sentences: Sequence[Sentence]
    # It had a turn a moment ago, so it yields to requests that did not.
    resting: bool = False


def queue_order(sentences: Sequence[Sentence], streaming: bool) -> list[int]:
    """Positions, with equal options and similar lengths together and the longest first."""
    groups: dict[Decoding, int] = {}

    def key(position: int) -> tuple[int, int, int]:
        sentence = sentences[position]
        window = min(position, _WINDOW).bit_length() + position // _WINDOW if streaming else 0
        return window, groups.setdefault(sentence.options, len(groups)), -len(sentence.tokens)

    return sorted(range(len(sentences)), key=key)


def choose_batch(budget: int, free_workers: int, queues: Sequence[Waiting]) -> list[int]:
    """How many sentences each request gives to a new batch. Requests come in turn order.

    The first request leads, so none waits for ever. Others join if their options are equal,
    nearest in length first, while their padded tokens stay within the budget.
    """
    lead = queues[0].sentences[0]
    # A sentence's beams share the source's half of its memory.
    width = (1 + lead.options.beam_size) / 2
    order = sorted(
        (i for i, queue in enumerate(queues) if queue.resting == queues[0].resting),
        key=lambda i: abs(len(queues[i].sentences[0].tokens) - len(lead.tokens)),
    )
    offered = list(
        itertools.islice(_in_turns(queues, order, lead.options), MAX_ROWS * free_workers)
    )
    counts, longest = [0] * len(queues), 0
    # Other free workers get their share, so that a lone request uses every core.
    for rows, index in enumerate(offered[: math.ceil(len(offered) / free_workers)], start=1):
        longest = max(longest, len(queues[index].sentences[counts[index]].tokens))
        if rows > 1 and rows * longest * width > budget:
            break
        counts[index] += 1
    return counts


def choose_refill(options: Decoding, rows: int, queues: Sequence[Waiting]) -> list[int]:
    """The same for a running batch, which gets no more once other options are first in turn."""
    counts = [0] * len(queues)
    if queues[0].sentences[0].options == options:
        for index in itertools.islice(_in_turns(queues, range(len(queues)), options), rows):
            counts[index] += 1
    return counts


def regroup_seconds(ended: Sequence[Sentence], took: float, waiting: int) -> float:
    """How long a worker pauses after a batch, for a fiftieth of its time at most.

    The rows of a beam end together, and their clients often come straight back. Without the
    pause, the first of them would get the next batch to itself.
    """
    regroups = ended[0].options.beam_size > 1 and len(ended) > max(1, waiting)
    return min(0.02, took / 50) if regroups else 0.0


def _in_turns(queues: Sequence[Waiting], order: Sequence[int], options: Decoding) -> Iterator[int]:
    """One sentence of each request, round and round: queues of 3 and 1 give 0, 1, 0, 0."""
    for depth in itertools.count():
        order = [
            index
            for index in order
            if depth < len(sentences := queues[index].sentences)
            and (sentences[depth].options is options or sentences[depth].options == options)
        ]
        if not order:
            return
        yield from order
