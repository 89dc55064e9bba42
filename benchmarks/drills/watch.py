"""What the drills share: watching a server as its other clients would, and crowding it."""

import asyncio
import contextlib
import json
import multiprocessing
import os
import random
import resource
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from benchmarks.load import Load
from benchmarks.servers import ROOT, Server, exchange

TRANSLATE = "/translator/translate"
T5: dict[str, Any] = json.loads((ROOT / "conf.json").read_text())["models"][0]
del T5["id"], T5["name"]

# Each input runs at its own size, and at ten times that.
SCALES = (1, 10)
MAX_HEALTH_SECONDS = 1
MAX_LINE_SECONDS = 10
MAX_GROWTH_MB = 300
# The watcher kills a worker that has grown by this much, to keep the machine usable.
_KILL_GROWTH_MB = 2000
_SHOWN_LOG_CHARACTERS = 5000

_PROCESSES = multiprocessing.get_context("spawn")


@dataclass
class Outcome:
    text: str = ""
    misses: list[str] = field(default_factory=list)

    def require(self, holds: bool, miss: str) -> "Outcome":
        if not holds:
            self.misses.append(miss)
        return self


# A drill takes sentences of news.
Drill = Callable[[Sequence[str]], Iterator[Outcome]]


@dataclass
class Watch(Outcome):
    """The block sets `text`, and the watcher's figures are added to it afterwards."""

    health: Load | None = None


@contextlib.contextmanager
def watched(server: Server, headers: Mapping[str, str] | None = None) -> Iterator[Watch]:
    """Probe `/health` and translate new lines with model 0, from a process of their own.

    The lines carry `headers`. With None, no lines are sent.
    """
    worker = server.process_ids()[1]
    logged = server.log.stat().st_size
    # This resets the peak of resident memory.
    Path(f"/proc/{worker}/clear_refs").write_text("5")
    before = _megabytes(worker, "VmRSS")
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_watch, args=[server.port, worker, before, headers, theirs])
    process.start()
    ours.recv()
    watch = Watch()
    try:
        yield watch
    finally:
        ours.send("stop")
        health, lines, peak = ours.recv()
        process.join()
    growth = max(peak, _megabytes(worker, "VmHWM")) - before
    watch.health = Load(0, health)
    watch.text += f"; /health {max(health):.2f} s at worst, +{growth:.0f} MB"
    watch.require(max(health) < MAX_HEALTH_SECONDS, "/health was slow")
    watch.require(growth < MAX_GROWTH_MB, "memory grew")
    _, found, rest = (
        server.log.read_bytes()[logged:].decode(errors="replace").partition("Traceback")
    )
    watch.require(not found, f"it logged\n{found}{rest[:_SHOWN_LOG_CHARACTERS]}\n")
    if lines:
        watch.text += f", a line {max(lines):.1f} s"
        watch.require(max(lines) < MAX_LINE_SECONDS, "a line was slow or refused")


def _watch(
    port: int, worker: int, before: float, headers: Mapping[str, str] | None, parent: Connection
) -> None:
    stop = threading.Event()
    health: list[float] = []
    lines: list[float] = []

    def probe() -> None:
        while not health or not stop.wait(0.05):
            health.append(_seconds_to_succeed(port, "GET", "/translator/health"))

    def translate() -> None:
        while headers is not None and (not lines or not stop.wait(0.5)):
            item = {"src": f"The house has {random.randrange(10**6)} windows.", "id": 0}
            lines.append(_seconds_to_succeed(port, "POST", TRANSLATE, [item], headers))

    threads = [threading.Thread(target=probe), threading.Thread(target=translate)]
    for thread in threads:
        thread.start()
    parent.send("started")
    peak = 0.0
    while not parent.poll(0.02):
        peak = max(peak, _megabytes(worker, "VmRSS") + _childrens_megabytes(worker))
        if _KILL_GROWTH_MB < _megabytes(worker, "VmRSS") - before < float("inf"):
            os.kill(worker, signal.SIGKILL)
    stop.set()
    for thread in threads:
        thread.join()
    parent.send((health, lines, peak))


def _seconds_to_succeed(port: int, method: str, path: str, *request: Any) -> float:
    """Each call has a new connection, as a probe does. A failure takes for ever."""
    started = time.monotonic()
    with (
        contextlib.suppress(OSError, HTTPException),
        contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection,
    ):
        if exchange(connection, method, path, *request).status == 200:
            return time.monotonic() - started
    return float("inf")


def _megabytes(pid: int, name: str) -> float:
    """A process that has ended counts as endless growth."""
    try:
        return int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0]) / 1024
    except (OSError, IndexError):
        return float("inf")


def _childrens_megabytes(pid: int) -> float:
    """Add up the memory of the processes that read files."""
    sizes = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                # Until it has started its own program, a child shows its parent's memory.
                if b"answer_calls" in Path(f"/proc/{child}/cmdline").read_bytes():
                    sizes.append(_megabytes(int(child), "VmRSS"))
    return sum(size for size in sizes if size < float("inf"))


def metric(server: Server, name: str, headers: Mapping[str, str] | None = None) -> float:
    lines = server.call("GET", "/translator/metrics", None, headers).body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def seconds_until(condition: Callable[[], bool], limit: float) -> float:
    started = time.monotonic()
    while not condition():
        if time.monotonic() - started > limit:
            return float("inf")
        time.sleep(0.05)
    return time.monotonic() - started


def seconds_until_idle(server: Server) -> float:
    """Return when the server began to use under 0.03 s of CPU in each 0.2 s."""
    started = time.monotonic()
    used = metric(server, "process_cpu_seconds_total")
    while (waited := time.monotonic() - started) < 60:
        time.sleep(0.2)
        before = used
        used = metric(server, "process_cpu_seconds_total")
        if used - before < 0.03:
            return waited
    return float("inf")


def allow_many_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def raw_request(
    path: str, body: object = None, headers: Mapping[str, object] | None = None
) -> bytes:
    """A GET, or else a POST of this body as JSON."""
    data = b"" if body is None else json.dumps(body).encode()
    fields = {"Host": "localhost", "Content-Length": len(data), **(headers or {})}
    lines = [f"{'GET' if body is None else 'POST'} {path} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in fields.items()]
    return "\r\n".join([*lines, "\r\n"]).encode() + data


@contextlib.contextmanager
def crowd(
    server: Server, requests: Sequence[bytes], clients: int, seconds: float
) -> Iterator["Future[Counter[int]]"]:
    """Clients in another process repeat their requests. The block's end waits for their statuses.

    They all connect within a second, and a refused one waits as Retry-After says.
    """
    with ProcessPoolExecutor(1, _PROCESSES) as pool:
        yield pool.submit(_run_crowd, server.port, requests, clients, seconds)


def _run_crowd(port: int, requests: Sequence[bytes], clients: int, seconds: float) -> Counter[int]:
    statuses = Counter[int]()
    ends = time.monotonic() + seconds

    async def client(number: int) -> None:
        await asyncio.sleep(number / clients)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < ends:
            writer.write(requests[number % len(requests)])
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            statuses[int(head.split()[1])] += 1
            _, _, retry_after = head.partition(b"retry-after:")
            await asyncio.sleep(int(retry_after.split()[0]) if retry_after else 0)
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*map(client, range(clients)))

    asyncio.run(everyone())
    return statuses
