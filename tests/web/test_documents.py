"""Stored documents: across restarts and fronts, on a disk that fails, and within their room."""

import json
import sqlite3
import stat
import tempfile
import threading
import time
from contextlib import closing

import pytest

from tests.store.test_database import query
from tests.support.stand_in import wait_until
from tests.web.test_files import DEEPL, GERMAN, LIBRE, fetch, status_of, upload
from tests.web.test_glossaries import create
from translator_server.files.translation import FileTranslation
from translator_server.store import FILE_NAME, database, documents, usage
from translator_server.web import document_jobs
from translator_server.web.context import service
from translator_server.web.protocols import deepl_documents

pytest_plugins = ["tests.support.protocol_servers"]

SHOP = {"name": "shop", "key": "shop-secret"}
SUPPORT = {"name": "support", "key": "support-secret"}
both_routes = pytest.mark.parametrize("route", [LIBRE, DEEPL])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def start(stand_in, data, monkeypatch):
    """Starts a front on the test's `data_dir`. Its client has the first key."""
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 0)
    monkeypatch.setattr(document_jobs, "UPKEEP_SECONDS", 0.02)

    def start(*keys):
        client = stand_in(data_dir=str(data), api_keys=list(keys))
        if keys:
            client.environ_base["HTTP_X_API_KEY"] = keys[0]["key"]
        return client

    return start


def store_of(client):
    return service(client.application).server.store


def stop(client):
    service(client.application).server.close()


def ended(client, reply):
    def status():
        return status_of(client, reply.json).json

    wait_until(lambda: status()["status"] in ("done", "error"))
    return status()


def finished(client, route, *arguments, **fields):
    reply = upload(client, route, *arguments, **fields)
    if route == DEEPL:
        assert ended(client, reply)["status"] == "done"
    return reply


def interrupted(client, world, *arguments, **fields):
    """Upload a document, and stop its front while the model has it."""
    world.decoding.clear()
    reply = upload(client, DEEPL, *arguments, **fields)
    wait_until(lambda: world.batches)
    store_of(client).close()
    wait_until(lambda: not store_of(client).documents._claims)
    world.decoding.set()
    return reply


def execute(data, statement):
    with closing(sqlite3.connect(data / FILE_NAME)) as connection, connection:
        connection.execute(statement)


def charges(data):
    return query(data, "SELECT name, characters, requests FROM usage")


def states(data):
    return [row[0] for row in query(data, "SELECT state FROM documents ORDER BY rowid")]


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_cancelled_document_stops_and_is_not_charged(start, data, world):
    client = start(SHOP)
    world.decoding.clear()
    handle = upload(client, DEEPL).json
    wait_until(lambda: world.batches)
    path = f"/v2/document/{handle['document_id']}"
    assert client.delete(path, json={"document_key": "wrong"}).status_code == 404
    assert client.delete(path, json=handle).status_code == 204
    wait_until(lambda: not store_of(client).documents._claims)
    world.decoding.set()
    assert (status_of(client, handle).status_code, states(data)) == (404, [])
    assert client.get("/v2/usage").json["character_count"] == 0


@both_routes
def test_a_result_outlives_a_restart_and_is_charged_with_it(start, data, monkeypatch, route):
    monkeypatch.setattr(usage, "SAVE_SECONDS", 1000)
    client = start(SHOP)
    reply = finished(client, route)
    assert charges(data) == [("shop", 10, 1)]
    assert client.get("/v2/usage").json["character_count"] == 10
    stop(client)
    assert fetch(start(SHOP), route, reply).json == GERMAN
    assert charges(data) == [("shop", 10, 1)]


def test_a_link_keeps_its_30_minutes_across_a_restart(start):
    client = start()
    reply = upload(client, LIBRE)
    stop(client)
    client = start()
    store_of(client).documents.clock = lambda: time.time() + 29 * 60
    assert fetch(client, LIBRE, reply).json == fetch(client, LIBRE, reply).json == GERMAN
    store_of(client).documents.clock = lambda: time.time() + 30 * 60
    assert fetch(client, LIBRE, reply).status_code == 404


def test_a_job_goes_on_unasked_with_its_glossary_and_options(start, world, data):
    client = start(SHOP)
    glossary = create(client)
    fields = {"glossary_id": glossary, "context": "A shop.", "filename": "b.txt"}
    reply = interrupted(client, world, "The cart.", **fields)
    assert client.delete(f"/v2/glossaries/{glossary}").status_code == 204
    assert charges(data) == []

    client = start(SHOP)
    wait_until(lambda: states(data) == ["done"])
    assert ended(client, reply)["warning_counts"] == {"option_ignored": 1}
    result = fetch(client, DEEPL, reply)
    assert "Korb" in result.text and "b.de.txt" in result.headers["Content-Disposition"]
    assert charges(data) == [("shop", 9, 1)]


def test_two_fronts_run_each_job_once(start, world, data):
    world.decoding.clear()
    one, other = start(SHOP), start(SHOP)
    texts = [f"Text {number}." for number in range(10, 22)]
    replies = [upload(one, DEEPL, text, "a.txt") for text in texts]
    wait_until(lambda: states(data).count("translating") == 8)
    world.decoding.set()
    for text, reply in zip(texts, replies, strict=True):
        ended(other, reply)
        assert fetch(other, DEEPL, reply).text == f"{text} german"
    assert sorted(text for batch in world.batches for text in batch) == texts
    assert charges(data) == [("shop", 8 * 12, 12)]


def test_a_job_that_kills_the_server_ends_and_spares_its_neighbours(start, world, data):
    client = start(SHOP)
    world.decoding.clear()
    replies = [upload(client, DEEPL, f"Text {number}.", "a.txt") for number in range(2)]
    replies.append(interrupted(client, world))
    assert query(data, "SELECT attempts FROM documents") == [(0,)] * 3
    # The first two have seen two crashes. The last has also had the attempt that it makes alone.
    execute(data, "UPDATE documents SET state = 'queued', attempts = 2 + (rowid = 3)")
    world.decoding.clear()
    client = start(SHOP)
    assert "died 3 times" in ended(client, replies[2])["error_message"]
    assert states(data) == ["translating", "queued", "error"]
    world.decoding.set()
    assert [ended(client, reply)["status"] for reply in replies[:2]] == ["done", "done"]
    assert charges(data) == [("shop", 14, 2)]


def test_a_revoked_keys_job_is_not_run_and_then_expires(start, world, data):
    reply = interrupted(start(SHOP), world)
    client = start(SUPPORT)
    ended(client, upload(client, DEEPL))
    assert status_of(client, reply.json).status_code == 404
    assert states(data) == ["queued", "done"] and charges(data) == [("support", 10, 1)]
    store_of(client).documents.clock = lambda: time.time() + documents.KEEP_UNFINISHED_SECONDS
    wait_until(lambda: not list((data / "documents").iterdir()))


def test_a_reload_that_revokes_a_key_stops_its_job(start, world, data):
    client = start(SHOP)
    world.decoding.clear()
    upload(client, DEEPL)
    config = json.loads(world.config_file.read_text())
    world.config_file.write_text(json.dumps(config | {"api_keys": [SUPPORT]}))
    service(client.application).server.reload()
    wait_until(lambda: states(data) == ["error"])
    assert charges(data) == []


def test_a_server_with_other_models_leaves_a_job_until_it_is_asked(start, fake_client, world, data):
    reply = interrupted(start(), world)
    model = {"model": "french", "source": "en", "target": "fr", "text": "document"}
    client = fake_client(model, data_dir=str(data))
    ended(client, upload(client, DEEPL, target_lang="fr"))
    assert states(data) == ["queued", "done"]
    assert "No model translates" in ended(client, reply)["error_message"]
    assert charges(data) == [("", 10, 1)]


def test_the_id_comes_before_the_file_is_read(start, monkeypatch):
    may_read = threading.Event()
    run = FileTranslation.__init__

    def read_late(*arguments, **options):
        assert may_read.wait(30)
        run(*arguments, **options)

    monkeypatch.setattr(FileTranslation, "__init__", read_late)
    client = start(SHOP | {"characters_per_month": 10})
    too_long = upload(client, DEEPL, "Thank you so much.", "a.txt")
    reply = upload(client, DEEPL)
    assert "is RTF" in upload(client, DEEPL, "{\\rtf1}", "a.rtf").text
    assert "No model translates" in upload(client, DEEPL, target_lang="ja").text
    assert upload(client, DEEPL, glossary_id="unknown").status_code == 404
    may_read.set()
    assert "ask the operator for a larger quota" in ended(client, too_long)["error_message"]
    assert ended(client, reply)["status"] == "done"
    refused = upload(client, DEEPL)
    assert refused.status_code == 456 and "used up" in refused.text


def test_a_result_goes_only_once_it_has_been_sent_whole(start, data):
    client = start()
    content = json.dumps({"a": "Thank you."}) + " " * 300_000
    reply = finished(client, DEEPL, content, "secret plans.json")
    path = f"{DEEPL}/{reply.json['document_id']}/result"
    with client.head(path, query_string=reply.json) as head:
        assert head.status_code == 200 and head.headers["X-Accel-Buffering"] == "no"
    with client.post(path, data=reply.json) as cut:
        assert 0 < len(next(cut.response)) < head.content_length
    assert len(fetch(client, DEEPL, reply).data) == head.content_length
    assert fetch(client, DEEPL, reply).status_code == 404
    assert b"Thank you" not in stored_bytes(data) and b"secret plans" not in stored_bytes(data)


def test_a_result_that_only_a_proxy_has_taken_waits_for_a_retry(start, data):
    client = start()
    reply = finished(client, DEEPL, json.dumps({"a": "Thank you."}), "a.json")
    (result,) = (data / "documents").glob("*.result")
    result.write_bytes(result.read_bytes().ljust(9 * 2**20))
    client.environ_base["HTTP_X_FORWARDED_FOR"] = "192.0.2.1"
    first = fetch(client, DEEPL, reply).data
    assert first in stored_bytes(data)
    store_of(client).documents.clock = lambda: time.time() + 4 * 60
    assert fetch(client, DEEPL, reply).data == first
    store_of(client).documents.clock = lambda: time.time() + 5 * 60
    assert fetch(client, DEEPL, reply).status_code == 404
    wait_until(lambda: not any((data / "documents").iterdir()))


def test_a_link_refuses_a_wrong_key_and_a_revoked_sender(start):
    client = start(SHOP, SUPPORT)
    proxied = {"X-Forwarded-For": "192.0.2.1"}
    reply = upload(client, LIBRE, headers=proxied)
    link, nobody = reply.json["translatedFileUrl"], client.application.test_client()
    assert nobody.get(link, headers=proxied).json == GERMAN
    assert nobody.get(link, headers=proxied | {"X-API-Key": "wrong"}).status_code == 403
    assert nobody.get(f"{link}?api_key=wrong", headers=proxied).status_code == 403
    unknown = nobody.get("/download_file/unknown")
    for headers in ({"X-Forwarded-For": "192.0.2.2"}, proxied | {"X-API-Key": SUPPORT["key"]}):
        refused = nobody.get(link, headers=headers)
        assert (refused.status_code, refused.data) == (404, unknown.data)
    assert start(SUPPORT).application.test_client().get(link, headers=proxied).status_code == 404


@pytest.mark.slow
def test_uploads_that_nobody_fetches_keep_no_one_out(start):
    client = start()
    replies = [upload(client, LIBRE) for _ in range(256)]
    for route in (LIBRE, DEEPL):
        assert fetch(client, route, finished(client, route)).json == GERMAN
    assert fetch(client, LIBRE, replies[0]).json == GERMAN


def test_with_no_keys_one_address_leaves_room_to_another(start, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 4 * documents.MIN_DOCUMENT_BYTES)
    client = start()
    assert [upload(client, LIBRE).status_code for _ in range(3)] == [200, 200, 429]
    client.environ_base["REMOTE_ADDR"] = "192.0.2.1"
    assert [upload(client, LIBRE).status_code for _ in range(2)] == [200, 429]


def test_only_the_servers_user_can_read_and_only_its_own_files_expire(start, world, data):
    (data / "documents").mkdir(parents=True, mode=0o700)
    (data / FILE_NAME).touch(mode=0o644)
    client = start()
    finished(client, LIBRE)
    world.decoding.clear()
    upload(client, DEEPL, "More.", "a.txt")
    paths = [data / FILE_NAME, *(data / "documents").iterdir()]
    assert len(paths) == 6 and {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600}
    world.decoding.set()
    wait_until(lambda: states(data) == ["done", "done"])

    (data / "documents" / "notes.source").touch()
    store_of(client).documents.clock = lambda: time.time() + documents.KEEP_SECONDS
    wait_until(lambda: [path.name for path in (data / "documents").iterdir()] == ["notes.source"])
    wait_until(lambda: states(data) == [])


@both_routes
@pytest.mark.parametrize("obstacle", ["a file", "a damaged store"])
def test_documents_work_where_data_dir_cannot_be_written(
    start, data, tmp_path, monkeypatch, route, obstacle
):
    temporary = tmp_path / "tmp"
    abandoned = temporary / "translator-documents-killed"
    (abandoned / "documents").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    if obstacle == "a file":
        data.touch()
    else:
        data.mkdir()
        (data / FILE_NAME).write_text("Notes. " * 100)
    client = start(SHOP)
    wait_until(lambda: not abandoned.exists())
    reply = finished(client, route)
    document_jobs.remove_abandoned_folders()
    assert fetch(client, route, reply).json == GERMAN
    assert client.get("/v2/usage").json["character_count"] == 10
    stop(client)
    assert not list(temporary.iterdir())


def test_a_busy_store_refuses_an_upload_that_a_restart_would_lose(start, data, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.05)
    client = start()
    finished(client, DEEPL)
    with closing(sqlite3.connect(data / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        refused = upload(client, DEEPL)
    assert refused.status_code == 503 and "too busy" in refused.text


def test_a_read_only_store_of_the_first_version_still_serves(start, data, monkeypatch):
    client = start(SHOP)
    glossary = create(client)
    stop(client)
    execute(data, "DROP TABLE documents")
    execute(data, "PRAGMA user_version = 1")
    connect = sqlite3.connect

    def connect_read_only(path, **options):
        """File modes do not stop root."""
        mode = "ro" if path.parent == data else "rw"
        return connect(f"{path.as_uri()}?mode={mode}", uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", connect_read_only)
    client = start(SHOP)
    reply = finished(client, DEEPL, "The cart.", "a.txt", glossary_id=glossary)
    assert "Korb" in fetch(client, DEEPL, reply).text
