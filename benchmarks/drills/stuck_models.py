"""A model whose hook or download hangs or fails, beside a healthy one."""

import contextlib
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.drills.callers import connections
from benchmarks.drills.hooks import ERRORS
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
from benchmarks.servers import ROOT, Server, translator_server

HOOKED = {**T5, "preprocess": ["benchmarks.drills.hooks.misbehave"]}
_CROWD_SECONDS = 8


def _crowded(
    server: Server, label: str, requests: Sequence[bytes], clients: int, expected: set[int]
) -> Outcome:
    with watched(server, {}) as watch, crowd(server, requests, clients, _CROWD_SECONDS) as statuses:
        watch.text = f"{clients} {label}: {dict(statuses.result())}"
    return watch.require(statuses.result().keys() <= expected, "a wrong status")


def hanging_hook(lines: Sequence[str]) -> Iterator[Outcome]:
    hangs = [{"src": "Hello.", "id": 1, "hang": 3600}]
    with_deadline = raw_request(TRANSLATE, hangs, {"X-Request-Timeout": 3})
    with translator_server({"models": [T5, HOOKED]}, cwd=ROOT) as server:
        server.call("POST", TRANSLATE, hangs, {"X-Request-Timeout": "0.5"})
        for scale in SCALES:
            yield _crowded(server, "waiters", [with_deadline], 256 * scale, {429, 504})
        with connections(server, [raw_request(TRANSLATE, hangs)], 256):
            time.sleep(1)
        left = seconds_until(lambda: metric(server, "translator_active_requests") == 0, limit=30)
        yield Outcome(f"waiters that hang up leave in {left:.1f} s").require(
            left < 1, "they stayed"
        )


def raising_hook(lines: Sequence[str]) -> Iterator[Outcome]:
    with translator_server({"models": [T5, HOOKED]}, cwd=ROOT) as server:
        with watched(server, {}) as watch:
            items = [{"src": "Hello.", "id": 1, "raise": name} for name in ERRORS] * 10
            codes = Counter(server.call("POST", TRANSLATE, item).json["code"] for item in items)
            watch.text = str(dict(codes))
        yield watch.require(codes.keys() == {"hook_failed"}, "a wrong code")


@contextlib.contextmanager
def _beside_a_lazy_hub_model() -> Iterator[tuple[Server, socket.socket]]:
    """Model 1 is on a hub that is only a listening socket. Model 0 is in the cache."""
    with translator_server({"models": [T5]}):
        pass
    with socket.create_server(("127.0.0.1", 0)) as hub, tempfile.TemporaryDirectory() as home:
        env = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}",
            "HF_HOME": home,
            "HF_HUB_OFFLINE": "0",
        }
        with translator_server({"models": [T5, {"model": "hf:drill/lazy"}]}, env=env) as server:
            yield server, hub


def silent_hub(lines: Sequence[str]) -> Iterator[Outcome]:
    # The first waits for the model's load, and the second for its languages.
    items = [{"src": "Hello.", "id": 1}, {"src": "Hello.", "target": "ja"}]
    waiting = [raw_request(TRANSLATE, item, {"X-Request-Timeout": 3}) for item in items]
    listing = [raw_request("/translator/models"), raw_request("/languages")]
    for scale in SCALES:
        with _beside_a_lazy_hub_model() as (server, _):
            item = {"src": "Hello.", "target": "fr"}
            status = server.call("POST", TRANSLATE, item, {"X-Request-Timeout": "1"}).status
            outcome = Outcome(f"the healthy model, with a deadline of 1 s: {status}")
            yield outcome.require(status == 200, "it waited for the hub")
            yield _crowded(server, "that list the models", listing, 320 * scale, {200})
            yield _crowded(server, "waiters", waiting, 320 * scale, {400, 429, 503, 504})


def failed_hub(lines: Sequence[str]) -> Iterator[Outcome]:
    """The hub drops the first look-up. A request for an unknown pair must ask it again."""

    def is_asked(seconds: float) -> bool:
        hub.settimeout(seconds)
        with contextlib.suppress(TimeoutError):
            hub.accept()[0].close()
            return True
        return False

    with _beside_a_lazy_hub_model() as (server, hub):
        first = is_asked(20)
        while is_asked(1.5):
            pass
        request = raw_request(TRANSLATE, {"src": "Hello.", "target": "ja"})
        with connections(server, [request], 1):
            again = is_asked(20)
        yield Outcome(f"asked {first}, and again {again}").require(first and again, "not again")


DRILLS: dict[str, Drill] = {
    drill.__name__: drill for drill in (hanging_hook, raising_hook, silent_hub, failed_hub)
}
