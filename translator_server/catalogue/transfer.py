"""Fetches a list or a file over HTTP: bounded in size and in silence, and through any proxy."""

import http.client
import json
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast
from urllib.parse import urlsplit

from translator_server.loading.retries import TransientError, is_transient, with_retries

# A server has stalled if it is silent for this long, or sends less than `_MIN_BYTES` in that time.
STALL_SECONDS = 10.0
_MIN_BYTES = 10_000
_MAX_LIST_BYTES = 32 * 2**20
_BLOCK_BYTES = 2**18


class RefusedError(Exception):
    """A failure that a retry would not mend. Its text is the cause, without a full stop."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status


class Reply(NamedTuple):
    content: Any
    # The Link header, which names a list's next page.
    links: str


def read_json(url: str, token: str | None = None) -> Reply:
    """This retries, and then raises `TransientError` or `RefusedError`."""

    def once() -> Reply:
        with _opened(url, token) as response:
            body = b"".join(_bounded(response, url, _MAX_LIST_BYTES))
        try:
            return Reply(json.loads(body), response.headers.get("Link", ""))
        except (ValueError, RecursionError):
            raise TransientError(f"{url} is not JSON") from None

    return with_retries(once, url)


def blocks(url: str, max_bytes: int, bar_class: Any = None) -> Iterator[bytes]:
    """Download a file, once. This raises no `OSError`, so a caller's is always the disk's."""
    with _opened(url) as response:
        if bar_class is None:
            yield from _bounded(response, url, max_bytes)
            return
        with bar_class(total=response.length) as bar:
            for block in _bounded(response, url, max_bytes):
                bar.update(len(block))
                yield block


def _opened(url: str, token: str | None = None) -> http.client.HTTPResponse:
    with _network_errors(url):
        # A list could otherwise name a file of this machine.
        if urlsplit(url).scheme not in ("http", "https"):
            raise RefusedError(f"{url} is no http or https address")
        request = urllib.request.Request(url, headers={"User-Agent": "translator-server"})
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        response = urllib.request.build_opener().open(request, timeout=STALL_SECONDS)
    return cast(http.client.HTTPResponse, response)


def _bounded(response: http.client.HTTPResponse, url: str, max_bytes: int) -> Iterator[bytes]:
    announced = response.length or 0
    received = 0
    # `due_bytes` must have arrived by the time `due`, so a trickle counts as a stall too.
    due = time.monotonic() + STALL_SECONDS
    due_bytes = _MIN_BYTES
    while max(announced, received) <= max_bytes:
        with _network_errors(url):
            block = response.read1(_BLOCK_BYTES)
        if not block:
            if received < announced:
                raise TransientError(f"{url} was cut short, after {received} of {announced} bytes")
            return
        received += len(block)
        if received >= due_bytes:
            due = time.monotonic() + STALL_SECONDS
            due_bytes = received + _MIN_BYTES
        elif time.monotonic() > due:
            raise TransientError(f"{url} stalled: it sent next to nothing for {STALL_SECONDS:g} s")
        yield block
    raise RefusedError(f"{url} is larger than the {max_bytes} bytes that it may have")


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        cause = f"{url} answers HTTP {error.code}"
        if is_transient(error.code):
            raise TransientError(cause, error.headers.get("Retry-After")) from None
        raise RefusedError(cause, error.code) from None
    except http.client.IncompleteRead:
        raise TransientError(f"{url} was cut short") from None
    except (ValueError, http.client.InvalidURL):
        raise RefusedError(f"{url!r} is no valid address") from None
    except (OSError, http.client.HTTPException) as error:
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(reason, TimeoutError):
            raise TransientError(f"{url} stalled: it was silent for {STALL_SECONDS:g} s") from None
        raise TransientError(f"{url} cannot be reached ({reason})") from None
