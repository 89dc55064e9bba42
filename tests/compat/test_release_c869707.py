"""The catalogue's cache and the store that release c869707 wrote open whole, with no network."""

import json
import shutil
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pytest

from tests.compat.test_released_files import snapshot
from translator_server.web.app import create_app
from translator_server.web.context import service

RELEASE = Path(__file__).parent / "c869707"
EXPECTED = json.loads((RELEASE / "expected.json").read_bytes())


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = Path(shutil.copytree(RELEASE, tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    monkeypatch.setenv("HF_HOME", str(home / "empty-hub-cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return home


@contextmanager
def client_of(config, key="shop-key"):
    app = create_app(config)
    with closing(service(app).server):
        client = app.test_client()
        client.environ_base["HTTP_X_API_KEY"] = key
        yield client


@pytest.mark.parametrize("config", EXPECTED["translations"])
def test_the_cache_serves_as_it_is(home, config):
    before = snapshot(home / "cache")
    with client_of(home / config) as client:
        for item in EXPECTED["translations"][config]:
            reply = client.post("/translator/translate", json=item)
            assert reply.json[0][0]["tgt"] == item["tgt"]
    assert snapshot(home / "cache") == before


def with_keys_of(recorded, reply):
    """Leave out the keys that a reply has gained since it was recorded."""
    if isinstance(recorded, dict):
        return {key: with_keys_of(value, reply[key]) for key, value in recorded.items()}
    if isinstance(recorded, list):
        return [with_keys_of(*pair) for pair in zip(recorded, reply, strict=True)]
    return reply


@pytest.mark.parametrize("key", EXPECTED["replies"])
def test_the_store_has_each_keys_glossaries_and_usage(home, key):
    replies = EXPECTED["replies"][key]
    written = datetime.strptime(replies["/translator/usage"]["month"], "%Y-%m")
    with client_of(home / "conf.json", key) as client:
        ledger = service(client.application).server.store.usage
        ledger.clock = written.replace(tzinfo=timezone.utc).timestamp
        for path, reply in replies.items():
            assert with_keys_of(reply, client.get(path).json) == reply
