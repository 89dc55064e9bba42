"""Each way in which the default engine for a GPU can fail at load leaves CTranslate2 on that GPU.

The card is a stand-in: both engines take themselves to be on one, and compute on the CPU.
"""

import logging
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.support.stand_in import ROOT
from translator_server import TranslationServer, engines
from translator_server.config.schema import Config
from translator_server.engines import cuda
from translator_server.engines.graphs import engine, writer
from translator_server.engines.graphs.device import Device
from translator_server.engines.graphs.network import Network
from translator_server.errors import LoadError
from translator_server.loading import conversion
from translator_server.models.backend import LocalBackend
from translator_server.models.loader import Loader

MARIAN = str(ROOT / "tests/compat/5be8a54/models/marian")


class Card(Device):
    def __init__(self, name):
        super().__init__("cpu")
        self.is_gpu = True

    def selected(self):
        return torch.inference_mode()

    def capture(self, key, function, example):
        """With no graph recorded, the functions run eagerly."""

    def free_bytes(self):
        return 2**34


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.fixture
def served(monkeypatch, tmp_path_factory, caplog):
    """Loads a model on the card. Returns the engine and the device that translated a sentence."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "gpu-cache"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    monkeypatch.setattr(conversion, "isolated", lambda function, *args: function(*args))
    monkeypatch.setattr("ctranslate2.get_supported_compute_types", lambda *_: {"float32"})
    monkeypatch.setattr(cuda, "has_torch_for_cuda", lambda: True)
    monkeypatch.setattr(engine, "Device", Card)
    monkeypatch.setattr(engine, "GPU_CELLS", engine.CPU_CELLS)
    caplog.set_level(logging.WARNING)

    def open_engine(bundle, placement):
        return engines.open_engine(bundle, replace(placement, device="cpu"))

    def serve(**keys):
        model = {"id": 0, "model": MARIAN, "device": "cuda:0", "compute_type": "float32"} | keys
        backend = LocalBackend(Loader(open_engine=open_engine, gpu_count=lambda: 1))
        with closing(TranslationServer(backend)) as server:
            server.open(Config(models=[model]), None)
            assert server.run([{"src": "A house."}])[0] == ["Haus."]
            status = server.models[0].status()
            return status.engine, status.device

    return serve


def test_a_sound_card_gets_the_graphs(served):
    assert served() == ("cuda-graphs", "cuda:0")


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "reason"),
    [
        (Card, "free_bytes", raising(RuntimeError("driver version")), "driver version"),
        (Card, "free_bytes", lambda self: 2**30, "too little free memory"),
        (engine.Layout, "load", raising(ValueError("cut short")), "cut short"),
        (Network, "to_device", raising(torch.OutOfMemoryError("out of memory")), "out of memory"),
        (Card, "capture", raising(RuntimeError("no kernel image")), "no kernel image"),
        (Card, "run", raising(RuntimeError("illegal instruction")), "illegal instruction"),
        (engine, "probe_error", lambda *_: 0.5, "self-check failed"),
        (engine, "probe_error", lambda *_: np.nan, "self-check failed"),
        (engine.GraphEngine, "translate", raising(RuntimeError("in the warm-up")), "warm-up"),
    ],
)
def test_a_failure_falls_back(served, monkeypatch, caplog, owner, name, stand_in, reason):
    monkeypatch.setattr(owner, name, stand_in)
    assert served() == ("ctranslate2", "cuda:0")
    assert reason in caplog.text


def test_a_conversion_that_fails_falls_back(served, monkeypatch, caplog, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(writer, "write_graphs", raising(LoadError("It lacks a layer.")))
    assert served() == ("ctranslate2", "cuda:0")
    assert "lacks a layer" in caplog.text


def test_a_torch_that_does_not_import_falls_back(served, monkeypatch, caplog):
    monkeypatch.delitem(sys.modules, engine.__name__)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert served() == ("ctranslate2", "cuda:0")
    assert "torch" in caplog.text


def test_a_failure_whose_cleaning_up_fails_too_falls_back(served, monkeypatch):
    """After some of CUDA's errors, each later call raises again."""
    monkeypatch.setattr(Card, "capture", raising(RuntimeError("capture invalidated")))
    monkeypatch.setattr(engine, "return_gpu_memory", raising(RuntimeError("capture invalidated")))
    assert served() == ("ctranslate2", "cuda:0")


def test_a_beam_that_the_graphs_lack_falls_back_unless_the_config_names_them(served):
    opt = {"beam_size": engine.MAX_LANES + 1}
    assert served(opt=opt) == ("ctranslate2", "cuda:0")
    with pytest.raises(LoadError, match="beam_size"):
        served(opt=opt, engine="cuda-graphs")
