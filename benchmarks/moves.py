"""Parks, resumes, moves and unloads a model under load, and reads the card's memory after each."""

import contextlib
import itertools
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from benchmarks.load import send_items
from benchmarks.servers import ROOT, Server, translator_server

CLIENTS = 16
# This model's weights are next to nothing. So with it parked or unloaded, the card holds only what
# CUDA and its libraries keep for themselves.
_TINY_MODEL = ROOT / "tests" / "compat" / "5be8a54" / "models" / "marian"
_GPU_MOVES = ("to_cpu/0", "to_gpu/0", "to_cpu/0?stay=true", "to_gpu/0", "unload_model/0")
_CPU_MOVES = ("to_cpu/0", "load_model/0", "to_cpu/0?stay=true", "unload_model/0")


@dataclass(frozen=True)
class Moves:
    # The memory in use at each stage, in MB: the card's, or on a CPU the server's.
    memory: Sequence[tuple[str, float]]
    requests: int
    failed: int
    resume_seconds: float

    def share_returned(self, stage: str) -> float:
        """Of the memory that the model added to the floor, the share that was gone at a stage."""
        memory = dict(self.memory)
        floor = memory["parked floor" if stage == "to_cpu" else "floor"]
        return (memory["serving"] - memory[stage]) / (memory["serving"] - floor)


def card_memory_mb() -> float:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return float(subprocess.run(query, capture_output=True, text=True, check=True).stdout)


def run_moves(model: Mapping[str, Any], sentences: Sequence[str]) -> Moves:
    on_gpu = model["device"] != "cpu"
    moves = _GPU_MOVES if on_gpu else _CPU_MOVES
    tiny = {**model, "id": 1, "name": "tiny", "model": str(_TINY_MODEL)}
    with translator_server({"models": [{**model, "load": False}, tiny]}) as server:
        memory = []

        def note(stage: str) -> None:
            memory.append((stage, card_memory_mb() if on_gpu else server.memory_mb()))

        def translate_some(model_id: int) -> None:
            with contextlib.closing(server.connect()) as connection:
                send_items(connection, sentences[:32], model_id)

        translate_some(1)
        _move(server, "to_cpu/1")
        note("parked floor")
        _move(server, "unload_model/1")
        note("floor")
        _move(server, "load_model/0")
        requests, failed = _under_load(server, moves, sentences)
        # A request would undo a park or an unload, so the memory is read with no load.
        translate_some(0)
        note("serving")
        seconds = []
        for move in moves:
            started = time.monotonic()
            _move(server, move)
            seconds.append(time.monotonic() - started)
            if move.startswith(("to_gpu", "load")):
                translate_some(0)
            note(move.replace("/0", ""))
    # The second move undoes the first, which is the park.
    return Moves(memory, requests, failed, resume_seconds=seconds[1])


def _move(server: Server, route: str) -> None:
    reply = server.call("POST", f"/translator/{route}")
    if reply.status != 200:
        raise RuntimeError(f"{route} gave {reply.status}: {reply.body!r}")


def _under_load(server: Server, moves: Sequence[str], sentences: Sequence[str]) -> tuple[int, int]:
    """Make each move while clients translate. Return how many requests were sent, and failed."""
    stop = threading.Event()
    texts = itertools.cycle(sentences)

    def client() -> list[bool]:
        succeeded = []
        with contextlib.closing(server.connect()) as connection:
            while not stop.is_set():
                try:
                    succeeded.append(all(send_items(connection, [next(texts)])))
                except RuntimeError:
                    succeeded.append(False)
                # With pauses, there are moments with no request, in which a park can take place.
                stop.wait(0.2 - time.monotonic() % 0.2)
        return succeeded

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(client) for _ in range(CLIENTS)]
        try:
            for move in moves:
                time.sleep(0.5)
                _move(server, move)
            time.sleep(0.5)
        finally:
            stop.set()
        outcomes = [outcome for each in clients for outcome in each.result()]
    return len(outcomes), outcomes.count(False)
