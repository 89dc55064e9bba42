import pytest

from translator_server.errors import ConfigError, LoadError
from translator_server.models.copies import MB, SERVER_BYTES, WORK_BYTES


def say(server, model=0):
    return server.run([{"id": model, "src": "hello"}])[0]


def test_a_reload_touches_only_what_changed(fake_server, world):
    kept, changed, removed = ({"model": name, "load": True} for name in ("kept", "old", "gone"))
    server = fake_server(kept, changed, removed)
    clone, _ = server.clone_model(1, {"n_best": 2})
    orphan, _ = server.clone_model(2)
    untouched = next(engine for engine in world.engines if engine.name == "kept")
    (world.folder / "new").write_text("v2")
    added = {"id": 9, "model": "added", "load": True}
    world.write(kept, {**changed, "model": "new"}, added, limits={"lock_timeout": 3})

    assert server.reload() == {"added": [9], "changed": [1, clone], "removed": [2, orphan]}
    assert untouched.state == "running"
    assert sorted(name for name, *_ in world.live()) == ["added", "kept", "new"]
    assert say(server, clone) == ["hello v2"] * 2
    assert server.config.limits.lock_timeout == 3


def test_new_options_keep_the_weights(fake_server, world):
    server = fake_server({"model": "one", "load": True})
    world.write({"model": "one", "load": True, "opt": {"n_best": 2}})
    server.reload()
    assert (say(server), len(world.engines)) == (["hello"] * 2, 1)


@pytest.mark.parametrize(
    "bad",
    [
        {"model": "missing"},
        {"model": "corrupt", "load": True},
        {"model": "two", "timeout": "soon"},
        {"model": "two", "id": 1},
    ],
)
def test_a_bad_config_changes_nothing(fake_server, world, bad):
    server = fake_server({"model": "one", "load": True})
    server.clone_model(0)
    before = server.config
    (world.folder / "corrupt").write_text("garbage")
    world.write({"model": "one", "load": True, "opt": {"n_best": 2}}, {"id": 5, **bad})
    with pytest.raises(ConfigError):
        server.reload()
    assert (server.config, list(server.models), say(server)) == (before, [0, 1], ["hello"])
    assert world.live() == [("one", "cpu", "running")]


def test_new_weights_reach_a_model_its_clones_and_its_cache(fake_server, world):
    server = fake_server({"model": "one"})
    clone, _ = server.clone_model(0)
    assert say(server) == say(server, clone) == ["hello"]
    (world.folder / "one").write_text("v2")
    server.reload_model(0)
    assert say(server) == say(server, clone) == ["hello v2"]
    assert len(world.live()) == 1

    (world.folder / "one").write_text("garbage")
    with pytest.raises(LoadError):
        server.reload_model(0)
    assert say(server) == ["hello v2"]


def test_names_that_move_to_other_ids_never_find_the_wrong_model(fake_server, world, pool):
    a, b, c = ({"model": name, "name": name, "load": True} for name in "abc")
    for name in "abc":
        (world.folder / name).write_text(name)
    server = fake_server(a, b)
    seen = []
    world.on_prepare = lambda config: seen.append(say(server, "a") + say(server, "b"))
    world.write(c, a, b)
    server.reload()
    assert seen == [["hello a", "hello b"]] * 3
    assert [say(server, model) for model in range(3)] == [["hello c"], ["hello a"], ["hello b"]]
    assert len(world.engines) == 3


def test_a_renamed_model_keeps_its_device_and_its_clones(fake_server, world):
    world.gpus = 1
    server = fake_server({"model": "one", "name": "old"})
    server.models[0].to_gpu()
    server.clone_model(0)
    world.write({"model": "one", "name": "new"})
    server.reload()
    assert [model.label for model in server.models.values()] == ["new", "new"]
    assert (say(server, "new"), world.live()) == (["hello"], [("one", "cuda:0", "running")])


def test_only_a_load_makes_a_failed_model_ready(fake_server, world):
    server = fake_server({"model": "missing", "load": True})
    server.unload_model(0)
    server.models[0].to_cpu(stay=True)
    with pytest.raises(LoadError):
        server.reload_model(0)
    assert server.why_not_ready()
    (world.folder / "missing").touch()
    server.reload_model(0)
    assert (server.why_not_ready(), server.models[0].loaded) == (None, True)


def test_a_reload_exceeds_the_budget_by_one_copy_and_spares_what_did_not_change(fake_server, world):
    world.weight_bytes = 100 * MB
    limits = {"memory_mb": (SERVER_BYTES + 4 * (world.weight_bytes + WORK_BYTES)) // MB}
    server = fake_server(*({"model": name} for name in ("kept", "a", "b", "c")), limits=limits)
    for model in server.models.values():
        model.load()
    world.write(*({"model": name} for name in ("kept", "x", "y", "z")), limits=limits)
    server.reload()
    assert world.most_engines_at_once == 5
    assert [name for name, *_ in world.live()] == ["kept", "x", "y", "z"]


def test_a_reload_leaves_parked_models_parked(fake_server, world):
    world.gpus = 1
    one, two = ({"model": name, "device": "cuda", "load": True} for name in ("one", "two"))
    server = fake_server(one, two)
    for model in server.models.values():
        model.to_cpu()
    # The first model's weights stay the same, so they must not so much as visit the GPU.
    world.resumes_fail = True
    world.write({**one, "opt": {"n_best": 2}}, {**two, "model": "new"})
    server.reload()
    assert [model["state"] for model in server.list_models()] == ["parked", "parked"]
    assert world.live() == [("one", "cuda:0", "parked"), ("new", "cuda:0", "parked")]
    world.resumes_fail = False
    assert say(server) == ["hello"] * 2
