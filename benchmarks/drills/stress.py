"""Overload, a shutdown, admin calls, a hang-up, huge bodies and a memory budget."""

import contextlib
import json
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.drills.costly import MAX_ABANDONED_SECONDS
from benchmarks.drills.watch import (
    TRANSLATE,
    Drill,
    Outcome,
    crowd,
    metric,
    raw_request,
    seconds_until_idle,
    watched,
)
from benchmarks.load import closed_loop, send_items, uncached
from benchmarks.servers import ROOT, peak_memory, translator_server

CONFIG = uncached(ROOT / "conf.json")


def overload(lines: Sequence[str]) -> Iterator[Outcome]:
    """Ten times the default admission limit."""
    requests = [raw_request(TRANSLATE, [{"src": line}]) for line in lines]
    with translator_server(CONFIG) as server, crowd(server, requests, 2560, 15) as statuses:
        with watched(server) as watch:
            # The probes of the last seconds, in which the queue only empties, would flatter.
            time.sleep(15)
        assert watch.health
        p95 = watch.health.p95
        watch.text = f"{dict(statuses.result())}; /health at p95 {p95:.3f} s{watch.text}"
        yield watch.require(statuses.result().keys() == {200, 429}, "a wrong status")


def shutdown(lines: Sequence[str]) -> Iterator[Outcome]:
    with translator_server(CONFIG) as server, ThreadPoolExecutor(32) as pool:
        items = [[{"src": line} for line in lines[n * 4 : n * 4 + 4]] for n in range(32)]
        replies = [pool.submit(server.call, "POST", TRANSLATE, each) for each in items]
        while (active := metric(server, "translator_active_requests")) < 32:
            if any(reply.done() for reply in replies):
                break
        server.process.terminate()
        statuses = Counter(reply.result().status for reply in replies)
        status = server.process.wait()
    outcome = Outcome(f"{active:.0f} in flight: {dict(statuses)}, exit {status}")
    yield outcome.require(statuses == {200: 32} and status == 0, "a request was lost")


def admin_calls(lines: Sequence[str]) -> Iterator[Outcome]:
    """32 clients translate, while the config is reloaded and the model is moved and unloaded."""
    requests = [raw_request(TRANSLATE, [{"src": line}]) for line in lines]
    routes = ["reload", "reload_model/0", "unload_model/0", "to_cpu/0", "load_model/0"]
    calls = Counter[int]()
    with translator_server(CONFIG) as server, crowd(server, requests, 32, 20) as statuses:
        while not statuses.done():
            server.process.send_signal(signal.SIGHUP)
            for route in routes:
                calls[server.call("POST", f"/translator/{route}").status] += 1
                time.sleep(0.5)
    outcome = Outcome(f"requests: {dict(statuses.result())}; admin calls: {dict(calls)}")
    yield outcome.require((statuses.result() + calls).keys() == {200}, "a request was lost")


def cancel(lines: Sequence[str]) -> Iterator[Outcome]:
    with translator_server(CONFIG) as server:
        for beam in (1, 4, 32):
            items = [{"src": line, "opt": {"beam_size": beam}} for line in lines]
            status = server.call("POST", TRANSLATE, items, {"X-Request-Timeout": "3"}).status
            after_deadline = seconds_until_idle(server)
            with contextlib.closing(server.connect()) as connection:
                connection.request("POST", TRANSLATE, json.dumps(items))
                time.sleep(3)
            after_hang_up = seconds_until_idle(server)
            yield Outcome(
                f"at beam {beam}, idle {after_deadline:.1f} s after a {status}, "
                f"and {after_hang_up:.1f} s after a hang-up"
            ).require(max(after_deadline, after_hang_up) < MAX_ABANDONED_SECONDS, "it went on")


def bodies(lines: Sequence[str]) -> Iterator[Outcome]:
    def chunks() -> Iterator[bytes]:
        return (b" " * 2**20 for _ in range(200))

    with translator_server(CONFIG) as server:
        for name, headers in [("declared", {"Content-Length": str(200 * 2**20)}), ("chunked", {})]:
            with watched(server) as watch, contextlib.closing(server.connect()) as connection:
                started = time.monotonic()
                connection.request("POST", TRANSLATE, chunks(), headers)
                status = connection.getresponse().status
                watch.text = f"200 MB {name}: {status} in {time.monotonic() - started:.2f} s"
            yield watch.require(status == 413, "a wrong status")


@contextlib.contextmanager
def _separate_models(count: int) -> Iterator[list[dict[str, object]]]:
    """t5-small in several folders, so that the models do not share their weights."""
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.model", "model.safetensors"]
    original = snapshot_download("google-t5/t5-small", allow_patterns=files)
    with tempfile.TemporaryDirectory() as folder:
        paths = [shutil.copytree(original, Path(folder, str(n))) for n in range(count)]
        yield [{"model": str(path), "target": "de", "cache_size": 0} for path in paths]


def budget(lines: Sequence[str]) -> Iterator[Outcome]:
    with _separate_models(3) as models:
        config = {"models": models, "limits": {"memory_mb": 350}}
        env = {"XDG_CACHE_HOME": str(Path(str(models[0]["model"])).parent)}
        with translator_server(config, env=env) as server, ThreadPoolExecutor(6) as pool:

            def translate(n: int) -> int:
                return server.call("POST", TRANSLATE, [{"id": n % 3, "src": lines[n]}]).status

            statuses = Counter(map(translate, range(3)))
            with peak_memory(server) as memory:
                statuses.update(pool.map(translate, range(3, 120)))
            for number in range(3):
                server.call("POST", f"/translator/unload_model/{number}")
            yield Outcome(
                f"3 models in 350 MB: {dict(statuses)}, peak {max(memory):.0f} MB, "
                f"{server.memory_mb():.0f} MB once unloaded"
            ).require(statuses.keys() == {200}, "a request failed")


def two_models(lines: Sequence[str]) -> Iterator[Outcome]:
    with _separate_models(2) as models:
        config = {"models": [{**model, "load": True} for model in models]}
        env = {"XDG_CACHE_HOME": str(Path(str(models[0]["model"])).parent)}
        with translator_server(config, env=env) as server, ThreadPoolExecutor(2) as pool:

            def rate(model: int) -> float:
                return closed_loop(server, lines, 32, 15, partial(send_items, model=model)).rate

            one, two = rate(0), sum(pool.map(rate, (0, 1)))
    yield Outcome(f"32 clients each: one model {one:.1f} sentences/s, two together {two:.1f}")


DRILLS: dict[str, Drill] = {
    drill.__name__: drill
    for drill in (overload, shutdown, admin_calls, cancel, bodies, budget, two_models)
}
