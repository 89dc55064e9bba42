"""The choice of what goes next, without threads."""

import pytest

from translator_server.engines.base import Sentence
from translator_server.messages import Decoding
from translator_server.scheduling.policy import (
    NewBatch,
    RunningBatch,
    Waiting,
    Workers,
    choose,
    cost_of,
    queue_order,
    share,
    size_of,
)

GREEDY, BEAM = Decoding(), Decoding(beam_size=4)


def queue(*lengths, options=GREEDY, size="small", caller=""):
    return Waiting([Sentence(("x",) * n, (), 9, options) for n in lengths], size, caller)


def workers(total=1, spare=0, small=0, large=0, waiting=()):
    return Workers(total, spare, {"small": small, "large": large}, frozenset(waiting))


@pytest.mark.parametrize(
    ("sentences", "size"),
    [
        (queue(*[30] * 10), "small"),
        (queue(100, options=BEAM), "small"),
        (queue(*[30] * 10, options=BEAM), "large"),
        (queue(3, options=Decoding(min_length=1000)), "large"),
        (queue(30, options=Decoding(n_best=32, random_sampling_topk=5)), "large"),
    ],
)
def test_a_request_is_judged_by_its_tokens_and_beams(sentences, size):
    assert size_of(sum(map(cost_of, sentences.sentences))) == size


@pytest.mark.parametrize(
    ("queues", "budget", "free_workers", "counts"),
    [
        ([queue(5), queue(5), queue(5)], 100, 1, [1, 1, 1]),
        # The budget counts padding and the beam, and the lead goes even if it is over.
        ([queue(10, 2, 2)], 29, 1, [2]),
        ([queue(5, 5, 5, options=BEAM)], 25, 1, [2]),
        ([queue(500), queue(1)], 100, 1, [1, 0]),
        ([queue(5), queue(5, options=BEAM), queue(5)], 100, 1, [1, 0, 1]),
        # Requests take turns, the nearest in length first.
        ([queue(*[5] * 20), queue(5, 5)], 30, 1, [4, 2]),
        ([queue(5), queue(40), queue(6)], 100, 1, [1, 0, 1]),
        ([queue(5), queue(5, 5, size="large")], 100, 1, [1, 0]),
        ([queue(5, 5, 5, 5)], 100, 2, [2]),
        # The engine also bounds the rows, here to 8.
        ([queue(*[1] * 20)], 100, 1, [8]),
    ],
)
def test_a_new_batch(queues, budget, free_workers, counts):
    assert choose(queues, workers(free_workers), NewBatch(budget, 8)) == counts


@pytest.mark.parametrize(
    ("queues", "lanes", "counts"),
    [
        ([queue(5, 5, 5), queue(9, options=BEAM), queue(50, size="large")], 7, [2, 1, 1]),
        ([queue(9, options=BEAM), queue(5)], 1, [1, 0]),
        ([queue(5, 5), queue(5, 5), queue(5, 5), queue(5, 5, 5, caller="b")], 4, [1, 1, 0, 2]),
    ],
)
def test_a_running_batch_takes_any_options_in_turns(queues, lanes, counts):
    assert choose(queues, workers(small=1), RunningBatch("small", 0, lanes)) == counts


@pytest.mark.parametrize(
    ("state", "room", "counts"),
    [
        # A request that a free worker would take does not join a running batch.
        (workers(2, 2, small=1), RunningBatch("small", 0, 9), [0, 0]),
        (workers(2, 2, small=1, large=1), RunningBatch("small", 0, 9), [1, 0]),
        (workers(2, 2, small=1, large=1), RunningBatch("large", 0, 9), [0, 1]),
        # Of two batches with a share of one, the later gets no more.
        (workers(2, 2, small=2, large=1), RunningBatch("small", 1, 9), [0, 0]),
        (workers(2, 2, large=2), NewBatch(99, 9), [1, 0]),
        (workers(2, 2, small=2), NewBatch(99, 9), [0, 1]),
        (workers(2, 0, large=2), NewBatch(99, 9), [0, 0]),
    ],
)
def test_the_two_sizes_have_workers_of_their_own(state, room, counts):
    assert choose([queue(5), queue(5, size="large")], state, room) == counts


@pytest.mark.parametrize(
    ("state", "large"),
    [
        (workers(8, 8), 8),
        (workers(8, 8, waiting=["small"]), 7),
        (workers(8, 8, small=2), 6),
        (workers(8, 8, small=8), 4),
        (workers(1, 1, small=1), 1),
    ],
)
def test_large_requests_keep_what_small_ones_leave_and_at_least_half(state, large):
    assert share("large", state) == large


def test_a_request_is_queued_longest_first():
    assert queue_order(queue(2, 3, 1).sentences) == [1, 0, 2]
