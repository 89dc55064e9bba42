"""Calls the WSGI app, and turns its reply into the bytes of HTTP. It knows no socket."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from translator_server.web.process.reader import Environ
from translator_server.web.record import log_request, new_request_id

App = Callable[[Environ, Any], Iterable[bytes]]
Headers = Sequence[tuple[str, str]]

CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
_LAST_CHUNK = b"0\r\n\r\n"
_STATUSES_WITHOUT_BODY = ("204", "304")
_ERROR_CODES = {400: "bad_request", 414: "too_large", 431: "too_large", 429: "overloaded"}


def write_reply(
    app: App, environ: Environ, keep_alive: bool, send: Callable[[bytes], None]
) -> tuple[bytes, bool]:
    """Return the end of the reply, and whether the connection may be used again.

    A reply of known length is returned whole. A stream's parts go to `send` as they come.
    """
    started: list[tuple[str, Headers]] = []
    # Flask calls this before it returns, and never writes through its result.
    parts = app(environ, lambda status, headers: started.append((status, headers)))
    try:
        status, headers = started[0]
        has_length = any(name.lower() == "content-length" for name, _ in headers)
        if has_length or status.startswith(_STATUSES_WITHOUT_BODY):
            return b"".join([_head(status, headers, keep_alive), *parts]), keep_alive
        if environ["SERVER_PROTOCOL"] == "HTTP/1.0" or environ["REQUEST_METHOD"] == "HEAD":
            # With no chunks, only the end of the connection can mark the end of the reply.
            send(_head(status, headers, keep_alive=False))
            for part in parts:
                send(part)
            return b"", False
        send(_head(status, [*headers, ("Transfer-Encoding", "chunked")], keep_alive))
        for part in filter(None, parts):
            send(b"%x\r\n%b\r\n" % (len(part), part))
        return _LAST_CHUNK, keep_alive
    finally:
        if close := getattr(parts, "close", None):
            close()


def error_reply(status: int, message: str) -> bytes:
    """Answer and log a request that has no whole head, and so cannot be given to the app."""
    code = _ERROR_CODES.get(status, "unavailable")
    request_id = new_request_id()
    log_request({"id": request_id, "status": status, "code": code})
    body = json.dumps({"status": "error", "error": message, "code": code})
    headers = [
        ("Content-Type", "application/json"),
        ("Content-Length", str(len(body))),
        ("X-Request-Id", request_id),
    ]
    return _head(f"{status} {HTTPStatus(status).phrase}", headers, keep_alive=False) + body.encode()


def _head(status: str, headers: Headers, keep_alive: bool) -> bytes:
    lines = [
        f"HTTP/1.1 {status}",
        f"Date: {_date(int(time.time()))}",
        "Connection: keep-alive" if keep_alive else "Connection: close",
        *(f"{name}: {value}" for name, value in headers),
        "\r\n",
    ]
    return "\r\n".join(lines).encode("latin-1")


@lru_cache(maxsize=1)
def _date(seconds: int) -> str:
    return formatdate(seconds, usegmt=True)
