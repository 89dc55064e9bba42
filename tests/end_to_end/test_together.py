"""Features that meet only in the real server: the catalogue, files, the store, reloads, signals."""

import http.client
import io
import json
import os
import signal

import docx
import pytest
from werkzeug.datastructures import FileStorage
from werkzeug.test import encode_multipart

from benchmarks.servers import translator_server
from tests.end_to_end.test_catalogue import AEPFEL, APPLES, mirror, translate  # noqa: F401
from tests.support.ray_environment import needs_ray
from tests.support.sample_files import saved
from tests.support.stand_in import wait_until


def translate_word_file(server, text, **fields):
    document = docx.Document()
    document.add_paragraph(text)
    file = FileStorage(io.BytesIO(saved(document)), "report.docx")
    boundary, body = encode_multipart({"file": file, **fields})
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
    reply = server.call("POST", "/translator/translate_file", body, headers)
    assert reply.status == 200, reply.body
    return docx.Document(io.BytesIO(reply.body)).paragraphs[0].text


def weights_are_asked_for(mirror):  # noqa: F811
    return any("/model." in path for path in mirror.asked)


@pytest.mark.parametrize(
    "flags",
    [pytest.param([], id="local"), pytest.param(["--ray", "local"], id="ray", marks=needs_ray)],
)
def test_a_word_file_keeps_a_stored_term_through_a_pivot_and_a_reload(
    flags,
    mirror,  # noqa: F811
    tmp_path,
    pool,
):
    path = tmp_path / "conf.json"
    config = {"languages": ["de", "fr"], "catalogue": mirror.settings("firefox"), "data_dir": "."}
    path.write_text(json.dumps(config))
    with translator_server(path, *flags, env=mirror.environment(tmp_path)) as server:
        terms = {"name": "a", "source_lang": "de", "target_lang": "fr", "entries": "Äpfel\tpommes"}
        glossary = server.call("POST", "/v2/glossaries", terms).json["glossary_id"]
        fields = {"source": "de", "target": "fr", "glossary_id": glossary}
        mirror.faults["/model."] = ["pause"]
        under_way = pool.submit(translate_word_file, server, AEPFEL, **fields)
        wait_until(lambda: weights_are_asked_for(mirror), 60)

        # While the first leg's model is downloaded, the reload takes the second leg's away.
        path.write_text(json.dumps(config | {"models": [{"model": "firefox:en-fr"}]}))
        reloaded = server.call("POST", "/translator/reload").json
        assert (reloaded["added"], reloaded["removed"]) == ([0], [1001])
        mirror.goes_on.set()

        assert "pommes" in under_way.result(60)
        assert translate_word_file(server, AEPFEL, **fields) == under_way.result()


def test_a_first_download_survives_a_kill_and_is_finished_under_sigterm(mirror, tmp_path, pool):  # noqa: F811
    config = {"languages": ["en", "de"], "catalogue": mirror.settings()}
    cache = tmp_path / "cache/translator-server"
    mirror.faults["/model."] = ["pause", "pause"]

    def start_download(server):
        mirror.asked.clear()
        admitted = pool.submit(translate, server, APPLES, "en", "de")
        wait_until(lambda: weights_are_asked_for(mirror), 60)
        return admitted

    with translator_server(config, env=mirror.environment(tmp_path)) as server:
        admitted = start_download(server)
        for pid in server.process_ids():
            os.kill(pid, signal.SIGKILL)
        assert isinstance(admitted.exception(30), OSError | http.client.HTTPException)
    assert [folder.suffix for folder in cache.glob("firefox*") if folder.is_dir()] == [".partial"]

    with translator_server(config, env=mirror.environment(tmp_path)) as server:
        admitted = start_download(server)
        server.process.terminate()
        wait_until(lambda: server.call("GET", "/translator/ready").status == 503)
        mirror.goes_on.set()
        assert admitted.result(60).json["translatedText"] == AEPFEL
        assert server.process.wait(30) == 0
    assert not list(cache.glob("*.partial"))
