"""What the two engines that run on torch share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from translator_server.errors import LoadError

# How the allocators of a GPU, of Linux and macOS, and of Windows say it.
_NO_MEMORY = ("out of memory", "can't allocate", "not enough memory")


def dtype(compute_type: str) -> torch.dtype:
    name = "float32" if compute_type in ("default", "auto") else compute_type
    if name not in ("float32", "float16", "bfloat16"):
        raise LoadError(
            f"The torch engine does not run as {name}. "
            "Remove 'compute_type' and 'precision', or use float32, float16 or bfloat16."
        )
    found: torch.dtype = getattr(torch, name)
    return found


@contextmanager
def inference(threads: int) -> Iterator[None]:
    """Raises `MemoryError` where torch runs out of memory."""
    # The setting belongs to the calling thread, and each engine changes its default.
    torch.set_num_threads(threads)
    try:
        with torch.inference_mode():
            yield
    except RuntimeError as error:
        if any(sign in str(error) for sign in _NO_MEMORY):
            raise MemoryError(str(error)) from error
        raise
