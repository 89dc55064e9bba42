"""Two real servers, shared by the tests of the protocols and the page. PYTEST_DONT_REWRITE"""

import json
from urllib.parse import urlencode

import pytest

from benchmarks.servers import translator_server
from tests.support.stand_in import TINY

KEY, ADMIN_KEY, KEYED_ROOT = "user-secret", "admin-secret", "/api/mt"
HOUSE, HAUS = "The house is wonderful.", "Das Haus ist wunderbar."
APPLES, AEPFEL = "I have bought eighty-five apples.", "Ich habe fünfundachtzig Äpfel gekauft."
FORM = {"Content-Type": "application/x-www-form-urlencoded"}
T5 = {
    "name": "t5-small",
    "model": "hf:google-t5/t5-small",
    "source": "en",
    "target": "de",
    "device": "cpu",
    "compute_type": "float32",
    "cache_size": 0,
    "load": True,
    "opt": {"beam_size": 1},
}


def tiny(source, target, **keys):
    """It writes German, whichever pair it is given."""
    return TINY | {"source": source, "target": target, "text": "document"} | keys


@pytest.fixture(scope="session")
def keyless():
    models = [
        T5,
        tiny("ar", "en", name="from:arabic:"),
        tiny("en", "ar"),
        tiny("en", "zh"),
        tiny("en", "zh-Hant"),
        tiny("en", "pt-BR"),
        {"name": "<b>broken</b>", "model": "missing.pt"},
        TINY | {"name": "raw"},
    ]
    with translator_server({"models": models}) as server:
        yield server


@pytest.fixture(scope="session")
def keyed():
    config = {
        "models": [tiny("en", "de", name="tiny"), tiny("de", "en")],
        "api_keys": [KEY],
        "admin_keys": [ADMIN_KEY],
    }
    with translator_server(config, "--url_root", KEYED_ROOT, probe=f"{KEYED_ROOT}/ready") as server:
        yield server


def send(server, encoding, path, fields, headers=None, method="POST"):
    encoded = urlencode(fields, doseq=True)
    if encoding == "query":
        return server.call(method, f"{path}?{encoded}", None, headers)
    if encoding == "form":
        return server.call(method, path, encoded.encode(), FORM | (headers or {}))
    return server.call(method, path, fields, headers)


def events(body):
    *blocks, rest = body.decode("ascii").split("\n\n")
    assert not rest and all(block.startswith("data: ") for block in blocks)
    return [json.loads(block.removeprefix("data: ")) for block in blocks]
