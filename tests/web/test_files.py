"""The routes for files, in all three protocols."""

import io
import json
import subprocess
import sys
import threading
import time
from contextlib import closing
from urllib.request import urlopen

import pytest

from tests.support.pdf_files import font_file, word
from tests.support.protocol_servers import HAUS, HOUSE, KEY, KEYED_ROOT
from tests.support.sample_files import SAMPLES, members, word_file
from tests.support.stand_in import FakeEngine, wait_until
from translator_server.store import documents
from translator_server.web.admission import Slot
from translator_server.web.context import service
from translator_server.web.protocols import deepl_documents

pytest_plugins = ["tests.support.protocol_servers"]

STRINGS = '{"a": "Thank you."}'
GERMAN = {"a": "Thank you. german"}
OURS, LIBRE, DEEPL = "/translator/translate_file", "/translate_file", "/v2/document"
every_route = pytest.mark.parametrize("route", [OURS, LIBRE, DEEPL])


def upload(client, route, content=STRINGS, name="a.json", headers=None, **fields):
    suffix = "_lang" if route == DEEPL else ""
    data = content.encode() if isinstance(content, str) else content
    form = {f"source{suffix}": "en", f"target{suffix}": "de", "file": (io.BytesIO(data), name)}
    return client.post(route, data=form | fields, headers=headers)


def status_of(client, handle, headers=None):
    return client.post(f"{DEEPL}/{handle['document_id']}", json=handle, headers=headers)


def fetch(client, route, reply, headers=None, **options):
    """Follow an upload's reply to the translated file."""
    assert reply.status_code == 200, reply.text
    if route == LIBRE:
        return client.get(reply.json["translatedFileUrl"], headers=headers, **options)
    if route == DEEPL:
        path = f"{DEEPL}/{reply.json['document_id']}/result"
        return client.post(path, data=reply.json, headers=headers)
    return reply


@pytest.fixture
def client(stand_in, world, monkeypatch):
    """Starts an app whose documents expire by the stand-in clock, and end before their upload."""
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 30)
    started = time.time()

    def start(**top):
        client = stand_in(**top)
        service(client.application).server.store.documents.clock = lambda: started + world.now
        return client

    return start


@every_route
def test_a_pdf_comes_back_in_the_fonts_of_the_config(client, route, tmp_path):
    (tmp_path / "mine.ttf").symlink_to(font_file("NotoSerif-Regular.ttf"))
    client = client(fonts_dir=str(tmp_path))
    result = fetch(client, route, upload(client, route, SAMPLES["PDF"].data, "a.pdf"))
    assert result.mimetype == "application/pdf"
    assert "NotoSerif" in word(result.data, "german").font


@every_route
def test_a_file_comes_back_with_its_name_type_and_warnings(client, route):
    client, sample = client(), SAMPLES["docx"]
    reply = upload(client, route, sample.data, "../Büro/März #1.docx")
    result = fetch(client, route, reply)
    assert "german" in sample.read(result.data)
    assert result.mimetype.endswith("wordprocessingml.document")
    disposition = result.headers["Content-Disposition"]
    assert disposition.startswith("attachment") and disposition.endswith("M%C3%A4rz%20#1.de.docx")
    report = json.loads(result.headers["X-Translation-Warnings"])
    assert report["warning_counts"] == {"untranslated": 1}
    assert report["warnings"][0]["member"] == "word/document.xml"
    if route == LIBRE:
        assert reply.json["warnings"] == report["warnings"]


def test_many_warnings_are_all_counted_and_do_not_burst_the_header(client):
    client = client()
    strings = json.dumps({str(number): f"it is house number {number}" for number in range(50)})
    header = upload(client, OURS, strings).headers["X-Translation-Warnings"]
    assert len(header) < 3000 and json.loads(header)["warning_counts"] == {"untranslated": 50}
    assert len(status_of(client, upload(client, DEEPL, strings).json).json["warnings"]) == 50


def test_our_route_takes_a_model_and_a_glossary(client):
    client = client()
    fields = {"id": "brazilian", "target": "", "glossary": '{"you": "Anna"}'}
    reply = upload(client, OURS, **fields)
    assert reply.json == {"a": "Thank Anna. brazilian"}
    assert "a.pt-BR.json" in reply.headers["Content-Disposition"]
    assert upload(client, OURS, **fields, glossary_id="a").status_code == 404


@every_route
def test_a_refusal_comes_with_the_upload_and_names_its_cause(client, route):
    client = client(limits={"max_file_bytes": 60_000, "max_body_bytes": 20_000})
    target = "target_lang" if route == DEEPL else "target"
    for reply, status, cause in [
        (upload(client, route, "%PDF-1.7", "a.pdf"), 400, "a.pdf is damaged"),
        (upload(client, route, **{target: "ja"}), 400, "No model translates"),
        (client.post(route, json={target: "de", "file": "a"}), 400, "multipart form"),
        (upload(client, route, " " * 60_000), 413, "max_file_bytes"),
        (upload(client, route, "a" * 30_000, "a.txt"), 413, "max_body_bytes"),
        (client.post(route, json={"file": "a" * 30_000}), 413, "max_body_bytes"),
    ]:
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert fetch(client, route, upload(client, route, STRINGS + " " * 30_000)).json == GERMAN
    assert upload(client, OURS, b"", "a.doc").json["code"] == "unsupported_file"


@pytest.mark.parametrize("route", [OURS, LIBRE])
def test_reading_a_file_ends_at_the_deadline(client, route):
    # With no text, this file never reaches a model, whose queue would notice the deadline.
    empty = word_file("<w:p/>" * 10_000)
    reply = upload(client(), route, empty, "a.docx", {"X-Request-Timeout": "0.001"})
    assert reply.status_code == 504


def test_only_its_sender_fetches_a_document(client):
    client = client(api_keys=["anna", "ben"])
    anna, ben = ({"Authorization": f"DeepL-Auth-Key {key}"} for key in ("anna", "ben"))
    reply = upload(client, DEEPL, auth_key="anna")
    assert status_of(client, reply.json).status_code == 403
    assert status_of(client, reply.json, ben).status_code == 404
    assert status_of(client, reply.json | {"document_key": "ü"}, anna).status_code == 404
    assert fetch(client, DEEPL, reply, ben).status_code == 404
    # LibreTranslate's link asks for no document key, so it must not lead to DeepL's documents.
    assert client.get(f"/download_file/{reply.json['document_id']}").status_code == 404
    assert fetch(client, DEEPL, reply, anna).json == GERMAN
    assert fetch(client, DEEPL, reply, anna).status_code == 404


def test_a_link_works_with_its_senders_key_or_from_its_senders_address(client):
    client = client(api_keys=["anna", "ben"])
    reply = upload(client, LIBRE, api_key="anna")
    elsewhere = {"environ_base": {"REMOTE_ADDR": "192.0.2.1"}}
    assert fetch(client, LIBRE, reply, {"X-API-Key": "ben"}).status_code == 404
    assert fetch(client, LIBRE, reply, **elsewhere).status_code == 404
    assert fetch(client, LIBRE, reply, {"X-API-Key": "anna"}, **elsewhere).json == GERMAN
    assert fetch(client, LIBRE, reply).json == GERMAN


@pytest.mark.parametrize("route", [LIBRE, DEEPL])
def test_a_result_is_deleted_on_time(client, world, route):
    client = client()
    early, late = upload(client, route), upload(client, route)
    world.now += documents.KEEP_SECONDS - 1
    assert fetch(client, route, early).json == GERMAN
    world.now += 1
    assert "deleted after 30 minutes" in fetch(client, route, late).text


def test_a_full_store_drops_what_was_fetched_and_never_what_was_not(client, monkeypatch):
    monkeypatch.setattr(documents, "MAX_BYTES", 4 * documents.MIN_DOCUMENT_BYTES)
    client = client()
    assert upload(client, LIBRE, "poison", "a.txt").status_code == 500
    first, second = upload(client, LIBRE), upload(client, LIBRE)
    assert upload(client, LIBRE).status_code == upload(client, DEEPL).status_code == 429
    assert fetch(client, LIBRE, second).json == GERMAN
    assert upload(client, LIBRE).status_code == 200
    assert fetch(client, LIBRE, first).json == GERMAN


def test_a_document_shows_its_progress_and_counts_as_usage(client, world, monkeypatch):
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 0)
    client = client()
    used = client.get("/v2/usage").json["character_count"]
    strings = json.dumps({str(number): f"Thanks {number}" for number in range(100, 200)})
    world.decoding.clear()
    reply = upload(client, DEEPL, strings)
    wait_until(lambda: world.batches)
    assert status_of(client, reply.json).json["status"] == "translating"
    assert status_of(client, reply.json).json["progress"] == 0
    assert fetch(client, DEEPL, reply).status_code == 503

    world.decoding.set()
    wait_until(lambda: status_of(client, reply.json).json["status"] == "done")
    assert status_of(client, reply.json).json["billed_characters"] == 1000
    assert client.get("/v2/usage").json["character_count"] == used + 1000
    assert upload(client, OURS).json == GERMAN


def test_a_small_zip_weighs_as_much_as_the_text_in_it(client):
    client = client(limits={"max_body_bytes": 100_000})
    shared = service(client.application)
    for weight in (1, 1, 1, 0.5):
        shared.admission.admit(Slot("translate", shared.server.config.limits, weight))
    packed = word_file(f"<w:p><w:r><w:t>{'Thank you. ' * 8000}</w:t></w:r></w:p>")
    assert len(packed) < 1000
    assert "too much text under way" in upload(client, OURS, packed, "a.docx").text
    assert upload(client, OURS).json == GERMAN


def test_a_long_document_moves_on_in_steps(client, world, monkeypatch):
    monkeypatch.setattr(deepl_documents, "_UPLOAD_WAIT_SECONDS", 0)
    client = client()
    strings = [f"{word} {'1234567890' * 9} " * 330 for word in ("One", "Two")]
    translate = FakeEngine.translate
    second_half = threading.Event()

    def hold_second_half(engine, batch):
        assert "Two" not in batch.sentences[0].tokens or second_half.wait(30)
        translate(engine, batch)

    monkeypatch.setattr(FakeEngine, "translate", hold_second_half)
    reply = upload(client, DEEPL, json.dumps(strings))
    wait_until(lambda: "seconds_remaining" in status_of(client, reply.json).json)
    assert status_of(client, reply.json).json["progress"] == 0.5
    second_half.set()
    wait_until(lambda: status_of(client, reply.json).json["status"] == "done")


def test_a_document_that_fails_says_why(client):
    client = client()
    reply = upload(client, DEEPL, "poison", "a.txt")
    status = status_of(client, reply.json).json
    assert status["status"] == "error" and status["error_message"]
    assert fetch(client, DEEPL, reply).status_code == 400
    assert "output_format" in upload(client, DEEPL, output_format="pdf").text


def test_what_dialect_asks_needs_no_key(client):
    client = client(api_keys=["anna"])
    spec = client.get("/spec").json
    assert spec["info"]["title"] == "LibreTranslate"
    assert "/translate_file" in spec["paths"] and "/v2/translate" not in spec["paths"]
    settings = client.get("/frontend/settings").json
    assert settings["keyRequired"] and {".docx", ".pdf"} <= {*settings["supportedFilesFormat"]}
    assert client.get("/health").json == {"status": "ok"}


@pytest.mark.slow
def test_a_plain_request_imports_nothing_of_files(tmp_path):
    (tmp_path / "conf.json").write_text('{"models": []}')
    program = (
        "import sys, translator_server.cli; from translator_server import create_app;"
        "create_app(sys.argv[1]).test_client().post('/translator/translate', json=[{'src': 'a'}]);"
        "sys.exit('translator_server.files' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "conf.json"], check=True)


@pytest.mark.slow
def test_deepls_own_client_translates_a_document(keyless, tmp_path):
    deepl = pytest.importorskip("deepl")
    runs = "".join(f"<w:r><w:t>{text}</w:t></w:r>" for text in (HOUSE[:7], HOUSE[7:]))
    (tmp_path / "a.docx").write_bytes(word_file(f"<w:p>{runs}</w:p>"))
    with closing(deepl.DeepLClient("any", server_url=keyless.url)) as client:
        status = client.translate_document_from_filepath(
            tmp_path / "a.docx", tmp_path / "b.docx", target_lang="DE"
        )
    assert status.billed_characters == len(HOUSE)
    assert HAUS.encode() in members((tmp_path / "b.docx").read_bytes())["word/document.xml"]


@pytest.mark.slow
def test_libretranslates_upload_and_link_work_on_a_server_with_keys(keyed):
    requests = pytest.importorskip("requests")
    form = {"data": {"target": "de", "api_key": KEY}, "files": {"file": ("a.txt", HOUSE)}}
    link = requests.post(f"{keyed.url}{LIBRE}", **form).json()["translatedFileUrl"]
    with urlopen(link) as download:
        text = download.read()
    own = requests.post(
        f"{keyed.url}{KEYED_ROOT}/translate_file", headers={"X-API-Key": KEY}, **form
    )
    assert text == own.content != HOUSE.encode()
