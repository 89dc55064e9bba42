"""Which engine runs a Hugging Face model whose config names none."""

import json
import shutil
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.stand_in import ROOT
from translator_server import TranslationServer, cli, loading
from translator_server.config.schema import ModelConfig
from translator_server.engines import cuda
from translator_server.engines.onnx import engine as onnx_engine
from translator_server.errors import LoadError
from translator_server.loading import conversion
from translator_server.loading.engine_choice import default_engines

MARIAN = {"model": str(ROOT / "tests/compat/5be8a54/models/marian")}


@pytest.fixture(autouse=True)
def _own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))


@pytest.fixture
def config_file(tmp_path):
    def write(**keys):
        (tmp_path / "conf.json").write_text(json.dumps({"models": [MARIAN | keys]}))
        return tmp_path / "conf.json"

    return write


def engine_that_serves(config_file):
    with closing(TranslationServer()) as server:
        server.start(config_file)
        assert server.run([{"src": "A house."}])[0] == ["Haus."]
        return server.models[0].status().engine


def cannot_convert(*arguments):
    raise LoadError("The hub cannot be reached.")


@pytest.mark.parametrize(
    ("keys", "device", "engine"),
    [
        ({}, "cpu", "onnx"),
        ({"opt": {"beam_size": 4}, "compute_type": "float32"}, "cpu", "onnx"),
        ({}, "cuda:0", "cuda-graphs"),
        ({"compute_type": "float16"}, "cuda:0", "cuda-graphs"),
        ({"compute_type": "int8"}, "cuda:0", "ctranslate2"),
        ({"opt": {"precision": "int8"}}, "cuda:0", "ctranslate2"),
        ({"ct2_translate_batch_args": {"patience": 2}}, "cuda:0", "ctranslate2"),
        ({"ct2_translator_args": {"inter_threads": 1}}, "cpu", "ctranslate2"),
        ({"ct2_translate_batch_args": {"patience": 2}}, "cpu", "ctranslate2"),
        ({"compute_type": "int16"}, "cpu", "ctranslate2"),
        ({"engine": "onnx", "ct2_translator_args": {"inter_threads": 1}}, "cpu", "onnx"),
    ],
)
def test_the_engine_follows_the_device_and_the_keys(keys, device, engine, monkeypatch):
    monkeypatch.setattr("ctranslate2.get_supported_compute_types", lambda *_: {"int8", "int16"})
    monkeypatch.setattr(cuda, "has_torch_for_cuda", lambda: True)
    assert loading.prepare(ModelConfig(id=0, **MARIAN, **keys), device).engine == engine


@pytest.mark.parametrize(
    ("library", "engine"), [("libtorch_cpu.so", "ctranslate2"), ("libtorch_cuda.so", "cuda-graphs")]
)
def test_a_gpu_needs_a_torch_that_was_built_for_it(library, engine, monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / library).touch()
    spec = SimpleNamespace(origin=str(tmp_path / "__init__.py"))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: spec)
    assert default_engines(ModelConfig(id=0, **MARIAN), "cuda:0")[0] == engine


def test_a_cache_that_has_only_ctranslate2s_entry_serves_offline(config_file, monkeypatch):
    assert engine_that_serves(config_file(engine="ctranslate2")) == "ctranslate2"
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        assert engine_that_serves(config_file()) == "ctranslate2"
    with monkeypatch.context() as cut_off:
        cut_off.setattr(conversion, "isolated", cannot_convert)
        assert engine_that_serves(config_file()) == "ctranslate2"
        with pytest.raises(LoadError, match="cannot be reached"):
            engine_that_serves(config_file(engine="onnx"))
    assert engine_that_serves(config_file()) == "onnx"


def test_a_cpu_that_fails_the_self_check_gets_ctranslate2(config_file, monkeypatch, caplog):
    monkeypatch.setitem(onnx_engine.TOLERANCE, "int8", 0)
    assert engine_that_serves(config_file()) == "ctranslate2"
    assert "falls back to ctranslate2: The onnx engine's self-check failed" in caplog.text
    with pytest.raises(LoadError, match="self-check failed"):
        engine_that_serves(config_file(engine="onnx"))


def test_pull_converts_for_the_cpu_where_the_configs_gpu_is_missing(config_file, capsys):
    cli.main(["pull", "-c", str(config_file(device="cuda:63"))])
    assert "-onnx-int8-" in capsys.readouterr().out


def test_a_pulled_cache_serves_on_either_engine(config_file, monkeypatch, tmp_path):
    cli.main(["pull", "-c", str(config_file())])
    monkeypatch.setattr(conversion, "isolated", cannot_convert)
    assert engine_that_serves(config_file()) == "onnx"
    shutil.rmtree(next(path for path in tmp_path.glob("*/*-onnx-*") if path.is_dir()))
    assert engine_that_serves(config_file()) == "ctranslate2"
