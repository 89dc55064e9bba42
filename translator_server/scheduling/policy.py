"""Which waiting sentences go next. These functions are pure: they know no lock, thread or clock.

The rules serve two goals. Batches should be full, with little padding, because that sets the
rate. And a short request should not wait behind a document.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from translator_server.engines.base import Sentence
from translator_server.messages import Decoding

# A request of at most this many sentences is small, and one of more than that many is large.
SMALL_REQUEST = 4
LARGE_REQUEST = 32
# The most sentences in a new batch.
MAX_ROWS = 64
# After its turn, a request rests for this long: those that have not had a turn go before it.
REST_SECONDS = 2.0
# For this long after a small request has arrived, large ones leave a worker free for the next.
RESERVE_SECONDS = 2.0
# A stream starts with this many sentences, and each one that is read lets this many more go.
# So its first sentence comes quickly, and a repair of that one finds a free worker.
STREAM_STEP = 4
# A stream's sentences are sorted by length only within windows, which double up to this size.
STREAM_WINDOW = 64


class Waiting(NamedTuple):
    """The next sentences of one request, in the order in which they should go."""

    sentences: Sequence[Sentence]
    # Whether the request had a turn within the last `REST_SECONDS`.
    resting: bool = False


def queue_order(sentences: Sequence[Sentence], streaming: bool) -> list[int]:
    """Sort one request's sentences by their options, then longest first. Return their positions."""
    groups: dict[Decoding, int] = {}

    def key(position: int) -> tuple[int, int, int]:
        sentence = sentences[position]
        window = _stream_window(position) if streaming else 0
        return window, groups.setdefault(sentence.options, len(groups)), -len(sentence.tokens)

    return sorted(range(len(sentences)), key=key)


def choose_batch(budget: int, free_workers: int, queues: Sequence[Waiting]) -> list[int]:
    """Return how many sentences each request gives to a new batch.

    The requests come in the order of their turns. The first one always gets in, so none waits for
    ever. Others join it if their options are equal, and if they too are resting or are not.
    Those nearest to it in length go first, until the batch's padded tokens reach the budget.
    """
    lead = queues[0].sentences[0]
    companions = sorted(
        (index for index, queue in enumerate(queues) if queue.resting == queues[0].resting),
        key=lambda index: abs(len(queues[index].sentences[0].tokens) - len(lead.tokens)),
    )
    turns = _round_robin(queues, companions, lead.options)
    offered = list(itertools.islice(turns, MAX_ROWS * free_workers))
    # The other free workers get their share, so that a lone request uses every core.
    own_share = offered[: math.ceil(len(offered) / free_workers)]
    # Half of a row's memory is its source, which its beams share. The other half is per beam.
    cost_per_token = (1 + lead.options.beam_size) / 2

    counts = [0] * len(queues)
    longest = 0
    for rows, index in enumerate(own_share, start=1):
        longest = max(longest, len(queues[index].sentences[counts[index]].tokens))
        if rows > 1 and rows * longest * cost_per_token > budget:
            break
        counts[index] += 1
    return counts


def choose_refill(options: Decoding, rows: int, queues: Sequence[Waiting]) -> list[int]:
    """Return how many sentences each request adds to a running batch, which has these options.

    If the request whose turn it is has other options, the batch gets nothing, so that it ends.
    """
    counts = [0] * len(queues)
    if queues[0].sentences[0].options == options:
        for index in itertools.islice(_round_robin(queues, range(len(queues)), options), rows):
            counts[index] += 1
    return counts


def pause_after_batch(ended: Sequence[Sentence], took: float, waiting: int) -> float:
    """Return how long a worker waits after a batch of small requests, which `took` so long.

    All rows of a beam batch end together, and their clients often come straight back. The worker
    waits up to 20 ms, and a fiftieth of the batch's time, so that they share the next batch too.
    """
    clients_may_return = ended[0].options.beam_size > 1 and len(ended) > max(1, waiting)
    return min(0.02, took / 50) if clients_may_return else 0.0


def _stream_window(position: int) -> int:
    """Number the windows 0, 1, 2-3, 4-7 and so on, and then each run of `STREAM_WINDOW`."""
    return min(position, STREAM_WINDOW).bit_length() + position // STREAM_WINDOW


def _round_robin(
    queues: Sequence[Waiting], order: Sequence[int], options: Decoding
) -> Iterator[int]:
    """Yield a queue's index for each sentence: queues of 3 and 1 sentences give 0, 1, 0, 0.

    A queue drops out at its first sentence that has other options.
    """
    for depth in itertools.count():
        order = [index for index in order if _matches(queues[index].sentences, depth, options)]
        if not order:
            return
        yield from order


def _matches(sentences: Sequence[Sentence], depth: int, options: Decoding) -> bool:
    if depth >= len(sentences):
        return False
    # Most sentences share one object, and comparing identities is far quicker.
    return sentences[depth].options is options or sentences[depth].options == options
