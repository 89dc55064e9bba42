"""HTTP on the real server: how requests arrive, how replies leave, and what slow clients cost."""

import http.client
import json
import resource
import select
import socket
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from benchmarks.servers import free_port, running
from tests.support.stand_in import ROOT, TINY, wait_until

pytestmark = pytest.mark.slow

TRANSLATE = "/translator/translate"
FIVE = b'[{"src": "five"}]'
KEY = "X-API-Key: user"
KEYED = {"X-API-Key": "user"}
MIB = 2**20


def head(length, path=TRANSLATE, *headers, version="1.1"):
    size = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/{version}", "Host: localhost", size, *headers, "\r\n"]
    return "\r\n".join(lines).encode()


_PADDED = json.dumps([{"src": "five" + " " * 40_000}] * 100).encode()
LONG_STREAM = head(len(_PADDED), f"{TRANSLATE}/stream", KEY) + _PADDED


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def response_on(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return response


def reply_on(sock):
    with response_on(sock) as response:
        return response.status, json.loads(response.read())


def rest_of(sock):
    with sock.makefile("rb") as stream:
        return stream.read()


def is_closed(sock):
    with suppress(ConnectionError):
        return sock.recv(1) == b""
    return True


def threads(server):
    return len(list(Path(f"/proc/{server.process_ids()[1]}/task").iterdir()))


def active_requests(server):
    lines = server.call("GET", "/translator/metrics", headers=KEYED).body.decode().splitlines()
    return sum(float(line.split()[1]) for line in lines if line.startswith("translator_active_r"))


def download_state(server, name):
    return server.call("GET", f"/download/{name}/state").json


@contextmanager
def probe_server(folder, *constants, open_files=8192, **top):
    config = folder / "conf.json"
    model = {**TINY, "source": "en", "target": "de"}
    config.write_text(json.dumps({"models": [model], "api_keys": ["user"], **top}))
    port = free_port()
    command = ["prlimit", f"--nofile={open_files}", sys.executable, "-m"]
    command += ["tests.support.probe_server", config, str(port), *constants]
    with running(command, port, "/translator/ready", cwd=ROOT) as server:
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with probe_server(tmp_path_factory.mktemp("usual"), f"ARRIVING_BYTES={16 * MIB}") as server:
        yield server


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    constants = ["TRANSFER_SECONDS=1", "IDLE_SECONDS=2"]
    with probe_server(tmp_path_factory.mktemp("impatient"), *constants) as server:
        yield server


@pytest.fixture
def send():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as stack:

        def connect_and_send(server, data=b""):
            address = ("127.0.0.1", server.port)
            sock = stack.enter_context(socket.create_connection(address, timeout=30))
            sock.sendall(data)
            return sock

        yield connect_and_send


def test_requests_may_come_byte_by_byte_in_chunks_and_back_to_back(server, send):
    sock = send(server)
    chunks = b'9\r\n[{"src": \r\n8;a=b\r\n"five"}]\r\n0\r\nX-Trailer: 1\r\n\r\n'
    for byte in head(None, TRANSLATE, KEY) + chunks:
        sock.sendall(bytes([byte]))
    assert reply_on(sock)[1][0][0]["tgt"] == "fünf"
    bodies = [b'[{"src": "%d"}]' % number for number in range(50)]
    sock.sendall(b"".join(head(len(body), TRANSLATE, KEY) + body + b"\r\n" for body in bodies))
    sock.sendall(head(len(FIVE), TRANSLATE, KEY, "Connection: close") + FIVE)
    texts = [part.partition(b'"')[0] for part in rest_of(sock).split(b'"src":"')[1:]]
    assert texts == [*(b"%d" % number for number in range(50)), b"five"]


@pytest.mark.parametrize(
    "sent",
    [
        head(len(FIVE), TRANSLATE, KEY, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"),
        head(len(FIVE), f"http://localhost{TRANSLATE}?a=b", KEY),
        head(len(FIVE), "/translator/%74ranslate", KEY),
        head(len(FIVE), f"{TRANSLATE}?a={'b' * 8000}", KEY),
        head(len(FIVE), TRANSLATE, KEY, version="1.0"),
    ],
    ids=["java", "whole url", "escaped", "long url", "1.0"],
)
def test_the_ways_in_which_clients_write_a_head(server, send, sent):
    assert reply_on(send(server, sent + FIVE))[1][0][0]["tgt"] == "fünf"


def test_a_header_with_underscores_does_not_pass_for_one_with_hyphens(server, send):
    assert reply_on(send(server, head(len(FIVE), TRANSLATE, "X_API_Key: user") + FIVE))[0] == 401


def test_a_probe_may_close_its_own_side_first(server, send):
    sock = send(server, get("/translator/health"))
    sock.shutdown(socket.SHUT_WR)
    assert rest_of(sock).startswith(b"HTTP/1.1 200")


def test_replies_without_a_body_or_a_length(server, send):
    sock = send(server, b"HEAD /translator/health HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert rest_of(sock).endswith(b"\r\n\r\n")
    old = head(len(FIVE), f"{TRANSLATE}/stream", KEY, "Connection: keep-alive", version="1.0")
    assert rest_of(send(server, old + FIVE)).partition(b"\r\n\r\n")[2].startswith(b"data: ")
    assert server.call("POST", f"{TRANSLATE}/stream", FIVE, KEYED).body.startswith(b"data: ")


def test_a_head_that_rules_a_request_out_is_answered_before_its_body(server, send):
    for sent, status in [
        (head(MIB), 401),
        (head(None), 401),
        (head(MIB, TRANSLATE, "X-API-Key: wrong"), 403),
        (head(9, TRANSLATE, "Expect: 100-continue"), 401),
        (head(6 * MIB, TRANSLATE, KEY), 413),
        (head(MIB, "/languages"), 413),
        (head(MIB, "/nowhere"), 404),
    ]:
        assert reply_on(send(server, sent))[0] == status
    sock = send(server, head(len(FIVE), TRANSLATE, KEY, "Expect: 100-continue"))
    assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    sock.sendall(FIVE)
    assert reply_on(sock)[0] == 200


def test_a_client_that_sends_a_refused_body_before_it_reads_gets_its_reply(server):
    assert server.call("POST", TRANSLATE, b" " * (30 * MIB)).status == 401


@pytest.mark.parametrize(
    "sent",
    [
        b"SECRET\r\n\r\n",
        b"GET /SECRET" + b"x" * 9000 + b" HTTP/1.1\r\n\r\n",
        b"GET http://[SECRET]/ HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\nHost: x\r\nSECRET \x00: 1\r\n\r\n",
        b"GET /SECRET HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: SECRETAAAAAAAAAAAAAAAA==\r\n\r\n",
        head(None, TRANSLATE, KEY) + b"SECRET\r\n",
        head(99, TRANSLATE, KEY) + b"SECRET",
    ],
    ids=["line", "long url", "bad url", "header", "websocket", "chunk", "short"],
)
def test_broken_http_is_refused_and_never_quoted_in_the_log(server, send, sent):
    sock = send(server, sent)
    sock.shutdown(socket.SHUT_WR)
    assert not rest_of(sock).startswith((b"HTTP/1.1 1", b"HTTP/1.1 2"))
    assert server.call("GET", "/translator/health").status == 200
    assert "SECRET" not in server.log.read_text()


def test_a_reply_that_breaks_off_is_seen_to_and_is_logged_without_its_message(server):
    with pytest.raises(http.client.IncompleteRead):
        server.call("GET", "/broken?SECRET")
    assert "ValueError" in server.log.read_text()
    assert "SECRET" not in server.log.read_text()


def test_a_key_holder_is_served_among_1000_stalled_connections(server, send):
    before = threads(server)
    stalls = [
        b"",
        b"POST /transl",
        head(20, "/translate") + b"q=",
        head(5 * MIB, "/translate") + b"q=" * 10_000,
    ]
    for stall in stalls * 250:
        send(server, stall)
    assert server.call("GET", "/translator/health").status == 200
    fields = {"q": "five", "source": "en", "target": "de", "padding": "x" * 20_000}
    assert server.call("POST", "/translate", fields, KEYED).status == 200
    assert server.call("POST", "/translate", fields | {"api_key": "user"}).status == 200
    assert threads(server) < before + 10


def test_past_the_limit_on_connections_the_longest_silent_is_closed(tmp_path, send):
    with probe_server(tmp_path, open_files=200) as server:
        silent = []
        for _ in range(150):
            silent.append(send(server, get("/translator/health")))
            assert reply_on(silent[-1])[0] == 200
        assert server.call("POST", TRANSLATE, FIVE, KEYED).status == 200
        assert select.select(silent, [], [], 0)[0] == silent[:51]


def test_past_the_limit_on_arriving_bytes_stalled_strangers_lose_their_place(server, send):
    slow_key_holder = send(server, head(MIB, TRANSLATE, KEY) + b" " * 20_000)
    stalled = [send(server, head(5 * MIB, "/translate") + b" " * (4 * MIB)) for _ in range(8)]
    assert reply_on(stalled[0]) == (
        429,
        {"error": "Too many large requests are arriving. Try again."},
    )
    fields = {"q": "five", "source": "en", "target": "de", "padding": "x" * MIB, "api_key": "user"}
    assert server.call("POST", "/translate", fields).status == 200
    slow_key_holder.sendall(FIVE.rjust(MIB - 20_000))
    assert reply_on(slow_key_holder)[0] == 200


def test_large_heads_count_as_arriving_bytes(server, send):
    unfinished = b"GET / HTTP/1.1\r\n" + (b"X: " + b"a" * 8000 + b"\r\n") * 90
    stalled = [send(server, unfinished) for _ in range(30)]
    assert select.select(stalled, [], [], 10)[0]


def test_the_head_and_the_body_have_one_deadline_that_only_steady_sending_extends(impatient, send):
    silent = send(impatient)
    in_head = send(impatient, b"POST /")
    in_body = send(impatient, head(1000, "/v2/translate"))
    steady = send(impatient, head(25 * 8192 + len(FIVE), TRANSLATE, KEY))
    for _ in range(25):
        time.sleep(0.1)
        with suppress(ConnectionError):
            in_head.sendall(b"a")
        in_body.sendall(b"a")
        steady.sendall(b" " * 8192)
    assert select.select([in_head, in_body], [], [], 0)[0] == [in_head, in_body]
    steady.sendall(FIVE)
    assert reply_on(steady)[0] == 200
    status, body = reply_on(in_body)
    assert status == 400 and "stalled" in body["message"]
    assert is_closed(in_head) and is_closed(silent)


def test_requests_that_expire_together_start_no_threads(impatient, send):
    before = threads(impatient)
    stalled = [send(impatient, head(1000, "/translate")) for _ in range(500)]
    assert {reply_on(sock)[0] for sock in stalled} == {400}
    assert threads(impatient) <= before


def test_a_stream_keeps_pace_with_its_reader_and_health_answers_while_it_fills_the_server(
    tmp_path, send
):
    with probe_server(tmp_path, limits={"max_concurrent_requests": 1}) as server:
        sock = send(server, LONG_STREAM)
        assert sock.recv(1, socket.MSG_PEEK)
        refused = [send(server, head(len(FIVE), TRANSLATE, KEY) + FIVE) for _ in range(200)]
        assert server.call("GET", "/translator/health").status == 200
        assert {reply_on(each)[0] for each in refused} == {429}
        assert response_on(sock).read().count(b'"finished": true') == 100
        assert server.call("POST", TRANSLATE, FIVE, KEYED).status == 200


def test_a_stream_that_nobody_reads_gives_its_slot_back(impatient, send):
    assert send(impatient, LONG_STREAM).recv(1, socket.MSG_PEEK)
    wait_until(lambda: not active_requests(impatient))


def test_a_download_goes_on_for_as_long_as_it_is_read(impatient, send):
    with response_on(send(impatient, get(f"/download/slow?size={8 * MIB}"))) as response:
        for _ in range(32):
            time.sleep(0.1)
            assert len(response.read(MIB // 4)) == MIB // 4
    wait_until(lambda: download_state(impatient, "slow")["closed"])
    assert download_state(impatient, "slow")["whole"]


def test_three_large_downloads_arrive_whole_side_by_side(server, send):
    socks = [send(server, get(f"/download/large{n}?size={45 * MIB}")) for n in range(3)]
    responses = [response_on(sock) for sock in socks]
    for _ in range(45):
        assert [len(response.read(MIB)) for response in responses] == [MIB] * 3
    wait_until(lambda: all(download_state(server, f"large{n}")["whole"] for n in range(3)))


def test_unread_downloads_hold_no_thread_and_are_not_read_ahead(server, send):
    before = threads(server)
    for number in range(300):
        sock = send(server, get(f"/download/unread{number}?size={45 * MIB}"))
        assert sock.recv(1, socket.MSG_PEEK)
    assert server.call("POST", TRANSLATE, FIVE, KEYED).status == 200
    assert threads(server) < before + 30
    assert download_state(server, "unread0")["asked"] < MIB


@pytest.mark.parametrize("size", [10, 100_000, 45 * MIB])
def test_a_download_whose_client_left_first_does_not_run_to_its_end(server, send, tmp_path, size):
    name = f"left{size}"
    sock = send(server, get(f"/download/{name}?size={size}&gate={tmp_path}/open"))
    wait_until(lambda: download_state(server, name))
    sock.close()
    (tmp_path / "open").touch()
    wait_until(lambda: download_state(server, name)["closed"])
    assert not download_state(server, name)["whole"]


def test_a_download_that_only_the_servers_system_has_taken_does_not_run_to_its_end(server):
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.connect(("127.0.0.1", server.port))
        sock.sendall(get("/download/buffered?size=40000"))
        assert sock.recv(100)
        time.sleep(0.2)
    wait_until(lambda: download_state(server, "buffered")["closed"])
    assert not download_state(server, "buffered")["whole"]


def test_a_client_that_closes_right_after_the_last_byte_has_had_it_whole(server):
    for number in range(50):
        assert len(server.call("GET", f"/download/quick{number}?size=1000").body) == 1000
    wait_until(lambda: all(download_state(server, f"quick{n}")["whole"] for n in range(50)))


def test_at_shutdown_a_download_finishes_and_an_unfinished_request_is_told(tmp_path, send):
    with probe_server(tmp_path) as server:
        idle = send(server)
        unfinished = send(server, head(100, TRANSLATE, KEY))
        download = response_on(send(server, get(f"/download/last?size={45 * MIB}")))
        server.process.terminate()
        assert reply_on(unfinished)[0] == 503
        unfinished.close()
        assert is_closed(idle)
        time.sleep(0.5)
        assert len(download.read()) == 45 * MIB
        assert server.process.wait(20) == 0
