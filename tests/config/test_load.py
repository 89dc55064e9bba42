import json
import os
from pathlib import Path

import pytest

from tests.support.stand_in import ROOT, TINY
from translator_server.cli import main
from translator_server.config.load import DEFAULT, find_config, load_config
from translator_server.errors import ConfigError
from translator_server.machine import usable_cores, usable_memory

CLEAN = json.dumps(
    {"models": [{"model": "größe.pt", "device": "cpu"}], "api_keys": ["Key"]},
    indent=1,
    ensure_ascii=False,
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (tmp_path / "conf.json").write_bytes(data)
        return load_config(tmp_path / "conf.json")

    return load


@pytest.mark.parametrize(
    "saved",
    [
        *(
            CLEAN.encode(name)
            for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        ),
        f"\n\n{CLEAN}\n\n".replace("\n", "\r\n").encode(),
        CLEAN.replace("cpu", "CPU").replace("api_keys", "API_Keys").encode(),
    ],
)
def test_a_config_loads_as_people_save_it(load, saved):
    assert load(saved) == load(CLEAN.encode())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("latin-1"), "line 4 is not valid UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "is not valid UTF-16"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
        (b'{"models": [],}', "line 1, column"),
        (b"", "not valid JSON"),
        ([], "should be an object"),
        ({}, "'models' should be a list"),
        ({"models": ["x"]}, r"models\[0\] should be an object"),
        ({"models": [{}]}, r"models\[0\]: needs 'model'"),
        ({"models": [{"model": "x", "device": "gpu"}]}, r"models\[0\].device: should be 'cpu'"),
        ({"models": [{"model": "x", "opt": {"beam_size": "wide"}}]}, "beam_size"),
        ({"models": [{"model": "x", "tokenizer": {"type": "sentencepiece"}}]}, "needs 'model'"),
        ({"models": [{"model": "x", "id": 1}] * 2}, "2 models have the id 1"),
        ({"models": [], "limits": {"memory_mb": 0}}, "limits.memory_mb"),
        ({"models": [], "api_keys": "secret"}, "api_keys"),
    ],
)
def test_a_bad_config_names_the_file_and_the_key(load, content, message):
    with pytest.raises(ConfigError, match=f"conf.json: .*{message}") as raised:
        load(content)
    assert "secret" not in str(raised.value)


def test_unknown_keys_get_the_nearest_known_one(load, caplog):
    load({"models": [{"model": "x", "timout": 1, "opt": {"beem_size": 1}}], "limit": {}})
    assert all(f"'{key}'" in caplog.text for key in ("timeout", "beam_size", "limits"))


def test_a_misplaced_key_gets_no_misleading_hint(load, caplog):
    load({"models": [{"model": "x", "beam_size": 4}], "port": 80})
    assert "It belongs in a model's 'opt'" in caplog.text and "Did you mean" not in caplog.text


def test_the_keys_of_replicas_are_read_like_all_others(load, caplog):
    config = load({"models": [{"model": "x", "replicas": {"Max": 3, "cpu": 2, "min": None}}]})
    assert load({"models": [{"model": "x", "replicas": {"max_requests_per_replica": 8}}]}).models
    assert config.models[0].replicas.max == 3
    assert "'models[0].replicas.cpu' is ignored. Did you mean 'cpus'?" in caplog.text


def test_a_model_without_an_id_gets_the_next_free_one(load):
    config = load({"models": [{"model": "x"}, {"model": "y", "id": 0}, {"model": "z"}]})
    assert [model.id for model in config.models] == [1, 0, 2]


def test_keys_also_come_from_the_environment(load, monkeypatch):
    monkeypatch.setenv("TRANSLATOR_API_KEYS", "b, c")
    assert load({"models": [], "api_keys": ["a "]}).api_keys == ("a", "b", "c")


def test_models_root_is_sought_here_and_then_beside_the_config(load, tmp_path, monkeypatch):
    for folder in ("weights", "work"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    config = {"models_root": "weights", "models": [{"model": "x"}]}
    assert load(config).models[0].path("x") == tmp_path / "weights" / "x"
    Path("weights").mkdir()
    assert load(config).models[0].path("x") == Path("weights/x")


def test_which_config_is_taken(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert find_config(None) is None
    assert json.loads((ROOT / "conf.json").read_text()) == DEFAULT
    Path("available_models").mkdir()
    for name in ("conf.json", "available_models/conf.json"):
        Path(name).touch()
        assert find_config(None) == Path(name)


@pytest.mark.slow
def test_check_and_pull(tmp_path, capsys):
    path = tmp_path / "conf.json"
    path.write_text(json.dumps({"models": [TINY]}))
    main(["check", "-c", str(path)])
    main(["-m", str(path), "pull"])
    assert "is valid, with 1 model." in (printed := capsys.readouterr().out)
    assert "transformer_ct2" in printed
    path.write_text(json.dumps({"models": [TINY, {"model": "absent.pt"}]}))
    for command in ("check", "pull"):
        with pytest.raises(SystemExit, match=r"model 1: .*absent\.pt"):
            main([command, "-c", str(path)])


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "9900000 100000"}, 8),
        (
            "2:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_follow_affinity_and_quota(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    for name, content in {**files, "own": groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert usable_cores(tmp_path, tmp_path / "own") == cores


def test_memory_follows_the_containers_limit(tmp_path):
    (tmp_path / "own").write_text("0::/pod/box")
    (tmp_path / "pod/box").mkdir(parents=True)
    (tmp_path / "pod/box/memory.max").write_text("max")
    assert usable_memory(tmp_path, tmp_path / "own") > 2**20
    (tmp_path / "pod/memory.max").write_text(str(2**20))
    assert usable_memory(tmp_path, tmp_path / "own") == 2**20
