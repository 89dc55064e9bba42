"""Runs the server, and sums the CPU seconds of the native kernels, which do not hold the GIL.

python -m benchmarks.timed_server TOTAL_FILE [the server's flags]
"""

import sys
import threading
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from translator_server.cli import main
from translator_server.engines.native import _kernels


def time_kernels(total_file: Path) -> None:
    """The file holds one float64, which the benchmark reads while the server runs."""
    total: Any = np.memmap(total_file, np.float64).data
    decode, lock = _kernels.decode, threading.Lock()

    def timed(*arguments: Any) -> Any:
        started = time.thread_time()
        results = decode(*arguments)
        with lock:
            total[0] += time.thread_time() - started
        return results

    mock.patch.object(_kernels, "decode", timed).start()


if __name__ == "__main__":
    time_kernels(Path(sys.argv.pop(1)))
    main()
