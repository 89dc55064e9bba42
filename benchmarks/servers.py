"""Starting a server on loopback, for the benchmarks and the end-to-end tests."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True)
class Server:
    process: "subprocess.Popen[bytes]"
    port: int
    log: Path
    start_seconds: float = 0.0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def connect(self, timeout: float = 600) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)

    def call(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Reply:
        with contextlib.closing(self.connect()) as connection:
            return exchange(connection, method, path, body, headers)

    def process_ids(self) -> list[int]:
        """The server's own, then those of all its descendants. Linux only."""
        found = [self.process.pid]
        for pid in found:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with contextlib.suppress(OSError):
                    found += map(int, children.read_text().split())
        return found

    def memory_mb(self) -> float:
        """Proportional set size of all its processes, so that shared pages count once."""
        total = 0
        for pid in self.process_ids():
            with contextlib.suppress(OSError, IndexError):
                total += int(
                    Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]
                )
        return total / 1024


def exchange(
    connection: http.client.HTTPConnection,
    method: str,
    path: str,
    body: object = None,
    headers: Mapping[str, str] | None = None,
) -> Reply:
    """Bytes are sent as they are, and any other body as JSON."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **(headers or {})}
    connection.request(method, path, body, dict(headers or {}))
    response = connection.getresponse()
    return Reply(response.status, response.headers, response.read())


@contextlib.contextmanager
def peak_memory(server: Server) -> Iterator[list[float]]:
    samples, stop = [server.memory_mb()], threading.Event()

    def sample() -> None:
        while not stop.wait(0.5):
            samples.append(server.memory_mb())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(sample)
        try:
            yield samples
        finally:
            stop.set()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def running(
    command: Sequence[str | Path],
    port: int,
    probe: str,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Iterator[Server]:
    """Runs a command until the block ends, which begins once `probe` answers 200."""
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        started = time.monotonic()
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**os.environ, **(env or {})}, cwd=cwd
        )
        try:
            _await(Server(process, port, Path(log.name)), probe, started + 300)
            yield Server(process, port, Path(log.name), time.monotonic() - started)
        finally:
            process.terminate()
            try:
                process.wait(90)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _await(server: Server, probe: str, deadline: float) -> None:
    while server.process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError, http.client.HTTPException):
            reply = server.call("GET", probe)
            if reply.status == 200:
                return
            if b"No model has loaded" in reply.body:
                break
        time.sleep(0.02)
    raise RuntimeError(f"The server did not come up:\n{server.log.read_text()[-3000:]}")


@contextlib.contextmanager
def translator_server(
    config: Path | Mapping[str, Any] = ROOT / "conf.json",
    *flags: str,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    probe: str = "/translator/ready",
) -> Iterator[Server]:
    """This checkout's server, on a config file or on a config's content."""
    with tempfile.TemporaryDirectory() as folder:
        path = config if isinstance(config, Path) else Path(folder, "conf.json")
        if not isinstance(config, Path):
            path.write_text(json.dumps(config))
        port = free_port()
        command: list[str | Path] = [sys.executable, ROOT / "server.py", "-c", path, *flags]
        with running([*command, "--port", str(port)], port, probe, env, cwd) as server:
            yield server
