"""A stand-in engine, device and clock, which make a model's life repeatable."""

import json
import threading
import time
import weakref
from dataclasses import replace
from pathlib import Path

from translator_server.bundle import Bundle, Frame, Inspection
from translator_server.engines.base import Hypothesis
from translator_server.errors import BadRequestError, LoadError
from translator_server.loading import from_config_alone
from translator_server.messages import Decoding, Languages
from translator_server.models.backend import LocalBackend
from translator_server.models.loader import Loader

ROOT = Path(__file__).parents[2]
OPENNMT = ROOT / "tests" / "compat" / "opennmt"
# A real model that loads in milliseconds.
TINY = {
    "ct2_model": str(OPENNMT / "transformer_ct2"),
    "tokenizer": {"type": "sentencepiece", "model": str(OPENNMT / "transformer" / "sp.model")},
    "opt": {"beam_size": 1},
    "load": True,
}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


class Words:
    def encode(self, text):
        return text.split()

    def decode(self, tokens):
        return " ".join(tokens)

    def knows(self, character):
        return True


class Tensor:
    """Stands for the memory of a batch."""


class FakeEngine:
    """Copies its input and adds its weights' text. The word "poison" fails its batch."""

    batch_tokens = batch_rows = 64
    spare_workers = 1

    def __init__(self, world, bundle, placement):
        self.world, self.device, self.workers = world, placement.device, placement.cores
        self.name, self.weights, self.state = bundle.path.name, bundle.stamp, "running"

    def check(self, options):
        if options.beam_size == 13:
            raise BadRequestError("beam_size 13 is not supported.")

    def translate(self, batch):
        assert self.state == "running"
        if not any(map(batch.wanted, range(len(batch.sentences)))):
            return
        texts = [" ".join(sentence.tokens) for sentence in batch.sentences]
        if texts != ["a"]:
            self.world.batches.append(texts)
            assert self.world.decoding.wait(30)
        if self.device in self.world.broken_devices:
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
        if any("poison" in text for text in texts):
            raise RuntimeError("poisoned")
        if len(texts) > self.world.rows_that_fit:
            self.world.tensors.add(tensor := Tensor())
            raise MemoryError(len([tensor]))
        assert not self.world.tensors, "a failed batch still holds its memory"
        for row, sentence in enumerate(batch.sentences):
            tokens = (*sentence.tokens, *self.weights.split())
            ranks = range(sentence.options.n_best)
            if batch.wanted(row):
                batch.finish(row, [Hypothesis(tokens, -1.0 - rank) for rank in ranks])

    def park(self):
        if self.world.parks_fail:
            raise RuntimeError("the GPU is stuck")
        self.state = "parked"

    def resume(self):
        if self.world.resumes_fail:
            raise RuntimeError("CUDA failed with error out of memory")
        self.state = "running"

    def close(self):
        self.state = "closed"


class World:
    """All that is outside a `Loader`. A model is a text file, and its text the weights.

    A model whose name starts with "hub" has languages that only the stand-in hub can tell.
    """

    def __init__(self, folder):
        self.folder, self.config_file = folder, folder / "conf.json"
        self.engines, self.batches, self.broken_devices = [], [], set()
        self.gpus, self.now, self.rows_that_fit, self.weight_bytes = 0, 0.0, 1000, 0
        # Cleared, they hold loads and batches until they are set again.
        self.loading, self.decoding = threading.Event(), threading.Event()
        self.loading.set()
        self.decoding.set()
        self.hub_answers = threading.Event()
        self.hub_answers.set()
        self.hub_is_up, self.hub_calls = True, 0
        self.parks_fail = self.resumes_fail = False
        self.tensors = weakref.WeakSet()
        # It is called with the config as each load begins.
        self.on_prepare = lambda config: None
        self.most_engines_at_once = 0

    def write(self, *models, **top):
        for model in models:
            if not model["model"].startswith("missing"):
                (self.folder / model["model"]).touch()
        config = {"models_root": str(self.folder), "models": models, **top}
        self.config_file.write_text(json.dumps(config))

    def backend(self, cores=1):
        outside = self.inspect, self.prepare, self.open_engine
        return LocalBackend(Loader(*outside, lambda: self.gpus, lambda: self.now, cores))

    def inspect(self, config, may_download):
        unknown = from_config_alone(config)
        if not config.path(config.weights).exists():
            return replace(unknown, problems=("There is no such file.",))
        if config.weights.startswith("hub"):
            if not may_download:
                return unknown
            self.hub_calls += 1
            assert self.hub_answers.wait(30)
            if not self.hub_is_up:
                return replace(unknown, problems=("The hub is down.",))
        return Inspection(self.languages(config), "fake")

    def languages(self, config):
        if config.weights.startswith("hub"):
            return Languages(("en",), ("fr", "ro"), "en", config.target)
        return from_config_alone(config).languages if config.target else Languages()

    def prepare(self, config, device):
        self.on_prepare(config)
        assert self.loading.wait(30)
        if config.weights.startswith("hub") and not self.hub_is_up:
            raise LoadError("The hub is down.")
        path = config.path(config.weights)
        if not path.exists() or path.read_text() == "garbage":
            raise LoadError(f"{path.name} is not a model.")
        return Bundle(
            engine="fake",
            path=path,
            stamp=path.read_text(),
            weight_bytes=self.weight_bytes,
            source_tokenizer=Words(),
            target_tokenizer=Words(),
            languages=self.languages(config),
            frame=lambda source, target: Frame(),
            max_tokens=1000,
            decoding=Decoding(),
            text="raw",
        )

    def open_engine(self, bundle, placement):
        self.engines.append(engine := FakeEngine(self, bundle, placement))
        self.most_engines_at_once = max(self.most_engines_at_once, len(self.live()))
        return engine

    def live(self):
        return [(e.name, e.device, e.state) for e in self.engines if e.state != "closed"]
