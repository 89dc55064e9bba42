"""DeepL's documents on the real server: stopped, killed, behind nginx, and with slow readers."""

import io
import json
import os
import signal
from contextlib import closing, contextmanager

import pytest

from benchmarks.servers import ROOT, translator_server
from tests.support.protocol_servers import tiny
from tests.support.stand_in import wait_until

deepl = pytest.importorskip("deepl")

KEY = "shop-secret"
LINES = [f"The house number {number} is wonderful." for number in range(40)]
# While the file `hold` is there, this hook keeps each text from the model. `kill` ends the worker.
HOOK = """
import os, pathlib, time

def pause(item, model):
    here = pathlib.Path(__file__).parent
    (here / "started").touch()
    if (here / "kill").exists():
        os._exit(1)
    while (here / "hold").exists():
        time.sleep(0.01)
    return item
"""


@pytest.fixture
def serve(tmp_path):
    """Starts a server on the test's `data_dir`, and yields it with DeepL's client."""
    (tmp_path / "pausing.py").write_text(HOOK)
    config = {
        "models": [tiny("en", "de", preprocess=["pausing.pause"])],
        "api_keys": [{"name": "shop", "key": KEY}],
        "data_dir": str(tmp_path / "data"),
    }

    @contextmanager
    def serve():
        env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), str(ROOT)])}
        with (
            translator_server(config, env=env) as server,
            closing(deepl.DeepLClient(KEY, server_url=server.url)) as client,
        ):
            yield server, client

    return serve


def upload(client, data, name="a.json"):
    pair = {"source_lang": "EN", "target_lang": "DE"}
    return client.translate_document_upload(io.BytesIO(data), filename=name, **pair)


def ended(client, handle):
    def has_ended():
        status = client.translate_document_get_status(handle)
        return status.done or not status.ok

    wait_until(has_ended, 90)
    return client.translate_document_get_status(handle)


def download(client, handle):
    assert ended(client, handle).done
    return client.translate_document_download(handle).content


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_handle_downloads_the_whole_translation_after_a_restart(serve, tmp_path, number):
    data = json.dumps(LINES).encode()
    with serve() as (server, client):
        done = upload(client, data)
        assert ended(client, done).done
        (tmp_path / "started").unlink()
        (tmp_path / "hold").touch()
        under_way = upload(client, data.replace(b"house", b"horse"))
        wait_until((tmp_path / "started").exists)
        for pid in server.process_ids() if number == signal.SIGKILL else [server.process.pid]:
            os.kill(pid, number)
        server.process.wait(30)
    (tmp_path / "hold").unlink()

    with serve() as (_, client):
        first, second = download(client, done), download(client, under_way)
        assert client.get_usage().character.count == 2 * sum(map(len, LINES))
        assert first == download(client, upload(client, data)) != data
        assert second == download(client, upload(client, data.replace(b"house", b"horse")))


def test_a_job_that_kills_each_worker_ends_in_an_error(serve, tmp_path):
    with serve() as (_, client):
        (tmp_path / "hold").touch()
        (tmp_path / "started").unlink(missing_ok=True)
        handle = upload(client, b'["A house."]')
        wait_until((tmp_path / "started").exists)
    (tmp_path / "kill").touch()
    with serve() as (_, client):
        assert "died 3 times" in ended(client, handle).error_message
        assert client.get_usage().character.count == 0
