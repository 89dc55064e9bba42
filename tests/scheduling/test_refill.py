"""`Batch.refill`, as an engine that adds rows midway sees it."""

import queue
from concurrent.futures import wait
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

    workers, spare_workers, batch_tokens, batch_rows = 1, 0, 100, 64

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

    def submit(*words, options=GREEDY, caller=""):
        tickets.append(Ticket(batcher, Call(caller=caller), Meter("refill")))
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


def test_a_batch_takes_other_options_in(batch, request_for):
    request_for("beam", options=BEAM)
    request_for("greedy")
    assert words(batch.refill(9)) == {1: "beam", 2: "greedy"}


def test_a_document_lets_as_much_pass_as_it_took_and_then_has_a_turn(batch, request_for):
    request_for(*["document"] * 600)
    assert len(batch.refill(3)) == 3
    order = []
    for _ in range(5):
        request_for("line")
        order += words(batch.refill(1)).values()
    assert order == ["line", "line", "line", "document", "line"]


def test_callers_take_turns_over_many_refills(batch, request_for):
    for _ in range(9):
        request_for("many", caller="one")
    request_for(*["few"] * 3, caller="other")
    order = [word for _ in range(6) for word in words(batch.refill(1)).values()]
    assert order == ["many", "few"] * 3


class Stepping(HandOver):
    workers, spare_workers, batch_tokens, batch_rows = 2, 2, 1, 1


def test_large_batches_lend_a_core_to_a_line_and_take_turns_on_the_other(pool):
    engine = Stepping()
    with closing(Batcher(engine)) as batcher:
        tickets = [Ticket(batcher, Call(), Meter("refill")) for _ in range(2)]
        tickets[0].decode([Sentence(("word",), (), 9, GREEDY)] * 600)
        first, second = (engine.batches.get(timeout=30) for _ in range(2))
        assert len(first.refill(1)) == len(second.refill(1)) == 1

        tickets[1].decode([Sentence(("line",), (), 9, GREEDY)])
        line = engine.batches.get(timeout=30)
        first_step = pool.submit(first.refill, 0)
        assert not wait([first_step], timeout=0.1).done
        second_step = pool.submit(second.refill, 0)
        first_step.result(timeout=30)
        assert not wait([second_step], timeout=0.1).done

        line.finish(0, [Hypothesis((), 0.0)])
        for ticket in tickets:
            ticket.close()
        for _ in range(3):
            engine.endings.put(None)
        second_step.result(timeout=30)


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
