"""Translation memories: their routes, `memory_id` wherever it is taken, and sharing."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.pipeline.test_memory import tmx
from tests.support.protocol_servers import KEY, events
from tests.support.stand_in import wait_until
from tests.web import test_glossaries
from tests.web.test_files import DEEPL, every_route, fetch, status_of, upload
from tests.web.test_glossaries import ADMIN, KEYS, OTHER, SHOP
from translator_server.store import memories
from translator_server.web import document_jobs
from translator_server.web.context import service
from translator_server.web.protocols import deepl_documents

pytest_plugins = ["tests.support.protocol_servers"]

ROOT = "/v3/translation_memories"
PAIRS = {"Hello.": "Guten Tag.", "Élan vital.": "Schwung."}


@pytest.fixture
def start(stand_in, tmp_path, monkeypatch):
    """Imports run in this process, which is quicker. The official client's has a child."""
    child = SimpleNamespace(call=lambda function: function(), close=lambda: None)
    monkeypatch.setattr(memories, "Child", lambda: child)
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 30)

    def start(**top):
        client = stand_in(data_dir=str(tmp_path / "data"), **KEYS | top)
        client.environ_base["HTTP_X_API_KEY"] = SHOP["X-API-Key"]
        return client

    return start


def begin_import(client, data):
    source_file = {"file_name": "shop.tmx", "content_length": len(data)}
    return client.post(f"{ROOT}/import", json={"source_file": source_file})


def job_result(client, job):
    return client.get(f"{ROOT}/jobs/{job['job_id']}").json["results"][0]


def imported(client, pairs=PAIRS, source="en", target="de"):
    data = tmx(pairs, source, target).encode()
    job = begin_import(client, data).json
    assert client.put(job["upload_url"], data=data).status_code == 204
    wait_until(lambda: job_result(client, job)["status"] == "completed")
    return job_result(client, job)["translation_memory_id"]


def correct(client, memory_id, src, tgt, target="de", headers=None):
    pair = {"source": "en", "target": target, "src": src, "tgt": tgt}
    return client.post(f"/translator/memories/{memory_id}/segments", json=[pair], headers=headers)


def ask(client, memory_id, src="Hello.", headers=None, **keys):
    item = {"src": src, "source": "en", "target": "de", "memory_id": memory_id} | keys
    return client.post("/translator/translate", json=[item], headers=headers)


def tgt(*arguments, **keys):
    reply = ask(*arguments, **keys)
    assert reply.status_code == 200, reply.text
    return reply.json[0][0]["tgt"]


@pytest.mark.slow
def test_the_official_client(keyed, tmp_path):
    import deepl

    # This is large enough to reach the disk as it arrives.
    pairs = {f"Sentence {number}.": f"Satz {number}." for number in range(300)}
    (tmp_path / "shop.tmx").write_text(tmx(pairs, "en-US", "de-DE"), encoding="utf-16")
    with closing(deepl.DeepLClient(KEY, server_url=keyed.url)) as client:
        job = client.import_translation_memory_from_filepath(tmp_path / "shop.tmx")
        (memory,) = client.list_translation_memories()
        assert memory.translation_memory_id == job.result.translation_memory_id
        assert (memory.name, memory.segment_count) == ("shop.tmx", 300)
        assert (memory.source_language, memory.target_languages) == ("en-us", ["de-de"])

        listed, cursor = {}, None
        for _ in range(3):
            page = client.list_translation_memory_segments(
                memory, page_size=100, page_cursor=cursor
            )
            listed |= {each.source_text: each.targets[0].target_text for each in page}
            cursor = page.next_page_cursor
        assert (listed, cursor) == (pairs, None)

        options = {"source_lang": "EN", "target_lang": "DE", "translation_memory": memory}
        exact, near = client.translate_text(
            ["Sentence 7.", "Sentence 777."], translation_memory_threshold=0, **options
        )
        assert exact.text == "Satz 7." and near.text not in pairs.values()

        export = client.export_translation_memory_to_filepath(memory, tmp_path / "out.tmx")
        assert (tmp_path / "out.tmx").read_text().count("<seg>Satz") == 300
        client.delete_translation_memory(memory)
        assert client.list_translation_memories() == []
        with pytest.raises(deepl.DeepLException, match="no such memory"):
            client.translate_text("Sentence 7.", **options)
    assert export.job_id not in keyed.log.read_text()
    assert f"{ROOT}/upload/<token>" in keyed.log.read_text()


def test_a_text_that_is_wholly_in_the_memory_loads_no_model(start, world):
    client = start()
    memory_id = imported(client)
    (entry,) = ask(client, memory_id, "Hello. Élan vital.").json[0]
    assert (entry["tgt"], entry["from_memory"]) == ("Guten Tag. Schwung.", True)
    assert not world.live()
    (entry,) = ask(client, memory_id, "Hello. Thank you.").json[0]
    assert entry["tgt"] == "Guten Tag. Thank you. german" and "from_memory" not in entry


@every_route
def test_a_file_that_is_wholly_in_the_memory_loads_no_model(start, world, route):
    client = start()
    field = {"translation_memory_id" if route == DEEPL else "memory_id": imported(client)}
    reply = upload(client, route, '{"a": "Hello."}', **field)
    assert fetch(client, route, reply).text == '{"a": "Guten Tag."}'
    assert not world.live()


def test_plurals_and_reordered_arguments_of_a_file_come_from_the_memory(start):
    client = start()
    pairs = {"%d file": "%d Datei", "%d files": "%d Dateien", "Put %s in %s": "In %2$s: %1$s"}
    po = (
        '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n\n'
        '#, c-format\nmsgid "Put %s in %s"\nmsgstr ""\n'
    )
    reply = upload(client, DEEPL, po, "a.po", translation_memory_id=imported(client, pairs))
    translated = fetch(client, DEEPL, reply).text
    assert [each for each in pairs.values() if f'"{each}"' not in translated] == []


def test_a_pivot_a_raw_model_and_a_stream(start):
    client = start()
    arabic = imported(client, source="ar")
    assert tgt(client, arabic, "Thanks. Hello.", source="ar").endswith("german Guten Tag.")
    memory_id = imported(client)
    assert tgt(client, memory_id, "Thanks. Hello. Bye.", id="raw") == "Thanks. Guten Tag. Bye."
    items = [
        {"src": "Thanks. Hello. Bye.", "target": "de", "memory_id": memory_id},
        {"src": "Hello.", "target": "de"},
        {"src": "Hello.", "target": "de", "memory_id": memory_id},
    ]
    texts = ["", "", ""]
    for event in events(client.post("/translator/translate/stream", json=items)):
        texts[event["index"]] += event["tgt"]
        assert event.get("from_memory", False) == (event["index"] == 2)
    assert texts == ["Thanks. german Guten Tag. Bye. german", "Hello. german", "Guten Tag."]


def test_the_latest_correction_wins(start):
    client = start()
    memory_id = imported(client, {"Hi <ph>{0}</ph>.": "Tag <ph>{0}</ph>."}, "en-US", "de-DE")
    for src, translation in [("Hi {0}.", "Moin {0}."), ("Hi %s.", "Servus %s.")]:
        assert correct(client, memory_id, src, translation).status_code == 200
    translations = [tgt(start(), memory_id, src) for src in ("Hi {0}.", "Hi {name}.")]
    assert translations == ["Moin {0}.", "Servus {name}."]
    segments = client.get(f"{ROOT}/{memory_id}/segments").json["segments"]
    listed = [[target["target_text"] for target in each["targets"]] for each in segments]
    assert listed == [["Moin {0}."], ["Servus %s."]]
    assert correct(client, memory_id, "Hi.", "\x01").status_code == 400


def test_another_region_is_no_match(start):
    client = start()
    memory_id = client.post("/translator/memories", json={"name": "Shop"}).json["memory_id"]
    correct(client, memory_id, "Bus.", "Autocarro.", "pt-PT")
    assert tgt(client, memory_id, "Bus.", target="pt-BR") == "Bus. brazilian"
    assert tgt(client, memory_id, "Bus.", target="pt") == "Autocarro."


def test_the_filter_takes_text_in_any_case(start):
    client = start()
    path = f"{ROOT}/{imported(client)}/segments"
    found = [
        len(client.get(path, query_string=query).json["segments"])
        for query in (
            {"filter_text": "éLAN"},
            {"filter_text": "éLAN", "filter_case_sensitive": "true"},
            {"filter_text": "*"},
        )
    ]
    assert found == [1, 0, 0]


def test_the_filter_reads_words_and_no_codes(start):
    client = start()
    path = f"{ROOT}/{imported(client, {'A <hi>red</hi> car': 'Ein Auto'})}/segments?filter_text="
    assert [len(client.get(path + text).json["segments"]) for text in ("red car", "hi")] == [1, 0]


def test_an_opennmt_clients_own_memory_id_is_ignored_with_a_warning(start):
    client = start()
    for own in (7, "chat-42", {"user": 1}):
        ((entry,),) = ask(client, own).json
        assert entry["tgt"] == "Hello. german"
        assert [warning["code"] for warning in entry["warnings"]] == ["option_ignored"]
    assert "warnings" not in ask(client, "").json[0][0]
    assert ask(client, "0f8fad5b-d9cb-469f-a165-70867728950e").status_code == 404


def test_libretranslate_takes_a_memory(start):
    client = start()
    body = {"q": "Hello.", "source": "en", "target": "de", "memory_id": imported(client)}
    assert client.post("/translate", json=body).json["translatedText"] == "Guten Tag."


def test_an_upload_address_works_once_and_needs_no_key(start):
    client = start(limits={"max_tmx_bytes": 1000})
    data = tmx(PAIRS).encode()
    assert begin_import(client, data * 10).status_code == 413
    address = begin_import(client, data).json["upload_url"]
    stranger = client.application.test_client()
    attempts = [(address + "x", data), (address, data[1:]), (address, data), (address, data)]
    statuses = [stranger.put(url, data=body).status_code for url, body in attempts]
    assert statuses == [404, 400, 204, 404]


def test_a_damaged_file_stores_nothing(start, tmp_path):
    client = start()
    data = tmx(PAIRS | {"R&D": "F&E"}).encode()
    job = begin_import(client, data).json
    client.put(job["upload_url"], data=data)
    assert "at line 4" in job_result(client, job)["error"]["message"]
    assert client.get(ROOT).json["translation_memories"] == []
    assert [path for path in (tmp_path / "data/memories").iterdir() if path.stat().st_size] == []


def test_an_import_and_a_document_go_on_after_a_restart(start, monkeypatch):
    with monkeypatch.context() as dying:
        dying.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 0)
        first = start()
        memory_id = imported(first)
        dying.setattr(memories.Memories, "_import_all", lambda *_: None)
        dying.setattr(document_jobs.DocumentJobs, "start", lambda *_: None)
        data = tmx(PAIRS).encode()
        job = begin_import(first, data).json
        first.put(job["upload_url"], data=data)
        document = upload(first, DEEPL, "Hello.", "a.txt", translation_memory_id=memory_id)
        service(first.application).server.close()
    second = start()
    wait_until(lambda: job_result(second, job)["status"] == "completed")
    wait_until(lambda: status_of(second, document.json).json["status"] == "done")
    assert fetch(second, DEEPL, document).text == "Guten Tag."


def test_only_a_shared_memory_exists_for_others_and_they_cannot_change_it(start, tmp_path):
    client = start()
    memory_id = imported(client)

    def others():
        replies = [
            ask(client, memory_id, headers=OTHER),
            client.get(f"{ROOT}/{memory_id}/segments", headers=OTHER),
            client.post(f"{ROOT}/{memory_id}/export", headers=OTHER),
            client.get(f"{ROOT}/jobs/{memory_id}", headers=OTHER),
            correct(client, memory_id, "Hello.", "Moin.", headers=OTHER),
            client.delete(f"{ROOT}/{memory_id}", headers=OTHER),
        ]
        return client.get(ROOT, headers=OTHER).json["total_count"], [r.status_code for r in replies]

    assert others() == (0, [404] * 6)
    assert client.post(f"/translator/share/{memory_id}").status_code == 403
    assert client.post(f"/translator/share/{memory_id}", headers=ADMIN).status_code == 200
    assert others() == (1, [200, 200, 202, 404, 403, 403])
    job_id = client.post(f"{ROOT}/{memory_id}/export", headers=OTHER).json["job_id"]
    link = client.get(f"{ROOT}/jobs/{job_id}", headers=OTHER).json["results"][0]["download_url"]
    assert "Guten Tag." in client.get(link).text
    client.delete(f"/translator/share/{memory_id}", headers=ADMIN)
    assert others() == (0, [404] * 6)
    assert client.get(link).status_code == 404
    assert client.delete(f"{ROOT}/{memory_id}").status_code == 204
    assert not list((tmp_path / "data/memories").glob(f"{memory_id}*"))


def test_a_shared_glossary_is_used_and_not_changed(start):
    client = start()
    glossary_id = test_glossaries.create(client)

    def others():
        listed = client.get("/v3/glossaries", headers=OTHER).json["glossaries"]
        used = test_glossaries.ask(client, glossary_id, headers=OTHER)
        deleted = client.delete(f"/v3/glossaries/{glossary_id}", headers=OTHER)
        return [each["shared"] for each in listed], used.status_code, deleted.status_code

    assert others() == ([], 404, 404)
    client.post(f"/translator/share/{glossary_id}", headers=ADMIN)
    assert others() == ([True], 200, 403)
    client.delete(f"/translator/share/{glossary_id}", headers=ADMIN)
    assert others() == ([], 404, 404)
    assert client.post("/translator/share/nothing", headers=ADMIN).status_code == 404


def test_a_key_has_limited_room(start, monkeypatch):
    client = start()
    monkeypatch.setattr(memories, "MAX_OWNER_BYTES", 1000)
    assert [begin_import(client, bytes(600)).status_code for _ in range(2)] == [202, 456]


def test_the_store_of_an_earlier_release_takes_a_memory(start, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "compat/c869707/data", tmp_path / "data")
    client = start()
    glossaries = client.get("/v3/glossaries", headers=ADMIN).json["glossaries"]
    assert tgt(client, imported(client)) == "Guten Tag."
    assert glossaries == client.get("/v3/glossaries", headers=ADMIN).json["glossaries"] != []


def test_that_store_is_read_where_it_cannot_be_migrated(start, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "compat/c869707/data", tmp_path / "data")
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **keys: connect(f"file:{path}?mode=ro", uri=True, **keys)
    )
    client = start()
    assert client.get("/v3/glossaries", headers=ADMIN).json["glossaries"]
    assert client.get(ROOT).json["translation_memories"] == []
    assert client.post("/translator/memories", json={"name": "Shop"}).status_code == 503
