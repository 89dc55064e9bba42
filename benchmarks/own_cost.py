"""What the server itself costs, with every sentence cached, beside a bare Flask route. Linux only.

python -m benchmarks.own_cost SENTENCES [--rounds 7]

A cost is CPU time, summed over a server's threads and processes. The cache spares a sentence only
the model, so this is also what a new sentence costs beside the model.
"""

import argparse
import contextlib
import ctypes
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.servers import ROOT, Server, exchange, free_port, running, translator_server

TRANSLATE = "/translator/translate"


@contextlib.contextmanager
def bare_route() -> Iterator[Server]:
    """gunicorn's threaded worker, which keeps connections alive as this server does."""
    port = free_port()
    flags = [f"--bind=127.0.0.1:{port}", "--threads=8", "--keep-alive=75", "--no-control-socket"]
    command = [sys.executable, "-m", "gunicorn", *flags, "benchmarks.bare_flask:app"]
    with running(command, port, "/health", cwd=ROOT) as server:
        yield server


def cpu_seconds(server: Server) -> float:
    """Read each process's CPU clock, as /proc counts only hundredths of a second."""
    total = 0.0
    for pid in server.process_ids():
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            total += time.clock_gettime(clock.value)
    return total


def cost(server: Server, requests: Sequence[Sequence[str]]) -> float:
    """Send the requests in turn on one connection. Return the CPU seconds for each sentence."""
    with contextlib.closing(server.connect()) as connection:
        before = cpu_seconds(server)
        for sentences in requests:
            items = [{"src": text} for text in sentences]
            reply = exchange(connection, "POST", TRANSLATE, items)
            if reply.status != 200:
                raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
        return (cpu_seconds(server) - before) / sum(map(len, requests))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--count", type=int, default=500, help="how many of its lines to use")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--config", type=Path, default=ROOT / "conf.json")
    options = parser.parse_args()
    lines = options.sentences.read_text(encoding="utf-8").splitlines()[: options.count]
    one_by_one = [[line] for line in lines]

    with bare_route() as bare, translator_server(options.config) as server:
        # These fill the cache, and run each path once.
        cost(server, [lines, *one_by_one])
        cost(bare, one_by_one)
        rounds = [
            (
                cost(bare, one_by_one),
                cost(server, one_by_one),
                cost(server, [lines] * 2),
            )
            for _ in range(options.rounds)
        ]

    routes, requests, sentences = zip(*rounds, strict=True)
    print(f"A bare Flask route: {1000 * statistics.median(routes):.3f} ms")
    for name, costs in [
        ("A request of one sentence", requests),
        (f"A sentence of a request of {len(lines)}", sentences),
    ]:
        ratio = statistics.median(ours / route for ours, route in zip(costs, routes, strict=True))
        print(f"{name}: {1000 * statistics.median(costs):.3f} ms, {ratio:.2f} times the route")


if __name__ == "__main__":
    main()
