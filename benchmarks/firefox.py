"""This server through HTTP, beside native Bergamot with no server, on Firefox's models.

python -m benchmarks.firefox ENGLISH PORTUGUESE [--python python3.10] [--chart docs/speed.svg]

`tiny` is Mozilla's real en-pt, served by default but for the sentence cache. `base` has the shape
of their base-memory models, with seeded weights. Both sides have a worker for each core.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece

from benchmarks import peers, real_firefox
from benchmarks.chart import bar_chart
from benchmarks.compare import Figures, medians, one_request, table
from benchmarks.load import closed_loop, evenly_mixed
from benchmarks.own_cost import TRANSLATE, cpu_seconds
from benchmarks.quality import bleu
from benchmarks.seeded_firefox import write_seeded_firefox
from benchmarks.servers import ROOT, Server, exchange, free_port, running
from translator_server.engines.native import chosen_kernels
from translator_server.machine import usable_cores

PEER = "Bergamot"
CASES = ONE, MANY, LARGE = "1 client", "32 clients", "One large request"
# Bergamot takes this many sentences one by one.
SINGLES = 200
# The memory of a further pair is the mean over this many copies of the model.
FURTHER_PAIRS = 3

# It makes calls of some texts each, and returns the seconds, the translations and their tokens.
Bergamot = Callable[[Sequence[Sequence[str]]], tuple[float, list[str], int]]


@dataclass(frozen=True)
class Model:
    title: str
    folder: Path
    english: Sequence[str]
    # A seeded model has no references. It never ends a sentence, so each has a limit instead.
    references: Sequence[str] | None
    max_lengths: dict[str, int] | None = None

    def send(self, connection: HTTPConnection, sentences: Sequence[str], id: int = 0) -> list[str]:
        items: list[dict[str, Any]] = [{"id": id, "src": each} for each in sentences]
        if self.max_lengths:
            items = [
                item | {"opt": {"max_length": self.max_lengths[item["src"]]}} for item in items
            ]
        reply = exchange(connection, "POST", TRANSLATE, items)
        if reply.status != 200:
            raise RuntimeError(f"{reply.status}: {reply.body[:300]!r}")
        return [each["tgt"] for each in reply.json[0]]

    def quality(self, texts: Sequence[str], tokens: float) -> Figures:
        """The count of tokens shows whether both sides wrote as much."""
        length = {"Tokens written a sentence": tokens / len(texts)}
        return length | ({"BLEU": bleu(texts, self.references)} if self.references else {})


def seeded(folder: Path, english: Sequence[str]) -> Model:
    write_seeded_firefox(folder, text="\n".join(english))
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(next(folder.glob("*.spm"))))
    # Bergamot stops at twice the tokens of its source, counting the end token.
    lengths = {line: 2 * (len(pieces.encode(line)) + 1) for line in english}
    return Model("base-memory shape", folder, english, None, lengths)


@contextmanager
def bergamot(model: Model, python: str) -> Iterator[Bergamot]:
    program = peers.environment("bergamot", python) / "python"
    script = ROOT / "benchmarks" / "bergamot_peer.py"
    command = [str(each) for each in (program, script, model.folder, usable_cores())]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def translate(calls: Sequence[Sequence[str]]) -> tuple[float, list[str], int]:
            assert peer.stdin and peer.stdout
            print(json.dumps(calls), file=peer.stdin, flush=True)
            seconds, texts, tokens = json.loads(peer.stdout.readline())
            return seconds, texts, tokens

        # Each of its workers loads the model at its first batch.
        translate([model.english[:100]])
        yield translate


def measure_bergamot(translate: Bergamot, model: Model) -> Figures:
    lines = model.english
    one_by_one, _, _ = translate([[line] for line in evenly_mixed(lines)[:SINGLES]])
    as_list, texts, tokens = translate([lines])
    as_one_text, _, _ = translate([["\n".join(lines)]])
    whole_file = len(lines) / min(as_list, as_one_text)
    rates = {ONE: min(SINGLES, len(lines)) / one_by_one, MANY: whole_file, LARGE: whole_file}
    return rates | model.quality(texts, tokens)


@contextmanager
def serving(model: Model, engine: str | None, folder: Path) -> Iterator[Server]:
    """Model 0 is the one that is measured. The others are its copies, which load on request."""
    entries = []
    for number in range(1 + FURTHER_PAIRS):
        copy = shutil.copytree(model.folder, folder / f"copy-{number}")
        # In the document mode, every sentence of a seeded model would be translated again.
        text = "document" if model.references else "raw"
        entries.append({"model": str(copy), "engine": engine, "text": text, "cache_size": 0})
    (folder / "conf.json").write_text(json.dumps({"models": entries}))
    np.zeros(1).tofile(folder / "kernel-seconds")
    port = free_port()
    program = [sys.executable, "-m", "benchmarks.timed_server", str(folder / "kernel-seconds")]
    command = [*program, "-c", str(folder / "conf.json"), "--port", str(port)]
    with running(command, port, "/health", {"XDG_CACHE_HOME": str(folder)}, ROOT) as server:
        one_request(server, model.send, model.english[:100])
        yield server


def tokens_written(server: Server) -> float:
    metrics = server.call("GET", "/translator/metrics").body.decode()
    return sum(map(float, re.findall(r'tokens_total.*side="target"} (\S+)', metrics)))


def measure_server(server: Server, model: Model, folder: Path, seconds: float) -> Figures:
    figures = {}
    for case, clients in (ONE, 1), (MANY, 32), (LARGE, 0):
        tokens = tokens_written(server)
        cpu, kernels = cpu_seconds(server), np.fromfile(folder / "kernel-seconds")[0]
        if clients:
            load = closed_loop(server, model.english, clients, seconds, model.send)
            figures[case], sentences = load.rate, load.requests
            figures[f"{case}: p95, ms"] = 1000 * load.p95
        else:
            took, texts = one_request(server, model.send, model.english)
            figures[case], sentences = len(texts) / took, len(texts)
        cpu = cpu_seconds(server) - cpu
        if not clients:
            figures |= model.quality(texts, tokens_written(server) - tokens)
        # All else is taken to hold the GIL, although system calls do not.
        if kernels := np.fromfile(folder / "kernel-seconds")[0] - kernels:
            figures[f"{case}: kernels, ms a sentence"] = 1000 * kernels / sentences
            figures[f"{case}: GIL, ms a sentence"] = 1000 * (cpu - kernels) / sentences
            figures[f"{case}: cores that one process can feed"] = cpu / (cpu - kernels)
    return figures


def measure_memory(server: Server, model: Model) -> Figures:
    with_one = server.memory_mb()
    for number in range(1, 1 + FURTHER_PAIRS):
        one_request(server, partial(model.send, id=number), model.english[:300])
    further = (server.memory_mb() - with_one) / FURTHER_PAIRS
    return {"Memory with one pair, MB": with_one, "Each further pair, MB": further}


def compare(model: Model, folder: Path, options: argparse.Namespace) -> dict[str, Figures]:
    ours, theirs = [], []
    with bergamot(model, options.python) as peer, serving(model, options.engine, folder) as server:
        for number in range(options.rounds):
            # The machine's speed drifts, so the order turns round each time.
            if number % 2:
                theirs.append(measure_bergamot(peer, model))
            ours.append(measure_server(server, model, folder, options.seconds))
            if not number % 2:
                theirs.append(measure_bergamot(peer, model))
            rates = (f"{case} {ours[-1][case]:.0f} / {theirs[-1][case]:.0f}" for case in CASES)
            print(f"{model.title}, round {number + 1}:", ", ".join(rates), file=sys.stderr)
        results = {PEER: medians(theirs), peers.OURS: medians(ours) | measure_memory(server, model)}
    ratios = {case: results[peers.OURS][case] / results[PEER][case] for case in CASES}
    return results | {"Ratio": ratios}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path, help="one sentence a line")
    parser.add_argument("portuguese", type=Path, help="their reference translations")
    parser.add_argument("--models", nargs="+", choices=["tiny", "base"], default=["tiny", "base"])
    parser.add_argument("--python", default="python3.10", help="Bergamot has no later wheel")
    parser.add_argument("--engine", choices=["native", "onnx"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5, help="of each closed loop")
    parser.add_argument("--chart", type=Path, help="where to draw the rates of the first model")
    options = parser.parse_args()
    english, portuguese = (
        path.read_text(encoding="utf-8").splitlines()
        for path in (options.english, options.portuguese)
    )
    for name in options.models:
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            if name == "tiny":
                model = Model(
                    "en-pt, tiny", real_firefox.model_folder("en-pt"), english, portuguese
                )
            else:
                model = seeded(folder / "seeded", english)
            results = compare(model, folder, options)
        engine = options.engine or f"native ({chosen_kernels()})"
        print(f"\n{model.title} on {engine}, in sentences a second\n\n{table(results)}", flush=True)
        if options.chart and name == options.models[0]:
            groups = {
                case: {side: results[side][case] for side in (PEER, peers.OURS)} for case in CASES
            }
            title = f"Sentences a second: Firefox's {model.title}, {usable_cores()} cores"
            options.chart.write_text(bar_chart(title, groups), encoding="utf-8")


if __name__ == "__main__":
    main()
