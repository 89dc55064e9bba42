"""What each mechanism of the scheduler and the engines is worth: a server with it, and one without.

python -m benchmarks.mechanisms SENTENCES [MECHANISM ...]

The two servers take turns on the same sentences, and a figure is the median of their ratios.
"""

import argparse
import contextlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import compare
from benchmarks.load import closed_loop, evenly_mixed, send_items, uncached
from benchmarks.servers import ROOT, Server, free_port, running

# It returns a figure of which more is better.
Measure = Callable[[Server, Sequence[str]], float]


def lone_client(server: Server, sentences: Sequence[str]) -> float:
    lines = evenly_mixed(sentences)[:20]
    return 1 / sum(compare.one_request(server, send_items, [line])[0] for line in lines)


def lone_client_on_a_busy_machine(server: Server, sentences: Sequence[str]) -> float:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
        try:
            return lone_client(server, sentences)
        finally:
            neighbour.kill()


def many_clients(server: Server, sentences: Sequence[str]) -> float:
    return closed_loop(server, sentences, 32, 4).rate


def large_request(server: Server, sentences: Sequence[str]) -> float:
    return 1 / compare.one_request(server, send_items, evenly_mixed(sentences)[:300])[0]


def line_beside(server: Server, sentences: Sequence[str]) -> float:
    return 1 / compare.line_beside(server, send_items, list(sentences) * 3, 5)


@dataclass(frozen=True)
class Mechanism:
    engine: str
    # A name within `translator_server`, and the value that switches the mechanism off.
    name: str
    off: object
    measures: Sequence[Measure]
    beam: int = 1


MECHANISMS = {
    "refill": Mechanism(
        "onnx",
        "engines.onnx.runner.OnnxRunner.room",
        lambda runner: 0 if runner._rows and not runner._admitted else 32 - runner._rows,
        [many_clients, large_request],
    ),
    "sizes": Mechanism("onnx", "scheduling.policy.LARGEST_SMALL_COST", math.inf, [line_beside]),
    "pause": Mechanism(
        "onnx", "scheduling.batcher.Batcher._give_way", lambda *_: None, [line_beside]
    ),
    "shared_encoder": Mechanism("onnx", "engines.onnx.runner.ADMITTED", 1, [large_request]),
    "beam_rows": Mechanism(
        "onnx", "engines.onnx.runner.ROWS", 32, [many_clients, large_request], beam=4
    ),
    "wide_steps": Mechanism(
        "onnx", "engines.onnx.engine.WIDE_THREADS", 1, [lone_client, lone_client_on_a_busy_machine]
    ),
    "ct2_sizes": Mechanism(
        "ctranslate2", "scheduling.policy.LARGEST_SMALL_COST", math.inf, [line_beside]
    ),
}

_SERVE = """
import sys
from unittest import mock
from benchmarks.mechanisms import MECHANISMS
from translator_server.cli import main
if mechanism := MECHANISMS.get(sys.argv.pop(1)):
    mock.patch(f"translator_server.{mechanism.name}", mechanism.off).start()
main()
"""


@contextlib.contextmanager
def serving(mechanism: Mechanism, without: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        config, port = Path(folder, "conf.json"), free_port()
        settings = {"engine": mechanism.engine, "opt": {"beam_size": mechanism.beam}}
        config.write_text(json.dumps(uncached(ROOT / "conf.json", **settings)))
        command = [sys.executable, "-c", _SERVE, without, "-c", str(config), "--port", str(port)]
        with running(command, port, "/translator/ready", cwd=ROOT) as server:
            yield server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", type=Path, help="a text file, one sentence a line")
    parser.add_argument("mechanisms", nargs="*", help=", ".join(MECHANISMS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sentences = options.sentences.read_text(encoding="utf-8").splitlines()
    for name in options.mechanisms or MECHANISMS:
        mechanism = MECHANISMS[name]
        with serving(mechanism) as on, serving(mechanism, without=name) as off:
            for measure in mechanism.measures:
                gains = []
                for number in range(options.rounds):
                    order = [off, on] if number % 2 else [on, off]
                    figures = {server.port: measure(server, sentences) for server in order}
                    gains.append(figures[on.port] / figures[off.port])
                print(
                    f"{name}, {measure.__name__.replace('_', ' ')}: "
                    f"{statistics.median(gains):.2f} times as fast "
                    f"({min(gains):.2f} to {max(gains):.2f})",
                    flush=True,
                )


if __name__ == "__main__":
    main()
