"""The client of an OpenAI-compatible endpoint.

All calls run on one event loop, in a thread of its own. So a slow endpoint holds no thread, and a
cancelled call closes its connection, which tells the endpoint to stop.

No error quotes the endpoint's own message, which may hold its key or another user's text.
"""

import asyncio
import json
import math
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, NamedTuple

import httpx2

from translator_server.config.schema import ModelConfig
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
# No context is smaller than this, so a smaller count of tokens does not show a cut.
_MIN_CONTEXT_TOKENS = 128
_REMEDIES = {
    **dict.fromkeys((301, 302, 303, 307, 308), "Redirects are not followed: correct its 'url'"),
    **dict.fromkeys((401, 403), "Check the key that 'api_key_env' names"),
    404: "Check the model's name, and its 'url', which usually ends in /v1",
}


class _Response(NamedTuple):
    status: int
    text: str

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
        self._url = httpx2.URL(config.url or "")
        self._loop = _event_loop()
        self._client = httpx2.AsyncClient(
            # With no idle connections, there is nothing to close when the model goes.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            # A proxy of the environment could read the text and the key of plain HTTP.
            trust_env=self._url.scheme == "https",
        )
        # Only the event loop changes the remaining fields.
        self._slots = asyncio.Semaphore(config.concurrency)
        self._busy_until = 0.0
        self._refused: set[str] = set()
        self._takes_raw_prompts = False

    def probe(self) -> Future[None]:
        """Check that the endpoint answers and takes the key, and learn its context's size."""
        return asyncio.run_coroutine_threadsafe(self._probe(), self._loop)

    def ask(self, prompt: Prompt, max_tokens: int, temperature: float) -> Future[Reply]:
        call = self._complete(prompt.written(), prompt.profile.raw_frame, max_tokens, temperature)
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        self._calls.add(future)
        future.add_done_callback(self._calls.discard)
        return future

    @property
    def queued(self) -> int:
        return max(0, len(self._calls) - self.concurrency)

    async def _probe(self) -> None:
        listing = await self._send("models")
        if listing.status == 401:
            raise self._failure(listing.status)
        # vLLM tells the size in its list of models, and llama.cpp in its properties.
        told = listing.count("data", 0, "max_model_len")
        told = told or (await self._send("../props")).count("default_generation_settings", "n_ctx")
        self._takes_raw_prompts = told > 0
        if told:
            self.context_tokens = min(told, self._config.context_tokens or told)

    async def _complete(
        self, prompt: str, raw_frame: str | None, max_tokens: int, temperature: float
    ) -> Reply:
        if max_tokens < 1:
            return Reply(has_overflowed=True)
        body: dict[str, Any] = {"model": self._name}
        if raw_frame and self._takes_raw_prompts:
            path, place = "completions", ["text"]
            body["prompt"] = raw_frame.format(prompt)
        else:
            path, place = "chat/completions", ["message", "content"]
            body["messages"] = [{"role": "user", "content": prompt}]
        options = {"max_tokens": max_tokens, "temperature": temperature, **_NO_THINKING}
        async with self._slots:
            response = await self._send_with_options(path, body, options)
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
            has_overflowed=_MIN_CONTEXT_TOKENS <= read < len(prompt.split()),
        )

    async def _send_with_options(
        self, path: str, body: dict[str, Any], options: dict[str, Any]
    ) -> _Response:
        """Send again for as long as the endpoint refuses an option, as OpenAI's reasoners do."""
        refused = self._refused
        while True:
            sent = {name: options[name] for name in options.keys() - refused}
            renamed = {new: options[name] for name in refused if (new := _OPTIONAL[name])}
            response = await self._send(path, body | sent | renamed)
            if response.status == 200:
                # An error may name an option for another reason, so only a success counts as proof.
                self._refused = self._refused | refused
            named = {name for name in sent if name in response.text}
            if response.status not in (400, 422) or not named or _TOO_LONG.search(response.text):
                return response
            refused = refused | named

    async def _send(self, path: str, body: dict[str, Any] | None = None) -> _Response:
        """Wait out a busy endpoint, which pauses all its calls. Try once more after a failure."""
        give_up_at = time.monotonic() + PATIENCE_SECONDS
        pause = FIRST_PAUSE_SECONDS
        may_fail = True
        while self._busy_until < give_up_at:
            if (wait := self._busy_until - time.monotonic()) > 0:
                await asyncio.sleep(wait)
                continue
            try:
                response, headers = await self._exchange(path, body)
            except httpx2.HTTPError as error:
                if not may_fail:
                    raise UnavailableError(
                        f"{self._subject} cannot be reached ({type(error).__name__}). "
                        "Check that it runs, and the model's 'url'."
                    ) from None
                may_fail = False
                continue
            if response.status in _BUSY:
                resumes_at = time.monotonic() + (_retry_after(headers) or pause)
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

    async def _exchange(
        self, path: str, body: dict[str, Any] | None
    ) -> tuple[_Response, httpx2.Headers]:
        # An answer may take as long as its request waits for it.
        timeout = httpx2.Timeout(None if body else _CONNECT_SECONDS, connect=_CONNECT_SECONDS)
        data = bytearray()
        async with self._client.stream(
            "POST" if body else "GET",
            self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{path}"),
            json=body,
            headers=authorization(self._config),
            timeout=timeout,
        ) as response:
            async for block in response.aiter_bytes():
                data += block
                if len(data) > _MAX_REPLY_BYTES:
                    break
        return _Response(response.status_code, data.decode(errors="replace")), response.headers

    def _failure(self, status: int) -> UnavailableError:
        cause = "with no completion" if status == 200 else f"HTTP {status}"
        remedy = _REMEDIES.get(status, "See its log, and check the model's 'url'")
        return UnavailableError(f"{self._subject} answers {cause}. {remedy}.")


def _retry_after(headers: httpx2.Headers) -> float | None:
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


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="chat", daemon=True).start()
    return loop
