"""Release 5be8a54 converted a Marian model with the output layer that its file left unfilled."""

import json
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tests.compat.test_released_files import EXPECTED, home  # noqa: F401
from translator_server import TranslationServer
from translator_server.config.schema import ModelConfig
from translator_server.engines.ct2.writer import write_ct2
from translator_server.errors import LoadError
from translator_server.loading import disk_cache
from translator_server.loading.sources import huggingface

pytestmark = pytest.mark.slow


@pytest.fixture
def spoilt(home):  # noqa: F811
    """Every conversion of the Marian model is as the release wrote it from such a file."""
    model = huggingface._read(ModelConfig(id=0, model="models/marian"))
    unfilled = np.random.default_rng(0).normal(0, 0.02, model.projection.weight.shape)
    model = replace(model, projection=replace(model.projection, weight=np.float32(unfilled)))
    for entry in home.glob("cache/*/*"):
        name, engine, precision = [*disk_cache.label_of(entry).split("-"), "", ""][:3]
        if name == "tiny" and engine == "onnx":
            shutil.rmtree(entry)
        elif name in ("tiny", "marian"):
            write_ct2(model, entry, precision)
            sizes = {file.name: file.stat().st_size for file in entry.iterdir()}
            del sizes[disk_cache.MANIFEST]
            (entry / disk_cache.MANIFEST).write_text(json.dumps(sizes))
    config = json.loads((home / "conf.json").read_bytes())
    models = [model | {"engine": "ctranslate2", "load": False} for model in config["models"]]
    (home / "conf.json").write_text(json.dumps(config | {"models": models}))


def translate(name):
    with closing(TranslationServer()) as server:
        server.start("conf.json")
        return server.run([{"id": name, "src": EXPECTED[name]["src"]}])[0][0]


@pytest.mark.parametrize("offline", ["0", "1"])
def test_it_is_converted_again_where_the_original_is_at_hand(offline, spoilt, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", offline)
    assert translate("folder") == EXPECTED["folder"]["tgt"]


def test_it_is_refused_by_name_where_it_is_not(spoilt):
    with pytest.raises(LoadError, match=r"hf:owner/tiny is broken"):
        translate("hub")
