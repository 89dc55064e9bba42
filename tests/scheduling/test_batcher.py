"""The queue, on an engine that runs whole batches and blocks on command."""

import time

import pytest

from tests.support.stand_in import FakeEngine, wait_until
from translator_server.errors import BadRequestError, ClientGoneError, DeadlineError, EngineError
from translator_server.messages import Call, Item


@pytest.fixture
def busy(fake_server, world, pool, monkeypatch):
    """A server whose only worker is held in a batch."""
    monkeypatch.setattr(FakeEngine, "spare_workers", 0)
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
    return [f"this is line {n}" for n in range(size)]


def test_waiting_requests_share_a_batch(busy, world, pool):
    futures = {text: enqueue(busy, pool, [text]) for text in ("one", "two", "three")}
    world.decoding.set()
    assert all(f.result()[0].translations[0].text == text for text, f in futures.items())
    assert world.batches[1:] == [["one", "two", "three"]]


def test_a_line_does_not_wait_behind_a_document(busy, world, pool):
    futures = [enqueue(busy, pool, document()), enqueue(busy, pool, ["just this"])]
    world.decoding.set()
    assert [result.translations[0].text for result in futures[0].result()] == document()
    assert ["just this"] in world.batches[1:3]


def test_callers_take_turns_before_a_callers_requests_do(busy, world, pool):
    for name in "abc":
        enqueue(busy, pool, [f"{name} " * 30], Call(caller="greedy"))
    last = enqueue(busy, pool, ["z " * 30], Call(caller="modest"))
    world.decoding.set()
    last.result()
    assert [text[0] for text in world.batches[1]] == ["a", "z"]


@pytest.mark.parametrize("cores", [1, 2])
def test_only_a_line_gets_the_spare_worker_beside_a_document(fake_server, world, pool, cores):
    server = fake_server({"model": "one", "load": True}, cores=cores)
    world.decoding.clear()
    large = pool.submit(server.translate, [Item(text) for text in document()])
    wait_until(lambda: len(world.batches) == cores)
    # This is one sentence, but its beam makes it cost as much as a document.
    costly = pool.submit(server.translate, [Item("word " * 20, opt={"beam_size": 32})])
    wait_until(lambda: server.models[0].status().queued + sum(map(len, world.batches)) == 201)
    line = pool.submit(server.translate, [Item("a line")])
    wait_until(lambda: len(world.batches) > cores)
    assert world.batches[cores:] == [["a line"]]
    world.decoding.set()
    assert [result.translations[0].text for result in large.result()] == document()
    assert line.result()[0].translations[0].text == "a line"
    assert len(costly.result()) == 1
    assert sum(map(len, world.batches)) == 202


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


@pytest.mark.parametrize(
    ("opt", "remedy"),
    [
        ({"min_length": 1024, "max_length": 4096, "max_length_ratio": 0}, "max_length to 320"),
        ({"min_length": 300, "max_length": 300, "max_length_ratio": 0}, "min_length to 128"),
        ({"random_sampling_topk": -1, "max_length_ratio": 1000}, "max_length to 320"),
    ],
)
def test_a_search_that_costs_too_much_is_refused_before_it_runs(fake_server, world, opt, remedy):
    costly = {"n_best": 32, **opt}
    server = fake_server({"model": "one"}, {"model": "one", "opt": costly})
    with pytest.raises(BadRequestError, match=remedy):
        server.run([{"src": "fine"}, {"src": "costly", "opt": costly}])
    assert not world.batches
    assert server.run([{"src": "word " * 100, "opt": {"n_best": 32}}])[2] == 32
    assert server.run([{"id": 1, "src": "the config may"}])[2] == 32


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
    assert sum(map(len, world.batches)) == 4 + 1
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
