"""Lends idle cores to a CTranslate2 batch, step by step.

CTranslate2 fixes each worker's number of threads when the model loads, and one thread a worker is
best under load. But OpenMP keeps that number for each calling thread, and the greedy callback runs
on the worker's thread. So the callback can change it.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import ctranslate2

# A step is too short to share among more threads than this.
MAX_THREADS = 4
# The running batches of all models in the process.
_running: set["SpareCores"] = set()


@functools.cache
def _thread_setter() -> Callable[[int], object] | None:
    """Find CTranslate2's own OpenMP. Only the Linux wheels carry one that can be told apart."""
    libraries = Path(ctranslate2.__file__).parent.with_suffix(".libs").glob("libgomp*")
    return next((ctypes.CDLL(str(path)).omp_set_num_threads for path in libraries), None)


def _idle_cores() -> int:
    """Count the machine's idle cores now. A thread with no core would hold up all the others."""
    try:
        # In "0.52 0.58 0.59 2/467 8123", two threads are running or ready to run.
        runnable = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0])
    except (OSError, ValueError, IndexError):
        return 0
    return (os.cpu_count() or 1) - runnable


def share(cores: int, batches: int, threads: int, idle: Callable[[], int]) -> int:
    """Return how many threads a batch gets for its next step, given that it now has `threads`."""
    fair = min(MAX_THREADS, cores // batches)
    return max(1, min(fair, threads + idle())) if fair > 1 else 1


class SpareCores:
    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._threads = 1
        self._step = -1

    def at_step(self, step: int) -> None:
        if step != self._step:
            self._step = step
            self._use(share(self._cores, len(_running), self._threads, _idle_cores))

    def give_back(self) -> None:
        """Call this at the batch's last token, as the worker's next batch may have no callback."""
        self._use(1)

    def _use(self, threads: int) -> None:
        if threads != self._threads and (set_threads := _thread_setter()):
            set_threads(threads)
            self._threads = threads


@contextmanager
def spare_cores(cores: int) -> Iterator[SpareCores]:
    _running.add(batch := SpareCores(cores))
    try:
        yield batch
    finally:
        _running.discard(batch)
