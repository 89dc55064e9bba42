"""Proves a GPU: runs its tests, moves a model under load, and measures rates beside the peers.

python -m benchmarks.gpu [ENGLISH GERMAN] [--device cpu]

It needs no network once t5-small is in the cache, and exits with 1 if a check fails.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sacrebleu

from benchmarks import compare, peers
from benchmarks.load import Send, closed_loop, send_items, uncached
from benchmarks.moves import run_moves
from benchmarks.peers import Setting
from benchmarks.servers import ROOT, Server, translator_server
from translator_server.engines import ENGINES, cuda

CLIENTS = (1, 32, 256)
# A park or an unload must give back this share of the model's memory.
SHARE_TO_RETURN = 0.9
# T5 overflows float16, so the types that compute in it are left out.
PRECISIONS = {
    "ctranslate2": ("bfloat16", "int8_float32", "float32"),
    "cuda-graphs": ("bfloat16", "float32"),
}
_TEST_FILES = (
    "contracts/test_engines.py",
    "engines/test_graphs.py",
    "loading/test_families.py",
    "end_to_end/test_gpu.py",
)


@dataclass(frozen=True)
class Trial:
    english: Sequence[str]
    references: Sequence[str]
    seconds: float

    def measure(self, start: AbstractContextManager[Server], send: Send) -> list[str]:
        """Return the cells of one row of the table."""
        with start as server:
            # CUDA loads each kernel on its first use, so the warm-up has to meet them all.
            compare.one_request(server, send, self.english)
            loads = [closed_loop(server, self.english, n, self.seconds, send) for n in CLIENTS]
            took, texts = compare.one_request(server, send, self.english)
        cells = [f"{ld.rate:.1f} ({1000 * ld.p50:.0f} / {1000 * ld.p95:.0f})" for ld in loads]
        return [*cells, *self.large(took, texts)]

    def large(self, took: float, texts: Sequence[str]) -> list[str]:
        bleu = sacrebleu.corpus_bleu(texts, [list(self.references)]).score
        return [f"{len(texts) / took:.1f}", f"{bleu:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path, nargs="?", help="one sentence a line")
    parser.add_argument("german", type=Path, nargs="?", help="default: float32's translations")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--seconds", type=float, default=3, help="of each closed loop")
    options = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    device = "cpu" if options.device == "cpu" else "cuda:0"
    if device != "cpu" and not cuda.gpu_count():
        sys.exit("No GPU was found. Check that nvidia-smi shows one, or pass --device cpu.")

    print(f"## {_hardware(device)}: t5-small, English to German, greedy\n", flush=True)
    engines = _engines(device)
    passed = [_run_tests(), _print_moves(engines, device)]
    english = _lines(options.english or Path(__file__).with_name("sentences.en"), device)
    if options.german:
        references = _lines(options.german, device)
    else:
        _, references = compare.translate_offline(Setting(1, options.device, "float32"), english)
    _print_rates(Trial(english, references, options.seconds), engines, device)
    sys.exit(0 if all(passed) else 1)


def _hardware(device: str) -> str:
    if device == "cpu":
        return f"{Setting(1, 'cpu').workers} CPU cores"
    query = ["nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()


def _engines(device: str) -> list[str]:
    has_torch = importlib.util.find_spec("torch") if device == "cpu" else cuda.has_torch_for_cuda()
    if not has_torch:
        print("The cuda-graphs engine is left out: it needs a build of torch for this device.\n")
    return list(PRECISIONS) if has_torch else ["ctranslate2"]


def _lines(path: Path, device: str) -> list[str]:
    """A short file is repeated. A CPU gets fewer lines, so that it too is done in minutes."""
    lines = path.read_text(encoding="utf-8").splitlines()
    if device == "cpu":
        return lines[:32]
    return lines * max(1, 1000 // len(lines))


def _model(engine: str, device: str, compute_type: str | None = None) -> dict[str, Any]:
    changes = {"engine": engine, "device": device, "compute_type": compute_type}
    model: dict[str, Any] = uncached(ROOT / "conf.json", **changes)["models"][0]
    return model


def _run_tests() -> bool:
    files = [f"tests/{name}" for name in _TEST_FILES]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-rf", "-m", "gpu", *files]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    output = (ended.stdout + ended.stderr).strip()
    print(f"Tests: {output if ended.returncode else output.splitlines()[-1]}\n", flush=True)
    return ended.returncode == 0


def _print_moves(engines: Sequence[str], device: str) -> bool:
    english = Path(__file__).with_name("sentences.en").read_text(encoding="utf-8").splitlines()
    passed = True
    for engine in engines:
        moves = run_moves(_model(engine, device), english)
        if engine == engines[0]:
            names = (stage for stage, _ in moves.memory)
            _print_head(["Memory, MB", *names, "Returned", "Resume, s", "Failed"])
        # On a CPU there is nothing to park, and the server's other memory blurs the share.
        stages = ["unload_model"] if device == "cpu" else ["to_cpu", "unload_model"]
        returned = min(map(moves.share_returned, stages))
        memory = (f"{megabytes:.0f}" for _, megabytes in moves.memory)
        failed = f"{moves.failed} of {moves.requests}"
        _print_row([engine, *memory, f"{returned:.0%}", f"{moves.resume_seconds:.1f}", failed])
        if moves.failed or (device != "cpu" and returned < SHARE_TO_RETURN):
            passed = False
    print()
    return passed


def _print_rates(trial: Trial, engines: Sequence[str], device: str) -> None:
    kind = device.partition(":")[0]
    clients = (f"{count} at once" for count in CLIENTS)
    _print_head(["Sentences/s (p50 / p95 in ms)", *clients, "One large request", "BLEU"])
    for engine in engines:
        for precision in _precisions(engine, device):
            server = translator_server({"models": [_model(engine, device, precision)]})
            _print_row([f"{engine}, {precision}", *trial.measure(server, send_items)])
    precisions = _precisions("ctranslate2", device)
    has_litserve = peers.is_installed("litserve")
    if has_litserve:
        litserve = peers.CONTENDERS["LitServe"]
        for precision in precisions:
            cells = trial.measure(litserve.start(Setting(1, kind, precision)), litserve.send)
            _print_row([f"LitServe, {precision}", *cells])
    for precision in precisions:
        took, texts = compare.translate_offline(Setting(1, kind, precision), trial.english)
        _print_row([f"{compare.OFFLINE}, {precision}", "", "", "", *trial.large(took, texts)])
    if not has_litserve:
        print("\nLitServe is left out. To measure it too: pip install litserve==0.2.19")


def _precisions(engine: str, device: str) -> list[str]:
    available = ENGINES[engine].compute_types(device)
    # Few CPUs compute in bfloat16, and torch emulates it slowly.
    usable = [name for name in PRECISIONS[engine] if device != "cpu" or "bfloat16" not in name]
    return [name for name in usable if name in available]


def _print_head(cells: Sequence[str]) -> None:
    _print_row(cells)
    _print_row(["---"] * len(cells))


def _print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
