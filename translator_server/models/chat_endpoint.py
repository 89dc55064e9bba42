"""The client of an OpenAI-compatible endpoint.

A pool of threads bounds the calls at once. Each call has a connection of its own, and to cancel the
call shuts that down, which tells the endpoint to stop. No redirect is followed.

No error quotes the endpoint's own message, which may hold its key or another user's text.
"""

import json
import math
import os
import re
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import closing, suppress
from email.utils import parsedate_to_datetime
from functools import cache, partial
from http.client import HTTPConnection, HTTPException, HTTPMessage, HTTPSConnection, IncompleteRead
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from translator_server.config.schema import ModelConfig
from translator_server.deadline import POLL_SECONDS
from translator_server.errors import LoadError, UnavailableError
from translator_server.pipeline.chat import Reply
from translator_server.pipeline.chat.prompts import Prompt

# This is Ollama's smallest context. Ollama does not tell its own, and cuts a prompt in silence.
DEFAULT_CONTEXT_TOKENS = 4096
# A call waits this long for a busy endpoint. Each pause that the endpoint does not set doubles.
PATIENCE_SECONDS = 30.0
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 3600.0
_CONNECT_SECONDS = 10
_MAX_REPLY_BYTES = 2**22
_BUSY = (429, 503, 529)
# Each server knows one of these ways to turn thinking off.
_NO_THINKING = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
# An endpoint may refuse any of these parameters by name. It then gets the other name, or none.
_OPTIONAL = {"max_tokens": "max_completion_tokens"} | dict.fromkeys(["temperature", *_NO_THINKING])
# Matches a refusal of a long prompt, such as `exceed_context_size_error` or `context length`.
_TOO_LONG = re.compile(r"(?i)context[ _](?:size|length|window)|max_model_len")
# No context is this small, so a lower count of prompt tokens is not a sign of a cut prompt.
_MIN_CONTEXT_TOKENS = 128
_REMEDIES = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: correct its 'url'"),
    **dict.fromkeys((401, 403), "Check the key that 'api_key_env' names"),
    404: "Check the model's name, and its 'url', which usually ends in /v1",
}

T = TypeVar("T")


class _Response(NamedTuple):
    status: int
    text: str
    headers: HTTPMessage

    def find(self, *path: str | int) -> Any:
        """Return the value at a path in the JSON, or None. Control characters may be bare."""
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            value = json.loads(self.text, strict=False)
            for step in path:
                value = value[step]
            return value
        return None

    def count(self, *path: str | int) -> int:
        value = self.find(*path)
        return value if isinstance(value, int) and 0 < value < 2**31 else 0


def authorization(config: ModelConfig) -> dict[str, str]:
    if not config.api_key_env:
        return {}
    key = os.environ.get(config.api_key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        # The name is not shown, as people put the key itself there.
        raise LoadError("The variable that 'api_key_env' names holds no key. Set it.")
    return {"Authorization": f"Bearer {key}"}


class Endpoint:
    def __init__(self, config: ModelConfig) -> None:
        self.concurrency = config.concurrency
        self.context_tokens = config.context_tokens or DEFAULT_CONTEXT_TOKENS
        self._config = config
        self._name = config.weights.partition(":")[2]
        self._subject = f"The endpoint of {config.weights}"
        self._calls: set[Future[Reply]] = set()
        self._url = urlsplit(config.url or "")
        self._pool = ThreadPoolExecutor(config.concurrency, "chat")
        self._busy_until = 0.0
        self._refused: set[str] = set()
        self._takes_raw_prompts = False

    def probe(self) -> Future[None]:
        """Check that the endpoint answers and takes the key, and learn its context's size."""
        # A probe does not queue behind slow calls.
        return _start(ThreadPoolExecutor(1, "chat-probe"), self._probe)

    def ask(self, prompt: Prompt, max_tokens: int, temperature: float) -> Future[Reply]:
        future = _start(self._pool, partial(self._complete, prompt, max_tokens, temperature))
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        return future

    @property
    def queued(self) -> int:
        return max(0, len(self._calls) - self.concurrency)

    def _probe(self, call: Future[Any]) -> None:
        listing = self._send(call, "models")
        if listing.status == 401:
            raise self._failure(listing.status)
        # vLLM tells the size in its list of models, and llama.cpp in its properties.
        told = listing.count("data", 0, "max_model_len")
        if not told:
            told = self._send(call, "../props").count("default_generation_settings", "n_ctx")
        self._takes_raw_prompts = told > 0
        if told:
            self.context_tokens = min(told, self._config.context_tokens or told)

    def _complete(
        self, prompt: Prompt, max_tokens: int, temperature: float, call: Future[Any]
    ) -> Reply:
        if max_tokens < 1:
            return Reply(has_overflowed=True)
        body: dict[str, Any] = {"model": self._name}
        message, raw_frame = prompt.written(), prompt.profile.raw_frame
        if raw_frame and self._takes_raw_prompts:
            path, place = "completions", ["text"]
            body["prompt"] = raw_frame.format(message)
        else:
            path, place = "chat/completions", ["message", "content"]
            body["messages"] = [{"role": "user", "content": message}]
        options = {"max_tokens": max_tokens, "temperature": temperature, **_NO_THINKING}
        response = self._send_with_options(call, path, body, options)
        if response.status != 200 and _TOO_LONG.search(response.text):
            return Reply(has_overflowed=True)
        if response.status != 200 or response.find("choices", 0) is None:
            raise self._failure(response.status)
        text = response.find("choices", 0, *place)
        read = response.count("usage", "prompt_tokens")
        return Reply(
            text if isinstance(text, str) else "",
            response.find("choices", 0, "finish_reason") == "stop",
            read,
            response.count("usage", "completion_tokens"),
            # Every word takes a token at least.
            has_overflowed=_MIN_CONTEXT_TOKENS <= read < len(message.split()),
        )

    def _send_with_options(
        self, call: Future[Any], path: str, body: dict[str, Any], options: dict[str, Any]
    ) -> _Response:
        """Resend without each option that the endpoint refuses, as OpenAI's reasoning models do."""
        refused = self._refused
        while True:
            sent = {name: options[name] for name in options.keys() - refused}
            renamed = {new: options[name] for name in refused if (new := _OPTIONAL[name])}
            response = self._send(call, path, body | sent | renamed)
            if response.status == 200:
                # An error may name an option for another reason, so only a success counts as proof.
                self._refused = self._refused | refused
            named = {name for name in sent if name in response.text}
            if response.status not in (400, 422) or not named or _TOO_LONG.search(response.text):
                return response
            refused = refused | named

    def _send(self, call: Future[Any], path: str, body: dict[str, Any] | None = None) -> _Response:
        """Wait out a busy endpoint, which pauses all its calls. Try once more after a failure."""
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        pause = FIRST_PAUSE_SECONDS
        may_fail = True
        while self._busy_until < give_up_at and not call.cancelled():
            if (wait := self._busy_until - time.monotonic()) > 0:
                time.sleep(min(wait, POLL_SECONDS))
                continue
            try:
                response = self._exchange(call, path, body)
            except (OSError, HTTPException, UnicodeError) as error:
                if not may_fail:
                    raise UnavailableError(
                        f"{self._subject} cannot be reached ({type(error).__name__}). "
                        "Check that it runs, and the model's 'url'."
                    ) from None
                may_fail = False
                continue
            if response.status in _BUSY:
                resumes_at = time.monotonic() + (_retry_after(response.headers) or pause)
                self._busy_until = max(self._busy_until, resumes_at)
                pause *= 2
            elif response.status >= 500 and may_fail:
                may_fail = False
            else:
                return response
        raise UnavailableError(
            f"{self._subject} is busy, or its quota is used up. Try again later.",
            retry_after=max(1, math.ceil(self._busy_until - time.monotonic())),
        )

    def _exchange(self, call: Future[Any], path: str, body: dict[str, Any] | None) -> _Response:
        target = urljoin(f"{self._url.path.rstrip('/')}/", path)
        target += f"?{self._url.query}" if self._url.query else ""
        headers = {"Content-Type": "application/json", **authorization(self._config)}
        with closing(self._connection()) as connection:
            connection.connect()
            call.add_done_callback(partial(_shut_down, connection.sock))
            if body:
                # An answer may take as long as its request waits for it.
                connection.sock.settimeout(None)
                connection.request("POST", target, json.dumps(body).encode(), headers)
            else:
                connection.request("GET", target, headers=headers)
            with connection.getresponse() as response:
                data = response.read(_MAX_REPLY_BYTES)
                if response.length:
                    raise IncompleteRead(b"")
        return _Response(response.status, data.decode(errors="replace"), response.headers)

    def _connection(self) -> HTTPConnection:
        """Only HTTPS goes through a proxy, which could otherwise read the text and the key."""
        host = self._url.netloc
        if self._url.scheme == "http":
            return HTTPConnection(host, timeout=_CONNECT_SECONDS)
        address = None if proxy_bypass(host) else getproxies().get("https")
        if not address:
            return HTTPSConnection(host, timeout=_CONNECT_SECONDS, context=_tls())
        login, _, proxy = urlsplit(f"//{address.rpartition('://')[2]}").netloc.rpartition("@")
        connection = HTTPSConnection(proxy, timeout=_CONNECT_SECONDS, context=_tls())
        basic = f"Basic {b64encode(unquote(login).encode()).decode()}"
        connection.set_tunnel(host, headers={"Proxy-Authorization": basic} if login else None)
        return connection

    def _failure(self, status: int) -> UnavailableError:
        cause = "with no completion" if status == 200 else f"HTTP {status}"
        remedy = _REMEDIES.get(status, "See its log, and check the model's 'url'")
        return UnavailableError(f"{self._subject} answers {cause}. {remedy}.")


def _retry_after(headers: HTTPMessage) -> float | None:
    """Read OpenAI's milliseconds, or else the standard header's seconds or date."""
    text = headers.get("retry-after", "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(text),
        lambda: parsedate_to_datetime(text).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(ValueError, OverflowError):
            if (seconds := read()) > 0:
                return min(seconds, _LONGEST_PAUSE_SECONDS)
    return None


def _start(pool: ThreadPoolExecutor, work: Callable[[Future[T]], T]) -> Future[T]:
    """Unlike the pool's own future, this one can be cancelled while its work runs."""
    call: Future[T] = Future()

    def run() -> None:
        with suppress(InvalidStateError):
            try:
                call.set_result(work(call))
            except Exception as error:
                call.set_exception(error)

    pool.submit(run)
    return call


def _shut_down(connection: socket.socket, _: object) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


_tls = cache(ssl.create_default_context)
