"""Neither a key nor a model that hangs can shut the others out."""

import asyncio
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from tests.support.stand_in import wait_until
from translator_server.config.schema import Limits
from translator_server.errors import OverloadedError
from translator_server.web.admission import Admission, Slot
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


def fill(admission, key=None, model=None, weight=0, pool="translate"):
    """Admit equal requests until one is refused, and return how many got in."""
    for count in range(1000):
        slot = Slot(pool, Limits(), weight, key)
        try:
            admission.admit(slot)
            if model:
                admission.move_to_model(slot, model)
        except OverloadedError:
            admission.release(slot)
            return count
    return 1000


@pytest.mark.parametrize(
    ("crowds", "admitted"),
    [
        ([{}, {"key": "a"}, {"pool": "admin"}, {"pool": "unauthorized"}], [256, 0, 16, 1000]),
        ([{"key": key} for key in "abcde"], [192, 48, 12, 3, 1]),
        ([{"model": model} for model in "abc"], [224, 28, 3]),
        ([{"key": "a", "model": "m"}, {"key": "b", "model": "m"}], [192, 32]),
        ([{"key": "a", "weight": 1}, {"key": "b", "weight": 1}, {"weight": 0.1}], [3, 1, 0]),
        ([{"weight": 1}, {}], [4, 252]),
    ],
    ids=["pools", "keys", "models", "two keys on a model", "bytes", "small bodies"],
)
def test_a_holder_leaves_room_for_the_next(crowds, admitted):
    admission = Admission()
    assert [fill(admission, **crowd) for crowd in crowds] == admitted


def test_a_pivot_counts_for_the_model_that_it_is_at_and_may_go_back():
    admission = Admission()
    pivot = admission.admit(Slot("translate", Limits(), 0))
    admission.move_to_model(pivot, "first")
    admission.move_to_model(pivot, "second")
    assert fill(admission, model="first") == 223
    admission.move_to_model(pivot, "first")


def test_the_waiters_for_a_hook_that_hangs_give_up_and_leave_slots_to_others(
    fake_client, hooks, pool
):
    app = fake_client(HOOKED, {"model": "two"}, limits={"max_concurrent_requests": 8}).application
    late = post(app, [{"src": "a", "hang": 1}] * 2, **{"X-Request-Timeout": "0.3"})
    assert late.status_code == 504
    waiters = [pool.submit(post, app, [{"src": "b"}]) for _ in range(12)]
    assert settled(app, waiters) == 7
    assert post(app, [{"src": "c", "id": 1}]).status_code == 200
    hooks.go_on.set()
    assert [each.result().status_code for each in waiters].count(200) == 7
    # The request that gave up ran no further hook.
    assert hooks.calls == 1 + 2 * 7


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
def test_while_downloads_hang_a_loaded_model_serves(fake_client, world, pool, waits_for):
    healthy = {"model": "one", "load": True, "source": "en", "target": "de"}
    world.hub_answers.clear()
    lazy = [{"model": f"hub{number}"} for number in range(2)]
    app = fake_client(healthy, *lazy, limits={"max_concurrent_requests": 16}).application
    world.loading.clear()
    items = [{"id": 1 + n % 2} if waits_for == "loads" else {"target": "fr"} for n in range(40)]
    waiters = [pool.submit(post, app, [{"src": "a", **item}]) for item in items]
    assert 1 <= settled(app, waiters) <= 15
    assert post(app, [{"src": "c"}]).status_code == 200
    world.loading.set()
    world.hub_answers.set()
    assert {each.result().status_code for each in waiters} == {200, 429}


def test_the_waiters_for_a_load_leave_room_for_a_large_body(fake_client, world, pool):
    models = [{"model": "one", "load": True}, {"model": "two"}]
    app = fake_client(*models, limits={"max_body_bytes": 20_000}).application
    world.loading.clear()
    waiters = [pool.submit(post, app, [{"src": "x" * 19_000, "id": 1}]) for _ in range(4)]
    assert 1 <= settled(app, waiters) <= 3
    assert post(app, [{"src": "x" * 19_000}]).status_code == 200
