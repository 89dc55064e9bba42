"""The HTTP server on loopback, in this process and on the stand-in engine."""

import http.client
import json
import logging
import socket
import threading
import time
from contextlib import ExitStack, closing

import pytest

from benchmarks.servers import exchange
from tests.support.stand_in import wait_until
from translator_server.web.context import service
from translator_server.web.process import connection, http_server
from translator_server.web.process.buffers import BufferBudget

TRANSLATE = "/translator/translate"
HELLO = b'[{"src": "hello"}]'
KEYED = {"X-API-Key": "user"}
MIB = 2**20


def head(length, path=TRANSLATE, *headers, version="1.1"):
    size = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/{version}", "Host: localhost", size, *headers, "\r\n"]
    return "\r\n".join(lines).encode()


def reply_on(sock):
    with http.client.HTTPResponse(sock) as response:
        response.begin()
        return response.status, json.loads(response.read())


def rest_of(sock):
    with sock.makefile("rb") as stream:
        return stream.read()


class Running:
    def __init__(self, app, max_connections, stack):
        self.admission = service(app).admission
        self.stop = threading.Event()
        self._stack = stack
        listener = socket.create_server(("127.0.0.1", 0), backlog=1000)
        self.address = listener.getsockname()
        server = http_server.HttpServer(app, max_connections)
        self.thread = threading.Thread(
            target=server.serve, args=[listener, lambda: not self.stop.is_set()]
        )
        self.thread.start()

    def send(self, data=b""):
        sock = self._stack.enter_context(socket.create_connection(self.address, timeout=10))
        sock.sendall(data)
        return sock

    def call(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(*self.address, timeout=10)) as client:
            return exchange(client, method, path, body, headers)


@pytest.fixture
def start(fake_client, caplog):
    servers = []
    with ExitStack() as stack:

        def start_server(*models, max_connections=1000, **top):
            servers.append(Running(fake_client(*models, **top).application, max_connections, stack))
            return servers[-1]

        yield start_server
    for server in servers:
        server.stop.set()
        server.thread.join()
    assert not [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]


def test_requests_may_come_byte_by_byte_in_chunks_and_back_to_back(start):
    server = start()
    sock = server.send()
    for byte in head(None) + b'9\r\n[{"src": \r\n6;a=b\r\n"hi"}]\r\n0\r\nX-Trailer: 1\r\n\r\n':
        sock.sendall(bytes([byte]))
    assert reply_on(sock)[1][0][0]["tgt"] == "hi"
    bodies = [b'[{"src": "n%d"}]' % number for number in range(250)]
    sock.sendall(b"".join(head(len(body)) + body + b"\r\n" for body in bodies))
    sock.shutdown(socket.SHUT_WR)
    texts = [part.partition(b'"')[0] for part in rest_of(sock).split(b'"tgt":"')[1:]]
    assert texts == [b"n%d" % number for number in range(250)]


@pytest.mark.parametrize(
    "sent",
    [
        head(len(HELLO), TRANSLATE, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"),
        head(len(HELLO), f"http://localhost{TRANSLATE}?a=b"),
        head(len(HELLO), "/translator/%74ranslate"),
        head(len(HELLO), version="1.0"),
    ],
    ids=["java", "whole url", "escaped", "1.0"],
)
def test_the_ways_in_which_clients_write_a_head(start, sent):
    assert reply_on(start().send(sent + HELLO))[1][0][0]["tgt"] == "hello"


def test_replies_without_a_body_or_a_length(start):
    server = start()
    sock = server.send(b"HEAD /translator/health HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert rest_of(sock).endswith(b"\r\n\r\n")
    sock = server.send(head(len(HELLO), f"{TRANSLATE}/stream", version="1.0") + HELLO)
    assert rest_of(sock).partition(b"\r\n\r\n")[2].startswith(b'data: {"index": 0')
    assert server.call("POST", f"{TRANSLATE}/stream", HELLO).body.startswith(b"data: ")


def test_a_head_that_rules_a_request_out_is_answered_before_its_body(start):
    server = start(api_keys=["user"])
    for sent, status in [
        (head(MIB), 401),
        (head(MIB, TRANSLATE, "X-API-Key: wrong"), 403),
        (head(9, TRANSLATE, "Expect: 100-continue"), 401),
        (head(6 * MIB, TRANSLATE, "X-API-Key: user"), 413),
        (head(MIB, "/languages"), 413),
        (head(MIB, "/nowhere"), 404),
        (head(0, TRANSLATE, *[f"X-{n}: {'a' * 8000}" for n in range(5)]), 431),
    ]:
        assert reply_on(server.send(sent))[0] == status
    sock = server.send(head(len(HELLO), TRANSLATE, "X-API-Key: user", "Expect: 100-continue"))
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(HELLO)
    assert reply_on(sock)[0] == 200


@pytest.mark.parametrize("keys", [[], ["user"]])
def test_stalled_clients_take_no_slot_and_no_thread(start, keys):
    server = start(api_keys=keys, limits={"max_concurrent_requests": 1}, max_connections=60)
    threads = threading.active_count()
    for _ in range(30):
        server.send()
        server.send(b"POST /transl")
        server.send(head(20, "/translate") + b"q=")
        server.send(head(5 * MIB, "/translate") + b"q=" * 10_000)
    assert server.call("GET", "/translator/health").status == 200
    assert threading.active_count() <= threads + 1
    fields = {"q": "hello", "padding": "x" * 20_000, "target": "de"}
    assert server.call("POST", "/translate", fields, KEYED).status == 200
    assert server.call("POST", "/translate", fields | {"api_key": "user"}).status == 200


def test_strangers_who_fill_their_share_lose_it_to_a_client_that_keeps_sending(start):
    server = start(api_keys=["user"], limits={"max_file_bytes": 5 * MIB})
    slow_key_holder = server.send(head(MIB, TRANSLATE, "X-API-Key: user") + b" " * 20_000)
    stalled = [server.send(head(5 * MIB, "/translate") + b" " * (4 * MIB)) for _ in range(8)]
    time.sleep(0.3)
    fields = {"q": "hello", "padding": "x" * MIB, "target": "de", "api_key": "user"}
    assert server.call("POST", "/translate", fields).status == 200
    assert reply_on(stalled[0]) == (
        429,
        {"error": "Too many large requests are arriving. Try again."},
    )
    slow_key_holder.sendall(HELLO.rjust(MIB - 20_000))
    assert reply_on(slow_key_holder)[0] == 200


def test_the_head_and_the_body_have_one_deadline_that_only_steady_sending_extends(
    start, monkeypatch
):
    monkeypatch.setattr(connection, "TRANSFER_SECONDS", 0.5)
    server = start()
    in_head = server.send(b"POST /")
    in_body = server.send(head(1000, "/v2/translate"))
    steady = server.send(head(12 * 8192 + len(HELLO)))
    for _ in range(12):
        time.sleep(0.1)
        in_head.sendall(b"a")
        in_body.sendall(b"a")
        steady.sendall(b" " * 8192)
    steady.sendall(HELLO)
    assert reply_on(steady)[0] == 200
    for sock, key in [(in_head, "error"), (in_body, "message")]:
        sock.settimeout(0.3)
        status, body = reply_on(sock)
        assert status == 400 and "stalled" in body[key]


def test_a_large_reply_needs_no_slot_while_it_is_read(start):
    server = start(limits={"max_concurrent_requests": 1})
    body = json.dumps([{"src": "x" + " " * (2 * MIB)}]).encode()
    sock = server.send(head(len(body)) + body + head(len(HELLO)) + HELLO)
    assert sock.recv(1, socket.MSG_PEEK)
    assert server.call("POST", TRANSLATE, HELLO).status == 200
    sock.shutdown(socket.SHUT_WR)
    replies = rest_of(sock)
    assert replies.count(b" " * (2 * MIB)) == 2 and b'"tgt":"hello"' in replies


@pytest.mark.parametrize("is_read", [True, False])
def test_a_stream_keeps_pace_with_its_reader_or_is_dropped(start, monkeypatch, is_read):
    monkeypatch.setattr(connection, "TRANSFER_SECONDS", 10 if is_read else 0.3)
    server = start()
    body = json.dumps([{"src": f"{n}" + "x" * 40_000} for n in range(100)]).encode()
    sock = server.send(head(len(body), f"{TRANSLATE}/stream", "Connection: close") + body)
    assert sock.recv(1, socket.MSG_PEEK)
    if is_read:
        time.sleep(0.2)
        assert server.admission.active_translations == 1
        assert rest_of(sock).count(b'"finished": true') == 100
    wait_until(lambda: not server.admission.active_translations, seconds=5)


def test_a_hang_up_ends_the_request(start, world):
    server = start()
    world.decoding.clear()
    sock = server.send(head(len(HELLO)) + HELLO + b"\r\n")
    wait_until(lambda: world.batches)
    sock.close()
    wait_until(lambda: not server.admission.active_translations, seconds=5)


def test_at_shutdown_an_unfinished_request_is_told_so(start):
    server = start()
    idle = server.send()
    unfinished = server.send(head(100))
    assert server.call("GET", "/translator/health").status == 200
    server.stop.set()
    assert reply_on(unfinished)[0] == 503
    assert idle.recv(1) == b""


def test_the_slowest_holder_is_evicted_but_never_the_only_one():
    class Holder:
        def evict(self):
            evicted.append(self)

    evicted = []
    now = 0
    budget = BufferBudget(lambda: 100, clock=lambda: now)
    steady, stalled, new = Holder(), Holder(), Holder()
    budget.hold(steady, 10, 10)
    budget.hold(stalled, 20, 20)
    now = 5
    budget.hold(steady, 70, 60)
    budget.hold(new, 15, 15)
    assert evicted == [stalled]
    budget.release(new)
    budget.hold(steady, 500, 430)
    assert evicted == [stalled]
