"""Servers for the tests of the protocols and the page. PYTEST_DONT_REWRITE

`stand_in` runs in the test's process, and serves the tests of shapes. `keyless` and `keyed` are
real servers with real weights, so the tests that use them are marked `slow`.
"""

import json
from urllib.parse import urlencode

import pytest

from benchmarks.servers import translator_server
from tests.support.stand_in import TINY

KEY = "user-secret"
ADMIN_KEY = "admin-secret"
KEYED_ROOT = "/api/mt"
HOUSE, HAUS = "The house is wonderful.", "Das Haus ist wunderbar."
APPLES, AEPFEL = "I have bought eighty-five apples.", "Ich habe fünfundachtzig Äpfel gekauft."
# The stand-in copies its input. In a sentence this short, that draws no "untranslated" warning.
THANKS = "Thank you."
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
# The source, the target, and the word that the stand-in model adds to each sentence.
STAND_IN_PAIRS = [
    ("en", "de", "german"),
    ("ar", "en", "english"),
    ("en", "zh", "simplified"),
    ("en", "zh-Hant", "traditional"),
    ("en", "pt-BR", "brazilian"),
]


@pytest.fixture
def stand_in(fake_client, world):
    """Starts an app with these top-level keys, and returns its test client.

    Each model of `STAND_IN_PAIRS` is named after its word, and turns "Hello." into
    "Hello. german", say. The model "raw" has no languages and copies, and "broken" cannot load.
    """

    def start(**top):
        models = []
        for source, target, word in STAND_IN_PAIRS:
            (world.folder / word).write_text(word)
            pair = {"source": source, "target": target}
            models.append({"model": word, "name": word, "text": "document", **pair})
        models += [{"model": "raw", "name": "raw"}, {"model": "missing", "name": "broken"}]
        return fake_client(*models, **top)

    return start


def tiny(source, target, **keys):
    """A tiny real model. It writes German, whichever pair it is given."""
    return TINY | {"source": source, "target": target, "text": "document"} | keys


@pytest.fixture(scope="session")
def keyless():
    models = [
        T5,
        tiny("ar", "en"),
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
def keyed(tmp_path_factory):
    config = {
        "models": [tiny("en", "de", name="tiny"), tiny("de", "en")],
        "api_keys": [KEY],
        "admin_keys": [ADMIN_KEY],
        "data_dir": str(tmp_path_factory.mktemp("store")),
    }
    with translator_server(config, "--url_root", KEYED_ROOT, probe=f"{KEYED_ROOT}/ready") as server:
        yield server


def send(client, encoding, path, fields, headers=None, method="POST"):
    """Send fields through a test client, as "json", as a "form" or in the "query"."""
    encoded = urlencode(fields, doseq=True)
    if encoding == "query":
        return client.open(f"{path}?{encoded}", method=method, headers=headers)
    if encoding == "form":
        return client.open(path, method=method, data=encoded, headers=FORM | (headers or {}))
    return client.open(path, method=method, json=fields, headers=headers)


def events(reply):
    """Read and close a test client's stream. Return each event's data, parsed if it is JSON."""
    with reply:
        assert (reply.status_code, reply.mimetype) == (200, "text/event-stream")
        *blocks, rest = reply.data.decode("ascii").split("\n\n")
    assert not rest and all(block.startswith("data: ") for block in blocks)
    data = [block.removeprefix("data: ") for block in blocks]
    return [text if text == "[DONE]" else json.loads(text) for text in data]
