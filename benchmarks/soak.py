"""Sentences, documents, admin calls and the drills' inputs, mixed for a long time. Linux only.

python -m benchmarks.soak SENTENCES [--minutes 20]

It fails on any 5xx or logged traceback, and if memory, threads or open files grow over the second
half.
"""

import argparse
import contextlib
import json
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.drills import callers, costly
from benchmarks.drills.stuck_models import HOOKED
from benchmarks.drills.watch import SCALES, TRANSLATE, allow_many_files, raw_request
from benchmarks.servers import ROOT, Server, translator_server

CONFIG = {"models": [*costly.CONFIG["models"], HOOKED]}
HOOKED_MODEL = 3
# How much the last quarter's median may exceed the third quarter's.
GROWTH = 1.05
BAD_BODIES = [b"", b"[{", b"\xff\xfe\x00", b'[{"src": 1}]', b'[{"src": "x", "id": 99999}]']

Client = Callable[[Server, Sequence[str], random.Random], Iterator[int]]


def sentence(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    # The number keeps most sentences out of the cache.
    text = f"{draw.choice(lines)[:-1]} in {draw.randrange(1900, 1910)}."
    item = {"src": text, "target": draw.choice(["de", "fr", "ro"])}
    yield server.call("POST", TRANSLATE, [item]).status


def document(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    start = draw.randrange(len(lines))
    part = lines[start : start + draw.randrange(2, 40)]
    html = "".join(f"<p><b>{{name}}</b>: {line}</p>" for line in part)
    item = draw.choice([{"src": " ".join(part)}, {"src": html, "format": "html"}])
    reply = server.call("POST", TRANSLATE + draw.choice(["", "/stream"]), [item])
    yield 500 if b'"status":"error"' in reply.body.replace(b" ", b"") else reply.status


def bad_input(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    yield server.call("POST", TRANSLATE, draw.choice([*BAD_BODIES, b" " * 6_000_000])).status
    with contextlib.closing(server.connect()) as hangs_up:
        hangs_up.request("POST", TRANSLATE, json.dumps([{"src": " ".join(draw.sample(lines, 9))}]))
    time.sleep(2)


def costly_input(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    """Each input of the drills in turn, at both sizes. It has no deadline but the stall timeout."""
    cases = [(given, scale) for given in costly.INPUTS.values() for scale in SCALES]
    for given, scale in draw.sample(cases, len(cases)):
        yield costly.send(server, given, costly.encoded(given.make(scale)), deadline=3600)
        time.sleep(1)


def abandoned_work(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    with costly.long_searches(server, draw.sample(lines, 2), draw.choice([1, 4, 32])):
        time.sleep(2)
    yield server.call("GET", "/translator/health").status
    time.sleep(20)


def slow_callers(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    """Connections stall, a stream is never read, and a hook hangs, until past their deadlines."""
    unread = raw_request(f"{TRANSLATE}/stream", {"src": f"{lines[0]}\n\n" * 4000})
    hangs = raw_request(TRANSLATE, {"src": "Hello.", "id": HOOKED_MODEL, "hang": 30})
    with (
        callers.connections(server, callers.STALLS, 1000),
        callers.connections(server, [unread, hangs, hangs], 3),
    ):
        for _ in range(callers.IDLE_SECONDS + 5):
            yield server.call("GET", "/translator/health").status
            time.sleep(1)


def admin(server: Server, lines: Sequence[str], draw: random.Random) -> Iterator[int]:
    cloned = server.call("POST", "/translator/clone_model/0", {"opt": {"beam_size": 2}})
    yield cloned.status
    clone = cloned.json.get("model_id")
    yield server.call("POST", TRANSLATE, [{"id": clone, "src": draw.choice(lines)}]).status
    yield server.call("DELETE", f"/translator/models/{clone}").status
    route = draw.choice(["unload_model/0", "to_cpu/0", "to_gpu/0", "reload_model/0", "reload"])
    yield server.call("POST", f"/translator/{route}").status
    yield server.call("GET", "/translator/metrics").status
    time.sleep(5)


def resources(server: Server) -> dict[str, float]:
    worker = Path(f"/proc/{server.process_ids()[1]}")
    return {
        "memory, MB": server.memory_mb(),
        "threads": len(list((worker / "task").iterdir())),
        "open files": len(list((worker / "fd").iterdir())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    lines = options.sentences.read_text(encoding="utf-8").splitlines()
    clients: list[Client] = [*[sentence] * 8, document, document, bad_input, admin]
    clients += [costly_input, abandoned_work, slow_callers]
    allow_many_files()
    with translator_server(CONFIG, cwd=ROOT) as server, ThreadPoolExecutor(len(clients)) as pool:
        ends = time.monotonic() + 60 * options.minutes
        memory_before = server.memory_mb()

        def run(number: int) -> Counter[int]:
            statuses, draw = Counter[int](), random.Random(number)
            while time.monotonic() < ends:
                for status in clients[number](server, lines, draw):
                    statuses[status] += 1
                    if time.monotonic() > ends:
                        break
            return statuses

        running, samples = pool.map(run, range(len(clients))), []
        while time.monotonic() < ends:
            samples.append(resources(server))
            time.sleep(1)
        statuses = sum(running, Counter[int]())
        time.sleep(10)
        print(f"Idle memory: {memory_before:.0f} MB before, {server.memory_mb():.0f} MB after")
        has_traceback = "Traceback" in server.log.read_text()
    print("Statuses:", dict(sorted(statuses.items())))
    failed = max(statuses) >= 500 or has_traceback
    size = len(samples) // 4
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        quarters = [statistics.median(values[n * size : (n + 1) * size]) for n in range(4)]
        print(f"{name}, median of each quarter:", *(f"{value:.0f}" for value in quarters))
        failed |= quarters[3] > quarters[2] * GROWTH + 2
    sys.exit("The soak failed." if failed else 0)


if __name__ == "__main__":
    main()
