"""Drills on real Ray clusters on this machine, and their rate beside the local server's.

python -m benchmarks.scaling {failures,autoscaling,rate,front} SENTENCES [--config conf.json]
"""

import argparse
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks.load import closed_loop, send_items, uncached
from benchmarks.servers import ROOT, Server, translator_server
from translator_server.cluster.startup import local_environment, local_node

CLIENTS = 16
WANTED_SHARE = 0.7


def failures(config: Path, sentences: Sequence[str]) -> bool:
    """Two nodes of one core. A replica is killed, and then every process of the second node."""
    os.environ.update(local_environment())
    with local_node(cpus=1) as head, contextlib.ExitStack() as second_node:
        second_node.enter_context(local_node(cpus=1, head=head))
        with translator_server(uncached(config, replicas=2), "--ray", head) as server:
            await_replicas(server, 2, "The start")
            with traffic(server, sentences) as failed:
                time.sleep(3)
                descendants("ServeReplica")[0].kill()
                await_replicas(server, 1, "A replica was killed")
                await_replicas(server, 2, "Ray replaced it")
                time.sleep(3)
                second_node.close()
                await_replicas(server, 1, "The second node was removed")
                time.sleep(5)
            print(f"{server.log.read_text().count('lost a replica')} tries were lost and repeated.")
    return not failed


def autoscaling(config: Path, sentences: Sequence[str]) -> bool:
    content = uncached(config, replicas={"min": 1, "max": 2})
    with translator_server(content, "--ray", "local") as server:
        await_replicas(server, 1, "The start")
        with traffic(server, sentences) as failed:
            await_replicas(server, 2, "The load began")
        await_replicas(server, 1, "The load ended")
    return not failed


def rate(config: Path, sentences: Sequence[str], seconds: float = 20) -> bool:
    with translator_server(uncached(config)) as server:
        local = closed_loop(server, sentences, CLIENTS, seconds)
        print(f"Local: {local.rate:.1f} sentences/s, {server.memory_mb():.0f} MB")
    with translator_server(uncached(config, replicas=2), "--ray", "local") as server:
        await_replicas(server, 2, f"Ready in {server.start_seconds:.0f} s")
        on_ray = closed_loop(server, sentences, CLIENTS, seconds)
        print(f"Ray: {on_ray.rate:.1f} sentences/s, {server.memory_mb():.0f} MB")
    print(f"Two replicas reach {on_ray.rate / local.rate:.2f} of the local rate.")
    return on_ray.rate >= WANTED_SHARE * local.rate


def front(config: Path, sentences: Sequence[str]) -> bool:
    """The front's own work for each request. The replica answers from its cache."""
    with translator_server(uncached(config, cache_size=100), "--ray", "local") as server:
        [worker] = descendants("server.py")[1:]
        before = sum(worker.cpu_times()[:2])
        requests = len(closed_loop(server, sentences[:1], CLIENTS, 8).latencies)
        seconds = sum(worker.cpu_times()[:2]) - before
    print(f"The front spent {1000 * seconds / requests:.1f} ms of CPU on each of {requests}.")
    return True


@contextlib.contextmanager
def traffic(server: Server, sentences: Sequence[str]) -> Iterator[list[Exception]]:
    """Keeps the clients busy for the whole block, and gives their failures."""
    failed: list[Exception] = []
    stop = threading.Event()

    def send(connection: HTTPConnection, batch: Sequence[str]) -> list[str]:
        try:
            return send_items(connection, batch)
        except Exception as error:
            failed.append(error)
            connection.close()
            return []

    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(closed_loop, server, sentences, CLIENTS, 3600, send, stop)
        try:
            yield failed
        finally:
            stop.set()
    waits = load.result().latencies
    print(f"{len(failed)} of {len(waits)} requests failed; the slowest took {max(waits):.1f} s.")
    for error in failed[:3]:
        print(error)


def await_replicas(server: Server, count: int, event: str) -> None:
    started = time.monotonic()
    while server.call("GET", "/translator/models").json[0]["replicas"] != count:
        if time.monotonic() - started > 180:
            sys.exit(f"{event}, and the replicas never became {count}.")
        time.sleep(0.2)
    print(f"{event}: {count} running after {time.monotonic() - started:.0f} s.", flush=True)


def descendants(title: str) -> list[Any]:
    """The processes that stem from this one and have `title` in their command line."""
    import ray  # noqa: F401 - puts its psutil on the path

    import psutil  # isort: skip

    children = psutil.Process().children(recursive=True)
    return [child for child in children if title in "".join(child.cmdline())]


def main() -> None:
    drills: dict[str, Callable[[Path, Sequence[str]], bool]] = {
        "failures": failures,
        "autoscaling": autoscaling,
        "rate": rate,
        "front": front,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drill", choices=drills)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--config", type=Path, default=ROOT / "conf.json")
    options = parser.parse_args()
    sentences = options.sentences.read_text(encoding="utf-8").splitlines()
    sys.exit(not drills[options.drill](options.config, sentences))


if __name__ == "__main__":
    main()
