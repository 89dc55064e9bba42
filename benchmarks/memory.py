"""Imports a large TMX into a running server, and times lookups that miss.

python -m benchmarks.memory SENTENCES [--pairs 1000000]

SENTENCES is a file with an English sentence a line. The model is Firefox's en-pt.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Sequence
from html import escape
from itertools import cycle, islice
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.real_firefox import model_folder
from benchmarks.servers import Server, peak_memory, translator_server

_ROOT = "/v3/translation_memories"
# These are the sentences of a request, and how many such requests are timed.
_SIZES = ((1, 500), (500, 15))


def _write_tmx(path: Path, sentences: Sequence[str], pairs: int) -> None:
    with path.open("w") as file:
        file.write('<tmx version="1.4"><header srclang="en"/><body>\n')
        for number, sentence in enumerate(islice(cycle(sentences), pairs)):
            file.write(
                f'<tu><tuv xml:lang="en"><seg>{escape(sentence)} ({number})</seg></tuv>'
                f'<tuv xml:lang="pt"><seg>{number}: {escape(sentence)}</seg></tuv></tu>\n'
            )
        file.write("</body></tmx>\n")


def _seconds(server: Server, path: str, body: object) -> float:
    started = time.perf_counter()
    reply = server.call("POST", path, body)
    assert reply.status < 300, reply.body
    return time.perf_counter() - started


def _import(server: Server, path: Path) -> str:
    """Another client translates and stores a glossary meanwhile. Return the memory's id."""
    size = path.stat().st_size
    glossary = {"name": "a", "source_lang": "en", "target_lang": "pt", "entries": "a\tb"}
    texts: list[float] = []
    writes: list[float] = []
    started = time.perf_counter()
    with peak_memory(server) as megabytes, path.open("rb") as file:
        source_file = {"file_name": path.name, "content_length": size}
        job = server.call("POST", f"{_ROOT}/import", {"source_file": source_file}).json
        upload = server.connect()
        upload.request("PUT", urlsplit(job["upload_url"]).path, file, {"Content-Length": str(size)})
        assert upload.getresponse().status == 204
        upload.close()
        result = {"status": "processing"}
        while result["status"] == "processing":
            time.sleep(0.5)
            texts.append(_seconds(server, "/translator/translate", {"src": f"Go {len(texts)} km."}))
            writes.append(_seconds(server, "/v2/glossaries", glossary))
            result = server.call("GET", f"{_ROOT}/jobs/{job['job_id']}").json["results"][0]
    print(
        f"{size / 2**20:.0f} MiB {result['status']} in {time.perf_counter() - started:.0f} s. "
        f"Memory: {megabytes[0]:.0f} MB before, {max(megabytes):.0f} MB at most."
    )
    for name, seconds in (("A sentence", texts), ("A glossary's write", writes)):
        median, longest = statistics.median(seconds) * 1000, max(seconds) * 1000
        print(f"{name} meanwhile: median {median:.0f} ms, longest {longest:.0f} ms.")
    return result["translation_memory_id"]


def _time_misses(server: Server, memory_id: str, sentences: Sequence[str]) -> None:
    """The model has the sentences in its cache, so that its own time does not hide the lookup's."""
    for count, rounds in _SIZES:
        plain = [{"src": sentence} for sentence in sentences[:count]]
        with_memory = [item | {"memory_id": memory_id} for item in plain]
        added = [
            _seconds(server, "/translator/translate", with_memory)
            - _seconds(server, "/translator/translate", plain)
            for _ in range(rounds)
        ]
        milliseconds = statistics.median(added) / len(plain) * 1000
        print(f"In requests of {len(plain)}, a miss adds {milliseconds:.3f} ms a sentence.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    options = parser.parse_args()
    sentences = options.sentences.read_text().splitlines()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "large.tmx"
        _write_tmx(path, sentences, options.pairs)
        model = {"model": str(model_folder("en-pt")), "load": True}
        with translator_server({"models": [model], "data_dir": folder}) as server:
            _time_misses(server, _import(server, path), sentences)


if __name__ == "__main__":
    main()
