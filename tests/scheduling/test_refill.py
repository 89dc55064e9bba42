"""`Batch.refill`, as an engine that adds rows midway sees it."""

import queue
from contextlib import closing

import pytest

from tests.support.stand_in import wait_until
from translator_server.engines.base import Hypothesis, Sentence
from translator_server.messages import Call, Decoding
from translator_server.scheduling.batcher import Batcher
from translator_server.scheduling.ticket import Ticket
from translator_server.telemetry.meter import Meter

GREEDY, BEAM = Decoding(), Decoding(beam_size=4)


class HandOver:
    """An engine that hands each batch to the test, and ends it when the test says how."""

    workers, spare_worker, batch_tokens, batch_rows = 1, False, 100, 64

    def __init__(self):
        self.batches, self.endings = queue.Queue(), queue.Queue()

    def translate(self, batch):
        self.batches.put(batch)
        if error := self.endings.get(timeout=30):
            raise error


@pytest.fixture
def engine():
    return HandOver()


@pytest.fixture
def batcher(engine):
    with closing(Batcher(engine)) as batcher:
        yield batcher


@pytest.fixture
def request_for(batcher, engine):
    tickets = []

    def submit(*words, options=GREEDY):
        tickets.append(Ticket(batcher, Call(), Meter("refill")))
        return tickets[-1], tickets[-1].decode([Sentence((w,), (), 9, options) for w in words])

    yield submit
    for ticket in tickets:
        ticket.close()
    engine.endings.put(None)


@pytest.fixture
def batch(engine, request_for):
    request_for("first")
    return engine.batches.get(timeout=30)


def words(rows):
    return {row: sentence.tokens[0] for row, sentence in rows.items()}


def test_added_rows_get_new_numbers_and_reach_their_own_requests(batch, request_for, batcher):
    assert batch.refill(5) == {}
    (_, long), (_, short) = request_for("a", "b", "c"), request_for("x")
    assert words(batch.refill(3)) == {1: "a", 2: "b", 3: "x"}
    assert batcher.queued() == 1
    assert words(batch.refill(3)) == {4: "c"}
    for row in (4, 3, 2, 1):
        batch.finish(row, [Hypothesis((str(row),), 0.0)])
    assert [best.tokens[0] for (best,) in long] == ["1", "2", "4"]
    assert [best.tokens[0] for (best,) in short] == ["3"]


def test_an_urgent_refill_takes_only_small_requests(batch, request_for):
    request_for(*"abcdefgh")
    request_for("line")
    assert words(batch.refill(9, urgent_only=True)) == {1: "line"}
    assert words(batch.refill(1)) == {2: "a"}
    assert (batch.urgent(1), batch.urgent(2)) == (True, False)


def test_a_batch_gets_no_more_once_other_options_are_next_in_turn(batch, request_for):
    beam, _ = request_for("beam", options=BEAM)
    request_for("greedy")
    assert batch.refill(9) == {}
    beam.close()
    assert words(batch.refill(9)) == {1: "greedy"}


def test_a_request_that_has_gone_is_neither_added_nor_wanted(batch, request_for):
    ticket, _ = request_for("a", "b")
    assert words(batch.refill(1)) == {1: "a"}
    ticket.close()
    assert (batch.wanted(0), batch.wanted(1), batch.refill(9)) == (True, False, {})


def test_added_rows_are_retried_after_a_failure_in_a_batch_that_takes_no_more(
    batch, engine, request_for, batcher
):
    _, added = request_for("added")
    batch.refill(1)
    batch.finish(0, [Hypothesis((), 0.0)])
    other, _ = request_for("other")
    batch.refill(1)
    request_for("waiting")
    engine.endings.put(RuntimeError("one of them is poison"))
    retry = engine.batches.get(timeout=30)
    assert ([each.tokens for each in retry.sentences], retry.refill(9)) == ([("added",)], {})
    retry.finish(0, [Hypothesis(("done",), 0.0)])
    assert next(added)[0].tokens == ("done",)
    other.close()
    engine.endings.put(None)
    engine.endings.put(None)
    wait_until(lambda: not batcher.queued())
