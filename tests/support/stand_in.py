"""A stand-in engine, device and clock, which make a model's life repeatable."""

import json
import threading
import time
from pathlib import Path

from translator_server.bundle import Bundle, Frame
from translator_server.engines.base import Hypothesis
from translator_server.errors import BadRequestError, LoadError
from translator_server.messages import Decoding, Languages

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


class FakeEngine:
    """Copies its input and adds its weights' text. The word "poison" fails its batch."""

    batch_tokens = 64
    spare_worker = True

    def __init__(self, world, bundle, placement):
        self.world, self.device, self.workers = world, placement.device, placement.cores
        self.name, self.weights, self.state = bundle.path.name, bundle.stamp, "running"

    def check(self, options):
        if options.beam_size == 13:
            raise BadRequestError("beam_size 13 is not supported.")

    def translate(self, batch):
        assert self.state == "running"
        texts = [" ".join(sentence.tokens) for sentence in batch.sentences]
        if texts != ["a"]:
            self.world.batches.append(texts)
            assert self.world.decoding.wait(30)
        if self.device in self.world.broken_devices:
            raise RuntimeError("Library libcublas.so.12 is not found or cannot be loaded")
        if any("poison" in text for text in texts):
            raise RuntimeError("poisoned")
        if len(texts) > self.world.rows_that_fit:
            raise MemoryError
        for row, sentence in enumerate(batch.sentences):
            tokens = (*sentence.tokens, *self.weights.split())
            ranks = range(sentence.options.n_best)
            if batch.wanted(row):
                batch.finish(row, [Hypothesis(tokens, -1.0 - rank) for rank in ranks])

    def park(self):
        self.state = "parked"

    def resume(self):
        self.state = "running"

    def close(self):
        self.state = "closed"


class World:
    """All that is outside a `LocalBackend`. A model is a text file, and its text the weights."""

    def __init__(self, folder):
        self.folder, self.config_file = folder, folder / "conf.json"
        self.engines, self.batches, self.broken_devices = [], [], set()
        self.gpus, self.now, self.rows_that_fit, self.weight_bytes = 0, 0.0, 1000, 0
        # Cleared, they hold loads and batches until they are set again.
        self.loading, self.decoding = threading.Event(), threading.Event()
        self.loading.set()
        self.decoding.set()

    def write(self, *models, **top):
        for model in models:
            if not model["model"].startswith("missing"):
                (self.folder / model["model"]).touch()
        config = {"models_root": str(self.folder), "models": models, **top}
        self.config_file.write_text(json.dumps(config))

    def check(self, config):
        return [] if config.path(config.weights).exists() else ["There is no such file."]

    def prepare(self, config):
        assert self.loading.wait(30)
        path = config.path(config.weights)
        if not path.exists() or path.read_text() == "garbage":
            raise LoadError(f"{path.name} is not a model.")
        source, target = config.source, config.target
        return Bundle(
            engine="fake",
            path=path,
            stamp=path.read_text(),
            weight_bytes=self.weight_bytes,
            source_tokenizer=Words(),
            target_tokenizer=Words(),
            languages=Languages((source,), (target,), source, target) if target else Languages(),
            frame=lambda source, target: Frame(),
            max_tokens=1000,
            decoding=Decoding(),
            text="raw",
        )

    def open_engine(self, bundle, placement):
        self.engines.append(FakeEngine(self, bundle, placement))
        return self.engines[-1]

    def live(self):
        return [(e.name, e.device, e.state) for e in self.engines if e.state != "closed"]
