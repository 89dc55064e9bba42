"""Recordings of OpenNMT-py, and servers for its checkpoints."""

import argparse
import importlib.util
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import pytest

from translator_server import TranslationServer
from translator_server.loading import conversion, disk_cache
from translator_server.messages import Result
from translator_server.registry.items import read_items
from translator_server.weights.pickles import read_torch_file

DATA = Path(__file__).parents[1] / "compat" / "opennmt"
PIECES = {"type": "sentencepiece", "model": "transformer/sp.model"}
TRANSFORMER = {"model": "transformer/model.pt", "tokenizer": PIECES}
LSTM = {"model": "lstm/model.pt", "tokenizer": PIECES}
CT2 = {"ct2_model": "transformer_ct2", "tokenizer": PIECES}
APPLES, AEPFEL = "I have bought twenty-one apples.", "Ich habe einundzwanzig Äpfel gekauft."

needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="needs the 'torch' extra"
)
# Importing torch takes seconds.
ON_TORCH = [needs_torch, pytest.mark.slow]
both_engines = pytest.mark.parametrize(
    "entry", [pytest.param(TRANSFORMER, id="ct2"), pytest.param(LSTM, id="rnn", marks=ON_TORCH)]
)
Serve = Callable[..., TranslationServer]


def recorded(name: str) -> Any:
    return json.loads((DATA / name).read_bytes())


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk_cache, "root", lambda: tmp_path_factory.getbasetemp() / "opennmt-cache")
        # A child process for each conversion is slow to start. The engines' tests use a real one.
        patch.setattr(conversion, "isolated", lambda function, *args: function(*args))
        yield


@pytest.fixture
def serve(tmp_path: Path) -> Iterator[Serve]:
    """Starts a server for the entries that it is given."""
    with ExitStack() as stack:

        def start(*entries: dict[str, Any]) -> TranslationServer:
            server = stack.enter_context(closing(TranslationServer()))
            server.start(write_config(tmp_path, list(entries)))
            return server

        yield start


def write_config(folder: Path, entries: list[dict[str, Any]], **keys: Any) -> Path:
    path = folder / "conf.json"
    path.write_text(json.dumps({"models_root": str(DATA), "models": entries, **keys}))
    return path


def translate(server: TranslationServer, *texts: str, **keys: Any) -> list[Result]:
    return server.translate(read_items([{"src": text, **keys} for text in texts], server.finder()))


def best(results: list[Result]) -> list[str]:
    return [result.translations[0].text for result in results]


def altered(name: str, path: Path, change: Callable[[Any], object]) -> str:
    """A copy of a 3.x checkpoint, as `change` leaves it."""
    torch = pytest.importorskip("torch", reason="needs the 'torch' extra")
    saved: Any = read_torch_file(DATA / name)
    saved["opt"] = argparse.Namespace(**vars(saved["opt"]))
    for part in ("model", "generator"):
        saved[part] = {key: torch.tensor(value) for key, value in saved[part].items()}
    change(saved)
    torch.save(saved, path)
    return str(path)
