"""`--languages all` against a mirror on loopback: its start, its routing, and its memory.

    python -m benchmarks.catalogue MODELS_JSON INDEX_JSON

The two files are copies of Firefox's registry and Argos' index. The hub's list is made up, with
about as many pairs as OPUS-MT has. Every Firefox model is a seeded one of the base-memory shape.
"""

import argparse
import gzip
import hashlib
import json
import os
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations
from pathlib import Path
from typing import Any

from iso639 import iter_langs

from benchmarks.seeded_firefox import write_seeded_firefox
from benchmarks.servers import Server, peak_memory, translator_server
from translator_server import TranslationServer
from translator_server.messages import Call, Item
from translator_server.registry.known_routes import known_routes

HUB_PAIRS = 1100
AT_ONCE = 16


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def mirror(folder: Path, registry_file: Path, index_file: Path) -> Iterator[str]:
    weights = write_seeded_firefox(folder / "seeded")
    for file in list(weights.parent.iterdir()):
        (folder / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), 1))
    files = {
        "vocab": {"path": "vocab.ende.spm.gz"},
        "model": {
            "path": f"{weights.name}.gz",
            "uncompressedHash": hashlib.sha256(weights.read_bytes()).hexdigest(),
            "uncompressedSize": weights.stat().st_size,
        },
    }
    registry = json.loads(registry_file.read_bytes())
    for entries in registry["models"].values():
        for entry in entries:
            entry["files"] = files
    (folder / "models.json").write_text(json.dumps(registry))
    (folder / "index.json").write_bytes(index_file.read_bytes())
    (folder / "api").mkdir()
    (folder / "api/models").write_text(json.dumps(_hub_list()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _hub_list() -> list[dict[str, Any]]:
    codes = [language.pt1 for language in iter_langs() if language.pt1]
    with_english = [pair for pair in permutations(codes, 2) if "en" in pair]
    others = random.Random(0).sample(list(permutations(codes, 2)), HUB_PAIRS - len(with_english))
    return [
        {"id": f"Helsinki-NLP/opus-mt-{source}-{target}", "sha": "0" * 40, "tags": ["license:mit"]}
        for source, target in [*with_english, *others]
    ]


def median_ms(action: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        started = time.perf_counter()
        action()
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds)


def report_routing(config: Path) -> None:
    items = {
        "a direct pair": Item("Hello.", source="en", target="de"),
        "a pivot": Item("Hola.", source="es", target="ja"),
        "a detected source": Item("No sé dónde está la estación.", source="auto", target="ja"),
    }
    with closing(TranslationServer()) as server:
        server.start(config)
        print(f"{len(server.models)} models, {len(server.served_pairs())} languages")
        for name, item in items.items():
            route = partial(known_routes, [item], server.models, Call())
            print(f"Routing {name}: {median_ms(route, 1000):.3f} ms")


def report_memory(server: Server, pairs: int) -> None:
    def models() -> list[dict[str, Any]]:
        return [
            each
            for each in server.call("GET", "/translator/models").json
            if each["source"] == "firefox"
        ]

    def use(model: dict[str, Any]) -> None:
        item = {"src": "The house is small.", "id": model["name"]}
        reply = server.call("POST", "/translator/translate", [item])
        assert reply.status == 200, reply.body

    print(f"Idle: {server.memory_mb():.0f} MB")
    for number, model in enumerate(models()[:pairs], 1):
        use(model)
        if number in (1, 2, pairs) or number % 10 == 0:
            loaded = sum(each["loaded"] for each in models())
            print(f"After {number} pairs: {loaded} loaded, {server.memory_mb():.0f} MB")
    with peak_memory(server) as samples, ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(use, models()[-AT_ONCE:]))
    print(f"Peak while {AT_ONCE} more are first asked for at once: {max(samples):.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("registry", type=Path)
    parser.add_argument("index", type=Path)
    parser.add_argument("--pairs", type=int, default=20, help="how many to use, one after another")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with mirror(folder, options.registry, options.index) as url:
            os.environ.update(XDG_CACHE_HOME=name, HF_ENDPOINT=url, no_proxy="127.0.0.1")
            urls = {"firefox_url": f"{url}/models.json", "argos_url": f"{url}/index.json"}
            config = folder / "conf.json"
            config.write_text(json.dumps({"languages": "all", "catalogue": urls}))
            report_routing(config)
            with translator_server(config) as server:
                print(f"Ready after {server.start_seconds:.2f} s")
                for path in (
                    "/languages",
                    "/v2/languages",
                    "/translator/models",
                    "/translator/metrics",
                ):
                    print(f"GET {path}: {median_ms(partial(server.call, 'GET', path), 9):.0f} ms")
                report_memory(server, options.pairs)


if __name__ == "__main__":
    main()
