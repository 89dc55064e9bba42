"""No request takes more than its share: not by what it makes, and not by waiting for a model."""

import asyncio
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.stand_in import wait_until
from translator_server.web import share
from translator_server.web.context import service

TRANSLATE = "/translator/translate"
HOOKED = {"model": "one", "preprocess": ["test_hooks.act"], "postprocess": ["test_hooks.act"]}


@pytest.fixture
def hooks(monkeypatch):
    """Its hook hangs for an item with the key "hang", and raises what "raise" names."""
    errors = {"interrupt": KeyboardInterrupt, "cancel": asyncio.CancelledError, "exit": SystemExit}

    def act(item, model):
        module.calls += 1
        if "hang" in item:
            assert module.go_on.wait(30)
        if "raise" in item:
            raise errors[item["raise"]]
        return item

    module = SimpleNamespace(act=act, go_on=threading.Event(), calls=0)
    monkeypatch.setitem(sys.modules, "test_hooks", module)
    yield module
    module.go_on.set()


def post(app, body, path=TRANSLATE, **headers):
    return app.test_client().post(path, json=body, headers=headers)


def settled(app, requests):
    """Wait until each request is either refused or admitted. Return how many were admitted."""
    admission = service(app).admission
    wait_until(lambda: admission.active_translations + refused(requests) == len(requests))
    time.sleep(0.1)
    return len(requests) - refused(requests)


def refused(requests):
    return sum(each.done() and each.result().status_code == 429 for each in requests)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (TRANSLATE, [{"src": "\x7f" * 200_000, "opt": {"n_best": 32}}]),
        (TRANSLATE, [{"src": ""}] * 9_999 + [{"src": "a", "opt": {"n_best": 32}}]),
        (TRANSLATE, [{"src": "x" * 1_000_000, "id": 1}]),
        (TRANSLATE, [{"src": "x" * 1_000_000, "id": 2}]),
        (f"{TRANSLATE}/stream", [{"src": "x" * 1_000_000, "opt": {"n_best": 32}}]),
        ("/translate", {"q": "x" * 1_000_000, "target": "de", "alternatives": 31}),
    ],
    ids=["text", "items", "model's", "CTranslate2's", "stream", "alternatives"],
)
def test_ranks_times_text_is_refused_before_any_work(fake_client, world, path, body):
    client = fake_client(
        {"model": "one"},
        {"model": "one", "opt": {"n_best": 32}},
        {"model": "one", "ct2_translate_batch_args": {"num_hypotheses": 32, "beam_size": 32}},
    )
    reply = client.post(path, json=body)
    assert reply.status_code == 413 and "32 translations of every text" in reply.json["error"]
    assert not world.engines


def test_a_reply_that_outgrows_its_sources_is_refused_as_it_is_written(fake_client, world):
    (world.folder / "wordy").write_text("x" * 3_000_000)
    client = fake_client({"model": "one"}, {"model": "wordy"})
    items = [{"src": "a", "opt": {"n_best": 32}}, {"src": "b", "id": 1}]
    assert client.post(TRANSLATE, json=items).status_code == 413


def test_a_reply_that_is_written_in_steps_is_whole(fake_client):
    items = [{"src": f"n{number}"} for number in range(100)]
    reply = fake_client().post(TRANSLATE, json=[*items, {"src": "é", "opt": {"n_best": 3}}])
    texts = [item["src"] for item in items] + ["é"]
    assert [[entry["tgt"] for entry in rank] for rank in reply.json] == [texts] * 3
    assert reply.data.isascii()


@pytest.mark.parametrize(
    "items",
    [
        [{"src": ""}] * 30 + [{"src": "hello", "opt": {"n_best": 32}}],
        [{"src": "Go.\n" * 900}],
        [{"src": "Go." + "<br>" * 4500, "format": "html"}],
    ],
    ids=["ranks", "sentences", "tags"],
)
def test_small_bodies_that_make_much_count_as_large_ones(
    fake_client, world, pool, monkeypatch, items
):
    monkeypatch.setattr(share, "MAX_ITEMS", 600)
    app = fake_client({"model": "one", "text": "document"}).application
    world.decoding.clear()
    requests = [pool.submit(post, app, items) for _ in range(5)]
    wait_until(lambda: refused(requests))
    line = pool.submit(post, app, [{"src": "hello"}])
    world.decoding.set()
    assert {each.result().status_code for each in requests} == {200, 429}
    assert line.result().status_code == 200


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (TRANSLATE, [{"src": "a"}] * 100 + [{"src": 5}]),
        ("/v2/translate", {"text": ["a"] * 100, "target_lang": "xx"}),
        ("/translate", {"q": ["a"] * 100, "target": "xx"}),
    ],
)
def test_a_pass_over_the_items_stops_at_the_deadline(fake_client, path, body):
    app = fake_client({"model": "one", "source": "en", "target": "de"}).application
    assert post(app, body, path).status_code == 400
    assert post(app, body, path, **{"X-Request-Timeout": "1e-9"}).status_code == 504


def test_the_waiters_for_a_hook_that_hangs_give_up_and_leave_slots_to_others(
    fake_client, hooks, pool
):
    app = fake_client(HOOKED, {"model": "two"}, limits={"max_concurrent_requests": 8}).application
    late = post(app, [{"src": "a", "hang": 1}] * 2, **{"X-Request-Timeout": "0.3"})
    assert late.status_code == 504
    waiters = [pool.submit(post, app, [{"src": "b"}]) for _ in range(12)]
    assert 1 <= settled(app, waiters) <= 6
    assert post(app, [{"src": "c", "id": 1}]).status_code == 200
    admitted = settled(app, waiters)
    hooks.go_on.set()
    assert [each.result().status_code for each in waiters].count(200) == admitted
    # The request that gave up ran no further hook.
    assert hooks.calls == 1 + 2 * admitted


def test_a_hook_that_hangs_is_named_at_the_stall_timeout_and_a_reload_replaces_it(
    fake_client, hooks
):
    client = fake_client(HOOKED, limits={"request_timeout": 0.3})
    reply = client.post(TRANSLATE, json=[{"src": "a", "hang": 1}])
    assert reply.status_code == 504 and "hook" in reply.json["error"]
    assert client.post("/translator/reload_model/0").status_code == 200
    assert client.post(TRANSLATE, json=[{"src": "a"}] * 200).status_code == 200


@pytest.mark.parametrize("error", ["interrupt", "cancel", "exit"])
def test_whatever_a_hook_raises_is_its_own_failure(fake_client, hooks, error):
    client = fake_client(HOOKED)
    reply = client.post(TRANSLATE, json=[{"src": "a", "raise": error}])
    assert (reply.status_code, reply.json["code"]) == (500, "hook_failed")
    assert client.post(TRANSLATE, json=[{"src": "a"}]).status_code == 200


def test_a_hook_whose_import_is_interrupted_fails_the_load(fake_client, tmp_path, monkeypatch):
    (tmp_path / "interrupted.py").write_text("raise KeyboardInterrupt")
    monkeypatch.syspath_prepend(tmp_path)
    client = fake_client({"model": "one", "preprocess": ["interrupted.hook"]})
    assert client.post(TRANSLATE, json=[{"src": "a"}]).json["code"] == "load_failed"


@pytest.mark.parametrize("waits_for", ["loads", "languages"])
def test_however_many_downloads_hang_a_loaded_model_serves(fake_client, world, pool, waits_for):
    healthy = {"model": "one", "load": True, "source": "en", "target": "de"}
    world.hub_answers.clear()
    lazy = [{"model": f"hub{number}"} for number in range(4)]
    app = fake_client(healthy, *lazy, limits={"max_concurrent_requests": 16}).application
    world.loading.clear()
    items = [{"id": 1 + n % 4} if waits_for == "loads" else {"target": "fr"} for n in range(40)]
    waiters = [pool.submit(post, app, [{"src": "a", **item}]) for item in items]
    assert 1 <= settled(app, waiters) <= 14
    assert post(app, [{"src": "c"}]).status_code == 200
    world.loading.set()
    world.hub_answers.set()
    assert {each.result().status_code for each in waiters} == {200, 429}


def test_the_waiters_for_a_load_leave_room_for_a_large_body(fake_client, world, pool):
    models = [{"model": "one", "load": True}, {"model": "two"}]
    app = fake_client(*models, limits={"max_body_bytes": 20_000}).application
    world.loading.clear()
    waiters = [pool.submit(post, app, [{"src": "x" * 19_000, "id": 1}]) for _ in range(4)]
    wait_until(lambda: refused(waiters) == 1)
    assert post(app, [{"src": "x" * 19_000}]).status_code == 200
