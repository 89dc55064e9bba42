"""Requests and lists while a model's languages are not known yet."""

import time

import pytest

from tests.support.stand_in import wait_until
from translator_server.errors import DeadlineError, LoadError, UnsupportedLanguageError
from translator_server.messages import Call, Item
from translator_server.models import inspector

HEALTHY = {"model": "one", "source": "en", "target": "de", "load": True}
ON_HUB = {"model": "hub-model", "name": "far"}


def model_for(server, target, seconds=30):
    call = Call(deadline=time.monotonic() + seconds)
    return server.translate([Item("hello", target=target)], call)[0].model_id


def targets(server):
    return [model["languages"]["targets"] for model in server.list_models()]


def test_nothing_waits_for_a_hub_that_never_answers(fake_server, world, pool, monkeypatch):
    world.hub_answers.clear()
    server = fake_server(HEALTHY, ON_HUB)
    assert model_for(server, "de") == 0
    monkeypatch.setattr(inspector, "FIRST_WAIT_SECONDS", 1000)
    server = fake_server(HEALTHY, ON_HUB)
    lists = [pool.submit(targets, server) for _ in range(50)]
    wait_until(lambda: sum(each.done() for each in lists) >= 42)
    assert {str(each.result()) for each in lists if each.done()} == {"[['de'], []]"}
    assert world.hub_calls <= 2
    with pytest.raises(DeadlineError):
        model_for(server, "fr", seconds=0.05)
    world.hub_answers.set()
    assert model_for(server, "fr") == 1


def test_a_hub_that_was_down_is_asked_again_by_a_request_that_needs_it(fake_server, world):
    world.hub_is_up = False
    server = fake_server(HEALTHY, ON_HUB)
    assert targets(server) == [["de"], []]
    with pytest.raises(UnsupportedLanguageError, match="model far could not be read"):
        model_for(server, "fr")
    world.hub_is_up = True
    assert model_for(server, "fr") == 1


def test_lists_ask_a_hub_that_is_down_again_after_a_pause(fake_server, world):
    world.hub_is_up = False
    server = fake_server(ON_HUB)
    assert [targets(server) for _ in range(20)] == [[[]]] * 20
    assert world.hub_calls == 1
    world.hub_is_up, world.now = True, inspector.FIRST_PAUSE_SECONDS
    wait_until(lambda: targets(server) == [["fr", "ro"]])
    world.now += 10_000
    assert (targets(server), world.hub_calls) == ([["fr", "ro"]], 2)


@pytest.mark.parametrize("pair", [{}, {"source": "en", "target": "ro"}])
def test_a_lone_model_that_cannot_be_read_says_why(fake_server, world, pair):
    world.hub_is_up = False
    server = fake_server(ON_HUB | pair)
    with pytest.raises(LoadError, match="hub is down"):
        model_for(server, "fr")
    world.hub_is_up = True
    assert server.translate([Item("hello", target="fr")])[0].target == "fr"
