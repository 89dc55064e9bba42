"""`--ray` as a user meets it, and the parts of a request on Ray that need no cluster."""

import contextlib
import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from benchmarks.servers import free_port, translator_server
from tests.support.ray_environment import needs_ray
from tests.support.stand_in import ROOT, TINY, wait_until
from translator_server.messages import Item, Piece, Result, Translation

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run(*arguments, before="pass"):
    code = f"import sys; {before}; from translator_server.cli import main; main()"
    command = [sys.executable, "-c", code, "--port", str(free_port()), *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=120)


def alive(pids):
    """A zombie runs no more: it only waits for init to collect it."""
    found = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            if title := Path(f"/proc/{pid}/cmdline").read_text():
                found[pid] = title
    return found


def replicas(server):
    return [pid for pid, title in alive(server.process_ids()).items() if "ServeReplica" in title]


def listening(pids):
    """The addresses of those processes' listening TCP sockets."""
    sockets = set()
    for link in (link for pid in pids for link in Path(f"/proc/{pid}/fd").glob("*")):
        with contextlib.suppress(OSError):
            sockets.add(str(link.readlink()))
    for table in Path("/proc/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                raw = bytes.fromhex(row[1].partition(":")[0])
                words = (raw[start : start + 4][::-1] for start in range(0, len(raw), 4))
                address = ipaddress.ip_address(b"".join(words))
                yield getattr(address, "ipv4_mapped", None) or address


def test_without_the_extra_the_install_command_is_given():
    ended = run("--ray", "local", before="sys.modules['ray'] = None")
    assert ended.returncode == 1
    assert "pip install '.[ray]'" in ended.stderr
    assert "Traceback" not in ended.stderr


def test_ray_is_imported_by_the_worker_alone():
    code = (
        "import sys, translator_server.cli, translator_server.cluster.startup;"
        "sys.exit('ray' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


@needs_ray
@pytest.mark.parametrize("address", ["nonsense", "ray://127.0.0.1:{port}", "127.0.0.1:{port}"])
def test_a_wrong_address_stops_the_start(address):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = address.format(port=not_listening.getsockname()[1])
        ended = run("--ray", address)
    assert ended.returncode == 1
    assert ended.stderr.startswith("error: ")
    assert address in ended.stderr
    assert "Traceback" not in ended.stderr


@needs_ray
@on_linux
def test_a_local_cluster_serves_every_protocol_on_loopback_and_ends_with_the_server(tmp_path):
    model = {**TINY, "name": "tiny", "source": "en", "target": "de", "text": "document"}
    with translator_server(
        {"models": [model], "data_dir": str(tmp_path)}, "--ray", "local"
    ) as server:

        def post(path, body):
            return server.call("POST", path, body)

        assert post("/translator/translate", [{"src": "five"}]).json[0][0]["tgt"] == "fünf"
        event = post("/translator/translate/stream", [{"src": "five"}]).body.split(b"data:")[1]
        assert json.loads(event)["tgt"] == "fünf"
        libre = post("/translate", {"q": "five", "source": "en", "target": "de"})
        assert libre.json["translatedText"] == "fünf"
        deepl = post("/v2/translate", {"text": ["five"], "source_lang": "EN", "target_lang": "DE"})
        assert deepl.json["translations"][0]["text"] == "fünf"
        chat = {"model": "tiny", "messages": [{"role": "user", "content": "five"}]}
        assert post("/v1/chat/completions", chat).json["choices"][0]["message"]["content"] == "fünf"
        assert server.call("GET", "/translator/models").json[0]["replicas"] == 1
        scraped = server.call("GET", "/translator/metrics").body.decode()
        assert 'translator_model_replicas{model="tiny"} 1.0' in scraped
        assert 'translator_sentences_total{model="tiny"} 5.0' in scraped

        pair = {"source_lang": "EN", "target_lang": "DE"}
        stored = post("/v2/glossaries", {"name": "a", "entries": "apples\tBoskop", **pair}).json
        with_glossary = {"src": "I have bought apples.", "glossary_id": stored["glossary_id"]}
        assert "Boskop" in post("/translator/translate", with_glossary).json[0][0]["tgt"]
        memory_id = post("/translator/memories", {"name": "a"}).json["memory_id"]
        approved = {"source": "en", "target": "de", "src": "Hello.", "tgt": "Moin."}
        post(f"/translator/memories/{memory_id}/segments", approved)
        with_memory = {"src": "Hello.\n\nfive", "memory_id": memory_id}
        assert post("/translator/translate", with_memory).json[0][0]["tgt"] == "Moin.\n\nfünf"

        addresses = list(listening(server.process_ids()))
        assert len(addresses) > 5
        assert all(address.is_loopback for address in addresses), addresses
        # Ray's dashboard process would ask cloud metadata addresses which cloud this is.
        titles = alive(server.process_ids())
        assert not any("dashboard.py" in title for title in titles.values())

        [replica] = replicas(server)
        [worker] = [pid for pid, title in list(titles.items())[1:] if "server.py" in title]
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: not alive([worker]))
        assert post("/translator/translate", [{"src": "five"}]).json[0][0]["tgt"] == "fünf"
        assert "Boskop" in post("/translator/translate", with_glossary).json[0][0]["tgt"]
        assert replicas(server) == [replica]
        everyone = server.process_ids()
        log = server.log.read_text()
    assert server.process.returncode == 0
    wait_until(lambda: not alive(everyone))
    assert "Traceback" not in log


@needs_ray
@on_linux
def test_no_ray_process_outlives_a_server_that_is_killed():
    with translator_server({"models": []}, "--ray", "local") as server:
        everyone = alive(server.process_ids())
        assert any("ServeController" in title for title in everyone.values())
        server.process.kill()
        wait_until(lambda: not alive(everyone), 90)


@needs_ray
@pytest.mark.parametrize("head_answers", [True, False])
def test_closing_waits_for_a_poll_but_not_for_a_silent_head(monkeypatch, head_answers):
    from translator_server.cluster import deployment
    from translator_server.cluster.model import RayBackend

    asked, answer, answered = threading.Event(), threading.Event(), threading.Event()

    def refresh(cluster):
        if threading.current_thread() is not test_thread:
            asked.set()
            answer.wait(0.3 if head_answers else 60)
            answered.set()

    test_thread = threading.current_thread()
    monkeypatch.setattr(deployment.ray, "init", lambda *_, **__: None)
    monkeypatch.setattr(deployment.serve, "start", lambda **_: None)
    monkeypatch.setattr(deployment.Cluster, "refresh", refresh)
    backend = RayBackend("127.0.0.1:1")
    assert asked.wait(30)
    backend.close()
    assert answered.is_set() == head_answers
    answer.set()


@needs_ray
def test_a_request_is_cut_by_size():
    from translator_server.cluster.request import PART_CHARACTERS, cut

    half = PART_CHARACTERS // 2
    items = [Item("x" * length) for length in (1, half, 2, half + 1, 3 * half)]
    assert cut(items, streaming=False) == [[4], [3, 1], [2, 0]]
    assert cut(items, streaming=True) == [[0, 1, 2, 3], [4]]
    assert cut([], streaming=False) == [[]]


@needs_ray
def test_a_stream_that_starts_again_repeats_nothing():
    from translator_server.cluster.request import Joiner

    def last(index, text, whole):
        return Piece(index, text, Result((Translation(whole, -1.0),)))

    joiner = Joiner()
    taken = [joiner.take(piece) for piece in (last(0, "Ja.", "Ja."), Piece(1, "Eins."))]
    assert joiner.restart([0, 1, 2]) == [1, 2]
    again = Piece(1, "1."), Piece(1, " Zwei."), last(1, " Drei.", "1. Zwei. Drei.")
    taken += filter(None, map(joiner.take, again))
    assert [piece.text for piece in taken] == ["Ja.", "Eins.", " Zwei.", " Drei."]
    assert taken[-1].result.translations[0].text == "Eins. Zwei. Drei."
