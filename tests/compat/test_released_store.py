"""A database of each version of the schema still opens, with all that it holds."""

import json
import shutil
from datetime import datetime, timezone
from pathlib import Path

import pytest

from translator_server.store.database import MIGRATIONS
from translator_server.web.context import service

pytest_plugins = ["tests.support.protocol_servers"]


def has(found, expected):
    """A reply may have gained keys since, at any depth."""
    if isinstance(expected, dict):
        return all(has(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(has, found, expected))
    return found == expected


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS) + 1))
def test_a_released_store_serves_and_takes_changes(stand_in, tmp_path, version):
    folder = shutil.copytree(Path(__file__).parent / f"store-{version}", tmp_path / "data")
    expected = json.loads((folder / "expected.json").read_bytes())
    client = stand_in(data_dir=str(folder), api_keys=[{"name": "shop", "key": "new-key"}])
    client.environ_base["HTTP_X_API_KEY"] = "new-key"
    written = datetime.strptime(expected["/translator/usage"]["month"], "%Y-%m")
    ledger = service(client.application).server.store.usage
    ledger.clock = written.replace(tzinfo=timezone.utc).timestamp

    for path, reply in expected.items():
        assert has(client.get(path).json, reply), path
    first = expected["/v3/glossaries"]["glossaries"][0]["glossary_id"]
    item = {"src": "Open the basket.", "target": "de", "glossary_id": first}
    assert "Körbchen" in client.post("/translator/translate", json=item).json[0][0]["tgt"]
    assert client.delete(f"/v3/glossaries/{first}").status_code == 204
    assert client.post("/translator/translate", json=item).status_code == 404
