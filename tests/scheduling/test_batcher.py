"""The choice of a batch, without threads; then the queue, on an engine that blocks on command."""

import time

import pytest

from tests.support.stand_in import wait_until
from translator_server.engines.base import Sentence
from translator_server.engines.ct2.spare_cores import share
from translator_server.errors import ClientGoneError, DeadlineError, EngineError
from translator_server.messages import Call, Decoding, Item
from translator_server.scheduling.policy import (
    Waiting,
    choose_batch,
    choose_refill,
    pause_after_batch,
    queue_order,
)

GREEDY, BEAM = Decoding(), Decoding(beam_size=4)


def queue(*lengths, options=GREEDY, resting=False):
    return Waiting([Sentence(("x",) * length, (), 9, options) for length in lengths], resting)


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
        ([queue(5), queue(5, 5, resting=True)], 100, 1, [1, 0]),
        ([queue(5, 5, 5, 5)], 100, 2, [2]),
        # The engine also bounds the rows, here to 8.
        ([queue(*[1] * 20)], 100, 1, [8]),
    ],
)
def test_choose_batch(queues, budget, free_workers, counts):
    assert choose_batch(budget, 8, free_workers, queues) == counts


@pytest.mark.parametrize(
    ("ended", "took", "waiting", "seconds"),
    [
        (queue(5, 5, options=BEAM), 9.0, 1, 0.02),
        (queue(5, 5, options=BEAM), 0.5, 0, 0.01),
        (queue(5, 5, options=BEAM), 9.0, 2, 0),
        (queue(5, options=BEAM), 9.0, 0, 0),
        (queue(5, 5), 9.0, 0, 0),
    ],
)
def test_a_worker_pauses_only_for_the_clients_of_a_beam(ended, took, waiting, seconds):
    assert pause_after_batch(ended.sentences, took, waiting) == seconds


def test_a_refill_takes_turns_and_yields_to_other_options():
    assert choose_refill(GREEDY, 3, [queue(5, 5, 5), queue(9, options=BEAM), queue(50)]) == [
        2,
        0,
        1,
    ]
    assert choose_refill(GREEDY, 3, [queue(9, options=BEAM), queue(5)]) == [0, 0]


def test_a_stream_is_sorted_only_within_windows():
    sentences = queue(*range(1, 9)).sentences
    assert queue_order(sentences, streaming=False) == [7, 6, 5, 4, 3, 2, 1, 0]
    assert queue_order(sentences, streaming=True) == [0, 1, 3, 2, 7, 6, 5, 4]


@pytest.fixture
def busy(fake_server, world, pool):
    """A server whose only worker is held in a batch."""
    server = fake_server({"model": "one", "load": True})
    world.decoding.clear()
    pool.submit(server.translate, [Item("held")])
    wait_until(lambda: world.batches)
    return server


def enqueue(server, pool, texts, call=None):
    queued = server.models[0].status().queued + len(texts)
    future = pool.submit(server.translate, [Item(text) for text in texts], call)
    wait_until(lambda: server.models[0].status().queued == queued)
    return future


def document(size=200):
    return [f"line {n}" for n in range(size)]


def test_waiting_requests_share_a_batch(busy, world, pool):
    futures = {text: enqueue(busy, pool, [text]) for text in ("one", "two", "three")}
    world.decoding.set()
    assert all(f.result()[0].translations[0].text == text for text, f in futures.items())
    assert world.batches[1:] == [["one", "two", "three"]]


def test_a_line_does_not_wait_behind_a_document(busy, world, pool):
    futures = [enqueue(busy, pool, document()), enqueue(busy, pool, ["just this"])]
    world.decoding.set()
    assert [result.translations[0].text for result in futures[0].result()] == document()
    assert "just this" in world.batches[1]


def test_a_document_leaves_a_worker_free_while_lines_are_coming(
    fake_server, world, pool, monkeypatch
):
    monkeypatch.setattr("translator_server.scheduling.policy.RESERVE_SECONDS", 1000)
    server = fake_server({"model": "one", "load": True}, cores=2)
    server.translate([Item("first line")])
    world.decoding.clear()
    large = pool.submit(server.translate, [Item(text) for text in document()])
    wait_until(lambda: len(world.batches) == 2)
    pool.submit(server.translate, [Item("second line")])
    wait_until(lambda: len(world.batches) == 3)
    assert world.batches[2] == ["second line"]
    world.decoding.set()
    assert len(large.result()) == 200


@pytest.mark.parametrize("cores", [1, 2])
def test_only_a_line_gets_the_spare_worker_beside_a_document(fake_server, world, pool, cores):
    server = fake_server({"model": "one", "load": True}, cores=cores)
    world.decoding.clear()
    large = pool.submit(server.translate, [Item(text) for text in document()])
    wait_until(lambda: len(world.batches) == cores)
    paragraph = enqueue(server, pool, [f"paragraph {number}" for number in range(10)])
    line = pool.submit(server.translate, [Item("a line")])
    wait_until(lambda: len(world.batches) > cores)
    assert world.batches[cores:] == [["a line"]]
    world.decoding.set()
    assert [result.translations[0].text for result in large.result()] == document()
    assert line.result()[0].translations[0].text == "a line"
    assert len(paragraph.result()) == 10
    assert sum(map(len, world.batches)) == 211


def test_a_lone_document_uses_every_worker(fake_server, world, pool):
    server = fake_server({"model": "one", "load": True}, cores=3)
    world.decoding.clear()
    pool.submit(server.translate, [Item(text) for text in document()])
    wait_until(lambda: len(world.batches) == 3)
    assert server.models[0].status().queued == 200 - sum(map(len, world.batches))


def test_a_failed_batch_fails_only_the_guilty_request(busy, world, pool):
    good, bad = enqueue(busy, pool, ["good"]), enqueue(busy, pool, ["poison"])
    world.decoding.set()
    assert good.result()[0].translations[0].text == "good"
    assert isinstance(bad.exception(), EngineError)


def test_a_batch_that_does_not_fit_is_freed_and_then_halved(fake_server, world):
    world.rows_that_fit = 3
    server = fake_server({"model": "one"})
    assert server.run([{"src": text} for text in document(12)])[0] == document(12)
    assert [len(batch) for batch in world.batches] == [12, 6, 3, 3, 6, 3, 3]


def test_a_request_that_ends_early_drops_its_sentences(busy, world, pool):
    gone = []

    def check():
        if gone:
            raise ClientGoneError

    leaving = enqueue(busy, pool, document(), Call(check=check))
    gone.append(True)
    assert isinstance(leaving.exception(), ClientGoneError)
    for call in (Call(deadline=time.monotonic() + 0.1), Call(stall_timeout=0.1)):
        with pytest.raises(DeadlineError):
            busy.translate([Item(text) for text in document()], call)
    world.decoding.set()
    busy.translate([Item("next")])
    assert world.batches == [["held"], ["next"]]


def test_a_stream_starts_small(fake_server, world):
    server = fake_server({"model": "one"})
    pieces = server.stream([Item(text) for text in document()], Call(streaming=True))
    assert [piece.text for piece in pieces] == document()
    assert sorted(world.batches[0]) == document(4)


def test_a_stream_runs_only_so_far_ahead_of_its_reader(fake_server, world):
    server = fake_server({"model": "one"})
    pieces = server.stream([Item(text) for text in document()], Call(streaming=True))
    next(pieces)
    server.translate([Item("other")])
    assert server.models[0].status().queued == 196
    assert [piece.text for piece in pieces] == document()[1:]


def test_the_cache_is_bounded_and_keyed_on_options(fake_server, world):
    server = fake_server({"model": "one", "cache_size": 2}, {"model": "one", "cache_size": 0})

    def decoded(*items):
        world.batches.clear()
        server.run(list(items))
        return [text for batch in world.batches for text in batch]

    assert decoded({"src": "x"}, {"src": "y"}, {"src": "x"}) == ["x", "y"]
    assert decoded({"src": "x"}) == []
    assert decoded({"src": "x", "opt": {"beam_size": 2}}) == ["x"]
    assert decoded({"src": "x"}, {"src": "y"}) == ["y"]
    assert decoded({"id": 1, "src": "x"}, {"id": 1, "src": "x"}) == ["x", "x"]
    sampled = {"src": "z", "opt": {"random_sampling_topk": 5}}
    assert decoded(sampled) + decoded(sampled) == ["z", "z"]


@pytest.mark.parametrize(
    ("cores", "batches", "threads", "idle", "next_threads"),
    [(2, 1, 1, 1, 2), (2, 1, 2, 0, 2), (2, 1, 2, -1, 1), (2, 2, 2, 9, 1), (16, 2, 1, 14, 4)],
)
def test_a_batch_borrows_only_idle_cores(cores, batches, threads, idle, next_threads):
    assert share(cores, batches, threads, lambda: idle) == next_threads
