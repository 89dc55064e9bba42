"""The servers that the comparison runs, each on the same converted weights."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from benchmarks.load import Send, send_items, uncached
from benchmarks.servers import ROOT, Server, exchange, free_port, running, translator_server
from translator_server import loading
from translator_server.config.load import load_config
from translator_server.machine import usable_cores

PROMPT = "translate English to German: "
OURS, OURS_ONNX = "translator-server", "translator-server, onnx"
_QUIET = ["-q", "--no-warn-conflicts"]
_ENGINE = [f"ctranslate2=={version('ctranslate2')}", "sentencepiece"]
# One pip call a list. OpenNMT-py pins a torch that is too old, so its needs are named apart.
_INSTALLS = {
    "litserve": [["litserve==0.2.19", *_ENGINE]],
    "opennmt": [
        ["torch==2.13.0"],
        ["--no-deps", "OpenNMT-py==3.5.1"],
        [*_ENGINE, "configargparse", "flask", "waitress", "pyonmttok", "pyyaml", "sacrebleu"],
        ["rapidfuzz", "pyahocorasick", "spacy", "fasttext-wheel", "six"],
    ],
}


@dataclass(frozen=True)
class Setting:
    beam: int
    device: str
    compute_type: str = "int8"

    @property
    def workers(self) -> int:
        return usable_cores() if self.device == "cpu" else 1

    @property
    def weights(self) -> Path:
        model = load_config(ROOT / "conf.json").models[0]
        asked = {"engine": "ctranslate2", "compute_type": self.compute_type}
        device = "cpu" if self.device == "cpu" else "cuda:0"
        return loading.prepare(model.model_copy(update=asked), device).path

    @property
    def batch_size(self) -> int:
        """The most sentences that a peer puts in one batch."""
        return 32 if self.device == "cpu" else 256


@dataclass(frozen=True)
class Contender:
    start: Callable[[Setting], AbstractContextManager[Server]]
    send: Send


def tokenizer_file() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("google-t5/t5-small", "spiece.model")


def _environment_folder(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "translator-server-peers" / name


def is_installed(name: str) -> bool:
    """Whether the peer can start with no network."""
    return find_spec(name) is not None or (_environment_folder(name) / "installed").is_file()


def environment(name: str) -> Path:
    """Return the `bin` folder of the peer's own environment, which is installed on first use."""
    folder = _environment_folder(name)
    stamp, wanted = folder / "installed", json.dumps(_INSTALLS[name])
    if not stamp.is_file() or stamp.read_text() != wanted:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        for packages in _INSTALLS[name]:
            subprocess.run([folder / "bin" / "pip", "install", *_QUIET, *packages], check=True)
        stamp.write_text(wanted)
    return folder / "bin"


def _ours(engine: str, setting: Setting) -> AbstractContextManager[Server]:
    changes = {"engine": engine, "device": setting.device, "compute_type": setting.compute_type}
    return translator_server(
        uncached(ROOT / "conf.json", opt={"beam_size": setting.beam}, **changes)
    )


@contextmanager
def _opennmt(setting: Setting) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        # OpenNMT-py sends no end token, so its copy of the model adds one.
        settings = shutil.copytree(setting.weights, folder / "model") / "config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"add_source_eos": True}))
        gpu = 0 if setting.device == "cuda" else -1
        model = {
            "id": 0,
            # It must name a file, which is never read.
            "model": "model/config.json",
            "ct2_model": "model",
            "ct2_translator_args": {"inter_threads": setting.workers, "intra_threads": 1},
            "tokenizer": {"type": "sentencepiece", "model": tokenizer_file()},
            "opt": {"beam_size": setting.beam, "gpu": gpu},
            "load": True,
        }
        (folder / "conf.json").write_text(json.dumps({"models_root": name, "models": [model]}))
        program = environment("opennmt") / "onmt_server"
        flags = ["--ip", "127.0.0.1", "--port", str(port), "-m", "conf.json"]
        with running([program, *flags], port, "/translator/health", cwd=folder) as server:
            yield server


@contextmanager
def _litserve(setting: Setting) -> Iterator[Server]:
    port = free_port()
    python = Path(sys.executable) if find_spec("litserve") else environment("litserve") / "python"
    program = [python, ROOT / "benchmarks" / "litserve_peer.py"]
    model = setting.weights, tokenizer_file(), setting.compute_type
    arguments = *model, setting.beam, setting.batch_size, setting.workers, setting.device
    with running([*program, *map(str, (*arguments, port))], port, "/health") as server:
        try:
            yield server
        finally:
            # Its workers outlive a SIGTERM, and would spin through the other servers' turns.
            for pid in server.process_ids():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _send_opennmt(connection: HTTPConnection, sentences: Sequence[str]) -> list[str]:
    return send_items(connection, [PROMPT + sentence for sentence in sentences])


def _send_litserve(connection: HTTPConnection, sentences: Sequence[str]) -> list[str]:
    reply = exchange(connection, "POST", "/predict", {"texts": [PROMPT + s for s in sentences]})
    if reply.status != 200:
        raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
    return list(reply.json["texts"])


CONTENDERS = {
    "OpenNMT-py": Contender(_opennmt, _send_opennmt),
    "LitServe": Contender(_litserve, _send_litserve),
    OURS: Contender(partial(_ours, "ctranslate2"), send_items),
    OURS_ONNX: Contender(partial(_ours, "onnx"), send_items),
}
