"""What the engines that run on torch share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from translator_server.engines import cuda


def dtype(compute_type: str) -> torch.dtype:
    found: torch.dtype = getattr(torch, compute_type)
    return found


@contextmanager
def inference(threads: int) -> Iterator[None]:
    # The number of threads is a setting of the calling thread, so each batch sets its own.
    torch.set_num_threads(threads)
    with torch.inference_mode():
        yield


def return_gpu_memory() -> None:
    """torch keeps what it has freed, until it is asked to give it back."""
    with cuda.EXCLUSIVE:
        torch.cuda.empty_cache()
