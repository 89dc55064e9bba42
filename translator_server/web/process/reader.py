"""Turns the bytes of a connection into WSGI requests. It knows no socket and no clock.

The parser is gunicorn's incremental one, which also refuses what could be read in two ways.
"""

import io
import sys
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from gunicorn.asgi.parser import LimitRequestHeaders, LimitRequestLine, ParseError, PythonProtocol

Environ = dict[str, Any]

MAX_HEADER_BYTES = 32 * 1024


class BrokenHttpError(Exception):
    """The message never quotes the request, which may hold a key or a user's text."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RequestReader:
    """Reads one request after another. Call `feed` until `is_complete`, `take`, and `reset`."""

    def __init__(self, server: tuple[Any, ...], client: tuple[Any, ...]) -> None:
        self._shared_environ = {
            "wsgi.version": (1, 0),
            "wsgi.url_scheme": "http",
            "wsgi.errors": sys.stderr,
            "wsgi.multithread": True,
            "wsgi.multiprocess": False,
            "wsgi.run_once": False,
            "wsgi.input_terminated": True,
            "SCRIPT_NAME": "",
            "SERVER_NAME": server[0],
            "SERVER_PORT": str(server[1]),
            "REMOTE_ADDR": client[0],
        }
        self._parser = PythonProtocol(
            on_header=self._count_header,
            on_headers_complete=self._read_head,
            on_body=lambda chunk: self._body.write(chunk),
        )
        self.reset()

    def reset(self) -> None:
        """Forget the request that was being read."""
        # This is None until the whole head has arrived.
        self.head: Environ | None = None
        self._header_bytes = 0
        self._body = io.BytesIO()
        self._parser.reset()

    @property
    def is_complete(self) -> bool:
        return bool(self._parser.is_complete)

    @property
    def keep_alive(self) -> bool:
        return bool(self._parser.should_keep_alive)

    @property
    def awaited_bytes(self) -> int:
        """How much of the body is known to be still to come. A body in chunks does not tell."""
        return max(0, int(self._parser.content_length or 0) - self._body.tell())

    @property
    def known_body_bytes(self) -> int:
        return self._body.tell() + self.awaited_bytes

    @property
    def held_bytes(self) -> int:
        return self._header_bytes + self._body.tell()

    def feed(self, data: bytes) -> None:
        try:
            self._parser.feed(data)
        except LimitRequestLine:
            raise BrokenHttpError(414, "The URL is too long. Send the text in the body.") from None
        except LimitRequestHeaders:
            message = "The headers are too large. Send fewer or shorter ones."
            raise BrokenHttpError(431, message) from None
        except (ParseError, ValueError) as error:
            message = f"This is not valid HTTP ({type(error).__name__})."
            raise BrokenHttpError(400, message) from None

    def take(self) -> tuple[Environ, bytes]:
        """Return the complete request, and the bytes that came after it."""
        assert self.head is not None
        body = self._body.getvalue()
        environ = self.head | {"wsgi.input": io.BytesIO(body), "CONTENT_LENGTH": str(len(body))}
        return environ, self._parser.remaining()

    def _count_header(self, name: bytes, value: bytes) -> None:
        self._header_bytes += len(name) + len(value)
        if self._header_bytes > MAX_HEADER_BYTES:
            raise LimitRequestHeaders

    def _read_head(self) -> None:
        parser = self._parser
        path, _, query = parser.path.partition(b"?")
        if not path.startswith(b"/"):
            # A client that takes the server for a proxy sends the whole URL.
            path = urlsplit(path).path
        head: Environ = self._shared_environ | {
            "REQUEST_METHOD": parser.method.decode(),
            "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
            "QUERY_STRING": query.decode(),
            "SERVER_PROTOCOL": "HTTP/1.1" if parser.http_version == (1, 1) else "HTTP/1.0",
            "wsgi.input": io.BytesIO(),
        }
        for name, value in parser.headers:
            # WSGI would take `X_Real_IP` for `X-Real-IP`, which a proxy may have vouched for.
            # The parser undoes the transfer encoding, so the app must not hear of that.
            if b"_" in name or name == b"transfer-encoding":
                continue
            key = name.decode().upper().replace("-", "_")
            if key not in ("CONTENT_TYPE", "CONTENT_LENGTH"):
                key = f"HTTP_{key}"
            text = value.decode("latin-1")
            head[key] = f"{head[key]},{text}" if key in head else text
        self.head = head
