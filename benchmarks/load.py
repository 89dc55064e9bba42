"""A closed-loop load generator: each client sends its next request when it has its answer.

python -m benchmarks.load SENTENCES [--clients 1 32] [--config conf.json]
"""

import argparse
import contextlib
import itertools
import json
import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.servers import ROOT, Server, exchange, translator_server

# Translates sentences in one request, and raises unless that succeeds.
Send = Callable[[HTTPConnection, Sequence[str]], list[str]]


@dataclass(frozen=True)
class Load:
    rate: float
    latencies: Sequence[float]
    # All that were answered, also before and after the time that counts.
    requests: int = 0

    @property
    def p50(self) -> float:
        return statistics.median(self.latencies)

    @property
    def p95(self) -> float:
        ordered = sorted(self.latencies)
        return ordered[min(len(ordered) - 1, int(0.95 * len(ordered)))]


def send_items(connection: HTTPConnection, sentences: Sequence[str], model: int = 0) -> list[str]:
    items = [{"id": model, "src": sentence} for sentence in sentences]
    reply = exchange(connection, "POST", "/translator/translate", items)
    if reply.status != 200 or not isinstance(reply.json, list):
        raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
    return [entry["tgt"] for entry in reply.json[0]]


def evenly_mixed(sentences: Sequence[str]) -> list[str]:
    """Order them so that any stretch has the lengths of the whole, as a slow server sees only few.

    Multiples of the golden ratio, without their whole parts, spread evenly over 0 to 1.
    """
    golden = (1 + 5**0.5) / 2
    places = sorted(range(len(sentences)), key=lambda place: (0.5 + place * golden) % 1)
    by_place = dict(zip(places, sorted(sentences, key=len), strict=True))
    return [by_place[place] for place in range(len(sentences))]


def closed_loop(
    server: Server,
    sentences: Sequence[str],
    clients: int,
    seconds: float,
    send: Send = send_items,
    stop: threading.Event | None = None,
    pause: float = 0.0,
) -> Load:
    """One sentence a request, in the order of `evenly_mixed`, for `seconds` or until `stop`.

    The time starts once every client has had an answer. The rate counts the share of each request
    that falls within it, so that neither the ramp up nor answers that come in bursts distort it.
    """
    shuffled = itertools.cycle(evenly_mixed(sentences))
    first_answers = [math.inf] * clients

    def client(number: int) -> list[tuple[float, float]]:
        spans = []
        with contextlib.closing(server.connect()) as connection:
            while (sent := time.monotonic()) < max(first_answers) + seconds:
                try:
                    send(connection, [next(shuffled)])
                finally:
                    first_answers[number] = min(first_answers[number], time.monotonic())
                spans.append((sent, time.monotonic()))
                if stop and stop.wait(pause):
                    break
        return spans

    with ThreadPoolExecutor(clients) as pool:
        spans = [span for each in pool.map(client, range(clients)) for span in each]
    opens, closes = max(first_answers), max(first_answers) + seconds
    share = sum(max(0, min(end, closes) - max(sent, opens)) / (end - sent) for sent, end in spans)
    latencies = [end - sent for sent, end in spans if end >= opens]
    return Load(share / seconds, latencies, len(spans))


def uncached(config: Path, **changes: Any) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(config.read_text())
    return {**content, "models": [{**m, "cache_size": 0, **changes} for m in content["models"]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 32])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--config", type=Path, default=ROOT / "conf.json")
    options = parser.parse_args()
    sentences = options.sentences.read_text(encoding="utf-8").splitlines()
    with translator_server(uncached(options.config)) as server:
        first = None
        for clients in options.clients:
            load = closed_loop(server, sentences, clients, options.seconds)
            first = first or load.rate
            print(
                f"{clients:3} clients: {load.rate:5.1f} sentences/s ({load.rate / first:.1f}x), "
                f"p50 {load.p50:.2f} s, p95 {load.p95:.2f} s"
            )


if __name__ == "__main__":
    main()
