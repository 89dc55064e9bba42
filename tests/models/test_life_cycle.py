"""A model's life, on a stand-in engine and a stand-in GPU."""

import time

import pytest

from tests.support.stand_in import wait_until
from translator_server.errors import (
    BadRequestError,
    ConflictError,
    DeadlineError,
    EngineError,
    LoadError,
    NotFoundError,
    UnavailableError,
)
from translator_server.messages import Call, Item
from translator_server.models.copies import MB, SERVER_BYTES, WORK_BYTES


def say(server, text="hello", model=0):
    return server.run([{"id": model, "src": text}])[0][0]


def state(server, model=0):
    return server.models[model].status().state


def test_a_model_loads_at_the_start_or_on_its_first_request(fake_server):
    server = fake_server({"model": "one", "load": True}, {"model": "two"})
    assert [state(server, 0), state(server, 1)] == ["ready", "unloaded"]
    assert say(server, model=1) == "hello"
    assert server.models[1].loaded


def test_requests_wait_for_one_load(fake_server, world, pool):
    server = fake_server({"model": "one"})
    world.loading.clear()
    waiting = [pool.submit(say, server, f"text {n}") for n in range(20)]
    wait_until(lambda: all(each.running() for each in waiting) and state(server) == "loading")
    world.loading.set()
    assert [each.exception() for each in waiting] == [None] * 20
    assert len(world.engines) == 1


def test_a_request_gives_up_on_a_load_at_its_deadline(fake_server, world):
    server = fake_server({"model": "one"})
    world.loading.clear()
    with pytest.raises(DeadlineError):
        server.translate([Item("hello")], Call(deadline=time.monotonic() + 0.05))
    world.loading.set()
    wait_until(lambda: state(server) == "ready")


def test_a_failed_load_is_a_state_and_is_tried_again(fake_server, world):
    server = fake_server({"model": "missing", "load": True}, {"model": "two", "load": True})
    assert state(server) == "failed"
    assert "missing is not a model" in server.list_models()[0]["error"]
    assert server.why_not_ready() is None
    with pytest.raises(LoadError, match="missing is not a model"):
        say(server)
    assert say(server, model=1) == "hello"
    (world.folder / "missing").touch()
    assert say(server) == "hello"
    assert "error" not in server.list_models()[0]


def test_not_ready_while_every_eager_model_has_failed(fake_server):
    server = fake_server({"model": "missing", "load": True}, {"model": "two"})
    assert "No model has loaded" in server.why_not_ready()


def test_an_unload_lets_a_request_finish_and_a_newcomer_take_the_copy_up(fake_server, world, pool):
    server = fake_server({"model": "one", "load": True})
    world.decoding.clear()
    first = pool.submit(say, server, "first")
    wait_until(lambda: world.batches)
    server.unload_model(0)
    assert (state(server), world.live()) == ("unloaded", [("one", "cpu", "running")])
    second = pool.submit(say, server, "second")
    wait_until(lambda: state(server) == "ready")
    world.decoding.set()
    assert (first.result(), second.result(), len(world.engines)) == ("first", "second", 1)
    server.unload_model(0)
    assert world.live() == []


def test_an_unload_during_a_load_still_serves_those_who_wait(fake_server, world, pool):
    server = fake_server({"model": "one"})
    world.loading.clear()
    request = pool.submit(say, server)
    wait_until(lambda: state(server) == "loading")
    server.unload_model(0)
    world.loading.set()
    assert request.result() == "hello"
    wait_until(lambda: not world.live())
    assert state(server) == "unloaded"


def test_clones_share_weights_and_never_reuse_an_id(fake_server, world):
    server = fake_server({"id": 4, "model": "one", "load": True, "timeout": 9})
    clone, _ = server.clone_model(4, {"n_best": 2})
    assert (clone, len(world.engines), server.models[clone].config.timeout) == (5, 1, 9)
    assert server.run([{"id": clone, "src": "x"}])[:3] == (["x", "x"], [-1.0, -2.0], 2)
    server.unload_model(4)
    assert world.live() == [("one", "cpu", "running")]
    server.delete_model(clone)
    assert world.live() == []
    assert server.clone_model(4)[0] == 6
    with pytest.raises(NotFoundError):
        say(server, model=clone)
    with pytest.raises(ConflictError, match="not a clone"):
        server.delete_model(4)


@pytest.mark.parametrize("opt", [{"models": "/etc/passwd"}, {"beam_size": 0}, {"beam_size": 13}])
def test_a_bad_clone_leaves_nothing_behind(fake_server, opt):
    server = fake_server({"model": "one"})
    with pytest.raises(BadRequestError, match=next(iter(opt))):
        server.clone_model(0, opt)
    assert list(server.models) == [0]


def test_the_number_of_clones_is_bounded(fake_server, monkeypatch):
    monkeypatch.setattr("translator_server.registry.server.MAX_CLONES", 1)
    server = fake_server({"model": "one"})
    server.clone_model(0)
    with pytest.raises(ConflictError, match="clones"):
        server.clone_model(0)


def test_moves_between_cpu_and_gpu(fake_server, world):
    world.gpus = 2
    server = fake_server({"model": "one", "load": True})
    model = server.models[0]
    model.to_gpu(1)
    assert world.live() == [("one", "cuda:1", "running")]
    model.to_cpu()
    assert (state(server), model.loaded) == ("parked", True)
    assert world.live() == [("one", "cuda:1", "parked")]
    assert say(server) == "hello"
    assert (world.live(), len(world.engines)) == ([("one", "cuda:1", "running")], 2)
    model.to_cpu(stay=True)
    model.unload()
    assert say(server) == "hello"
    assert world.live() == [("one", "cpu", "running")]


def test_a_shared_copy_is_parked_only_when_all_its_models_are(fake_server, world):
    world.gpus = 1
    server = fake_server({"model": "one", "device": "auto"})
    clone, _ = server.clone_model(0)
    say(server)
    server.models[0].to_cpu()
    assert world.live() == [("one", "cuda:0", "running")]
    server.models[clone].to_cpu()
    assert world.live() == [("one", "cuda:0", "parked")]
    server.clone_model(0, {"gpu": -1})
    assert world.live()[1] == ("one", "cpu", "running")


def test_a_failed_move_leaves_the_model_serving(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    with pytest.raises(ConflictError, match="No GPU"):
        server.models[0].to_gpu()
    world.gpus, world.broken_devices = 1, {"cuda:0"}
    with pytest.raises(LoadError, match="cuBLAS"):
        server.models[0].to_gpu()
    assert (state(server), world.live()) == ("ready", [("one", "cpu", "running")])


def test_auto_falls_back_to_the_cpu_and_a_named_gpu_does_not(fake_server, world):
    world.gpus, world.broken_devices = 1, {"cuda:0"}
    server = fake_server({"model": "one", "device": "auto"}, {"model": "one", "opt": {"gpu": 0}})
    assert say(server) == "hello"
    assert server.models[0].status().device == "cpu"
    with pytest.raises(LoadError, match="cuBLAS"):
        say(server, model=1)


@pytest.mark.parametrize(("action", "after"), [("unload", "unloaded"), ("to_cpu", "parked")])
def test_idle_timeouts_count_from_the_end_of_a_request(fake_server, world, pool, action, after):
    world.gpus = 1
    server = fake_server({"model": "one", "device": "cuda", "timeout": 10, "on_timeout": action})
    world.decoding.clear()
    request = pool.submit(say, server)
    wait_until(lambda: world.batches)
    world.now = 100
    server.models[0].sweep()
    world.decoding.set()
    request.result()
    world.now = 109
    server.models[0].sweep()
    assert state(server) == "ready"
    world.now = 110
    wait_until(lambda: state(server) == after)
    assert say(server) == "hello"


def test_a_move_waits_only_so_long_for_a_load(fake_server, world, pool):
    world.gpus = 1
    server = fake_server({"model": "one"}, limits={"lock_timeout": 0.2})
    world.loading.clear()
    world.on_prepare = (begun := []).append
    pool.submit(say, server)
    wait_until(lambda: begun)
    with pytest.raises(UnavailableError, match="lock_timeout"):
        server.models[0].to_gpu()


def test_an_engine_that_keeps_failing_is_replaced(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    for _ in range(3):
        with pytest.raises(EngineError):
            say(server, "poison")
    wait_until(lambda: [engine.state for engine in world.engines] == ["closed", "running"])
    assert say(server) == "hello"


def budgeted(fake_server, world):
    world.weight_bytes = 100 * MB
    budget = (SERVER_BYTES + 2 * (world.weight_bytes + WORK_BYTES)) // MB
    return fake_server(*({"model": name} for name in "xyz"), limits={"memory_mb": budget})


def test_a_budget_unloads_the_least_recently_used(fake_server, world):
    server = budgeted(fake_server, world)
    for model in (0, 1, 0, 2):
        say(server, model=model)
    assert [name for name, *_ in world.live()] == ["x", "z"]


def test_a_budget_holds_and_fails_no_request(fake_server, world, pool):
    server = budgeted(fake_server, world)
    texts = list(pool.map(lambda n: say(server, f"text {n}", n % 3), range(300)))
    assert texts == [f"text {n}" for n in range(300)]
    assert world.most_engines_at_once == 2


def test_weights_beyond_the_budget_are_refused(fake_server, world):
    world.weight_bytes = 200 * MB
    with pytest.raises(LoadError, match="memory_mb"):
        say(fake_server({"model": "one"}, limits={"memory_mb": 100}))


def test_no_request_fails_while_the_model_is_juggled(fake_server, world, pool):
    world.gpus = 1
    server = fake_server({"model": "one", "cache_size": 0}, cores=2)
    model = server.models[0]

    def client(number):
        return [say(server, f"{number} {n}") == f"{number} {n}" for n in range(40)]

    clients = [pool.submit(client, number) for number in range(32)]
    while not all(each.done() for each in clients):
        clone, _ = server.clone_model(0)
        for step in (model.unload, model.to_gpu, model.to_cpu, model.reload):
            step()
        server.delete_model(clone)
        model.to_cpu(stay=True)
    assert all(all(each.result()) for each in clients)


def test_a_clone_for_a_gpu_that_is_not_there_is_a_conflict(fake_server):
    server = fake_server({"model": "one"})
    with pytest.raises(ConflictError, match="No GPU"):
        server.clone_model(0, {"gpu": 0})
    with pytest.raises(BadRequestError, match="gpu"):
        server.clone_model(0, {"gpu": False})


def test_a_parked_model_wakes_as_it_was_with_no_file(fake_server, world):
    world.gpus = 1
    server = fake_server({"model": "one", "device": "cuda"})
    say(server)
    (world.folder / "one").unlink()
    for wake in (lambda: say(server), server.models[0].to_gpu, server.models[0].load):
        server.models[0].to_cpu()
        assert world.live() == [("one", "cuda:0", "parked")]
        wake()
        assert (state(server), world.live()) == ("ready", [("one", "cuda:0", "running")])
    # The sentence cache has outlived the parks.
    assert (len(world.engines), world.batches) == (1, [["hello"]])


def test_a_model_that_cannot_wake_stays_parked_or_with_auto_takes_the_cpu(fake_server, world):
    world.gpus = 1
    server = fake_server({"model": "one", "device": "cuda"}, {"model": "two", "device": "auto"})
    for model in server.models.values():
        model.load()
        model.to_cpu()
    world.resumes_fail = True
    with pytest.raises(LoadError, match=r"return to its GPU.*out of memory"):
        say(server)
    assert say(server, model=1) == "hello"
    assert world.live() == [("one", "cuda:0", "parked"), ("two", "cpu", "running")]
    world.resumes_fail = False
    assert (say(server), server.models[0].status().error) == ("hello", None)


def test_a_park_that_fails_is_an_error_and_the_model_serves_on(fake_server, world):
    world.gpus, world.parks_fail = 1, True
    server = fake_server({"model": "one", "device": "cuda", "load": True})
    with pytest.raises(EngineError, match=r"could not leave cuda:0.*stuck"):
        server.models[0].to_cpu()
    assert (state(server), say(server)) == ("ready", "hello")


def test_a_park_that_fails_after_the_last_request_shows_in_the_state(fake_server, world, pool):
    world.gpus, world.parks_fail = 1, True
    server = fake_server({"model": "one", "device": "cuda", "load": True})
    world.decoding.clear()
    request = pool.submit(say, server)
    wait_until(lambda: world.batches)
    server.models[0].to_cpu()
    assert state(server) == "parked"
    world.decoding.set()
    assert (request.result(), state(server)) == ("hello", "ready")


def test_an_unload_during_a_reload_is_not_undone(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    world.on_prepare = lambda config: server.unload_model(0)
    server.reload_model(0)
    assert (state(server), world.live()) == ("unloaded", [])


def test_after_a_reload_that_failed_a_clone_still_shares_the_weights(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    world.broken_devices = {"cpu"}
    with pytest.raises(LoadError):
        server.reload_model(0)
    world.broken_devices = set()
    server.clone_model(0)
    assert world.live() == [("one", "cpu", "running")]


def test_a_request_that_fails_on_several_workers_counts_as_one_failure(fake_server, world, pool):
    server = fake_server({"model": "one", "load": True}, cores=3)
    world.decoding.clear()
    request = pool.submit(server.run, [{"src": f"poison {n}"} for n in range(200)])
    wait_until(lambda: len(world.batches) == 3)
    world.decoding.set()
    assert isinstance(request.exception(), EngineError)
    time.sleep(0.05)
    server.models[0].sweep()
    assert (state(server), len(world.engines)) == ("ready", 1)


def test_an_engine_that_is_always_out_of_memory_is_replaced(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    world.rows_that_fit = 0
    for _ in range(3):
        with pytest.raises(EngineError, match="Out of memory"):
            server.run([{"src": "one"}, {"src": "two"}])
    wait_until(lambda: world.engines[0].state == "closed")


def test_a_gpus_weights_count_against_the_budget_only_while_parked(fake_server, world):
    world.gpus, world.weight_bytes = 1, 1000 * MB
    budget = (SERVER_BYTES + 3 * WORK_BYTES) // MB
    models = ({"model": name, "device": "cuda"} for name in "xyz")
    server = fake_server(*models, limits={"memory_mb": budget})
    say(server, model=0)
    say(server, model=1)
    assert [name for name, *_ in world.live()] == ["x", "y"]
    server.models[0].to_cpu()
    say(server, model=2)
    assert [name for name, *_ in world.live()] == ["y", "z"]
