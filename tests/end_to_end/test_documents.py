"""DeepL's documents on the real server: stopped, killed, behind nginx, and with slow readers."""

import http.client
import io
import json
import os
import shutil
import signal
import time
import zipfile
from contextlib import closing, contextmanager

import pytest

from benchmarks.servers import ROOT, translator_server
from tests.end_to_end.test_nginx_log import BARE, nginx
from tests.store.test_database import query
from tests.support.protocol_servers import tiny
from tests.support.sample_files import word_file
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
    return client.translate_document_upload(data, filename=name, **pair)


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


def test_a_second_front_takes_a_job_only_once_the_first_has_died(serve, tmp_path):
    with serve() as (first, client), serve() as (_, other):
        (tmp_path / "hold").touch()
        handle = upload(client, b'["A house."]')
        wait_until((tmp_path / "started").exists)
        assert not other.translate_document_get_status(handle).done
        assert query(tmp_path / "data", "SELECT attempts FROM documents") == [(1,)]
        for pid in first.process_ids():
            os.kill(pid, signal.SIGKILL)
        (tmp_path / "hold").unlink()
        assert json.loads(download(other, handle)) != ["A house."]
        assert other.get_usage().character.count == len("A house.")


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


@pytest.fixture(scope="module")
def picture():
    return os.urandom(45 * 2**20)


def with_picture(picture):
    data = io.BytesIO(word_file("<w:p><w:r><w:t>A house.</w:t></w:r></w:p>"))
    with zipfile.ZipFile(data, "a") as archive:
        archive.writestr("word/media/large.png", picture)
    return data.getvalue()


@contextmanager
def fetching(port, handle):
    path = f"/v2/document/{handle.document_id}/result?document_key={handle.document_key}"
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST", path, headers={"X-API-Key": KEY})
        with connection.getresponse() as reply:
            yield reply


def fetch_picture(port, handle, seconds_a_megabyte=0.0):
    data = io.BytesIO()
    with fetching(port, handle) as reply:
        assert reply.status == 200
        while data.write(reply.read(10**6)):
            time.sleep(seconds_a_megabyte)
    return zipfile.ZipFile(data).read("word/media/large.png")


def is_gone(port, handle):
    with fetching(port, handle) as reply:
        return reply.status == 404


def test_three_large_results_are_read_slowly_at_once(serve, picture, pool):
    with serve() as (server, client):
        handles = [upload(client, with_picture(picture), "a.docx") for _ in range(3)]
        assert all(ended(client, handle).done for handle in handles)
        fetched = pool.map(lambda handle: fetch_picture(server.port, handle, 0.1), handles)
        assert [each == picture for each in fetched] == [True] * 3
        wait_until(lambda: all(is_gone(server.port, handle) for handle in handles))


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_a_download_that_is_cut_behind_nginx_keeps_its_result(serve, picture, tmp_path):
    with serve() as (server, client), nginx(BARE, server, tmp_path) as proxy:
        port = proxy.port
        handle = upload(client, with_picture(picture), "a.docx")
        assert ended(client, handle).done
        with fetching(port, handle) as reply:
            assert reply.read(10**6)
            # If it buffered, nginx would take the rest in this time.
            time.sleep(2)
        is_whole = fetch_picture(port, handle) == picture
        assert is_whole

        # The sockets take the last MiB ahead of the client, so the server does not see this cut.
        with fetching(port, handle) as reply:
            assert reply.read(len(picture) - 2**20)
            time.sleep(0.5)
        is_whole = fetch_picture(port, handle) == picture
        assert is_whole
