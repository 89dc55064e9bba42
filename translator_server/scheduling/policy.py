"""Which waiting sentences go next. These functions are pure: they know no lock, thread or clock.

The rules serve two goals. Batches should be full, with little padding, because that sets the
rate. And a short request should not wait behind a document.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from translator_server.engines.base import Sentence
from translator_server.messages import Decoding

# A small request, such as a line, gets ahead of a large one, such as a document. Requests between
# these numbers of sentences are medium: they neither get ahead nor give way.
LARGEST_SMALL = 4
LARGEST_MEDIUM = 32
# After its turn, a request rests for this long: those that have not had a turn go before it.
REST_SECONDS = 2.0
# For this long after a small request has arrived, large ones leave a worker free for the next.
RESERVE_SECONDS = 2.0
# A stream starts with this many sentences, and each one that is read lets this many more go.
# So its first sentence comes quickly, and a repair of that one finds a free worker.
STREAM_STEP = 4
# A stream's sentences are sorted by length only within windows, which double up to this size.
STREAM_WINDOW = 64

Size = Literal["small", "medium", "large"]


class Waiting(NamedTuple):
    """The next sentences of one request, in the order in which they should go."""

    sentences: Sequence[Sentence]
    # Whether the request had a turn within the last `REST_SECONDS`.
    resting: bool = False


class Workers(NamedTuple):
    """What a batcher's workers are doing now."""

    # The spare worker is not counted here.
    total: int
    # How many batches are running, and how many of those hold a large request's sentences.
    running: int
    running_large: int
    # Whether a small request has arrived within the last `RESERVE_SECONDS`.
    reserving: bool


def size_of(sentences: int) -> Size:
    if sentences <= LARGEST_SMALL:
        return "small"
    return "medium" if sentences <= LARGEST_MEDIUM else "large"


def may_start_batch(size: Size, workers: Workers) -> bool:
    """Whether a request of this size may go into a new batch now."""
    if workers.running >= workers.total:
        # Only the spare worker is left. With it, a line shares the cores with a document, and does
        # not wait for one of the document's batches to end.
        return size == "small" and workers.running_large == workers.total
    would_take_the_last_worker = workers.running_large >= max(1, workers.total - 1)
    return not (size == "large" and workers.reserving and would_take_the_last_worker)


def may_join_batch(size: Size, workers: Workers) -> bool:
    """Whether it may join a running batch. It does so only if no free worker would take it."""
    return workers.running >= workers.total or not may_start_batch(size, workers)


def queue_order(sentences: Sequence[Sentence], streaming: bool) -> list[int]:
    """Sort one request's sentences by their options, then longest first. Return their positions."""
    groups: dict[Decoding, int] = {}

    def key(position: int) -> tuple[int, int, int]:
        sentence = sentences[position]
        window = _stream_window(position) if streaming else 0
        return window, groups.setdefault(sentence.options, len(groups)), -len(sentence.tokens)

    return sorted(range(len(sentences)), key=key)


def choose_batch(
    budget: int, max_rows: int, free_workers: int, queues: Sequence[Waiting]
) -> list[int]:
    """Return how many sentences each request gives to a new batch.

    The requests come in the order of their turns. The first one always gets in, so none waits for
    ever. Others join it if their options are equal, except that fresh and resting requests do not
    mix. Those nearest to it in length go first, until the padded tokens reach the budget.
    """
    lead = queues[0].sentences[0]
    companions = sorted(
        (index for index, queue in enumerate(queues) if queue.resting == queues[0].resting),
        key=lambda index: abs(len(queues[index].sentences[0].tokens) - len(lead.tokens)),
    )
    turns = _round_robin(queues, companions, lead.options)
    offered = list(itertools.islice(turns, max_rows * free_workers))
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
    waits for them, so that they share the next batch too. The pause is a fiftieth of the batch's
    time, and never more than 20 ms.
    """
    was_a_shared_beam = ended[0].options.beam_size > 1 and len(ended) > 1
    # With as many sentences waiting already, the next batch is full enough without them.
    return min(0.02, took / 50) if was_a_shared_beam and waiting < len(ended) else 0.0


def _stream_window(position: int) -> int:
    """Return where a position's window starts. They span 0, 1, 2-3, 4-7, ... 64-127, 128-191."""
    if position >= STREAM_WINDOW:
        return position - position % STREAM_WINDOW
    return 1 << (position.bit_length() - 1) if position else 0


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
