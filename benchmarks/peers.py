"""The servers that the comparison runs, each on the same converted weights."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.load import Send, send_items, uncached
from benchmarks.seeded_opus import write_seeded_opus
from benchmarks.servers import ROOT, Server, exchange, free_port, running, translator_server
from translator_server import loading
from translator_server.config.schema import ModelConfig
from translator_server.loading.child import isolated
from translator_server.machine import usable_cores

OURS = "translator-server"
# A news sentence has about this many tokens in a real OPUS-MT vocabulary.
FORCED_LENGTH = 28
_QUIET = ["-q", "--no-warn-conflicts"]
_ENGINE = [f"ctranslate2=={version('ctranslate2')}", "sentencepiece"]
# One pip call a list. OpenNMT-py pins a torch that is too old, so its needs are named apart.
# An environment also sees this one's packages, which saves it a second torch.
_INSTALLS = {
    "bergamot": [["--no-deps", "bergamot==0.4.5"]],
    "litserve": [["litserve==0.2.19", *_ENGINE]],
    "opennmt": [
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
    # If true, the model is not t5-small but a seeded one of OPUS-MT's shape.
    seeded: bool = False

    @property
    def title(self) -> str:
        return f"{'OPUS-MT shape' if self.seeded else 't5-small'}, beam {self.beam}"

    @property
    def prompt(self) -> str:
        return "" if self.seeded else "translate English to German: "

    @property
    def lengths(self) -> tuple[int, int]:
        """The fewest and the most tokens of an output. A seeded model never ends one itself."""
        return (FORCED_LENGTH, FORCED_LENGTH) if self.seeded else (1, 256)

    @property
    def model(self) -> dict[str, Any]:
        """The model's entry in our config."""
        model: dict[str, Any] = uncached(ROOT / "conf.json", device=self.device)["models"][0]
        model |= {"compute_type": self.compute_type, "opt": {"beam_size": self.beam}}
        if self.seeded:
            # In the document mode, every sentence of its nonsense would be translated again.
            model |= {"name": "seeded", "model": str(_seeded_opus()), "text": "raw"}
            model["opt"] |= {
                "min_length": FORCED_LENGTH,
                "max_length": FORCED_LENGTH,
                "max_length_ratio": 0,
            }
        return model

    @property
    def workers(self) -> int:
        return usable_cores() if self.device == "cpu" else 1

    @property
    def weights(self) -> Path:
        """The folder that the peers give to CTranslate2."""
        device = "cpu" if self.device == "cpu" else "cuda:0"
        return loading.prepare(ModelConfig(**self.model, engine="ctranslate2"), device).path

    @property
    def batch_size(self) -> int:
        """The most sentences that a peer puts in one batch."""
        return 32 if self.device == "cpu" else 256


@dataclass(frozen=True)
class Contender:
    start: Callable[[Setting], AbstractContextManager[Server]]
    send: Send
    # Whether its clients have to put the model's prompt before each sentence.
    needs_prompt: bool = False


def tokenizer_file() -> str:
    from huggingface_hub import hf_hub_download

    return hf_hub_download("google-t5/t5-small", "spiece.model")


def _environment_folder(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "translator-server-peers" / name


def _seeded_opus() -> Path:
    folder = _environment_folder("seeded-opus-mt")
    if not (folder / "target.spm").is_file():
        isolated(write_seeded_opus, folder, tokenizer_file())
    return folder


def is_installed(name: str) -> bool:
    """Whether the peer can start with no network."""
    return find_spec(name) is not None or (_environment_folder(name) / "installed").is_file()


def environment(name: str, python: str = sys.executable) -> Path:
    """Return the `bin` folder of the peer's own environment, which is installed on first use."""
    folder = _environment_folder(name)
    stamp, wanted = folder / "installed", json.dumps(_INSTALLS[name])
    if not stamp.is_file() or stamp.read_text() != wanted:
        print(f"Installing {name} in {folder}", file=sys.stderr)
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True)
        if python == sys.executable:
            ours = Path(sysconfig.get_path("purelib"))
            (folder / ours.relative_to(sys.prefix) / "parent.pth").write_text(str(ours))
        for packages in _INSTALLS[name]:
            subprocess.run([folder / "bin" / "pip", "install", *_QUIET, *packages], check=True)
        stamp.write_text(wanted)
    return folder / "bin"


def _ours(setting: Setting) -> AbstractContextManager[Server]:
    return translator_server({"models": [setting.model]})


@contextmanager
def _opennmt(setting: Setting) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        # OpenNMT-py sends no end token, so its copy of the model adds one.
        settings = shutil.copytree(setting.weights, folder / "model") / "config.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"add_source_eos": True}))
        gpu = 0 if setting.device == "cuda" else -1
        shortest, longest = setting.lengths
        model = {
            "id": 0,
            # It must name a file, which is never read.
            "model": "model/config.json",
            "ct2_model": "model",
            "ct2_translator_args": {"inter_threads": setting.workers, "intra_threads": 1},
            "tokenizer": {"type": "sentencepiece", "model": tokenizer_file()},
            "opt": {
                "beam_size": setting.beam,
                "gpu": gpu,
                "min_length": shortest,
                "max_length": longest,
            },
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
    model = setting.weights, tokenizer_file(), setting.prompt, setting.compute_type
    arguments = (
        *model,
        setting.beam,
        *setting.lengths,
        setting.batch_size,
        setting.workers,
        setting.device,
    )
    with running([*program, *map(str, (*arguments, port))], port, "/health") as server:
        try:
            yield server
        finally:
            # Its workers outlive a SIGTERM, and would spin through the other servers' turns.
            for pid in server.process_ids():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _send_litserve(connection: HTTPConnection, sentences: Sequence[str]) -> list[str]:
    reply = exchange(connection, "POST", "/predict", {"texts": list(sentences)})
    if reply.status != 200:
        raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
    return list(reply.json["texts"])


CONTENDERS = {
    "OpenNMT-py": Contender(_opennmt, send_items, needs_prompt=True),
    "LitServe": Contender(_litserve, _send_litserve),
    OURS: Contender(_ours, send_items),
}
