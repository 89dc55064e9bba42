"""Which precision a model is stored in and computed in, on devices of several ages."""

import json
from contextlib import closing

import ctranslate2
import pytest

from tests.support.stand_in import ROOT
from translator_server import TranslationServer
from translator_server.config.schema import ModelConfig
from translator_server.errors import LoadError
from translator_server.loading.precision import Traits, choose_precision

MODELS = ROOT / "tests/compat/5be8a54/models"
INT8 = {"float32", "int8", "int8_float32"}
# As CTranslate2's documentation of quantization lists them, by compute capability.
DEVICES = {
    "cpu": INT8,
    "cuda:6.0": {"float32"},
    "cuda:6.1": INT8,
    "cuda:7.0": INT8 | {"float16", "int8_float16"},
}
ANY, T5, FLOAT16 = Traits(), Traits(fits_float16=False), Traits(saved_as="float16")


@pytest.fixture
def choose(monkeypatch):
    def choose(device, traits=ANY, engine="ctranslate2", **keys):
        monkeypatch.setattr(ctranslate2, "get_supported_compute_types", lambda *_: DEVICES[device])
        config = ModelConfig(id=0, model="any", **keys)
        found = choose_precision(config, engine, traits, "cpu" if device == "cpu" else "cuda:0")
        return found.compute_type, found.stored

    return choose


@pytest.mark.parametrize(
    ("device", "traits", "keys", "expected"),
    [
        ("cpu", ANY, {}, ("int8", "int8")),
        ("cuda:7.0", ANY, {}, ("float16", "float16")),
        ("cuda:7.0", T5, {}, ("int8_float32", "int8")),
        ("cuda:6.1", ANY, {}, ("int8_float32", "int8")),
        ("cuda:6.0", ANY, {}, ("float32", "float32")),
        ("cuda:6.1", ANY, {"compute_type": "float16"}, ("float32", "float16")),
        ("cpu", ANY, {"compute_type": "int8_float16"}, ("int8_float32", "int8")),
        ("cpu", ANY, {"compute_type": "bfloat16"}, ("float32", "float32")),
        ("cpu", ANY, {"compute_type": "auto"}, ("auto", "int8")),
        ("cpu", ANY, {"opt": {"fp32": True}}, ("float32", "float32")),
        ("cpu", ANY, {"opt": {"fp32": True}, "compute_type": "int8"}, ("int8", "int8")),
        (
            "cuda:7.0",
            ANY,
            {"ct2_translator_args": {"compute_type": {"cpu": "int8", "cuda": "float32"}}},
            ("float32", "float32"),
        ),
        ("cpu", FLOAT16, {}, ("float32", "float16")),
        ("cuda:7.0", FLOAT16, {"compute_type": "default"}, ("float16", "float16")),
        ("cpu", FLOAT16, {"engine": "onnx"}, ("float32", "float32")),
        ("cpu", ANY, {"engine": "onnx", "compute_type": "auto"}, ("int8", "int8")),
    ],
)
def test_precision(choose, device, traits, keys, expected):
    assert choose(device, traits, **keys) == expected


def test_a_stand_in_for_what_the_config_asks_is_logged(choose, caplog):
    choose("cpu", compute_type="int8_float16")
    assert not caplog.records
    choose("cpu", compute_type="float16")
    assert "runs as float32" in caplog.text


@pytest.mark.parametrize("engine", ["rnn", "transformers"])
@pytest.mark.parametrize("keys", [{"opt": {"int8": True}}, {"compute_type": "int8"}])
def test_torch_has_no_int8(choose, engine, keys):
    with pytest.raises(LoadError, match="does not run as int8"):
        choose("cpu", engine=engine, **keys)


@pytest.mark.parametrize("model", ["marian", "en_de.argosmodel"])
@pytest.mark.parametrize(
    "keys", [{"opt": {"precision": "fp32"}}, {"compute_type": "float16", "device": "auto"}]
)
def test_a_cpu_runs_floats_as_float32(model, keys, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    opened, translator = [], ctranslate2.Translator
    monkeypatch.setattr(
        ctranslate2, "Translator", lambda *a, **k: opened.append(translator(*a, **k)) or opened[-1]
    )
    entry = {"model": str(MODELS / model), "engine": "ctranslate2", **keys}
    (tmp_path / "conf.json").write_text(json.dumps({"models": [entry]}))
    with closing(TranslationServer()) as server:
        server.start(tmp_path / "conf.json")
        server.models[0].to_cpu(stay=True)
        assert server.run([{"src": "A house."}])[0] == ["Haus."]
        assert [each.compute_type for each in opened] == ["float32"]
