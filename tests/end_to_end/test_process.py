"""The real server under gunicorn: start-up, signals, sockets and traces."""

import contextlib
import http.server
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from benchmarks.servers import translator_server
from tests.support.stand_in import ROOT, TINY, wait_until

TRANSLATE = "/translator/translate"
NUMBERS = {"five": "fünf", "fifty-six": "sechsundfünfzig", "seventy-seven": "siebenundsiebzig"}


def translate(server, text="five", headers=None, **fields):
    return server.call("POST", TRANSLATE, [{"src": text, **fields}], headers)


def gauge(server, name):
    lines = server.call("GET", "/translator/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"translator_{name}"))


@contextlib.contextmanager
def clients(server, pool, count):
    """Each translates until the block ends, and must always get its own text back."""
    stop = threading.Event()

    def client(number):
        source, target = list(NUMBERS.items())[number % 3]
        while True:
            reply = translate(server, " " * number + source)
            assert reply.status == 200, reply.body
            assert reply.json[0][0]["tgt"] == " " * number + target
            if stop.is_set():
                return

    running = [pool.submit(client, number) for number in range(count)]
    try:
        yield
    finally:
        stop.set()
    for each in running:
        each.result()


@pytest.fixture(scope="module")
def tiny():
    with translator_server({"models": [{**TINY, "cache_size": 0}]}) as server:
        yield server


def test_the_default_config_translates_into_three_languages():
    with translator_server() as server:
        items = [{"src": "The house is wonderful.", "target": t} for t in ("de", "fr", "ro")]
        german, french, romanian = server.call("POST", TRANSLATE, items).json[0]
        assert german["tgt"] == "Das Haus ist wunderbar."
        assert "maison" in french["tgt"] and "Casa" in romanian["tgt"]
        cut = translate(server, "The house is wonderful.", opt={"max_length": 2}).json[0][0]
        assert "truncated" in [warning["code"] for warning in cut["warnings"]]
        loaded = " ".join(Path(f"/proc/{pid}/maps").read_text() for pid in server.process_ids())
        assert not [name for name in ("libtorch", "ctranslate2", "_raylet") if name in loaded]


def test_a_start_that_cannot_work_says_why_without_a_traceback(tmp_path):
    bad = tmp_path / "bad.json"
    bad.write_text('{"models": [{"model": "x", "load": "maybe"}]}')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, message in [
            (["-c", bad], "bad.json: models[0].load"),
            (["-c", tmp_path / "absent.json"], "absent.json: No such file"),
            (["--port", str(taken.getsockname()[1])], "is in use"),
        ]:
            command = [sys.executable, "-m", "translator_server", *flags]
            ended = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=60)
            assert (ended.returncode, message in ended.stderr) == (1, True), ended.stderr
            assert "Traceback" not in ended.stderr


def test_no_request_fails_beside_admin_calls(tiny, pool):
    with clients(tiny, pool, 32):
        for _ in range(5):
            clone = tiny.call("POST", "/translator/clone_model/0").json["model_id"]
            for route in ("unload_model/0", "to_cpu/0", "reload_model/0", f"unload_model/{clone}"):
                assert tiny.call("POST", f"/translator/{route}").status == 200
            assert tiny.call("DELETE", f"/translator/models/{clone}").status == 200


def test_reloads_under_load_and_a_worker_that_dies(tmp_path, pool):
    path = tmp_path / "conf.json"
    path.write_text(json.dumps({"models": [TINY]}))
    with translator_server(path) as server:
        with clients(server, pool, 8):
            for turn in range(20):
                models = [{**TINY, "cache_size": turn}, {**TINY, "id": 10 + turn}]
                path.write_text("{" if turn % 4 == 3 else json.dumps({"models": models}))
                if turn % 2:
                    assert server.call("POST", "/translator/reload").status in (200, 400)
                else:
                    server.process.send_signal(signal.SIGHUP)
                    wait_until(lambda: translate(server, id=10 + turn).status == 200)  # noqa: B023
        clone = server.call("POST", "/translator/clone_model/0").json["model_id"]
        assert server.log.read_text().count("The reload failed") == 5

        # The file is broken now, so the new worker has only the last good config to go by.
        worker = server.process_ids()[1]
        os.kill(worker, signal.SIGKILL)
        wait_until(lambda: worker not in server.process_ids())
        assert translate(server, id=28).json[0][0]["tgt"] == "fünf"
        assert server.call("POST", "/translator/clone_model/0").json["model_id"] == clone + 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_shutdown_answers_every_admitted_request(tmp_path, pool, stop):
    (tmp_path / "gate.py").write_text(
        "import os, time\n"
        "def wait(item, model):\n"
        "    while not os.path.exists('open'):\n"
        "        time.sleep(0.02)\n"
        "    return item\n"
    )
    config = {"models": [{**TINY, "preprocess": ["gate.wait"]}]}
    with translator_server(config, cwd=tmp_path) as server:
        held = [pool.submit(translate, server) for _ in range(32)]
        wait_until(lambda: gauge(server, "active_requests") == 32)
        # A terminal's Ctrl-C reaches the worker too.
        for pid in server.process_ids() if stop == signal.SIGINT else [server.process.pid]:
            os.kill(pid, stop)
        wait_until(lambda: server.call("GET", "/translator/ready").status == 503)
        assert translate(server).status == 503
        (tmp_path / "open").touch()
        assert [each.result().json[0][0]["tgt"] for each in held] == ["fünf"] * 32
        assert server.process.wait(30) == 0


def test_a_second_ctrl_c_stops_the_server_at_once(tmp_path, pool):
    (tmp_path / "stuck.py").write_text("import time\ndef wait(item, model):\n    time.sleep(600)\n")
    config = {"models": [{**TINY, "preprocess": ["stuck.wait"]}]}
    with translator_server(config, cwd=tmp_path) as server:
        held = pool.submit(translate, server)
        wait_until(lambda: gauge(server, "active_requests") == 1)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: server.call("GET", "/translator/ready").status == 503)
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(20) == 0
        assert isinstance(held.exception(), ConnectionError)


def test_a_client_that_hangs_up_takes_its_sentences_along(tiny):
    items = [{"src": "I have bought eighty-five apples.", "opt": {"beam_size": 32}}] * 40_000
    before = gauge(tiny, "batch_sentences_sum")
    with contextlib.closing(tiny.connect()) as connection:
        connection.request("POST", TRANSLATE, json.dumps(items))
        wait_until(lambda: gauge(tiny, "queue_sentences") > 0)
    wait_until(lambda: gauge(tiny, "active_requests") == 0)
    assert gauge(tiny, "queue_sentences") == 0
    assert gauge(tiny, "batch_sentences_sum") - before < 20_000
    assert "code=client_gone" in tiny.log.read_text()


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_past_the_limit_is_refused(tiny, chunked):
    body = [b" " * 2**20] * 20
    with contextlib.closing(tiny.connect()) as connection:
        connection.request("POST", TRANSLATE, iter(body) if chunked else b"".join(body))
        reply = connection.getresponse()
        assert (reply.status, json.load(reply)["code"]) == (413, "too_large")


def test_memory_comes_back_after_a_burst_of_large_bodies_beside_short_lines(pool):
    bodies = [
        [{"src": "five" + " " * 5_000_000}],
        [{"src": "five", "unused": [[str(number)] for number in range(200_000)]}],
        [{"src": "five\n" * 400}],
        [{"src": "five"}],
    ]
    bodies = [json.dumps(body).encode() for body in bodies]
    with translator_server({"models": [TINY]}) as server:

        def resident_mb():
            status = Path(f"/proc/{server.process_ids()[1]}/status").read_text()
            return int(status.split("VmRSS:")[1].split()[0]) / 1024

        translate(server)
        idle = resident_mb()
        for _ in range(4):
            replies = pool.map(lambda body: server.call("POST", TRANSLATE, body), bodies * 4)
            assert {200} <= {reply.status for reply in replies} <= {200, 429}
        wait_until(lambda: resident_mb() < idle + 60, seconds=15)


def test_the_worker_leaves_with_its_master():
    with (
        translator_server({"models": [TINY]}) as server,
        socket.create_connection(("127.0.0.1", server.port)) as stalled,
    ):
        stalled.sendall(b"POST /translate HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
        assert translate(server).status == 200
        server.process.kill()
        stalled.settimeout(5)
        assert stalled.recv(1) == b""

        def port_is_free():
            with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", server.port)):
                return True

        wait_until(port_is_free, seconds=5)


def test_spans_reach_a_receiver_under_the_callers_trace():
    service = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    received = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    callers = {
        "a" * 32: {"traceparent": f"00-{'a' * 32}-{'1' * 16}-01"},
        "b" * 32: {"b3": f"{'b' * 32}-{'1' * 16}-1"},
        "c" * 32: {"X-B3-TraceId": "c" * 32, "X-B3-SpanId": "1" * 16, "X-B3-Sampled": "1"},
    }
    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}",
            "TRANSLATOR_LOG_FORMAT": "json",
        }
        with translator_server({"models": [{**TINY, "cache_size": 0}]}, env=env) as server:
            for headers in callers.values():
                translate(server, "seventy-seven", headers)
            lines = [json.loads(line) for line in server.log.read_text().splitlines()]
        receiver.shutdown()

    assert [line["status"] for line in lines if line.get("route") == TRANSLATE] == [200] * 3
    assert b"seventy" not in b"".join(received)
    spans = [
        span
        for body in received
        for resource in service.ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]
    for trace_id in callers:
        named = {span.name: span for span in spans if span.trace_id.hex() == trace_id}
        request = named.pop(f"POST {TRANSLATE}")
        assert request.parent_span_id.hex() == "1" * 16
        assert named["queue wait"].parent_span_id == request.span_id
        assert [link.span_id for link in named["batch"].links] == [request.span_id]
