"""The server under stress: overload, a shutdown, a hang-up, huge bodies and a memory budget.

python -m benchmarks.drills SENTENCES [DRILL ...]
"""

import argparse
import asyncio
import contextlib
import json
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.load import Load, closed_loop, send_items, uncached
from benchmarks.servers import ROOT, Server, peak_memory, translator_server

TRANSLATE = "/translator/translate"
CONFIG = uncached(ROOT / "conf.json")
FLOOD_CLIENTS, FLOOD_SECONDS = 2560, 15


def _flood(port: int, lines: Sequence[str]) -> Counter[int]:
    """Ten times the default admission limit. A refused client waits as Retry-After says."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    statuses, ends = Counter[int](), time.monotonic() + FLOOD_SECONDS

    async def client(number: int) -> None:
        body = json.dumps([{"src": lines[number % len(lines)]}])
        request = (
            f"POST {TRANSLATE} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        )
        await asyncio.sleep(number / FLOOD_CLIENTS)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while time.monotonic() < ends:
            writer.write(request.encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            statuses[int(head.split()[1])] += 1
            if b"retry-after:" in head:
                await asyncio.sleep(int(head.split(b"retry-after:")[1].split()[0]))
        writer.close()

    async def everyone() -> None:
        await asyncio.gather(*map(client, range(FLOOD_CLIENTS)))

    asyncio.run(everyone())
    return statuses


def overload(lines: Sequence[str]) -> str:
    with translator_server(CONFIG) as server, ProcessPoolExecutor(1) as pool:
        flood, seconds = pool.submit(_flood, server.port, lines), []
        ends = time.monotonic() + FLOOD_SECONDS
        while (sent := time.monotonic()) < ends:
            if server.call("GET", "/translator/health").status != 200:
                raise RuntimeError("/health failed")
            seconds.append(time.monotonic() - sent)
            time.sleep(0.05)
        health = Load(0, seconds)
        return f"{dict(flood.result())}; /health p50 {health.p50:.3f} s, p95 {health.p95:.3f} s"


def _metric(server: Server, name: str) -> float:
    lines = server.call("GET", "/translator/metrics").body.decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def shutdown(lines: Sequence[str]) -> str:
    with translator_server(CONFIG) as server, ThreadPoolExecutor(32) as pool:
        items = [[{"src": line} for line in lines[n * 4 : n * 4 + 4]] for n in range(32)]
        replies = [pool.submit(server.call, "POST", TRANSLATE, each) for each in items]
        while (active := _metric(server, "translator_active_requests")) < 32:
            if any(reply.done() for reply in replies):
                break
        server.process.terminate()
        statuses = Counter(reply.result().status for reply in replies)
        return f"{active:.0f} in flight: {dict(statuses)}, exit {server.process.wait()}"


def _seconds_until_idle(server: Server) -> float:
    started, before = time.monotonic(), -1.0
    while (used := _metric(server, "process_cpu_seconds_total")) - before > 0.03:
        before = used
        time.sleep(0.1)
    return time.monotonic() - started - 0.1


def cancel(lines: Sequence[str]) -> str:
    items = [{"src": line} for line in lines]
    with translator_server(CONFIG) as server:
        status = server.call("POST", TRANSLATE, items, {"X-Request-Timeout": "3"}).status
        after_deadline = _seconds_until_idle(server)
        with contextlib.closing(server.connect()) as connection:
            connection.request("POST", TRANSLATE, json.dumps(items))
            time.sleep(3)
        after_hang_up = _seconds_until_idle(server)
    return f"idle {after_deadline:.1f} s after a {status}, {after_hang_up:.1f} s after a hang-up"


def bodies(lines: Sequence[str]) -> str:
    def chunks() -> Iterator[bytes]:
        return (b" " * 2**20 for _ in range(200))

    reports = []
    with translator_server(CONFIG) as server, peak_memory(server) as memory:
        for name, headers in [("declared", {"Content-Length": str(200 * 2**20)}), ("chunked", {})]:
            with contextlib.closing(server.connect()) as connection:
                started = time.monotonic()
                connection.request("POST", TRANSLATE, chunks(), headers)
                status = connection.getresponse().status
            reports.append(f"200 MB {name}: {status} in {time.monotonic() - started:.2f} s")
        memory.append(server.memory_mb())
    return f"{'; '.join(reports)}; memory grew by {max(memory) - memory[0]:.0f} MB"


@contextlib.contextmanager
def _separate_models(count: int) -> Iterator[list[dict[str, object]]]:
    """t5-small in several folders, so that the models do not share their weights."""
    from huggingface_hub import snapshot_download

    files = ["*.json", "*.model", "model.safetensors"]
    original = snapshot_download("google-t5/t5-small", allow_patterns=files)
    with tempfile.TemporaryDirectory() as folder:
        paths = [shutil.copytree(original, Path(folder, str(n))) for n in range(count)]
        yield [{"model": str(path), "target": "de", "cache_size": 0} for path in paths]


def budget(lines: Sequence[str]) -> str:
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
            return (
                f"3 models in 350 MB: {dict(statuses)}, peak {max(memory):.0f} MB, "
                f"{server.memory_mb():.0f} MB once unloaded"
            )


def two_models(lines: Sequence[str]) -> str:
    with _separate_models(2) as models:
        config = {"models": [{**model, "load": True} for model in models]}
        env = {"XDG_CACHE_HOME": str(Path(str(models[0]["model"])).parent)}
        with translator_server(config, env=env) as server, ThreadPoolExecutor(2) as pool:

            def rate(model: int) -> float:
                return closed_loop(server, lines, 32, 15, partial(send_items, model=model)).rate

            one, two = rate(0), sum(pool.map(rate, (0, 1)))
    return f"32 clients each: one model {one:.1f} sentences/s, two together {two:.1f}"


DRILLS: dict[str, Callable[[Sequence[str]], str]] = {
    drill.__name__: drill for drill in (overload, shutdown, cancel, bodies, budget, two_models)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("drills", nargs="*", help=f"any of {', '.join(DRILLS)}")
    options = parser.parse_args()
    lines = options.sentences.read_text(encoding="utf-8").splitlines()
    for name in options.drills or DRILLS:
        print(f"{name}: {DRILLS[name](lines)}", flush=True)


if __name__ == "__main__":
    main()
