"""Callers that stall, trickle or never read, and a master that is killed."""

import contextlib
import socket
import time
from collections.abc import Iterator, Sequence

from benchmarks.drills.watch import (
    SCALES,
    T5,
    TRANSLATE,
    Drill,
    Outcome,
    crowd,
    metric,
    raw_request,
    seconds_until,
    watched,
)
from benchmarks.servers import Server, translator_server

KEY = "schlüssel"
WITH_KEY = {"X-API-Key": KEY}
KEYED = {"models": [T5], "api_keys": [KEY]}
# The documented time for which a client may send or read nothing.
IDLE_SECONDS = 75
_MIB = 2**20


def announcing(size: int, path: str = "/translate") -> bytes:
    return raw_request(path, "", {"Content-Length": size})


# A connection may stall before its head, within it, or within a small or a large body.
STALLS = [b"", b"POST /translate HTTP/1.1\r\nA: ", announcing(1000), announcing(5 * _MIB)]


@contextlib.contextmanager
def connections(
    server: Server, starts: Sequence[bytes], count: int
) -> Iterator[list[socket.socket]]:
    """Open connections that each send one of `starts`, and then nothing."""
    with contextlib.ExitStack() as stack:
        opened = []
        for number in range(count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            # The server may have refused it before all was sent.
            with contextlib.suppress(OSError):
                connection.sendall(starts[number % len(starts)])
            opened.append(connection)
        yield opened


def _is_still_awaited(connection: socket.socket) -> bool:
    try:
        connection.recv(1, socket.MSG_DONTWAIT)
    except BlockingIOError:
        return True
    except OSError:
        return False
    return False


def _serves_key_holders(server: Server) -> bool:
    """Send 20 kB with the key in a header, and with the key in the body."""
    fields = {"q": "Hello." + " " * 20_000, "source": "en", "target": "de"}
    replies = [
        server.call("POST", "/translate", fields, WITH_KEY),
        server.call("POST", "/translate", fields | {"api_key": KEY}),
        server.call("GET", "/translator/ready"),
    ]
    return all(reply.status == 200 for reply in replies)


def strangers(lines: Sequence[str]) -> Iterator[Outcome]:
    """Callers with no key announce 5 MiB, and send none of it, a little, or nearly all."""
    cases = [(1000, 0), (1000, 100_000), (256, 5 * _MIB - 100)]
    with translator_server(KEYED) as server:
        for count, sent in cases:
            start = announcing(5 * _MIB) + b" " * sent
            with watched(server, WITH_KEY) as watch, connections(server, [start], count):
                watch.text = f"{count} that send {sent} bytes"
                watch.require(_serves_key_holders(server), "a key holder was refused")
            yield watch


def keyless_crowd(lines: Sequence[str]) -> Iterator[Outcome]:
    requests = [raw_request(TRANSLATE, [{"src": "a"}]), raw_request("/translate", {"q": "a"})]
    with translator_server(KEYED) as server:
        with watched(server, WITH_KEY) as watch, crowd(server, requests, 1000, 8) as statuses:
            time.sleep(3)
            watch.require(_serves_key_holders(server), "a key holder was refused")
            watch.text = f"1000 that send whole requests with no pause: {dict(statuses.result())}"
        yield watch


def stalled(lines: Sequence[str]) -> Iterator[Outcome]:
    """1,000 connections send a byte every 12 s, which a limit on silence alone would never end."""
    for api_keys in ([KEY], []):
        with translator_server({"models": [T5], "api_keys": api_keys}) as server:
            with watched(server, WITH_KEY) as watch, connections(server, STALLS, 1000) as opened:
                for _ in range(3):
                    for connection in opened:
                        with contextlib.suppress(OSError):
                            connection.send(b"A")
                    watch.require(_serves_key_holders(server), "a key holder was refused")
                    time.sleep(12)
                left = sum(map(_is_still_awaited, opened))
                keys = "with" if api_keys else "without"
                watch.text = f"1000 {keys} api_keys: {left} left after 36 s"
            yield watch.require(left == 0, "they were kept")


def unread_streams(lines: Sequence[str]) -> Iterator[Outcome]:
    request = raw_request(f"{TRANSLATE}/stream", {"src": f"{lines[0]}\n\n" * 4000})
    with translator_server({"models": [T5]}) as server:
        for scale in SCALES:
            with watched(server, {}) as watch, connections(server, [request], scale):
                time.sleep(1)
                dropped = 1 + seconds_until(
                    lambda: metric(server, "translator_active_requests") == 0, limit=150
                )
                watch.text = f"{scale} dropped after {dropped:.0f} s"
            # A stream first has to be prepared, and to fill the system's buffers.
            yield watch.require(0 < dropped - IDLE_SECONDS < 3 + scale, "not at its time")


def unread_replies(lines: Sequence[str]) -> Iterator[Outcome]:
    """Callers with no key ask for the OpenAPI document again and again, and never read."""
    requests = raw_request("/translator/openapi.json") * 100
    with translator_server(KEYED) as server:
        with watched(server, WITH_KEY) as watch, connections(server, [requests], 1000):
            time.sleep(10)
            watch.text = "1000 connections"
            watch.require(_serves_key_holders(server), "a key holder was refused")
        yield watch


def killed_master(lines: Sequence[str]) -> Iterator[Outcome]:
    def port_is_free() -> bool:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", server.port)):
            return True
        return False

    for scale in SCALES:
        with translator_server() as server, connections(server, [announcing(1000)], scale):
            server.process.kill()
            seconds = seconds_until(port_is_free, limit=30)
        outcome = Outcome(f"with {scale} stalled, the port is free after {seconds:.1f} s")
        yield outcome.require(seconds < 1, "the worker stayed")


DRILLS: dict[str, Drill] = {
    drill.__name__: drill
    for drill in (
        strangers,
        keyless_crowd,
        stalled,
        unread_streams,
        unread_replies,
        killed_master,
    )
}
